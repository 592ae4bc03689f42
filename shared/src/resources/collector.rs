use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, crds::attribute_map, is_default};

/// One collector, and the remote attributes that it should have.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(kind = "Collector", plural = "collectors", shortname = "fmcol", status = "CollectorStatus")]
#[kube(doc = "A collector whose remote attributes this cluster manages.")]
#[kube(printcolumn(name = "ID", type_ = "string", json_path = ".spec.id"))]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".status.collectorType"))]
#[kube(printcolumn(name = "Registered", type_ = "boolean", json_path = ".status.registered"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Enabled", type_ = "boolean", json_path = ".status.enabled"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Display Name", type_ = "string", json_path = ".status.name", priority = 1))]
#[kube(printcolumn(name = "Inactive Since", type_ = "date", json_path = ".status.markedInactiveAt", priority = 1))]
#[kube(printcolumn(
    name = "Attributes",
    type_ = "string",
    json_path = ".status.effectiveRemoteAttributes",
    priority = 1
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct CollectorSpec {
    /// The ID under which the collector registers with Fleet.
    #[schemars(length(min = 1))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "id cannot change"}]))]
    pub id: String,
    /// The display name in Fleet. Left alone when unset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// A disabled collector is served an empty configuration. Left alone when unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Attributes of this collector. They outrank policies and yield to syncs.
    #[schemars(transform = attribute_map)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub remote_attributes: BTreeMap<String, String>,
    /// Whether deleting this object withdraws its attributes. Defaults to the controller's setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
}

/// What the controller knows of the collector in Fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectorStatus {
    /// Whether Fleet lists the collector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registered: bool,
    /// The display name in Fleet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Whether the collector is enabled in Fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Which program the collector is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collector_type: Option<CollectorType>,
    /// When Fleet first heard of the collector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// Fleet's updatedAt when this status was written. A heartbeat alone does not refresh it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// The same as updatedAt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_ping: Option<Time>,
    /// When Fleet marked the collector inactive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked_inactive_at: Option<Time>,
    /// The attributes that the collector reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub local_attributes: BTreeMap<String, String>,
    /// The remote attributes that this cluster has set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effective_remote_attributes: BTreeMap<String, String>,
    /// The remote attributes that someone else has set in Fleet. Tenancy reads them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign_remote_attributes: BTreeMap<String, String>,
    /// Which object supplies each of those attributes. It is a copy of the controller's claims.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"]))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub attribute_owners: Vec<AttributeOwner>,
    /// What became of spec.enabled: false. Held means that it predates this controller, and waits to be set anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabling: Option<Disabling>,
    /// The last generation whose name and switch Fleet is known to have had. A difference in it is drift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_generation: Option<i64>,
    /// The last value of the reconcile-requested-at annotation that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready and Synced, and Reconciling or Stalled while Ready is False.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What became of `spec.enabled: false`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Disabling {
    /// The collector is switched off in Fleet.
    Enforced,
    /// It is not: the Go operator ignored the field, so nobody may have meant it.
    Held,
}

/// Which program a collector is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CollectorType {
    /// Grafana Alloy.
    Alloy,
    /// The OpenTelemetry Collector.
    OpenTelemetryCollector,
    /// Fleet does not say.
    #[default]
    Unspecified,
}

/// One attribute, and the object that supplies it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttributeOwner {
    /// The attribute's key.
    pub key: String,
    /// The kind of the supplying object.
    pub owner_kind: OwnerKind,
    /// Its namespace/name.
    pub owner_name: String,
    /// The attribute's value.
    pub value: String,
}

/// A kind that can supply attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OwnerKind {
    /// The Collector's own spec.
    #[default]
    Collector,
    /// A policy that selects it.
    RemoteAttributePolicy,
    /// A sync that has a record for it.
    ExternalAttributeSync,
    /// A cluster-scoped policy that selects it.
    ClusterAttributePolicy,
    /// A cluster-scoped sync that has a record for it.
    ClusterAttributeSync,
}

impl OwnerKind {
    /// The same as one of the operator's kinds.
    pub fn kind(self) -> super::Kind {
        match self {
            Self::Collector => super::Kind::Collector,
            Self::RemoteAttributePolicy => super::Kind::RemoteAttributePolicy,
            Self::ExternalAttributeSync => super::Kind::ExternalAttributeSync,
            Self::ClusterAttributePolicy => super::Kind::ClusterAttributePolicy,
            Self::ClusterAttributeSync => super::Kind::ClusterAttributeSync,
        }
    }

    /// Whether it supplies collectors that have no object too.
    pub fn is_fleet_wide(self) -> bool {
        self.kind().is_fleet_wide()
    }
}
