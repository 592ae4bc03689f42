//! One budget of mapped values for all syncs, since those and not the size of an answer are what stays in memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use fleet_shared::watch::Key;

/// Only a fetch that has ended holds a share, so one that runs over takes nothing from any other.
#[derive(Clone, Debug)]
pub(super) struct Cells {
    limit: usize,
    held: Arc<Mutex<BTreeMap<Key, usize>>>,
}

pub(super) fn over_budget(left: usize) -> String {
    format!(
        "the answer maps to more than the {left} values that other syncs leave of --source-max-cells; \
         map fewer fields or fetch fewer records"
    )
}

impl Cells {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, held: Arc::default() }
    }

    fn left(&self, held: &BTreeMap<Key, usize>, sync: &Key) -> usize {
        self.limit.saturating_sub(held.iter().filter(|(other, _)| *other != sync).map(|(_, cells)| cells).sum())
    }

    pub(super) fn left_for(&self, sync: &Key) -> usize {
        self.left(&self.held.lock().unwrap_or_else(PoisonError::into_inner), sync)
    }

    /// Replaces a sync's share.
    pub(super) fn take(&self, sync: &Key, cells: usize) -> Result<(), String> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        let left = self.left(&held, sync);
        if cells > left {
            return Err(over_budget(left));
        }
        held.insert(sync.clone(), cells);
        Ok(())
    }

    pub(super) fn release(&self, sync: &Key) {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).remove(sync);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sync_that_passes_the_budget_fails_alone_and_keeps_its_last_share() {
        let cells = Cells::new(100);
        let [a, b] = ["a", "b"].map(|name| Key::new("", name));
        cells.take(&a, 60).unwrap();
        cells.take(&b, 30).unwrap();

        assert!(cells.take(&b, 41).unwrap_err().contains("more than the 40 values"));
        assert_eq!(cells.left_for(&a), 70);
        cells.release(&a);
        cells.take(&b, 100).unwrap();
    }
}
