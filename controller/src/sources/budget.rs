//! One budget of memory for the records of all syncs, those of fetches under way included.

use std::{
    collections::BTreeMap,
    ops::Add,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use fleet_shared::watch::Key;

/// How much an answer keeps in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Size {
    /// Its IDs and values.
    pub(super) cells: usize,
    /// What those take, by estimate.
    pub(super) bytes: usize,
}

impl Size {
    fn max(self, other: Self) -> Self {
        Self { cells: self.cells.max(other.cells), bytes: self.bytes.max(other.bytes) }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cells: self.cells + other.cells, bytes: self.bytes + other.bytes }
    }
}

/// For each sync, the size of each of its answers that still exists.
type Shares = BTreeMap<Key, BTreeMap<u64, Size>>;

/// A sync is charged for the largest of its answers, so no other can take the room that its next fetch needs.
#[derive(Clone, Debug)]
pub(super) struct Budget {
    limit: Size,
    shares: Arc<Mutex<Shares>>,
}

/// The room of one answer, until it is dropped.
#[derive(Debug)]
pub struct Share {
    budget: Budget,
    sync: Key,
    id: u64,
}

impl Budget {
    pub(super) fn new(limit: Size) -> Self {
        Self { limit, shares: Arc::default() }
    }

    /// An empty share.
    pub(super) fn share(&self, sync: &Key) -> Share {
        Share { budget: self.clone(), sync: sync.clone(), id: fastrand::u64(..) }
    }

    fn shares(&self) -> MutexGuard<'_, Shares> {
        self.shares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    /// Makes it hold `size`, if the other syncs leave that much.
    pub(super) fn grow_to(&self, size: Size) -> Result<(), String> {
        let limit = self.budget.limit;
        let mut shares = self.budget.shares();
        let others = shares.iter().filter(|(sync, _)| **sync != self.sync);
        let charges = others.map(|(_, answers)| answers.values().copied().fold(Size::default(), Size::max));
        let taken = charges.fold(Size::default(), Size::add);
        let advice = "map fewer fields or fetch fewer records";

        let cells_left = limit.cells.saturating_sub(taken.cells);
        if size.cells > cells_left {
            let left = format!("the {cells_left} values that other syncs leave of --source-max-cells");
            return Err(format!("the answer maps to more than {left}; {advice}"));
        }
        let bytes_left = limit.bytes.saturating_sub(taken.bytes);
        if size.bytes > bytes_left {
            let left = format!("the {} MiB that other syncs leave of --source-max-mib", bytes_left >> 20);
            return Err(format!("the answer's records take more than {left}; {advice}"));
        }
        shares.entry(self.sync.clone()).or_default().insert(self.id, size);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut shares = self.budget.shares();
        let Some(answers) = shares.get_mut(&self.sync) else { return };
        answers.remove(&self.id);
        if answers.is_empty() {
            shares.remove(&self.sync);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mib(count: usize) -> Size {
        Size { cells: 0, bytes: count << 20 }
    }

    fn share_of(budget: &Budget, sync: &str, size: Size) -> Result<Share, String> {
        let share = budget.share(&Key::new("", sync));
        share.grow_to(size).map(|()| share)
    }

    #[test]
    fn a_fetch_under_way_takes_room_from_other_syncs_until_it_is_dropped() {
        let budget = Budget::new(mib(100));
        let under_way = share_of(&budget, "a", mib(60)).unwrap();

        assert!(share_of(&budget, "b", mib(41)).unwrap_err().contains("more than the 40 MiB"));
        drop(under_way);
        share_of(&budget, "b", mib(100)).unwrap();
    }

    #[test]
    fn a_sync_can_fetch_again_what_it_has_whatever_the_others_take() {
        let budget = Budget::new(mib(100));
        let _last = share_of(&budget, "a", mib(60)).unwrap();
        let _smaller = share_of(&budget, "a", mib(1)).unwrap();
        let _hog = share_of(&budget, "b", mib(40)).unwrap();

        assert!(share_of(&budget, "b", mib(41)).unwrap_err().contains("more than the 40 MiB"));
        share_of(&budget, "a", mib(60)).unwrap();
    }
}
