//! Runs the store's errands on ConfigMaps in the controller's namespace.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, Preconditions},
};
use serde_json::json;

use super::{
    Errand, Outcome,
    errand::{PageWrite, Stored, Written},
};
use crate::cluster::{has_code, in_time, words};

const PAGE_LABEL: &str = "fleetmanagement.grafana.com/claims";
const JOURNAL_LABEL: &str = "fleetmanagement.grafana.com/journal";
const WRITES_AT_ONCE: usize = 4;
/// Each can be a megabyte.
const LISTED_AT_ONCE: u32 = 10;

pub(crate) async fn perform(maps: Api<ConfigMap>, errand: Errand) -> Outcome {
    let outcome = match errand {
        Errand::Load => load(&maps).await,
        Errand::DropJournal(names) => drop_journal(&maps, names).await,
        Errand::Save(pages) => {
            let writes = stream::iter(pages).map(|page| save(&maps, page));
            Ok(Outcome::Saved(writes.buffer_unordered(WRITES_AT_ONCE).collect().await))
        }
    };
    outcome.unwrap_or_else(|error| Outcome::Failed(words(&error)))
}

async fn load(maps: &Api<ConfigMap>) -> kube::Result<Outcome> {
    Ok(Outcome::Loaded { pages: list(maps, PAGE_LABEL).await?, journal: list(maps, JOURNAL_LABEL).await? })
}

async fn list(maps: &Api<ConfigMap>, label: &str) -> kube::Result<Vec<Stored>> {
    let mut found = Vec::new();
    let mut request = ListParams::default().labels(label).limit(LISTED_AT_ONCE);
    loop {
        let list = in_time(maps.list(&request)).await?;
        found.extend(list.items.into_iter().map(|map| Stored {
            name: map.metadata.name.unwrap_or_default(),
            version: map.metadata.resource_version.unwrap_or_default(),
            data: map.data.unwrap_or_default(),
        }));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => request = request.continue_token(&token),
            None => return Ok(found),
        }
    }
}

async fn drop_journal(maps: &Api<ConfigMap>, names: Vec<String>) -> kube::Result<Outcome> {
    for name in names {
        delete(maps, &name, None).await?;
    }
    Ok(Outcome::JournalDropped)
}

async fn delete(maps: &Api<ConfigMap>, name: &str, version: Option<String>) -> kube::Result<()> {
    let same = DeleteParams::default().preconditions(Preconditions { resource_version: version, uid: None });
    match in_time(maps.delete(name, &same)).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}

async fn save(maps: &Api<ConfigMap>, page: PageWrite) -> Written {
    let name = page.name.clone();
    let known = page.version.clone();
    match write(maps, page).await {
        Ok(version) => Written { name, version, failure: None },
        Err(error) => {
            // An earlier write may have landed although it failed. The next one then has to name its version.
            let found = in_time(maps.get_metadata_opt(&name)).await;
            let version = found.map_or(known, |map| map?.metadata.resource_version);
            Written { name, version, failure: Some(words(&error)) }
        }
    }
}

async fn write(maps: &Api<ConfigMap>, PageWrite { name, version, data }: PageWrite) -> kube::Result<Option<String>> {
    let Some(data) = data else { return delete(maps, &name, version).await.map(|()| None) };
    let stored = match version {
        Some(version) => {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": data}));
            in_time(maps.patch_metadata(&name, &Default::default(), &patch)).await?.metadata
        }
        None => {
            let labels = [(PAGE_LABEL.into(), "attributes".into())].into();
            let metadata = ObjectMeta { name: Some(name), labels: Some(labels), ..Default::default() };
            let map = ConfigMap { metadata, data: Some(data), ..Default::default() };
            in_time(maps.create(&Default::default(), &map)).await?.metadata
        }
    };
    Ok(stored.resource_version)
}
