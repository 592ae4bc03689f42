//! The ConfigMap in which the controller shows its settings, so that the commands need not be told them.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ListParams, ObjectMeta, Patch, PatchParams},
};

use crate::cluster::{in_time, words};

/// RBAC can allow a list of this one name in every namespace.
pub(crate) const NAME: &str = "fleet-controller-settings";
/// The key of a digest that tells one Fleet stack from another. Every other key is a flag's name.
pub(crate) const STACK: &str = "stack";

/// How soon a ConfigMap that was edited or deleted is put right, and how soon a failure is tried again.
const CHECK_EVERY: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(crate) type Settings = BTreeMap<String, String>;

/// What one controller has published.
#[derive(Debug)]
pub(crate) struct Published {
    pub(crate) namespace: String,
    pub(crate) settings: Settings,
}

/// Those of one namespace, or of all.
pub(crate) async fn find(client: &Client, namespace: Option<&str>) -> kube::Result<Vec<Published>> {
    let maps: Api<ConfigMap> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let found = in_time(maps.list(&ListParams::default().fields(&format!("metadata.name={NAME}")))).await?;
    let read = |map: ConfigMap| Published {
        namespace: map.metadata.namespace.unwrap_or_default(),
        settings: map.data.unwrap_or_default(),
    };
    Ok(found.items.into_iter().map(read).collect())
}

/// Writes the ConfigMap unless it is right, and says when to look again. Reconciling does not depend on it.
pub(crate) async fn publish(maps: &Api<ConfigMap>, settings: &Settings) -> Duration {
    match write(maps, settings).await {
        Ok(()) => CHECK_EVERY,
        Err(error) => {
            tracing::warn!(error = words(&error), "cannot write the ConfigMap {NAME}; trying again");
            RETRY_AFTER
        }
    }
}

async fn write(maps: &Api<ConfigMap>, settings: &Settings) -> kube::Result<()> {
    let stored = in_time(maps.get_opt(NAME)).await?.and_then(|map| map.data).unwrap_or_default();
    if settings.iter().all(|(name, value)| stored.get(name) == Some(value)) {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() };
    let map = ConfigMap { metadata, data: Some(settings.clone()), ..ConfigMap::default() };
    in_time(maps.patch(NAME, &PatchParams::apply("fleet-controller").force(), &Patch::Apply(map))).await.map(drop)
}
