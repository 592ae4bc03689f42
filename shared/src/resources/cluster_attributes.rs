use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    DeletionPolicy, ExternalAttributeSyncSpec, ExternalAttributeSyncStatus, RemoteAttributePolicySpec,
    RemoteAttributePolicyStatus, is_default,
};

/// Attributes for every selected collector that Fleet lists, with or without a Collector object.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet")]
#[kube(
    kind = "ClusterAttributePolicy",
    plural = "clusterattributepolicies",
    shortname = "fmcap",
    status = "RemoteAttributePolicyStatus"
)]
#[kube(doc = "Remote attributes for the whole fleet, with no object for each collector.")]
#[kube(printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"))]
#[kube(printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matchedCount"))]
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
pub struct ClusterAttributePolicySpec {
    /// The fields of a RemoteAttributePolicy.
    #[serde(flatten)]
    pub policy: RemoteAttributePolicySpec,
    /// The fields that only the cluster-scoped kinds have.
    #[serde(flatten)]
    pub terms: ClusterTerms,
}

/// Attributes from an HTTP endpoint or a database, for every selected collector that Fleet lists.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet")]
#[kube(
    kind = "ClusterAttributeSync",
    plural = "clusterattributesyncs",
    shortname = "fmcas",
    status = "ExternalAttributeSyncStatus"
)]
#[kube(doc = "Remote attributes from an outside source for the whole fleet, with no object for each collector.")]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.kind"))]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Last Sync", type_ = "date", json_path = ".status.lastSyncTime"))]
#[kube(printcolumn(name = "Records", type_ = "integer", json_path = ".status.recordsApplied"))]
#[kube(printcolumn(name = "Unmatched", type_ = "integer", json_path = ".status.recordsUnmatched"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Selector", type_ = "string", json_path = ".spec.selector.matchers", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct ClusterAttributeSyncSpec {
    /// The fields of an ExternalAttributeSync.
    #[serde(flatten)]
    pub sync: ExternalAttributeSyncSpec,
    /// The fields that only the cluster-scoped kinds have.
    #[serde(flatten)]
    pub terms: ClusterTerms,
}

/// What a cluster-scoped policy or sync adds to the spec of its namespaced kin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTerms {
    /// Makes its values defaults, which any namespaced object overrides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overridable: bool,
    /// Whether deleting it withdraws its attributes. The default is the controller's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
}
