//! What the objects of a Mesh's components are made with.

use fleet_shared::{
    mesh::Layout,
    resources::{API_VERSION, Component, Kind, keys},
    watch::Key,
};
use serde_json::{Value, json};

use super::kinds::Of;
use crate::fleet::digest;

/// The label that tells a mesh's components apart. With the mesh's own, it is all that a selector holds.
pub(super) const COMPONENT: &str = "app.kubernetes.io/component";

/// An object that should exist.
#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub(super) kind: Of,
    pub(super) key: Key,
    pub(super) object: Value,
}

impl Wanted {
    /// Completes `object` with its name, its labels, its owner, and a hash that shows when it is to change.
    pub(super) fn new(kind: Of, key: Key, labels: Value, mut owner: Value, mut object: Value) -> Self {
        owner["controller"] = true.into();
        (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
        object["metadata"] = json!({"name": key.name, "labels": labels, "ownerReferences": [owner]});
        if !key.namespace.is_empty() {
            object["metadata"]["namespace"] = json!(key.namespace);
        }
        drop_nulls(&mut object);
        // A Secret's hash would be a way to test guesses at it.
        if kind != Of::SECRET {
            object["metadata"]["annotations"] = json!({keys::CONFIG_HASH: digest(&object.to_string())});
        }
        Self { kind, key, object }
    }

    /// `Deployment telemetry/main-gateway`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", self.kind.name, self.key)
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Makes the objects of one component.
pub(super) struct Stage<'a> {
    pub(super) mesh: &'a Layout,
    pub(super) name: String,
    component: &'static str,
    uid: &'a str,
    pub(super) objects: Vec<Wanted>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(mesh: &'a Layout, uid: &'a str, component: &'static str) -> Self {
        Self { mesh, name: mesh.named(component), component, uid, objects: Vec::new() }
    }

    pub(super) fn selector(&self) -> Value {
        json!({keys::MESH: self.mesh.name, COMPONENT: self.component})
    }

    pub(super) fn add_as(&mut self, kind: Of, key: Key, object: Value) {
        let mut labels = self.selector();
        if kind == Of::CSI_DRIVER {
            // Without it, OpenShift lets only privileged namespaces mount the driver's volumes.
            labels["security.openshift.io/csi-ephemeral-volume-profile"] = "restricted".into();
        }
        let owner = json!({"apiVersion": API_VERSION, "kind": Kind::Mesh, "name": self.mesh.name, "uid": self.uid});
        self.objects.push(Wanted::new(kind, key, labels, owner, object));
    }

    /// Adds an object in the install namespace, named after the component.
    pub(super) fn add(&mut self, kind: Of, object: Value) {
        self.add_as(kind, Key::new(&self.mesh.spec.install_namespace, &self.name), object);
    }

    /// Adds the component's account, and its rights in the cluster if it has any.
    pub(super) fn add_account(&mut self, rules: Vec<Value>) {
        self.add(Of::ACCOUNT, json!({"automountServiceAccountToken": !rules.is_empty()}));
        if rules.is_empty() {
            return;
        }
        let key = Key::new("", &format!("fleet-mesh:{}:{}", self.mesh.name, self.component));
        let subject =
            json!({"kind": Of::ACCOUNT.name, "namespace": self.mesh.spec.install_namespace, "name": self.name});
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": Of::ROLE.name, "name": key.name});
        self.add_as(Of::ROLE, key.clone(), json!({"rules": rules}));
        self.add_as(Of::BINDING, key, json!({"roleRef": role, "subjects": [subject]}));
    }

    pub(super) fn add_service(&mut self, ports: &[(&str, u16)]) {
        let ports: Value =
            ports.iter().map(|(name, port)| json!({"name": name, "port": port, "targetPort": port})).collect();
        self.add(Of::SERVICE, json!({"spec": {"selector": self.selector(), "ports": ports}}));
    }

    /// The spec of a workload with this pod. Its pods roll when `read_once`, what they read only at their start, changes.
    pub(super) fn workload(&self, placement: &Component, read_once: &Value, mut pod: Value) -> Value {
        pod["serviceAccountName"] = self.name.as_str().into();
        pod["imagePullSecrets"] = json!(self.mesh.spec.image_pull_secrets);
        pod["priorityClassName"] = json!(placement.priority_class_name);
        pod["nodeSelector"] = json!(placement.node_selector);
        pod["nodeSelector"]["kubernetes.io/os"] = "linux".into();
        if !placement.tolerations.is_empty() {
            pod["tolerations"] = json!(placement.tolerations);
        }
        let metadata =
            json!({"labels": self.selector(), "annotations": {keys::CONFIG_HASH: digest(&read_once.to_string())}});
        json!({"selector": {"matchLabels": self.selector()}, "template": {"metadata": metadata, "spec": pod}})
    }
}

/// An RBAC rule.
pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A variable that holds a field of the pod.
pub(super) fn from_pod(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

/// Gives a container its three probes, and five minutes to start.
pub(super) fn probe(container: &mut Value, port: u16, live: &str, ready: &str) {
    let get = |path| json!({"path": path, "port": port});
    container["startupProbe"] = json!({"httpGet": get(ready), "periodSeconds": 2, "failureThreshold": 150});
    container["livenessProbe"] = json!({"httpGet": get(live), "timeoutSeconds": 5, "failureThreshold": 6});
    container["readinessProbe"] = json!({"httpGet": get(ready), "timeoutSeconds": 5});
}
