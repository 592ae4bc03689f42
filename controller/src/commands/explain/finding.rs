//! Finds a collector by whatever a person knows it by.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use fleet_shared::{resources::Kind, text::is_one_slip};

use crate::{
    attributes::collector::CollectorObject,
    commands::{
        listing::{list, patiently},
        spelling::loose,
    },
    fleet::{Fleet, RemoteCollector, snapshot::Items},
    interned::Text,
    rehearsal::ClusterCopy,
};

/// The most IDs in a message.
const SHOWN: usize = 5;
/// Attributes in which people keep a host's name, in lower case and without `.`, `_` and `-`. Fleet sets none itself.
const HOST_KEYS: [&str; 7] = ["host", "hostname", "collectorhostname", "instance", "node", "nodename", "k8snodename"];

pub(super) enum Found {
    One(Arc<RemoteCollector>),
    /// With a sentence that says why not.
    None(String),
}

/// An ID costs one small call, and anything else a list of the fleet.
pub(super) async fn find(wanted: &str, objects: &ClusterCopy, fleet: &Fleet) -> Result<Found> {
    if let Some(remote) = patiently(fleet, |turn| fleet.get_collector(turn, wanted)).await? {
        return Ok(Found::One(Arc::new(remote)));
    }
    let named = objects.of_kind(Kind::Collector).filter(|(key, _)| *key.name == *wanted || key.to_string() == wanted);
    let ids = named.filter_map(|(key, stored)| CollectorObject::read(key.clone(), stored)).map(|object| object.id);
    Ok(search(wanted, &ids.collect(), &list::<RemoteCollector>(fleet).await?))
}

/// Every name that a collector goes by.
fn names(collector: &RemoteCollector) -> impl Iterator<Item = &str> {
    let is_host = |key: &str| HOST_KEYS.contains(&key.to_lowercase().replace(['.', '_', '-'], "").as_str());
    let attributes = collector.local_attributes.iter().chain(collector.remote_attributes.iter());
    let hosts = attributes.filter(move |(key, _)| is_host(key)).map(|(_, value)| &**value);
    [&*collector.id, &*collector.name].into_iter().chain(hosts).filter(|name| !name.is_empty())
}

/// `of_objects` are the IDs of the Collectors that have the name.
fn search(wanted: &str, of_objects: &BTreeSet<Text>, collectors: &Items<RemoteCollector>) -> Found {
    let those = |is_meant: &dyn Fn(&str) -> bool| {
        let meant = collectors.values().filter(|collector| names(collector).any(is_meant));
        meant.map(|collector| collector.id.clone()).collect::<BTreeSet<_>>()
    };
    let plain = loose(wanted);
    let mut ids = &those(&|name| name == wanted) | of_objects;
    if ids.is_empty() {
        ids = those(&|name| loose(name) == plain);
    }
    if ids.len() > 1 {
        return Found::None(format!("{} collectors go by {wanted}; name one by its ID: {}", ids.len(), some(&ids)));
    }
    if let Some(id) = ids.first() {
        let unregistered = || Found::None(format!("the Collector {wanted} has the ID {id}, which Fleet does not list"));
        return collectors.get(id).cloned().map_or_else(unregistered, Found::One);
    }
    let near = those(&|name| is_one_slip(&plain, &loose(name)) || name.to_lowercase().contains(&plain));
    let hint = if near.is_empty() { String::new() } else { format!("; did you mean {}?", some(&near)) };
    Found::None(format!("Fleet has no collector with the ID {wanted}, or with that name or host name{hint}"))
}

fn some(ids: &BTreeSet<Text>) -> String {
    let mut shown: Vec<&str> = ids.iter().take(SHOWN).map(|id| &**id).collect();
    shown.extend((ids.len() > SHOWN).then_some("..."));
    shown.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn search_for(wanted: &str, of_objects: &[&str]) -> String {
        let listed: Vec<RemoteCollector> = from_value(json!([
            {"id": "7f3a", "name": "Checkout", "localAttributes": {"host.name": "web-01.example.com"}},
            {"id": "9c1d", "name": "twin", "localAttributes": {"hostname": "db-01"}},
            {"id": "b2e8", "name": "twin", "localAttributes": {"rack": "web-01"}},
        ]))
        .unwrap();
        let collectors = listed.into_iter().map(|collector| (collector.id.clone(), Arc::new(collector))).collect();
        match search(wanted, &of_objects.iter().map(|id| (*id).into()).collect(), &collectors) {
            Found::One(collector) => collector.id.to_string(),
            Found::None(why) => why,
        }
    }

    #[test]
    fn a_collector_is_found_by_any_of_its_names() {
        for wanted in ["Checkout", "checkout", "web-01.example.com", "WEB-01"] {
            assert_eq!(search_for(wanted, &[]), "7f3a", "{wanted}");
        }
        assert_eq!(search_for("shop/database", &["9c1d"]), "9c1d");
    }

    #[test]
    fn a_name_that_fits_several_or_none_says_what_to_try() {
        assert_eq!(search_for("twin", &[]), "2 collectors go by twin; name one by its ID: 9c1d, b2e8");
        assert_eq!(search_for("new", &["zz"]), "the Collector new has the ID zz, which Fleet does not list");
        assert!(search_for("wbe-01", &[]).ends_with("host name; did you mean 7f3a?"));
        assert!(search_for("mail", &[]).ends_with("or with that name or host name"));
    }
}
