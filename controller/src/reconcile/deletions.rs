//! The deletions of one kind that would change Fleet, as the brake is to count them.

use std::collections::BTreeMap;

use jiff::Timestamp;

#[derive(Debug)]
pub(crate) struct PendingDeletions<K> {
    began: BTreeMap<K, Timestamp>,
    is_told: bool,
}

impl<K> Default for PendingDeletions<K> {
    fn default() -> Self {
        Self { began: BTreeMap::new(), is_told: false }
    }
}

impl<K: Ord + Clone> PendingDeletions<K> {
    /// Notes since when `key` has been on its way out, or that it is not.
    pub(crate) fn set(&mut self, key: &K, since: Option<Timestamp>) {
        let before = match since {
            Some(since) => self.began.insert(key.clone(), since),
            None => self.began.remove(key),
        };
        self.is_told &= before == since;
    }

    /// When each began, unless the brake knows that already.
    pub(crate) fn take_news(&mut self) -> Option<Vec<Timestamp>> {
        if self.is_told {
            return None;
        }
        self.is_told = true;
        Some(self.all())
    }

    pub(crate) fn has(&self, key: &K) -> bool {
        self.began.contains_key(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, Timestamp)> {
        self.began.iter().map(|(key, since)| (key, *since))
    }

    pub(crate) fn all(&self) -> Vec<Timestamp> {
        self.began.values().copied().collect()
    }
}
