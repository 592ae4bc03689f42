//! What the core remembers of one object, beyond what is stored.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{
    index::Index,
    object::{Mode, PipelineObject},
    ownership::Ownership,
};
use crate::{delivery::Shown, interned::Text, reason::Reason, reconcile::Attempts};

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
