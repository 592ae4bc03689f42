//! What one collector should have, and the operations that get it there. It does nothing itself.

use fleet_shared::{
    attributes::{MAX_PER_COLLECTOR, objection},
    resources::{Kind, OwnerKind},
};

use super::{
    collector::{Assignment, CollectorObject},
    estate::Estate,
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

/// Every offer for a collector, strongest first: syncs by name, its own spec, then policies.
pub fn offers(
    estate: &Estate,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    owned: &[Assignment],
) -> Vec<Offer> {
    let (subject, layers) = (
        Subject { id: &collector.id, local: Some(&remote.local_attributes) },
        estate.layers.get(&collector.meta.key.namespace),
    );
    let values = |offers: &mut Vec<Offer>, attributes: &Attributes, kind, owner: &Text| {
        offers.extend(
            attributes
                .iter()
                .cloned()
                .map(|(key, value)| Offer::Value(Assignment { key, value, kind, owner: owner.clone() })),
        );
    };
    // The Go operator's ownerName can be wrong, so an unknown object holds all the keys of its kind.
    let held_for = |kind: Kind, owner_kind| {
        let unknown = estate.switched_off.contains(&kind)
            || layers.is_some_and(|layers| layers.unreadable.iter().any(|(broken, _)| *broken == kind));
        owned.iter().filter(move |ours| unknown && ours.kind == owner_kind).map(|ours| Offer::Hold(ours.key.clone()))
    };

    let mut offers = Vec::with_capacity(8);
    offers.extend(held_for(Kind::ExternalAttributeSync, OwnerKind::ExternalAttributeSync));
    for sync in layers.into_iter().flat_map(|layers| layers.syncs.values()) {
        match (sync.selector.selects(subject), &sync.records) {
            (Some(false), _) => {}
            (Some(true), Some(records)) => {
                if let Some(record) = records.get(subject.id) {
                    values(&mut offers, &record.attributes, OwnerKind::ExternalAttributeSync, &sync.owner);
                }
            }
            _ => offers.extend(sync.keys.iter().cloned().map(Offer::Hold)),
        }
    }
    if !collector.attributes.is_empty() {
        values(
            &mut offers,
            &collector.attributes,
            OwnerKind::Collector,
            &collector.meta.key.to_string().as_str().into(),
        );
    }
    offers.extend(held_for(Kind::RemoteAttributePolicy, OwnerKind::RemoteAttributePolicy));
    let mut last_resort = Vec::new();
    for (policy, certain) in layers.map(|layers| layers.policies_for(subject)).unwrap_or_default() {
        if certain {
            values(&mut offers, &policy.attributes, OwnerKind::RemoteAttributePolicy, &policy.owner);
        } else {
            offers.extend(
                owned.iter().filter(|ours| ours.owner == policy.owner).map(|ours| Offer::Hold(ours.key.clone())),
            );
            last_resort.extend(policy.attributes.iter().map(|(key, _)| Offer::Hold(key.clone())));
        }
    }
    offers.extend(last_resort);
    offers
}

/// Resolves a collector of which `owned` is ours so far. With `report_drift`, drift gets no operation.
pub fn resolve(
    estate: &Estate,
    collector: &CollectorObject,
    remote: &RemoteCollector,
    owned: &[Assignment],
    report_drift: bool,
) -> Resolution {
    let (mut resolution, mut decided) = (Resolution::default(), Vec::<Text>::with_capacity(8));
    let ours = |key: &Text| owned.iter().find(|ours| ours.key == *key);
    // A collector that Fleet dropped and that has come back is new, not drifted.
    let same_record = collector.recorded.is_of(remote);
    for offer in offers(estate, collector, remote, owned) {
        let (key, in_fleet) = (offer.key().clone(), remote.remote_attributes.get(offer.key()));
        if decided.contains(&key) {
            continue;
        }
        let wanted = match offer {
            Offer::Hold(_) => None,
            Offer::Value(wanted) => {
                match objection(&wanted.key, &wanted.value).filter(|_| in_fleet != Some(&wanted.value)) {
                    None => Some(wanted),
                    Some(why) => {
                        resolution.skipped.push((wanted, why));
                        None
                    }
                }
            }
        };
        match (wanted, in_fleet) {
            (None, None) => continue,
            (None, Some(value)) => resolution
                .assignments
                .extend(ours(&key).map(|ours| Assignment { value: value.clone(), ..ours.clone() })),
            (Some(wanted), _) => {
                let differs = in_fleet != Some(&wanted.value);
                let drifted = differs && same_record && ours(&key).is_some_and(|ours| ours.value == wanted.value);
                resolution.drifted.extend(drifted.then(|| key.clone()));
                if differs && !(drifted && report_drift) {
                    resolution.ops.push(if in_fleet.is_some() { Op::Replace } else { Op::Add }(
                        key.clone(),
                        wanted.value.clone(),
                    ));
                }
                resolution.assignments.push(wanted);
            }
        }
        decided.push(key);
    }
    resolution.ops.extend(withdrawal(owned.iter().filter(|ours| !decided.contains(&ours.key)), remote));
    resolution.fit(remote);

    let renamed = collector.name.as_ref().is_some_and(|name| *name != remote.name);
    resolution.profile_differs =
        renamed || collector.wanted_switch().is_some_and(|on| on != remote.enabled.unwrap_or(true));
    if resolution.profile_differs
        && same_record
        && collector.recorded.applied_generation == Some(collector.meta.generation)
    {
        resolution.drifted.push(if renamed { "the display name" } else { "enabled" }.into());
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
    /// Gives up the weakest additions until the collector is within Fleet's cap.
    fn fit(&mut self, remote: &RemoteCollector) {
        let growth: isize = self
            .ops
            .iter()
            .map(|op| isize::from(matches!(op, Op::Add(..))) - isize::from(matches!(op, Op::Remove(_))))
            .sum();
        for _ in MAX_PER_COLLECTOR..remote.remote_attributes.iter().len().saturating_add_signed(growth) {
            let Some(weakest) = self.ops.iter().rposition(|op| matches!(op, Op::Add(..))) else { return };
            let dropped = self.ops.remove(weakest);
            let given_up = self.assignments.extract_if(.., |assignment| assignment.key == *dropped.key());
            self.skipped
                .extend(given_up.map(|assignment| (assignment, "the collector has 100 remote attributes already")));
        }
    }

    /// Whether Fleet has to be written.
    pub fn needs_write(&self) -> bool {
        !self.ops.is_empty() || self.profile_differs
    }
}
