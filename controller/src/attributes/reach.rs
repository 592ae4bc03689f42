//! Whom each policy and sync of a namespace reaches, and whether Fleet has its values there.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use fleet_shared::resources::OwnerKind;

use super::{
    assess::{Assessment, unreadable_claims},
    collector::Assignment,
    collectors::{Collectors, Surroundings},
    history::Absence,
    layers::Supplier,
    selector::{Selector, Subject},
    usage::Usage,
};
use crate::{
    fleet::{Op, RemoteCollector},
    interned::Text,
    reason::Reason,
    setback::Setback,
};

/// The most IDs in a status.
pub(super) const STATUS_CAP: usize = 1000;
pub(super) const TRUNCATED: &str = "only the first 1,000 are listed here; all of them get the attributes";

/// What one policy or sync reaches.
#[derive(Clone, Debug, Default)]
pub(super) struct Reach {
    /// The selected IDs, sorted. For a cluster-scoped kind, only the first of them.
    pub(super) ids: Vec<Text>,
    pub(super) count: usize,
    pub(super) usage: Usage,
    /// Those that a namespaced sync has no record for, sorted.
    pub(super) lacking: Vec<Text>,
    /// Whether one that a sync has no record for has attributes from it all the same.
    pub(super) has_lost_a_record: bool,
    /// The attribute because of which it selects nobody: collectors have it, but only as a remote one.
    pub(super) remote_key: Option<Text>,
    /// Why Fleet lacks one of its winning values.
    pub(super) shortfall: Option<Setback>,
}

/// What is known of one namespace.
pub(super) enum Survey {
    Complete(HashMap<Supplier, Reach>),
    /// Some collector's attributes are not known, for this reason if it is more than a matter of time.
    Incomplete(Option<Setback>),
}

impl Survey {
    pub(super) fn of(namespace: &Arc<str>, collectors: &Collectors, around: &Surroundings<'_>) -> Self {
        let listing = around.view.listing;
        if !around.claims.is_open() {
            return Self::Incomplete(around.claims.obstacle().map(unreadable_claims));
        }
        match listing.listed_at.and_then(|_| reaches(namespace, collectors, around)) {
            Some(reaches) => Self::Complete(reaches),
            None => Self::Incomplete(listing.error.as_ref().map(|error| Reason::ListFailed.failed(error))),
        }
    }

    /// Takes out what one supplier reaches, or gives why that is not known.
    pub(super) fn take(&mut self, kind: OwnerKind, owner: &Text) -> Result<Reach, Option<Setback>> {
        match self {
            Self::Complete(reaches) => Ok(reaches.remove(&(kind, owner.clone())).unwrap_or_default()),
            Self::Incomplete(setback) => Err(setback.clone()),
        }
    }
}

/// `None` while a collector is missing that may not be gone. A sync's status would lose its record.
fn reaches(
    namespace: &Arc<str>,
    collectors: &Collectors,
    around: &Surroundings<'_>,
) -> Option<HashMap<Supplier, Reach>> {
    let layers = around.objects.layers.get(namespace)?;
    let mut reaches: HashMap<Supplier, Reach> = HashMap::new();
    for collector in around.objects.collectors_in(namespace) {
        let id = &collector.id;
        let history = collectors.history(id)?;
        let is_leaving = around.view.controls.doomed_since(&collector.meta).is_some();
        if is_leaving || !collector.readable || history.owner() != Some(&collector.meta.key) {
            continue;
        }
        if history.trouble().absence.is_some_and(|absence| absence != Absence::Confirmed) {
            return None;
        }
        let case = around.case(id, history);
        let unsettled = (!history.is_settled).then(|| case.assess());
        let remote = around.view.listing.items.get(id);
        let subject = Subject { id, local: remote.map(|remote| &remote.local_attributes) };

        for (policy, _) in layers.policies_for(subject).into_iter().filter(|(_, is_certain)| *is_certain) {
            let supplier = (OwnerKind::RemoteAttributePolicy, policy.owner.clone());
            reaches.entry(supplier.clone()).or_default().add(id, &supplier, unsettled.as_ref());
        }
        for sync in layers.syncs.values().filter(|sync| sync.selector.selects(subject) == Some(true)) {
            let supplier = (OwnerKind::ExternalAttributeSync, sync.owner.clone());
            let reach = reaches.entry(supplier.clone()).or_default();
            reach.add(id, &supplier, unsettled.as_ref());
            if sync.records.is_some() && sync.record_for(subject).is_none() {
                reach.lacking.push(id.clone());
                let mut claims = case.record.into_iter().flat_map(|record| record.claims());
                reach.has_lost_a_record |= claims.any(|claim| claim.kind == supplier.0 && claim.owner == supplier.1);
            }
        }
    }
    for reach in reaches.values_mut() {
        reach.ids.sort_unstable();
        reach.lacking.sort_unstable();
    }
    for sync in layers.syncs.values() {
        let reach = reaches.entry((OwnerKind::ExternalAttributeSync, sync.owner.clone())).or_default();
        let listed = &around.view.listing.items;
        let selected = reach.ids.iter().map(|id| Subject::among(listed, id));
        reach.usage = Usage::of(sync, selected, STATUS_CAP);
    }
    let suppliers = layers.suppliers(OwnerKind::RemoteAttributePolicy, OwnerKind::ExternalAttributeSync);
    let listed = around.objects.collectors_in(namespace).filter_map(|object| around.view.listing.items.get(&object.id));
    note_remote_keys(&mut reaches, suppliers, listed.map(|remote| &**remote));
    Some(reaches)
}

