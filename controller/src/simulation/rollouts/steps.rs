//! What people and collectors do about rollouts.

use fastrand::Rng;
use fleet_shared::resources::Kind;
use serde_json::{Value, json};

use super::judge::Tracked;
use crate::{
    fleet::RemoteCollector,
    simulation::{
        fleet::one_attribute,
        step::{self, Name, REFUSED, Step},
        story::pick,
        world::World,
    },
};

/// The Pipelines that roll out.
pub(in crate::simulation) const ROLLED: [Name; 2] = ["r", "s"];
/// Collectors cannot load this version.
pub(super) const BAD: Name = "bad";
/// A collector that has fetched this one stops polling.
pub(super) const MUTE: Name = "mute";
/// This one loads, and fails the check.
pub(super) const LOSSY: Name = "lossy";

pub(super) const PERCENTS: [usize; 2] = [10, 40];
pub(super) const HOLD_IN_SECONDS: u64 = 30;
/// Beside the five collectors that every story has.
const MORE_COLLECTORS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) struct Rolled {
    pub(super) version: Name,
    pub(super) matcher: Name,
    pub(super) is_off: bool,
    pub(super) orphans: bool,
    /// Whether it has `spec.rollout` at all.
    pub(super) has_steps: bool,
    /// Whether its first step needs one.
    pub(super) needs_approval: bool,
}

impl Rolled {
    pub(super) fn of(version: Name) -> Self {
        Self { version, matcher: "env=prod", is_off: false, orphans: false, has_steps: true, needs_approval: false }
    }

    pub(super) fn text(&self) -> String {
        format!("{} {{ }}", self.version)
    }

