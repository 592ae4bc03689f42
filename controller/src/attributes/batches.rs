//! The writes that wait for a turn, those that wait for their claims to be saved, and those that are under way.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    assess::View,
    batch::{Batch, Member, Request},
    halves::Halves,
    history::Values,
    queue::{FULL_BATCH, Job, Queue},
};
use crate::{
    claims::{Claims, Record, Urgency},
    fleet::{
        Fault, FleetError, RemoteCollector,
        budget::{Lane, Turn},
    },
    interned::Text,
    reconcile::{FRESH, Purpose},
};

const MAX_CALLS: usize = 4;
/// With no more collectors than this, a change is taken for a person's edit.
pub(super) const FEW: usize = 10;

/// What a queued write carries beside its job. It is worked out together with the job, so the two always agree.
#[derive(Debug, PartialEq)]
pub(super) struct Intent {
    pub(super) ours: Values,
    /// What has to be saved before the write is sent.
    pub(super) claims: Option<Record>,
    pub(super) purpose: Purpose,
    /// How many calls of its cohort in a row Fleet has broken down on.
    pub(super) breakdowns: u32,
    /// For a whole collector that has been read: when, and what is to replace it.
    pub(super) replacement: Option<Box<(Instant, RemoteCollector)>>,
}

#[derive(Debug, Default)]
pub(super) struct Batches {
    queue: Queue,
    /// Whole collectors that have been read. They go first, while the read is fresh.
    read: Queue,
    /// Collectors without an object mostly have the same, and then share it.
    intents: BTreeMap<Text, Arc<Intent>>,
    last_intent: Option<Arc<Intent>>,
    pub(super) halves: Halves,
    /// While a part is under way its collectors are in no group, so the next part waits for them.
    is_sending_part: bool,
    /// Each with the time of its turn.
    claiming: Vec<(Instant, Turn, Batch)>,
    /// How many have been taken from the queue and not answered.
    running: usize,
    calling: HashSet<Text>,
    /// The largest batch that Fleet has taken.
    largest_accepted: usize,
}

/// What has become of a batch that was waiting for its claims.
pub(super) enum Claimed {
    Saved(Turn, Batch),
    Failed(Batch, FleetError),
    /// It is out of date, and these collectors have to be looked at again.
    Dropped(Vec<Text>),
}

impl Batches {
    /// Sets what a collector waits for, or takes it out.
    pub(super) fn set(&mut self, id: &Text, write: Option<(Job, Intent)>) {
        let Some((job, intent)) = write else {
            if self.intents.remove(id).is_some() {
                self.queue.set(id, None);
                self.read.set(id, None);
            }
            return;
        };
        let (into, out_of) = match intent.replacement {
            Some(_) => (&mut self.read, &mut self.queue),
            None => (&mut self.queue, &mut self.read),
        };
        out_of.set(id, None);
        match self.halves.has(id) {
            true => into.set_rest(id, job),
            false => into.set(id, Some(job)),
        }
        self.last_intent.take_if(|last| **last != intent);
        self.intents.insert(id.clone(), Arc::clone(self.last_intent.get_or_insert_with(|| Arc::new(intent))));
    }

    /// The collectors whose writes wait for a turn.
    pub(super) fn waiting_ids(&self) -> impl Iterator<Item = &Text> {
        self.intents.keys()
    }

    pub(super) fn is_calling(&self, id: &str) -> bool {
        self.calling.contains(id)
    }

    /// How many calls it would take to send all that waits.
    pub(super) fn backlog(&self) -> usize {
        self.queue.calls() + self.read.collectors()
    }

    pub(super) fn lane(&self) -> Option<Lane> {
        let is_urgent = self.intents.len() <= FEW || self.read.collectors() > 0;
        let lane = if is_urgent { Lane::Edit } else { Lane::Bulk };
        (!self.intents.is_empty() && self.running < MAX_CALLS && !self.is_sending_part).then_some(lane)
    }

