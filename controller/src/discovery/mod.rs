//! Imports what Fleet lists as objects. It writes to the cluster only, never to Fleet.
//!
//! `compare` decides, `poll` acts, and `collectors` and `pipelines` hold what differs by kind.

mod collectors;
mod compare;
pub mod names;
pub mod pipelines;
mod poll;
mod status;

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{
    resources::{Kind, OnRemoved, keys::DiscoveryMarks},
    watch::{Change, Key, Stored},
};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{Events, Object},
    context::Context,
    fleet::snapshot::{Item, Snapshot},
    interned::Text,
    pipelines::plan::Options,
};

/// Says whether a discovery wants an item.
pub type Selection<'a, T> = Box<dyn Fn(&T) -> bool + Send + Sync + 'a>;

/// Something in Fleet that a discovery can import.
pub trait Discoverable: Item {
    /// The spec of its discovery.
    type Spec: DeserializeOwned + Send + Sync + 'static;
    /// What its kinds, fields, reasons and events are called.
    const WORDS: Vocabulary;

    /// The settings that both kinds of discovery have.
    fn settings(spec: &Self::Spec) -> Settings<'_>;
    /// The test for the items that a discovery wants, or why its selector does not parse.
    fn selection(spec: &Self::Spec) -> Result<Selection<'_, Self>, String>;
    /// What status calls the item, and what its object is named after.
    fn label(&self) -> &str;
    /// The object that the item itself names as its owner.
    fn owner(&self, options: &Options) -> Option<Key>;
    /// What a stored object stands for.
    fn claim(key: &Key, stored: &Stored) -> Option<Claim>;
    /// The spec and metadata of a new object.
    fn import(&self, spec: &Self::Spec, options: &Options) -> Value;
    /// The spec of an up-to-date mirror, for a kind that has mirrors.
    fn mirror(&self) -> Option<Value>;
}

/// The names that the two kinds of discovery use for the same things.
#[derive(Debug)]
pub struct Vocabulary {
    discovery: Kind,
    imports: Kind,
    marks: DiscoveryMarks,
    /// In status: the two counts, the stale list, and a conflict's key.
    fields: [&'static str; 4],
    list_failed: &'static str,
    prune_failed: &'static str,
    truncated: &'static str,
    /// The events for an import, a prune, a conflict and a failure.
    events: [&'static str; 4],
}

/// The settings that both kinds of discovery have.
#[derive(Debug)]
pub struct Settings<'a> {
    poll_interval: &'a str,
    target_namespace: &'a str,
    on_removed: OnRemoved,
}

/// Which item an object stands for.
#[derive(Debug)]
pub struct Claim {
    id: Text,
    label: Text,
    /// Whether it would also write another item with this label.
    by_label: bool,
    /// Its spec, if it is a read-only mirror.
    mirror: Option<Box<Value>>,
}

/// Runs every discovery of one kind, at most `at_once` at a time, for as long as it is polled.
pub async fn run<T: Discoverable>(context: Context, snapshot: Arc<Snapshot<T>>, at_once: usize) {
    let kind = T::WORDS.discovery;
    let sizes = (kind == Kind::CollectorDiscovery).then(|| {
        let help = "Collectors in the last list, before the selector";
        context.metrics.gauges("fleet_discovery_list_collectors_result_size", help, ["namespace", "name"])
    });
    let (mut changes, events) = (context.cluster.watch(kind), Events::new(&context.cluster, kind));
    let shared = Arc::new(poll::Shared { context, snapshot, events, sizes, at_once: Semaphore::new(at_once) });
    let mut running = HashMap::new();
    while let Some(batch) = changes.next().await {
        for change in batch {
            let (key, object) = match change {
                Change::Applied(key, stored) => (key.clone(), Object::read(key, &stored).ok()),
                Change::Removed(key) => (key, None),
                Change::Warm => continue,
            };
            let Some(object) = object.filter(|object| object.meta.deleted.is_none()) else {
                running.remove(&key);
                shared.sizes.iter().for_each(|sizes| sizes.remove([&key.namespace, &key.name]));
                continue;
            };
            let steering = (object.meta.uid.clone(), object.meta.generation, object.meta.request.clone());
            if running.get(&key).is_none_or(|(known, _)| *known != steering) {
                shared.context.tally.changed(kind);
                let task = tokio::spawn(poll::keep_polling(Arc::clone(&shared), object));
                running.insert(key, (steering, AbortOnDropHandle::new(task)));
            }
        }
    }
}
