//! Gives a pod its mesh's sidecar.
//!
//! The sidecar's configuration travels in the pod's own annotations. It has no probe and is not
//! enrolled in Fleet. So neither the controller nor Fleet can keep an application from starting.

use fleet_shared::{
    mesh::{
        Layout, alloy,
        pod::{self, Parts},
    },
    resources::{GROUP, keys},
};
use serde_json::{Value, json};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == *name)
}

/// The JSON Patch for a new pod in a namespace that `mesh` watches, or why it gets no sidecar.
pub fn inject(pod: &Value, mesh: Option<&Layout>) -> Result<Vec<Value>, String> {
    if pod["metadata"]["labels"][keys::INJECT] != "true" {
        return Ok(Vec::new());
    }
    let mesh = mesh.ok_or("no Mesh watches this namespace")?;
    let (spec, mut patch) = (&pod["spec"], Vec::new());
    if spec["hostNetwork"] == true || spec["os"]["name"] == "windows" {
        return Err("a sidecar needs Linux, and a network of the pod's own".into());
    }
    if named(&spec["initContainers"], &pod::ALLOY.into()).is_none() {
        patch = sidecar(pod, mesh)?;
    }
    // On a second pass this serves the containers that other webhooks have added since.
    for (index, container) in items(&spec["containers"]).iter().enumerate() {
        patch.extend(append(&format!("/spec/containers/{index}/env"), &container["env"], variables(&container["env"])));
    }
    Ok(patch)
}

fn sidecar(pod: &Value, mesh: &Layout) -> Result<Vec<Value>, String> {
    let resources = pod::resources(mesh.spec.sidecar.resources.as_ref(), 64);
    let Parts { mut alloy, helper, mut volumes, files } = Parts::new(mesh, alloy::forwarder(mesh), resources, false);
    alloy["restartPolicy"] = "Always".into();
    let file =
        |name| json!({"path": name, "fieldRef": {"fieldPath": format!("metadata.annotations['{GROUP}/{name}']")}});
    volumes
        .push(json!({"name": pod::CONFIG_VOLUME, "downwardAPI": {"items": files.keys().map(file).collect::<Value>()}}));
    let (spec, containers): (_, Vec<_>) = (&pod["spec"], helper.into_iter().chain([alloy]).collect());

    let ours = [("volumes", &volumes), ("containers", &containers), ("initContainers", &containers)];
    for (field, list) in ours {
        if let Some(taken) = list.iter().find_map(|item| named(&spec[field], &item["name"])) {
            return Err(format!("the pod's {field} already have one named {}", taken["name"]));
        }
    }
    let mut ports = items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"]));
    if let Some(port) =
        ports.find(|port| [4317, 4318, pod::ALLOY_PORT].iter().any(|ours| port["containerPort"] == *ours))
    {
        return Err(format!("the pod uses port {}, which the sidecar needs", port["containerPort"]));
    }

    let (mut labels, mut annotations) = (pod["metadata"]["labels"].clone(), pod["metadata"]["annotations"].clone());
    if !annotations.is_object() {
        annotations = json!({});
    }
    files.into_iter().for_each(|(name, text)| annotations[format!("{GROUP}/{name}")] = text.into());
    if mesh.spec.mtls.enabled {
        labels[keys::IDENTITY] = mesh.name.as_str().into();
    }
    // Ours go first, so that they are there for the pod's own init containers too.
    let init = [&containers, items(&spec["initContainers"])].concat();
    let mut patch = vec![
        add("/metadata/labels", labels),
        add("/metadata/annotations", annotations),
        add("/spec/initContainers", init.into()),
    ];
    patch.extend(append("/spec/volumes", &spec["volumes"], volumes));
    let secrets = mesh.spec.image_pull_secrets.iter().map(|secret| json!(secret));
    let missing = secrets.filter(|secret| named(&spec["imagePullSecrets"], &secret["name"]).is_none());
    patch.extend(append("/spec/imagePullSecrets", &spec["imagePullSecrets"], missing.collect()));
    Ok(patch)
}

/// A container that names an endpoint of its own keeps it.
fn variables(env: &Value) -> Vec<Value> {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let endpoint = |address: &str| variable(ENDPOINT, &format!("http://{address}"));
    match (named(env, &ENDPOINT.into()), named(env, &PROTOCOL.into())) {
        (Some(_), _) => Vec::new(),
        (None, Some(protocol)) if protocol["value"] == "grpc" => vec![endpoint(alloy::LOCAL_GRPC)],
        (None, Some(_)) => vec![endpoint(alloy::LOCAL_HTTP)],
        (None, None) => vec![endpoint(alloy::LOCAL_HTTP), variable(PROTOCOL, "http/protobuf")],
    }
}

/// `add` also replaces, so a list or map is written whole whether or not the pod has it.
fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn append(path: &str, list: &Value, more: Vec<Value>) -> Option<Value> {
    (!more.is_empty()).then(|| add(path, [items(list), &more].concat().into()))
}
