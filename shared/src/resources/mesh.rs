use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Toleration,
    apimachinery::pkg::{apis::meta::v1::Condition, util::intstr::IntOrString},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// The collectors of a cluster, and the hops between them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet")]
#[kube(kind = "Mesh", plural = "meshes", shortname = "fmm", status = "MeshStatus")]
#[kube(doc = "Installs Alloy collectors, enrols them in Fleet and secures the hops between them. Alpha.")]
#[kube(printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.installNamespace"))]
#[kube(printcolumn(name = "mTLS", type_ = "boolean", json_path = ".spec.mtls.enabled"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct MeshSpec {
    /// Where the gateway, the agents and SPIRE run. It has to exist.
    pub install_namespace: String,
    /// Whose pods can get a sidecar, and whose workloads a Pipeline.
    #[schemars(length(max = 500))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub watch_namespaces: Vec<String>,
    /// A Secret in the install namespace with base-url, username and password: a read-only token for collectors.
    pub credentials_secret: String,
    /// Mutual TLS between sidecars, agents and the gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtls: MutualTls,
    /// Images to use instead of the defaults.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: MeshImages,
    /// Registry Secrets in the install namespace, or else the controller's. They are copied where pods need them.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_secrets: Vec<PullSecret>,
    /// Local attributes of the gateway and the agents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    /// OpenShift leaves user IDs to the cluster, and grants SPIRE's agents the privileged constraint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub platform: Platform,
    /// Alloy's --stability.level on the gateway and the agents, for Pipelines that need more than the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stability_level: StabilityLevel,
    /// Whether Pipelines on the gateway and the agents may use community components.
    #[serde(default, skip_serializing_if = "is_default")]
    pub community_components: bool,
    /// The Alloy Deployment that everything is sent to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gateway: Gateway,
    /// The Alloy on each node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Component,
    /// The Alloy in each injected pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecar: Sidecar,
    /// SPIRE's server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spire_server: Component,
    /// SPIRE's agent on each node. Without tolerations it tolerates every taint, as a sidecar can be anywhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spire_agent: Component,
}

/// The least mature components that Alloy loads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StabilityLevel {
    /// Alloy's default.
    #[default]
    GenerallyAvailable,
    /// Those in public preview too.
    PublicPreview,
    /// All of them.
    Experimental,
}

/// Identities from SPIRE.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MutualTls {
    /// Whether the gateway takes data only from holders of an identity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: bool,
    /// Lets SPIRE's agents talk to kubelets whose certificates are self-signed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_kubelet_verification: bool,
    /// Use the SPIRE that the cluster has, through ClusterSPIFFEIDs, and install none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_spire: Option<ExistingSpire>,
}

/// A SPIRE with its controller manager and CSI driver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExistingSpire {
    /// The class that its controller manager serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_name: String,
    /// Its CSI driver. Defaults to csi.spiffe.io.
    #[serde(default, skip_serializing_if = "is_default")]
    pub csi_driver: String,
    /// The file name of its agents' socket. Defaults to spire-agent.sock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub socket_name: String,
}

/// Full image references.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MeshImages {
    /// Alloy.
    pub alloy: Option<String>,
    /// SPIRE's server.
    pub spire_server: Option<String>,
    /// SPIRE's agent.
    pub spire_agent: Option<String>,
    /// SPIRE's controller manager, which registers identities.
    pub spire_controller_manager: Option<String>,
    /// The SPIFFE helper, which writes certificates to files.
    pub spiffe_helper: Option<String>,
    /// The SPIFFE CSI driver.
    pub csi_driver: Option<String>,
    /// The CSI node driver registrar.
    pub csi_registrar: Option<String>,
}

/// Names a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullSecret {
    /// The Secret's name, which its copies have too.
    pub name: String,
}

/// The kind of cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Platform {
    /// Pods name their own user.
    #[default]
    Kubernetes,
    /// Security context constraints assign users.
    OpenShift,
}

/// The gateway's size and place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gateway {
    /// How many pods. Defaults to 2.
    #[schemars(range(min = 1))]
    pub replicas: Option<i32>,
    /// What each needs, and where it runs.
    #[serde(flatten)]
    pub component: Component,
}

/// What a component's pods need, and where they run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// Those of its main container. They replace the defaults.
    pub resources: Option<Resources>,
    /// The labels that its nodes must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// The taints that it tolerates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// Its priority class.
    pub priority_class_name: Option<String>,
}

/// What a sidecar needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sidecar {
    /// Those of its Alloy. They replace the defaults.
    pub resources: Option<Resources>,
}

/// A container's resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What is set aside for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: BTreeMap<String, IntOrString>,
    /// The most that it may use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: BTreeMap<String, IntOrString>,
}

/// How far the installation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MeshStatus {
    /// How many workloads ask for a Pipeline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: i32,
    /// The first 20 of them whose Pipeline cannot be written, each with the cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped_workloads: Vec<String>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready and Synced. Their message names what the installation waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
