//! Who has a say in one collector, for a person to read.

use fleet_shared::watch::Key;

use super::{
    claiming,
    collector::{Assignment, CollectorObject},
    objects::Objects,
    offers::{Horizon, Offer, Say, offers_for},
};
use crate::{claims::Record, fleet::RemoteCollector};

pub(crate) struct Account {
    /// Its Collector.
    pub(crate) object: Option<Key>,
    /// The keys that are ours. Their values may not be known.
    pub(crate) owned: Vec<Assignment>,
    /// The strongest first.
    pub(crate) offers: Vec<Offer>,
}

impl Account {
    pub(super) fn of(
        remote: &RemoteCollector,
        owner: Option<&CollectorObject>,
        record: Option<&Record>,
        objects: &Objects,
    ) -> Self {
        let mut owned = claiming::owned(record, None, owner);
        // Whoever asks may not be allowed to read the claims, and status has a copy.
        for stored in owner.into_iter().flat_map(CollectorObject::stored_owners) {
            if owned.iter().all(|known| known.key != stored.key) {
                owned.push(stored.clone());
            }
        }
        let offers = offers_for(objects, owner.map_or(Say::Silent, Say::Of), remote, &owned, Horizon::Now);
        Self { object: owner.map(|owner| owner.meta.key.clone()), owned, offers }
    }
}
