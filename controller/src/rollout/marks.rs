//! The marks that are to be set, raised or removed, a batch at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    fleet::{Fault, FleetError, Mark, MarkValue, Op},
    interned::Text,
};

const FULL_BATCH: usize = 1000;
/// After so many refusals a mark is left where it is. It selects nothing once its rollout is over.
const MOST_REFUSALS: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MarkChange {
    Add(MarkValue),
    Raise(MarkValue),
    Remove,
}

impl MarkChange {
    pub(crate) fn value(self) -> Option<MarkValue> {
        match self {
            Self::Add(value) | Self::Raise(value) => Some(value),
            Self::Remove => None,
        }
    }

    pub(crate) fn op(self, mark: &Mark) -> Op {
        let key = mark.key().clone();
        match self {
            Self::Add(value) => Op::Add(key, value.text()),
            Self::Raise(value) => Op::Replace(key, value.text()),
            Self::Remove => Op::Remove(key),
        }
    }
}

/// What is to follow a batch that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AfterFailure {
    /// One of its members may be the cause, so a smaller one is tried at once.
    Smaller,
    /// It had no effect, and not through any fault of its own.
    Same,
    /// Its only member is the cause.
    Refused,
    /// It may have had its effect.
    Unknown,
}

#[derive(Debug)]
pub(crate) struct MarkWrites {
    queue: VecDeque<(MarkChange, Vec<Text>)>,
    /// How often a write for one collector alone has been refused.
    refusals: BTreeMap<Text, u8>,
    batch_size: usize,
}

impl Default for MarkWrites {
    fn default() -> Self {
        Self { queue: VecDeque::new(), refusals: BTreeMap::new(), batch_size: FULL_BATCH }
    }
}

impl MarkWrites {
    /// Replaces what is queued.
    pub(crate) fn set(&mut self, writes: Vec<(MarkChange, Vec<Text>)>) {
        self.queue = writes.into_iter().filter(|(_, ids)| !ids.is_empty()).collect();
    }

    /// Queues the removal of these marks. A collector that Fleet has refused comes last, and holds up no other.
    pub(crate) fn remove_all(&mut self, ids: impl Iterator<Item = Text>) {
        let (refused, willing): (Vec<Text>, Vec<Text>) = ids.partition(|id| self.refusals.contains_key(id));
        let mut refused: Vec<Text> = refused.into_iter().filter(|id| !self.has_given_up_on(id)).collect();
        refused.sort_by_key(|id| self.refusals[id]);
        let batches = std::iter::once(willing).chain(refused.into_iter().map(|id| vec![id]));
        self.set(batches.map(|ids| (MarkChange::Remove, ids)).collect());
    }

    pub(crate) fn has_given_up_on(&self, id: &Text) -> bool {
        self.refusals.get(id).is_some_and(|refusals| *refusals >= MOST_REFUSALS)
    }

    pub(crate) fn queued(&self) -> impl Iterator<Item = &Text> {
        self.queue.iter().flat_map(|(_, ids)| ids)
    }

    pub(crate) fn next_batch(&self) -> Option<(MarkChange, Vec<Text>)> {
        let (change, ids) = self.queue.front()?;
        Some((*change, ids.iter().take(self.batch_size).cloned().collect()))
    }

    pub(crate) fn handle_success(&mut self, change: MarkChange, ids: &[Text]) {
        self.dequeue(change, ids);
        self.batch_size = (2 * self.batch_size).min(FULL_BATCH);
    }

    pub(crate) fn handle_failure(&mut self, change: MarkChange, ids: &[Text], error: &FleetError) -> AfterFailure {
        if matches!(error.fault, Fault::RateLimited | Fault::Barred) {
            return AfterFailure::Same;
        }
        self.batch_size = (ids.len() / 2).max(1);
        match ids {
            _ if error.fault == Fault::Unknown => {
                self.queue.clear();
                AfterFailure::Unknown
            }
            [only] => {
                let refusals = self.refusals.entry(only.clone()).or_default();
                *refusals = refusals.saturating_add(1);
                self.dequeue(change, ids);
                AfterFailure::Refused
            }
            _ => AfterFailure::Smaller,
        }
    }

    fn dequeue(&mut self, done: MarkChange, ids: &[Text]) {
        let ids: BTreeSet<&Text> = ids.iter().collect();
        for (_, queued) in self.queue.iter_mut().filter(|(change, _)| *change == done) {
            queued.retain(|id| !ids.contains(id));
        }
        self.queue.retain(|(_, queued)| !queued.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_that_fleet_will_not_remove_holds_up_no_other_and_is_left_in_the_end() {
        let refusal = FleetError::of_answer(400, r#"{"code": "failed_precondition"}"#, "");
        let stuck = Text::from("3");
        let mut marked: BTreeSet<Text> = (0..8).map(|id| id.to_string().as_str().into()).collect();
        let mut writes = MarkWrites::default();
        let mut searches = 0;

        while !writes.has_given_up_on(&stuck) {
            writes.remove_all(marked.iter().cloned());
            while let Some((change, ids)) = writes.next_batch() {
                if ids.contains(&stuck) {
                    writes.handle_failure(change, &ids, &refusal);
                } else {
                    writes.handle_success(change, &ids);
                    marked.retain(|id| !ids.contains(id));
                }
            }
            assert_eq!(marked, [stuck.clone()].into());
            searches += 1;
        }

        writes.remove_all(marked.into_iter());
        assert_eq!((searches, writes.next_batch()), (MOST_REFUSALS, None));
    }
}
