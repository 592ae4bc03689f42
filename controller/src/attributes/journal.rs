//! Records claims on attributes before they are written.
//!
//! Status and finalizers trail Fleet by minutes in a large cluster. A crash in between would leave
//! keys in Fleet that nothing says are ours, so each batch's new claims go into a ConfigMap first.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use fleet_shared::resources::OwnerKind;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Cluster, has_code, in_time, words},
    interned::Text,
};

const LABEL: &str = "fleetmanagement.grafana.com/journal";
const VERSION: &str = "1";

/// Collectors that claim the same keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// Each key, with the kind of object that supplies it.
    pub(super) keys: BTreeMap<Text, OwnerKind>,
    /// Whether the keys stay in Fleet if the Collector goes.
    pub(super) orphan: bool,
    /// Each as its ID and its object's namespace and name.
    pub(super) collectors: Vec<(Text, std::sync::Arc<str>, std::sync::Arc<str>)>,
}

/// The ConfigMaps, and how many collectors each still speaks for.
pub(super) struct Journal {
    maps: Api<ConfigMap>,
    open: HashMap<Text, usize>,
}

impl Journal {
    pub(super) fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self { maps: Api::namespaced(cluster.client.clone(), namespace), open: HashMap::new() }
    }

    /// Every entry by name. One that cannot be read is an error, because its claims would be lost.
    pub(super) async fn load(&self) -> Result<Vec<(Text, Vec<Claim>)>> {
        let (mut entries, mut page) = (Vec::new(), ListParams::default().labels(LABEL).limit(20));
        loop {
            let list = in_time(self.maps.list(&page)).await.map_err(|error| anyhow::anyhow!(words(&error)))?;
            for map in list.items {
                let name = map.metadata.name.unwrap_or_default();
                entries.push((
                    name.as_str().into(),
                    parse(&map.data.unwrap_or_default()).with_context(|| format!("the ConfigMap {name}"))?,
                ));
            }
            match list.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(entries),
            }
        }
    }

    /// Names a new entry, and gives the write that stores it.
    pub(super) fn write(&self, claims: &[Claim]) -> (Text, impl Future<Output = Result<(), String>> + use<>) {
        let (name, maps) = (format!("fleet-journal-{:016x}", fastrand::u64(..)), self.maps.clone());
        let data = [("version".into(), VERSION.into()), ("claims".into(), serde_json::json!(claims).to_string())];
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some([(LABEL.into(), "attributes".into())].into()),
            ..Default::default()
        };
        let map = ConfigMap { metadata, data: Some(data.into()), ..Default::default() };
        (name.as_str().into(), async move {
            in_time(maps.create(&Default::default(), &map)).await.map(drop).map_err(|error| words(&error))
        })
    }

    /// Notes that one more collector depends on an entry.
    pub(super) fn hold(&mut self, name: &Text) {
        *self.open.entry(name.clone()).or_default() += 1;
    }

    /// Notes that one does no longer, and deletes the entry after the last.
    pub(super) fn release(&mut self, name: &Text) {
        let left = self.open.entry(name.clone()).or_insert(1);
        *left -= 1;
        if *left == 0 {
            self.open.remove(name);
            let (maps, name) = (self.maps.clone(), name.clone());
            tokio::spawn(async move {
                while in_time(maps.delete(&name, &Default::default())).await.is_err_and(|error| !has_code(&error, 404))
                {
                    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
                }
            });
        }
    }
}

fn parse(data: &BTreeMap<String, String>) -> Result<Vec<Claim>> {
    ensure!(data.get("version").is_some_and(|version| version == VERSION), "it was written by a newer release");
    Ok(serde_json::from_str(data.get("claims").context("it has no claims")?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_an_unknown_version_does_not() {
        let claims =
            r#"[{"keys":{"tier":"RemoteAttributePolicy"},"orphan":false,"collectors":[["host-1","default","host"]]}]"#;
        let stored =
            |version: &str| parse(&[("version".into(), version.into()), ("claims".into(), claims.into())].into());

        assert_eq!(serde_json::to_string(&stored("1").unwrap()).unwrap(), claims);
        assert_eq!(stored("2").unwrap_err().to_string(), "it was written by a newer release");
    }
}
