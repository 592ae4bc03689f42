//! CustomResourceDefinitions, derived from the types.

use kube::CustomResourceExt;
use schemars::Schema;
use serde_json::{Value, json};

use super::*;

/// The CustomResourceDefinition of `kind`.
pub fn definition(kind: Kind) -> Value {
    let mut crd = json!(match kind {
        Kind::Pipeline => Pipeline::crd(),
        Kind::Collector => Collector::crd(),
        Kind::RemoteAttributePolicy => RemoteAttributePolicy::crd(),
        Kind::ExternalAttributeSync => ExternalAttributeSync::crd(),
        Kind::CollectorDiscovery => CollectorDiscovery::crd(),
        Kind::PipelineDiscovery => PipelineDiscovery::crd(),
        Kind::TenantPolicy => TenantPolicy::crd(),
        Kind::AdmissionRule => AdmissionRule::crd(),
        Kind::Mesh => Mesh::crd(),
        Kind::ClusterAttributePolicy => ClusterAttributePolicy::crd(),
        Kind::ClusterAttributeSync => ClusterAttributeSync::crd(),
    });
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        forbid_null(schema);
        // Flux takes an object without status for one that is current. This says that no generation was seen yet.
        if let Some(status) = schema.pointer_mut("/properties/status") {
            status["default"] = json!({"observedGeneration": -1});
        }
    }
    crd
}

/// The OpenAPI schema of `kind`.
pub fn schema(kind: Kind) -> Value {
    definition(kind).pointer_mut(SCHEMA).map(Value::take).unwrap_or_default()
}

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// The API server drops a null unless the field is nullable. So `source:` with nothing after it
/// reads as absent, and no rule has to test for null.
fn forbid_null(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("nullable");
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(forbid_null),
            ("items" | "additionalProperties", inner) => forbid_null(inner),
            _ => {}
        }
    }
}

pub(super) fn no_default(schema: &mut Schema) {
    schema.remove("default");
}

pub(super) fn attribute_map(schema: &mut Schema) {
    keyed_by_attribute(schema, "self.all(k, size(self[k]) <= 1024)", "values must be at most 1024 characters");
}

pub(super) fn field_map(schema: &mut Schema) {
    let rule = "self.all(k, size(self[k]) > 0 && size(self[k]) <= 1024)";
    keyed_by_attribute(schema, rule, "field names must be 1 to 1024 characters");
}

/// Fleet's limits are tighter. They are webhook rules, so that every stored object stays writable.
fn keyed_by_attribute(schema: &mut Schema, value_rule: &str, value_message: &str) {
    let rules = json!([
        {"rule": "self.all(k, size(k) > 0)", "message": "keys must not be empty"},
        {"rule": "self.all(k, !k.startsWith('collector.'))", "message": "keys that start with collector. are reserved"},
        {"rule": value_rule, "message": value_message},
    ]);
    schema.insert("maxProperties".into(), 100.into());
    schema.insert("x-kubernetes-validations".into(), rules);
}
