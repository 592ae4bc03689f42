//! Starts and ends the process, feeds its watches, and gives it its turns.

use std::{mem, time::Duration};

use fleet_shared::{
    resources::Kind,
    watch::{Change, Key},
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cluster::News,
    process::Process,
    world::{TICK, World},
};
use crate::{
    attributes,
    clock::Now,
    controls::{FREEZE, WAVE},
    fleet::budget::Lane,
    pipelines::Task,
    reconcile::Event,
};

/// About three calls a second.
const TICKS_BETWEEN_TURNS: u32 = 17;
/// Longer than a write and its echo take.
const WAVE_PAUSE: Duration = Duration::from_millis(600);
const WATCHED: [Kind; 6] = [
    Kind::Pipeline,
    Kind::Collector,
    Kind::RemoteAttributePolicy,
    Kind::ExternalAttributeSync,
    Kind::ClusterAttributePolicy,
    Kind::ClusterAttributeSync,
];

#[derive(Clone, Copy)]
enum Action {
    AdvancePipelines(Option<Lane>),
    AdvanceAttributes(Option<Lane>),
    ListPipelines,
    ListCollectors,
    WriteWave,
}

impl Process {
    fn due_actions(&self, now: Now) -> Vec<Action> {
        let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= now.instant);
        let mut actions = Vec::new();
        actions.extend(is_due(self.pipelines.wake_at).then_some(Action::AdvancePipelines(None)));
        actions.extend(is_due(self.attributes.wake_at).then_some(Action::AdvanceAttributes(None)));
        if self.next_turn <= now.instant {
            actions.extend(self.pipelines.lanes.iter().map(|lane| Action::AdvancePipelines(Some(*lane))));
            actions.extend(self.attributes.lanes.iter().map(|lane| Action::AdvanceAttributes(Some(*lane))));
            actions.extend(is_due(self.pipelines.list_due()).then_some(Action::ListPipelines));
            actions.extend(is_due(self.attributes.list_due()).then_some(Action::ListCollectors));
        }
        if self.next_wave_write <= now.instant && self.common.controls.next_write().is_some() {
            actions.push(Action::WriteWave);
        }
        actions
    }

    /// Hands an event about an object to the core that follows its kind.
    pub(super) fn take_news(&mut self, kind: Kind, change: Change, now: Now) {
        match kind {
            Kind::Pipeline => self.pipelines.take(Event::Changed(kind, change), &self.common, now),
            _ => self.attributes.take(Event::Changed(kind, change), &self.common, now),
        }
    }
}

impl World {
    pub(super) fn start(&mut self) {
        self.note("the controller starts");
        if let Some(oracle) = &mut self.losses {
            oracle.see_start();
        }
        self.feed_watches();
        let mut process = Process::new(self.options(), self.setup.limits, self.setup.resync, self.now.instant);
        for (name, map) in [FREEZE, WAVE].into_iter().filter_map(|name| self.cluster.maps.get_key_value(name)) {
            process.common.controls.take(&Key::new("system", name), Some(map));
        }
        self.process = Some(process);
        for ((kind, key), object) in self.cluster.objects.clone() {
            self.watch(kind, change(key, Some(&object)));
        }
        for kind in WATCHED {
            self.watch(kind, Change::Warm);
        }
    }

    pub(super) fn crash(&mut self, down: Duration) {
        if self.process.take().is_some() {
            self.note("the controller dies");
            self.crashes += 1;
            self.at(self.now.instant + down, Self::start);
        }
    }

    pub(super) fn feed_watches(&mut self) {
        for news in mem::take(&mut self.cluster.news) {
            match news {
                _ if self.process.is_none() => {}
                News::Object(kind, key, object) => self.watch(kind, change(key, object.as_ref())),
                News::Map(name, map) if name == FREEZE || name == WAVE => self.watch_control(name, map),
                News::Map(..) => {}
            }
        }
    }

