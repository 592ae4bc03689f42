//! All rollouts: their records, and their share of the turns.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context;
use fleet_shared::{
    resources::{Kind, LastWrite, RolloutPhase},
    watch::Key,
};
use tokio::time::Instant;

use super::{
    course::Owner,
    pair::View,
    progress::{Progress, Reader},
    record::{Outcome, Phase, Record, Start},
    saving::{LONGEST_BACKOFF, Saving},
    single::{Case, Rollout},
    task::{Ask, Done, Reading, Reply, Task},
};
use crate::{
    clock::{backoff, earliest},
    cluster::{Notice, Reports, maps::Stored},
    fleet::{
        Role,
        budget::{Lane, Turn},
        digest,
    },
    metrics::Count,
    pipelines::{object::PipelineObject, ownership::Ownership, readings::Readings, request::Request},
    reason::Reason,
    reconcile::Purpose,
};

#[derive(Debug)]
struct Entry {
    rollout: Rollout,
    saving: Saving,
    is_over: bool,
    /// The call that waits for a turn.
    need: Option<(Ask, Purpose)>,
    /// What the call under way is for.
    calling: Option<Purpose>,
    last_call: Option<Instant>,
}

impl Entry {
    fn new(record: Record, saving: Saving, now: Instant) -> Self {
        Self { rollout: Rollout::new(record, now), saving, is_over: false, need: None, calling: None, last_call: None }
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
    /// The least time between two reads of canaries, and when the next may be.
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

    /// Moves a rollout on, if there is one, and says when to look again.
    pub(in crate::pipelines) fn look(
        &mut self,
        key: &Key,
        ownership: Ownership<'_>,
        readings: &Readings,
        reports: &mut Reports,
        view: &View<'_>,
    ) -> Option<Instant> {
        let entry = self.all.get_mut(key)?;
        let mut wake = None;
        if !entry.is_over {
            let before = entry.rollout.record().phase.clone();
            let owner = Owner::of(entry.rollout.record(), ownership, view);
            let is_calling = entry.calling.is_some();
            let plan = entry.rollout.look(Case {
                owner,
                index: ownership.index,
                view,
                is_calling,
                saved: entry.saving.saved(),
                cannot_save: entry.saving.failure().is_some(),
            });
            // An edit during a rollout starts a new attempt, whose canary may read other attributes.
            let must_wait = owner.object().is_some_and(|object| readings.allows(object, ownership.index).is_err());
            let creates =
                |ask: &Ask| matches!(ask, Ask::Pipeline(_, request) if matches!(**request, Request::Create(_)));
            entry.need = plan.call.filter(|(ask, _)| !must_wait || !creates(ask));
            entry.is_over = plan.is_over;
            wake = plan.wake;
            self.tasks.extend(plan.round.map(|round| Task::Check(key.clone(), round)));
            announce(&before, entry.rollout.record(), owner, reports);
        }
        let write = entry.saving.next(entry.rollout.record(), entry.is_over, view.now.instant);
        self.tasks.extend(write.map(|write| Task::Save(key.clone(), write)));
        earliest([wake, entry.saving.retry_at()])
    }

    /// The rollouts that could use a turn in this lane now.
    fn waiting_in(&self, lane: Lane, now: Instant) -> impl Iterator<Item = (&Key, &Entry)> {
        let may_read = self.next_read.is_none_or(|moment| moment <= now);
        self.all.iter().filter(move |(_, entry)| match &entry.need {
            Some((Ask::Page(Reading::Candidates, ..), _)) => lane == Lane::Bulk,
            Some((Ask::Page(Reading::Canaries, ..), _)) => lane == Lane::Edit && may_read,
            Some(_) => lane == Lane::Edit,
            None => false,
        })
    }

    pub(in crate::pipelines) fn wants(&self, lane: Lane, now: Instant) -> bool {
        self.waiting_in(lane, now).next().is_some()
    }

    /// The rollout that is to have a turn. Where other calls wait too, rollouts get every second one.
    pub(in crate::pipelines) fn claim_turn(&mut self, lane: Lane, is_contended: bool, now: Instant) -> Option<Key> {
        let place = |entry: &Entry| (!entry.need.as_ref().is_some_and(|(ask, _)| ask.is_write()), entry.last_call);
        let first = self.waiting_in(lane, now).min_by_key(|(_, entry)| place(entry));
        let key = first.map(|(key, _)| key.clone()).filter(|_| !is_contended || !self.had_last_turn);
        self.had_last_turn = key.is_some();
        key
    }

    pub(in crate::pipelines) fn start_call(&mut self, key: &Key, turn: Turn, now: Instant) {
        let Some(entry) = self.all.get_mut(key) else { return };
        let Some((ask, purpose)) = entry.need.take() else { return };
        if matches!(ask, Ask::Page(Reading::Canaries, ..)) {
            if self.next_read.is_some_and(|moment| now < moment) {
                entry.need = Some((ask, purpose));
                return;
            }
            self.next_read = Some(now + self.read_gap);
        }
        entry.calling = Some(purpose);
        entry.last_call = Some(now);
        self.tasks.push(Task::Call(turn, key.clone(), ask));
    }

    /// Takes the I/O that is to start, and says when there will be more if nothing else happens.
    pub(in crate::pipelines) fn take_tasks(&mut self, now: Instant) -> (Vec<Task>, Option<Instant>) {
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

    /// Takes the outcome of a task, and gives the objects to look at again.
    pub(in crate::pipelines) fn take(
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
                entry.saving.finish(written, now);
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
                    entry.rollout.take_checks(round, checked, view);
                }
                vec![key]
            }
            Done::Replied(key, reply) => {
                self.take_reply(&key, *reply, ownership, reports, view);
                vec![key]
            }
        }
    }

    fn take_reply(
        &mut self,
        key: &Key,
        reply: Reply,
        ownership: Ownership<'_>,
        reports: &mut Reports,
        view: &View<'_>,
    ) {
        let mut taken = BTreeSet::new();
        if matches!(&reply, Reply::Page(Reading::Candidates, Ok(page)) if page.next.is_none()) {
            let others = self.all.iter().filter(|(other, _)| *other != key);
            taken.extend(others.flat_map(|(_, entry)| entry.rollout.collectors()).cloned());
        }
        let Some(entry) = self.all.get_mut(key) else { return };
        let Some(purpose) = entry.calling.take() else { return };
        let owner = Owner::of(entry.rollout.record(), ownership, view);
        let is_repaired = purpose == Purpose::Repair && matches!(&reply, Reply::Pipeline(.., answer) if answer.is_ok());
        if let Some(object) = owner.object().filter(|_| is_repaired) {
            reports.count(Count::Repaired(Kind::Pipeline, 1));
            let notice = Notice::warning(Reason::DriftRepaired, "put the stable version back in Fleet");
            reports.announce(Kind::Pipeline, &object.meta, notice);
        }
        let before = entry.rollout.record().phase.clone();
        entry.rollout.take(reply, purpose, &taken, owner, view);
        announce(&before, entry.rollout.record(), owner, reports);
    }

    /// What an object is to remember of a write to its stable pipeline, so that it does not take that for drift.
    pub(in crate::pipelines) fn last_write(&self, reply: &Reply, object: &PipelineObject) -> Option<LastWrite> {
        let record = self.all.get(&object.meta.key)?.rollout.record();
        let Reply::Pipeline(Role::Stable, request @ (Request::Create(sent) | Request::Update(sent)), answer) = reply
        else {
            return None;
        };
        let stored = request.stored(answer)?.contents_digest().to_owned();
        let is_spec = record.attempt == object.attempt()
            && sent.name == object.wanted.name
            && sent.contents == object.wanted.contents;
        if is_spec && record.phase == Phase::Ending(Outcome::Promoted) {
            let generation = sent.provenance()?.generation;
            return Some(LastWrite { sent: object.digest.clone(), stored, generation });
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
