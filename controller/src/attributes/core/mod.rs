//! The attributes' core: it hands each event to the part that it concerns, and the parts their turns to decide.

mod losses;

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use fleet_shared::{
    resources::{Kind, OwnerKind},
    watch::{Change, Key, Stored},
};
use tokio::time::Instant;

use super::{
    account::Account,
    assess::View,
    batches::{Batches, Claimed},
    claiming,
    collector::CollectorObject,
    collectors::{Collectors, Surroundings},
    coverage::Coverage,
    holds::Holds,
    layers::{Moved, Stage},
    objects::Objects,
    reach::Survey,
    selector::{Selector, Subject},
    stage::{Circumstances, SupplierDeletion},
    suppliers::Suppliers,
    task::{Done, Effects, Task},
};
use crate::{
    claims::{Claims, Outcome, Record, Urgency},
    clock::earliest,
    controls::{Deletions, Seen},
    fleet::{
        RemoteCollector,
        budget::{Lane, Turn},
        snapshot::{Listing, News},
    },
    interned::Text,
    metrics::Count,
    reconcile::{Core, Event, Pause},
};

/// A kind whose watch has not filled by then may lack its CRD. It counts as switched off until it does fill.
const PATIENCE: Duration = Duration::from_secs(60);
/// A survey reads every collector of a namespace, so there is a pause after each that grows with their number.
const SURVEY_PAUSE: Duration = Duration::from_millis(200);
const SURVEY_PAUSE_EACH: Duration = Duration::from_micros(20);
const NAMESPACED: [Kind; 3] = [Kind::RemoteAttributePolicy, Kind::ExternalAttributeSync, Kind::Collector];
const FLEET_WIDE: [Kind; 2] = [Kind::ClusterAttributePolicy, Kind::ClusterAttributeSync];

pub(crate) struct Attributes {
    objects: Objects,
    claims: Claims,
    collectors: Collectors,
    batches: Batches,
    suppliers: Suppliers,
    coverage: Coverage,
    holds: Holds,
    /// Whether the claims may name a namespaced supplier that was deleted while nobody watched.
    may_have_vanished: bool,
    /// The kinds whose watches are still filling.
    cold: Vec<Kind>,
    patient_until: Instant,
    has_lost_a_layer: bool,
    /// The deletions of cluster-scoped suppliers, as the brake was last told.
    told_deletions: Vec<SupplierDeletion>,
    /// The local attributes that the cluster-scoped suppliers read; `None` while there are no such suppliers.
    local_keys: Option<BTreeSet<Text>>,
    /// Those for whose sake a list was last asked for.
    asked_for: Option<BTreeSet<Text>>,
    pause: Pause,
    /// The namespaces whose policies and syncs may need another status.
    unsurveyed: BTreeSet<Arc<str>>,
    next_survey: Instant,
    /// Until then, syncs' answers gather.
    next_answers: Instant,
    seen_controls: Seen,
    seen_lists: u64,
    effects: Effects,
}

impl Core for Attributes {
    type Item = RemoteCollector;
    type Task = Task;
    type Done = Done;

    const KIND: Kind = Kind::Collector;

    fn watched(&self) -> Vec<Kind> {
        self.cold.clone()
    }

