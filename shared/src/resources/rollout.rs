use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// How a change of contents or matchers reaches the fleet: in steps, and undone if it goes wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    /// The steps, in order. After the last, every collector gets the new version.
    #[schemars(length(min = 1, max = 20))]
    pub steps: Vec<RolloutStep>,
    /// The share of canaries that may fail to load, or stay silent.
    #[schemars(range(min = 0, max = 100))]
    #[serde(default)]
    pub max_failed_percent: i32,
    /// How long a step waits for its canaries to check in.
    #[schemars(length(max = 40))]
    #[serde(default = "fifteen_minutes")]
    pub deadline: String,
    /// Queries that must each return a result at the end of every step, and after the promotion.
    #[schemars(length(max = 10))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<RolloutCheck>,
}

fn fifteen_minutes() -> String {
    "15m".into()
}

/// One step of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStep {
    /// The share of the collectors that the new version reaches, and that this step's matchers select.
    #[schemars(range(min = 1, max = 100))]
    pub percent: i32,
    /// Narrows the collectors that this step draws from, as in region="eu".
    #[schemars(length(max = 20), inner(length(min = 1, max = 200)))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub matchers: Vec<String>,
    /// The least time that the step lasts, from when its canaries have loaded the new version.
    #[schemars(length(max = 40))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: String,
    /// Once the step has passed, wait for the rollout-approve annotation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
}

/// A question whose answer decides on a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutCheck {
    /// What status calls it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The query, and whom to ask.
    pub prometheus: PrometheusCheck,
}

/// An instant query of Prometheus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusCheck {
    /// The server's URL, without /api/v1/query.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// A Secret in this namespace with bearer-token, or username and password, and optionally ca.crt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<CheckSecret>,
    /// PromQL. Between double quotes, $canaries becomes a regular expression for the canaries' IDs, and $pipeline the pipeline's name in Fleet. $canary_count becomes their number.
    #[schemars(length(min = 1, max = 8192))]
    pub query: String,
}

/// Names a Secret in the Pipeline's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckSecret {
    /// The Secret's name.
    pub name: String,
}

/// Where a rollout stands. It is absent when there is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// What it is doing.
    pub phase: RolloutPhase,
    /// What its canaries are given, while it is Progressing or AwaitingApproval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<RolloutStage>,
    /// The present step, or the one that was rolled back, counted from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: i32,
    /// How many collectors are given that.
    #[serde(default)]
    pub canaries: i32,
    /// How many of them have loaded their configuration since.
    #[serde(default)]
    pub loaded: i32,
    /// How many have failed to.
    #[serde(default)]
    pub failed: i32,
    /// The remote attribute that marks the canaries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mark: String,
    /// The parts of the change that no canary runs, each with the reason. They arrive with the promotion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deferred: Vec<String>,
}

/// What a rollout gives its canaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutStage {
    /// An inert copy of the new version, which proves that it loads.
    Trial,
    /// The new version, with real data.
    Canaries,
}

/// What a rollout is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum RolloutPhase {
    /// It is in one of its steps.
    #[default]
    Progressing,
    /// A step has passed, and waits for a person.
    AwaitingApproval,
    /// The new version is going to every collector.
    Promoting,
    /// The canaries are going back to the stable version.
    RollingBack,
    /// Fleet has the stable version.
    RolledBack,
}

/// What becomes of a pipeline on the collectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryStatus {
    /// How many active collectors get the pipeline.
    #[serde(default)]
    pub reach: i32,
    /// How many of them failed to load their configuration, of which this pipeline is one part. Absent if not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<i32>,
    /// How many checked in after this generation was stored, and did not say whether they have loaded it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown: i32,
    /// The commonest errors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errors: Vec<LoadError>,
}

/// One error, and the collectors that report it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadError {
    /// Its start. It is left out where tenancy is enforced, because it can quote any pipeline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// How many collectors report it.
    pub count: i32,
    /// One of them.
    #[serde(rename = "sampleID")]
    pub sample_id: String,
}
