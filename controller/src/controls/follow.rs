//! Keeps the controls in step with their ConfigMaps, and the wave's ConfigMap in step with the brake.

use std::{sync::Arc, time::Duration};

use fleet_shared::{
    resources::Kind,
    startup::metrics::{Gauges, Metrics},
    watch::{self, Change},
};
use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api,
    api::{ApiResource, DeleteParams, Patch, Preconditions},
    runtime::watcher::Config,
};
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::watch::{Receiver, Sender},
    time::Instant,
};

use super::{
    BrakeFlags, Cause, Deletions, State,
    state::FREEZE,
    wave::{WAVE, WaveWrite},
};
use crate::cluster::{Cluster, has_code, in_time, words};

/// How soon a write that failed is tried again, and how stale the gauges can be.
const TICK: Duration = Duration::from_secs(1);

/// A shared handle on the controls.
#[derive(Clone, Debug)]
pub struct Controls(Arc<Sender<State>>);

impl Controls {
    /// Returns when the controls have been read, so that a freeze holds from the first write on.
    pub(crate) async fn read(
        cluster: &Cluster,
        namespace: &str,
        limits: BrakeFlags,
        kinds: Vec<Kind>,
        metrics: &Metrics,
    ) -> (Self, Keeper) {
        let controls = Self(Arc::new(Sender::new(State::new(namespace, limits, kinds, Instant::now()))));
        let mut keeper = Keeper {
            controls: controls.clone(),
            maps: Api::namespaced(cluster.client.clone(), namespace),
            changes: watches(cluster, namespace),
            frozen: metrics.add("fleet_writes_frozen", "1 while writes to Fleet are frozen", Gauge::default()),
            held: metrics.gauges("fleet_deletions_held", "Deletions that wait for approval", ["kind"]),
            held_changes: metrics.gauges(
                "fleet_changes_held",
                "Changes that wait for approval of their loss",
                ["change"],
            ),
        };
        let mut cold = keeper.changes.len();
        while cold > 0
            && let Some(change) = keeper.changes.next().await
        {
            cold -= usize::from(matches!(change, Change::Warm));
            keeper.take(change);
        }
        (controls, keeper)
    }

    /// Reads the controls, and keeps them current in a task that nobody owns.
    pub async fn follow(
        cluster: &Cluster,
        namespace: &str,
        limits: BrakeFlags,
        kinds: Vec<Kind>,
        metrics: &Metrics,
    ) -> Self {
        let (controls, keeper) = Self::read(cluster, namespace, limits, kinds, metrics).await;
        tokio::spawn(keeper.run());
        controls
    }

    /// A handle that reads the controls, and wakes when they move.
    pub fn subscribe(&self) -> Receiver<State> {
        self.0.subscribe()
    }

    /// Whether writes are frozen.
    pub fn is_frozen(&self) -> bool {
        self.0.borrow().is_frozen()
    }

    /// Whether the freeze lets any Pipeline through.
    pub(crate) fn has_exceptions(&self) -> bool {
        !self.0.borrow().excepted().is_empty()
    }

    pub(crate) fn count(&self, kind: Kind, deletions: Deletions) {
        // Writing waits for the other reconciler to finish reading, so it is done only when there is news.
        if deletions.pending.is_some()
            || deletions.layer_removed
            || deletions.held_changes.is_some()
            || deletions.harm.is_some()
        {
            self.0.send_if_modified(|state| state.count(kind, deletions, Instant::now()));
        }
    }

    /// Tells the brake when each pending deletion of a kind began.
    pub fn report(&self, kind: Kind, deletions: Vec<Timestamp>) {
        self.count(kind, Deletions { pending: Some(deletions), ..Deletions::default() });
    }

    /// Tells the brake that a policy or a sync is gone, which is how a wave can begin.
    pub fn note_removal(&self) {
        self.count(Kind::Collector, Deletions { layer_removed: true, ..Deletions::default() });
    }
}

fn watches(cluster: &Cluster, namespace: &str) -> SelectAll<BoxStream<'static, Change>> {
    let named = |name: &str| {
        let only = Config::default().fields(&format!("metadata.name={name}"));
        watch::changes(&cluster.client, &ApiResource::erase::<ConfigMap>(&()), &[namespace.into()], only)
    };
    let mut watches = vec![named(FREEZE), named(WAVE)];
    // With Roles alone, namespaces cannot be watched.
    if cluster.namespaces.is_empty() {
        let only = Config::default().fields("status.phase=Terminating");
        watches.push(watch::changes(&cluster.client, &ApiResource::erase::<Namespace>(&()), &[], only));
    }
    stream::select_all(watches)
}

/// Does the watching and writing.
pub(crate) struct Keeper {
    controls: Controls,
    maps: Api<ConfigMap>,
    changes: SelectAll<BoxStream<'static, Change>>,
    frozen: Gauge,
    held: Gauges<1>,
    held_changes: Gauges<1>,
}

impl Keeper {
    pub(crate) async fn run(mut self) {
        let mut state = self.controls.subscribe();
        loop {
            let write = state.borrow_and_update().next_write();
            if let Some(write) = write {
                send(&self.maps, write).await;
            }
            self.show(&state.borrow());
            tokio::select! {
                Some(change) = self.changes.next() => self.take(change),
                _ = state.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    fn take(&self, change: Change) {
        let (key, object) = match change {
            Change::Applied(key, stored) => (key, Some(stored.parse().unwrap_or_default())),
            Change::Removed(key) => (key, None),
            Change::Warm => return,
        };
        self.controls.0.send_modify(|state| state.take(&key, object.as_ref()));
    }

    fn show(&self, state: &State) {
        self.frozen.set(state.is_frozen().into());
        for (cause, change) in [(Cause::Edit, "edit"), (Cause::Answer, "answer"), (Cause::Deletion, "deletion")] {
            self.held_changes.with([change]).set(state.held_changes(cause) as i64);
        }
        for kind in [Kind::Pipeline, Kind::Collector] {
            self.held.with([kind.name()]).set(state.held(kind) as i64);
        }
    }
}

async fn send(maps: &Api<ConfigMap>, write: WaveWrite) {
    match in_time(perform(maps, write)).await {
        // The watch brings what has got there first.
        Err(error) if !has_code(&error, 409) && !has_code(&error, 404) => {
            tracing::warn!(error = words(&error), "cannot write the ConfigMap {WAVE}; trying again");
        }
        _ => {}
    }
}

async fn perform(maps: &Api<ConfigMap>, write: WaveWrite) -> kube::Result<()> {
    match write {
        WaveWrite::Create(map) => {
            if let Some(note) = map["data"]["note"].as_str() {
                tracing::warn!("{note}");
            }
            let map = serde_json::from_value(map).map_err(kube::Error::SerdeError)?;
            maps.create(&Default::default(), &map).await.map(drop)
        }
        WaveWrite::Patch(patch) => maps.patch(WAVE, &Default::default(), &Patch::Merge(patch)).await.map(drop),
        WaveWrite::Delete { version } => {
            let same = Preconditions { resource_version: Some(version), uid: None };
            maps.delete(WAVE, &DeleteParams::default().preconditions(same)).await.map(drop)
        }
    }
}
