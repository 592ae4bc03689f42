//! Where one collector ID stands, given its objects, Fleet, the controls and what has been tried.

use std::time::Duration;

use fleet_shared::resources::{DeletionPolicy, Kind, OwnerKind, keys::COLLECTOR_FINALIZER};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    collector::CollectorObject,
    estate::Estate,
    queue::Job,
    resolve::{Resolution, resolve, withdrawal},
    slot::Slot,
    status::Report,
};
use crate::{
    controls::{self, Clearance},
    fleet::{Op, RemoteCollector, snapshot::Listing},
    interned::Text,
    pipelines::plan::Options,
    setback::{Repairs, Setback},
};

/// Everything that an assessment reads.
pub(super) struct View<'a> {
    pub(super) estate: &'a Estate,
    pub(super) listing: &'a Listing<RemoteCollector>,
    pub(super) controls: &'a controls::State,
    pub(super) options: &'a Options,
    pub(super) resync: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Assessment<'a> {
    pub(super) owner: Option<&'a CollectorObject>,
    pub(super) remote: Option<&'a RemoteCollector>,
    /// For a live, registered collector.
    pub(super) resolution: Option<Resolution>,
    /// The write that may be made now.
    pub(super) job: Option<Job>,
    /// What keeps Fleet from being as it should.
    pub(super) setback: Option<Setback>,
    /// Whether Fleet is known to need no write.
    pub(super) done: bool,
    /// Since when a deletion that would change Fleet has been pending.
    pub(super) doomed: Option<Timestamp>,
    /// When to look again.
    pub(super) again: Option<Instant>,
}

impl<'a> View<'a> {
    pub(super) fn orphans(&self, collector: &CollectorObject) -> bool {
        collector.deletion_policy.unwrap_or(self.options.deletion_policy) == DeletionPolicy::Orphan
    }

    pub(super) fn assess(&self, id: &Text, slot: &Slot) -> Assessment<'a> {
        let owner = slot.owner.as_ref().and_then(|key| self.estate.collectors.get(key)).map(Box::as_ref);
        let mut found =
            Assessment { owner, remote: self.listing.items.get(id).map(AsRef::as_ref), ..Assessment::default() };
        let (leaving, orphan) = match (owner, &slot.journaled) {
            (Some(owner), _) if !owner.readable => return found,
            (Some(owner), _) => (self.controls.doomed_since(&owner.meta), self.orphans(owner)),
            (None, Some(journaled)) => (journaled.abandoned, journaled.orphan),
            (None, None) => return Assessment { done: !slot.calling, ..found },
        };
        found.doomed = leaving.filter(|_| !orphan);
        let clearance = leaving.map(|since| if orphan { Clearance::Orphan } else { self.controls.clearance(since) });
        // Its namespace is being deleted. Its policies may go first, which must not strip it.
        if leaving.is_some() && owner.is_some_and(|owner| owner.meta.deleted.is_none()) {
            return found;
        }
        if clearance == Some(Clearance::Orphan) {
            return Assessment { done: true, ..found };
        }
        let failure = || slot.rare.as_ref().and_then(|rare| rare.failure.clone());
        let needs_list = slot.rare.as_ref().and_then(|rare| rare.needs_list);
        if slot.calling {
            return Assessment { setback: failure(), ..found };
        }
        if self.listing.listed_at.is_none() || needs_list.is_some_and(|moment| !self.listing.covers(moment)) {
            // An object that Fleet is known to have stays Ready while Fleet cannot be listed.
            let unsettled = owner.is_some_and(|owner| {
                leaving.is_some() || owner.recorded.applied_generation != Some(owner.meta.generation)
            });
            let unlisted = self.listing.error.as_ref().filter(|_| unsettled || needs_list.is_some());
            return Assessment {
                setback: unlisted.map(|error| call_failure(error, leaving.is_some())).or_else(failure),
                ..found
            };
        }

