use std::{fmt, str::FromStr};

use kube::api::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The API group of every kind.
pub const GROUP: &str = "fleetmanagement.grafana.com";
/// The group with its one version.
pub const API_VERSION: &str = "fleetmanagement.grafana.com/v1alpha1";

/// One of this operator's kinds.
#[allow(missing_docs, reason = "each variant is the name of a documented type")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Pipeline,
    Collector,
    RemoteAttributePolicy,
    ExternalAttributeSync,
    CollectorDiscovery,
    PipelineDiscovery,
    TenantPolicy,
    AdmissionRule,
    Mesh,
    ClusterAttributePolicy,
    ClusterAttributeSync,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 11] = [
        Self::Pipeline,
        Self::Collector,
        Self::RemoteAttributePolicy,
        Self::ExternalAttributeSync,
        Self::CollectorDiscovery,
        Self::PipelineDiscovery,
        Self::TenantPolicy,
        Self::AdmissionRule,
        Self::Mesh,
        Self::ClusterAttributePolicy,
        Self::ClusterAttributeSync,
    ];

    /// The kinds that have a say in collectors' attributes.
    pub const WITH_ATTRIBUTES: [Self; 5] = [
        Self::ClusterAttributePolicy,
        Self::ClusterAttributeSync,
        Self::RemoteAttributePolicy,
        Self::ExternalAttributeSync,
        Self::Collector,
    ];

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pipeline => ("Pipeline", "pipelines", "fmp"),
            Self::Collector => ("Collector", "collectors", "fmcol"),
            Self::RemoteAttributePolicy => ("RemoteAttributePolicy", "remoteattributepolicies", "fmrap"),
            Self::ExternalAttributeSync => ("ExternalAttributeSync", "externalattributesyncs", "fmeas"),
            Self::CollectorDiscovery => ("CollectorDiscovery", "collectordiscoveries", "fmcd"),
            Self::PipelineDiscovery => ("PipelineDiscovery", "pipelinediscoveries", "fmpd"),
            Self::TenantPolicy => ("TenantPolicy", "tenantpolicies", "fmtp"),
            Self::AdmissionRule => ("AdmissionRule", "admissionrules", "fmar"),
            Self::Mesh => ("Mesh", "meshes", "fmm"),
            Self::ClusterAttributePolicy => ("ClusterAttributePolicy", "clusterattributepolicies", "fmcap"),
            Self::ClusterAttributeSync => ("ClusterAttributeSync", "clusterattributesyncs", "fmcas"),
        }
    }

    /// The name as a manifest spells it.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    /// The name in URLs and RBAC rules.
    pub fn plural(self) -> &'static str {
        self.names().1
    }

    /// The name for kubectl. Other operators have kinds called Pipeline and Collector too.
    pub fn short_name(self) -> &'static str {
        self.names().2
    }

    /// The name in webhook paths and metric labels.
    pub fn singular(self) -> String {
        self.name().to_lowercase()
    }

    /// Whether objects of this kind live in a namespace.
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::TenantPolicy | Self::AdmissionRule | Self::Mesh) && !self.is_fleet_wide()
    }

    /// Whether it gives attributes to collectors that have no object.
    pub fn is_fleet_wide(self) -> bool {
        matches!(self, Self::ClusterAttributePolicy | Self::ClusterAttributeSync)
    }

    /// Where the API server keeps this kind.
    pub fn resource(self) -> ApiResource {
        ApiResource {
            group: GROUP.into(),
            version: "v1alpha1".into(),
            api_version: API_VERSION.into(),
            kind: self.name().into(),
            plural: self.plural().into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| format!("{GROUP} has no kind {name}"))
    }
}
