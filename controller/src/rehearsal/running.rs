//! Gives the cores their events, turns and lists, and carries out what they ask for.

use std::{collections::BTreeMap, mem, time::Duration};

use fleet_shared::{
    resources::{ExternalAttributeSyncSpec, Kind},
    watch::{Change, Key},
};

use super::{ClusterCopy, FleetCopy};
use crate::{
    attributes::{self, Account, Attributes},
    claims::{Errand, Outcome},
    clock::{Now, earliest},
    cluster::{Reports, maps},
    controls::{self, BrakeFlags, HeldChange, LossLimit},
    fleet::{RemoteCollector, Scan, budget::Lane},
    interned::Text,
    pipelines::{self, Answered, Call, Pipelines, RolloutDone, RolloutTask, object::PipelineObject},
    reconcile::{Common, Core, Event, Stepper},
    settings::Options,
    sources::{Fetched, Harvest},
};

const RESYNC: Duration = Duration::from_secs(60);
/// Two lists settle what is absent, and no core waits for longer than a minute before that.
const REST: Duration = Duration::from_secs(190);
/// Far more than any object or collector takes. It only keeps a fault in a core from hanging a command.
const STEPS_EACH: usize = 1000;
pub(crate) const NO_BRAKE: BrakeFlags =
    BrakeFlags { max_pipeline_deletions: 0, max_collector_deletions: 0, loss: LossLimit::OFF };

/// All that a controller would find at its start.
pub(crate) struct Scene {
    pub(crate) options: Options,
    /// The kinds that it reconciles.
    pub(crate) kinds: Vec<Kind>,
    pub(crate) brake: BrakeFlags,
    /// Where the brake's ConfigMap is.
    pub(crate) namespace: String,
    pub(crate) cluster: ClusterCopy,
    /// The pages of claims.
    pub(crate) claims: Vec<maps::Stored>,
    pub(crate) fleet: FleetCopy,
}

