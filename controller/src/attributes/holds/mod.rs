//! Holds a change of attributes that would take a pipeline from too many collectors.
//!
//! A change is counted before it comes into force, so all that follows from what is in force is ordinary work: newcomers,
//! drift and retries. `supplier_edits`, `collector_edits` and `deletions` keep what waits, and `counter` does the counting.

mod change;
mod collector_edits;
mod counter;
mod deletions;
mod recent;
mod served;
mod supplier_edits;
mod tally;

use std::{mem, sync::Arc, time::Duration};

use fleet_shared::resources::Kind;
use tokio::time::Instant;

pub(super) use self::{
    change::{Change, Deletion},
    collector_edits::{Judgement, setback_of_collector},
    counter::{Counter, Inputs},
    deletions::DeletionWait,
    supplier_edits::{Asked, SupplierEdits},
    tally::Losses,
};
use self::{collector_edits::CollectorEdits, deletions::DeletionHolds};
use super::{layers::Moved, objects::Objects};
use crate::{
    clock::earliest,
    cluster::Reports,
    controls::{HeldChange, HeldChanges},
    interned::Text,
    reason::Reason,
    setback::Setback,
};

/// A held change is counted again when anything has moved. A count may read every collector, so there is a pause after
/// each that grows with their number.
const RECOUNT_PAUSE: Duration = Duration::from_secs(1);
const RECOUNT_PAUSE_EACH: Duration = Duration::from_micros(20);

#[derive(Debug, Default)]
pub(super) struct Holds {
    pub(super) counter: Counter,
    pub(super) supplier_edits: SupplierEdits,
    pub(super) collector_edits: CollectorEdits,
    pub(super) deletions: DeletionHolds,
    /// Whether anything that a count reads has moved since the last round, and since the last recount.
    has_news: bool,
    needs_recount: bool,
    next_recount: Option<Instant>,
}

/// Which of the changes that wait are counted in a round, beside the new ones.
#[derive(Clone, Copy)]
struct Round {
    retries_uncounted: bool,
    recounts_held: bool,
}

/// What a round has let through or held, and so has to be looked at again.
#[derive(Default)]
pub(super) struct Judged {
    pub(super) suppliers: Vec<Moved>,
    pub(super) collectors: Vec<Text>,
    /// The namespaces in which a policy or a sync has another verdict.
    pub(super) namespaces: Vec<Arc<str>>,
    /// Whether the controls may have to be told something.
    pub(super) has_news: bool,
}

impl Holds {
    /// Notes that a list, the pipelines, the controls or a sync's records have moved.
    pub(super) fn handle_news(&mut self) {
        self.has_news = true;
        self.needs_recount = true;
    }

    /// Counts all that is due, and brings what passes into force.
    pub(super) fn judge(&mut self, objects: &mut Objects, inputs: &Inputs<'_>, reports: &mut Reports) -> Judged {
        let now = inputs.view.now.instant;
        let recounts_held = self.needs_recount && self.next_recount.is_none_or(|moment| moment <= now);
        let round = Round { retries_uncounted: mem::take(&mut self.has_news), recounts_held };
        if recounts_held {
            let changes = self.supplier_edits.held().count() + usize::from(self.collector_edits.held_count() > 0);
            let collectors = inputs.view.listing.items.len();
            self.needs_recount = false;
            self.next_recount = Some(now + RECOUNT_PAUSE + RECOUNT_PAUSE_EACH * (changes * collectors) as u32);
        }

        let mut judged = Judged::default();
        let accepted = self.counter.accepted();
        let told = (self.deletions.harm(), self.summary(Vec::new(), true));
        self.supplier_edits.judge(round, &mut self.counter, objects, inputs, reports, &mut judged);
        judged.collectors = self.collector_edits.judge(round, &mut self.counter, objects, inputs);
        judged.collectors.extend(self.deletions.judge(round, &mut self.counter, objects, inputs));
        // One change may make up for another, as when a policy is renamed.
        self.needs_recount |= self.counter.accepted() != accepted;
        judged.has_news = told != (self.deletions.harm(), self.summary(Vec::new(), true));
        judged
    }

    /// When there is something to count, if nothing else happens.
    pub(super) fn poll_timeout(&self, inputs: &Inputs<'_>) -> Option<Instant> {
        let is_holding = self.supplier_edits.held().next().is_some() || self.collector_edits.held_count() > 0;
        let recount = self.next_recount.filter(|_| self.needs_recount && is_holding);
        earliest([recount, self.collector_edits.poll_timeout(), self.deletions.poll_timeout(inputs.view)])
    }

    /// What the controls are told, with the `answers` that syncs hold.
    pub(super) fn summary(&self, answers: Vec<HeldChange>, is_started: bool) -> HeldChanges {
        let is_complete = is_started
            && self.supplier_edits.have_deletions_been_counted()
            && self.collector_edits.have_all_been_counted();
        let (deletions, edits): (Vec<_>, Vec<_>) = self.supplier_edits.held().partition(|held| held.is_on_configmap());
        let mut on_configmap = answers;
        on_configmap.extend(deletions.into_iter().chain(self.collector_edits.together()).cloned());
        HeldChanges { edits: edits.len() + self.collector_edits.held_count(), on_configmap, is_complete }
    }

    /// Each object whose change is held.
    pub(super) fn held(&self, objects: &Objects) -> Vec<HeldChange> {
        let of_collectors = objects.collectors.values().filter_map(|object| collector_edits::held(object));
        self.supplier_edits.held().cloned().chain(of_collectors).collect()
    }
}

/// Why a change cannot be counted yet; without an error, that is a matter of time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Uncounted(Option<String>);

impl Uncounted {
    fn setback(&self, kind: Kind) -> Option<Setback> {
        let error = self.0.as_ref()?;
        let reason = if kind == Kind::Collector { Reason::SyncFailed } else { Reason::ListFailed };
        Some(reason.failed(format!(
            "the change could take a pipeline from collectors, and waits until they can be counted: {error}"
        )))
    }
}