    fn learn(done: &Done, listing: &mut Listing<RemoteCollector>, now: Instant) {
        match done {
            Done::Call(batch, answer) => batch.teach(answer, listing, now),
            Done::Latest(began, collectors) => {
                for collector in collectors {
                    listing.learn_of_newcomer(collector, *began);
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, event: Event<Done>, view: &View<'_>) {
        let now = view.now.instant;
        match event {
            Event::Changed(kind, Change::Warm) => self.take_warm(kind, view),
            Event::Changed(kind, Change::Applied(key, stored)) => self.take_object(kind, &key, Some(&stored), view),
            Event::Changed(kind, Change::Removed(key)) => self.take_object(kind, &key, None, view),
            Event::Written(Kind::Collector, key) => self.collectors.written(&key, now),
            Event::Written(kind, key) => self.suppliers.written(kind, &key, now),
            Event::Done(Done::Claims(outcome)) => self.take_claims(outcome, view),
            Event::Done(Done::Fetched(fetched)) => self.suppliers.take_fetch(fetched),
            Event::Done(Done::Pipelines(list)) => self.handle_pipelines(list),
            Event::Done(Done::Readers(readers)) => self.batches.halves.take_readers(readers),
            Event::Done(Done::Latest(_, collectors)) => {
                self.collectors.touch(collectors.into_iter().map(|collector| collector.id));
                self.coverage.note_newcomers();
                self.unsurveyed.insert("".into());
            }
            Event::Done(Done::Call(batch, answer)) => {
                let (collectors, mut around) = self.parts(view);
                collectors.take_answer(&batch, &answer, &mut around);
            }
        }
    }

    fn deletions(&mut self, view: &View<'_>) -> Deletions {
        self.poll_deletions(view)
    }

    fn advance(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) -> Effects {
        let now = view.now.instant;
        let patience = self.give_up_on_cold_layers(now);
        let mut wake_at = patience;
        if self.knows_collectors() && patience.is_none() {
            wake_at = self.decide(turn, view);
        }
        let starting_until = self.answer_pipelines(view);
        let is_busy = self.collectors.is_reporting();
        self.effects.tasks.extend(self.claims.next_errand(now, is_busy).map(Task::Claims));
        self.effects.wake_at = earliest([wake_at, starting_until, self.claims.wake_at(now, is_busy)]);
        mem::take(&mut self.effects)
    }
}

impl Attributes {
    /// A core for Collectors, policies and syncs, but for the kinds that are `switched_off`.
    pub(crate) fn new(switched_off: Vec<Kind>, policy_writers: usize, now: Instant) -> Self {
        let is_on = |kind: &Kind| !switched_off.contains(kind);
        let has_fleet_wide = FLEET_WIDE.iter().any(is_on);
        let has_collectors = is_on(&Kind::Collector);
        let mut cold: Vec<Kind> = Kind::WITH_ATTRIBUTES.into_iter().filter(is_on).collect();
        // Policies and syncs report on Collectors even if those are not reconciled.
        if !has_collectors && NAMESPACED.iter().any(is_on) {
            cold.push(Kind::Collector);
        }
        Self {
            claims: Claims::new(!has_collectors && !has_fleet_wide),
            objects: Objects { switched_off, ..Objects::default() },
            collectors: Collectors::new(!has_collectors && has_fleet_wide),
            batches: Batches::default(),
            suppliers: Suppliers::new(policy_writers),
            coverage: Coverage::default(),
            holds: Holds::default(),
            may_have_vanished: true,
            cold,
            patient_until: now + PATIENCE,
            has_lost_a_layer: false,
            told_deletions: Vec::new(),
            local_keys: None,
            asked_for: None,
            pause: Pause::default(),
            unsurveyed: BTreeSet::new(),
            next_survey: now,
            next_answers: now,
            seen_controls: Seen::default(),
            seen_lists: 0,
            effects: Effects::default(),
        }
    }

    /// The same core for one run in memory. It saves no claims, and does not copy them into a status that stays Ready.
    pub(crate) fn for_rehearsal(self) -> Self {
        Self { claims: Claims::new(true), collectors: self.collectors.refreshing_no_copies(), ..self }
    }

    pub(crate) fn account(&self, remote: &RemoteCollector) -> Account {
        let owner = self.collectors.history(&remote.id).and_then(|history| history.owner());
        let owner = owner.and_then(|key| self.objects.collectors.get(key));
        Account::of(remote, owner.map(Box::as_ref), self.claims.ask(&remote.id), &self.objects)
    }

    fn parts<'a>(&'a mut self, view: &'a View<'a>) -> (&'a mut Collectors, Surroundings<'a>) {
        let is_blind = self.is_blind(view) || self.awaits_pipelines(view);
        let Self { objects, claims, batches, effects, collectors, .. } = self;
        (collectors, Surroundings { objects, claims, batches, effects, view, is_blind })
    }

    fn is_blind(&self, view: &View<'_>) -> bool {
        self.local_keys.iter().flatten().any(|key| !view.listing.shows(key))
    }

    /// Whether every Collector is known, and every claim unless that cannot be.
    fn knows_collectors(&self) -> bool {
        !self.cold.contains(&Kind::Collector) && (self.claims.is_open() || self.claims.obstacle().is_some())
    }

    /// Whether a watch is still filling that is waited for.
    fn is_cold(&self) -> bool {
        self.cold.iter().any(|kind| !self.objects.switched_off.contains(kind))
    }

    /// Gives until when policies or syncs are still waited for, if they are.
    fn give_up_on_cold_layers(&mut self, now: Instant) -> Option<Instant> {
        let is_awaited = |kind: &Kind| *kind != Kind::Collector && !self.objects.switched_off.contains(kind);
        let awaited: Vec<Kind> = self.cold.iter().copied().filter(is_awaited).collect();
        if awaited.is_empty() {
            return None;
        }
        if now < self.patient_until {
            return Some(self.patient_until);
        }
        for kind in awaited {
            tracing::error!("cannot read the {}; what they have set stays as it is", kind.plural());
            self.objects.switched_off.push(kind);
        }
        // The brake has to hear of the others' deletions first.
        Some(now)
    }

    /// Decides on all that is due, and gives when to do so again.
    fn decide(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) -> Option<Instant> {
        let now = view.now.instant;
        self.follow_lists(view);
        if self.is_blind(view) && self.asked_for != self.local_keys {
            self.asked_for.clone_from(&self.local_keys);
            self.effects.list_at(now);
        }
        let was_sweeping = self.collectors.is_sweeping();
        let next_count = self.judge_changes(view);
        let paused_until = self.pause.until(view);
        let (collectors, mut around) = self.parts(view);
        collectors.review(&mut around);
        // A batch from half a sweep would be smaller than it could be, or out of date.
        if let Some((_, turn)) = turn.filter(|_| paused_until.is_none() && collectors.is_reviewed(&around)) {
            around.batches.start(turn, around.claims, view);
        }
        for claimed in around.batches.take_claimed(around.claims, now) {
            match claimed {
                Claimed::Saved(turn, batch) => around.effects.tasks.push(Task::Call(turn, batch)),
                Claimed::Dropped(ids) => collectors.touch(ids),
                Claimed::Failed(batch, error) => collectors.take_answer(&batch, &Err(error), &mut around),
            }
        }
        collectors.review(&mut around);
        collectors.report(&mut around);
        let is_reviewed = collectors.is_reviewed(&around);
        let next_slice = (!is_reviewed && around.can_see()).then_some(now);
        let next_look = collectors.wake_at().filter(|_| !around.is_blind);

        let next_answer = {
            let can_go_on = (was_sweeping && is_reviewed) || now < self.next_answers;
            (can_go_on && self.suppliers.has_unjudged_answer()).then_some(self.next_answers.max(now))
        };

        let next_survey = self.survey(view);
        self.suppliers.report(
            &Circumstances { claims: &self.claims, is_reviewed, deletion_wait: &self.objects.deletion_wait, view },
            &self.coverage,
            &mut self.effects,
        );
        self.effects.lanes.extend(self.batches.lane().filter(|_| paused_until.is_none() && is_reviewed));
        if is_reviewed && self.claims.is_open() && self.suppliers.have_all_fetched() {
            self.batches.halves.has_started();
        }
        earliest([
            paused_until,
            next_slice,
            next_look,
            next_survey,
            next_count,
            next_answer,
            self.suppliers.wake_at(view),
        ])
    }

    /// Tells the Pipelines' core which pipelines may go. Gives until when they all wait for the start, if they do.
    fn answer_pipelines(&mut self, view: &View<'_>) -> Option<Instant> {
        let halves = &mut self.batches.halves;
        let is_late = halves.is_starting() && view.now.instant >= self.patient_until;
        let are_stuck = is_late || view.listing.error.is_some() || self.claims.obstacle().is_some();
        self.effects.tasks.extend(halves.take_news(are_stuck).map(Task::Consent));
        (halves.is_starting() && !is_late).then_some(self.patient_until)
    }

    fn follow_lists(&mut self, view: &View<'_>) {
        match view.listing.news(&mut self.seen_lists) {
            News::NoList => return,
            News::Items(changed) => self.collectors.listed(changed, self.objects.fleet_wide().is_some()),
            News::Anything => {
                self.collectors.listed(&[], false);
                self.touch_everything(view);
            }
        }
        self.holds.handle_news();
        self.batches.relax();
        self.coverage.outdate();
        self.unsurveyed.extend(self.objects.layers.keys().cloned());
    }

    /// Brings the statuses of policies and syncs up to date, or says when it will.
    fn survey(&mut self, view: &View<'_>) -> Option<Instant> {
        let now = view.now.instant;
        self.unsurveyed.append(&mut self.collectors.take_disturbed());
        self.unsurveyed.extend(self.suppliers.overdue(now).into_iter().map(|key| key.namespace));
        let (collectors, around) = self.parts(view);
        let is_sweeping = around.can_see() && !collectors.is_reviewed(&around);
        if self.unsurveyed.is_empty() || is_sweeping {
            return None;
        }
        if now < self.next_survey {
            return Some(self.next_survey);
        }
        let mut coverage = mem::take(&mut self.coverage);
        for namespace in mem::take(&mut self.unsurveyed) {
            let (collectors, around) = self.parts(view);
            let survey = match &*namespace {
                "" => coverage.survey(collectors, &around),
                _ => Survey::of(&namespace, collectors, &around),
            };
            let edits = &self.holds.supplier_edits;
            self.suppliers.take_survey(&namespace, survey, &self.objects, edits, &mut self.effects, view.now.wall);
        }
        self.coverage = coverage;
        self.effects.reports.count(Count::Backlog(Self::KIND, self.batches.backlog()));
        self.effects.reports.count(Count::Conflicts(Self::KIND, self.collectors.rivals()));
        self.next_survey = now + SURVEY_PAUSE.max(SURVEY_PAUSE_EACH * self.objects.collectors.len() as u32);
        None
    }

    fn take_warm(&mut self, kind: Kind, view: &View<'_>) {
        self.may_have_vanished = true;
        self.cold.retain(|cold| *cold != kind);
        if kind != Kind::Collector {
            self.objects.switched_off.retain(|off| *off != kind);
        }
        self.touch_everything(view);
    }

    fn take_claims(&mut self, outcome: Outcome, view: &View<'_>) {
        let was_open = self.claims.is_open();
        let waiting = self.claims.finish(outcome, view.now.instant);
        self.collectors.touch(waiting);
        if !was_open {
            self.holds.handle_news();
            self.touch_everything(view);
        }
    }

    fn take_object(&mut self, kind: Kind, key: &Key, stored: Option<&Stored>, view: &View<'_>) {
        if kind == Kind::Collector {
            return self.take_collector(key, stored, view);
        }
        let layers = self.objects.layers_mut(key);
        let edits = &mut self.holds.supplier_edits;
        let (is_readable, moved) = self.suppliers.take(kind, key, stored, layers, edits, &mut self.effects);
        self.has_lost_a_layer |= stored.is_none() && !kind.is_fleet_wide();
        self.unsurveyed.insert(Arc::clone(&key.namespace));
        let unreadable = &mut self.objects.layers_mut(key).unreadable;
        let entry = (kind, Arc::clone(&key.name));
        let has_changed = if is_readable { unreadable.remove(&entry) } else { unreadable.insert(entry) };
        if has_changed {
            self.touch_namespace(&key.namespace, view);
        }
        if kind.is_fleet_wide() {
            self.follow_local_keys();
        }
        if let Some(moved) = moved {
            self.touch_reached(&moved, view);
        }
    }

    fn take_collector(&mut self, key: &Key, stored: Option<&Stored>, view: &View<'_>) {
        let before = self.objects.collectors.remove(key);
        let mut after =
            stored.and_then(|stored| CollectorObject::read(key.clone(), stored)).map(CollectorObject::compacted);
        self.holds.collector_edits.handle_object(key, before.as_deref(), after.as_mut());
        // Its last policy decides what becomes of its claims, even if it goes before anything has looked at that.
        if let Some(before) = &before
            && let Some(record) =
                self.claims.ask(&before.id).and_then(|record| claiming::with_policy(record, before, view.options))
        {
            self.claims.record(&before.id, record, Urgency::Now);
        }
        let is_warm = !self.cold.contains(&Kind::Collector);
        self.collectors.take_object(key, [before.as_deref(), after.as_ref()], is_warm, &mut self.effects, view);
        self.objects.collectors.extend(after.map(|after| (key.clone(), Box::new(after))));
    }

    /// Asks for what the cluster-scoped suppliers need of Fleet: the local attributes that they read, and newcomers.
    fn follow_local_keys(&mut self) {
        let mut keys = self.objects.fleet_wide().map(|layers| layers.local_keys());
        if let Some(keys) = &mut keys {
            keys.extend(self.holds.supplier_edits.local_keys());
        }
        if keys.is_some() != self.local_keys.is_some() {
            self.effects.tasks.push(Task::FollowNewcomers(keys.is_some()));
        }
        self.effects.local_keys.extend(keys.iter().flatten().cloned());
        self.local_keys = keys;
    }

    fn touch_everything(&mut self, view: &View<'_>) {
        self.collectors.touch_all(&self.claims);
        if self.objects.fleet_wide().is_some() {
            self.collectors.sweep(view.listing.items.keys());
        }
        self.coverage.outdate();
        self.unsurveyed.extend(self.objects.layers.keys().cloned());
    }

    fn touch_namespace(&mut self, namespace: &Arc<str>, view: &View<'_>) {
        if namespace.is_empty() {
            return self.touch_everything(view);
        }
        self.collectors.touch(self.objects.collectors_in(namespace).map(|collector| collector.id.clone()));
    }

    /// Whether this is a cluster-scoped sync that has yet to set anything. All that it can do is to keep writes back.
    fn only_holds_keys(&self, kind: OwnerKind, key: &Key) -> bool {
        let Some(layers) = self.objects.fleet_wide().filter(|_| kind == OwnerKind::ClusterAttributeSync) else {
            return false;
        };
        layers.syncs.get(&key.name).is_some_and(|sync| {
            let is_new = sync.records.is_none() && self.claims.count(kind, &sync.owner) == 0;
            is_new && !self.suppliers.has_tried(key) && layers.stage(kind, &sync.owner) != Stage::Withdrawing
        })
    }

    /// Touches the collectors that a supplier selects or has selected, and those that have its keys.
    fn touch_reached(&mut self, Moved { kind, key, before }: &Moved, view: &View<'_>) {
        self.unsurveyed.insert(Arc::clone(&key.namespace));
        match kind {
            OwnerKind::ClusterAttributePolicy => self.coverage.outdate(),
            OwnerKind::ClusterAttributeSync => self.coverage.outdate_sync(&key.name),
            _ => {}
        }
        // All will be touched when the watches have filled.
        if self.is_cold() {
            return;
        }
        let now = self.objects.layers.get(&key.namespace).and_then(|layers| layers.selector(*kind, &key.name));
        let may_select = |subject: Subject<'_>| {
            now.into_iter().chain(before).any(|selector| selector.selects(subject) != Some(false))
        };
        let listed = &view.listing.items;
        if !kind.is_fleet_wide() {
            let ids = self.objects.collectors_in(&key.namespace).map(|collector| &collector.id);
            return self.collectors.touch(ids.filter(|id| may_select(Subject::among(listed, id))).cloned());
        }
        if before.as_ref().is_none_or(Selector::is_empty) && self.only_holds_keys(*kind, key) {
            return self.collectors.sweep(self.batches.waiting_ids());
        }
        self.collectors
            .sweep(listed.values().filter(|remote| may_select(Subject::of(remote))).map(|remote| &remote.id));
        let owner = Text::from(&*key.name);
        let has_its_keys =
            |record: &Record| record.claims().iter().any(|claim| claim.kind == *kind && claim.owner == owner);
        self.collectors.sweep(self.claims.all().filter(|(_, record)| has_its_keys(record)).map(|(id, _)| id));
    }
}
