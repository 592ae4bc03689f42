//! What a core has to look at again: now, at a set time, or after the next list.

use std::{collections::BTreeSet, mem};

use tokio::time::Instant;

use super::Effects;

/// What calls for another look, beside an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Nothing,
    At(Instant),
    /// A list that is due or has been asked for.
    NextList,
    /// A list that begins at this moment or later, which has to be asked for.
    ListAt(Instant),
}

impl Wake {
    pub(crate) fn or(self, other: Self) -> Self {
        if self == Self::Nothing { other } else { self }
    }
}

#[derive(Debug)]
pub(crate) struct Agenda<K> {
    touched: BTreeSet<K>,
    timers: BTreeSet<(Instant, K)>,
    awaiting_list: BTreeSet<K>,
}

impl<K> Default for Agenda<K> {
    fn default() -> Self {
        Self { touched: BTreeSet::new(), timers: BTreeSet::new(), awaiting_list: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Agenda<K> {
    pub(crate) fn touch(&mut self, key: &K) {
        self.touched.insert(key.clone());
    }

    pub(crate) fn touch_all(&mut self, keys: impl IntoIterator<Item = K>) {
        self.touched.extend(keys);
    }

    /// Arranges for another look at `key`.
    pub(crate) fn wake<Task>(&mut self, key: &K, wake: Wake, effects: &mut Effects<Task>) {
        match wake {
            Wake::Nothing => {}
            Wake::At(moment) => _ = self.timers.insert((moment, key.clone())),
            Wake::NextList => _ = self.awaiting_list.insert(key.clone()),
            Wake::ListAt(moment) => {
                effects.list_at(moment);
                self.awaiting_list.insert(key.clone());
            }
        }
    }

    /// Notes that a list has ended, well or not.
    pub(crate) fn listed(&mut self) {
        self.touched.append(&mut self.awaiting_list);
    }

    /// What has been touched, which stays so.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &K> {
        self.touched.iter()
    }

    /// Takes all that is to be looked at now.
    pub(crate) fn take_due(&mut self, now: Instant) -> BTreeSet<K> {
        while self.wake_at().is_some_and(|moment| moment <= now) {
            self.touched.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        mem::take(&mut self.touched)
    }

    pub(crate) fn wake_at(&self) -> Option<Instant> {
        self.timers.first().map(|(moment, _)| *moment)
    }
}
