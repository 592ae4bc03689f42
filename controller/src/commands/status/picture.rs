//! One Pipeline as the cluster and Fleet show it now. This is the command's JSON.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_shared::{
    conditions::{self, DEPENDENCIES_MET, READY, STALLED},
    resources::{LoadError, PipelineSpec, PipelineStatus, RolloutPhase, RolloutStage, RolloutStatus},
    rollout::Schedule,
};
use serde::Serialize;

use crate::{
    cluster::Object,
    commands::{
        listing::{list, patiently},
        rollouts::describe,
    },
    delivery::{Census, count_failures},
    fleet::{Audience, Filter, Fleet, Mark, RemoteCollector, RemotePipeline, Role, Scan, Stage},
    interned::Text,
};

/// How many IDs are given for each version.
const SAMPLE: usize = 10;

pub(super) type PipelineResource = Object<PipelineSpec, PipelineStatus>;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Picture {
    pub(super) pipeline: String,
    pub(super) generation: i64,
    #[serde(rename = "ready")]
    pub(super) is_ready: bool,
    #[serde(rename = "stalled")]
    pub(super) is_stalled: bool,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) rollout: Option<RolloutStatus>,
    pub(super) steps: Vec<StepLine>,
    pub(super) versions: Vec<VersionLine>,
    /// Why more collectors may be failing than are shown.
    pub(super) blind_spot: Option<String>,
    /// What else keeps it from its collectors.
    pub(super) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct StepLine {
    pub(super) terms: String,
    /// `passed`, `current`, `failed` or `pending`; empty outside a rollout.
    pub(super) state: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VersionLine {
    /// `stable`, `canary` or `trial`.
    pub(super) role: &'static str,
    pub(super) name: String,
    pub(super) generation: Option<i64>,
    pub(super) reach: usize,
    #[serde(rename = "sampleIDs")]
    pub(super) sample_ids: BTreeSet<Text>,
    pub(super) failing: usize,
    pub(super) errors: Vec<LoadError>,
}

/// A census that also keeps the first IDs of each pipeline.
struct Roll {
    census: Census,
    samples: Vec<(Audience, BTreeSet<Text>)>,
}

impl Scan for Roll {
    fn see(&mut self, collector: &RemoteCollector) {
        self.census.see(collector);
        for (audience, ids) in &mut self.samples {
            if collector.marked_inactive_at.is_none() && audience.includes(collector) {
                ids.insert(collector.id.clone());
            }
            // Lists come in no set order, and the sample is not to change with it.
            if ids.len() > SAMPLE {
                ids.pop_last();
            }
        }
    }
}

impl Picture {
    /// Whether it is stalled, or most of its collectors cannot load their configuration.
    pub(super) fn needs_a_person(&self) -> bool {
        let running = self.versions.iter().filter(|version| version.role != "trial");
        let failing: usize = running.clone().map(|version| version.failing).sum();
        self.is_stalled || 2 * failing > running.map(|version| version.reach).sum()
    }

    pub(super) async fn take(object: &PipelineResource, fleet: &Fleet) -> Result<Self> {
        let Object { meta, spec, status, .. } = object;
        let current = |kind| {
            conditions::find(&status.conditions, kind)
                .filter(|found| found.observed_generation == Some(meta.generation))
        };
        let (versions, blind_spot) = versions(status, meta.generation, fleet).await?;
        let unmet = current(DEPENDENCIES_MET).filter(|met| met.status == "False");
        let schedule = spec.rollout.as_ref().and_then(|rollout| Schedule::parse(rollout).ok());
        let steps = schedule.iter().flat_map(|schedule| &schedule.steps).zip(1..);
        Ok(Self {
            pipeline: meta.key.to_string(),
            generation: meta.generation,
            is_ready: conditions::is_ready(&status.conditions, meta.generation),
            is_stalled: current(STALLED).is_some(),
            reason: current(READY).map_or("Pending".into(), |ready| ready.reason.clone()),
            message: current(READY)
                .map_or("no status is about this generation yet".into(), |ready| ready.message.clone()),
            rollout: status.rollout.clone(),
            steps: steps
                .map(|(step, number)| StepLine { terms: describe(step), state: state(number, status) })
                .collect(),
            versions,
            blind_spot,
            notes: Vec::from_iter(unmet.map(|unmet| unmet.message.clone())),
        })
    }
}

fn state(number: i32, status: &PipelineStatus) -> &'static str {
    let Some(rollout) = status.rollout.as_ref().filter(|rollout| rollout.step > 0) else { return "" };
    match rollout.phase {
        _ if number < rollout.step && rollout.stage == Some(RolloutStage::Trial) => "pending",
        _ if number < rollout.step => "passed",
        _ if number > rollout.step => "pending",
        RolloutPhase::RollingBack | RolloutPhase::RolledBack => "failed",
        _ => "current",
    }
}

/// A switch is one pipeline with two versions, so it is counted as if it were two.
fn as_versions(pipeline: &RemotePipeline) -> Vec<RemotePipeline> {
    let Some(mark) = pipeline.mark().filter(|_| pipeline.is_switch()) else { return vec![pipeline.clone()] };
    let with = |matcher: String| {
        let mut version = pipeline.clone();
        version.id = format!("{} {matcher}", pipeline.id).as_str().into();
        version.matchers.push(matcher);
        version
    };
    vec![with(mark.exclusion()), with(mark.selection(Stage::Canary))]
}

async fn versions(
    status: &PipelineStatus,
    generation: i64,
    fleet: &Fleet,
) -> Result<(Vec<VersionLine>, Option<String>)> {
    let mark = status.rollout.as_ref().and_then(|rollout| Mark::of_key(&rollout.mark));
    let is_its = |pipeline: &RemotePipeline| *pipeline.id == status.id || (mark.is_some() && pipeline.mark() == mark);
    let listed = list::<RemotePipeline>(fleet).await?;
    let its = listed.values().filter(|pipeline| is_its(pipeline));
    let mut pipelines: Vec<RemotePipeline> = its.flat_map(|pipeline| as_versions(pipeline)).collect();
    pipelines.sort_by_key(RemotePipeline::is_temporary);

    let roll = || Roll {
        census: Census::of(&pipelines),
        samples: pipelines.iter().map(|pipeline| (Audience::of(pipeline), BTreeSet::new())).collect(),
    };
    let Roll { mut census, samples } = patiently(fleet, |turn| fleet.scan_collectors(turn, roll())).await?;
    let read = async |token: String| patiently(fleet, |turn| fleet.list_health(turn, &Filter::Unhealthy, &token)).await;
    if let Err(error) = count_failures(&mut census, read).await {
        census.blind_spot = Some(error.why_health_is_unknown());
    }

    let line = |(pipeline, (_, sample_ids)): (&RemotePipeline, (Audience, BTreeSet<Text>))| {
        let figures = census.sum([&pipeline.id]).unwrap_or_default();
        let stamped = pipeline.provenance().map(|provenance| provenance.generation);
        VersionLine {
            role: match pipeline.role() {
                Role::Stable => "stable",
                Role::Canary => "canary",
                Role::Trial => "trial",
            },
            name: pipeline.name.clone(),
            generation: if pipeline.is_temporary() { Some(generation) } else { stamped.filter(|known| *known > 0) },
            reach: figures.reach,
            sample_ids,
            failing: figures.failing,
            errors: figures.commonest_errors(),
        }
    };
    Ok((pipelines.iter().zip(samples).map(line).collect(), census.blind_spot.clone()))
}
