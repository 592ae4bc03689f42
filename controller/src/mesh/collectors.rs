//! The gateway and the node agents.

use fleet_shared::{
    mesh::{
        Layout, alloy,
        pod::{self, Parts},
    },
    resources::{Component, keys},
};
use serde_json::{Value, json};

use super::{
    kinds::Of,
    sources::Sources,
    stage::{Stage, Wanted, from_pod, probe, rule},
};

pub(super) fn gateway(mesh: &Layout, uid: &str, cluster_id: &str, sources: &Sources) -> Vec<Wanted> {
    let (mut stage, asked) = (Stage::new(mesh, uid, "gateway"), &mesh.spec.gateway);
    stage.add_account(Vec::new());
    let config = alloy::enrolment(mesh, cluster_id, "gateway", "POD_NAME") + &alloy::gateway(mesh);
    let mut spec = enrolled(&mut stage, &asked.component, config, sources);
    spec["replicas"] = asked.replicas.unwrap_or(2).into();
    spec["template"]["spec"]["topologySpreadConstraints"] = json!([{
        "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": spec["selector"],
    }]);
    stage.add_service(&[("otlp-grpc", 4317), ("otlp-http", 4318)]);
    stage.add(Of::BUDGET, json!({"spec": {"maxUnavailable": 1, "selector": spec["selector"]}}));
    stage.add(Of::DEPLOYMENT, json!({"spec": spec}));
    stage.objects
}

pub(super) fn agents(mesh: &Layout, uid: &str, cluster_id: &str, sources: &Sources) -> Vec<Wanted> {
    let (mut stage, read) = (Stage::new(mesh, uid, "agent"), ["get", "list", "watch"]);
    stage.add_account(vec![
        rule("", &["endpoints", "namespaces", "nodes", "pods", "services"], &read),
        rule("discovery.k8s.io", &["endpointslices"], &read),
    ]);
    let config = alloy::enrolment(mesh, cluster_id, "agent", "NODE_NAME") + &alloy::forwarder(mesh);
    let mut spec = enrolled(&mut stage, &mesh.spec.agent, config, sources);
    spec["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": "10%"}});
    stage.add(Of::DAEMON_SET, json!({"spec": spec}));
    stage.objects
}

/// Adds the configuration of an Alloy that Fleet manages, and gives the spec of its workload.
fn enrolled(stage: &mut Stage<'_>, component: &Component, config: String, sources: &Sources) -> Value {
    let (mesh, resources) = (stage.mesh, pod::resources(component.resources.as_ref(), 192));
    let Parts { mut alloy, mut helper, mut volumes, files } = Parts::new(mesh, config, resources, true);
    let secret = &mesh.spec.credentials_secret;
    let from_secret = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    alloy["env"] = json!([
        from_secret("FLEET_URL", "base-url"),
        from_secret("FLEET_USERNAME", "username"),
        from_pod("POD_NAME", "metadata.name"),
        from_pod("NODE_NAME", "spec.nodeName"),
    ]);
    alloy["ports"] = json!([{"name": "http", "containerPort": pod::ALLOY_PORT}]);
    // The kubelet keeps this file fresh, and Alloy reads it for each call, so a new token needs no restart.
    if let Some(mounts) = alloy["volumeMounts"].as_array_mut() {
        mounts.push(pod::mount("credentials", pod::CREDENTIALS));
    }
    volumes.push(json!({"name": "credentials", "secret": {"secretName": secret}}));
    volumes.push(json!({"name": pod::CONFIG_VOLUME, "configMap": {"name": stage.name}}));
    // /-/healthy fails with any one component, so a bad pipeline would restart every collector.
    probe(&mut alloy, pod::ALLOY_PORT, "/-/ready", "/-/ready");
    if let Some(helper) = &mut helper {
        probe(helper, pod::HELPER_PORT, "/live", "/ready");
    }

    let read_once = json!([files, sources.stack, sources.root.as_ref().map(|root| &root.certificate)]);
    let pod = json!({"initContainers": helper.as_slice(), "containers": [alloy], "volumes": volumes});
    let mut spec = stage.workload(component, &read_once, pod);
    if mesh.spec.mtls.enabled {
        spec["template"]["metadata"]["labels"][keys::IDENTITY] = mesh.name.as_str().into();
    }
    stage.add(Of::CONFIG_MAP, json!({"data": files}));
    spec
}
