use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, core::Selector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Confines users, groups and service accounts to part of the fleet.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet")]
#[kube(kind = "TenantPolicy", plural = "tenantpolicies", shortname = "fmtp", status = "TenantPolicyStatus")]
#[kube(doc = "Confines subjects to the collectors that a matcher selects.")]
#[kube(printcolumn(name = "Subjects", type_ = "integer", json_path = ".status.boundSubjectCount"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Required", type_ = "string", json_path = ".spec.requiredMatchers", priority = 1))]
#[kube(printcolumn(name = "All", type_ = "boolean", json_path = ".spec.requireAll", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct TenantPolicySpec {
    /// Whom the policy binds.
    #[schemars(length(min = 1))]
    pub subjects: Vec<Subject>,
    /// Their objects must hold at least one of these matchers, or with requireAll each of them.
    #[schemars(length(min = 1, max = 100), inner(length(max = 200)))]
    pub required_matchers: Vec<String>,
    /// Whether all of requiredMatchers are needed together, as in "this team and this environment".
    #[serde(default, skip_serializing_if = "is_default")]
    pub require_all: bool,
    /// In which namespaces the policy applies. Absent or empty means all.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

/// A user, group or service account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Subject {
    /// User, Group or ServiceAccount.
    pub kind: String,
    /// The subject's name.
    pub name: String,
    /// The namespace of a ServiceAccount.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_group: String,
}

/// Whether the policy can be enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicyStatus {
    /// How many subjects the policy names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound_subject_count: i32,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready and Valid.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Parses a `namespaceSelector`. An absent one selects every namespace.
pub fn namespace_selector(selector: Option<&LabelSelector>) -> Result<Selector, String> {
    let selector = selector.cloned().unwrap_or_default();
    for term in selector.match_expressions.iter().flatten() {
        let has_values = term.values.as_ref().is_some_and(|values| !values.is_empty());
        match (term.operator.as_str(), has_values) {
            _ if term.key.trim().is_empty() => return Err("an expression has no key".into()),
            ("In" | "NotIn", true) | ("Exists" | "DoesNotExist", false) => {}
            ("In" | "NotIn", false) => return Err(format!("{} needs at least one value", term.operator)),
            ("Exists" | "DoesNotExist", true) => return Err(format!("{} takes no values", term.operator)),
            _ => return Err("the operator must be In, NotIn, Exists or DoesNotExist".into()),
        }
    }
    Selector::try_from(selector).map_err(|error| error.to_string())
}
