//! The programs behind the collectors, and version 2 of Fleet's API, which tells of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use super::steps::{BAD, MUTE};
use crate::{
    fleet::{Filter, Health, Load, Page, RemoteCollector, RemotePipeline},
    simulation::{
        fleet::{BadLists, Stack},
        world::World,
    },
};

const POLL_EVERY: Duration = Duration::from_secs(4);
/// Small, so that there are several pages.
const PAGE: usize = 16;
/// Fleet's clock is not ours.
const CLOCK_OFFSET: SignedDuration = SignedDuration::from_hours(-3);

#[derive(Default)]
struct Agent {
    last_seen: Option<Timestamp>,
    reported: Load,
    /// How loading what it fetched last has gone. It says so at its next poll.
    outcome: Load,
}

#[derive(Default)]
pub(in crate::simulation) struct Agents {
    all: BTreeMap<String, Agent>,
    pub(super) silent: BTreeSet<String>,
    pub(super) lacks_v2: bool,
    pub(super) prometheus_is_down: bool,
    pub(in crate::simulation) bad_lists: BadLists,
    /// The rest of each list that is being paged through, by its token.
    rests: BTreeMap<String, Vec<Health>>,
    tokens: usize,
}

/// Knows just the matchers that stories and rollouts write.
pub(super) fn satisfies(collector: &RemoteCollector, matcher: &str) -> bool {
    let (name, value) = matcher.split_once('=').unwrap();
    let has = |name: &str| collector.remote_attributes.get(name).or(collector.local_attributes.get(name));
    let value = value.trim_matches('"');
    match name.strip_suffix('!') {
        Some(name) => has(name).is_none_or(|found| **found != *value),
        None => has(name).is_some_and(|found| value == "~.+" || **found == *value),
    }
}

pub(super) fn is_served(pipeline: &RemotePipeline, collector: &RemoteCollector) -> bool {
    let is_on = pipeline.enabled && collector.enabled != Some(false) && !pipeline.matchers.is_empty();
    is_on && pipeline.matchers.iter().all(|matcher| satisfies(collector, matcher))
}

impl Agents {
    pub(in crate::simulation) fn heal(&mut self) {
        self.silent.clear();
        self.lacks_v2 = false;
        self.prometheus_is_down = false;
        self.bad_lists.heal();
    }

    /// Whether it is polling, and has loaded its configuration.
    pub(super) fn is_well(&self, id: &str) -> bool {
        self.all.get(id).is_some_and(|agent| agent.reported == Load::Applied && agent.outcome == Load::Applied)
    }

    fn poll(&mut self, stack: &Stack, now: Timestamp) {
        let with = |version| {
            Vec::from_iter(stack.pipelines.values().filter(|pipeline| pipeline.contents.starts_with(version)))
        };
        let (bad, mute) = (with(BAD), with(MUTE));
        for (id, collector) in &stack.collectors {
            let gets = |pipelines: &[&RemotePipeline]| pipelines.iter().any(|pipeline| is_served(pipeline, collector));
            let agent = self.all.entry(id.clone()).or_default();
            let is_hanging = agent.last_seen.is_some() && agent.outcome == Load::Unknown && gets(&mute);
            if is_hanging || self.silent.contains(id) || collector.marked_inactive_at.is_some() {
                continue;
            }
            agent.last_seen = Some(now + CLOCK_OFFSET);
            agent.reported = agent.outcome.clone();
            agent.outcome = match () {
                () if gets(&mute) => Load::Unknown,
                () if gets(&bad) => Load::Failed("7:3: no".into()),
                () => Load::Applied,
            };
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
        let mut collectors = listed.collectors.clone();
        collectors.retain(|_, collector| matchers.iter().all(|matcher| satisfies(collector, matcher)));
        let health = |collector: RemoteCollector| {
            let agent = self.all.get(&*collector.id);
            let load = agent.map(|agent| agent.reported.clone()).unwrap_or_default();
            Health {
                is_healthy: load == Load::Applied,
                last_seen: agent.and_then(|agent| agent.last_seen),
                load,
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
