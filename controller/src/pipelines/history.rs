//! What the core remembers of one object, beyond what is stored.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{
    index::Index,
    object::{Mode, PipelineObject},
    ownership::Ownership,
};
use crate::{
    delivery::{Confirmation, HealthCount, HealthRequest, Shown, Urgency},
    fleet::RemotePipeline,
    interned::Text,
    reason::Reason,
    reconcile::Attempts,
};

#[derive(Debug, Default)]
pub(super) struct History {
    pub(super) attempts: Attempts,
    /// When the object was last edited while we watched. The latest edit is served first.
    pub(super) edited: Option<Instant>,
    pub(super) last_call: Option<Instant>,
    /// Since when a pipeline of its may exist whose ID we were never told.
    pub(super) unsure_since: Option<Instant>,
    /// What its status is to say of its delivery.
    pub(super) delivery: Option<Shown>,
    /// The wait for its collectors to report on the present generation.
    confirmation: Option<Confirmation>,
    /// The IDs of its pipelines. One stays until Fleet says that it is gone, or shows that it is another's.
    pipelines: BTreeSet<Text>,
}

impl History {
    /// The history of an object that is seen for the first time.
    pub(super) fn of(object: &PipelineObject) -> Self {
        let mut history = Self::default();
        if !object.status.id.is_empty() && !object.has_only_read() {
            history.pipelines.insert(object.status.id.as_str().into());
        }
        // A restart does not send again what Fleet has refused.
        if let Some(message) = object.stored_refusal() {
            history.attempts.fail(1, Some(Reason::ValidationError.stalled(message)), None);
        }
        history
    }

    /// The count that `Delivered` waits for, if any. `stored` is the pipeline that Fleet has for this generation.
    pub(super) fn delivery_request(
        &mut self,
        generation: i64,
        stored: Option<&RemotePipeline>,
        now: Instant,
    ) -> Option<(HealthRequest, Urgency)> {
        self.confirmation.take_if(|confirmation| confirmation.generation() != generation);
        let is_awaited = self.delivery.as_ref().is_some_and(|shown| shown.awaits_reports(generation));
        let stored = stored.filter(|_| is_awaited)?;
        Some(self.confirmation.get_or_insert_with(|| Confirmation::new(generation, stored, now)).request())
    }

    pub(super) fn handle_count(&mut self, count: Result<HealthCount, String>, now: Instant) {
        let confirmed = self.confirmation.as_mut().and_then(|confirmation| confirmation.handle_count(count, now));
        if let (Some(confirmed), Some(shown)) = (confirmed, &mut self.delivery) {
            shown.confirm(confirmed);
        }
    }

    /// Brings the IDs up to date with what Fleet is known to have.
    pub(super) fn follow(&mut self, object: &PipelineObject, ownership: Ownership<'_>) {
        if object.mode == Mode::ReadOnly {
            return;
        }
        self.pipelines.retain(|id| !ownership.index.pipelines().contains_key(id));
        self.pipelines.extend(ownership.owned_by(object).into_iter().map(|pipeline| pipeline.id.clone()));
    }

    /// Notes what a call has shown: that the object may have this pipeline, or that Fleet has none with the ID.
    pub(super) fn learn(&mut self, id: &Text, exists: bool) {
        if exists {
            self.pipelines.insert(id.clone());
        } else {
            self.pipelines.remove(id);
        }
    }

    /// Notes which pipeline has the object's name, if any has.
    pub(super) fn take_search(&mut self, found: Option<&Text>) {
        self.unsure_since = None;
        self.pipelines.extend(found.cloned());
    }

    /// A pipeline of its that the list lacks, and that nothing else has said to be gone.
    pub(super) fn unlisted(&self, index: &Index) -> Option<&Text> {
        self.pipelines.iter().find(|id| !index.pipelines().contains_key(*id))
    }
}