    fn to_json(self) -> Value {
        let [first, second] = PERCENTS;
        let rollout = json!({
            "steps": [
                {"percent": first, "hold": format!("{HOLD_IN_SECONDS}s"), "approval": self.needs_approval},
                {"percent": second},
            ],
            "deadline": "60s",
            "checks": [{"name": "flow", "prometheus": {"url": "https://prometheus.example.com", "query": "up"}}],
        });
        json!({
            "contents": self.text(),
            "matchers": [self.matcher],
            "enabled": !self.is_off,
            "deletionPolicy": if self.orphans { "Orphan" } else { "Delete" },
            "rollout": self.has_steps.then_some(rollout),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum RolloutStep {
    Apply(Name, Rolled),
    /// Sets `enabled`, and leaves the rest.
    Switch(Name, bool),
    Delete(Name),
    /// Sets the annotation `rollout-` and this word, for the present generation.
    Decide(Name, Name),
    /// A canary, or else any collector, shuts down, and a new one starts.
    Churn,
    /// Fleet forgets one.
    Vanish,
    Silence,
    NoV2,
    PrometheusDown,
    RemoveCanary(Name),
    /// The record's ConfigMap is deleted, and the controller restarts.
    LoseRecord(Name),
}

pub(in crate::simulation) fn theme(random: &mut Rng) -> Vec<Step> {
    use RolloutStep::*;
    let name = pick(random, &[ROLLED[0], ROLLED[0], ROLLED[1]]);
    let spec = Rolled {
        version: pick(random, &["v1", "v1", "v2", "v2", "v3", BAD, BAD, MUTE, LOSSY, REFUSED]),
        matcher: pick(random, &["env=prod", "env=prod", "env=prod", "env=~.+", "env=test"]),
        is_off: random.u8(..10) == 0,
        orphans: random.u8(..6) == 0,
        has_steps: random.u8(..8) > 0,
        needs_approval: random.u8(..3) == 0,
    };
    let step = match random.u8(..20) {
        0..8 => Step::Rollout(Apply(name, spec)),
        8 => Step::Rollout(Switch(name, random.bool())),
        9 => Step::Rollout(Delete(name)),
        10..14 => Step::Rollout(Decide(name, pick(random, &["approve", "promote", "abort", "retry"]))),
        14..18 => Step::Rollout(pick(random, &[Churn, Churn, Vanish, Silence, NoV2, PrometheusDown])),
        18 => Step::Rollout(pick(random, &[RemoveCanary(name), LoseRecord(name)])),
        _ => pick(random, &[Step::EditPipeline(name), Step::RemovePipeline(name)]),
    };
    // The next step then falls among the first writes, or in any later part of a rollout.
    let wait = pick(random, &[0, 3000, 40_000, 80_000]);
    vec![step, Step::Wait(random.u64(..=wait))]
}

impl World {
    pub(in crate::simulation) fn take_rollout_step(&mut self, step: RolloutStep) {
        if self.judge.objects.is_empty() {
            self.start_collectors();
        }
        self.ledger.has_cause = true;
        match step {
            RolloutStep::Apply(name, spec) => self.apply_rolled(name, spec),
            RolloutStep::Switch(name, is_on) => {
                if let Some(spec) = self.judge.objects[name].spec() {
                    self.apply_rolled(name, Rolled { is_off: !is_on, ..spec });
                }
            }
            RolloutStep::Delete(name) => {
                self.cluster.delete(Kind::Pipeline, &step::key(name), self.now.wall);
                self.judge.tracked(name).see_deletion();
            }
            RolloutStep::Decide(name, decision) => self.decide_on(name, decision),
            RolloutStep::Churn | RolloutStep::Vanish | RolloutStep::Silence => self.lose_collector(step),
            RolloutStep::NoV2 => self.agents.lacks_v2 = true,
            RolloutStep::PrometheusDown => self.agents.prometheus_is_down = true,
            RolloutStep::RemoveCanary(name) => {
                self.fleet.change(self.now).pipelines.retain(|other, _| !other.starts_with(&format!("{name}_canary")));
                self.ledger.needs_list = true;
                self.judge.touch(name);
            }
            RolloutStep::LoseRecord(name) => {
                self.crash(std::time::Duration::from_secs(1));
                if let Some(map) = self.record_of(name) {
                    self.cluster.delete_map(&map);
                    self.judge.tracked(name).has_lost_its_record = true;
                }
            }
        }
    }

    fn start_collectors(&mut self) {
        self.judge.objects = ROLLED.into_iter().map(|name| (name, Tracked::default())).collect();
        for number in 0..MORE_COLLECTORS {
            self.start_collector(if number < 4 { "test" } else { "prod" });
        }
        self.keep_polling();
    }

    fn start_collector(&mut self, env: &str) {
        self.judge.started += 1;
        self.ledger.has_newcomers = true;
        let id = format!("p{:02}", self.judge.started);
        let local_attributes = one_attribute("env", env);
        let collector = RemoteCollector { id: id.as_str().into(), local_attributes, ..Default::default() };
        self.fleet.change(self.now).collectors.insert(id, collector);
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
        self.judge.is_troubled = true;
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
                RemoteCollector { marked_inactive_at: Some(self.now.wall), ..victim.clone() },
            ),
        };
        self.start_collector(victim.local_attributes.get("env").unwrap());
    }

    fn apply_rolled(&mut self, name: Name, spec: Rolled) {
        let key = step::key(name);
        let stored = self.cluster.get(Kind::Pipeline, &key);
        let tracked = self.judge.tracked(name);
        if stored.is_some() && (tracked.is_deleted || tracked.spec() == Some(spec)) {
            return;
        }
        tracked.see_edit(spec, stored.is_none());
        let uid = format!("{name}-{}", self.trace.len());
        self.cluster.apply_json(Kind::Pipeline, &key, &uid, [json!({}), spec.to_json()], self.now.wall);
        self.judge.is_troubled |= [BAD, MUTE].contains(&spec.version);
    }

    pub(super) fn decide_on(&mut self, name: Name, decision: Name) {
        let key = step::key(name);
        let Some(mut object) = self.cluster.get(Kind::Pipeline, &key).cloned() else { return };
        let step = if decision == "approve" { "/1" } else { "" };
        let value = format!("{}{step}/{}", object["metadata"]["generation"], self.trace.len());
        object["metadata"]["annotations"][format!("fleetmanagement.grafana.com/rollout-{decision}")] = json!(value);
        self.cluster.store(Kind::Pipeline, &key, object);
        self.ledger.has_cause = true;
        self.judge.tracked(name).see_decision(decision);
    }

    /// The name of the ConfigMap that has an object's record.
    pub(super) fn record_of(&self, name: Name) -> Option<String> {
        let is_its =
            |data: &Value| data["record"].as_str().is_some_and(|text| text.contains(&format!("\"name\":\"{name}\"")));
        self.cluster.maps.iter().find(|(_, map)| is_its(&map["data"])).map(|(map, _)| map.clone())
    }
}
