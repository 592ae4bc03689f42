//! The programs behind the collectors, and version 2 of Fleet's API, which tells of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    reading::{Reading, is_served, satisfies},
    specs::{BAD, LATE, MUTE, PICKY, ROLLED},
};
use crate::{
    fleet::{Filter, Health, Load, Page, RemoteCollector},
    interned::{Attributes, Text},
    simulation::{
        fleet::{BadLists, CLOCK_OFFSET, Stack},
        world::World,
    },
};

const POLL_EVERY: Duration = Duration::from_secs(4);
/// Small, so that there are several pages.
const PAGE: usize = 16;

#[derive(Default)]
struct Agent {
    last_seen: Option<Timestamp>,
    reported: Load,
    /// How loading what it fetched last has gone. It says so at its next poll.
    outcome: Load,
    is_hanging: bool,
    /// It loads only what differs from this: the pipelines, and the attributes that are passed to them.
    fetched: (Vec<(Text, Text)>, Attributes),
    /// The names of the pipelines that it runs. After a failed load it keeps those that it had.
    running: Vec<String>,
    /// The names that were new in a load that failed. Alloy cannot load them again until it restarts.
    burnt: BTreeSet<String>,
}

#[derive(Default)]
pub(in crate::simulation) struct Agents {
    all: BTreeMap<String, Agent>,
    pub(super) silent: BTreeSet<String>,
    /// Those that poll, and never say how loading went.
    pub(super) never_reporting: BTreeSet<String>,
    /// Those that Fleet calls unhealthy while they are canaries, as when they crash in a loop.
    pub(super) crashing: BTreeSet<String>,
    /// How many more polls of every collector go wrong, and whether that shows as a load that has failed.
    pub(super) bad_polls: Option<(u32, Load)>,
    pub(super) lacks_v2: bool,
    pub(super) lacks_injection: bool,
    pub(super) prometheus_is_down: bool,
    pub(in crate::simulation) bad_lists: BadLists,
    /// The rest of each list that is being paged through, by its token.
    rests: BTreeMap<String, Vec<Health>>,
    tokens: usize,
}

impl Agent {
    fn load(&mut self, served: &[&Reading<'_>], collector: &RemoteCollector, is_injected: bool) {
        let texts = served.iter().map(|one| (one.pipeline.id.clone(), one.pipeline.contents.clone()));
        let reads_attributes = served.iter().any(|one| one.has_picks && is_injected);
        let fetched = (
            texts.collect(),
            if reads_attributes { collector.remote_attributes.clone() } else { Attributes::default() },
        );
        if fetched == self.fetched && self.outcome != Load::Unknown {
            return;
        }
        self.fetched = fetched;
        let builds =
            |version| served.iter().any(|one| one.built_on(collector, is_injected).any(|built| built == version));
        let runs = |version| served.iter().any(|one| one.running_on(collector, is_injected) == Some(version));
        let names = served.iter().map(|one| &one.pipeline.name);
        let error = match () {
            () if builds(BAD) || runs(LATE) || (builds(PICKY) && satisfies(collector, "os=windows")) => Some("7:3: no"),
            () if names.clone().any(|name| self.burnt.contains(name)) => Some("9:1: a loader exists already exists"),
            () if !is_injected && served.iter().any(|one| one.has_probe) => {
                Some("8:9: field \"mark_is_injected\" does not exist")
            }
            () => None,
        };
        self.is_hanging = builds(MUTE);
        self.outcome = error.map_or(Load::Applied, |error| Load::Failed(error.into()));
        if error.is_some() {
            let of_alloy = names.filter(|name| name.starts_with(ROLLED[0]));
            self.burnt.extend(of_alloy.filter(|name| !self.running.contains(name)).cloned());
        } else if !names.clone().eq(&self.running) {
            self.running = names.cloned().collect();
        }
    }
}

impl Agents {
    pub(in crate::simulation) fn heal(&mut self) {
        self.silent.clear();
        self.bad_polls = None;
        self.lacks_v2 = false;
        self.prometheus_is_down = false;
        self.bad_lists.heal();
    }

    /// Whether it is polling, and has loaded its configuration.
    pub(super) fn is_well(&self, id: &str) -> bool {
        let is_well =
            |agent: &Agent| agent.reported == Load::Applied && agent.outcome == Load::Applied && !agent.is_hanging;
        self.all.get(id).is_some_and(is_well)
    }

    fn poll(&mut self, stack: &Stack, now: Timestamp) {
        let readings: Vec<Reading<'_>> =
            ROLLED.iter().flat_map(|name| Reading::all_of(name, stack.pipelines.values())).collect();
        let bad_poll = self.bad_polls.take().map(|(left, load)| {
            self.bad_polls = (left > 1).then(|| (left - 1, load.clone()));
            load
        });
        for (id, collector) in &stack.collectors {
            if self.silent.contains(id) || collector.marked_inactive_at.is_some() {
                continue;
            }
            let served: Vec<&Reading<'_>> = readings.iter().filter(|one| is_served(one.pipeline, collector)).collect();
            let agent = self.all.entry(id.clone()).or_default();
            let was_hanging = agent.is_hanging;
            let outcome = agent.outcome.clone();
            if bad_poll.is_none() {
                agent.load(&served, collector, !self.lacks_injection);
            }
            if !(was_hanging && agent.is_hanging) {
                agent.last_seen = Some(now + CLOCK_OFFSET);
                agent.reported =
                    if self.never_reporting.contains(id) { Load::Unknown } else { bad_poll.clone().unwrap_or(outcome) };
            }
        }
    }

    /// The page with this token, of the collectors that a list shows.
    pub(super) fn page(&mut self, listed: &Stack, filter: &Filter, token: &str) -> Page {
        let mut collectors = self.rests.remove(token).unwrap_or_else(|| self.list(listed, filter));
        let mut next = None;
        if collectors.len() > PAGE {
            self.tokens += 1;
            next = Some(self.tokens.to_string());
            self.rests.insert(self.tokens.to_string(), collectors.split_off(PAGE));
        }
        Page { collectors, next }
    }

    fn list(&mut self, listed: &Stack, filter: &Filter) -> Vec<Health> {
        let Filter::Matching(matchers) = filter else { unreachable!("rollouts read by matchers") };
        let matching =
            listed.collectors.iter().filter(|(_, one)| matchers.iter().all(|matcher| satisfies(one, matcher)));
        let collectors = matching.map(|(id, collector)| (id.clone(), collector.clone())).collect();
        let health = |collector: RemoteCollector| {
            let agent = self.all.get(&*collector.id);
            let is_canary = || collector.remote_attributes.iter().any(|(_, value)| value.starts_with("canary"));
            Health {
                is_unwell: self.crashing.contains(&*collector.id) && is_canary(),
                last_seen: agent.and_then(|agent| agent.last_seen),
                load: agent.map(|agent| agent.reported.clone()).unwrap_or_default(),
                collector,
            }
        };
        self.bad_lists.serve(&collectors).into_iter().map(health).collect()
    }
}

impl World {
    pub(super) fn keep_polling(&mut self) {
        self.agents.poll(self.fleet.stack(), self.now.wall);
        self.at(self.now.instant + POLL_EVERY, Self::keep_polling);
    }
}