        let owned = slot.owned(owner);
        let (ops, whole, repair) = match (found.remote, owner.filter(|_| leaving.is_none())) {
            (None, _) => return Assessment { done: true, ..found },
            (Some(remote), None) => (withdrawal(owned.iter(), remote), false, false),
            (Some(remote), Some(owner)) => {
                let resolution =
                    found.resolution.insert(resolve(self.estate, owner, remote, &owned, self.options.report_drift));
                (resolution.ops.clone(), resolution.profile_differs, resolution.is_repair())
            }
        };
        match clearance {
            _ if ops.is_empty() && !whole => Assessment { done: true, ..found },
            Some(Clearance::Held(held)) => Assessment { setback: Some(held), ..found },
            Some(Clearance::Settling) => found,
            _ => self.write(slot, ops, whole, repair, found),
        }
    }

    fn write(&self, slot: &Slot, ops: Vec<Op>, whole: bool, repair: bool, found: Assessment<'a>) -> Assessment<'a> {
        let off = || {
            Setback::waiting("CollectorControllerOff", "attributes reach Fleet only with --enable-collector-controller")
        };
        if let Some(barred) =
            self.controls.freeze().or_else(|| self.estate.switched_off.contains(&Kind::Collector).then(off))
        {
            return Assessment { setback: Some(barred), ..found };
        }
        let Some(rare) = &slot.rare else { return Assessment { job: Some(Job { ops, whole, cohort: 0 }), ..found } };
        if let Some(until) = rare.repairs.paused_until(self.resync).filter(|_| repair) {
            return Assessment { setback: Some(Repairs::contested()), again: Some(until), ..found };
        }
        // A bulk operation on such a key may do nothing and say nothing; the lists would show that.
        let unconfirmed = repair && rare.repairs.streak(self.resync) > 0 && has_odd_key(&ops);
        let again = rare.again.filter(|again| *again > Instant::now());
        let job = Job { ops, whole: whole || rare.whole || unconfirmed, cohort: rare.cohort };
        Assessment { job: again.is_none().then_some(job), setback: rare.failure.clone(), again, ..found }
    }
}

/// Whether an operation names a key that Fleet's path syntax may not be able to spell.
pub(super) fn has_odd_key(ops: &[Op]) -> bool {
    ops.iter().any(|op| op.key().contains(['.', '/']))
}

pub(super) fn call_failure(error: &impl std::fmt::Display, deleting: bool) -> Setback {
    if deleting { Setback::deletion_failed(error) } else { Setback::failed("SyncFailed", error) }
}

impl Resolution {
    /// Whether all that there is to do is to undo someone else's change.
    pub(super) fn is_repair(&self) -> bool {
        !self.drifted.is_empty() && self.ops.iter().all(|op| self.drifted.contains(op.key()))
    }

    /// Why the collector is not as its object says, although nothing is left to write.
    fn shortfall(&self) -> Option<Setback> {
        let own = self.skipped.iter().find(|(skipped, _)| skipped.kind == OwnerKind::Collector);
        let refused = own.map(|(skipped, why)| {
            Setback::stalled("ValidationError", format!("{} is not set, because {why}", skipped.key))
        });
        refused.or_else(|| {
            self.drifted.first().map(|key| {
                Setback::waiting("Drifted", format!("{key} was changed in Fleet, and --drift=report leaves it so"))
            })
        })
    }
}

impl Assessment<'_> {
    /// What the owner's status should say; `None` while a write is simply on its way.
    pub(super) fn report(&self) -> Option<Report<'_>> {
        let collector = self.owner.filter(|owner| owner.readable)?;
        let (setback, registered, facts) = match (self.remote, &self.resolution) {
            _ if !self.done => {
                (Some(self.setback.clone()?), collector.recorded.registered || self.remote.is_some(), None)
            }
            _ if collector.meta.deleted.is_some() => return None,
            (Some(remote), Some(resolution)) => {
                (resolution.shortfall(), true, Some((remote, &resolution.assignments[..])))
            }
            _ => (
                Some(Setback::waiting(
                    "NotRegistered",
                    "Fleet does not list this ID; the attributes follow when the collector registers",
                )),
                false,
                None,
            ),
        };
        Some(Report { collector, setback, registered, facts })
    }

    /// Whether the owner's finalizer is to be added (true) or removed (false).
    pub(super) fn finalizer_change(&self) -> Option<bool> {
        let meta = &self.owner.filter(|owner| owner.readable)?.meta;
        match (meta.deleted.is_some(), meta.has(COLLECTOR_FINALIZER)) {
            (false, false) => Some(true),
            (true, true) if self.done => Some(false),
            _ => None,
        }
    }
}
