//! Writes status and finalizers, a few at a time, behind the work in Fleet.

use std::{collections::HashMap, time::Duration};

use fleet_shared::{
    resources::{API_VERSION, Kind},
    watch::{Key, Stored},
};
use kube::api::{Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::Instant};

use super::{Cluster, Meta, has_code, in_time, words};
use crate::setback::until;

/// When a write that failed, or that the watch has not echoed, is considered again.
const AGAIN_AFTER: Duration = Duration::from_secs(3);
const MANAGER: &str = "fleet-controller";

/// A change to one object.
#[derive(Debug)]
pub enum Write {
    /// Replaces the status.
    Status(Value),
    /// Sets some fields of the status; a null removes one.
    StatusFields(Value),
    /// Adds a finalizer.
    Hold(&'static str),
    /// Removes a finalizer.
    Release(&'static str),
}

impl Write {
    /// Replaces the status, unless it is `stored` already.
    pub fn status_if_changed<S: Serialize + PartialEq>(stored: &S, next: &S) -> Option<Self> {
        (stored != next).then(|| Self::Status(json!(next)))
    }
}

/// The writes of one reconciler. Each names the version that it was computed from, so a stale one
/// is refused, and the watch then brings the newer object.
pub struct Outbox {
    cluster: Cluster,
    kind: Kind,
    width: usize,
    running: JoinSet<Key>,
    /// The version for which each object was last written, and since when that write has ended.
    sent: HashMap<Key, (Box<str>, Option<Instant>)>,
}

impl Outbox {
    /// An outbox that has at most `width` writes under way.
    pub fn new(cluster: &Cluster, kind: Kind, width: usize) -> Self {
        Self { cluster: cluster.clone(), kind, width, running: JoinSet::new(), sent: HashMap::new() }
    }

    /// Whether another write can start.
    pub fn has_room(&self) -> bool {
        self.running.len() < self.width
    }

    /// Whether this version of the object has not been written from yet.
    pub fn is_fresh(&self, meta: &Meta) -> bool {
        self.sent.get(&meta.key).is_none_or(|(version, _)| *version != meta.version)
    }

    /// Starts a write if it can, and says whether it did.
    pub fn send(&mut self, meta: &Meta, write: Write) -> bool {
        if !self.has_room() || !self.is_fresh(meta) {
            return false;
        }
        self.sent.insert(meta.key.clone(), (meta.version.clone(), None));
        let (cluster, kind, meta) = (self.cluster.clone(), self.kind, meta.clone());
        self.running.spawn(async move {
            match in_time(perform(&cluster, kind, &meta, write)).await {
                // A conflict is only cache lag, and a missing object needs nothing more.
                Err(error) if !has_code(&error, 409) && !has_code(&error, 404) => {
                    tracing::warn!(kind = kind.name(), key = %meta.key, error = words(&error), "cannot write; trying again");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                _ => {}
            }
            meta.key
        });
        true
    }

    /// Notes that the watch has brought a newer version of the object, or its end.
    pub fn echoed(&mut self, key: &Key) {
        self.sent.remove(key);
    }

    /// Waits until there is room again, or until an object should be considered again.
    pub async fn next(&mut self) -> Option<Key> {
        let due = self.sent.iter().filter_map(|(key, (_, ended))| Some(((*ended)? + AGAIN_AFTER, key.clone()))).min();
        tokio::select! {
            Some(ended) = self.running.join_next() => {
                if let Some(sent) = ended.ok().and_then(|key| self.sent.get_mut(&key)) {
                    sent.1 = Some(Instant::now());
                }
                None
            }
            () = until(due.as_ref().map(|(at, _)| *at)) => due.map(|(_, key)| key).inspect(|key| self.echoed(key)),
        }
    }
}

async fn perform(cluster: &Cluster, kind: Kind, meta: &Meta, write: Write) -> kube::Result<Stored> {
    let (api, name) = (cluster.api(kind, &meta.key.namespace), &meta.key.name);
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
            let others = meta.finalizers.iter().map(|held| &**held).filter(|held| *held != finalizer);
            metadata["finalizers"] = others.chain(matches!(write, Write::Hold(_)).then_some(finalizer)).collect();
            api.patch(name, &patch, &Patch::Merge(json!({"metadata": metadata}))).await
        }
    }
}
