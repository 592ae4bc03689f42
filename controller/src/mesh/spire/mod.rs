//! SPIRE: a mesh's own, or its identities in one that the cluster has.
//!
//! Our own reads its identities from files, so it needs no CRD and cannot disturb another SPIRE.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_shared::{
    mesh::{
        Layout,
        pod::{self, mount},
    },
    resources::{Platform, keys},
    watch::Key,
};
use serde_json::{Value, json};

use super::{
    kinds::Of,
    root::Root,
    stage::{COMPONENT, Stage, Wanted, from_pod, probe, rule},
};

/// The component that holds the root's Secret.
pub(super) const SERVER: &str = "spire-server";
const AGENT: &str = "spire-agent";
const IDENTITIES: &str = "spire-identities";
/// What must stay for as long as a pod has an identity.
pub(super) const COMPONENTS: [&str; 3] = [SERVER, AGENT, IDENTITIES];

const HEALTH_PORT: u16 = 8080;
const CONFIG: &str = "/run/spire/config";

fn trust_domain(mesh: &Layout) -> String {
    format!("{}.mesh.internal", mesh.name)
}

/// Fills in a configuration file. Only names that [`Layout::faults`] has passed go in.
fn fill(template: &str, mesh: &Layout) -> String {
    template
        .replace("$TRUST_DOMAIN", &trust_domain(mesh))
        .replace("$MESH", &mesh.name)
        .replace("$AGENT_ACCOUNT", &format!("{}:{}", mesh.spec.install_namespace, mesh.named(AGENT)))
        .replace("$SERVER", &mesh.host(SERVER))
        .replace("$SKIP_KUBELET_VERIFICATION", &mesh.spec.mtls.skip_kubelet_verification.to_string())
}

fn container(name: &str, image: Option<&str>, default_image: &str, args: Value, mounts: Value) -> Value {
    let (image, resources) = (image.unwrap_or(default_image), pod::resources(None, 32));
    json!({"name": name, "image": image, "args": args, "volumeMounts": mounts, "resources": resources})
}

/// One file for each identity: the nodes', the gateway's, the agents', and the sidecars' of each namespace.
fn entries(mesh: &Layout) -> BTreeMap<String, String> {
    let id = |path: &str| format!("spiffe://{}/{path}", trust_domain(mesh));
    let entry = |name: &str, parent: &str, selectors: &[String], hosts: &[String]| {
        let spec = json!({"spiffeID": id(name), "parentID": id(parent), "selectors": selectors, "dnsNames": hosts});
        let name = name.replace('/', ".");
        let entry = json!({"apiVersion": Of::SPIFFE_ID.api_version, "kind": "ClusterStaticEntry", "metadata": {"name": name}, "spec": spec});
        (format!("{name}.yaml"), format!("{entry:#}"))
    };
    let ours = |role| [format!("k8s:ns:{}", mesh.spec.install_namespace), format!("k8s:sa:{}", mesh.named(role))];
    let sidecars = mesh.spec.watch_namespaces.iter().map(|namespace| {
        let selectors = [format!("k8s:ns:{namespace}"), format!("k8s:pod-label:{}:{}", keys::IDENTITY, mesh.name)];
        entry(&format!("sidecar/{namespace}"), "nodes", &selectors, &[])
    });
    let fixed = [
        entry("nodes", "spire/server", &[format!("k8s_psat:cluster:{}", mesh.name)], &[]),
        // Alloy checks a server's host name, not its SPIFFE ID.
        entry("gateway", "nodes", &ours("gateway"), &[mesh.host("gateway")]),
        entry("agent", "nodes", &ours("agent"), &[]),
    ];
    fixed.into_iter().chain(sidecars).collect()
}