    /// Each watch keeps its order, but may overtake another.
    fn next_delivery(&mut self, watch: Option<Kind>) -> Instant {
        let earliest = self.now.instant + self.delay();
        let caught_up = self.watches.entry(watch).or_insert(earliest);
        *caught_up = earliest.max(*caught_up);
        *caught_up
    }

    fn watch(&mut self, kind: Kind, change: Change) {
        if self.setup.missing_kind != Some(kind) {
            let moment = self.next_delivery(Some(kind));
            self.tell(moment, move |world| world.process.as_mut().unwrap().take_news(kind, change, world.now));
        }
    }

    fn watch_control(&mut self, name: String, map: Option<Value>) {
        let moment = self.next_delivery(None);
        self.tell(moment, move |world| {
            let process = world.process.as_mut().unwrap();
            process.common.controls.take(&Key::new("system", &name), map.as_ref());
            process.wake_both(world.now.instant);
        });
    }

    /// A message from one core to the other. They keep their order, and take a moment.
    pub(super) fn pass_on(&mut self, take: impl FnOnce(&mut Process, Now) + 'static) {
        self.tell(self.now.instant + TICK * 5, |world| take(world.process.as_mut().unwrap(), world.now));
    }

    /// Does one of the things that are due, any of which a real scheduler could pick.
    pub(super) fn let_process_act(&mut self) {
        let now = self.now;
        let process = self.process.as_mut().unwrap();
        let action = self.random.choice(process.due_actions(now)).unwrap();
        if !matches!(action, Action::AdvancePipelines(None) | Action::AdvanceAttributes(None) | Action::WriteWave) {
            process.next_turn = now.instant + TICK * TICKS_BETWEEN_TURNS;
        }
        match action {
            Action::AdvancePipelines(turn) => {
                let (effects, has_moved) = process.pipelines.advance(turn, &mut process.common, now);
                process.show_pipelines(now);
                self.report(effects.reports, has_moved);
                for task in effects.tasks {
                    match task {
                        Task::Call(_, call) => self.call(*call),
                        Task::Readers(readers) => self.pass_on(|process, now| {
                            process.attributes.take(
                                Event::Done(attributes::Done::Readers(readers)),
                                &process.common,
                                now,
                            );
                        }),
                        Task::Health(_, filter, token) => self.read_health(filter, token),
                        Task::CountLosses(_, scan) => self.exchange(
                            move |world| world.scan(scan),
                            |process, scan, now| {
                                process.pipelines.take(
                                    Event::Done(crate::pipelines::Done::Losses(scan)),
                                    &process.common,
                                    now,
                                )
                            },
                        ),
                        Task::Rollout(task) => self.perform_for_rollout(task),
                    }
                }
            }
            Action::AdvanceAttributes(turn) => {
                let (effects, has_moved) = process.attributes.advance(turn, &mut process.common, now);
                self.report(effects.reports, has_moved);
                for task in effects.tasks {
                    self.perform(task);
                }
            }
            Action::ListPipelines => {
                process.pipelines.is_listing = true;
                self.exchange(
                    |world| world.fleet.list_pipelines(world.now),
                    move |process, answer, end| process.pipelines.take_list(answer, now.instant, &process.common, end),
                );
            }
            Action::ListCollectors => {
                process.attributes.is_listing = true;
                self.exchange(
                    |world| world.fleet.list_collectors(world.now),
                    move |process, answer, end| process.attributes.take_list(answer, now.instant, &process.common, end),
                );
            }
            Action::WriteWave => {
                process.next_wave_write = now.instant + WAVE_PAUSE;
                let write = process.common.controls.next_write().unwrap();
                self.write_wave(write);
            }
        }
    }
}

fn change(key: Key, object: Option<&Value>) -> Change {
    match object {
        Some(object) => Change::Applied(key, serde_json::from_str(&object.to_string()).unwrap()),
        None => Change::Removed(key),
    }
}
