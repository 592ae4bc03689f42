//! The kinds that a mesh reads and writes.

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;

/// A kind of Kubernetes', or of someone else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Of {
    pub(super) api_version: &'static str,
    pub(super) name: &'static str,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Of {
    pub(super) const ACCOUNT: Self = Self::new("v1", "ServiceAccount");
    pub(super) const CONFIG_MAP: Self = Self::new("v1", "ConfigMap");
    pub(super) const NAMESPACE: Self = Self::new("v1", "Namespace");
    pub(super) const POD: Self = Self::new("v1", "Pod");
    pub(super) const SECRET: Self = Self::new("v1", "Secret");
    pub(super) const SERVICE: Self = Self::new("v1", "Service");
    pub(super) const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet");
    pub(super) const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment");
    pub(super) const STATEFUL_SET: Self = Self::new("apps/v1", "StatefulSet");
    pub(super) const BUDGET: Self = Self::new("policy/v1", "PodDisruptionBudget");
    pub(super) const ROLE: Self = Self::new(RBAC, "ClusterRole");
    pub(super) const BINDING: Self = Self::new(RBAC, "ClusterRoleBinding");
    pub(super) const CSI_DRIVER: Self = Self::new("storage.k8s.io/v1", "CSIDriver");
    pub(super) const DEFINITION: Self = Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    pub(super) const SPIFFE_ID: Self = Self::new("spire.spiffe.io/v1alpha1", "ClusterSPIFFEID");
    pub(super) const MESH: Self = Self::new(fleet_shared::resources::API_VERSION, "Mesh");
    pub(super) const PIPELINE: Self = Self::new(fleet_shared::resources::API_VERSION, "Pipeline");

    /// Every kind that is written, except the one that only some clusters have.
    pub(super) const WRITTEN: [Self; 12] = [
        Self::PIPELINE,
        Self::DAEMON_SET,
        Self::DEPLOYMENT,
        Self::STATEFUL_SET,
        Self::BUDGET,
        Self::SERVICE,
        Self::CONFIG_MAP,
        Self::SECRET,
        Self::CSI_DRIVER,
        Self::BINDING,
        Self::ROLE,
        Self::ACCOUNT,
    ];

    const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name }
    }

    pub(super) fn resource(self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.name))
    }
}

/// A string, or nothing.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
