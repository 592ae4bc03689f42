//! Where one collector ID stands: what its objects want, weighed against what is known for sure and against the gate.

use fleet_shared::resources::Kind;
use jiff::Timestamp;

use super::{
    claiming,
    collector::CollectorObject,
    history::{Absence, History},
    layers::Stage,
    objects::Objects,
    queue::Job,
    resolve::{Basis, Horizon, Resolution, Say, resolve_from},
};
use crate::{
    claims::{Claim, Claims, Record},
    fleet::{Op, RemoteCollector, snapshot::LAG},
    interned::Text,
    reason::Reason,
    reconcile::{self, Closed, Purpose, Wake},
    setback::Setback,
};

pub(super) type View<'a> = reconcile::View<'a, RemoteCollector>;

/// How much is known of what a collector needs.
#[derive(Debug)]
pub(super) enum Finding<'a> {
    /// Too little to change anything, its claims included.
    Unknown,
    /// Fleet does not have it.
    Absent,
    /// Its object is going, and Fleet is to stay as it is.
    Orphaned,
    /// Its object is going, and the keys of the namespaced kinds are to come off it.
    Withdrawal(&'a RemoteCollector, Resolution),
    /// No object has a say in it now.
    Unheard,
    Live(&'a RemoteCollector, Resolution),
}

#[derive(Debug)]
pub(super) struct Assessment<'a> {
    pub(super) owner: Option<&'a CollectorObject>,
    pub(super) finding: Finding<'a>,
    /// Whether Fleet is known to need no write.
    pub(super) is_done: bool,
    /// What keeps it from being done, if that is worth a write to status.
    pub(super) setback: Option<Setback>,
    /// The call that may be made now.
    pub(super) need: Option<(Job, Purpose)>,
    pub(super) wake: Wake,
}

impl Assessment<'_> {
    pub(super) fn resolution(&self) -> Option<&Resolution> {
        match &self.finding {
            Finding::Live(_, resolution) => Some(resolution),
            _ => None,
        }
    }

    /// The collector and what is to become of it, whether or not its object is going.
    pub(super) fn outcome(&self) -> Option<(&RemoteCollector, &Resolution)> {
        match &self.finding {
            Finding::Live(remote, resolution) | Finding::Withdrawal(remote, resolution) => Some((remote, resolution)),
            _ => None,
        }
    }

    /// Whether the cluster-scoped kinds have to go on without the object. No tenant may hold them up.
    pub(super) fn stands_aside(&self) -> bool {
        match self.finding {
            Finding::Unheard | Finding::Orphaned => true,
            Finding::Withdrawal(..) => !self.is_done && self.need.is_none(),
            _ => false,
        }
    }
}

/// One collector ID, and all that its assessment reads. What that finds borrows only from the objects and the view.
#[derive(Clone, Copy)]
pub(super) struct Case<'a, 'c> {
    pub(super) id: &'c Text,
    pub(super) history: &'c History,
    pub(super) record: Option<&'c Record>,
    pub(super) is_calling: bool,
    /// Whether only the cluster-scoped kinds count.
    pub(super) is_fleet_wide: bool,
    pub(super) objects: &'a Objects,
    pub(super) claims: &'c Claims,
    pub(super) view: &'a View<'a>,
}

/// A deletion, of an object or of what a vanished one has left.
#[derive(Clone, Copy)]
pub(super) struct Departure {
    pub(super) since: Timestamp,
    /// Whether its own policy leaves Fleet as it is.
    pub(super) orphans: bool,
}

