//! Small valid objects, for tests to vary.

use serde_json::{Value, json};

/// Alloy contents that no rule objects to.
pub const CONTENTS: &str = r#"prometheus.exporter.self "alloy" { }

prometheus.scrape "alloy" {
  targets    = prometheus.exporter.self.alloy.targets
  forward_to = [prometheus.remote_write.cloud.receiver]
}

prometheus.remote_write "cloud" {
  endpoint {
    url = "https://prometheus.example.com/api/prom/push"
  }
}
"#;

/// Changes to a manifest.
pub trait Vary: Sized {
    /// Sets the value at a path such as `spec.source.type`.
    #[must_use]
    fn with(self, path: &str, value: impl Into<Value>) -> Self;
    /// Sets one of our annotations.
    #[must_use]
    fn annotated(self, name: &str, value: &str) -> Self;
}

impl Vary for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self, |parent, step| &mut parent[step]) = value.into();
        self
    }

    fn annotated(mut self, name: &str, value: &str) -> Self {
        self["metadata"]["annotations"][format!("fleetmanagement.grafana.com/{name}")] = value.into();
        self
    }
}

/// An object of one of our kinds, in the namespace `default` if the kind has one.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    let object = json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    if matches!(kind, "TenantPolicy" | "AdmissionRule" | "Mesh") || kind.starts_with("Cluster") {
        object
    } else {
        object.with("metadata.namespace", "default")
    }
}

/// An object of a core kind, with nothing but its name.
pub fn core(kind: &str, namespace: &str, name: &str) -> Value {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    if namespace.is_empty() { object } else { object.with("metadata.namespace", namespace) }
}

/// A Pipeline for the collectors with `env=prod`.
pub fn pipeline(name: &str) -> Value {
    object("Pipeline", name, json!({"contents": CONTENTS, "matchers": ["env=prod"]}))
}

/// A read-only Pipeline.
pub fn mirror(name: &str, id: &str) -> Value {
    pipeline(name).annotated("import-mode", "read-only").annotated("fleet-pipeline-id", id)
}

/// A Collector that is named after its ID.
pub fn collector(id: &str) -> Value {
    object("Collector", id, json!({"id": id}))
}

/// A policy for the collectors with `env=prod`.
pub fn policy(name: &str, attributes: Value) -> Value {
    object("RemoteAttributePolicy", name, json!({"selector": {"matchers": ["env=prod"]}, "attributes": attributes}))
}

/// A daily sync for the collectors with `env=prod`, which maps the fields `id` and `rack`.
pub fn sync(name: &str, source: Value) -> Value {
    let mapping = json!({"collectorIDField": "id", "attributeFields": {"rack": "rack"}});
    object(
        "ExternalAttributeSync",
        name,
        json!({"source": source, "schedule": "24h", "selector": {"matchers": ["env=prod"]}, "mapping": mapping}),
    )
}

/// The same policy for the whole fleet.
pub fn cluster_policy(name: &str, attributes: Value) -> Value {
    object("ClusterAttributePolicy", name, policy(name, attributes)["spec"].take())
}

/// The same sync for the whole fleet.
pub fn cluster_sync(name: &str, source: Value) -> Value {
    object("ClusterAttributeSync", name, sync(name, source)["spec"].take())
}

/// The source of a sync that fetches `url`.
pub fn http(url: &str) -> Value {
    json!({"kind": "HTTP", "http": {"url": url}})
}

/// The source of a sync that runs `query`, with the DSN in the Secret `database`.
pub fn sql(driver: &str, query: &str) -> Value {
    json!({"kind": "SQL", "sql": {"driver": driver, "query": query}, "secretRef": {"name": "database"}})
}

/// A Secret in the namespace `default`.
pub fn secret(name: &str, data: Value) -> Value {
    core("Secret", "default", name).with("stringData", data)
}

/// An AdmissionRule on Pipelines with one expression.
pub fn rule(name: &str, expression: &str) -> Value {
    object("AdmissionRule", name, json!({"kinds": ["Pipeline"], "validations": [{"expression": expression}]}))
}
