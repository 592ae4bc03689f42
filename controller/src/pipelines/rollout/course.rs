//! How a record moves from phase to phase as its object changes, and as people decide.

use fleet_shared::resources::keys::PIPELINE_FINALIZER;
use jiff::Timestamp;

use super::{
    pair::View,
    record::{Cause, Outcome, Phase, Record},
    version::Version,
};
use crate::{
    fleet::Mark,
    pipelines::{
        object::{Mode, PipelineObject},
        ownership::Ownership,
        plan,
        wish::{Decisions, is_asked},
    },
};

/// What the object of a record has to say.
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

impl Record {
    /// The version that an object asks for.
    pub(super) fn new_version(&self, object: &PipelineObject, view: &View<'_>) -> Version {
        let stable = self.stable.as_ref().map(|stable| stable.named(&self.pipeline));
        Version::of(&plan::outgoing(object, stable.as_ref(), view.options))
    }

    /// Follows an edit or a decision. An ending is never cut short, so that at most one mark is about.
    pub(super) fn steer(&mut self, owner: Owner<'_>, view: &View<'_>) {
        if matches!(self.phase, Phase::Ending(_)) {
            return;
        }
        let object = owner.object().filter(|object| object.attempt() == self.attempt);
        let Some((object, wish)) = object.and_then(|object| Some((object, object.rollout.as_ref()?))) else {
            self.phase = Phase::Ending(Outcome::Superseded);
            return;
        };
        let asked = &wish.decisions;
        let generation = object.meta.generation;
        let is_promoted = is_asked(&asked.promote, &self.spent.promote, generation);
        match self.phase {
            Phase::Step { place, .. } if is_asked(&asked.abort, &self.spent.abort, generation) => {
                let cause = Cause { step: place + 1, why: "it was aborted".into(), error: String::new() };
                self.roll_back(cause, Some(object));
            }
            Phase::Step { .. } if is_promoted => self.promote(object, view),
            Phase::RolledBack(_) if is_promoted || is_asked(&asked.retry, &self.spent.retry, generation) => {
                self.spent = Decisions { promote: self.spent.promote.clone(), ..asked.clone() };
                self.phase = Phase::Ending(Outcome::Superseded);
            }
            _ => {}
        }
    }

    pub(super) fn promote(&mut self, object: &PipelineObject, view: &View<'_>) {
        self.stable = Some(self.new_version(object, view));
        self.phase = Phase::Ending(Outcome::Promoted);
    }

    /// Only a decision that is made after this can undo it.
    pub(super) fn roll_back(&mut self, cause: Cause, object: Option<&PipelineObject>) {
        let wish = object.filter(|object| object.attempt() == self.attempt).and_then(|object| object.rollout.as_ref());
        if let Some(wish) = wish {
            self.spent = wish.decisions.clone();
        }
        self.phase = Phase::Ending(Outcome::RolledBack(cause));
    }

    /// What follows once Fleet has nothing temporary; `None` if no record is needed any more.
    pub(super) fn after_ending(&self, outcome: &Outcome, owner: Owner<'_>, view: &View<'_>) -> Option<Self> {
        let object = owner.object().filter(|object| object.rollout.is_some())?;
        let clean = Self { has_begun: false, ..self.clone() };
        match outcome {
            Outcome::Promoted if object.attempt() == self.attempt => return None,
            Outcome::RolledBack(cause) if object.attempt() == self.attempt => {
                return Some(Self { phase: Phase::RolledBack(cause.clone()), ..clean });
            }
            _ => {}
        }
        let needs_rollout = match &self.stable {
            Some(stable) => !stable.is_like(&self.new_version(object, view)),
            None => object.wanted.name == self.pipeline,
        };
        let again = Self { attempt: object.attempt().into(), mark: Mark::random(), phase: Phase::step(0), ..clean };
        needs_rollout.then_some(again)
    }
}
