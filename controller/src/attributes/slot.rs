//! What the engine remembers about one collector ID, beyond what is stored.

use std::borrow::Cow;

use fleet_shared::watch::Key;
use jiff::Timestamp;
use tokio::time::Instant;

use super::collector::{Assignment, CollectorObject};
use crate::{
    interned::Text,
    setback::{Repairs, Setback},
};

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// The object that owns the ID.
    pub(super) owner: Option<Key>,
    /// What is ours in Fleet, while the stored status is behind.
    pub(super) written: Option<Box<[Assignment]>>,
    pub(super) calling: bool,
    /// Whether the last look found nothing to write, skip or wait for.
    pub(super) settled: bool,
    /// Whether the owner waits in line for its status.
    pub(super) reporting: bool,
    /// Whether it was edited, and so goes to the front of that line.
    pub(super) urgent: bool,
    pub(super) journaled: Option<Box<Journaled>>,
    pub(super) rare: Option<Box<Rare>>,
}

/// Claims that only the journal holds.
#[derive(Debug, Default)]
pub(super) struct Journaled {
    /// Their values are not known.
    pub(super) keys: Vec<Assignment>,
    pub(super) entries: Vec<Text>,
    pub(super) orphan: bool,
    /// When we found that the object was gone.
    pub(super) abandoned: Option<Timestamp>,
}

/// What most collectors never need.
#[derive(Debug, Default)]
pub(super) struct Rare {
    /// The other objects with this ID.
    pub(super) rivals: Vec<Key>,
    /// Nothing is decided until a list covers this moment.
    pub(super) needs_list: Option<Instant>,
    pub(super) failures: u32,
    pub(super) failure: Option<Setback>,
    pub(super) again: Option<Instant>,
    pub(super) cohort: u64,
    /// Bulk operations do not work on this collector, so it is replaced whole.
    pub(super) whole: bool,
    pub(super) repairs: Repairs,
}

impl Slot {
    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn rivals(&self) -> &[Key] {
        self.rare.as_ref().map_or(&[], |rare| &rare.rivals)
    }

    /// Forgets failures, but not doubts.
    pub(super) fn forgive(&mut self) {
        if let Some(rare) = &mut self.rare {
            (rare.failures, rare.failure, rare.again, rare.cohort, rare.whole) = (0, None, None, 0, false);
        }
    }

    /// Every key that is or may be ours in Fleet.
    pub(super) fn owned<'a>(&'a self, owner: Option<&'a CollectorObject>) -> Cow<'a, [Assignment]> {
        let mut owned = Cow::Borrowed(owner.map_or(&[][..], |owner| self.written.as_deref().unwrap_or(&owner.owners)));
        for claim in self.journaled.iter().flat_map(|journaled| &journaled.keys) {
            if owned.iter().all(|known| known.key != claim.key) {
                owned.to_mut().push(claim.clone());
            }
        }
        owned
    }
}
