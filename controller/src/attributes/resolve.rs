//! What one collector should have, and the operations that get it there. It does nothing itself.

use fleet_shared::attributes::{MAX_PER_COLLECTOR, is_mark, objection};

pub(crate) use super::offers::{Horizon, Offer, Say, offers_for};
use super::{
    collector::{Assignment, CollectorObject, UNKNOWN_VALUE},
    objects::Objects,
    orphans,
};
use crate::{
    claims::Claim,
    fleet::{Op, RemoteCollector},
    interned::Text,
};

/// The outcome for one collector.
#[derive(Clone, Debug, Default)]
pub struct Resolution {
    /// What is ours once the operations are made, sorted by key.
    pub assignments: Vec<Assignment>,
    /// The operations, sorted.
    pub ops: Vec<Op>,
    /// What Fleet would refuse, and why.
    pub skipped: Vec<(Assignment, &'static str)>,
    /// The keys that differ only because someone changed them in Fleet.
    pub drifted: Vec<Text>,
    /// Whether the display name or the switch differs.
    pub profile_differs: bool,
    /// The keys that stay as Fleet has them, because what they should be is not known.
    pub held: Vec<Text>,
    /// The orphaned claims that still keep an offer out.
    pub(crate) orphans: Vec<Claim>,
}

/// What is known to be ours on a collector before it is resolved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Basis<'a> {
    pub(crate) owned: &'a [Assignment],
    pub(crate) claims: &'a [Claim],
    /// The generation whose name and switch Fleet has had.
    pub(crate) applied_generation: i64,
    pub(crate) horizon: Horizon,
}

/// Resolves a collector of which `owned` is ours so far. With `report_drift`, drift gets no operation.
pub fn resolve(
    objects: &Objects,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    owned: &[Assignment],
    report_drift: bool,
) -> Resolution {
    let basis = Basis { owned, applied_generation: collector.recorded.applied_generation, ..Basis::default() };
    resolve_from(objects, Say::Of(collector), remote, basis, report_drift)
}

pub(crate) fn resolve_from(
    objects: &Objects,
    say: Say<'_>,
    remote: &RemoteCollector,
    Basis { owned, claims, applied_generation, horizon }: Basis<'_>,
    report_drift: bool,
) -> Resolution {
    // A collector that Fleet dropped and that has come back is new, not drifted.
    let can_drift = match say {
        Say::Of(collector) => collector.recorded.is_of(remote),
        Say::Leaving => false,
        Say::Silent => true,
    };
    let has_digest_of = |wanted: &Assignment| {
        let digest = Some(Claim::digest_of(&wanted.value, remote.created_at));
        claims.iter().any(|claim| claim.key == wanted.key && claim.kind.is_fleet_wide() && claim.digest == digest)
    };
    let was_written = |ours: &Assignment, wanted: &Assignment| match claims.iter().find(|claim| claim.key == ours.key) {
        Some(claim) if report_drift && claim.kind.is_fleet_wide() => has_digest_of(wanted),
        _ => can_drift && ours.value == wanted.value,
    };
    let mut resolution = Resolution::default();
    let mut decided = Vec::with_capacity(8);
    let offers = offers_for(objects, say, remote, owned, horizon);
    let orphaned = claims.iter().filter(|claim| claim.orphaned);
    resolution.orphans.extend(orphaned.filter_map(|claim| orphans::standing(claim, &offers, remote)));
    decided.extend(resolution.orphans.iter().map(|claim| claim.key.clone()));
    for offer in offers {
        let key = offer.key().clone();
        if decided.contains(&key) {
            continue;
        }
        let in_fleet = remote.remote_attributes.get(&key);
        let ours = owned.iter().find(|ours| ours.key == key);
        let is_going = matches!(say, Say::Leaving) && ours.is_some_and(|ours| !ours.kind.is_fleet_wide());
        let is_defended = ours.is_some_and(|ours| report_drift && ours.kind.is_fleet_wide());
        // While a change waits, drift repair defends what we had written.
        let is_kept = |ours: &&Assignment| match report_drift {
            false => *ours.value != *UNKNOWN_VALUE && objects.keeps(ours, say.object()),
            // Drift stays known while its supplier has yet to answer, or each start would hide it for a moment.
            true => is_defended && in_fleet != Some(&ours.value) && has_digest_of(ours),
        };
        let offer = match (offer, ours.filter(is_kept)) {
            (Offer::Hold(_), Some(kept)) => {
                resolution.held.push(key.clone());
                Offer::Value(kept.clone())
            }
            (offer, _) => offer,
        };
        match (resolution.screen(offer, in_fleet), in_fleet) {
            (None, _) if is_going => continue,
            // Someone may have removed it, which has to stay known as drift.
            (None, None) if is_defended => resolution.held.push(key.clone()),
            (None, None) => continue,
            (None, Some(value)) => {
                resolution.assignments.extend(ours.map(|ours| Assignment { value: value.clone(), ..ours.clone() }));
                resolution.held.push(key.clone());
            }
            (Some(wanted), _) => {
                let was_written = ours.is_some_and(|ours| was_written(ours, &wanted));
                resolution.assign(wanted, in_fleet, was_written, report_drift);
            }
        }
        decided.push(key);
    }
    let unwanted = owned.iter().filter(|ours| !decided.contains(&ours.key));
    resolution.ops.extend(unwanted.filter_map(|ours| withdrawal(&ours.key, claims, remote)));
    resolution.fit(remote);
    if let Say::Of(collector) = say {
        let was_applied = can_drift && applied_generation == collector.meta.generation;
        resolution.compare_profile(collector, remote, was_applied, report_drift);
    }
    resolution.ops.sort();
    resolution.assignments.sort_by(|a, b| a.key.cmp(&b.key));
    resolution
}

