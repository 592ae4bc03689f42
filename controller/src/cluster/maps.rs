//! The ConfigMaps in which the controller keeps what has to outlast it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, Preconditions},
};
use serde_json::json;

use super::{has_code, in_time, words};

/// Each can be a megabyte.
const LISTED_AT_ONCE: u32 = 10;

/// What the ConfigMaps of one store are found by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) key: &'static str,
    pub(crate) value: &'static str,
}

/// A write of one ConfigMap, which holds only if that is as it was last seen.
#[derive(Debug)]
pub(crate) struct MapWrite {
    pub(crate) name: String,
    /// Its resource version; `None` if there is none yet.
    pub(crate) version: Option<String>,
    /// `None` deletes it.
    pub(crate) data: Option<BTreeMap<String, String>>,
}

/// A ConfigMap.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) data: BTreeMap<String, String>,
}

impl From<ConfigMap> for Stored {
    fn from(map: ConfigMap) -> Self {
        Self {
            name: map.metadata.name.unwrap_or_default(),
            version: map.metadata.resource_version.unwrap_or_default(),
            data: map.data.unwrap_or_default(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Written {
    pub(crate) name: String,
    /// The version that the next write is to name.
    pub(crate) version: Option<String>,
    pub(crate) failure: Option<String>,
}

/// Every ConfigMap that has a label with this key.
pub(crate) async fn list(maps: &Api<ConfigMap>, label: &str) -> kube::Result<Vec<Stored>> {
    let mut found = Vec::new();
    let mut request = ListParams::default().labels(label).limit(LISTED_AT_ONCE);
    loop {
        let list = in_time(maps.list(&request)).await?;
        found.extend(list.items.into_iter().map(Stored::from));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => request = request.continue_token(&token),
            None => return Ok(found),
        }
    }
}

pub(crate) async fn delete(maps: &Api<ConfigMap>, name: &str, version: Option<String>) -> kube::Result<()> {
    let same = DeleteParams::default().preconditions(Preconditions { resource_version: version, uid: None });
    match in_time(maps.delete(name, &same)).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}

/// A ConfigMap that is new gets the label.
pub(crate) async fn save(maps: &Api<ConfigMap>, label: Label, map: MapWrite) -> Written {
    let name = map.name.clone();
    let known = map.version.clone();
    match write(maps, label, map).await {
        Ok(version) => Written { name, version, failure: None },
        Err(error) => {
            // An earlier write may have landed although it failed. The next one then has to name its version.
            let found = in_time(maps.get_metadata_opt(&name)).await;
            let version = found.map_or(known, |map| map?.metadata.resource_version);
            Written { name, version, failure: Some(words(&error)) }
        }
    }
}

async fn write(
    maps: &Api<ConfigMap>,
    label: Label,
    MapWrite { name, version, data }: MapWrite,
) -> kube::Result<Option<String>> {
    let Some(data) = data else { return delete(maps, &name, version).await.map(|()| None) };
    let stored = match version {
        Some(version) => {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": data}));
            in_time(maps.patch_metadata(&name, &Default::default(), &patch)).await?.metadata
        }
        None => {
            let labels = [(label.key.into(), label.value.into())].into();
            let metadata = ObjectMeta { name: Some(name), labels: Some(labels), ..Default::default() };
            let map = ConfigMap { metadata, data: Some(data), ..Default::default() };
            in_time(maps.create(&Default::default(), &map)).await?.metadata
        }
    };
    Ok(stored.resource_version)
}
