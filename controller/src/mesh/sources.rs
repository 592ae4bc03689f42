//! What an installation is made from, besides the Mesh: namespaces, Secrets and the root of trust.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_shared::{mesh::Layout, resources::keys, watch::Key};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};

use super::{
    converge::Converger,
    kinds::{Of, text},
    spire,
    views::Query,
};
use crate::setback::Setback;

/// The certificate that signs SPIRE's own short-lived ones, and its key, as PEM.
pub(super) struct Root {
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Root {
    fn generate(mesh: &Layout) -> Result<Self, rcgen::Error> {
        let (mut wanted, key) = (CertificateParams::default(), KeyPair::generate()?);
        let year = i32::from(jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).year());
        (wanted.not_before, wanted.not_after) =
            (rcgen::date_time_ymd(year - 1, 1, 1), rcgen::date_time_ymd(year + 11, 1, 1));
        wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        wanted.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        wanted.distinguished_name = DistinguishedName::new();
        wanted.distinguished_name.push(DnType::CommonName, mesh.named("mesh-root"));
        Ok(Self { certificate: wanted.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn stored_in(secret: &Value) -> Option<Self> {
        let read = |key| String::from_utf8(BASE64_STANDARD.decode(secret["data"].get(key)?.as_str()?).ok()?).ok();
        Some(Self { certificate: read("tls.crt")?, key: read("tls.key")? })
    }
}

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
    Setback::waiting("NamespaceMissing", format!("waiting for the namespace {name} to be created"))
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
    let no_secret = |what: String| Setback::waiting("SecretMissing", format!("waiting for {what}"));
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
            return Err(Setback::waiting("SpireMissing", why));
        }
        None => {
            let stored = cluster.find(Of::SECRET, &Key::new(home, &mesh.named(spire::SERVER))).await?;
            let root = stored.and_then(|secret| Root::stored_in(&secret)).map_or_else(|| Root::generate(mesh), Ok);
            sources.root = Some(root.map_err(|error| Setback::failed("ApplyFailed", error))?);
        }
    }
    Ok(sources)
}

/// No other type of Secret is copied, or a Mesh could carry the controller's own token out of its namespace.
fn is_original_pull_secret(secret: &Value) -> bool {
    text(&secret["type"]).starts_with("kubernetes.io/docker") && secret["metadata"]["labels"][keys::MESH].is_null()
}
