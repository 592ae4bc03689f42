//! Starts and stops the polling of each discovery.

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{resources::Kind, watch::Change};
use futures::StreamExt;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{Discoverable, poll};
use crate::{
    cluster::{Object, Writer},
    context::Context,
    fleet::snapshot::Snapshot,
};

/// Runs every discovery of one kind, at most `at_once` at a time, for as long as it is polled.
pub async fn run<T: Discoverable>(context: Context, snapshot: Arc<Snapshot<T>>, at_once: usize) {
    let kind = T::WORDS.discovery;
    let sizes = (kind == Kind::CollectorDiscovery).then(|| {
        let help = "Collectors in the last list, before the selector";
        context.metrics.gauges("fleet_discovery_list_collectors_result_size", help, ["namespace", "name"])
    });
    let mut changes = context.cluster.watch(kind);
    let writer = Mutex::new(Writer::new(&context.cluster, Some(context.work())));
    let shared = Arc::new(poll::Shared { context, snapshot, writer, sizes, at_once: Semaphore::new(at_once) });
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
                shared.context.work().changed(kind);
                let task = tokio::spawn(poll::keep_polling(Arc::clone(&shared), object));
                running.insert(key, (steering, AbortOnDropHandle::new(task)));
            }
        }
    }
}
