use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConfigType, is_default};

/// Creates a Collector object for each collector that Fleet lists.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(
    kind = "CollectorDiscovery",
    plural = "collectordiscoveries",
    shortname = "fmcd",
    status = "CollectorDiscoveryStatus"
)]
#[kube(doc = "Imports Fleet's collectors as Collector objects.")]
#[kube(printcolumn(name = "Poll", type_ = "string", json_path = ".spec.pollInterval"))]
#[kube(printcolumn(name = "Observed", type_ = "integer", json_path = ".status.collectorsObserved"))]
#[kube(printcolumn(name = "Managed", type_ = "integer", json_path = ".status.collectorsManaged"))]
#[kube(printcolumn(name = "Last Sync", type_ = "date", json_path = ".status.lastSyncTime"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Selector", type_ = "string", json_path = ".spec.selector.matchers", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct CollectorDiscoverySpec {
    /// How often to look; at least 1m.
    #[serde(default = "five_minutes")]
    pub poll_interval: String,
    /// Which collectors to import. Empty means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: CollectorDiscoverySelector,
    /// Where to create the objects. Defaults to this namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_namespace: String,
    /// Also import collectors that Fleet has marked inactive.
    #[serde(default)]
    pub include_inactive: bool,
    /// What to do when a collector goes, or a name is taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: CollectorDiscoveryPolicy,
}

fn five_minutes() -> String {
    "5m".into()
}

/// Selects a collector if all matchers hold and, when IDs are listed, it is among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectorDiscoverySelector {
    /// Tests on the collector's attributes, read as Fleet reads them.
    #[schemars(length(max = 100), inner(length(min = 1, max = 200)))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub matchers: Vec<String>,
    /// Narrows the selection to these IDs.
    #[schemars(length(max = 1000), inner(length(min = 1)))]
    #[serde(default, rename = "collectorIDs", skip_serializing_if = "is_default")]
    pub collector_ids: Vec<String>,
}

/// What to do when a collector goes, or a name is taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectorDiscoveryPolicy {
    /// What happens to the object of a collector that is no longer selected.
    #[serde(default)]
    pub on_collector_removed: OnRemoved,
    /// What happens when another object has the name.
    #[serde(default)]
    pub on_conflict: OnConflict,
}

/// What happens to an object whose item Fleet no longer lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnRemoved {
    /// Mark it stale.
    #[default]
    Keep,
    /// Delete the object. Fleet is left as it is.
    Delete,
}

/// What happens when another object has the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnConflict {
    /// Report the item and go on.
    #[default]
    Skip,
}

/// The outcome of the latest poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectorDiscoveryStatus {
    /// When the last poll ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<Time>,
    /// When a poll last succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_time: Option<Time>,
    /// How many collectors are selected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collectors_observed: i32,
    /// How many objects this discovery owns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collectors_managed: i32,
    /// How many of those are stale.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_count: i32,
    /// The IDs of the first 1,000 stale ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_collectors: Vec<String>,
    /// The first 100 collectors that were not imported.
    #[schemars(length(max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["collectorID"]))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflicts: Vec<CollectorConflict>,
    /// The last value of the reconcile-requested-at annotation that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready, Synced and TruncatedConflicts.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A collector that was not imported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectorConflict {
    /// The collector.
    #[serde(rename = "collectorID")]
    pub collector_id: String,
    /// The object that is in the way.
    pub cr_name: String,
    /// Why.
    pub reason: ConflictReason,
    /// The details.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

/// Why an item was not imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictReason {
    /// An object that no discovery made has the name, or already stands for the item.
    #[default]
    NotOwnedByDiscovery,
    /// Another discovery's object does.
    OwnedByOtherDiscovery,
    /// Another item of this discovery has the same object name.
    NameSanitizationFailed,
    /// Admission refused the object.
    Refused,
}

/// Creates a Pipeline object for each pipeline that Fleet lists.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(
    kind = "PipelineDiscovery",
    plural = "pipelinediscoveries",
    shortname = "fmpd",
    status = "PipelineDiscoveryStatus"
)]
#[kube(doc = "Imports Fleet's pipelines as Pipeline objects.")]
#[kube(printcolumn(name = "Poll", type_ = "string", json_path = ".spec.pollInterval"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.importMode"))]
#[kube(printcolumn(name = "Observed", type_ = "integer", json_path = ".status.pipelinesObserved"))]
#[kube(printcolumn(name = "Managed", type_ = "integer", json_path = ".status.pipelinesManaged"))]
#[kube(printcolumn(name = "Last Sync", type_ = "date", json_path = ".status.lastSyncTime"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct PipelineDiscoverySpec {
    /// How often to look; at least 1m.
    #[serde(default = "five_minutes")]
    pub poll_interval: String,
    /// Which pipelines to import. Empty means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: PipelineDiscoverySelector,
    /// Where to create the objects. Defaults to this namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_namespace: String,
    /// Whether new objects manage their pipeline or only mirror it.
    #[serde(default)]
    pub import_mode: DiscoveryImportMode,
    /// What to do when a pipeline goes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: PipelineDiscoveryPolicy,
}

/// Selects the pipelines that have each field that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineDiscoverySelector {
    /// Only this language.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_type: Option<ConfigType>,
    /// Only enabled, or only disabled, pipelines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// How discovered pipelines are imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DiscoveryImportMode {
    /// The object manages the pipeline from then on.
    #[default]
    Adopt,
    /// The object mirrors the pipeline.
    ReadOnly,
}

/// What to do when a pipeline goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineDiscoveryPolicy {
    /// What happens to the object of a pipeline that is no longer selected.
    #[serde(default)]
    pub on_pipeline_removed: OnRemoved,
}

/// The outcome of the latest poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineDiscoveryStatus {
    /// When the last poll ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<Time>,
    /// When a poll last succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_time: Option<Time>,
    /// How many pipelines are selected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipelines_observed: i32,
    /// How many objects this discovery owns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipelines_managed: i32,
    /// How many of those are stale.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_count: i32,
    /// The names of the first 1,000 stale ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_pipelines: Vec<String>,
    /// The first 100 pipelines that were not imported.
    #[schemars(length(max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["pipelineID"]))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflicts: Vec<PipelineConflict>,
    /// The last value of the reconcile-requested-at annotation that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready, Synced and TruncatedConflicts.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A pipeline that was not imported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineConflict {
    /// The pipeline's name in Fleet.
    #[serde(rename = "pipelineID")]
    pub pipeline_id: String,
    /// The object that is in the way.
    pub cr_name: String,
    /// Why.
    pub reason: ConflictReason,
    /// The details.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}
