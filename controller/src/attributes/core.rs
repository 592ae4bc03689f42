//! The attributes' core: it hands each event to the part that it concerns, and the parts their turns to decide.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use fleet_shared::{
    resources::Kind,
    watch::{Change, Key, Stored},
};
use tokio::time::Instant;

use super::{
    assess::View,
    batches::{Batches, Claimed},
    claiming,
    collector::CollectorObject,
    collectors::{Collectors, Surroundings},
    objects::Objects,
    policies::{Policies, PolicyObject},
    reach::Survey,
    selector::{Selector, Subject},
    syncs::{SyncObject, Syncs},
    task::{Done, Effects, Task},
};
use crate::{
    claims::{Claims, Outcome, Urgency},
    clock::earliest,
    controls::{Deletions, Seen},
    fleet::{
        RemoteCollector,
        budget::{Lane, Turn},
        snapshot::{Listing, News},
    },
    metrics::Count,
    reconcile::{Core, Event, Pause},
    sources::Fetched,
};

/// A kind whose watch has not filled by then may lack its CRD. It counts as switched off until it does fill.
const PATIENCE: Duration = Duration::from_secs(60);
/// A survey reads every collector of a namespace, so there is a pause after each that grows with their number.
const SURVEY_PAUSE: Duration = Duration::from_millis(200);
const SURVEY_PAUSE_EACH: Duration = Duration::from_micros(20);

pub(crate) struct Attributes {
    objects: Objects,
    claims: Claims,
    collectors: Collectors,
    batches: Batches,
    policies: Policies,
    syncs: Syncs,
    /// The kinds whose watches are still filling.
    cold: Vec<Kind>,
    patient_until: Instant,
    has_lost_a_layer: bool,
    pause: Pause,
    /// The namespaces whose policies and syncs may need another status.
    unsurveyed: BTreeSet<Arc<str>>,
    next_survey: Instant,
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
        if let Done::Call(batch, answer) = done {
            batch.teach(answer, listing, now);
        }
    }

    fn take(&mut self, event: Event<Done>, view: &View<'_>) {
        let now = view.now.instant;
        match event {
            Event::Changed(kind, Change::Warm) => self.take_warm(kind),
            Event::Changed(kind, Change::Applied(key, stored)) => self.take_object(kind, &key, Some(&stored), view),
            Event::Changed(kind, Change::Removed(key)) => self.take_object(kind, &key, None, view),
            Event::Written(Kind::RemoteAttributePolicy, key) => self.policies.written(&key, now),
            Event::Written(Kind::ExternalAttributeSync, key) => self.syncs.written(&key, now),
            Event::Written(_, key) => self.collectors.written(&key, now),
            Event::Done(Done::Claims(outcome)) => self.take_claims(outcome, now),
            Event::Done(Done::Fetched(fetched)) => self.take_fetch(fetched, view),
            Event::Done(Done::Call(batch, answer)) => {
                let (collectors, mut around) = self.parts(view);
                collectors.take_answer(&batch, &answer, &mut around);
            }
        }
    }

    fn deletions(&mut self, view: &View<'_>) -> Deletions {
        let layer_removed = mem::take(&mut self.has_lost_a_layer);
        if !self.knows_collectors() {
            return Deletions { pending: None, layer_removed };
        }
        if self.seen_controls.take_move(view.controls) {
            self.collectors.touch_all(&self.claims);
        }
        for namespace in self.seen_controls.take_namespaces(view.controls) {
            self.touch_namespace(&namespace);
        }
        let (collectors, mut around) = self.parts(view);
        collectors.settle_owners(&mut around);
        let is_on = !self.objects.switched_off.contains(&Kind::Collector);
        Deletions { pending: self.collectors.take_deletions().filter(|_| is_on), layer_removed }
    }

    fn advance(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) -> Effects {
        let now = view.now.instant;
        let patience = self.give_up_on_cold_layers(now);
        let mut wake_at = patience;
        if self.knows_collectors() && patience.is_none() {
            wake_at = self.decide(turn, view);
        }
        let is_busy = self.collectors.is_reporting();
        self.effects.tasks.extend(self.claims.next_errand(now, is_busy).map(Task::Claims));
        self.effects.wake_at = earliest([wake_at, self.claims.wake_at(now, is_busy)]);
        mem::take(&mut self.effects)
    }
}

