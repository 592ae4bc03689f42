//! The containers and volumes that every Alloy of a mesh has, in our pods and in injected ones.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Layout;
use crate::resources::{Platform, Resources, StabilityLevel};

/// The name of the Alloy container.
pub const ALLOY: &str = "fleet-alloy";
/// The name of the volume with the files of [`Parts`].
pub const CONFIG_VOLUME: &str = "fleet-config";
/// Where that volume is mounted.
pub const CONFIG: &str = "/etc/fleet/config";
/// Where the collectors' token is mounted.
pub const CREDENTIALS: &str = "/etc/fleet/credentials";
/// Where the helper keeps the pod's certificate.
pub const CERTIFICATES: &str = "/run/fleet/certificates";
/// The port of Alloy's own HTTP server.
pub const ALLOY_PORT: u16 = 12345;
/// The port of the helper's probes.
pub const HELPER_PORT: u16 = 12346;

const SOCKET: &str = "/run/fleet/spire";
/// The image's own unprivileged user. The helper has it too, so that Alloy can read the key.
const ALLOY_USER: u32 = 473;

/// An Alloy, and what it needs in its pod.
#[derive(Debug)]
pub struct Parts {
    /// The container, without probes.
    pub alloy: Value,
    /// With mutual TLS, the native sidecar that has to come before it.
    pub helper: Option<Value>,
    /// Their volumes, except [`CONFIG_VOLUME`].
    pub volumes: Vec<Value>,
    /// What that volume has to hold.
    pub files: BTreeMap<&'static str, String>,
}

/// The Alloy image.
pub fn alloy_image(mesh: &Layout) -> &str {
    mesh.spec.images.alloy.as_deref().unwrap_or("docker.io/grafana/alloy:v1.18.1")
}

/// A security context that passes restricted Pod Security, and OpenShift's restricted-v2.
pub fn restricted(mesh: &Layout, user: u32) -> Value {
    let mut context = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    if mesh.spec.platform == Platform::Kubernetes {
        (context["runAsUser"], context["runAsGroup"]) = (user.into(), user.into());
    }
    context
}

/// The resources that were asked for, or else this much memory and a limit of four times that.
pub fn resources(asked: Option<&Resources>, mebibytes: u32) -> Value {
    let memory = |times: u32| format!("{}Mi", mebibytes * times);
    asked.map_or_else(
        || json!({"requests": {"cpu": "10m", "memory": memory(1)}, "limits": {"memory": memory(4)}}),
        |asked| json!(asked),
    )
}

/// A volume mount.
pub fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path})
}

impl Parts {
    /// An Alloy that runs `config`. Unless it is `probed`, nothing listens beyond loopback.
    pub fn new(mesh: &Layout, config: String, resources: Value, probed: bool) -> Self {
        let host = if probed { "0.0.0.0" } else { "127.0.0.1" };
        let (mut files, mut helper) = (BTreeMap::from([("config.alloy", config)]), None);
        let mut volumes = vec![json!({"name": "fleet-data", "emptyDir": {}})];
        let mut mounts = vec![mount(CONFIG_VOLUME, CONFIG), mount("fleet-data", "/var/lib/fleet")];
        if mesh.spec.mtls.enabled {
            let certificates = mount("fleet-certificates", CERTIFICATES);
            let socket = json!({"name": "fleet-spire", "mountPath": SOCKET, "readOnly": true});
            volumes.push(json!({"name": "fleet-certificates", "emptyDir": {"medium": "Memory"}}));
            volumes.push(json!({"name": "fleet-spire", "csi": {"driver": mesh.csi_driver(), "readOnly": true}}));
            files.insert("helper.conf", helper_config(mesh, probed));
            helper = Some(json!({
                "name": "fleet-spiffe-helper",
                "image": mesh.spec.images.spiffe_helper.as_deref().unwrap_or("ghcr.io/spiffe/spiffe-helper:0.11.0"),
                "args": ["-config", format!("{CONFIG}/helper.conf")],
                "restartPolicy": "Always",
                "resources": self::resources(None, 16),
                "securityContext": restricted(mesh, ALLOY_USER),
                "volumeMounts": [mounts[0], certificates, socket],
            }));
            mounts.push(certificates);
        }
        let mut arguments = vec![
            "run".into(),
            format!("{CONFIG}/config.alloy"),
            "--storage.path=/var/lib/fleet".into(),
            format!("--server.http.listen-addr={host}:{ALLOY_PORT}"),
            "--disable-reporting".into(),
        ];
        // A sidecar runs no Pipeline, and so needs nothing switched on.
        if probed {
            arguments.extend(feature_flags(mesh));
        }
        let mut alloy = json!({
            "name": ALLOY,
            "image": alloy_image(mesh),
            "args": arguments,
            "resources": resources,
            "securityContext": restricted(mesh, ALLOY_USER),
            "volumeMounts": mounts,
        });
        // The others wait for the helper's probe. A sidecar has none, so that SPIRE cannot hold an application back.
        if mesh.spec.mtls.enabled && !probed {
            alloy["command"] = json!(["/bin/sh", "-c", wait_for_certificate(), "alloy"]);
        }
        Self { alloy, helper, volumes, files }
    }
}

fn feature_flags(mesh: &Layout) -> impl Iterator<Item = String> {
    let level = match mesh.spec.stability_level {
        StabilityLevel::GenerallyAvailable => None,
        StabilityLevel::PublicPreview => Some("--stability.level=public-preview"),
        StabilityLevel::Experimental => Some("--stability.level=experimental"),
    };
    let community = mesh.spec.community_components.then_some("--feature.community-components.enabled");
    level.into_iter().chain(community).map(String::from)
}

/// An exporter reads its files once, and stays dead if they are missing. The helper writes the bundle last.
fn wait_for_certificate() -> String {
    let wait = format!("until [ -s {CERTIFICATES}/bundle.pem ]; do sleep 1; done");
    format!("trap 'exit 0' TERM; echo 'waiting for a certificate from SPIRE'; {wait}; exec /bin/alloy \"$@\"")
}

fn helper_config(mesh: &Layout, probed: bool) -> String {
    let socket = mesh.socket_name();
    format!(
        r#"agent_address         = "{SOCKET}/{socket}"
cert_dir              = "{CERTIFICATES}"
svid_file_name        = "svid.pem"
svid_key_file_name    = "svid.key"
svid_bundle_file_name = "bundle.pem"

health_checks {{
  listener_enabled = {probed}
  bind_port        = {HELPER_PORT}
}}
"#
    )
}
