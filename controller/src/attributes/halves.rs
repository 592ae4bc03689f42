//! The collectors that have had only a part of their change, and the pipelines that have to wait for them.

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;

use crate::{
    fleet::{Consent, Op, Readers, Reads},
    interned::Text,
};

#[derive(Debug)]
struct Rest {
    keys: ArcIntern<Vec<Text>>,
    /// No pipeline waits for a collector on which writes fail.
    is_stuck: bool,
}

impl Rest {
    fn of(ops: &[Op]) -> Self {
        Self { keys: ArcIntern::new(ops.iter().map(|op| op.key().clone()).collect()), is_stuck: false }
    }
}

#[derive(Debug)]
pub(super) struct Halves {
    /// Nothing is sent in parts until they are known.
    readers: Option<Readers>,
    /// Those of them that have had no consent yet.
    withheld: BTreeSet<Reads>,
    told: Option<Consent>,
    /// What each half-written collector still needs.
    rests: BTreeMap<Text, Rest>,
    /// Until every collector has been looked at, any may have been left half written by the last process.
    is_starting: bool,
}

impl Default for Halves {
    fn default() -> Self {
        Self { readers: None, withheld: BTreeSet::new(), told: None, rests: BTreeMap::new(), is_starting: true }
    }
}

impl Halves {
    pub(super) fn readers(&self) -> Option<&Readers> {
        self.readers.as_ref()
    }

    pub(super) fn take_readers(&mut self, readers: Readers) {
        let is_granted = |reads: &Reads| {
            self.readers.as_ref().is_some_and(|old| old.all.contains(reads)) && !self.withheld.contains(reads)
        };
        self.withheld = readers.all.iter().filter(|reads| !is_granted(reads)).cloned().collect();
        self.readers = Some(readers);
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.rests.contains_key(id)
    }

    /// Notes that a part of a change is being sent. It may fail, so that part still counts as needed.
    pub(super) fn begin(&mut self, id: &Text, part: &[Op], rest: &[Op]) {
        self.rests.insert(id.clone(), Rest::of(&[part, rest].concat()));
    }

    /// Notes what a collector needs now. Only one that `has_claims` can have been written before.
    pub(super) fn follow(&mut self, id: &Text, needed: &[Op], has_claims: bool) {
        if needed.is_empty() {
            self.rests.remove(id);
        } else if self.has(id) || (self.is_starting && has_claims) {
            self.rests.insert(id.clone(), Rest::of(needed));
        }
    }

    pub(super) fn set_stuck(&mut self, id: &str, is_stuck: bool) {
        if let Some(rest) = self.rests.get_mut(id) {
            rest.is_stuck = is_stuck;
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        self.is_starting
    }

    pub(super) fn has_started(&mut self) {
        self.is_starting = false;
    }

    /// What the Pipelines' core has yet to be told. While attributes `are_stuck`, pipelines do not wait for them.
    pub(super) fn take_news(&mut self, are_stuck: bool) -> Option<Consent> {
        let revision = self.readers.as_ref()?.revision;
        if are_stuck {
            self.withheld.clear();
        } else if self.is_starting {
            return None;
        }
        let rests = &self.rests;
        self.withheld
            .retain(|reads| rests.values().any(|rest| !rest.is_stuck && rest.keys.iter().any(|key| reads.has(key))));
        let consent = Some(Consent { revision, withheld: self.withheld.clone() });
        if consent == self.told {
            return None;
        }
        self.told.clone_from(&consent);
        consent
    }
}