pub(super) fn server(mesh: &Layout, uid: &str, root: &Root) -> Vec<Wanted> {
    let (mut stage, images, asked) = (Stage::new(mesh, uid, SERVER), &mesh.spec.images, &mesh.spec.spire_server);
    stage.add_account(vec![
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule("", &["nodes", "pods"], &["get", "list"]),
    ]);
    let [certificate, key] = [&root.certificate, &root.key].map(|pem| BASE64_STANDARD.encode(pem));
    stage.add(Of::SECRET, json!({"type": "kubernetes.io/tls", "data": {"tls.crt": certificate, "tls.key": key}}));
    let files = json!({
        "server.conf": fill(include_str!("server.conf"), mesh),
        "manager.conf": fill(include_str!("manager.conf"), mesh),
    });
    // The manager reads the entries again every few seconds, so they are no cause for a restart.
    let mut data = files.clone();
    entries(mesh).into_iter().for_each(|(name, entry)| data[name] = entry.into());
    stage.add(Of::CONFIG_MAP, json!({"data": data}));
    stage.add_service(&[("grpc", 8081)]);

    let (config, socket) = (mount("config", CONFIG), mount("socket", "/run/spire/socket"));
    let mut server = container(
        SERVER,
        images.spire_server.as_deref(),
        "ghcr.io/spiffe/spire-server:1.15.3",
        json!(["-config", format!("{CONFIG}/server.conf")]),
        json!([config, socket, mount("root", "/run/spire/root"), mount("data", "/run/spire/data")]),
    );
    server["resources"] = pod::resources(asked.resources.as_ref(), 96);
    probe(&mut server, HEALTH_PORT, "/live", "/ready");
    // It serves no probe while it reads from files.
    let mut manager = container(
        "spire-controller-manager",
        images.spire_controller_manager.as_deref(),
        "ghcr.io/spiffe/spire-controller-manager:0.7.0",
        json!(["-config", format!("{CONFIG}/manager.conf")]),
        json!([config, socket]),
    );
    for container in [&mut server, &mut manager] {
        container["securityContext"] = pod::restricted(mesh, 1000);
    }
    let pod = json!({
        "containers": [server, manager],
        "securityContext": {"fsGroup": (mesh.spec.platform == Platform::Kubernetes).then_some(1000)},
        "volumes": [
            {"name": "config", "configMap": {"name": stage.name}},
            {"name": "root", "secret": {"secretName": stage.name}},
            {"name": "socket", "emptyDir": {}},
        ],
    });
    let mut spec = stage.workload(asked, &json!([files, root.certificate]), pod);
    (spec["replicas"], spec["serviceName"]) = (1.into(), stage.name.as_str().into());
    spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    stage.add(Of::STATEFUL_SET, json!({"spec": spec}));
    stage.objects
}

