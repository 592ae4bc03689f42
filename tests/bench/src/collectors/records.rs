//! What one collector was given, and what of it has arrived.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

#[derive(Debug)]
struct Item {
    sent: Instant,
    arrivals: u32,
    was_refused: bool,
}

/// Items are numbered from 0, and carry their number as their line or value.
#[derive(Debug, Default)]
pub(super) struct Records {
    items: Vec<Item>,
    /// Every set of labels that has arrived, without the version.
    pub(super) label_sets: BTreeSet<BTreeMap<String, String>>,
    /// Every version that has arrived, and that of the latest item.
    pub(super) versions: BTreeSet<String>,
    pub(super) latest_version: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shared(Arc<Mutex<Records>>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What came of the items that were sent about the time of one load.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Harm {
    pub(super) sent: usize,
    pub(super) lost: usize,
    pub(super) repeated: usize,
    pub(super) refused: usize,
}

impl Records {
    /// The number of the next item.
    pub(super) fn send(&mut self) -> usize {
        self.items.push(Item { sent: Instant::now(), arrivals: 0, was_refused: false });
        self.items.len() - 1
    }

    pub(super) fn refuse(&mut self, number: usize) {
        self.items[number].was_refused = true;
    }

    pub(super) fn arrive(&mut self, number: usize, mut labels: BTreeMap<String, String>) {
        self.items[number].arrivals += 1;
        self.latest_version = labels.remove("version").unwrap_or_default();
        self.versions.insert(self.latest_version.clone());
        self.label_sets.insert(labels);
    }

    /// The harm of each of the `loads` from `start` to `end`. An item belongs to the load that is nearest in time.
    pub(super) fn harm(&self, loads: &[Instant], start: Instant, end: Instant) -> Vec<Harm> {
        let loads: Vec<Instant> = loads.iter().copied().filter(|load| (start..end).contains(load)).collect();
        let mut harms = vec![Harm::default(); loads.len()];
        for item in self.items.iter().filter(|item| (start..end).contains(&item.sent)) {
            let distance = |place: &usize| loads[*place].max(item.sent) - loads[*place].min(item.sent);
            let Some(nearest) = (0..loads.len()).min_by_key(distance) else { continue };
            let harm = &mut harms[nearest];
            harm.sent += 1;
            harm.refused += usize::from(item.was_refused);
            harm.lost += usize::from(item.arrivals == 0 && !item.was_refused);
            harm.repeated += usize::from(item.arrivals > 1);
        }
        harms
    }
}
