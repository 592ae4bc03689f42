//! What one collector should have, and the operations that get it there. It does nothing itself.

use fleet_shared::{
    attributes::{MAX_PER_COLLECTOR, is_mark, objection},
    resources::{Kind, OwnerKind},
};

use super::{
    collector::{Assignment, CollectorObject},
    layers::{Layers, Sync},
    objects::Objects,
    selector::Subject,
};
use crate::{
    fleet::{Op, RemoteCollector},
    interned::{Attributes, Text},
};

/// What one object has to say about one key.
#[derive(Clone, Debug)]
pub enum Offer {
    /// Set it.
    Value(Assignment),
    /// Its supplier cannot be known now, so whatever Fleet has stays.
    Hold(Text),
}

impl Offer {
    /// The key.
    pub fn key(&self) -> &Text {
        let (Self::Value(Assignment { key, .. }) | Self::Hold(key)) = self;
        key
    }
}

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
}

/// What is known to be ours on a collector before it is resolved.
#[derive(Clone, Copy)]
pub(super) struct Basis<'a> {
    pub(super) owned: &'a [Assignment],
    /// The generation whose name and switch Fleet has had.
    pub(super) applied_generation: i64,
}

/// Collects the offers for one collector.
struct Offers<'a> {
    list: Vec<Offer>,
    owned: &'a [Assignment],
}

impl Offers<'_> {
    fn values(&mut self, attributes: &Attributes, kind: OwnerKind, owner: &Text) {
        for (key, value) in attributes.iter().cloned() {
            self.list.push(Offer::Value(Assignment { key, value, kind, owner: owner.clone() }));
        }
    }

    fn hold_owned(&mut self, is_held: impl Fn(&Assignment) -> bool) {
        self.list.extend(self.owned.iter().filter(|ours| is_held(ours)).map(|ours| Offer::Hold(ours.key.clone())));
    }

    fn sync(&mut self, sync: &Sync, subject: Subject<'_>) {
        let kind = OwnerKind::ExternalAttributeSync;
        match (sync.selector.selects(subject), &sync.records) {
            (Some(false), _) => {}
            (Some(true), Some(records)) => match records.get(subject.id) {
                Some(record) => self.values(&record.attributes, kind, &sync.owner),
                None if sync.is_whole_answer => {}
                // Status may have lost the record, and only the source can tell.
                None => self.hold_owned(|ours| ours.kind == kind && ours.owner == sync.owner),
            },
            _ => self.list.extend(sync.keys.iter().cloned().map(Offer::Hold)),
        }
    }

    fn policies(&mut self, layers: &Layers, subject: Subject<'_>) {
        let mut last_resort = Vec::new();
        for (policy, is_certain) in layers.policies_for(subject) {
            if is_certain {
                self.values(&policy.attributes, OwnerKind::RemoteAttributePolicy, &policy.owner);
            } else {
                self.hold_owned(|ours| ours.owner == policy.owner);
                last_resort.extend(policy.attributes.iter().map(|(key, _)| Offer::Hold(key.clone())));
            }
        }
        self.list.extend(last_resort);
    }
}

/// Every offer for a collector, strongest first: syncs by name, its own spec, then policies.
pub fn offers(
    objects: &Objects,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    owned: &[Assignment],
) -> Vec<Offer> {
    let subject = Subject { id: &collector.id, local: Some(&remote.local_attributes) };
    let layers = objects.layers.get(&collector.meta.key.namespace);
    // The Go operator's ownerName can be wrong, so an unknown object holds all the keys of its kind.
    let is_unknown = |kind: Kind| {
        let has_unreadable = |layers: &Layers| layers.unreadable.iter().any(|(broken, _)| *broken == kind);
        objects.switched_off.contains(&kind) || layers.is_some_and(has_unreadable)
    };

    let mut offers = Offers { list: Vec::with_capacity(8), owned };
    if is_unknown(Kind::ExternalAttributeSync) {
        offers.hold_owned(|ours| ours.kind == OwnerKind::ExternalAttributeSync);
    }
    for sync in layers.into_iter().flat_map(|layers| layers.syncs.values()) {
        offers.sync(sync, subject);
    }
    if !collector.attributes.is_empty() {
        let itself = Text::from(collector.meta.key.to_string().as_str());
        offers.values(&collector.attributes, OwnerKind::Collector, &itself);
    }
    if is_unknown(Kind::RemoteAttributePolicy) {
        offers.hold_owned(|ours| ours.kind == OwnerKind::RemoteAttributePolicy);
    }
    if let Some(layers) = layers {
        offers.policies(layers, subject);
    }
    offers.list
}

/// Resolves a collector of which `owned` is ours so far. With `report_drift`, drift gets no operation.
pub fn resolve(
    objects: &Objects,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    owned: &[Assignment],
    report_drift: bool,
) -> Resolution {
    let basis = Basis { owned, applied_generation: collector.recorded.applied_generation };
    resolve_from(objects, collector, remote, basis, report_drift)
}

pub(super) fn resolve_from(
    objects: &Objects,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    Basis { owned, applied_generation }: Basis<'_>,
    report_drift: bool,
) -> Resolution {
    // A collector that Fleet dropped and that has come back is new, not drifted.
    let can_drift = collector.recorded.is_of(remote);
    let mut resolution = Resolution::default();
    let mut decided = Vec::with_capacity(8);
    for offer in offers(objects, collector, remote, owned) {
        let key = offer.key().clone();
        if decided.contains(&key) {
            continue;
        }
        let in_fleet = remote.remote_attributes.get(&key);
        let ours = owned.iter().find(|ours| ours.key == key);
        match (resolution.screen(offer, in_fleet), in_fleet) {
            (None, None) => continue,
            (None, Some(value)) => {
                resolution.assignments.extend(ours.map(|ours| Assignment { value: value.clone(), ..ours.clone() }));
            }
            (Some(wanted), _) => {
                let was_written = can_drift && ours.is_some_and(|ours| ours.value == wanted.value);
                resolution.assign(wanted, in_fleet, was_written, report_drift);
            }
        }
        decided.push(key);
    }
    resolution.ops.extend(withdrawal(owned.iter().filter(|ours| !decided.contains(&ours.key)), remote));
    resolution.fit(remote);

    let is_renamed = collector.name.as_ref().is_some_and(|name| *name != remote.name);
    let is_switched = collector.wanted_switch().is_some_and(|on| on != remote.enabled.unwrap_or(true));
    resolution.profile_differs = is_renamed || is_switched;
    if resolution.profile_differs && can_drift && applied_generation == collector.meta.generation {
        resolution.drifted.push(if is_renamed { "the display name" } else { "enabled" }.into());
        resolution.profile_differs = !report_drift;
    }
    resolution.ops.sort();
    resolution.assignments.sort_by(|a, b| a.key.cmp(&b.key));
    resolution
}

/// The operations that take these of our keys off a collector.
pub fn withdrawal<'a>(owned: impl Iterator<Item = &'a Assignment>, remote: &RemoteCollector) -> Vec<Op> {
    let mut ops: Vec<_> = owned
        .filter(|ours| remote.remote_attributes.get(&ours.key).is_some())
        .map(|ours| Op::Remove(ours.key.clone()))
        .collect();
    ops.sort();
    ops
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
