//! What the object of a record has to say.

use fleet_shared::resources::keys::PIPELINE_FINALIZER;
use jiff::Timestamp;

use super::{View, record::Record};
use crate::pipelines::{
    object::{Mode, PipelineObject},
    ownership::Ownership,
    plan,
};

#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    /// It is paused, or cannot be seen. Nothing moves.
    Silent,
    /// It is gone, or writes nothing any more. What is temporary goes, and the stable pipeline stays as it is.
    Gone,
    Deleted {
        since: Timestamp,
        has_heir: bool,
    },
    Present(&'a PipelineObject),
}

impl<'a> Owner<'a> {
    pub(super) fn of(record: &Record, ownership: Ownership<'a>, view: &View<'_>) -> Self {
        let key = record.key();
        let Some(object) = ownership.objects.get(&key).filter(|object| object.meta.uid == record.uid) else {
            return if view.options.sees(&key.namespace) { Self::Gone } else { Self::Silent };
        };
        let Some(since) = object.meta.deleted.and(view.controls.doomed_since(&object.meta)) else {
            return match object.mode {
                Mode::Managed => Self::Present(object),
                Mode::Paused | Mode::Unreadable => Self::Silent,
                Mode::ReadOnly | Mode::Misspelt => Self::Gone,
            };
        };
        let is_kept = plan::reason_to_keep(object, view.options).is_some() || view.is_orphaned(since);
        if is_kept || !object.meta.has(PIPELINE_FINALIZER) {
            return Self::Gone;
        }
        let heir = ownership.index.named(&record.pipeline).and_then(|stable| ownership.heir(object, stable));
        Self::Deleted { since, has_heir: heir.is_some() }
    }

    pub(super) fn object(self) -> Option<&'a PipelineObject> {
        if let Self::Present(object) = self { Some(object) } else { None }
    }

    /// Whether both pipelines are to be deleted.
    pub(super) fn takes_all(self) -> bool {
        matches!(self, Self::Deleted { has_heir: false, .. })
    }

    /// Whether neither pipeline is to be served.
    pub(super) fn is_switched_off(self) -> bool {
        self.object().is_some_and(|object| !object.wanted.enabled)
    }
}
