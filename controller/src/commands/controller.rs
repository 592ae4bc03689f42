//! The controller that a command speaks for: its settings, its freeze and its claims.

use anyhow::Result;
use fleet_shared::{resources::Kind, startup::metrics::Metrics};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::terminal::tell;
use crate::{
    claims,
    cluster::{Cluster, in_time, maps::Stored, words},
    controls::FREEZE,
    flags::Flags,
    fleet::Fleet,
    published::{self, NAME, Published, STACK},
};

pub(super) struct Controller<'a> {
    /// The part of the cluster that the command looks at.
    pub(super) cluster: Cluster,
    typed: &'a Flags,
    completed: Option<Flags>,
    /// The error says why they are not known.
    published: Result<Published, String>,
    /// The typed flags that differ from the controller's.
    pub(super) warnings: Vec<String>,
}

impl<'a> Controller<'a> {
    /// Connects, and looks for the settings. Without them, the typed flags and the defaults count.
    pub(super) async fn find(typed: &'a Flags) -> Result<Self> {
        let mut cluster = typed.cluster(&Metrics::default()).await?;
        let found = published::find(&cluster.client, typed.controller_namespace.as_deref()).await;
        let published = match found {
            Ok(found) => choose(found, typed),
            Err(error) => Err(format!("the ConfigMap {NAME} cannot be read: {}", words(&error))),
        };
        let Ok(Published { settings, .. }) = &published else {
            return Ok(Self { cluster, typed, completed: None, published, warnings: Vec::new() });
        };
        let completed = typed.completed_by(settings)?;
        cluster.namespaces = completed.as_ref().unwrap_or(typed).namespaces();
        let warnings = typed.differences(settings);
        for warning in &warnings {
            tell(warning);
        }
        Ok(Self { cluster, typed, completed, published, warnings })
    }

    /// The typed flags, and the controller's for the rest.
    pub(super) fn flags(&self) -> &Flags {
        self.completed.as_ref().unwrap_or(self.typed)
    }

    /// A sentence that says why the controller's settings are not known, if they are not.
    pub(super) fn why_unknown(&self) -> Option<String> {
        let why = self.published.as_ref().err()?;
        Some(format!("only the flags count, and not the controller's settings, because {why}"))
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        let published = self.published.as_ref().ok().map(|published| published.namespace.as_str());
        published.or(self.typed.controller_namespace.as_deref())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.published.as_ref().ok()?.settings.get(name).map(String::as_str)
    }

    /// Whether the controller itself has this switch off, whatever was typed.
    pub(super) fn has_off(&self, kind: Kind) -> bool {
        self.setting(switch(kind)) == Some("false")
    }

    /// Whether the command looks at every namespace that the controller does.
    pub(super) fn is_seen_whole(&self) -> bool {
        self.cluster.namespaces.is_empty()
            || self.setting("watch-namespace") == Some(&self.cluster.namespaces.join(","))
    }

    /// What is wrong if the command's credentials are not for the controller's stack.
    pub(super) fn other_stack(&self, fleet: &Fleet) -> Option<String> {
        let is_other = self.setting(STACK)? != fleet.stack_digest();
        is_other.then(|| {
            "the user name for Fleet is not the controller's, so this is another stack than it writes to".into()
        })
    }

    fn maps(&self) -> Option<Api<ConfigMap>> {
        Some(Api::namespaced(self.cluster.client.clone(), self.namespace()?))
    }

    /// A sentence on the freeze, if one can be seen.
    pub(super) async fn freeze(&self) -> Option<String> {
        in_time(self.maps()?.get_metadata_opt(FREEZE)).await.ok()??;
        let namespace = self.namespace()?;
        Some(format!(
            "writes to Fleet are frozen, so nothing changes before: kubectl -n {namespace} delete configmap {FREEZE}"
        ))
    }

    /// The pages of claims, or why they cannot be had.
    pub(super) async fn claims(&self) -> Result<Vec<Stored>, String> {
        let maps = self.maps().ok_or("the controller's namespace is not known; add --controller-namespace")?;
        claims::read_pages(&maps).await.map_err(|error| words(&error))
    }
}

/// The flag that turns a kind on.
pub(super) fn switch(kind: Kind) -> &'static str {
    match kind {
        Kind::Pipeline => "enable-pipeline-controller",
        Kind::Collector => "enable-collector-controller",
        Kind::RemoteAttributePolicy => "enable-policy-controller",
        Kind::ExternalAttributeSync => "enable-external-sync-controller",
        Kind::ClusterAttributePolicy | Kind::ClusterAttributeSync => "enable-cluster-attributes",
        Kind::CollectorDiscovery => "enable-collector-discovery-controller",
        Kind::PipelineDiscovery => "enable-pipeline-discovery-controller",
        Kind::Mesh => "enable-mesh-controller",
        Kind::TenantPolicy | Kind::AdmissionRule => "enable-tenant-policy-enforcement",
    }
}

/// Anyone can make a ConfigMap of this name in their own namespace, so of several none is picked by a guess.
fn choose(mut found: Vec<Published>, typed: &Flags) -> Result<Published, String> {
    if found.len() > 1 && typed.mentions("cluster-id") {
        let id = typed.settings().remove("cluster-id");
        let has_id = |published: &Published| published.settings.get("cluster-id") == id.as_ref();
        if found.iter().any(has_id) {
            found.retain(has_id);
        }
    }
    if found.len() > 1 {
        let namespaces: Vec<_> = found.iter().map(|published| published.namespace.as_str()).collect();
        return Err(format!("{} each have some; choose with --controller-namespace", namespaces.join(" and ")));
    }
    found.pop().ok_or_else(|| format!("no controller has published a ConfigMap {NAME}"))
}
