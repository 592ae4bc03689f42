use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CollectorSelector, crds::field_map, is_default};

/// Attributes read from an HTTP endpoint or a database, on a schedule.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "fleetmanagement.grafana.com", version = "v1alpha1", category = "fleet", namespaced)]
#[kube(
    kind = "ExternalAttributeSync",
    plural = "externalattributesyncs",
    shortname = "fmeas",
    status = "ExternalAttributeSyncStatus"
)]
#[kube(doc = "Remote attributes from an outside source.")]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.kind"))]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Last Sync", type_ = "date", json_path = ".status.lastSyncTime"))]
#[kube(printcolumn(name = "Records", type_ = "integer", json_path = ".status.recordsApplied"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Selector", type_ = "string", json_path = ".spec.selector.matchers", priority = 1))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = 1
))]
pub struct ExternalAttributeSyncSpec {
    /// Where the records come from.
    pub source: ExternalSource,
    /// A duration such as 5m, or five-field cron with an optional CRON_TZ= prefix.
    #[schemars(length(min = 1))]
    pub schedule: String,
    /// Which collectors may get attributes.
    pub selector: CollectorSelector,
    /// How a record becomes attributes.
    pub mapping: AttributeMapping,
    /// Lets a result with no usable record withdraw every attribute.
    #[serde(default)]
    pub allow_empty_results: bool,
}

/// Where records come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.kind != 'HTTP' || (has(self.http) && !has(self.sql))", "message": "kind HTTP needs http and no sql"},
    {"rule": "self.kind != 'SQL' || (has(self.sql) && !has(self.http))", "message": "kind SQL needs sql and no http"},
    {
        "rule": "!has(self.secretRef) || (has(self.secretRef.name) && size(self.secretRef.name) > 0)",
        "message": "secretRef needs a name",
    },
]))]
pub struct ExternalSource {
    /// Which of http and sql applies.
    pub kind: SourceKind,
    /// An endpoint that answers with JSON, NDJSON or CSV.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpSource>,
    /// A database query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<SqlSource>,
    /// A Secret in this namespace, or for a cluster-scoped sync in the controller's. HTTP reads bearer-token, or username and password, ca.crt and header-NAME; SQL reads dsn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretReference>,
}

/// A kind of source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SourceKind {
    /// An endpoint.
    #[default]
    Http,
    /// PostgreSQL or MySQL.
    Sql,
}

/// An endpoint that answers with JSON, NDJSON or CSV.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpSource {
    /// The address. Credentials need https.
    #[schemars(length(min = 1))]
    pub url: String,
    /// The request's method. No body is sent.
    #[serde(default)]
    pub method: HttpMethod,
    /// Keys joined by dots that lead to the array of records. Empty if the answer is the array.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_path: String,
    /// What the answer is. The default is JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<SourceFormat>,
    /// The character between the columns of CSV. The default is a comma.
    #[schemars(length(max = 1))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub delimiter: String,
    /// Where a page names the next. Without it, an answer that has more pages is a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paging: Option<Paging>,
    /// With paging Body, the field that holds the next page's URL. The default is next.
    #[schemars(length(max = 200))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_field: String,
}

/// The format of an HTTP answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SourceFormat {
    /// An array of objects.
    #[default]
    Json,
    /// One object on each line.
    Ndjson,
    /// A line of column names, and then one for each record.
    Csv,
}

/// Where a page names the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Paging {
    /// In a Link header with rel=next.
    Link,
    /// In a field of its JSON.
    Body,
}

/// An HTTP method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HttpMethod {
    /// GET.
    #[default]
    Get,
    /// POST.
    Post,
}

/// A database query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SqlSource {
    /// postgres or mysql.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: String,
    /// One statement that only reads.
    #[schemars(length(min = 1))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub query: String,
}

/// Names a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct SecretReference {
    /// The Secret's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Empty, or the namespace of this object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// How a record becomes attributes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttributeMapping {
    /// The field that holds the collector's ID, or with join the value of that attribute.
    #[serde(rename = "collectorIDField")]
    #[schemars(length(min = 1))]
    pub collector_id_field: String,
    /// For each attribute key, the field that holds its value.
    #[schemars(transform = field_map, extend("minProperties" = 1))]
    pub attribute_fields: BTreeMap<String, String>,
    /// A record that lacks one of these fields is skipped.
    #[schemars(inner(length(min = 1)))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_keys: Vec<String>,
    /// Finds a record's collectors by a local attribute, and not by their exact ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub join: Option<Join>,
    /// Lets a dot in a field's name lead into an object or a list, as in site.slug or tags.0.name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nested_fields: bool,
}

/// How a record finds its collectors. Space around a value is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    /// A local attribute, such as hostname, or collector.id.
    #[schemars(length(min = 1, max = 200))]
    pub attribute: String,
    /// Compares without regard to case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_case: bool,
    /// Compares only what stands before the first dot, unless the value is an IP address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_domain: bool,
}

/// The outcome of the latest fetch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAttributeSyncStatus {
    /// When the source was last asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<Time>,
    /// When it last gave a usable answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_time: Option<Time>,
    /// How many records it gave.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_seen: i32,
    /// How many of them gave attributes to a selected collector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_applied: i32,
    /// How many of them matched no selected collector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_unmatched: i32,
    /// How many of them lacked the ID, a required field, or every mapped field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_unusable: i32,
    /// How many selected collectors fit several records by the join, and none exactly. They keep what they have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ambiguous_count: i32,
    /// The fields that the mapping names, and that no record has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing_fields: Vec<String>,
    /// How many collectors have attributes from this sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owned_count: i32,
    /// The attributes of at most 1,000 of them, or 10 for a cluster-scoped sync. The cap does not limit the sync's effect.
    #[schemars(length(max = 1000))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub owned_keys: Vec<OwnedKeys>,
    /// Whether the last answer of an SQL source came without TLS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clear_text: bool,
    /// How many values of the last answer Fleet would refuse.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped_values: i32,
    /// The key and the collector of the first of them, and why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_skipped: String,
    /// A digest of the selected collectors that the last answer had no record for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_record: String,
    /// The resource version of the Secret that the last fetch used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_version: String,
    /// The last value of the reconcile-requested-at annotation that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// While an edit waits for the brake: the selector that holds meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_force: Option<super::InForce>,
    /// Ready, Synced, Stalled and Truncated.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What a sync gives to one collector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnedKeys {
    /// The collector.
    #[serde(rename = "collectorID")]
    pub collector_id: String,
    /// Its attributes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}
