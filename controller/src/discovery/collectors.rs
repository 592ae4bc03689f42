//! What is particular to a CollectorDiscovery.

use std::collections::HashSet;

use fleet_shared::{
    matchers::{Matcher, Reading},
    resources::{CollectorDiscoverySpec, Kind, keys},
    watch::{Key, Stored},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Claim, Discoverable, Selection, Settings, Vocabulary};
use crate::{fleet::RemoteCollector, interned::Text, reason::Reason, settings::Options};

impl Discoverable for RemoteCollector {
    type Spec = CollectorDiscoverySpec;

    const WORDS: Vocabulary = Vocabulary {
        discovery: Kind::CollectorDiscovery,
        imports: Kind::Collector,
        marks: keys::COLLECTOR_MARKS,
        fields: ["collectorsObserved", "collectorsManaged", "staleCollectors", "collectorID"],
        list_failed: Reason::ListCollectorsFailed,
        prune_failed: Reason::UpsertFailed,
        truncated: Reason::ConflictsTruncated,
        events: [Reason::Discovered, Reason::Pruned, Reason::Conflict, Reason::Failed],
    };

    fn settings(spec: &Self::Spec) -> Settings<'_> {
        Settings {
            poll_interval: &spec.poll_interval,
            target_namespace: &spec.target_namespace,
            on_removed: spec.policy.on_collector_removed,
        }
    }

    fn selection(spec: &Self::Spec) -> Result<Selection<'_, Self>, String> {
        let matchers = Matcher::parse_all(&spec.selector.matchers, Reading::Fleet)?;
        let ids: HashSet<&str> = spec.selector.collector_ids.iter().map(String::as_str).collect();
        Ok(Box::new(move |collector| {
            (spec.include_inactive || collector.marked_inactive_at.is_none())
                && (ids.is_empty() || ids.contains(&*collector.id))
                && collector.satisfies(&matchers)
        }))
    }

    fn label(&self) -> &str {
        &self.id
    }

    fn owner(&self, _: &Options) -> Option<Key> {
        None
    }

    fn claim(_: &Key, stored: &Stored) -> Option<Claim> {
        #[derive(Deserialize)]
        struct Collector {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            id: Text,
        }
        let id = stored.parse::<Collector>().ok()?.spec.id;
        Some(Claim { label: id.clone(), id, by_label: false, mirror: None })
    }

    /// With the finalizer from the start, each of thousands of objects needs one write less.
    fn import(&self, _: &Self::Spec, _: &Options) -> Value {
        json!({"metadata": {"finalizers": [keys::COLLECTOR_FINALIZER]}, "spec": {"id": self.id}})
    }

    fn mirror(&self) -> Option<Value> {
        None
    }
}
