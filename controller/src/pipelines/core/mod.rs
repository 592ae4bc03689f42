//! The Pipelines' core: it keeps the objects, looks again at those that an event touches, and says what to do.

mod answers;
mod health;
mod losses;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use fleet_shared::{
    resources::Kind,
    watch::{Change, Key},
};
use tokio::time::Instant;

use self::health::HealthReader;
use super::{
    assess::{Assessment, Case, Need, Standing},
    calls::Calls,
    canary::{self, Rollouts},
    deletion_harm::DeletionHarm,
    delivery,
    edit_holds::EditHolds,
    history::History,
    index::Index,
    loss_scan::ListRetry,
    object::{Mode, Objects, PipelineObject},
    ownership::Ownership,
    readings::Readings,
    reporting::{self, Due},
    status::Beside,
    task::{Done, Task},
};
use crate::{
    clock::earliest,
    cluster::Reporter,
    controls::{Deletions, Seen},
    delivery::{Census, HealthScan, Shown},
    fleet::{
        RemotePipeline,
        budget::{Lane, Turn},
        snapshot::{Listing, News},
    },
    interned::Text,
    metrics::Count,
    reason::Reason,
    reconcile::{self, Agenda, Core, Effects, Event, PendingDeletions, Purpose, Wake},
};

type View<'a> = reconcile::View<'a, RemotePipeline>;

/// Writes to objects that are under way at once.
const WRITERS: usize = 8;
/// With more calls than this waiting, one list is cheaper than a read for each.
const MANY_READS: usize = 10;

/// How the core behaves, beyond what plans depend on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) shows_delivery: bool,
    /// Whether status and events may have collectors' errors, which can quote any tenant's pipeline.
    pub(crate) shows_errors: bool,
    /// The least time between two reads of canaries.
    pub(crate) read_gap: Duration,
    /// Whether attributes are reconciled too, and may be sent key by key.
    pub(crate) has_attributes: bool,
}

impl Settings {
    fn screen(self, shown: Shown) -> Shown {
        if self.shows_errors { shown } else { shown.without_texts() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { shows_delivery: false, shows_errors: false, read_gap: Duration::from_secs(1), has_attributes: false }
    }
}

pub(crate) struct Pipelines {
    settings: Settings,
    objects: Objects,
    index: Index,
    histories: BTreeMap<Key, History>,
    calls: Calls,
    rollouts: Rollouts,
    health: HealthScan<HealthReader>,
    readings: Readings,
    holds: EditHolds,
    deletion_harm: DeletionHarm,
    loss_lists: ListRetry,
    reporter: Reporter,
    agenda: Agenda<Key>,
    deletions: PendingDeletions<Key>,
    in_conflict: BTreeSet<Key>,
    /// Nothing is decided from a watch that is still filling.
    is_warm: bool,
    seen_controls: Seen,
    seen_lists: u64,
    strays: usize,
    effects: Effects<Task>,
}

impl Core for Pipelines {
    type Item = RemotePipeline;
    type Task = Task;
    type Done = Done;

    const KIND: Kind = Kind::Pipeline;

    fn watched(&self) -> Vec<Kind> {
        vec![Self::KIND]
    }

    fn learn(done: &Done, listing: &mut Listing<RemotePipeline>, now: Instant) {
        let lesson = match done {
            Done::Call(answered) => answered.id().map(|id| (id, answered.stored())),
            Done::Rollout(done) => done.shown_pipeline(),
            Done::Health(_) | Done::Counted(_) | Done::Consent(_) | Done::Losses(_) => None,
        };
        if let Some((id, stored)) = lesson {
            listing.learn_at(id, stored, now);
        }
    }

    fn take(&mut self, event: Event<Done>, view: &View<'_>) {
        match event {
            Event::Changed(_, Change::Warm) => self.is_warm = true,
            Event::Changed(_, Change::Removed(key)) => self.take_object(&key, None, view),
            Event::Changed(_, Change::Applied(key, stored)) => {
                self.take_object(&key, PipelineObject::read(key.clone(), &stored), view);
            }
            Event::Written(_, key) => self.reporter.written(&key, view.now.instant),
            Event::Done(Done::Call(answered)) => self.take_answer(&answered, view),
            Event::Done(Done::Rollout(done)) => self.handle_rollout_result(done, view),
            Event::Done(Done::Health(page)) => self.handle_health(page, view),
            Event::Done(Done::Counted(census)) => self.take_census(&census, view),
            Event::Done(Done::Losses(scan)) => self.handle_loss_scan(scan, view),
            Event::Done(Done::Consent(consent)) => self.agenda.touch_all(self.readings.take_consent(consent)),
        }
    }

