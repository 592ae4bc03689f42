//! The edits of Collectors' own attributes that are not in force yet. One takes little, so they are counted together.
//!
//! Nothing is stored: while an edit waits, the keys that its object has claimed stay as its status has them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use fleet_shared::{
    resources::Kind,
    text::{clip, counted},
    watch::Key,
};
use tokio::time::Instant;

use super::{Change, Counter, Inputs, Round, Uncounted};
use crate::{
    attributes::{collector::CollectorObject, objects::Objects},
    controls::{Approval, Cause, HeldChange},
    fleet::digest,
    interned::Text,
    setback::Setback,
};

/// A count that finds a loss reads every collector, so edits that follow it gather for this long for each of those.
const PAUSE_EACH: Duration = Duration::from_micros(10);
/// The most bytes in which the approval of all says what they would take.
const LONGEST_TAKINGS: usize = 2000;

/// Whether a Collector's own attributes are in force.
#[derive(Clone, Debug)]
pub(in crate::attributes) enum Judgement {
    Accepted,
    Uncounted(Arc<Uncounted>),
    /// With what the edits that were counted together would take.
    Held(Arc<String>),
}

impl Judgement {
    pub(in crate::attributes) fn due() -> Self {
        Self::Uncounted(Arc::default())
    }

    pub(in crate::attributes) fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted)
    }
}

/// All that tells an edit from another.
fn change(object: &CollectorObject) -> String {
    serde_json::json!(object.attributes).to_string()
}

pub(super) fn held(object: &CollectorObject) -> Option<HeldChange> {
    let Judgement::Held(takings) = &object.judgement else { return None };
    let why = format!("with other Collectors' edits, this one would take {takings}");
    Some(HeldChange::of_edit(Kind::Collector, &object.meta.key, why, Approval::offered(&change(object), 1)))
}

/// Why an edit waits, if that is worth a write to status.
pub(in crate::attributes) fn setback_of_collector(object: &CollectorObject) -> Option<Setback> {
    match &object.judgement {
        Judgement::Uncounted(uncounted) => uncounted.setback(Kind::Collector),
        _ => held(object).map(|held| held.setback()),
    }
}

#[derive(Debug, Default)]
pub(in crate::attributes) struct CollectorEdits {
    due: BTreeSet<Key>,
    uncounted: BTreeSet<Key>,
    /// Those whose IDs belong to other objects. They are counted if they take over.
    rivals: BTreeSet<Key>,
    held: BTreeSet<Key>,
    /// What approves all that are held at once. It is made anew when they change.
    together: Option<HeldChange>,
    have_held_changed: bool,
    paused_until: Option<Instant>,
}

impl CollectorEdits {
    /// Takes a version of an object, or its end, and has `after` inherit what was found of `before`.
    pub(in crate::attributes) fn handle_object(
        &mut self,
        key: &Key,
        before: Option<&CollectorObject>,
        mut after: Option<&mut CollectorObject>,
    ) {
        let before = before.filter(|before| after.as_ref().is_some_and(|after| after.meta.uid == before.meta.uid));
        if let (Some(before), Some(after)) = (before, after.as_deref_mut()) {
            let is_same = before.attributes == after.attributes;
            after.judgement = if is_same { before.judgement.clone() } else { Judgement::due() };
            if is_same && before.approval == after.approval && before.meta.deleted == after.meta.deleted {
                return;
            }
        }
        if after.is_none() {
            self.due.append(&mut self.rivals);
        }
        self.have_held_changed |= self.held.remove(key);
        self.uncounted.remove(key);
        self.rivals.remove(key);
        match after.filter(|after| !after.judgement.is_accepted() && after.meta.deleted.is_none()) {
            Some(_) => self.due.insert(key.clone()),
            None => self.due.remove(key),
        };
    }

    pub(super) fn held_count(&self) -> usize {
        self.held.len()
    }

    pub(super) fn together(&self) -> Option<&HeldChange> {
        self.together.as_ref()
    }

    pub(super) fn have_all_been_counted(&self) -> bool {
        self.due.is_empty() && self.uncounted.is_empty() && !self.have_held_changed
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.paused_until.filter(|_| !self.due.is_empty() || self.have_held_changed)
    }

