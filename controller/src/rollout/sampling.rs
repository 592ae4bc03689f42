//! Counts a step's collectors and ranks the best of them, in one pass over the fleet that keeps no others.

use std::collections::{BTreeSet, BinaryHeap};

use fleet_shared::attributes::MAX_PER_COLLECTOR;
use sha2::{Digest, Sha256};

use super::target::Target;
use crate::{
    fleet::{Mark, MarkValue, RemoteCollector, Scan},
    interned::Text,
};

/// Some candidates turn out unfit, and others go to rollouts that began at the same time.
const CANDIDATES_FOR_EACH_PLACE: usize = 3;
const SPARE_CANDIDATES: usize = 100;

/// The least is the best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_last_choice: bool,
    has_other_mark: bool,
    rank: u64,
    id: Text,
}

/// The collectors of one step, as far as they have been seen.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    seed: String,
    mark: Mark,
    target: Target,
    passed_over: BTreeSet<Text>,
    candidates: BinaryHeap<Candidate>,
    /// Whether the list had any collector at all.
    pub(super) was_filled: bool,
    /// The collectors that the mark would affect, and that the step selects.
    population: usize,
    /// Whether there were more candidates than it keeps.
    pub(super) has_more: bool,
    pub(super) marked: Vec<(Text, MarkValue)>,
}

/// The same for each rollout with one seed, and another for each seed.
pub(super) fn rank(seed: &str, id: &str) -> u64 {
    let digest = Sha256::new().chain_update(seed).chain_update("/").chain_update(id).finalize();
    digest.iter().take(8).fold(0, |rank, byte| rank << 8 | u64::from(*byte))
}

impl Sample {
    pub(super) fn new(seed: &str, mark: &Mark, target: &Target, passed_over: BTreeSet<Text>) -> Self {
        Self {
            seed: seed.into(),
            mark: mark.clone(),
            target: target.clone(),
            passed_over,
            candidates: BinaryHeap::new(),
            was_filled: false,

            population: 0,
            has_more: false,
            marked: Vec::new(),
        }
    }

    /// How many canaries the step asks for.
    pub(super) fn size(&self) -> usize {
        self.target.step.size(self.population)
    }

    /// The candidates, with the best in front. Those that other rollouts have `taken` come last.
    pub(super) fn into_ranking(self, taken: &BTreeSet<Text>) -> Vec<Text> {
        let mut candidates = self.candidates.into_sorted_vec();
        candidates.sort_by_key(|candidate| {
            (candidate.is_last_choice, candidate.has_other_mark || taken.contains(&candidate.id))
        });
        candidates.into_iter().map(|candidate| candidate.id).collect()
    }
}

impl Scan for Sample {
    fn see(&mut self, collector: &RemoteCollector) {
        self.was_filled = true;
        let id = &collector.id;
        let value = self.mark.value_on(collector);
        self.marked.extend(value.map(|value| (id.clone(), value)));
        if collector.marked_inactive_at.is_some()
            || !self.target.affects(collector)
            || !self.target.is_in_step(collector)
        {
            return;
        }
        self.population += 1;
        let has_room = collector.remote_attributes.iter().len() < MAX_PER_COLLECTOR;
        if value.is_some() || !has_room || self.passed_over.contains(id) {
            return;
        }
        let has_other_mark = collector.marks().next().is_some();
        let is_last_choice = self.target.last_choice.as_ref().is_some_and(|audience| audience.includes(collector));
        self.candidates.push(Candidate { is_last_choice, has_other_mark, rank: rank(&self.seed, id), id: id.clone() });
        // Ranks are spread evenly, so one that is far down among those seen so far is far down among all.
        if self.candidates.len() > CANDIDATES_FOR_EACH_PLACE * self.size() + SPARE_CANDIDATES {
            self.candidates.pop();
            self.has_more = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::fixtures::*, *};

    fn ranking(seed: &str, ids: impl Iterator<Item = usize>, taken: &[Text]) -> Vec<Text> {
        let mut sample = Sample::new(seed, &mark(), &target(0, 1, &["os=linux"]), BTreeSet::new());
        for id in ids {
            sample.see(&host(&format!("linux-{id}"), "", 0, Said::Applied).collector);
            sample.see(&host(&format!("windows-{id}"), "", 0, Said::Applied).collector);
        }
        assert_eq!((sample.population, sample.size()), (2000, 20));
        assert!(sample.candidates.len() <= 160 && sample.has_more);
        sample.into_ranking(&taken.iter().cloned().collect())[..20].to_vec()
    }

    #[test]
    fn a_sample_has_the_same_best_in_any_order_and_others_for_another_seed_or_where_those_are_taken() {
        let best = ranking("a", 0..2000, &[]);

        assert_eq!(ranking("a", (0..2000).rev(), &[]), best);
        assert!(ranking("b", 0..2000, &[]).iter().filter(|id| best.contains(id)).count() < 3);
        assert!(ranking("a", 0..2000, &best).iter().all(|id| !best.contains(id)));
    }
}
