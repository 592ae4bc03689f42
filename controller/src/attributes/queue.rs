//! Groups collectors that need the same operations, so that one call serves many.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::parts::Divider;
use crate::{
    fleet::{Op, Readers},
    interned::Text,
};

/// How many IDs a call carries until Fleet refuses that many.
pub const FULL_BATCH: usize = 1000;

/// Places count up from here for new groups, and down for the rests of changes.
const MIDDLE: u64 = u64::MAX / 2;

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
    earliest: u64,
    /// The groups that there were when parts were last found to save nothing.
    undivided_at: Option<[u64; 2]>,
    newest_next: bool,
    /// The most IDs in a batch.
    pub limit: usize,
}

#[derive(Debug)]
struct Group {
    place: u64,
    ids: BTreeSet<Text>,
}

/// A batch, and for each of its collectors what it will still need.
pub(crate) type Taken = (Arc<Job>, Vec<(Text, Option<Job>)>);

impl Default for Queue {
    fn default() -> Self {
        Self {
            groups: HashMap::new(),
            order: BTreeMap::new(),
            waiting: HashMap::new(),
            clock: MIDDLE,
            earliest: MIDDLE,
            undivided_at: None,
            newest_next: true,
            limit: FULL_BATCH,
        }
    }
}

impl Queue {
    /// Sets what a collector waits for, or takes it out.
    pub fn set(&mut self, id: &Text, job: Option<Job>) {
        self.place(id, job, false);
    }

    /// The same for the rest of a change, which is no news and goes with the oldest.
    pub(crate) fn set_rest(&mut self, id: &Text, job: Job) {
        self.place(id, Some(job), true);
    }

    fn place(&mut self, id: &Text, job: Option<Job>, is_rest: bool) {
        if self.waiting.get(id).map(Arc::as_ref) == job.as_ref() {
            return;
        }
        self.remove(id);
        let Some(job) = job else { return };
        // So the order of a backlog does not depend on the ones before it.
        self.newest_next |= self.groups.is_empty();
        let job = match self.groups.get_key_value(&job) {
            Some((shared, _)) => Arc::clone(shared),
            None => Arc::new(job),
        };
        let group = self.groups.entry(Arc::clone(&job)).or_insert_with(|| {
            let place = if is_rest {
                self.earliest -= 1;
                self.earliest
            } else {
                self.clock += 1;
                self.clock
            };
            self.order.insert(place, Arc::clone(&job));
            Group { place, ids: BTreeSet::new() }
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
        let job = self.next()?;
        self.newest_next = !self.newest_next;
        let size = if job.whole { 1 } else { self.limit };
        let ids: Vec<Text> = self.groups.get(&job)?.ids.iter().take(size).cloned().collect();
        for id in &ids {
            self.remove(id);
        }
        Some((job, ids))
    }

    fn next(&self) -> Option<Arc<Job>> {
        let end = if self.newest_next { self.order.last_key_value() } else { self.order.first_key_value() };
        end.map(|(_, job)| Arc::clone(job))
    }

    /// Takes the next batch, or only a part of its job if `readers` allow that and it saves calls.
    pub(crate) fn take_cheapest(&mut self, readers: Option<&Readers>) -> Option<Taken> {
        if let Some(taken) = readers.and_then(|readers| self.take_part(readers)) {
            return Some(taken);
        }
        let (job, ids) = self.take()?;
        Some((job, ids.into_iter().map(|id| (id, None)).collect()))
    }

    fn take_part(&mut self, readers: &Readers) -> Option<Taken> {
        let groups_now = Some([self.clock, self.earliest]);
        let job = self.next().filter(|job| !job.whole && self.undivided_at != groups_now)?;
        let mut divider = Divider::new(readers);
        let sizes = self.groups.iter().map(|(job, group)| (job, group.ids.len()));
        let Some(needs) = divider.if_cheaper(sizes, self.limit) else {
            self.undivided_at = groups_now;
            return None;
        };
        // An edit that has nothing in common with the backlog goes whole.
        let size = self.groups.get(&job)?.ids.len();
        let part = divider.parts(&job).into_iter().find(|part| needs.get(part) > Some(&size))?;

        let mut members = Vec::new();
        for job in self.order.values().filter(|job| job.ops.contains(&part.ops[0])) {
            if divider.parts(job).contains(&part) {
                let ids = self.groups[job].ids.iter().take(self.limit - members.len());
                members.extend(ids.map(|id| (id.clone(), job.after(&part))));
            }
        }
        members.sort_by(|a, b| a.0.cmp(&b.0));
        for (id, _) in &members {
            self.remove(id);
        }
        self.newest_next = !self.newest_next;
        Some((Arc::new(part), members))
    }

    /// Empties the queue as the controller would, and says how many calls that has taken.
    #[cfg(test)]
    fn count_calls(mut self, readers: Option<&Readers>) -> usize {
        let mut calls = 0;
        while let Some((job, members)) = self.take_cheapest(readers) {
            calls += if job.whole { 2 } else { 1 };
            for (id, rest) in members {
                if let Some(rest) = rest {
                    self.set_rest(&id, rest);
                }
            }
        }
        calls
    }

    /// How many calls it would take to empty the queue, at most.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Reads;

    /// Each collector gets a value of three columns, which have so many.
    fn inventory(collectors: usize, values: [usize; 3]) -> Queue {
        let mut random = fastrand::Rng::with_seed(7);
        let mut queue = Queue::default();
        for number in 0..collectors {
            let add =
                |(key, count): (&str, usize)| Op::Add(key.into(), random.usize(..count).to_string().as_str().into());
            let ops = ["rack", "role", "tier"].into_iter().zip(values).map(add).collect();
            queue.set(&format!("h{number:05}").as_str().into(), Some(Job { ops, whole: false, cohort: 0 }));
        }
        queue
    }

    fn reading(keys: &[&str]) -> Readers {
        Readers { revision: 1, all: [Reads::Keys(keys.iter().map(|key| (*key).into()).collect())].into() }
    }

    #[test]
    fn columns_go_one_by_one_unless_a_pipeline_reads_them_together_or_that_saves_nothing() {
        let queue = || inventory(2400, [10, 8, 3]);

        assert_eq!(queue().count_calls(None), 240);
        assert_eq!(queue().count_calls(Some(&reading(&["rack", "env"]))), 21);
        assert_eq!(queue().count_calls(Some(&reading(&["rack", "tier"]))), 38);
        assert_eq!(queue().count_calls(Some(&reading(&["rack", "role", "tier"]))), 240);
        assert_eq!(inventory(900, [1, 1, 2]).count_calls(Some(&Readers::default())), 2);
    }

    #[test]
    fn an_edit_goes_whole_and_ahead_of_a_backlog_that_goes_in_parts() {
        let readers = Readers::default();
        let mut queue = inventory(2400, [10, 8, 3]);
        let (_, members) = queue.take_cheapest(Some(&readers)).unwrap();
        let edit = Job { ops: ["a", "b"].map(|key| Op::Add(key.into(), "v".into())).into(), whole: false, cohort: 0 };

        queue.set(&"edited".into(), Some(edit.clone()));
        for (id, rest) in members {
            queue.set_rest(&id, rest.unwrap());
        }

        let next = [(); 2].map(|()| queue.take_cheapest(Some(&readers)).unwrap().0);
        assert_eq!(*next[1], edit);
    }
}
