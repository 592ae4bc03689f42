//! Every object that has a say in attributes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use fleet_shared::{resources::Kind, watch::Key};
use jiff::Timestamp;

use super::{collector::CollectorObject, layers::Layers};

/// The Collectors, policies and syncs of the cluster.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The Collectors.
    pub collectors: BTreeMap<Key, Box<CollectorObject>>,
    /// The policies and syncs, by namespace.
    pub layers: HashMap<Arc<str>, Layers>,
    /// The kinds whose controller is off. What they once set stays.
    pub switched_off: Vec<Kind>,
}

impl Objects {
    /// The policies and syncs of a namespace, to change.
    pub fn layers_mut(&mut self, key: &Key) -> &mut Layers {
        self.layers.entry(Arc::clone(&key.namespace)).or_default()
    }

    /// The Collectors of a namespace.
    pub fn collectors_in(&self, namespace: &Arc<str>) -> impl Iterator<Item = &CollectorObject> {
        let start = Key { namespace: Arc::clone(namespace), name: "".into() };
        self.collectors
            .range(start..)
            .take_while(move |(key, _)| key.namespace == *namespace)
            .map(|(_, collector)| &**collector)
    }
}

impl CollectorObject {
    /// Of several objects with one ID, the least by this owns it. It rests on stored facts only, so
    /// the owner is the same after a restart.
    pub fn seniority(&self) -> (bool, bool, Timestamp, &Key) {
        (self.recorded.in_conflict, self.readable && self.recorded.ready.is_none(), self.meta.created, &self.meta.key)
    }
}
