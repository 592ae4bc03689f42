//! What an installation is made from, besides the Mesh: namespaces, Secrets and the root of trust.

use std::sync::Arc;

use fleet_shared::{mesh::Layout, resources::keys, watch::Key};
use serde_json::{Value, json};

use super::{
    converge::Converger,
    kinds::{Of, text},
    root::Root,
    spire,
    views::Query,
};
use crate::{reason::Reason, setback::Setback};

/// What was read for one Mesh.
#[derive(Default)]
pub(super) struct Sources {
    /// Those of its namespaces that take new objects.
    pub(super) namespaces: Vec<String>,
    /// The originals of its pull secrets.
    pub(super) pull_secrets: Vec<(Key, Arc<Value>)>,
    /// The URL and user name in the collectors' Secret.
    pub(super) stack: Value,
    /// The root of its own SPIRE, if it has one.
    pub(super) root: Option<Root>,
    /// A watched namespace that is missing. It holds up nothing else.
    pub(super) absent: Option<Setback>,
}

fn no_namespace(name: &str) -> Setback {
    Reason::NamespaceMissing.waiting(format!("waiting for the namespace {name} to be created"))
}

/// Reads everything, or says what the installation cannot do without.
pub(super) async fn read(cluster: &mut Converger, mesh: &Layout, own_namespace: &str) -> Result<Sources, Setback> {
    let (spec, home) = (&mesh.spec, mesh.spec.install_namespace.as_str());
    let known = cluster.views.get(Query::all(Of::NAMESPACE).outline()).await?;
    let (present, absent): (Vec<_>, Vec<_>) = mesh
        .namespaces()
        .partition(|name| known.get(&Key::new("", name)).is_some_and(|found| found["deleted"] == false));
    if absent.contains(&home) {
        return Err(no_namespace(home));
    }
    let mut sources = Sources {
        namespaces: present.into_iter().map(String::from).collect(),
        absent: absent.first().map(|name| no_namespace(name)),
        ..Sources::default()
    };

    let secret = |namespace: &str, name: &str| Query::all(Of::SECRET).within(namespace).named(name);
    let no_secret = |what: String| Reason::SecretMissing.waiting(format!("waiting for {what}"));
    let name = &spec.credentials_secret;
    let credentials =
        cluster.views.one(secret(home, name)).await?.ok_or_else(|| no_secret(format!("the Secret {home}/{name}")))?;
    if let Some(key) =
        ["base-url", "username", "password"].iter().find(|key| text(&credentials["data"][**key]).is_empty())
    {
        return Err(no_secret(format!("the key {key} in the Secret {home}/{name}")));
    }
    sources.stack = json!([credentials["data"]["base-url"], credentials["data"]["username"]]);

    for name in spec.image_pull_secrets.iter().map(|secret| &secret.name) {
        let mut original = None;
        for namespace in [own_namespace, home] {
            let found =
                cluster.views.one(secret(namespace, name)).await?.filter(|found| is_original_pull_secret(found));
            original = found.map(|found| (Key::new(namespace, name), found)).or(original);
        }
        let wanted = format!("a registry Secret named {name} in {home} or {own_namespace}");
        sources.pull_secrets.push(original.ok_or_else(|| no_secret(wanted))?);
    }

    match &spec.mtls.existing_spire {
        _ if !spec.mtls.enabled => {}
        Some(_) if cluster.has_spire().await? => {}
        Some(_) => {
            let why = "waiting for the CRD clusterspiffeids.spire.spiffe.io, which SPIRE's controller manager brings";
            return Err(Reason::SpireMissing.waiting(why));
        }
        None => {
            let stored = cluster.find(Of::SECRET, &Key::new(home, &mesh.named(spire::SERVER))).await?;
            let root = stored.and_then(|secret| Root::stored_in(&secret)).map_or_else(|| Root::generate(mesh), Ok);
            sources.root = Some(root.map_err(|error| Reason::ApplyFailed.failed(error))?);
        }
    }
    Ok(sources)
}

/// No other type of Secret is copied, or a Mesh could carry the controller's own token out of its namespace.
fn is_original_pull_secret(secret: &Value) -> bool {
    text(&secret["type"]).starts_with("kubernetes.io/docker") && secret["metadata"]["labels"][keys::MESH].is_null()
}
