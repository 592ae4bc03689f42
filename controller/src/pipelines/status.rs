//! A Pipeline's status, as a function of what is known.

use fleet_shared::{
    conditions::{Conditions, stored_time},
    resources::{PipelineStatus, RolloutStatus},
};
use jiff::Timestamp;

use super::object::{Mode, PipelineObject};
use crate::{
    delivery::Shown,
    fleet::{RemotePipeline, RemoteSource},
    reason::Reason,
    setback::{Setback, summarise},
};

/// What a status has beside the outcome.
pub(super) struct Beside<'a> {
    pub(super) delivery: Option<&'a Shown>,
    pub(super) rollout: Option<RolloutStatus>,
}

/// The reason and the message of an object that is ready.
pub(super) fn success(object: &PipelineObject) -> (Reason, &'static str) {
    match object.mode {
        Mode::ReadOnly => (Reason::ReadOnly, "this object mirrors the pipeline and never writes it"),
        _ => (Reason::Synced, "Fleet has this pipeline"),
    }
}

/// The status of an object whose pipeline is `outcome`.
pub(super) fn next(
    object: &PipelineObject,
    outcome: Result<&RemotePipeline, &Setback>,
    beside: Beside<'_>,
    now: Timestamp,
) -> PipelineStatus {
    let read_only = object.mode == Mode::ReadOnly;
    let (reason, message) = success(object);
    // Nothing but Fleet's refusal makes an object that may write invalid.
    let is_refused =
        object.mode == Mode::Managed && outcome.is_err_and(|setback| setback.reason == Reason::ValidationError);
    let conditions = Conditions::after(&object.status.conditions, object.meta.generation, now);
    let mut conditions = summarise(conditions, outcome.map(|_| (reason.name(), message)));
    if let Some(delivery) = beside.delivery {
        conditions = delivery.add_to(conditions, outcome.is_ok().then_some(object.meta.generation));
    }
    let status = PipelineStatus {
        conditions: conditions.build(),
        delivery: beside.delivery.and_then(|shown| shown.status(object.meta.generation)),
        rollout: beside.rollout,
        observed_generation: object.meta.generation,
        last_handled_reconcile_at: object.meta.request.to_string(),
        refused: if is_refused { object.digest.clone() } else { String::new() },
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