impl Attributes {
    /// A core for Collectors, policies and syncs, but for the kinds that are `switched_off`.
    pub(crate) fn new(switched_off: Vec<Kind>, policy_writers: usize, now: Instant) -> Self {
        let mut cold = vec![Kind::RemoteAttributePolicy, Kind::ExternalAttributeSync];
        cold.retain(|kind| !switched_off.contains(kind));
        // Policies and syncs report on Collectors even if those are not reconciled.
        cold.push(Kind::Collector);
        Self {
            claims: Claims::new(switched_off.contains(&Kind::Collector)),
            objects: Objects { switched_off, ..Objects::default() },
            collectors: Collectors::new(),
            batches: Batches::default(),
            policies: Policies::new(policy_writers),
            syncs: Syncs::new(),
            cold,
            patient_until: now + PATIENCE,
            has_lost_a_layer: false,
            pause: Pause::default(),
            unsurveyed: BTreeSet::new(),
            next_survey: now,
            seen_controls: Seen::default(),
            seen_lists: 0,
            effects: Effects::default(),
        }
    }

    fn parts<'a>(&'a mut self, view: &'a View<'a>) -> (&'a mut Collectors, Surroundings<'a>) {
        let Self { objects, claims, batches, effects, collectors, .. } = self;
        (collectors, Surroundings { objects, claims, batches, effects, view })
    }

    /// Whether every Collector is known, and every claim unless that cannot be.
    fn knows_collectors(&self) -> bool {
        !self.cold.contains(&Kind::Collector) && (self.claims.is_open() || self.claims.obstacle().is_some())
    }

    /// Gives until when policies or syncs are still waited for, if they are.
    fn give_up_on_cold_layers(&mut self, now: Instant) -> Option<Instant> {
        let is_awaited = |kind: &Kind| *kind != Kind::Collector && !self.objects.switched_off.contains(kind);
        let awaited: Vec<Kind> = self.cold.iter().copied().filter(is_awaited).collect();
        if !awaited.is_empty() && now < self.patient_until {
            return Some(self.patient_until);
        }
        for kind in awaited {
            tracing::error!("cannot read the {}; what they have set stays as it is", kind.plural());
            self.objects.switched_off.push(kind);
        }
        None
    }

    /// Decides on all that is due, and gives when to do so again.
    fn decide(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_>) -> Option<Instant> {
        self.follow_lists(view);
        let paused_until = self.pause.until(view);
        let (collectors, mut around) = self.parts(view);
        collectors.review(&mut around);
        if let Some((_, turn)) = turn.filter(|_| paused_until.is_none()) {
            around.batches.start(turn, around.claims, view);
        }
        for claimed in around.batches.take_claimed(around.claims, view.now.instant) {
            match claimed {
                Claimed::Saved(turn, batch) => around.effects.tasks.push(Task::Call(turn, batch)),
                Claimed::Dropped(ids) => collectors.touch(ids),
                Claimed::Failed(batch, error) => collectors.take_answer(&batch, &Err(error), &mut around),
            }
        }
        collectors.review(&mut around);
        collectors.report(&mut around);

        let next_survey = self.survey(view);
        self.policies.report(&mut self.effects.reports);
        self.effects.lanes.extend(self.batches.lane().filter(|_| paused_until.is_none()));
        earliest([paused_until, next_survey, self.collectors.wake_at(), self.policies.wake_at(), self.syncs.wake_at()])
    }

    fn follow_lists(&mut self, view: &View<'_>) {
        match view.listing.news(&mut self.seen_lists) {
            News::NoList => return,
            News::Items(changed) => self.collectors.listed(changed),
            News::Anything => {
                self.collectors.listed(&[]);
                self.collectors.touch_all(&self.claims);
            }
        }
        self.batches.relax();
        self.unsurveyed.extend(self.objects.layers.keys().cloned());
    }

    /// Brings the statuses of policies and syncs up to date, or says when it will.
    fn survey(&mut self, view: &View<'_>) -> Option<Instant> {
        let now = view.now.instant;
        self.unsurveyed.append(&mut self.collectors.take_disturbed());
        for key in self.policies.overdue(now).into_iter().chain(self.syncs.overdue(now)) {
            self.unsurveyed.insert(key.namespace);
        }
        if self.unsurveyed.is_empty() {
            return None;
        }
        if now < self.next_survey {
            return Some(self.next_survey);
        }
        for namespace in mem::take(&mut self.unsurveyed) {
            let (collectors, around) = self.parts(view);
            let mut survey = Survey::of(&namespace, collectors, &around);
            let Some(layers) = self.objects.layers.get(&namespace) else { continue };
            self.policies.take_survey(&namespace, layers, &mut survey, view.now.wall);
            self.syncs.take_survey(&namespace, layers, &mut survey, &mut self.effects, view.now.wall);
        }
        self.effects.reports.count(Count::Backlog(Self::KIND, self.batches.backlog()));
        self.effects.reports.count(Count::Conflicts(Self::KIND, self.collectors.rivals()));
        self.next_survey = now + SURVEY_PAUSE.max(SURVEY_PAUSE_EACH * self.objects.collectors.len() as u32);
        None
    }

    fn take_warm(&mut self, kind: Kind) {
        self.cold.retain(|cold| *cold != kind);
        if kind != Kind::Collector {
            self.objects.switched_off.retain(|off| *off != kind);
        }
        self.touch_everything();
    }

    fn take_claims(&mut self, outcome: Outcome, now: Instant) {
        let was_open = self.claims.is_open();
        self.collectors.touch(self.claims.finish(outcome, now));
        if !was_open {
            self.touch_everything();
        }
    }

    fn take_object(&mut self, kind: Kind, key: &Key, stored: Option<&Stored>, view: &View<'_>) {
        let is_readable = match kind {
            Kind::RemoteAttributePolicy => self.take_policy(key, stored, view),
            Kind::ExternalAttributeSync => self.take_sync(key, stored, view),
            _ => return self.take_collector(key, stored, view),
        };
        self.has_lost_a_layer |= stored.is_none();
        self.unsurveyed.insert(Arc::clone(&key.namespace));
        let unreadable = &mut self.objects.layers_mut(key).unreadable;
        let entry = (kind, Arc::clone(&key.name));
        let has_changed = if is_readable { unreadable.remove(&entry) } else { unreadable.insert(entry) };
        if has_changed {
            self.touch_namespace(&key.namespace);
        }
    }

    fn take_collector(&mut self, key: &Key, stored: Option<&Stored>, view: &View<'_>) {
        let before = self.objects.collectors.remove(key);
        let after =
            stored.and_then(|stored| CollectorObject::read(key.clone(), stored)).map(CollectorObject::compacted);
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

    /// Says whether the object could be read.
    fn take_policy(&mut self, key: &Key, stored: Option<&Stored>, view: &View<'_>) -> bool {
        let read = stored.map(|stored| PolicyObject::read(key.clone(), stored)).transpose();
        let is_readable = read.is_ok();
        if self.policies.take(key, read.ok().flatten()) {
            self.effects.reports.count(Count::Changed(Kind::RemoteAttributePolicy));
            let policy = self.policies.layer(key);
            let after = policy.as_ref().map(|policy| policy.selector.clone());
            let before = self.objects.layers_mut(key).set_policy(&key.name, policy);
            self.touch_selected(key, [before.map(|before| before.selector.clone()), after], view);
        }
        is_readable
    }

    /// Says whether the object could be read.
    fn take_sync(&mut self, key: &Key, stored: Option<&Stored>, view: &View<'_>) -> bool {
        let read = stored.map(|stored| SyncObject::read(key.clone(), stored)).transpose();
        let is_readable = read.is_ok();
        let before = self.selector_of_sync(key);
        if self.syncs.take(key, read.ok().flatten(), self.objects.layers_mut(key), &mut self.effects) {
            self.effects.reports.count(Count::Changed(Kind::ExternalAttributeSync));
            self.touch_selected(key, [before, self.selector_of_sync(key)], view);
        }
        is_readable
    }

    fn selector_of_sync(&self, key: &Key) -> Option<Selector> {
        Some(self.objects.layers.get(&key.namespace)?.syncs.get(&key.name)?.selector.clone())
    }

    fn take_fetch(&mut self, fetched: Fetched, view: &View<'_>) {
        let key = fetched.key.clone();
        self.unsurveyed.insert(Arc::clone(&key.namespace));
        let Some(records) = self.syncs.take_fetch(fetched, &self.objects, &mut self.effects, view) else { return };
        if let Some(sync) = self.objects.layers_mut(&key).syncs.get_mut(&key.name) {
            sync.records = Some(Arc::new(records));
            sync.is_whole_answer = true;
        }
        self.touch_selected(&key, [self.selector_of_sync(&key), None], view);
    }

    fn touch_everything(&mut self) {
        self.collectors.touch_all(&self.claims);
        self.unsurveyed.extend(self.objects.layers.keys().cloned());
    }

    fn touch_namespace(&mut self, namespace: &Arc<str>) {
        self.collectors.touch(self.objects.collectors_in(namespace).map(|collector| collector.id.clone()));
    }

    /// Touches the Collectors beside `key` that one of the selectors may select.
    fn touch_selected(&mut self, key: &Key, selectors: [Option<Selector>; 2], view: &View<'_>) {
        // All will be touched when the watches have filled.
        if self.cold.iter().any(|kind| !self.objects.switched_off.contains(kind)) {
            return;
        }
        let may_be_selected = |collector: &&CollectorObject| {
            let local = view.listing.items.get(&collector.id).map(|remote| &remote.local_attributes);
            selectors
                .iter()
                .flatten()
                .any(|selector| selector.selects(Subject { id: &collector.id, local }) != Some(false))
        };
        let selected = self.objects.collectors_in(&key.namespace).filter(may_be_selected);
        self.collectors.touch(selected.map(|collector| collector.id.clone()));
    }
}
