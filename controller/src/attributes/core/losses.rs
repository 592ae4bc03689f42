//! Has each change counted before it comes into force, and keeps the brake told of deletions and of what is held.

use std::{collections::BTreeMap, iter, mem, sync::Arc, time::Duration};

use fleet_shared::resources::Kind;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Attributes, FLEET_WIDE};
use crate::{
    attributes::{
        assess::{View, is_list_doubtful},
        holds::{Deletion, Inputs},
        suppliers::Answered,
        task::Task,
    },
    controls::{Deletions, HeldChange},
    fleet::snapshot::PipelineList,
    interned::Text,
};

/// An answer may have every collector resolved against every sync. So those that follow it gather, for this long for each
/// such pair, and share the next round.
const ANSWER_PAUSE_EACH: Duration = Duration::from_micros(2);

impl Attributes {
    /// Each object whose change is held.
    pub(crate) fn held_changes(&self) -> Vec<HeldChange> {
        [self.holds.held(&self.objects), self.suppliers.held_answers()].concat()
    }

    /// The pipelines whose loss a person has approved lately.
    pub(crate) fn approved_losses(&self) -> impl Iterator<Item = &Text> {
        self.holds.counter.approved()
    }

    /// Whether what was found at the start waits for the first list of pipelines. No collector is looked at until then,
    /// as the Go operator's status can name the wrong supplier for a key, which would then seem unwanted.
    pub(super) fn awaits_pipelines(&self, view: &View<'_>) -> bool {
        let has_waiting = !self.holds.supplier_edits.is_empty() || self.suppliers.has_unjudged_answer();
        has_waiting && view.controls.loss_limit().is_on() && self.holds.counter.awaits_pipelines(&self.claims)
    }

    pub(super) fn handle_pipelines(&mut self, list: PipelineList) {
        if let Some(keys) = self.holds.counter.handle_pipelines(list) {
            self.effects.local_keys.extend(keys.iter().cloned());
            self.holds.handle_news();
        }
    }

    pub(super) fn poll_deletions(&mut self, view: &View<'_>) -> Deletions {
        let layer_removed = mem::take(&mut self.has_lost_a_layer);
        let pending = self.knows_collectors().then(|| self.follow_deletions(view)).flatten();
        let is_started = !self.is_cold() && !self.may_have_vanished && self.suppliers.have_all_fetched();
        let held = self.holds.summary(self.suppliers.held_answers(), is_started);
        Deletions { pending, layer_removed, ..self.seen_controls.poll_news(held, self.holds.deletions.harm()) }
    }

    /// Gives when each pending deletion began, unless the brake knows that already.
    fn follow_deletions(&mut self, view: &View<'_>) -> Option<Vec<Timestamp>> {
        let have_controls_moved = self.seen_controls.take_move(view.controls);
        if have_controls_moved {
            self.collectors.touch_all(&self.claims);
            self.suppliers.fetch_approved(&mut self.effects, view);
            self.holds.handle_news();
        }
        for namespace in self.seen_controls.take_namespaces(view.controls) {
            self.touch_namespace(&namespace, view);
        }
        let (collectors, mut around) = self.parts(view);
        collectors.settle_owners(&mut around);

        let pending = self.pending_deletions(view);
        if pending.is_some() || have_controls_moved {
            let are_collectors_on = !self.objects.switched_off.contains(&Kind::Collector);
            let of_collectors = self.collectors.deletions().filter(|_| are_collectors_on);
            let mut all: BTreeMap<_, _> =
                of_collectors.map(|(id, since)| (Deletion::Collector(id.clone()), since)).collect();
            all.extend(self.told_deletions.iter().map(|one| (Deletion::Supplier(one.supplier.clone()), one.since)));
            let holds = &mut self.holds;
            self.collectors.touch(holds.deletions.handle_pending(all, &mut holds.counter, &mut self.objects, view));
        }
        pending
    }

    /// A cluster-scoped supplier counts once for each collector that has its keys.
    fn pending_deletions(&mut self, view: &View<'_>) -> Option<Vec<Timestamp>> {
        if FLEET_WIDE.iter().any(|kind| self.cold.contains(kind) && !self.objects.switched_off.contains(kind)) {
            return None;
        }
        let of_suppliers = self.suppliers.deletions(&self.claims, view);
        let mut pending = self.collectors.take_deletions(of_suppliers != self.told_deletions)?;
        if self.objects.switched_off.contains(&Kind::Collector) {
            pending.clear();
        }
        for one in &of_suppliers {
            // A decision has to outlast the object, or the next wave would hold it again and its keys would come back.
            let at_least = usize::from(view.controls.is_decided(one.since));
            pending.extend(iter::repeat_n(one.since, one.collectors.max(at_least)));
        }
        self.told_deletions = of_suppliers;
        Some(pending)
    }

    /// Counts the changes that wait, and brings into force those that pass. Gives when to count again.
    pub(super) fn judge_changes(&mut self, view: &View<'_>) -> Option<Instant> {
        let now = view.now.instant;
        if self.claims.is_open() && mem::take(&mut self.may_have_vanished) {
            self.holds.supplier_edits.find_vanished(&mut self.objects, &self.claims, view.options);
        }
        let mut moved = self.suppliers.follow_stages(&mut self.objects, view);
        let is_listed = view.listing.listed_at.is_some() && !is_list_doubtful(view, &self.claims);
        let can_see = is_listed && !self.is_blind(view);
        let Self { objects, holds, suppliers, collectors, claims, coverage, effects, unsurveyed, next_answers, .. } =
            self;
        let inputs = Inputs { collectors, claims, view, can_see };

        let judged = holds.judge(objects, &inputs, &mut effects.reports);
        let mut has_news = judged.has_news;
        moved.extend(judged.suppliers);
        unsurveyed.extend(judged.namespaces);
        let are_due = !collectors.is_sweeping() && now >= *next_answers;
        let mut answered_for = Vec::new();
        for (key, answered) in suppliers.judge_fetches(objects, &mut holds.counter, &inputs, are_due, effects) {
            has_news = true;

            unsurveyed.insert(Arc::clone(&key.namespace));
            if !matches!(answered, Answered::Nobody) {
                let syncs = objects.layers.get(&key.namespace).map_or(0, |layers| layers.syncs.len());
                *next_answers = now + ANSWER_PAUSE_EACH * (syncs * view.listing.items.len()) as u32;
            }
            match answered {
                Answered::Nobody => {}
                Answered::For(mut ids) => {
                    coverage.outdate_sync(&key.name);
                    answered_for.append(&mut ids);
                }
                Answered::All(sync) => moved.push(sync),
            }
        }
        // A deletion may have passed.
        moved.extend(suppliers.follow_stages(objects, view));
        let wants = holds.counter.poll_wants();
        effects.tasks.extend(wants.pipelines.then_some(Task::ListPipelines));
        if wants.collectors {
            effects.list_at(now);
        }
        let next_count = holds.poll_timeout(&inputs);

        self.collectors.touch(judged.collectors);
        self.collectors.sweep(answered_for.iter());
        if moved.iter().any(|moved| moved.kind.is_fleet_wide()) {
            self.follow_local_keys();
        }
        for moved in &moved {
            self.touch_reached(moved, view);
        }
        // The brake hears of a verdict only before the next round.
        if has_news { Some(now) } else { next_count }
    }
}