    fn deletions(&mut self, view: &View<'_>) -> Deletions {
        if !self.is_warm {
            return Deletions::default();
        }
        self.poll_deletions(view)
    }

    fn advance(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) -> Effects<Task> {
        if self.is_warm && !self.rollouts.is_opening() {
            self.decide(turn, view);
        }
        let (tasks, wake_at) = self.rollouts.poll_tasks(view.now.instant);
        self.effects.tasks.extend(tasks.into_iter().map(Task::Rollout));
        self.effects.wake_at = earliest([self.effects.wake_at, wake_at]);
        mem::take(&mut self.effects)
    }
}

impl Pipelines {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            objects: Objects::new(),
            index: Index::default(),
            histories: BTreeMap::new(),
            calls: Calls::default(),
            rollouts: Rollouts::new(settings.read_gap, settings.shows_errors),
            health: HealthScan::new(),
            readings: Readings::new(settings.has_attributes),
            holds: EditHolds::default(),
            deletion_harm: DeletionHarm::default(),
            loss_lists: ListRetry::default(),
            reporter: Reporter::new(Self::KIND, WRITERS),
            agenda: Agenda::default(),
            deletions: PendingDeletions::default(),
            in_conflict: BTreeSet::new(),
            is_warm: false,
            seen_controls: Seen::default(),
            seen_lists: 0,
            strays: 0,
            effects: Effects::default(),
        }
    }

    fn decide(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) {
        let now = view.now.instant;
        self.follow_lists(view);
        if view.listing.listed_at.is_some() {
            self.effects.tasks.extend(self.readings.take_news().map(Task::Readers));
        }
        self.agenda.touch_all(self.reporter.overdue(view.now.instant));
        for key in self.agenda.take_due(view.now.instant) {
            self.look_at(&key, view);
        }
        if let Some((lane, turn)) = turn {
            self.use_turn(lane, turn, view);
        }
        while let Some(key) = self.reporter.next_in_line() {
            self.report(&key, view);
        }

        self.effects.reports.count(Count::Backlog(Self::KIND, self.calls.backlog()));
        self.effects.reports.count(Count::Conflicts(Self::KIND, self.in_conflict.len()));
        self.effects.reports.count(self.rollouts.count());
        self.effects.lanes = self.calls.lanes();
        self.effects.lanes.extend(self.rollouts.wants_turn(now).then_some(Lane::Edit));
        self.effects.lanes.extend(self.health.wants_call(now).then_some(Lane::Bulk));
        let next_scan = self.health.poll_timeout(now).filter(|moment| *moment > now);
        let next_count = self.next_loss_scan(now);
        self.effects.lanes.extend((next_count == Some(now)).then_some(Lane::Edit));
        let next_count = next_count.filter(|moment| *moment > now);
        self.effects.wake_at = earliest([self.agenda.wake_at(), self.reporter.wake_at(), next_scan, next_count]);
    }

    fn use_turn(&mut self, lane: Lane, turn: Turn, view: &View<'_>) {
        let now = view.now.instant;
        let is_contended = self.calls.lanes().contains(&lane);
        if lane == Lane::Bulk && self.health.claim_turn(is_contended, now) {
            let (filter, token) = self.health.poll_call(now);
            return self.effects.tasks.push(Task::Health(turn, filter, token));
        }
        if lane == Lane::Edit && self.next_loss_scan(now) == Some(now) {
            return self.start_loss_scan(turn, now);
        }
        match (lane == Lane::Edit).then(|| self.rollouts.claim_turn(is_contended, now)).flatten() {
            Some(key) => {
                self.look_at(&key, view);
                self.rollouts.start_call(&key, turn, now);
            }
            None => self.start_call(lane, turn, view),
        }
    }

    fn take_object(&mut self, key: &Key, object: Option<PipelineObject>, view: &View<'_>) {
        self.reporter.echoed(key);
        self.in_conflict.remove(key);
        self.readings.set_object(key, object.as_ref());
        let mut before = self.objects.remove(key);
        if let Some(before) = &before {
            self.agenda.touch_all(self.index.concerned_with_object(before));
            self.index.remove_object(before);
        }
        before.take_if(|before| object.as_ref().is_none_or(|object| object.meta.uid != before.meta.uid));
        if before.is_none() {
            self.histories.remove(key);
            self.calls.forget(key);
            self.holds.forget(key);
            self.health.set(HealthReader::Delivery(key.clone()), None);
            self.effects.reports.count(Count::Delivery(key.clone(), None));
        }
        let Some(mut object) = object else { return };

        object.set_large_contents_aside();
        let history = self.histories.entry(key.clone()).or_insert_with(|| History::of(&object));
        if before.is_none() && self.settings.shows_delivery {
            history.delivery = Shown::stored(&object.status, view.now.instant).map(|shown| self.settings.screen(shown));
        }
        if !self.is_warm {
            history.unsure_since = Some(view.now.instant);
        }
        let is_edit = match &before {
            Some(before) => !before.asks_the_same_as(&object),
            None => self.is_warm,
        };
        if is_edit {
            self.effects.reports.count(Count::Changed(Self::KIND));
            history.attempts.start_over();
            history.edited = Some(view.now.instant);
            if object.needs_a_new_list(self.index.pipelines()) {
                history.attempts.doubt(self.effects.list_at(view.now.instant));
            }
        }
        if let Some(before) = before.filter(|_| object.mode != Mode::ReadOnly) {
            object.last_write = before.last_write.or(object.last_write);
        }
        if object.stored_reason() == Reason::Conflict {
            self.in_conflict.insert(key.clone());
        }
        self.index.add_object(&object);
        self.agenda.touch_all(self.index.concerned_with_object(&object));
        self.objects.insert(key.clone(), object);
    }

    fn follow_lists(&mut self, view: &View<'_>) {
        let ids = match view.listing.news(&mut self.seen_lists) {
            News::NoList => return,
            News::Items(ids) => ids.to_vec(),
            News::Anything => self.index.pipelines().keys().chain(view.listing.items.keys()).cloned().collect(),
        };
        for id in &ids {
            self.follow_pipeline(id, view);
        }
        self.agenda.listed();
        self.agenda.touch_all(self.rollouts.keys().cloned());
        self.count_strays(view);
    }

    fn follow_pipeline(&mut self, id: &Text, view: &View<'_>) {
        self.agenda.touch_all(self.index.concerned_with_pipeline(id));
        let listed = view.listing.items.get(id);
        self.index.set_pipeline(id, listed);
        self.readings.set_pipeline(id, listed.map(|pipeline| &**pipeline));
        self.agenda.touch_all(self.holds.ending_exports().iter().cloned());
        self.agenda.touch_all(self.index.concerned_with_pipeline(id));
    }

    fn count_strays(&mut self, view: &View<'_>) {
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        let strays = self.index.pipelines().values().filter(|pipeline| ownership.is_stray(pipeline));
        let names: Vec<_> = strays.map(|pipeline| &pipeline.name).collect();
        let count = names.len();
        if count != self.strays && count > 0 {
            let names = &names[..count.min(20)];
            tracing::warn!(count, ?names, "pipelines have this cluster's stamp but no object; they are left alone");
        }
        self.strays = count;
        self.effects.reports.count(Count::PipelinesWithoutObject(count));
    }

    fn assess(&self, key: &Key, view: &View<'_>) -> Option<Assessment> {
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        let object = self.objects.get(key)?;
        let case = Case {
            object,
            history: self.histories.get(key)?,
            ownership: view.listing.listed_at.and(Some(ownership)),
            is_calling: self.calls.is_calling(key),
            is_rival_calling: self.index.wanting(&object.wanted.name).any(|rival| self.calls.is_calling(rival)),
            rollouts: &self.rollouts,
            readings: &self.readings,
            holds: &self.holds,
            view,
        };
        Some(case.assess())
    }

    /// Brings the waiting calls, the timers and the line for status up to date with one object.
    fn look_at(&mut self, key: &Key, view: &View<'_>) {
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        if let (Some(object), Some(history)) = (self.objects.get(key), self.histories.get_mut(key)) {
            history.follow(object, ownership);
        }
        if view.listing.listed_at.is_some() {
            let wake = self.rollouts.reconcile(key, ownership, &self.readings, &mut self.effects.reports, view);
            self.agenda.wake(key, wake.map_or(Wake::Nothing, Wake::At), &mut self.effects);
            self.health.set(HealthReader::Rollout(key.clone()), self.rollouts.health_request(key, view.now.instant));
        }
        let Some(Assessment { standing, need, wake, hold }) = self.assess(key, view) else { return };
        let (Some(object), Some(history)) = (self.objects.get_mut(key), self.histories.get_mut(key)) else { return };

        self.holds.set(key, hold);
        if matches!(need, Some(Need::Write(..) | Need::Rollout(_))) {
            self.holds.handle_passed(key);
        }
        if let Some(Need::Rollout(start)) = need {
            self.rollouts.start(object, start, view.now.instant);
            return self.look_at(key, view);
        }
        if let Standing::Ready(pipeline) = &standing {
            history.attempts.forgive();
            object.note_in_sync(pipeline);
            self.holds.handle_synced(object, view.controls.loss_limit(), view.now.instant);
            // Until its status has the ID, nothing else shows that it has taken over a predecessor's pipeline.
            if object.mode == Mode::Managed {
                history.learn(&pipeline.id, true);
            }
        }
        self.calls.set(key, need, history);
        let stored = if let Standing::Ready(pipeline) = &standing { Some(&**pipeline) } else { None };
        let request = history.delivery_request(object.meta.generation, stored, view.now.instant);
        self.health.set(HealthReader::Delivery(key.clone()), request);
        self.agenda.wake(key, wake, &mut self.effects);
        let is_edited = history.edited.is_some();
        match self.due(key, &standing, view) {
            Some(_) if is_edited => self.reporter.jump_line(key),
            Some(_) => self.reporter.join_line(key),
            None => {}
        }
    }

    fn due<'a>(&self, key: &Key, standing: &'a Standing, view: &View<'_>) -> Option<Due<'a>> {
        let object = self.objects.get(key)?;
        let beside = Beside {
            delivery: self.histories.get(key)?.delivery.as_ref(),
            rollout: self.rollouts.progress(object).map(|progress| progress.status),
        };
        reporting::due(object, standing, beside, view.now.wall)
    }

    fn report(&mut self, key: &Key, view: &View<'_>) {
        let (Some(object), Some(assessment)) = (self.objects.get(key), self.assess(key, view)) else { return };
        let due = self.due(key, &assessment.standing, view);
        let reports = &mut self.effects.reports;
        match due {
            Some(Due::Plain(write, notices)) => {
                let has_started = self.reporter.write(&object.meta, write, reports);
                for notice in notices.into_iter().filter(|_| has_started) {
                    reports.announce(Self::KIND, &object.meta, notice);
                }
            }
            Some(Due::Outcome(report, count)) => {
                let has_started = self.reporter.report(&object.meta, report, reports);
                reports.counts.extend(count.filter(|_| has_started));
            }
            None => {}
        }
    }

    fn start_call(&mut self, lane: Lane, turn: Turn, view: &View<'_>) {
        let Some(call) = self.calls.start(lane, &self.objects, view) else { return };
        if call.purpose == Purpose::Read && self.calls.backlog() > MANY_READS {
            self.effects.list_at(view.now.instant);
        }
        if let Some(history) = self.histories.get_mut(&call.object.key) {
            history.last_call = Some(view.now.instant);
        }
        self.effects.tasks.push(Task::Call(turn, Box::new(call)));
    }

    fn handle_rollout_result(&mut self, done: canary::Done, view: &View<'_>) {
        if let canary::Done::Replied(key, reply) = &done {
            if let Some((id, stored)) = done.shown_pipeline() {
                self.follow_pipeline(id, view);
                self.histories.entry(key.clone()).and_modify(|history| history.learn(id, stored.is_some()));
            }
            if let Some(object) = self.objects.get_mut(key) {
                object.last_write = self.rollouts.last_write(reply, object).or(object.last_write.take());
            }
        }
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        self.agenda.touch_all(self.rollouts.handle_result(done, ownership, &mut self.effects.reports, view));
    }

    fn take_census(&mut self, census: &Result<Census, String>, view: &View<'_>) {
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        for (key, object) in &self.objects {
            let Some(history) = self.histories.get_mut(key) else { continue };
            let shown = delivery::of(object, history.delivery.as_ref(), census, ownership, view.now.instant);
            let shown = shown.map(|shown| self.settings.screen(shown));
            self.effects.reports.count(Count::Delivery(key.clone(), shown.as_ref().and_then(Shown::figures).cloned()));
            let is_news = match (&shown, &history.delivery) {
                (Some(shown), Some(before)) => shown.replaces(before),
                (shown, before) => shown.is_some() || before.is_some(),
            };
            if is_news {
                history.delivery = shown;
                self.agenda.touch(key);
            }
        }
    }
}
