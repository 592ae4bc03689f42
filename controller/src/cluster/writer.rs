//! Sends reports: status and finalizers to the API server, events after them, and counts to the metrics.

use std::{collections::BTreeMap, time::Duration};

use fleet_shared::{
    resources::{API_VERSION, Kind},
    watch::{Key, Stored},
};
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::task::JoinSet;

use super::{Cluster, Events, Meta, Reports, Write, has_code, in_time, words};
use crate::metrics::WorkMetrics;

const MANAGER: &str = "fleet-controller";
/// A write that fails keeps its place for this long, so that a failing API server is not hammered.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub(crate) struct Writer {
    cluster: Cluster,
    metrics: Option<WorkMetrics>,
    events: BTreeMap<Kind, Events>,
    running: JoinSet<(Kind, Key)>,
}

impl Writer {
    /// Without `metrics`, nothing is counted.
    pub(crate) fn new(cluster: &Cluster, metrics: Option<&WorkMetrics>) -> Self {
        Self { cluster: cluster.clone(), metrics: metrics.cloned(), events: BTreeMap::new(), running: JoinSet::new() }
    }

    pub(crate) fn send(&mut self, reports: Reports) {
        for (kind, meta, write) in reports.writes {
            self.running.spawn(attempt(self.cluster.clone(), kind, meta, write));
        }
        for (kind, about, notice) in reports.notices {
            self.events.entry(kind).or_insert_with(|| Events::new(&self.cluster, kind)).record(&about, &notice);
        }
        if let Some(metrics) = &self.metrics {
            for count in reports.counts {
                metrics.count(count);
            }
        }
    }

    /// Waits until a write has ended; `None` if there is none.
    pub(crate) async fn written(&mut self) -> Option<(Kind, Key)> {
        self.running.join_next().await?.ok()
    }
}

async fn attempt(cluster: Cluster, kind: Kind, meta: Meta, write: Write) -> (Kind, Key) {
    match in_time(perform(&cluster, kind, &meta, write)).await {
        // A conflict is only cache lag, and a missing object needs nothing more.
        Err(error) if !has_code(&error, 409) && !has_code(&error, 404) => {
            tracing::warn!(kind = kind.name(), key = %meta.key, error = words(&error), "cannot write; trying again");
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
        _ => {}
    }
    (kind, meta.key)
}

async fn perform(cluster: &Cluster, kind: Kind, meta: &Meta, write: Write) -> kube::Result<Stored> {
    let api = cluster.api(kind, &meta.key.namespace);
    let name = &meta.key.name;
    let patch = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
    let mut metadata = json!({"name": name, "resourceVersion": meta.version});
    match write {
        Write::Status(status) => {
            let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "status": status});
            let options = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
            api.replace_subresource("status", name, &options, &object).await
        }
        Write::StatusFields(status) => {
            api.patch_status(name, &patch, &Patch::Merge(json!({"metadata": metadata, "status": status}))).await
        }
        Write::Hold(finalizer) | Write::Release(finalizer) => {
            let mut finalizers: Vec<&str> = meta.finalizers.iter().map(|held| &**held).collect();
            finalizers.retain(|held| *held != finalizer);
            if matches!(write, Write::Hold(_)) {
                finalizers.push(finalizer);
            }
            metadata["finalizers"] = json!(finalizers);
            api.patch(name, &patch, &Patch::Merge(json!({"metadata": metadata}))).await
        }
    }
}