impl<'a, 'c> Case<'a, 'c> {
    pub(super) fn owner(&self) -> Option<&'a CollectorObject> {
        self.objects.collectors.get(self.history.owner().filter(|_| !self.is_fleet_wide)?).map(Box::as_ref)
    }

    pub(super) fn departure(&self) -> Option<Departure> {
        if self.is_fleet_wide {
            return None;
        }
        let Some(owner) = self.owner() else {
            let holder = self.record?.holder().filter(|holder| self.view.options.sees(&holder.key.namespace))?;
            return Some(Departure { since: holder.gone_since?, orphans: holder.orphan });
        };
        let since = self.view.controls.doomed_since(&owner.meta).filter(|_| owner.readable)?;
        Some(Departure { since, orphans: self.view.options.orphans(owner.deletion_policy) })
    }

    /// The generation of the owner whose name and switch Fleet is known to have had.
    pub(super) fn applied_generation(&self) -> i64 {
        let stored = self.owner().map_or(0, |owner| owner.recorded.applied_generation);
        stored.max(self.history.applied_generation)
    }

    pub(super) fn assess(&self) -> Assessment<'a> {
        let owner = self.owner();
        let departure = self.departure();
        let is_left_alone = match owner {
            // Its namespace is being deleted. Its policies may go first, which must not strip it.
            Some(owner) => !owner.readable || (departure.is_some() && owner.meta.deleted.is_none()),
            None => departure.is_none() && !self.is_fleet_wide,
        };
        if is_left_alone {
            return Assessment { finding: Finding::Unheard, ..self.unknown(None, Wake::Nothing) };
        }
        if !self.claims.is_open() {
            let setback = self.claims.obstacle().filter(|_| self.is_unsettled()).map(unreadable_claims);
            return self.unknown(setback, Wake::Nothing);
        }
        let attempts = &self.history.trouble().attempts;
        if self.is_calling {
            return self.unknown(attempts.failure().cloned(), Wake::Nothing);
        }
        if departure.is_some_and(|departure| departure.orphans || self.view.is_orphaned(departure.since)) {
            return self.done(Finding::Orphaned);
        }
        if self.view.listing.listed_at.is_none() || attempts.is_in_doubt(self.view) {
            return self.await_list(Wake::NextList);
        }
        if let Some(moment) = self.view.listing.doubts_until(self.id) {
            return self.await_list(Wake::ListAt(moment));
        }
        match self.view.listing.items.get(self.id) {
            Some(remote) => self.assess_listed(remote),
            None => self.assess_unlisted(),
        }
    }

    /// Whether an object's status or finalizer waits to hear of this collector.
    fn is_awaited(&self) -> bool {
        let is_leaving =
            |claim: &Claim| !claim.orphaned && self.objects.stage(claim.kind, &claim.owner) == Some(Stage::Withdrawing);
        !self.is_fleet_wide || claiming::fleet_wide(self.record).iter().any(is_leaving)
    }

    fn assess_unlisted(&self) -> Assessment<'a> {
        match self.history.trouble().absence {
            None | Some(Absence::Confirmed) => self.done(Finding::Absent),
            // Collectors come and go by the thousand, so the lists that are due anyway settle it.
            Some(_) if !self.is_awaited() => self.await_list(Wake::NextList),
            Some(Absence::EmptyLists(since)) if self.view.listing.covers(since + LAG) => {
                let read = Job { ops: Vec::new(), whole: true, cohort: 0 };
                let assessment = self.call(Finding::Unknown, read, Purpose::Read);
                Assessment { wake: assessment.wake.or(Wake::NextList), ..assessment }
            }
            Some(Absence::Unlisted(since) | Absence::EmptyLists(since)) => self.await_list(Wake::ListAt(since + LAG)),
        }
    }

    /// What the collector should have, with what is known to be ours on it.
    pub(super) fn resolve(&self, say: Say<'_>, remote: &RemoteCollector, horizon: Horizon) -> Resolution {
        let written = self.history.written.as_ref().map(|values| values.as_slice());
        let owned = claiming::owned(self.record, written, self.owner());
        let claims = self.record.map_or(&[][..], Record::claims);
        let basis = Basis { owned: &owned, claims, applied_generation: self.applied_generation(), horizon };
        resolve_from(self.objects, say, remote, basis, self.view.options.report_drift)
    }

    fn assess_listed(&self, remote: &'a RemoteCollector) -> Assessment<'a> {
        if let Some(departure) = self.departure() {
            let resolution = self.resolve(Say::Leaving, remote, Horizon::Now);
            let ops = resolution.ops.clone();
            return self.write(Finding::Withdrawal(remote, resolution), ops, false, Purpose::Deletion(departure.since));
        }

        let resolution = self.resolve(self.owner().map_or(Say::Silent, Say::Of), remote, Horizon::Now);
        let ops = resolution.ops.clone();
        let has_profile = resolution.profile_differs;
        let purpose = if resolution.is_repair() { Purpose::Repair } else { Purpose::Change };
        self.write(Finding::Live(remote, resolution), ops, has_profile, purpose)
    }

    fn write(&self, finding: Finding<'a>, ops: Vec<Op>, has_profile: bool, purpose: Purpose) -> Assessment<'a> {
        if ops.is_empty() && !has_profile {
            return self.done(finding);
        }
        let trouble = self.history.trouble();
        // A bulk operation on such a key may do nothing and say nothing; the lists would show that.
        let had_no_effect =
            purpose == Purpose::Repair && trouble.attempts.was_repaired_lately(self.view) && has_odd_key(&ops);
        let job = Job { ops, whole: has_profile || trouble.needs_whole || had_no_effect, cohort: trouble.cohort };
        self.call(finding, job, purpose)
    }

    fn call(&self, finding: Finding<'a>, job: Job, purpose: Purpose) -> Assessment<'a> {
        if purpose != Purpose::Read && !self.is_fleet_wide && self.objects.switched_off.contains(&Kind::Collector) {
            let off = Reason::CollectorControllerOff
                .waiting("attributes reach Fleet only with --enable-collector-controller");
            return Assessment { finding, ..self.unknown(Some(off), Wake::Nothing) };
        }
        let attempts = &self.history.trouble().attempts;
        let gate = match purpose {
            Purpose::Deletion(since) => self.objects.deletion_wait.gate(since, attempts, self.view),
            _ => self.view.gate(purpose, attempts),
        };
        match gate {
            Ok(()) => Assessment {
                finding,
                need: Some((job, purpose)),
                ..self.unknown(attempts.failure().cloned(), Wake::Nothing)
            },
            Err(Closed { setback, until }) => {
                Assessment { finding, ..self.unknown(setback, until.map_or(Wake::Nothing, Wake::At)) }
            }
        }
    }

    /// Whether the owner's status has yet to say that Fleet has what it asks for.
    fn is_unsettled(&self) -> bool {
        self.owner().is_some_and(|owner| {
            owner.meta.deleted.is_some() || owner.recorded.settled_generation != owner.meta.generation
        })
    }

    /// An object that Fleet is known to have stays Ready while Fleet cannot be listed.
    fn await_list(&self, wake: Wake) -> Assessment<'a> {
        let attempts = &self.history.trouble().attempts;
        let error = self.view.listing.error.as_ref().filter(|_| self.is_unsettled() || attempts.is_in_doubt(self.view));
        let setback = error.map(|error| Setback::of_call(error, self.departure().is_some()));
        self.unknown(setback.or_else(|| attempts.failure().cloned()), wake)
    }

    fn unknown(&self, setback: Option<Setback>, wake: Wake) -> Assessment<'a> {
        Assessment { owner: self.owner(), finding: Finding::Unknown, is_done: false, setback, need: None, wake }
    }

    fn done(&self, finding: Finding<'a>) -> Assessment<'a> {
        Assessment { finding, is_done: true, ..self.unknown(None, Wake::Nothing) }
    }
}

/// An empty list is also what a broken Fleet gives. It is believed once the collectors that we know of are found gone.
pub(super) fn is_list_doubtful(view: &View<'_>, claims: &Claims) -> bool {
    view.listing.was_empty() && claims.ids().next().is_some()
}

pub(super) fn unreadable_claims(why: &str) -> Setback {
    Reason::Starting.failed(format!("cannot read the claims, so attributes are left alone: {why}"))
}

/// Whether an operation names a key that Fleet's path syntax may not be able to spell.
pub(super) fn has_odd_key(ops: &[Op]) -> bool {
    ops.iter().any(|op| op.key().contains(['.', '/']))
}
