//! The objects that a Mesh stands for, in the order of their installation.

use fleet_shared::{mesh::Layout, watch::Key};
use serde_json::json;

use super::{
    collectors,
    kinds::Of,
    sources::Sources,
    spire,
    stage::{Stage, Wanted},
};

/// The copies of the pull secrets.
pub(super) fn copies(mesh: &Layout, uid: &str, sources: &Sources) -> Vec<Wanted> {
    let mut copies = Stage::new(mesh, uid, "pull-secret");
    for (original, secret) in &sources.pull_secrets {
        for namespace in sources.namespaces.iter().filter(|namespace| **namespace != *original.namespace) {
            let copy = json!({"type": secret["type"], "data": secret["data"]});
            copies.add_as(Of::SECRET, Key::new(namespace, &original.name), copy);
        }
    }
    copies.objects
}

/// SPIRE, the gateway and the agents. Each object waits for those before it, and a workload is the last of its stage.
pub(super) fn installation(mesh: &Layout, uid: &str, cluster_id: &str, sources: &Sources) -> Vec<Wanted> {
    let mut stages = Vec::new();
    match &sources.root {
        Some(root) => stages.extend([spire::server(mesh, uid, root), spire::agents(mesh, uid, root)]),
        None if mesh.spec.mtls.enabled => stages.push(spire::identities(mesh, uid)),
        None => {}
    }
    stages.extend([collectors::gateway, collectors::agents].map(|stage| stage(mesh, uid, cluster_id, sources)));
    stages.concat()
}
