use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{crds::attribute_map, is_default};

/// Attributes for every selected Collector of this namespace.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(
    kind = "RemoteAttributePolicy",
    plural = "remoteattributepolicies",
    shortname = "fmrap",
    status = "RemoteAttributePolicyStatus"
)]
#[kube(doc = "Remote attributes for many collectors at once.")]
#[kube(printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"))]
#[kube(printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matchedCount"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Selector", type_ = "string", json_path = ".spec.selector.matchers", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct RemoteAttributePolicySpec {
    /// Which collectors get the attributes.
    pub selector: CollectorSelector,
    /// The attributes to set.
    #[schemars(transform = attribute_map, extend("minProperties" = 1))]
    pub attributes: BTreeMap<String, String>,
    /// Where policies disagree on a key, the highest priority wins, then the first name.
    #[serde(default)]
    pub priority: i32,
}

/// Selects a Collector if its ID is listed, or if all matchers hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.matchers) && size(self.matchers) > 0) || (has(self.collectorIDs) && size(self.collectorIDs) > 0)",
    "message": "the selector needs at least one matcher or collector ID",
}]))]
pub struct CollectorSelector {
    /// Tests on the collector's local attributes and on collector.id.
    #[schemars(length(max = 100), inner(length(min = 1, max = 200)))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub matchers: Vec<String>,
    /// Collectors that are selected whatever the matchers say.
    #[schemars(length(max = 1000), inner(length(min = 1)))]
    #[serde(default, rename = "collectorIDs", skip_serializing_if = "is_default")]
    pub collector_ids: Vec<String>,
    /// Read the matchers as Fleet does: escapes are processed, and an expression must match the whole value. The cluster-scoped kinds always do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub anchored: bool,
}

/// Whom the policy reaches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoteAttributePolicyStatus {
    /// The first 1,000 selected IDs, or the first 10 of a cluster-scoped policy. The cap does not limit the policy's effect.
    #[schemars(length(max = 1000))]
    #[serde(default, rename = "matchedCollectorIDs", skip_serializing_if = "is_default")]
    pub matched_collector_ids: Vec<String>,
    /// How many collectors are selected.
    #[serde(default)]
    #[schemars(transform = super::crds::no_default)]
    pub matched_count: i32,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// While an edit waits for the brake: the version that collectors get meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_force: Option<InForce>,
    /// Ready, Synced and Truncated.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A version of a policy, or of a sync's selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InForce {
    /// Without it the version is not known, and the keys that the object has set stay as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<CollectorSelector>,
    /// A policy's attributes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    /// A policy's priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    /// Whether it only gives defaults.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overridable: bool,
}
