//! The order of a rollout's writes. It is what keeps each collector on exactly one version at every moment.
//!
//! On the way out: the exclusion, the canary, the marks. On the way back: the stable pipeline, the marks, the canary,
//! and last the exclusion.

use std::sync::Arc;

use super::{
    course::Owner,
    moves::Moves,
    pair::{Member, View},
    record::{Outcome, Record},
    sweep::Sweep,
    task::{Ask, Search},
    version::Version,
};
use crate::{
    fleet::{RemotePipeline, Role},
    pipelines::{index::Index, request::Request},
};

/// What is known of Fleet beyond the listing.
#[derive(Debug, Default)]
pub(super) struct Traces {
    pub(super) stable: Member,
    pub(super) canary: Member,
    pub(super) moves: Moves,
    pub(super) sweep: Sweep,
}

/// `Err` is the call that has to be made first.
pub(super) type Settled<T = ()> = Result<T, Ask>;

pub(super) struct Writes<'a> {
    pub(super) record: &'a Record,
    pub(super) traces: &'a Traces,
    pub(super) owner: Owner<'a>,
    pub(super) index: &'a Index,
    pub(super) view: &'a View<'a>,
}

fn unless(role: Role, request: Option<Request>) -> Settled {
    request.map_or(Ok(()), |request| Err(Ask::Pipeline(role, Box::new(request))))
}

impl<'a> Writes<'a> {
    fn find(&self, role: Role) -> Settled<Option<&'a RemotePipeline>> {
        let found = match role {
            Role::Stable => self.traces.stable.find(&self.record.pipeline, self.index),
            Role::Canary if !self.record.has_begun => Ok(None),
            Role::Canary => self.traces.canary.find(&self.record.canary_name(), self.index),
        };
        found.map(|found| found.map(Arc::as_ref)).map_err(|read| Ask::Pipeline(role, read))
    }

    /// Gives the stable pipeline `version`, or else leaves it the one that it has. One that is another's is left alone.
    fn stable(&self, version: Option<&Version>, excludes: bool) -> Settled {
        let found = self.find(Role::Stable)?;
        if found.is_some_and(|found| !self.record.owns(found, self.view)) {
            return Ok(());
        }
        let recorded = self.record.stable.as_ref();
        let present = found.map(|found| Version::of(found).or_of_type(recorded.and_then(Version::config_type)));
        let mut version = version.cloned().or(present).filter(|_| !self.owner.takes_all());
        if let (Some(version), Some(object)) = (&mut version, self.owner.object()) {
            version.enabled = object.wanted.enabled && recorded.map_or(version.enabled, |stable| stable.enabled);
        }
        let wanted = version.map(|version| self.record.stable_pipeline(&version, excludes, self.view));
        unless(Role::Stable, self.traces.stable.change(found, wanted, self.view))
    }

    fn canary(&self, version: Option<&Version>) -> Settled {
        let wanted = version.map(|version| self.record.canary_pipeline(version, self.view));
        unless(Role::Canary, self.traces.canary.change(self.find(Role::Canary)?, wanted, self.view))
    }

    fn marks(&self) -> Settled {
        let batch = self.traces.moves.next(&self.record.mark);
        batch.map_or(Ok(()), |(ids, op)| Err(Ask::Marks(ids, op)))
    }

    /// In a step, and after a rollback.
    pub(super) fn forward(&self, new: &Version) -> Settled {
        self.stable(self.record.stable.as_ref(), self.record.has_begun)?;
        if self.record.has_begun {
            self.canary(Some(new))?;
            self.marks()?;
        }
        Ok(())
    }

    pub(super) fn back(&self, outcome: &Outcome) -> Settled {
        // The canaries are the ones that suffer, so nothing else may hold their return up.
        if matches!(outcome, Outcome::RolledBack(_)) {
            self.marks()?;
        }
        let is_defended = *outcome != Outcome::Superseded && self.owner.object().is_some();
        let canary = self.find(Role::Canary)?;
        self.stable(self.record.stable.as_ref().filter(|_| is_defended), canary.is_some())?;
        if self.owner.takes_all() {
            self.canary(None)?;
        }
        if let Some(canary) = canary.filter(|canary| canary.enabled && self.owner.is_switched_off()) {
            let mut version = Version::of(canary);
            version.enabled = false;
            self.canary(Some(&version))?;
        }
        self.marks()?;
        if self.record.has_begun && !self.traces.sweep.is_done() {
            return Err(Ask::Search(Search::new(&self.record.mark)));
        }
        // Once it is gone, the stable pipeline is found to have an exclusion too many.
        self.canary(None)
    }
}