    /// Uses a turn: takes the next batch, and records its claims.
    pub(super) fn start(&mut self, turn: Turn, claims: &mut Claims, view: &View<'_>) {
        if self.is_sending_part {
            return;
        }
        let taken = self.read.take_cheapest(None).or_else(|| self.queue.take_cheapest(self.halves.readers()));
        let Some((job, needs)) = taken else { return };
        self.running += 1;
        self.calling.extend(needs.iter().map(|(id, _)| id.clone()));
        let mut intents: Vec<_> = needs.iter().filter_map(|(id, _)| self.intents.remove_entry(id)).collect();
        let rests: BTreeMap<Text, Job> = needs.into_iter().filter_map(|(id, rest)| Some((id, rest?))).collect();
        let is_partial = !rests.is_empty();
        self.is_sending_part = is_partial;
        let parked = park(&mut intents);
        let request = request(&job, &intents, view.now.instant);

        let mut members = Vec::with_capacity(intents.len());
        for (id, intent) in intents {
            if let Some(record) = intent.claims.clone().filter(|_| !matches!(request, Request::Get(_))) {
                claims.record(&id, record, Urgency::Now);
            }
            let mut ours = intent.ours.clone();
            if let Some(rest) = rests.get(&id) {
                self.halves.begin(&id, &job.ops, &rest.ops);
                // What is yet to be sent must not pass for drift.
                let sent = ours.iter().filter(|ours| rest.ops.iter().all(|op| *op.key() != ours.key));
                ours = Values::new(sent.cloned().collect());
            }
            members.push(Member { id, ours, purpose: intent.purpose });
        }
        self.claiming.push((view.now.instant, turn, Batch { request, job, members, parked, is_partial }));
    }

    /// Takes the batches that need wait no longer for their claims.
    pub(super) fn take_claimed(&mut self, claims: &Claims, now: Instant) -> Vec<Claimed> {
        let mut ended = Vec::new();
        for (began, turn, batch) in mem::take(&mut self.claiming) {
            let is_saved = batch.members.iter().all(|member| claims.is_saved(&member.id));
            if matches!(batch.request, Request::Get(_)) {
                ended.push(Claimed::Saved(turn, batch));
            } else if is_saved && (now > began + FRESH || !is_claimed(&batch, claims)) {
                self.let_go(&batch);
                ended.push(Claimed::Dropped(batch.ids().cloned().collect()));
            } else if is_saved {
                ended.push(Claimed::Saved(turn, batch));
            } else if let Some(why) = batch.members.iter().find_map(|member| claims.failure(&member.id)) {
                ended.push(Claimed::Failed(batch, FleetError::not_sent(why)));
            } else {
                self.claiming.push((began, turn, batch));
            }
        }
        ended
    }

    fn let_go(&mut self, batch: &Batch) {
        self.running -= 1;
        self.is_sending_part &= !batch.is_partial;
        for id in batch.ids() {
            self.calling.remove(id);
        }
    }

    /// Notes that a batch has ended. Says whether it failed only for its size, and is simply to be sent in smaller ones.
    pub(super) fn finish(&mut self, batch: &Batch, error: Option<&FleetError>) -> bool {
        self.let_go(batch);
        let size = batch.members.len();
        let Some(error) = error else {
            self.largest_accepted = self.largest_accepted.max(size);
            return false;
        };
        let is_too_large = error.fault == Fault::OverLimit && size > self.largest_accepted.max(1);
        if is_too_large {
            self.queue.limit = (size / 2).max(self.largest_accepted).min(self.queue.limit);
        }
        is_too_large
    }

    /// After a list with nothing to do, larger batches are tried again.
    pub(super) fn relax(&mut self) {
        if self.intents.is_empty() && self.running == 0 {
            self.queue.limit = self.queue.limit.saturating_mul(2).min(FULL_BATCH);
            self.queue.shrink();
        }
    }
}

/// An object that goes while its batch waits may take its claims along.
fn is_claimed(batch: &Batch, claims: &Claims) -> bool {
    batch.members.iter().all(|member| {
        let known = claims.ask(&member.id).map_or(&[][..], Record::claims);
        batch.job.ops.iter().all(|op| known.iter().any(|claim| claim.key == *op.key()))
    })
}

/// Takes all but a sample out of a batch on which Fleet keeps breaking down, and gives their IDs.
///
/// The cause may be one member, or an outage. A sample that halves finds the first, and unlike halves that are each tried
/// it costs no more calls in the second.
fn park(intents: &mut Vec<(Text, Arc<Intent>)>) -> Vec<Text> {
    let halvings = intents.first().map_or(0, |(_, intent)| intent.breakdowns.saturating_sub(1));
    if halvings == 0 {
        return Vec::new();
    }
    fastrand::shuffle(intents);
    let sample = intents.len().checked_shr(halvings).unwrap_or(0).max(1);
    intents.split_off(sample).into_iter().map(|(id, _)| id).collect()
}

fn request(job: &Job, intents: &[(Text, Arc<Intent>)], now: Instant) -> Request {
    match intents {
        // `UpdateCollector` replaces every attribute, others' too, so it must follow its read closely.
        [(id, intent)] if job.whole => match intent.replacement.as_deref() {
            Some((read_at, replacement)) if now < *read_at + FRESH => Request::Replace(replacement.clone()),
            _ => Request::Get(id.clone()),
        },
        _ => Request::Bulk(intents.iter().map(|(id, _)| id.clone()).collect()),
    }
}
