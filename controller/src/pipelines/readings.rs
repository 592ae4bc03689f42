//! Tells the attributes' core what pipelines read, and keeps one back until no collector is half written for it.

use std::collections::{BTreeMap, BTreeSet};

use fleet_shared::watch::Key;

use super::{index::Index, object::PipelineObject};
use crate::{
    fleet::{Consent, Readers, Reads, RemotePipeline},
    interned::Text,
    reason::Reason,
    setback::Setback,
};

#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Whether there is a core for attributes.
    is_on: bool,
    of_objects: BTreeMap<Key, Reads>,
    of_pipelines: BTreeMap<Text, Reads>,
    is_stale: bool,
    told: Readers,
    granted: BTreeSet<Reads>,
    withheld: BTreeSet<Reads>,
}

/// Says whether that has changed anything.
fn set<K: Ord + Clone>(map: &mut BTreeMap<K, Reads>, key: &K, reads: Option<Reads>) -> bool {
    let before = match &reads {
        Some(reads) => map.insert(key.clone(), reads.clone()),
        None => map.remove(key),
    };
    before != reads
}

impl Readings {
    pub(super) fn new(is_on: bool) -> Self {
        Self { is_on, is_stale: is_on, ..Self::default() }
    }

    pub(super) fn set_object(&mut self, key: &Key, object: Option<&PipelineObject>) {
        if self.is_on {
            self.is_stale |= set(&mut self.of_objects, key, object.and_then(|object| object.reads.clone()));
        }
    }

    pub(super) fn set_pipeline(&mut self, id: &Text, pipeline: Option<&RemotePipeline>) {
        if self.is_on {
            self.is_stale |= set(&mut self.of_pipelines, id, pipeline.and_then(Reads::of));
        }
    }

    /// What the other core has yet to be told.
    pub(super) fn take_news(&mut self) -> Option<Readers> {
        if !self.is_stale {
            return None;
        }
        self.is_stale = false;
        let all: BTreeSet<Reads> = self.of_objects.values().chain(self.of_pipelines.values()).cloned().collect();
        if all == self.told.all && self.told.revision > 0 {
            return None;
        }
        self.granted.retain(|reads| all.contains(reads));
        self.told = Readers { revision: self.told.revision + 1, all };
        Some(self.told.clone())
    }

    /// Gives the objects to look at again.
    pub(super) fn take_consent(&mut self, consent: Consent) -> Vec<Key> {
        if consent.revision != self.told.revision {
            return Vec::new();
        }
        let waiting = self.of_objects.iter().filter(|(_, reads)| !self.granted.contains(reads));
        let waiting = waiting.map(|(key, _)| key.clone()).collect();
        self.granted = self.told.all.difference(&consent.withheld).cloned().collect();
        self.withheld = consent.withheld;
        waiting
    }

    /// Whether the object's spec may go to Fleet. The error has a reason if the wait is worth a write to status.
    pub(super) fn allows(&self, object: &PipelineObject, index: &Index) -> Result<(), Option<Setback>> {
        let Some(reads) = object.reads.as_ref().filter(|_| self.is_on && object.wanted.enabled) else { return Ok(()) };
        let served = index.named(&object.wanted.name).filter(|pipeline| pipeline.enabled);
        let read_already = served.and_then(|pipeline| self.of_pipelines.get(&pipeline.id));
        if self.granted.contains(reads) || read_already.is_some_and(|already| already.covers(reads)) {
            return Ok(());
        }
        let why = "some collectors have only a part of the attributes that it reads; it follows once they have all";
        Err(self.withheld.contains(reads).then(|| Reason::Applying.waiting(why)))
    }
}