/// The operation that takes one of our keys off a collector, or puts back the value that a policy had replaced.
fn withdrawal(key: &Text, claims: &[Claim], remote: &RemoteCollector) -> Option<Op> {
    let in_fleet = remote.remote_attributes.get(key)?;
    match claims.iter().find(|claim| claim.key == *key).and_then(|claim| claim.replaced.as_ref()) {
        Some(replaced) => (replaced != in_fleet).then(|| Op::Replace(key.clone(), replaced.clone())),
        None => Some(Op::Remove(key.clone())),
    }
}

impl Resolution {
    /// The value that an offer asks for, unless it holds the key or Fleet would refuse it.
    fn screen(&mut self, offer: Offer, in_fleet: Option<&Text>) -> Option<Assignment> {
        let Offer::Value(wanted) = offer else { return None };
        let has_it_already = in_fleet == Some(&wanted.value) && !is_mark(&wanted.key);
        match objection(&wanted.key, &wanted.value).filter(|_| !has_it_already) {
            Some(why) => {
                self.skipped.push((wanted, why));
                None
            }
            None => Some(wanted),
        }
    }

    fn assign(&mut self, wanted: Assignment, in_fleet: Option<&Text>, was_written: bool, report_drift: bool) {
        if in_fleet != Some(&wanted.value) {
            if was_written {
                self.drifted.push(wanted.key.clone());
            }
            if !was_written || !report_drift {
                let operation = if in_fleet.is_some() { Op::Replace } else { Op::Add };
                self.ops.push(operation(wanted.key.clone(), wanted.value.clone()));
            }
        }
        self.assignments.push(wanted);
    }

    fn compare_profile(
        &mut self,
        collector: &CollectorObject,
        remote: &RemoteCollector,
        was_applied: bool,
        report_drift: bool,
    ) {
        let is_renamed = collector.name.as_ref().is_some_and(|name| *name != remote.name);
        let is_switched = collector.wanted_switch().is_some_and(|on| on != remote.enabled.unwrap_or(true));
        self.profile_differs = is_renamed || is_switched;
        if self.profile_differs && was_applied {
            self.drifted.push(if is_renamed { "the display name" } else { "enabled" }.into());
            self.profile_differs = !report_drift;
        }
    }

    /// Gives up the weakest additions until the collector is within Fleet's cap.
    fn fit(&mut self, remote: &RemoteCollector) {
        let added = self.ops.iter().filter(|op| matches!(op, Op::Add(..))).count();
        let removed = self.ops.iter().filter(|op| matches!(op, Op::Remove(_))).count();
        let total = remote.remote_attributes.iter().len() + added - removed;
        for _ in MAX_PER_COLLECTOR..total {
            let Some(weakest) = self.ops.iter().rposition(|op| matches!(op, Op::Add(..))) else { return };
            let dropped = self.ops.remove(weakest);
            for given_up in self.assignments.extract_if(.., |assignment| assignment.key == *dropped.key()) {
                self.skipped.push((given_up, "the collector has 100 remote attributes already"));
            }
        }
    }

    /// Whether Fleet has to be written.
    pub fn needs_write(&self) -> bool {
        !self.ops.is_empty() || self.profile_differs
    }

    /// Whether all that there is to do is to undo someone else's change.
    pub(super) fn is_repair(&self) -> bool {
        !self.drifted.is_empty() && self.ops.iter().all(|op| self.drifted.contains(op.key()))
    }

    /// The collector once it has been written.
    pub(crate) fn applied_to(&self, remote: &RemoteCollector, collector: &CollectorObject) -> RemoteCollector {
        let mut after = remote.after(&self.ops);
        if self.profile_differs {
            after.name = collector.name.clone().unwrap_or(after.name);
            after.enabled = collector.wanted_switch().or(after.enabled);
        }
        after
    }
}
