use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeliveryStatus, RolloutSpec, RolloutStatus, is_default};

/// A telemetry configuration, and the collectors that should run it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(kind = "Pipeline", plural = "pipelines", shortname = "fmp", status = "PipelineStatus")]
#[kube(doc = "A configuration pipeline in Fleet Management.")]
#[kube(printcolumn(name = "Enabled", type_ = "boolean", json_path = ".spec.enabled"))]
#[kube(printcolumn(name = "Paused", type_ = "boolean", json_path = ".spec.paused"))]
#[kube(printcolumn(name = "Config Type", type_ = "string", json_path = ".spec.configType"))]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.type"))]
#[kube(printcolumn(name = "Fleet ID", type_ = "string", json_path = ".status.id"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reach", type_ = "integer", json_path = ".status.delivery.reach"))]
#[kube(printcolumn(name = "Failing", type_ = "integer", json_path = ".status.delivery.failing"))]
#[kube(printcolumn(name = "Rollout", type_ = "string", json_path = ".status.rollout.phase"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Fleet Name", type_ = "string", json_path = ".spec.name", priority = 1))]
#[kube(printcolumn(name = "Matchers", type_ = "string", json_path = ".spec.matchers", priority = 1))]
#[kube(printcolumn(
    name = "Delivered",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Delivered\")].reason",
    priority = 1
))]
#[kube(printcolumn(
    name = "Dependencies",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"DependenciesMet\")].reason",
    priority = 1
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct PipelineSpec {
    /// The name in Fleet, unique in the stack. Defaults to metadata.name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The Alloy or OpenTelemetry Collector configuration.
    #[schemars(length(min = 1))]
    pub contents: String,
    /// The language of the contents.
    #[serde(default)]
    pub config_type: ConfigType,
    /// A collector gets the pipeline when all of these hold, as in env="prod".
    #[schemars(length(max = 100), inner(length(min = 1, max = 200)))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub matchers: Vec<String>,
    /// Whether Fleet hands the pipeline to collectors.
    #[serde(default = "enabled_by_default")]
    pub enabled: bool,
    /// Stops every Fleet call for this object, its deletion included.
    #[serde(default)]
    pub paused: bool,
    /// Where the pipeline comes from. The type Grafana makes the object read-only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<PipelineSource>,
    /// Whether deleting this object deletes the pipeline in Fleet. Defaults to the controller's setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Sends each change of contents or matchers to a few collectors first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutSpec>,
}

fn enabled_by_default() -> bool {
    true
}

/// The language of a pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConfigType {
    /// Alloy syntax.
    #[default]
    Alloy,
    /// OpenTelemetry Collector YAML.
    OpenTelemetryCollector,
}

/// What deleting an object does in Fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Remove what the object wrote.
    #[default]
    Delete,
    /// Leave Fleet as it is.
    Orphan,
}

/// Where a pipeline comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineSource {
    /// The kind of source.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<SourceType>,
    /// Which repository, workspace or feature.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// A kind of pipeline source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SourceType {
    /// A Git repository.
    Git,
    /// A Terraform workspace.
    Terraform,
    /// A feature of Grafana Cloud.
    Grafana,
    /// Deprecated: Fleet has no such type, so none is sent.
    Kubernetes,
    /// No source.
    #[default]
    Unspecified,
}

/// What the controller knows of the pipeline in Fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineStatus {
    /// Fleet's ID of the pipeline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// Not set: Fleet's pipelines carry no revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_id: String,
    /// When Fleet created the pipeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// When the pipeline last changed in Fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// The source as Fleet reports it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<PipelineSource>,
    /// The ID names a pipeline that this object has only read, so it will never delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Digests of the last write, against which drift is measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_write: Option<LastWrite>,
    /// Digest of the spec that Fleet has refused, which is not sent again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused: String,
    /// How many collectors get the pipeline, and how many of those fail to load their configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryStatus>,
    /// The rollout that is under way, or that was rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// The last value of the reconcile-requested-at annotation that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready, Synced, Delivered and DependenciesMet, and Reconciling or Stalled while Ready is False.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Fleet reformats contents, so what was sent and what was stored are both remembered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastWrite {
    /// Digest of the spec that was sent.
    pub sent: String,
    /// Digest of the contents that Fleet stored for it.
    pub stored: String,
    /// The generation that had that spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: i64,
}

/// What the `import-mode` annotation asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportMode {
    /// No annotation: manage a pipeline of the object's own.
    Own,
    /// Take over an existing pipeline of the same name.
    Adopt,
    /// Only report on an existing pipeline.
    ReadOnly,
}

impl ImportMode {
    /// Reads the annotation's value; `None` for one that is not known.
    pub fn parse(annotation: Option<&str>) -> Option<Self> {
        match annotation {
            None => Some(Self::Own),
            Some("adopt") => Some(Self::Adopt),
            Some("read-only") => Some(Self::ReadOnly),
            Some(_) => None,
        }
    }
}