pub(crate) struct Rehearsal {
    pub(crate) cluster: ClusterCopy,
    pub(crate) fleet: FleetCopy,
    pipelines: Stepper<Pipelines>,
    attributes: Stepper<Attributes>,
    common: Common,
    now: Now,
    claims: Vec<maps::Stored>,
    /// Each sync's spec, and whether a fetch for it is wanted or has been made.
    syncs: BTreeMap<Key, (ExternalAttributeSyncSpec, Fetch)>,
    /// When a core last changed anything.
    stirred: Now,
    /// Whether the attributes' core knows the pipelines as they are.
    has_shown_pipelines: bool,
    /// When losses were last counted, and how many calls had been made by then.
    last_count: Option<(Now, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fetch {
    NotWanted,
    Wanted,
    HandedOut,
}

impl Rehearsal {
    /// Lets the cores look at everything once. They make no call yet.
    pub(crate) fn start(Scene { options, kinds, brake, namespace, mut cluster, claims, fleet }: Scene) -> Self {
        let now = Now::read();
        let switched_off: Vec<Kind> = Kind::WITH_ATTRIBUTES.into_iter().filter(|kind| !kinds.contains(kind)).collect();
        let has_attributes = switched_off.len() < Kind::WITH_ATTRIBUTES.len();
        let controls =
            controls::State::new(&namespace, brake, controls::braked_kinds(|kind| kinds.contains(&kind)), now.instant);
        cluster.leave_rollouts_out();
        let pipelines = Pipelines::new(pipelines::Settings { has_attributes, ..Default::default() });
        let attributes = Attributes::new(switched_off, usize::MAX, now.instant).for_rehearsal();
        let mut rehearsal = Self {
            cluster,
            fleet,
            pipelines: Stepper::new(pipelines, now.instant),
            attributes: Stepper::new(attributes, now.instant),
            common: Common { options, resync: RESYNC, controls },
            now,
            claims,
            syncs: BTreeMap::new(),
            stirred: now,
            has_shown_pipelines: false,
            last_count: None,
        };

        let watched = rehearsal.attributes.core().watched();
        for kind in watched.into_iter().chain(kinds.into_iter().filter(|kind| *kind == Kind::Pipeline)) {
            let keys: Vec<Key> = rehearsal.cluster.of_kind(kind).map(|(key, _)| key.clone()).collect();
            for key in keys {
                if let Some(stored) = rehearsal.cluster.get(kind, &key).cloned() {
                    rehearsal.tell(kind, Change::Applied(key, stored));
                }
            }
            rehearsal.tell(kind, Change::Warm);
        }
        // A core doubts a list that is empty until a later one agrees.
        rehearsal.list();
        rehearsal.now = now.after(Duration::from_millis(1));
        rehearsal.list();
        rehearsal.attributes.wake_at = Some(now.instant);
        // The first reads the claims, and the second settles who owns what.
        rehearsal.advance_attributes(None);
        rehearsal.advance_attributes(None);
        rehearsal
    }

    /// What the attributes' core knows of a collector.
    pub(crate) fn account(&self, collector: &RemoteCollector) -> Account {
        self.attributes.core().account(collector)
    }

    /// The changes that wait for a person's approval.
    pub(crate) fn held_changes(&self) -> Vec<HeldChange> {
        self.pipelines.core().held_changes().cloned().chain(self.attributes.core().held_changes()).collect()
    }

    /// Why deletions wait for a person's decision, if any do.
    pub(crate) fn held_wave(&self) -> Option<String> {
        self.common.controls.held_wave()
    }

    /// The pipelines that approved changes of attributes take from collectors.
    pub(crate) fn approved_losses(&self) -> impl Iterator<Item = &Text> {
        self.attributes.core().approved_losses()
    }

    /// Goes on as if a person approved all that waits.
    pub(crate) fn release_brake(&mut self) {
        self.common.controls.set_limits(NO_BRAKE);
        self.wake_both();
        self.stirred = self.now;
    }

    fn wake_both(&mut self) {
        self.pipelines.wake_at = Some(self.now.instant);
        self.attributes.wake_at = Some(self.now.instant);
    }

    /// The syncs whose sources the controller would ask now. Each is given once.
    pub(crate) fn take_fetches(&mut self) -> Vec<(Key, ExternalAttributeSyncSpec)> {
        let mut fetches = Vec::new();
        for (key, (spec, fetch)) in self.syncs.iter_mut().filter(|(_, (_, fetch))| *fetch == Fetch::Wanted) {
            *fetch = Fetch::HandedOut;
            fetches.push((key.clone(), spec.clone()));
        }
        fetches
    }

    pub(crate) fn take_harvest(&mut self, key: Key, harvest: Harvest) {
        let at = self.now.wall;
        let fetched =
            Fetched { key, poller: 0, at, scheduled: true, secret_version: String::new(), harvest: Ok(harvest) };
        self.complete(attributes::Done::Fetched(fetched));
        self.stirred = self.now;
    }

    /// Goes on until the cores are at rest, or want a fetch. Says whether they have got that far.
    pub(crate) fn run(&mut self) -> bool {
        let size = self.cluster.all().count() + self.fleet.collectors.len() + self.fleet.pipelines.len();
        (0..STEPS_EACH * (size + 1)).any(|_| !self.step())
    }

    pub(crate) fn wants_fetch(&self) -> bool {
        self.syncs.values().any(|(_, fetch)| *fetch == Fetch::Wanted)
    }

    /// Does one thing, and says whether there was any. Calls come last, so that each is as large as it can be.
    fn step(&mut self) -> bool {
        let now = self.now.instant;
        if self.attributes.wake_at.is_some_and(|moment| moment <= now) {
            self.advance_attributes(None);
        } else if self.pipelines.wake_at.is_some_and(|moment| moment <= now) {
            self.advance_pipelines(None);
        } else if self.wants_fetch() {
            return false;
        } else if let Some(lane) = self.pipelines.lanes.first() {
            self.advance_pipelines(Some(*lane));
        } else if !self.has_shown_pipelines {
            self.show_pipelines();
        } else if let Some(lane) = self.attributes.lanes.first() {
            self.advance_attributes(Some(*lane));
        } else {
            return self.pass_time();
        }
        true
    }

    fn pass_time(&mut self) -> bool {
        let next_list = earliest([self.pipelines.list_due(), self.attributes.list_due()]);
        let next = earliest([next_list, self.pipelines.wake_at, self.attributes.wake_at]);
        let Some(next) = next.filter(|next| *next <= self.stirred.instant + REST) else { return false };
        self.now = self.now.after(next.saturating_duration_since(self.now.instant));
        if next_list == Some(next) {
            self.list();
        }
        true
    }

    fn list(&mut self) {
        let pipelines = self.fleet.pipelines.values().cloned().collect();
        self.pipelines.take_list(Ok(pipelines), self.now.instant, &self.common, self.now);
        let collectors = self.fleet.collectors.values().cloned().collect();
        self.attributes.take_list(Ok(collectors), self.now.instant, &self.common, self.now);
        self.show_pipelines();
    }

    fn show_pipelines(&mut self) {
        self.has_shown_pipelines = true;
        self.complete(attributes::Done::Pipelines(self.pipelines.listing().copy()));
    }

    fn advance_pipelines(&mut self, turn: Option<Lane>) {
        let (effects, have_controls_moved) = self.pipelines.advance(turn, &mut self.common, self.now);
        for task in effects.tasks {
            let done = match task {
                pipelines::Task::Call(_, call) => pipelines::Done::Call(Box::new(self.call(*call))),
                pipelines::Task::Rollout(RolloutTask::Load) => {
                    pipelines::Done::Rollout(RolloutDone::Loaded(Ok(Vec::new())))
                }
                // A held edit is counted again at each resync, which tells nothing new unless a call was made.
                pipelines::Task::CountLosses(..) if self.is_counted() => continue,
                pipelines::Task::CountLosses(_, mut scan) => {
                    self.last_count = Some((self.now, self.fleet.calls));
                    for collector in self.fleet.collectors.values() {
                        scan.see(collector);
                    }
                    pipelines::Done::Losses(Ok(scan))
                }
                pipelines::Task::Rollout(_) | pipelines::Task::Health(..) => continue,
                pipelines::Task::Readers(readers) => {
                    self.complete(attributes::Done::Readers(readers));
                    continue;
                }
            };
            self.pipelines.take(Event::Done(done), &self.common, self.now);
        }
        self.report(effects.reports, have_controls_moved);
    }

    fn is_counted(&self) -> bool {
        self.last_count.is_some_and(|(at, calls)| self.now.instant >= at.instant + RESYNC && calls == self.fleet.calls)
    }

    fn call(&mut self, mut call: Call) -> Answered {
        let key = &call.object.key;
        let stored = self.cluster.get(Kind::Pipeline, key).filter(|_| call.lacks_contents);
        if let Some(object) = stored.and_then(|stored| PipelineObject::read(key.clone(), stored)) {
            call.request.set_contents(object.wanted.contents);
        }
        self.stirred = self.now;
        self.has_shown_pipelines = false;
        Answered { answer: self.fleet.call(&call), call }
    }

    fn advance_attributes(&mut self, turn: Option<Lane>) {
        use attributes::{Done, Task};

        let (effects, have_controls_moved) = self.attributes.advance(turn, &mut self.common, self.now);
        for task in effects.tasks {
            match task {
                Task::Call(_, batch) => {
                    let found = self.fleet.send(&batch);
                    self.complete(Done::Call(batch, Ok(found)));
                    self.stirred = self.now;
                }
                Task::Claims(Errand::Load) => {
                    let pages = mem::take(&mut self.claims);
                    self.complete(Done::Claims(Outcome::Loaded { pages, journal: Vec::new() }));
                }
                Task::Poll { key, spec, resume, .. } => {
                    self.syncs.insert(key, (*spec, if resume.is_some() { Fetch::NotWanted } else { Fetch::Wanted }));
                }
                Task::Recall(key) => {
                    if let Some((_, fetch @ Fetch::NotWanted)) = self.syncs.get_mut(&key) {
                        *fetch = Fetch::Wanted;
                    }
                }
                Task::StopPolling(key) => _ = self.syncs.remove(&key),
                Task::Consent(consent) => {
                    self.pipelines.take(Event::Done(pipelines::Done::Consent(consent)), &self.common, self.now);
                }
                Task::ListPipelines => self.pipelines.timer.ask(self.now.instant),
                Task::Claims(_) | Task::FollowNewcomers(_) => {}
            }
        }
        self.report(effects.reports, have_controls_moved);
    }

    fn complete(&mut self, done: attributes::Done) {
        self.attributes.take(Event::Done(done), &self.common, self.now);
    }

    fn tell(&mut self, kind: Kind, change: Change) {
        match kind {
            Kind::Pipeline => self.pipelines.take(Event::Changed(kind, change), &self.common, self.now),
            _ => self.attributes.take(Event::Changed(kind, change), &self.common, self.now),
        }
    }

    fn report(&mut self, reports: Reports, have_controls_moved: bool) {
        for (kind, meta, write) in reports.writes {
            let change = self.cluster.write(kind, &meta.key, write);
            match kind {
                Kind::Pipeline => self.pipelines.take(Event::Written(kind, meta.key), &self.common, self.now),
                _ => self.attributes.take(Event::Written(kind, meta.key), &self.common, self.now),
            }
            if let Some(change) = change {
                self.tell(kind, change);
                self.stirred = self.now;
            }
        }
        if have_controls_moved {
            self.wake_both();
        }
    }
}
