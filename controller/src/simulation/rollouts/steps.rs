//! What people and collectors do about rollouts.

use std::time::Duration;

use fastrand::Rng;
use fleet_shared::resources::Kind;
use serde_json::{Value, json};

use super::{
    oracle::Tracked,
    specs::{ALL_AT_ONCE, BAD, BY_SYSTEM, LATE, LOSSY, MUTE, PICKY, ROLLED, Rolled, TWO_STEPS},
};
use crate::{
    fleet::{Load, RemoteCollector, RemotePipeline},
    interned::Text,
    simulation::{
        step::{self, Name, REFUSED, Step},
        story::pick,
        world::World,
    },
};

/// Beside the five collectors that every story has.
const MORE_COLLECTORS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum RolloutStep {
    Apply(Name, Rolled),
    /// Sets `enabled`, and leaves the rest.
    Switch(Name, bool),
    /// Sets `paused` for so many seconds.
    Pause(Name, u64),
    Delete(Name),
    /// Sets the annotation `rollout-` and this word, for the present generation.
    Decide(Name, Name),
    /// A canary, or else any collector, shuts down, and a new one starts.
    Churn,
    /// Fleet forgets one.
    Vanish,
    Silence,
    /// Fleet refuses so many polls of every collector.
    RefusePolls(u32),
    /// Every collector reports one failed load, for no fault of its configuration.
    Hiccup,
    /// One more collector starts, which never says how loading went.
    OldCollector,
    /// Fleet passes no remote attributes to pipelines. It does not change that later, so this has to be the first step.
    NoInjection,
    NoV2,
    PrometheusDown,
    /// Someone switches its trial or its canary pipeline off in Fleet, or deletes it.
    DisableCompanion(Name),
    RemoveCompanion(Name),
    /// The record's ConfigMap is deleted, and the controller restarts.
    LoseRecord(Name),
}

pub(in crate::simulation) fn theme(random: &mut Rng) -> Vec<Step> {
    use RolloutStep::*;
    let name = pick(random, &[ROLLED[0], ROLLED[0], ROLLED[1]]);
    let spec = Rolled {
        version: pick(random, &["v1", "v1", "v1", "v2", "v2", "v2", "v3", BAD, PICKY, LATE, MUTE, LOSSY, REFUSED]),
        is_in_a_block: random.bool(),
        has_journal: random.u8(..5) == 0,
        matcher: pick(random, &["env=prod", "env=prod", "env=prod", "env=~.+", "env=test"]),
        is_off: random.u8(..10) == 0,
        is_paused: false,
        orphans: random.u8(..6) == 0,
        steps: pick(random, &[TWO_STEPS, TWO_STEPS, BY_SYSTEM, BY_SYSTEM, ALL_AT_ONCE, &[]]),
        needs_approval: random.u8(..3) == 0,
        has_check: random.bool(),
        max_failed_percent: pick(random, &[0, 0, 10, 34]),
    };
    let refuse_polls = RefusePolls(random.u32(1..4));
    let step = match random.u8(..24) {
        0..9 => Step::Rollout(Apply(name, spec)),
        9 => Step::Rollout(Switch(name, random.bool())),
        10 => Step::Rollout(Pause(name, random.u64(1..120))),
        11 => Step::Rollout(Delete(name)),
        12..16 => Step::Rollout(Decide(name, pick(random, &["approve", "promote", "abort", "retry"]))),
        16..19 => Step::Rollout(pick(random, &[Churn, Churn, Vanish, Silence, NoV2, PrometheusDown])),
        19..22 => Step::Rollout(pick(random, &[refuse_polls, Hiccup, OldCollector, NoInjection])),
        22 => Step::Rollout(pick(random, &[DisableCompanion(name), RemoveCompanion(name), LoseRecord(name)])),
        _ => pick(random, &[Step::EditPipeline(name), Step::RemovePipeline(name)]),
    };
    // The next step then falls among the first writes, or in any later part of a rollout.
    let wait = pick(random, &[0, 3000, 40_000, 150_000, 400_000]);
    vec![step, Step::Wait(random.u64(..=wait))]
}

