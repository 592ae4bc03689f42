//! What `plan` and `explain` say of rollouts.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{matchers::Matcher, rollout::Step, text::counted};
use serde::Serialize;

use crate::{
    fleet::{Audience, RemoteCollector, RemotePipeline, Role, snapshot::Items},
    pipelines::{Preview, compare, plan::Objects},
};

/// Each name, with its pipeline before and after a change.
pub(super) type Pairs<'a> = BTreeMap<&'a str, [Option<&'a Arc<RemotePipeline>>; 2]>;

/// A change that would go out in steps.
#[derive(Debug, Serialize)]
pub(super) struct PlannedRollout {
    pub(super) pipeline: String,
    /// None, if the version was stable lately.
    pub(super) steps: Vec<PlannedStep>,
    /// The parts that no canary would run.
    pub(super) deferred: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlannedStep {
    percent: usize,
    matchers: Vec<String>,
    /// The collectors that it draws from, and how many of them it would reach.
    population: usize,
    collectors: usize,
    hold_seconds: u64,
    approval: bool,
}

/// A step in a few words.
pub(super) fn describe(step: &Step) -> String {
    PlannedStep::of(step, 0).terms()
}

impl PlannedStep {
    fn of(step: &Step, population: usize) -> Self {
        Self {
            percent: step.percent,
            matchers: step.matchers.iter().map(Matcher::to_string).collect(),
            population,
            collectors: step.size(population),
            hold_seconds: step.hold.as_secs(),
            approval: step.needs_approval,
        }
    }

    fn terms(&self) -> String {
        let mut words = format!("{}%", self.percent);
        if !self.matchers.is_empty() {
            words += &format!(" of {}", self.matchers.join(", "));
        }
        if self.hold_seconds > 0 {
            words += &format!(", hold {:#}", jiff::SignedDuration::from_secs(self.hold_seconds as i64));
        }
        if self.approval {
            words += ", then approval";
        }
        words
    }

    pub(super) fn line(&self) -> String {
        format!("{} of {} ({})", self.collectors, counted(self.population, "collector"), self.terms())
    }
}

/// The steps of each change in `pairs` that would be rolled out.
pub(super) fn planned(
    objects: &Objects,
    pairs: &Pairs<'_>,
    collectors: &Items<RemoteCollector>,
) -> Vec<PlannedRollout> {
    let mut rollouts = Vec::new();
    for (name, [old, new]) in pairs {
        let Some(new) = new else { continue };
        let Some(object) = new.stamp().and_then(|stamp| objects.get(&stamp.key())) else { continue };
        let Some(Ok(schedule)) = object.rollout.as_ref().map(|wish| &wish.schedule) else { continue };
        // In a rename, collectors have the pipeline of the old name.
        let renamed = pairs.values().filter(|[_, after]| after.is_none()).find_map(|[before, _]| {
            before.filter(|before| before.stamp().is_some_and(|stamp| stamp.key() == object.meta.key))
        });
        let old = old.or(renamed);
        let is_same = |old: &Arc<RemotePipeline>| {
            !compare::call_for_rollout(&compare::fields(new, old, compare::same_contents(new, old)))
        };
        if old.is_some_and(is_same) {
            continue;
        }

        let audience = Audience::of(new);
        let is_reached =
            |collector: &&Arc<RemoteCollector>| collector.marked_inactive_at.is_none() && audience.includes(collector);
        let reached: Vec<_> = collectors.values().filter(is_reached).collect();
        let plan = |step: &Step| {
            PlannedStep::of(step, reached.iter().filter(|collector| collector.satisfies(&step.matchers)).count())
        };
        let Preview { is_revert, deferred } = Preview::of(old.map(Arc::as_ref), new, jiff::Timestamp::now());
        let steps = schedule.steps.iter().filter(|_| !is_revert).map(plan).collect();
        rollouts.push(PlannedRollout { pipeline: (*name).into(), steps, deferred });
    }
    rollouts
}

/// One line for each rollout that concerns a collector.
pub(super) fn of_collector(collector: &RemoteCollector, pipelines: &Items<RemotePipeline>) -> Vec<String> {
    let mut lines = Vec::new();
    for pipeline in pipelines.values().filter(|pipeline| pipeline.is_temporary() || pipeline.is_switch()) {
        let (Some(mark), Some(stamp)) = (pipeline.mark(), pipeline.stamp()) else { continue };
        let mut versions = pipelines.values().filter(|other| other.stamp() == Some(stamp));
        let is_concerned = versions.any(|version| Audience::of(&version.without_mark()).includes(collector));
        let part = match pipeline.role() {
            Role::Trial if Audience::of(pipeline).includes(collector) => "loads the trial, and has the stable version",
            _ if mark.is_canary(collector) => "is a canary, and has the new version",
            _ if is_concerned => "is no canary, and has the stable version",
            _ => continue,
        };
        lines.push(format!("{}: this collector {part}", stamp.key()));
    }
    lines
}