    /// Gives the IDs whose objects have another judgement.
    pub(super) fn judge(
        &mut self,
        round: Round,
        counter: &mut Counter,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
    ) -> Vec<Text> {
        let view = inputs.view;
        let is_approved = |together: &HeldChange| !self.have_held_changed && view.controls.has_approval(together);
        let are_all_approved = round.retries_uncounted && self.together.as_ref().is_some_and(is_approved);
        let mut approved = Vec::new();
        if are_all_approved {
            approved.extend(self.held.iter().cloned());
        } else if round.recounts_held && !(view.listing.was_empty() && view.controls.loss_limit().is_on()) {
            self.due.extend(self.held.iter().cloned());
        }
        if round.retries_uncounted {
            self.due.append(&mut self.uncounted);
        }
        self.paused_until.take_if(|moment| *moment <= view.now.instant || are_all_approved);
        // Until the claims are known, there has been no election.
        if self.paused_until.is_some() || !inputs.claims.is_open() {
            return Vec::new();
        }

        let mut others = Vec::new();
        for key in mem::take(&mut self.due) {
            let Some(object) = objects.collectors.get(&key) else { continue };
            if inputs.collectors.history(&object.id).and_then(|history| history.owner()) != Some(&key) {
                self.rivals.insert(key);
            } else if object.approval.as_ref().is_some_and(|approval| approval.covers(&change(object), 1)) {
                approved.push(key);
            } else {
                others.push(key);
            }
        }
        let mut changed = self.judge_together(approved, true, counter, objects, inputs);
        changed.extend(self.judge_together(others, false, counter, objects, inputs));
        if mem::take(&mut self.have_held_changed) {
            self.together = self.offer_together(objects, inputs);
        }
        changed
    }

    fn judge_together(
        &mut self,
        keys: Vec<Key>,
        is_approved: bool,
        counter: &mut Counter,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
    ) -> Vec<Text> {
        if keys.is_empty() {
            return Vec::new();
        }
        let view = inputs.view;
        let ids = keys.iter().filter_map(|key| Some(objects.collectors.get(key)?.id.clone())).collect();
        let mut losses = match counter.count(Change::CollectorEdits(&keys), objects, inputs) {
            Ok(losses) => losses,
            Err(uncounted) => {
                let judgement = Judgement::Uncounted(Arc::new(uncounted));
                for key in keys.into_iter().filter(|key| !self.held.contains(key)) {
                    objects.set_judgement(&key, judgement.clone());
                    self.uncounted.insert(key);
                }
                return ids;
            }
        };
        if !losses.losers.is_empty() {
            self.paused_until = Some(view.now.instant + PAUSE_EACH * view.listing.items.len() as u32);
        }

        let takings = Arc::new(losses.describe().join("; "));
        let harmed = if is_approved { BTreeSet::new() } else { losses.split_off_over_limit() };
        if harmed.len() < keys.len() {
            counter.accept(losses, is_approved, view);
        }
        let mut changed = Vec::new();
        for (key, id) in keys.into_iter().zip(ids) {
            if !harmed.contains(&id) {
                self.have_held_changed |= self.held.remove(&key);
                objects.set_judgement(&key, Judgement::Accepted);
                changed.push(id);
            } else if self.held.insert(key.clone()) {
                // One that is held already keeps its message, or each recount would write thousands of statuses.
                self.have_held_changed = true;
                objects.set_judgement(&key, Judgement::Held(Arc::clone(&takings)));
                changed.push(id);
            }
        }
        changed
    }

    /// They were held in different rounds, and one approval covers them all. So it names each pipeline that any takes.
    fn takings_of_all(&self, objects: &Objects) -> String {
        let mut by_pipeline = BTreeMap::new();
        for object in self.held.iter().filter_map(|key| objects.collectors.get(key)) {
            let Judgement::Held(takings) = &object.judgement else { continue };
            for taking in takings.split("; ") {
                let pipeline = taking.rsplit_once(" from ").map_or(taking, |(pipeline, _)| pipeline);
                by_pipeline.entry(pipeline).or_insert(taking);
            }
        }
        let takings: Vec<&str> = by_pipeline.into_values().rev().collect();
        clip(&takings.join("; "), LONGEST_TAKINGS).into()
    }

    fn offer_together(&self, objects: &Objects, inputs: &Inputs<'_>) -> Option<HeldChange> {
        let first = self.held.first()?;
        let held = self.held.iter().filter_map(|key| objects.collectors.get(key));
        let changes: String = held.map(|object| digest(&format!("{} {}", object.meta.uid, change(object)))).collect();
        let takings = self.takings_of_all(objects);
        let why =
            format!("the edits of {}, such as {first}, would take {takings}", counted(self.held.len(), "Collector"));
        Some(inputs.view.controls.hold(Kind::Collector, first, Cause::Edits, why, (&changes, self.held.len())))
    }
}
