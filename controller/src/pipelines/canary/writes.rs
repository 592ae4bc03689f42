//! The order of a rollout's writes. It is what keeps each collector on exactly one version at every moment.
//!
//! On the way out, pipelines come before marks. On the way back, one write of the object's own pipeline takes the new
//! version from every canary; then go a switch's copies, and last the marks. A canary pipeline is the exception: its
//! marks go first, then it does, and then the exclusion.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
};

use fleet_shared::alloy::rewrite;

use super::{
    View, earlier,
    member::{Member, Slot},
    method::{Method, Rewrites},
    owner::Owner,
    record::{Outcome, Phase, Record},
    task::FleetCall,
    version::Version,
    wanted::{self, Draft},
};
use crate::{
    fleet::RemotePipeline,
    pipelines::{index::Index, request::Request},
};

/// It breaks with the call that has to be made first.
pub(super) type Next<T = ()> = ControlFlow<FleetCall, T>;

pub(super) struct Writes<'a> {
    pub(super) record: &'a Record,
    pub(super) own: &'a Member,
    pub(super) companion: &'a Member,
    pub(super) owner: Owner<'a>,
    pub(super) index: &'a Index,
    pub(super) view: &'a View<'a>,
}

fn call(slot: Slot, request: Option<Request>) -> Next {
    request.map_or(Continue(()), |request| Break(FleetCall::Pipeline(slot, Box::new(request))))
}

impl<'a> Writes<'a> {
    pub(super) fn find(&self, slot: Slot) -> Next<Option<&'a RemotePipeline>> {
        let found = match slot {
            Slot::Own => self.own.find(&self.record.pipeline, self.index),
            Slot::Companion if !self.record.has_begun => Continue(None),
            Slot::Companion => self.companion.find(&self.record.companion_name(), self.index),
        };
        found.map_continue(|found| found.map(Arc::as_ref)).map_break(|read| FleetCall::Pipeline(slot, Box::new(read)))
    }

    /// In any phase but an ending. Gives the pipeline by which canaries, or all, get what is new.
    pub(super) fn forward(
        &self,
        new: &Version,
        rewrites: Option<&Rewrites>,
    ) -> Next<Option<(Slot, &'a RemotePipeline)>> {
        let companion = wanted::companion(self.record, new, rewrites);
        // Fleet's quota may have room for only one of the two.
        if companion.is_none() {
            self.set_companion(None)?;
        }
        self.set_own(wanted::own_pipeline(self.record, new, rewrites))?;
        let is_promoted = matches!(self.record.phase, Phase::Watching { .. });
        let slot = if companion.is_some() && !is_promoted { Slot::Companion } else { Slot::Own };
        self.set_companion(companion)?;
        Continue(self.find(slot)?.map(|serving| (slot, serving)))
    }

    /// The part of an ending that takes the new version from the canaries, or gives it to all.
    ///
    /// Says whether a switch's copies still stand. They do until `are_copies_drained`.
    pub(super) fn withdraw(&self, outcome: &Outcome, are_copies_drained: bool) -> Next<bool> {
        let found = self.find(Slot::Own)?;
        let has_second_name = self.record.method == Method::SecondName;
        // With no stable pipeline, a full quota would leave no room for one.
        if !has_second_name || found.is_none() {
            self.set_companion(None)?;
        }
        let canary = self.find(Slot::Companion)?;
        let is_withdrawn = self.owner.takes_all() || self.owner.is_switched_off();
        let keeps_copies = self.record.method == Method::Switch && !are_copies_drained && !is_withdrawn;
        let switch = found.filter(|_| keeps_copies).map_or("", |found| &found.contents);
        let draft =
            self.last_version(outcome, found).map(|version| Draft::beside(&version, canary.is_some(), self.record));
        self.set_own(draft.map(|draft| draft.with_copies_of(switch)))?;

        if self.owner.takes_all() {
            self.set_companion(None)?;
        }
        if let Some(canary) = canary.filter(|canary| canary.enabled && is_withdrawn) {
            let mut version = Version::of(canary);
            version.enabled = false;
            self.set_companion(Some(Draft::canary(&version, self.record)))?;
        }
        Continue(!rewrite::copies(switch).is_empty())
    }

    /// The version that an ending leaves. With no verdict, or no object to defend it, that is the one that Fleet has.
    fn last_version(&self, outcome: &Outcome, found: Option<&RemotePipeline>) -> Option<Version> {
        let recorded = self.record.stable.as_ref();
        let has_verdict = matches!(outcome, Outcome::Promoted | Outcome::RolledBack(_));
        let is_undone_whole = has_verdict && self.record.method == Method::OwnName && self.record.has_begun;
        let is_defended = has_verdict && (recorded.is_some() || is_undone_whole);
        match found {
            _ if self.owner.takes_all() => None,
            None => recorded.filter(|_| is_defended && self.owner.object().is_some()).cloned(),
            Some(found) if is_defended || found.is_temporary() => recorded.cloned(),
            Some(found) => Some(Version::of(found).or_of_type(recorded.and_then(Version::config_type))),
        }
    }

    /// A pipeline of that name which is another's is left alone.
    fn set_own(&self, mut draft: Option<Draft>) -> Next {
        let found = self.find(Slot::Own)?;
        let cluster = &self.view.options.cluster_id;
        if found.is_some_and(|found| !self.record.owns(found, cluster)) {
            return Continue(());
        }
        if let (Some(Draft { version, .. }), Some(object)) = (&mut draft, self.owner.object()) {
            // An ending may have switched it off for an earlier spec.
            let was_enabled = version.enabled || self.record.stable.as_ref().is_some_and(|stable| stable.enabled);
            version.enabled = object.wanted.enabled && was_enabled;
        }
        let wanted = draft.map(|draft| draft.into_pipeline(&self.record.pipeline, self.record, cluster));
        let mut request = self.own.change(found, wanted, self.view);
        if let (Some(Request::Update(sent)), Some(found)) = (&mut request, found)
            && self.replaces_a_good_version(found, sent)
        {
            earlier::add(found, sent, self.view.now.wall);
        }
        call(Slot::Own, request)
    }

    /// What a fix or a revert replaces is not worth returning to, nor is what someone has written in Fleet since.
    fn replaces_a_good_version(&self, found: &RemotePipeline, sent: &RemotePipeline) -> bool {
        let generation = |pipeline: &RemotePipeline| pipeline.provenance().map(|provenance| provenance.generation);
        matches!(self.record.phase, Phase::Watching { .. } | Phase::Ending(Outcome::Promoted))
            && !matches!(self.record.method, Method::Fix | Method::Revert | Method::OwnName)
            && generation(found) < Some(self.record.first_generation)
            && !Version::of(found).is_like(&Version::of(sent))
    }

    pub(super) fn set_companion(&self, draft: Option<Draft>) -> Next {
        let name = self.record.companion_name();
        let wanted = draft.map(|draft| draft.into_pipeline(&name, self.record, &self.view.options.cluster_id));
        call(Slot::Companion, self.companion.change(self.find(Slot::Companion)?, wanted, self.view))
    }
}
