//! All rollouts: their records, and their share of the turns.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context as _;
use fleet_shared::{
    resources::{Kind, LastWrite, RolloutPhase},
    watch::Key,
};
use tokio::time::Instant;

use super::{
    View,
    evidence::Needs,
    member::Slot,
    owner::Owner,
    progress::{Progress, Reader},
    record::{Outcome, Phase, Record, Start},
    rollout::{Context, Rollout},
    saving::{LONGEST_BACKOFF, Saving},
    task::{Done, FleetCall, Lookup, Lookups, Reply, Task},
};
use crate::{
    clock::{backoff, earliest},
    cluster::{Notice, Reports, maps::Stored},
    delivery::{HealthCount, HealthRequest, Urgency},
    fleet::{FleetError, budget::Turn, digest},
    interned::Text,
    metrics::Count,
    pipelines::{object::PipelineObject, ownership::Ownership, readings::Readings, request::Request},
    reason::Reason,
    reconcile::Purpose,
};

const GAPS_UNTIL_OVERDUE: u32 = 5;

#[derive(Debug)]
struct Entry {
    rollout: Rollout,
    saving: Saving,
    /// The call that waits for a turn, and what waits for the next list of the fleet.
    call: Option<(FleetCall, Purpose)>,
    lookup: Option<Lookup>,
    is_call_routine: bool,
    /// What the call under way is for.
    calling: Option<Purpose>,
    last_call: Option<Instant>,
}

impl Entry {
    fn new(record: Record, saving: Saving, now: Instant) -> Self {
        let rollout = Rollout::new(record, now);
        Self { rollout, saving, call: None, lookup: None, is_call_routine: false, calling: None, last_call: None }
    }
}

#[derive(Debug, Default)]
struct Opening {
    is_under_way: bool,
    failures: u32,
    /// Why the records cannot be read, and when to try again.
    failure: Option<(String, Instant)>,
}

#[derive(Debug)]
pub(in crate::pipelines) struct Rollouts {
    all: BTreeMap<Key, Entry>,
    /// `None` once every record is known.
    opening: Option<Opening>,
    /// The rollouts whose lookups are in the list that is under way.
    listing: Vec<Key>,
    /// The least time between two routine reads of canaries, and when the next may be.
    read_gap: Duration,
    next_read: Option<Instant>,
    shows_errors: bool,
    had_last_turn: bool,
    tasks: Vec<Task>,
}

impl Rollouts {
    pub(in crate::pipelines) fn new(read_gap: Duration, shows_errors: bool) -> Self {
        Self {
            all: BTreeMap::new(),
            opening: Some(Opening::default()),
            listing: Vec::new(),
            read_gap,
            next_read: None,
            shows_errors,
            had_last_turn: false,
            tasks: Vec::new(),
        }
    }

    /// Whether the first try to read the records is still to end.
    pub(in crate::pipelines) fn is_opening(&self) -> bool {
        self.opening.as_ref().is_some_and(|opening| opening.failure.is_none())
    }

    /// Why the records are not known.
    pub(in crate::pipelines) fn obstacle(&self) -> Option<&str> {
        self.opening.as_ref()?.failure.as_ref().map(|(why, _)| why.as_str())
    }