/// Finds the suppliers that select nobody, and wait for an attribute that selectors cannot see.
pub(super) fn note_remote_keys<'a>(
    reaches: &mut HashMap<Supplier, Reach>,
    suppliers: impl Iterator<Item = (Supplier, &'a Selector)>,
    collectors: impl Iterator<Item = &'a RemoteCollector>,
) {
    let is_idle = |(supplier, _): &(Supplier, &Selector)| reaches.get(supplier).is_none_or(|reach| reach.count == 0);
    let idle: Vec<_> = suppliers.filter(is_idle).collect();
    if idle.is_empty() {
        return;
    }
    let mut remote = BTreeSet::new();
    let mut local = BTreeSet::new();
    for collector in collectors {
        remote.extend(collector.remote_attributes.iter().map(|(key, _)| key));
        local.extend(collector.local_attributes.iter().map(|(key, _)| key));
    }
    let only_remote = &remote - &local;
    for (supplier, selector) in idle {
        reaches.entry(supplier).or_default().remote_key = selector.remote_key(&only_remote);
    }
}

impl Reach {
    /// Why its selector can never match, if that is so.
    pub(super) fn blind_spot(&self) -> Option<String> {
        let key = self.remote_key.as_ref()?;
        Some(format!("collectors have {key} only as a remote attribute, and selectors see local ones"))
    }

    fn add(&mut self, id: &Text, supplier: &Supplier, unsettled: Option<&Assessment<'_>>) {
        self.ids.push(id.clone());
        self.count += 1;
        // Any other reason says more than that a write is on its way.
        let is_open = self.shortfall.as_ref().is_none_or(|known| known.reason == Reason::Applying);
        if let Some(shortfall) = unsettled.filter(|_| is_open).and_then(|found| shortfall(id, supplier, found)) {
            self.shortfall = Some(shortfall);
        }
    }
}

/// Why one collector lacks what the supplier wins there.
fn shortfall(id: &Text, (kind, owner): &Supplier, found: &Assessment<'_>) -> Option<Setback> {
    let pending = || pending(id, found);
    let Some(resolution) = found.resolution() else { return (!found.is_done).then(pending) };

    let is_ours = |assignment: &Assignment| assignment.kind == *kind && assignment.owner == *owner;
    let wins = |key: &Text| resolution.assignments.iter().any(|ours| ours.key == *key && is_ours(ours));
    // A removal may be of a key that this object has just dropped.
    let concerns_it = |op: &Op| wins(op.key()) || (matches!(op, Op::Remove(_)) && found.setback.is_none());
    if resolution.ops.iter().any(concerns_it) {
        return Some(pending());
    }
    if let Some((ours, why)) = resolution.skipped.iter().find(|(ours, _)| is_ours(ours)) {
        return Some(skipped(id, ours, why));
    }
    resolution.drifted.iter().find(|key| wins(key)).map(|key| drifted(id, key))
}

pub(super) fn pending(id: &Text, found: &Assessment<'_>) -> Setback {
    match &found.setback {
        Some(setback) => Setback::waiting(setback.reason, format!("on {id}: {}", setback.message)),
        None => Reason::Applying.waiting("the attributes are on their way to Fleet"),
    }
}

pub(super) fn skipped(id: &Text, ours: &Assignment, why: &str) -> Setback {
    Reason::ValidationError.waiting(format!("{} is not set on {id}, because {why}", ours.key))
}

pub(super) fn drifted(id: &Text, key: &Text) -> Setback {
    Reason::Drifted.waiting(format!("{key} was changed on {id} in Fleet, and --drift=report leaves it so"))
}
