//! What a census says of one Pipeline.

use tokio::time::Instant;

use super::{
    object::{Mode, PipelineObject},
    ownership::Ownership,
};
use crate::{
    delivery::{Census, Shown},
    fleet::Role,
    interned::Text,
    reason::Reason,
};

/// The delivery of all its pipelines together; `None` if it has none.
pub(super) fn of(
    object: &PipelineObject,
    before: Option<&Shown>,
    census: &Result<Census, String>,
    ownership: Ownership<'_>,
    now: Instant,
) -> Option<Shown> {
    let ids: Vec<Text> = match object.mode {
        Mode::ReadOnly => vec![object.status.id.as_str().into()],
        _ => {
            // A trial stands beside the pipeline, on the same collectors.
            let running = ownership.owned_by(object).into_iter().filter(|pipeline| pipeline.role() != Role::Trial);
            running.map(|pipeline| pipeline.id.clone()).collect()
        }
    };
    // A list that lacks a pipeline is no reason to take its figures away.
    if ids.is_empty() && (object.status.id.is_empty() || object.stored_reason() == Reason::Conflict) {
        return None;
    }
    match census {
        Ok(census) => {
            let counted =
                census.sum(&ids).map(|figures| Shown::counted(&figures, before, census.blind_spot.as_deref(), now));
            counted.or_else(|| before.cloned())
        }
        Err(why) => Some(Shown::uncounted(before, why, now)),
    }
}
