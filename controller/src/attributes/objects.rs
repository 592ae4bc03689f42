//! Every object that has a say in attributes.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::Arc,
};

use fleet_shared::{
    resources::{Kind, OwnerKind},
    watch::Key,
};
use jiff::Timestamp;

use super::{
    collector::{Assignment, CollectorObject},
    holds::{DeletionWait, Judgement},
    layers::{Layers, Stage},
};
use crate::interned::Text;

/// The Collectors, policies and syncs of the cluster.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The Collectors.
    pub collectors: BTreeMap<Key, Box<CollectorObject>>,
    /// The policies and syncs, by namespace. The cluster-scoped ones are under the empty name.
    pub layers: HashMap<Arc<str>, Layers>,
    /// The kinds whose controller is off. What they once set stays.
    pub switched_off: Vec<Kind>,
    pub(super) deletion_wait: DeletionWait,
}

impl Objects {
    /// The policies and syncs of a namespace, to change.
    pub fn layers_mut(&mut self, key: &Key) -> &mut Layers {
        self.layers.entry(Arc::clone(&key.namespace)).or_default()
    }

    /// The cluster-scoped policies and syncs, if there are any.
    pub(crate) fn fleet_wide(&self) -> Option<&Layers> {
        self.layers.get("").filter(|layers| !layers.is_empty())
    }

    /// Whether every object of a kind among `layers` is known.
    pub(super) fn knows(&self, kind: OwnerKind, layers: Option<&Layers>) -> bool {
        let has_unreadable = |layers: &Layers| layers.unreadable.iter().any(|(broken, _)| *broken == kind.kind());
        !self.switched_off.contains(&kind.kind()) && !layers.is_some_and(has_unreadable)
    }

    /// Where a cluster-scoped supplier stands; `None` if that is not known.
    pub(super) fn stage(&self, kind: OwnerKind, name: &Text) -> Option<Stage> {
        let layers = self.fleet_wide();
        let present = layers.filter(|layers| layers.selector(kind, name).is_some());
        match present {
            Some(layers) => Some(layers.stage(kind, name)),
            None => self.knows(kind, layers).then_some(Stage::Gone),
        }
    }

    /// Whether one of our keys stays as it is, because a change of its supplier waits. `collector` is its object.
    pub(super) fn keeps(&self, ours: &Assignment, collector: Option<&CollectorObject>) -> bool {
        let layers = match collector {
            _ if ours.kind.is_fleet_wide() => self.fleet_wide(),
            Some(collector) if ours.kind == OwnerKind::Collector => return !collector.judgement.is_accepted(),
            Some(collector) => self.layers.get(&collector.meta.key.namespace),
            None => None,
        };
        layers.is_some_and(|layers| layers.keeps(ours.kind, &ours.owner))
    }

    /// Gives the judgement that the Collector `key` had before.
    pub(super) fn set_judgement(&mut self, key: &Key, judgement: Judgement) -> Judgement {
        let Some(object) = self.collectors.get_mut(key) else { return judgement };
        mem::replace(&mut object.judgement, judgement)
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
