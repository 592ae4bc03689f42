//! Judges each write by who really loses which pipeline. It shares no code with the controller.

use std::collections::{BTreeMap, BTreeSet};

use super::estate::{HOSTS, PIPELINES, UNRACKED};
use crate::simulation::{fleet::Stack, step::Name};

/// In a fleet of under a hundred, the default limit comes to this.
pub(super) const LIMIT: usize = 10;

/// What has happened since the estate was last right.
#[derive(Default)]
pub(in crate::simulation) struct LossOracle {
    /// Who had each pipeline then, and has not changed by itself since.
    had: BTreeMap<Name, BTreeSet<String>>,
    /// The sum of the ceilings of the approvals that have named each.
    approved: BTreeMap<Name, usize>,
    /// The hour's sum is in memory, so each start begins it anew. So does an approval.
    new_sums: usize,
    /// Collectors that a list has hidden, or that have left. Either can turn a loss of some into a loss of all.
    uncounted: usize,
    /// Whether nothing that is done now may be held.
    pub(super) is_ordinary: bool,
}

fn having(name: &str, stack: &Stack) -> BTreeSet<String> {
    let Some(pipeline) = stack.pipelines.get(name) else { return BTreeSet::new() };
    let (key, value) = pipeline.matchers[0].split_once('=').unwrap();
    let matches = |id: &&String| {
        stack.collectors[*id].remote_attributes.get(key).map_or("", |has| has) == value.trim_matches('"')
    };
    stack.collectors.keys().filter(matches).cloned().collect()
}

impl LossOracle {
    pub(super) fn of(stack: &Stack, is_ordinary: bool) -> Self {
        let names = PIPELINES.into_iter().map(|(name, ..)| name).filter(|name| *name != UNRACKED);
        Self { had: names.map(|name| (name, having(name, stack))).collect(), is_ordinary, ..Self::default() }
    }

    pub(in crate::simulation) fn see_start(&mut self) {
        self.new_sums += 1;
    }

    pub(super) fn see_hidden(&mut self) {
        self.uncounted += 1;
    }

    pub(super) fn see_leave(&mut self, id: &str) {
        self.uncounted += 1;
        for had in self.had.values_mut() {
            had.remove(id);
        }
    }

    /// An approval covers only the pipelines that its message has named.
    pub(super) fn see_approval(&mut self, message: &str, ceiling: usize) {
        for (name, key, _) in PIPELINES {
            if message.contains(&format!(" {name} from ")) || message.contains(&format!(" {key} from ")) {
                *self.approved.entry(name).or_default() += ceiling + LIMIT;
            }
        }
    }

    /// A decision is about deletions, and has no ceiling.
    pub(super) fn see_approved_wave(&mut self) {
        self.approved.extend(PIPELINES.map(|(name, ..)| (name, 2 * HOSTS)));
    }

    /// Why Fleet may not be as it is after a write of the controller's, if so.
    pub(in crate::simulation) fn objection(&self, stack: &Stack) -> Option<String> {
        for (name, had) in &self.had {
            let has = having(name, stack);
            let lost = had.difference(&has).count();
            let approved = self.approved.get(name).copied().unwrap_or_default();
            let is_total = lost > 0 && has.is_empty() && approved == 0 && self.uncounted == 0 && self.new_sums == 0;
            if is_total || lost > approved + LIMIT * (1 + self.new_sums) + self.uncounted {
                return Some(format!("{name} has lost {lost} of {} collectors without an approval", had.len()));
            }
        }
        None
    }
}