/// One pod on each node: the agent, and the CSI driver that mounts its socket into other pods.
pub(super) fn agents(mesh: &Layout, uid: &str, root: &Root) -> Vec<Wanted> {
    let (mut stage, images, asked) = (Stage::new(mesh, uid, AGENT), &mesh.spec.images, &mesh.spec.spire_agent);
    let (driver_name, is_openshift) = (mesh.csi_driver(), mesh.spec.platform == Platform::OpenShift);
    let mut privileged = rule("security.openshift.io", &["securitycontextconstraints"], &["use"]);
    privileged["resourceNames"] = json!(["privileged"]);
    let kubelet = rule("", &["nodes", "nodes/proxy", "pods"], &["get"]);
    stage.add_account([kubelet].into_iter().chain(is_openshift.then_some(privileged)).collect());
    let files = json!({"agent.conf": fill(include_str!("agent.conf"), mesh), "bundle.pem": root.certificate});
    stage.add(Of::CONFIG_MAP, json!({"data": files}));
    let driver = json!({"attachRequired": false, "podInfoOnMount": true, "fsGroupPolicy": "None", "volumeLifecycleModes": ["Ephemeral"]});
    stage.add_as(Of::CSI_DRIVER, Key::new("", &driver_name), json!({"spec": driver}));

    let (socket, plugin) = (mount("socket", "/run/spire/socket"), mount("plugin", "/csi"));
    let plugin_folder = format!("/var/lib/kubelet/plugins/{driver_name}");
    let mut agent = container(
        AGENT,
        images.spire_agent.as_deref(),
        "ghcr.io/spiffe/spire-agent:1.15.3",
        json!(["-config", format!("{CONFIG}/agent.conf")]),
        json!([
            mount("config", CONFIG),
            socket,
            mount("data", "/run/spire/data"),
            mount("token", "/var/run/secrets/tokens")
        ]),
    );
    // A node's name often does not resolve in a pod. Its address is in the kubelet's certificate too.
    agent["env"] = json!([from_pod("MY_NODE_NAME", "status.hostIP")]);
    agent["resources"] = pod::resources(asked.resources.as_ref(), 64);
    probe(&mut agent, HEALTH_PORT, "/live", "/ready");
    let mut driver = container(
        "csi-driver",
        images.csi_driver.as_deref(),
        "ghcr.io/spiffe/spiffe-csi-driver:0.2.12",
        json!([
            "-workload-api-socket-dir",
            socket["mountPath"],
            "-csi-socket-path",
            "/csi/csi.sock",
            "-plugin-name",
            driver_name
        ]),
        json!([socket, plugin, {"name": "pods", "mountPath": "/var/lib/kubelet/pods", "mountPropagation": "Bidirectional"}]),
    );
    driver["env"] = json!([from_pod("MY_NODE_NAME", "spec.nodeName")]);
    driver["securityContext"] = json!({"privileged": true, "readOnlyRootFilesystem": true});
    let mut registrar = container(
        "csi-registrar",
        images.csi_registrar.as_deref(),
        "registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.15.0",
        json!([
            "-csi-address=/csi/csi.sock",
            format!("-kubelet-registration-path={plugin_folder}/csi.sock"),
            "-http-endpoint=:9809"
        ]),
        json!([plugin, mount("registry", "/registration")]),
    );
    probe(&mut registrar, 9809, "/healthz", "/healthz");
    // Under SELinux, other pods can use the socket only once its folder is relabelled.
    let mut relabel = container("relabel", None, pod::alloy_image(mesh), Value::Null, json!([socket]));
    relabel["command"] = json!(["chcon", "-R", "-t", "container_file_t", socket["mountPath"]]);
    for container in [&mut agent, &mut registrar, &mut relabel] {
        container["securityContext"] =
            json!({"runAsUser": 0, "readOnlyRootFilesystem": true, "privileged": is_openshift});
    }

    let host = |name, path: &str| json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}});
    let token = json!({"serviceAccountToken": {"path": AGENT, "audience": SERVER, "expirationSeconds": 7200}});
    let pod = json!({
        "hostPID": true,
        "tolerations": [{"operator": "Exists"}],
        "initContainers": is_openshift.then_some([relabel]),
        "containers": [agent, driver, registrar],
        "volumes": [
            {"name": "config", "configMap": {"name": stage.name}},
            {"name": "data", "emptyDir": {}},
            {"name": "token", "projected": {"sources": [token]}},
            host("socket", &format!("/run/{driver_name}")),
            host("plugin", &plugin_folder),
            host("pods", "/var/lib/kubelet/pods"),
            host("registry", "/var/lib/kubelet/plugins_registry"),
        ],
    });
    let mut spec = stage.workload(asked, &files, pod);
    spec["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": "10%"}});
    stage.add(Of::DAEMON_SET, json!({"spec": spec}));
    stage.objects
}

/// Registers the mesh's pods with the cluster's SPIRE. Only the gateway gets a host name.
pub(super) fn identities(mesh: &Layout, uid: &str) -> Vec<Wanted> {
    let mut stage = Stage::new(mesh, uid, IDENTITIES);
    let class = mesh.spec.mtls.existing_spire.as_ref().map(|spire| &spire.class_name).filter(|class| !class.is_empty());
    let home = std::slice::from_ref(&mesh.spec.install_namespace);
    for (role, namespaces) in [("gateway", home), ("agent", home), ("sidecar", &mesh.spec.watch_namespaces)] {
        let spec = json!({
            "className": class,
            "spiffeIDTemplate": format!("spiffe://{{{{ .TrustDomain }}}}/fleet-mesh/{}/{role}/{{{{ .PodMeta.Namespace }}}}", mesh.name),
            "dnsNameTemplates": (role == "gateway").then(|| [mesh.host(role)]),
            "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]},
            "podSelector": {"matchLabels": {keys::IDENTITY: mesh.name, COMPONENT: (role != "sidecar").then_some(role)}},
        });
        if !namespaces.is_empty() {
            stage.add_as(
                Of::SPIFFE_ID,
                Key::new("", &format!("fleet-mesh-{}", mesh.named(role))),
                json!({"spec": spec}),
            );
        }
    }
    stage.objects
}
