//! Tells the brake whether deleting Collectors, or cluster-scoped policies and syncs, would take a pipeline from too many.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Change, Counter, Deletion, Inputs, Round, Uncounted};
use crate::{
    attributes::{assess::View, objects::Objects},
    controls::Harm,
    interned::Text,
    reconcile::{Attempts, Closed, Purpose},
    setback::Setback,
};

/// While any deletion has yet to pass its count, all wait on which no person has decided.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::attributes) struct DeletionWait(Option<Uncounted>);

impl DeletionWait {
    /// The gate for a deletion that began at `since`.
    pub(in crate::attributes) fn gate(
        &self,
        since: Timestamp,
        attempts: &Attempts,
        view: &View<'_>,
    ) -> Result<(), Closed> {
        view.gate(Purpose::Deletion(since), attempts)?;
        let Some(Uncounted(error)) = self.0.as_ref().filter(|_| !view.controls.is_decided(since)) else {
            return Ok(());
        };
        Err(Closed { setback: error.as_deref().map(Setback::deletion_uncounted), until: None })
    }
}

#[derive(Debug, Default)]
pub(in crate::attributes) struct DeletionHolds {
    /// Those that have neither passed nor been decided on, and since when.
    waiting: BTreeMap<Deletion, Timestamp>,
    passed: BTreeSet<Deletion>,
    is_due: bool,
    harm: Harm,
}

impl DeletionHolds {
    /// Takes all pending deletions. Gives the IDs to look at again.
    pub(in crate::attributes) fn handle_pending(
        &mut self,
        mut pending: BTreeMap<Deletion, Timestamp>,
        counter: &mut Counter,
        objects: &mut Objects,
        view: &View<'_>,
    ) -> Vec<Text> {
        self.passed.retain(|deletion| pending.contains_key(deletion));
        counter.withdrawing().retain(|id| pending.contains_key(&Deletion::Collector(id.clone())));
        let is_on = view.controls.loss_limit().is_on();
        pending.retain(|deletion, since| is_on && !self.passed.contains(deletion) && !view.controls.is_decided(*since));
        if let Harm::Large { until, .. } = self.harm
            && pending.values().all(|since| *since > until)
        {
            self.harm = Harm::Small;
        }
        self.is_due |= pending != self.waiting;
        self.waiting = pending;
        let wait = (!self.waiting.is_empty()).then(|| objects.deletion_wait.0.clone().unwrap_or_default());
        self.set_wait(wait, objects)
    }

    pub(in crate::attributes) fn harm(&self) -> Harm {
        self.harm.clone()
    }

    fn set_wait(&self, wait: Option<Uncounted>, objects: &mut Objects) -> Vec<Text> {
        if objects.deletion_wait.0 == wait {
            return Vec::new();
        }
        objects.deletion_wait = DeletionWait(wait);
        ids(self.waiting.keys().chain(&self.passed)).collect()
    }

    pub(super) fn poll_timeout(&self, view: &View<'_>) -> Option<Instant> {
        view.controls.settling_at(view.now.instant).filter(|_| self.is_due && !self.waiting.is_empty())
    }

    /// Counts all that wait together, once no more follow. Gives the IDs to look at again.
    pub(super) fn judge(
        &mut self,
        round: Round,
        counter: &mut Counter,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
    ) -> Vec<Text> {
        let view = inputs.view;
        self.is_due |= round.retries_uncounted && self.harm == Harm::Small;
        if !self.is_due || self.waiting.is_empty() || view.controls.settling_at(view.now.instant).is_some() {
            return Vec::new();
        }
        self.is_due = false;
        let deletions: BTreeSet<Deletion> = self.waiting.keys().cloned().collect();
        let losses = match counter.count(Change::Deletions(&deletions), objects, inputs) {
            Ok(losses) => losses,
            Err(uncounted) => return self.set_wait(Some(uncounted), objects),
        };
        if let Some(until) = self.waiting.values().max().filter(|_| losses.worst() > 0) {
            self.harm = Harm::Large { until: *until, takings: losses.describe().join("; ") };
            return self.set_wait(Some(Uncounted(None)), objects);
        }
        self.harm = Harm::Small;
        counter.accept(losses, false, view);
        counter.withdrawing().extend(ids(&deletions));
        self.passed.extend(deletions);
        self.waiting.clear();
        self.set_wait(None, objects)
    }
}

fn ids<'a>(deletions: impl IntoIterator<Item = &'a Deletion>) -> impl Iterator<Item = Text> {
    deletions.into_iter().filter_map(|deletion| match deletion {
        Deletion::Collector(id) => Some(id.clone()),
        Deletion::Supplier(_) => None,
    })
}
