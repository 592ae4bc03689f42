//! Groups collectors that need the same operations, so that one call serves many.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{fleet::Op, interned::Text};

/// How many IDs a call carries until Fleet refuses that many.
pub const FULL_BATCH: usize = 1000;

/// What is to be done to a collector, as one atomic step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    /// The operations.
    pub ops: Vec<Op>,
    /// Whether the collector must be read and replaced whole, which takes two calls of its own.
    pub whole: bool,
    /// Keeps the halves of a failed batch apart; 0 for collectors that have not failed.
    pub cohort: u64,
}

/// The collectors that wait for a write.
#[derive(Debug)]
pub struct Queue {
    groups: HashMap<Arc<Job>, Group>,
    /// The groups, in the order in which they were formed.
    order: BTreeMap<u64, Arc<Job>>,
    waiting: HashMap<Text, Arc<Job>>,
    clock: u64,
    newest_next: bool,
    /// The most IDs in a batch.
    pub limit: usize,
}

#[derive(Debug)]
struct Group {
    place: u64,
    ids: BTreeSet<Text>,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            groups: HashMap::new(),
            order: BTreeMap::new(),
            waiting: HashMap::new(),
            clock: 0,
            newest_next: true,
            limit: FULL_BATCH,
        }
    }
}

impl Queue {
    /// Sets what a collector waits for, or takes it out.
    pub fn set(&mut self, id: &Text, job: Option<Job>) {
        if self.waiting.get(id).map(Arc::as_ref) == job.as_ref() {
            return;
        }
        self.remove(id);
        let Some(job) = job else { return };
        let job = match self.groups.get_key_value(&job) {
            Some((shared, _)) => Arc::clone(shared),
            None => Arc::new(job),
        };
        let group = self.groups.entry(Arc::clone(&job)).or_insert_with(|| {
            self.clock += 1;
            self.order.insert(self.clock, Arc::clone(&job));
            Group { place: self.clock, ids: BTreeSet::new() }
        });
        group.ids.insert(id.clone());
        self.waiting.insert(id.clone(), job);
    }

    fn remove(&mut self, id: &Text) {
        let Some(job) = self.waiting.remove(id) else { return };
        let Some(group) = self.groups.get_mut(&job) else { return };
        group.ids.remove(id);
        if group.ids.is_empty() {
            self.order.remove(&group.place);
            self.groups.remove(&job);
        }
    }

    /// Takes the next batch. The newest group and the oldest take turns, so a person's edit goes
    /// ahead of a backlog, and the backlog still advances.
    pub fn take(&mut self) -> Option<(Arc<Job>, Vec<Text>)> {
        let end = if self.newest_next { self.order.last_key_value() } else { self.order.first_key_value() };
        let job = Arc::clone(end?.1);
        self.newest_next = !self.newest_next;
        let size = if job.whole { 1 } else { self.limit };
        let ids: Vec<Text> = self.groups.get(&job)?.ids.iter().take(size).cloned().collect();
        for id in &ids {
            self.remove(id);
        }
        Some((job, ids))
    }

    /// How many calls it would take to empty the queue.
    pub fn calls(&self) -> usize {
        self.groups
            .iter()
            .map(|(job, group)| if job.whole { 2 * group.ids.len() } else { group.ids.len().div_ceil(self.limit) })
            .sum()
    }

    /// Gives back the memory of a backlog that has gone.
    pub(super) fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
        self.groups.shrink_to_fit();
    }

    /// How many collectors wait.
    pub fn collectors(&self) -> usize {
        self.waiting.len()
    }
}
