//! The marks that are to be set or removed, a batch at a time.

use std::collections::BTreeSet;

use crate::{
    fleet::{Fault, FleetError, Mark, Op},
    interned::Text,
};

const FULL_BATCH: usize = 1000;

#[derive(Debug)]
pub(super) struct Moves {
    to_unmark: BTreeSet<Text>,
    /// The best first, so that a step which is cut short has the same canaries as the next try.
    to_mark: Vec<Text>,
    /// The collectors on which a write of their own was refused.
    refusing: BTreeSet<Text>,
    size: usize,
}

impl Default for Moves {
    fn default() -> Self {
        Self { to_unmark: BTreeSet::new(), to_mark: Vec::new(), refusing: BTreeSet::new(), size: FULL_BATCH }
    }
}

/// What is to follow a batch that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    /// One of its members may be the cause, so a smaller one is tried at once.
    Smaller,
    /// It had no effect, and not through any fault of its own.
    Same,
    /// What was planned rests on something that no longer holds.
    ListAgain,
}

impl Moves {
    pub(super) fn set(&mut self, to_unmark: impl IntoIterator<Item = Text>, to_mark: Vec<Text>) {
        self.to_unmark = to_unmark.into_iter().collect();
        self.to_mark = to_mark;
    }

    pub(super) fn to_mark(&self) -> &[Text] {
        &self.to_mark
    }

    pub(super) fn refusing(&self) -> &BTreeSet<Text> {
        &self.refusing
    }

    /// Marks come off first, so that there are never more than a step allows. A stuck collector holds up no other.
    pub(super) fn next(&self, mark: &Mark) -> Option<(Vec<Text>, Op)> {
        let willing = self.to_unmark.difference(&self.refusing);
        let mut ids: Vec<Text> = willing.take(self.size).cloned().collect();
        if ids.is_empty() {
            ids.extend(fastrand::choice(&self.to_unmark).cloned());
        }
        if !ids.is_empty() {
            return Some((ids, mark.removal()));
        }
        ids.extend(self.to_mark.iter().take(self.size).cloned());
        (!ids.is_empty()).then(|| (ids, mark.setting()))
    }

    pub(super) fn succeeded(&mut self, ids: &[Text]) {
        let done: BTreeSet<&Text> = ids.iter().collect();
        self.to_unmark.retain(|id| !done.contains(id));
        self.to_mark.retain(|id| !done.contains(id));
        self.size = (2 * self.size).min(FULL_BATCH);
    }

    pub(super) fn failed(&mut self, ids: &[Text], error: &FleetError) -> Sequel {
        if matches!(error.fault, Fault::RateLimited | Fault::Barred) {
            return Sequel::Same;
        }
        self.size = (ids.len() / 2).max(1);
        match ids {
            _ if error.fault == Fault::Unknown => Sequel::ListAgain,
            [only] => {
                self.refusing.insert(only.clone());
                Sequel::ListAgain
            }
            _ => Sequel::Smaller,
        }
    }
}
