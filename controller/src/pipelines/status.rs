//! A Pipeline's status, as a function of what is known.

use fleet_shared::{
    conditions::{Conditions, stored_time},
    resources::PipelineStatus,
};
use jiff::Timestamp;

use super::object::{Mode, PipelineObject};
use crate::{
    fleet::{RemotePipeline, RemoteSource},
    setback::{Setback, summarise},
};

/// The status of an object whose pipeline is `outcome`. `handled` is the last request acted on.
pub(super) fn next(
    object: &PipelineObject,
    outcome: Result<&RemotePipeline, &Setback>,
    handled: &str,
    now: Timestamp,
) -> PipelineStatus {
    let read_only = object.mode == Mode::ReadOnly;
    let success = if read_only {
        ("ReadOnly", "this object mirrors the pipeline and never writes it")
    } else {
        ("Synced", "Fleet has this pipeline")
    };
    let conditions = Conditions::after(&object.status.conditions, object.meta.generation, now);
    let status = PipelineStatus {
        conditions: summarise(conditions, outcome.map(|_| success)).build(),
        observed_generation: object.meta.generation,
        last_handled_reconcile_at: handled.into(),
        last_write: object.last_write.clone(),
        // A setback keeps the ID. In a rename, that may be the only record of the old pipeline.
        read_only: object.has_only_read() && !object.status.id.is_empty(),
        ..object.status.clone()
    };
    let Ok(pipeline) = outcome else { return status };
    PipelineStatus {
        id: pipeline.id.to_string(),
        created_at: pipeline.created_at.map(stored_time),
        updated_at: pipeline.updated_at.map(stored_time),
        source: pipeline.source.as_ref().map(RemoteSource::to_resource),
        last_write: status.last_write.filter(|_| !read_only),
        read_only,
        ..status
    }
}