impl World {
    pub(in crate::simulation) fn take_rollout_step(&mut self, step: RolloutStep) {
        if self.oracle.objects.is_empty() {
            self.agents.lacks_injection = step == RolloutStep::NoInjection;
            self.start_collectors();
        }
        self.ledger.has_cause = true;
        match step {
            RolloutStep::Apply(name, spec) => self.apply_rolled(name, spec),
            RolloutStep::Switch(name, is_on) => {
                if let Some(spec) = self.oracle.objects[name].spec() {
                    self.apply_rolled(name, Rolled { is_off: !is_on, ..spec });
                }
            }
            RolloutStep::Pause(name, seconds) => {
                self.set_paused(name, true);
                self.at(self.now.instant + Duration::from_secs(seconds), move |world| world.set_paused(name, false));
            }
            RolloutStep::Delete(name) => {
                self.cluster.delete(Kind::Pipeline, &step::key(name), self.now.wall);
                self.oracle.tracked(name).see_deletion();
            }
            RolloutStep::Decide(name, decision) => self.decide_on(name, decision),
            RolloutStep::Churn | RolloutStep::Vanish | RolloutStep::Silence => self.lose_collector(step),
            RolloutStep::RefusePolls(polls) => self.agents.bad_polls = Some((polls, Load::PollFailed)),
            RolloutStep::Hiccup => {
                self.agents.bad_polls = Some((1, Load::Failed("1:1: out of file descriptors".into())));
                self.pass(Duration::from_secs(30));
            }
            RolloutStep::OldCollector => {
                let id = self.start_collector("prod", "linux");
                self.agents.never_reporting.insert(id);
            }
            RolloutStep::NoInjection => {}
            RolloutStep::NoV2 => self.agents.lacks_v2 = true,
            RolloutStep::PrometheusDown => self.agents.prometheus_is_down = true,
            RolloutStep::DisableCompanion(name) | RolloutStep::RemoveCompanion(name) => {
                let prefix = format!("{name}_");
                let pipelines = &mut self.fleet.change(self.now).pipelines;
                let companions: Vec<_> = pipelines.extract_if(.., |other, _| other.starts_with(&prefix)).collect();
                for (_, companion) in companions.into_iter().filter(|_| step == RolloutStep::DisableCompanion(name)) {
                    self.fleet.put(RemotePipeline { enabled: false, ..companion }, self.now);
                }
                self.ledger.needs_list = true;
                self.oracle.touch(name);
            }
            RolloutStep::LoseRecord(name) => {
                self.crash(Duration::from_secs(1));
                if let Some(map) = self.record_of(name) {
                    self.cluster.delete_map(&map);
                    self.oracle.tracked(name).has_lost_its_record = true;
                }
            }
        }
    }

    fn start_collectors(&mut self) {
        self.oracle.objects = ROLLED.into_iter().map(|name| (name, Tracked::new(name))).collect();
        for number in 0..MORE_COLLECTORS {
            let system = if number % 5 == 0 { "windows" } else { "linux" };
            self.start_collector(if number < 4 { "test" } else { "prod" }, system);
        }
        self.keep_polling();
    }

    fn start_collector(&mut self, env: &str, system: &str) -> String {
        self.oracle.started += 1;
        self.ledger.has_newcomers = true;
        let id = format!("p{:02}", self.oracle.started);
        let local_attributes = [("env", env), ("os", system)]
            .into_iter()
            .map(|(key, value)| (Text::from(key), Text::from(value)))
            .collect();
        let collector = RemoteCollector { id: id.as_str().into(), local_attributes, ..Default::default() };
        self.fleet.change(self.now).collectors.insert(id.clone(), collector);
        self.oracle.follow(self.fleet.stack());
        id
    }

    fn lose_collector(&mut self, how: RolloutStep) {
        let running = self
            .fleet
            .stack()
            .collectors
            .values()
            .filter(|collector| collector.id.starts_with('p') && collector.marked_inactive_at.is_none());
        let Some(victim) = running.min_by_key(|collector| collector.remote_attributes.is_empty()).cloned() else {
            return;
        };
        self.oracle.is_troubled = true;
        if how == RolloutStep::Silence {
            self.agents.silent.insert(victim.id.to_string());
            return;
        }
        if how == RolloutStep::Vanish {
            self.ledger.account(&victim.id).ours.clear();
        }
        let collectors = &mut self.fleet.change(self.now).collectors;
        match how {
            RolloutStep::Vanish => collectors.remove(&*victim.id),
            _ => collectors.insert(
                victim.id.to_string(),
                RemoteCollector { marked_inactive_at: Some(Box::new(self.now.wall)), ..victim.clone() },
            ),
        };
        self.start_collector(victim.effective("env"), victim.effective("os"));
    }

    fn set_paused(&mut self, name: Name, is_paused: bool) {
        if let Some(spec) = self.oracle.objects[name].spec() {
            self.apply_rolled(name, Rolled { is_paused, ..spec });
        }
    }

    fn apply_rolled(&mut self, name: Name, spec: Rolled) {
        let key = step::key(name);
        let stored = self.cluster.get(Kind::Pipeline, &key);
        let tracked = self.oracle.tracked(name);
        if stored.is_some() && (tracked.is_deleted || tracked.spec() == Some(spec)) {
            return;
        }
        tracked.see_edit(spec, stored.is_none());
        let uid = format!("{name}-{}", self.trace.len());
        self.cluster.apply_json(Kind::Pipeline, &key, &uid, [json!({}), spec.to_json(name)], self.now.wall);
        self.oracle.is_troubled |= [BAD, PICKY, LATE, MUTE].contains(&spec.version);
    }

    pub(super) fn decide_on(&mut self, name: Name, decision: Name) {
        let key = step::key(name);
        let Some(mut object) = self.cluster.get(Kind::Pipeline, &key).cloned() else { return };
        let step = if decision == "approve" { "/1" } else { "" };
        let value = format!("{}{step}/{}", object["metadata"]["generation"], self.trace.len());
        object["metadata"]["annotations"][format!("fleetmanagement.grafana.com/rollout-{decision}")] = json!(value);
        self.cluster.store(Kind::Pipeline, &key, object);
        self.ledger.has_cause = true;
        self.oracle.tracked(name).see_decision(decision);
    }

    /// The name of the ConfigMap that has an object's record.
    pub(super) fn record_of(&self, name: Name) -> Option<String> {
        let is_its =
            |data: &Value| data["record"].as_str().is_some_and(|text| text.contains(&format!("\"name\":\"{name}\"")));
        self.cluster.maps.iter().find(|(_, map)| is_its(&map["data"])).map(|(map, _)| map.clone())
    }
}
