use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, is_default};

/// CEL tests that objects must pass, over their parsed matchers and contents.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet")]
#[kube(kind = "AdmissionRule", plural = "admissionrules", shortname = "fmar")]
#[kube(doc = "An administrator's own admission rule.")]
#[kube(printcolumn(name = "Kinds", type_ = "string", json_path = ".spec.kinds"))]
#[kube(printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct AdmissionRuleSpec {
    /// The kinds that the rule judges. AdmissionRule cannot be one.
    #[schemars(length(min = 1, max = 16))]
    pub kinds: Vec<Kind>,
    /// In which namespaces the rule applies. Absent or empty means all.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// What a failed validation does.
    #[serde(default)]
    pub action: RuleAction,
    /// The tests.
    #[schemars(length(min = 1, max = 64))]
    pub validations: Vec<Validation>,
}

/// What a failed validation does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RuleAction {
    /// Refuse the object.
    #[default]
    Deny,
    /// Admit it with a warning.
    Warn,
    /// Admit it, and note the failure in the audit log.
    Audit,
}

/// One test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    /// CEL that is true for an acceptable object.
    #[schemars(length(min = 1, max = 4096))]
    pub expression: String,
    /// What to tell the author when it is false.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// CEL that gives that text. If it fails, message is used.
    #[schemars(length(max = 4096))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub message_expression: String,
}