    pub(in crate::pipelines) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.all.keys()
    }

    /// The object whose rollout has the pipeline of this name.
    pub(in crate::pipelines) fn holder_of(&self, name: &str) -> Option<&Key> {
        self.all.iter().find(|(_, entry)| entry.rollout.record().pipeline == name).map(|(key, _)| key)
    }

    pub(in crate::pipelines) fn progress(&self, object: &PipelineObject) -> Option<Progress> {
        let entry = self.all.get(&object.meta.key)?;
        let mut progress =
            entry.rollout.progress(Reader { generation: object.meta.generation, sees_errors: self.shows_errors });
        if let Some(why) = entry.saving.failure().filter(|_| progress.status.phase != RolloutPhase::RolledBack) {
            progress.setback = Reason::SyncFailed.failed(format!("cannot write the record of the rollout: {why}"));
        }
        Some(progress)
    }

    pub(in crate::pipelines) fn start(&mut self, object: &PipelineObject, start: Start, now: Instant) {
        self.all.insert(object.meta.key.clone(), Entry::new(Record::new(object, start), Saving::default(), now));
    }

    /// Moves a rollout on, if there is one, and says when to do that again.
    pub(in crate::pipelines) fn reconcile(
        &mut self,
        key: &Key,
        ownership: Ownership<'_>,
        readings: &Readings,
        reports: &mut Reports,
        view: &View<'_>,
    ) -> Option<Instant> {
        let entry = self.all.get_mut(key)?;
        let mut wake = None;
        if !entry.rollout.is_over() {
            let before = entry.rollout.record().phase.clone();
            let ctx = context(entry.rollout.record(), &entry.saving, ownership, view);
            let Needs { call, is_routine, lookup, round, wake: next, .. } =
                entry.rollout.reconcile(entry.calling.is_some(), ctx);
            // An edit during a rollout starts a new attempt, whose pipelines may read other attributes.
            let must_wait = ctx.owner.object().is_some_and(|object| readings.allows(object, ownership.index).is_err());
            let creates = |call: &FleetCall| matches!(call, FleetCall::Pipeline(_, request) if matches!(**request, Request::Create(_)));
            let call = call.filter(|call| !must_wait || !creates(call));
            entry.call = call.map(|call| {
                let purpose = entry.rollout.purpose(&call, ctx.owner);
                (call, purpose)
            });
            entry.is_call_routine = is_routine;
            entry.lookup = lookup;
            wake = next;
            self.tasks.extend(round.map(|round| Task::Check(key.clone(), round)));
            announce(&before, entry.rollout.record(), ctx.owner, reports);
        }
        let write = entry.saving.poll_write(entry.rollout.record(), entry.rollout.is_over(), view.now.instant);
        self.tasks.extend(write.map(|write| Task::Save(key.clone(), write)));
        earliest([wake, entry.saving.retry_at()])
    }

    pub(in crate::pipelines) fn health_request(&self, key: &Key, now: Instant) -> Option<(HealthRequest, Urgency)> {
        self.all.get(key)?.rollout.health_request(now)
    }

    /// The rollouts that could use a turn now.
    fn waiting(&self, now: Instant) -> impl Iterator<Item = (&Key, &Entry)> {
        let may_read = self.next_read.is_none_or(|moment| moment <= now);
        self.all.iter().filter(move |(_, entry)| match (&entry.call, &entry.lookup) {
            (Some(_), _) => may_read || !entry.is_call_routine,
            (None, Some(_)) => self.listing.is_empty(),
            (None, None) => false,
        })
    }

    pub(in crate::pipelines) fn wants_turn(&self, now: Instant) -> bool {
        self.waiting(now).next().is_some()
    }

    /// The rollout that is to have a turn. Where other calls wait too, rollouts get every second one.
    pub(in crate::pipelines) fn claim_turn(&mut self, is_contended: bool, now: Instant) -> Option<Key> {
        // A list serves many, a write may be a rollback, and a routine read can always wait.
        let place = |entry: &Entry| {
            let is_read = entry.call.as_ref().is_some_and(|(call, _)| !call.is_write());
            (entry.call.is_some(), is_read, entry.is_call_routine && !self.is_read_overdue(now), entry.last_call)
        };
        let first = self.waiting(now).min_by_key(|(_, entry)| place(entry));
        let key = first.map(|(key, _)| key.clone()).filter(|_| !is_contended || !self.had_last_turn);
        self.had_last_turn = key.is_some();
        key
    }

    /// Routine reads yield to others, but they are how a bad version is found.
    fn is_read_overdue(&self, now: Instant) -> bool {
        self.next_read.is_some_and(|moment| now >= moment + self.read_gap * GAPS_UNTIL_OVERDUE)
    }

    pub(in crate::pipelines) fn start_call(&mut self, key: &Key, turn: Turn, now: Instant) {
        if self.waiting(now).all(|(waiting, _)| waiting != key) {
            return;
        }
        let Some(entry) = self.all.get_mut(key) else { return };
        let Some((call, purpose)) = entry.call.take() else { return self.start_list(turn) };
        if entry.is_call_routine {
            self.next_read = Some(now + self.read_gap);
        }
        entry.calling = Some(purpose);
        entry.last_call = Some(now);
        self.tasks.push(Task::Call(turn, key.clone(), call));
    }

    fn start_list(&mut self, turn: Turn) {
        let mut lookups = Vec::new();
        for (key, entry) in &mut self.all {
            if let Some(lookup) = entry.lookup.take() {
                entry.calling = Some(Purpose::Read);
                self.listing.push(key.clone());
                lookups.push((key.clone(), lookup));
            }
        }
        self.tasks.push(Task::List(turn, Lookups(lookups)));
    }

    /// Gives the I/O that is to start, and says when there will be more if nothing else happens.
    pub(in crate::pipelines) fn poll_tasks(&mut self, now: Instant) -> (Vec<Task>, Option<Instant>) {
        let mut retry_at = None;
        if let Some(opening) = self.opening.as_mut().filter(|opening| !opening.is_under_way) {
            retry_at = opening.failure.as_ref().map(|(_, moment)| *moment).filter(|moment| *moment > now);
            opening.is_under_way = retry_at.is_none();
            self.tasks.extend(opening.is_under_way.then_some(Task::Load));
        }
        (std::mem::take(&mut self.tasks), earliest([retry_at, self.next_read.filter(|moment| *moment > now)]))
    }

    pub(in crate::pipelines) fn count(&self) -> Count {
        let is_rolled_back = |entry: &&Entry| matches!(entry.rollout.record().phase, Phase::RolledBack(_));
        let rolled_back = self.all.values().filter(is_rolled_back).count();
        Count::Rollouts { running: self.all.len() - rolled_back, rolled_back }
    }

    /// Takes the outcome of a task, and gives the objects to reconcile.
    pub(in crate::pipelines) fn handle_result(
        &mut self,
        done: Done,
        ownership: Ownership<'_>,
        reports: &mut Reports,
        view: &View<'_>,
    ) -> Vec<Key> {
        let now = view.now.instant;
        match done {
            Done::Loaded(maps) => {
                self.open(maps, now);
                ownership.objects.keys().chain(self.all.keys()).cloned().collect()
            }
            Done::Saved(key, written) => {
                let Some(entry) = self.all.get_mut(&key) else { return Vec::new() };
                entry.saving.handle_result(written, now);
                let mut concerned: Vec<Key> =
                    ownership.index.wanting(&entry.rollout.record().pipeline).cloned().collect();
                if entry.saving.is_deleted() {
                    self.all.remove(&key);
                }
                concerned.push(key);
                concerned
            }
            Done::Checked(key, round, checked) => {
                if let Some(entry) = self.all.get_mut(&key) {
                    entry.rollout.handle_checks(round, checked, view);
                }
                vec![key]
            }
            Done::Replied(key, reply) => {
                self.handle_reply(&key, *reply, ownership, reports, view);
                vec![key]
            }
            Done::Listed(lookups) => self.handle_list(lookups, view),
        }
    }

    pub(in crate::pipelines) fn handle_count(
        &mut self,
        key: &Key,
        count: Result<HealthCount, String>,
        ownership: Ownership<'_>,
        view: &View<'_>,
    ) {
        if let Some(entry) = self.all.get_mut(key) {
            let owner = Owner::of(entry.rollout.record(), ownership, view);
            entry.rollout.handle_count(count, owner, view.now.instant);
        }
    }

    fn handle_list(&mut self, lookups: Result<Lookups, FleetError>, view: &View<'_>) -> Vec<Key> {
        let keys = std::mem::take(&mut self.listing);
        let (found, error) = match lookups {
            Ok(Lookups(found)) => (found, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let found = found.into_iter().map(|(_, lookup)| Ok(lookup));
        let failed = error.iter().cycle().map(Err);
        let mut taken: BTreeSet<Text> =
            self.all.values().flat_map(|entry| entry.rollout.collectors()).cloned().collect();
        for (key, lookup) in keys.iter().zip(found.chain(failed)) {
            let Some(entry) = self.all.get_mut(key) else { continue };
            entry.calling = None;
            entry.rollout.handle_lookup(lookup, &taken, view);
            taken.extend(entry.rollout.collectors().cloned());
        }
        keys
    }

    fn handle_reply(
        &mut self,
        key: &Key,
        reply: Reply,
        ownership: Ownership<'_>,
        reports: &mut Reports,
        view: &View<'_>,
    ) {
        let Some(entry) = self.all.get_mut(key) else { return };
        let Some(purpose) = entry.calling.take() else { return };
        let ctx = context(entry.rollout.record(), &entry.saving, ownership, view);
        let is_repaired = purpose == Purpose::Repair && matches!(&reply, Reply::Pipeline(.., answer) if answer.is_ok());
        if let Some(object) = ctx.owner.object().filter(|_| is_repaired) {
            reports.count(Count::Repaired(Kind::Pipeline, 1));
            let notice = Notice::warning(Reason::DriftRepaired, "put the stable version back in Fleet");
            reports.announce(Kind::Pipeline, &object.meta, notice);
        }
        let before = entry.rollout.record().phase.clone();
        entry.rollout.handle_reply(reply, purpose, ctx);
        announce(&before, entry.rollout.record(), ctx.owner, reports);
    }

    /// What an object is to remember of a write to its stable pipeline, so that it does not take that for drift.
    pub(in crate::pipelines) fn last_write(&self, reply: &Reply, object: &PipelineObject) -> Option<LastWrite> {
        let record = self.all.get(&object.meta.key)?.rollout.record();
        let Reply::Pipeline(Slot::Own, request @ (Request::Create(sent) | Request::Update(sent)), answer) = reply
        else {
            return None;
        };
        let stored = request.stored(answer)?.contents_digest().to_owned();
        let is_spec = record.attempt == object.attempt()
            && sent.name == object.wanted.name
            && sent.contents == object.wanted.contents;
        if is_spec && matches!(record.phase, Phase::Watching { .. } | Phase::Ending(Outcome::Promoted)) {
            let generation = sent.provenance()?.generation;
            return Some(LastWrite { sent: object.digest.clone(), stored, generation });
        }
        // After a promotion is undone, Fleet no longer has the spec. If the record were lost, that must not pass for drift.
        let is_undoing = matches!(record.phase, Phase::Ending(Outcome::RolledBack(_))) && !is_spec;
        if let Some(last) = object.last_write.as_ref().filter(|last| is_undoing && last.sent == object.digest) {
            return Some(LastWrite { sent: digest(&sent.contents), stored, ..last.clone() });
        }
        // Fleet may format its own text differently the second time.
        let last = object.last_write.as_ref().filter(|last| last.stored == digest(&sent.contents))?;
        Some(LastWrite { stored, ..last.clone() })
    }

    /// One record that cannot be read fails it all, because there is no telling whose it is.
    fn open(&mut self, maps: Result<Vec<Stored>, String>, now: Instant) {
        let read = |Stored { name, version, data }| {
            let record = Record::decode(&data).with_context(|| format!("the ConfigMap {name}"));
            let record = record.map_err(|error| format!("{error:#}"))?;
            let saving = Saving::loaded(&record, version);
            Ok((record.key(), Entry::new(record, saving, now)))
        };
        match maps.and_then(|maps| maps.into_iter().map(read).collect()) {
            Ok(all) => {
                self.all = all;
                self.opening = None;
            }
            Err(why) => {
                tracing::error!(
                    "cannot read the records of rollouts, so Pipelines that have one are left alone: {why}"
                );
                let failures = self.opening.as_ref().map_or(0, |opening| opening.failures) + 1;
                let failure = Some((why, now + backoff(failures, LONGEST_BACKOFF)));
                self.opening = Some(Opening { is_under_way: false, failures, failure });
            }
        }
    }
}

fn context<'a>(record: &Record, saving: &'a Saving, ownership: Ownership<'a>, view: &'a View<'a>) -> Context<'a> {
    let owner = Owner::of(record, ownership, view);
    Context { owner, ownership, view, saved: saving.saved(), cannot_save: saving.failure().is_some() }
}

/// Counts and logs a verdict. That of a rollback reaches the object's events through its status.
fn announce(before: &Phase, record: &Record, owner: Owner<'_>, reports: &mut Reports) {
    if *before == record.phase {
        return;
    }
    let key = record.key();
    match (before, &record.phase) {
        (_, Phase::Ending(Outcome::Promoted)) => {
            tracing::info!(%key, "promoting a rollout");
            reports.count(Count::RolloutDecided(Reason::Promoted));
            if let Some(object) = owner.object() {
                let note = format!("generation {} is now the stable version", object.meta.generation);
                reports.announce(Kind::Pipeline, &object.meta, Notice::normal(Reason::Promoted, note));
            }
        }
        (Phase::Ending(Outcome::RolledBack(_)), _) => {}
        (_, Phase::Ending(Outcome::RolledBack(cause)) | Phase::RolledBack(cause)) => {
            tracing::warn!(%key, step = cause.step, "rolling back");
            reports.count(Count::RolloutDecided(Reason::RolledBack));
        }
        _ => {}
    }
}
