//! Keeps the controls in step with their ConfigMaps, and the wave's ConfigMap in step with the brake.

use std::{sync::Arc, time::Duration};

use fleet_shared::{
    resources::Kind,
    startup::metrics::Metrics,
    watch::{self, Change},
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api,
    api::{ApiResource, ObjectMeta, Patch},
    runtime::watcher::Config,
};
use prometheus_client::metrics::gauge::Gauge;
use serde_json::json;
use tokio::sync::watch::Sender;

use super::{
    BrakeFlags, Controls, FREEZE, State,
    brake::{self, Brake, DECISION, WAVE, Wave},
};
use crate::cluster::{Cluster, has_code, in_time, words};

impl Controls {
    /// Returns when the controls have been read, so that a freeze holds from the first write on.
    pub async fn follow(
        cluster: &Cluster,
        namespace: &str,
        limits: BrakeFlags,
        kinds: Vec<Kind>,
        metrics: &Metrics,
    ) -> Self {
        let state = State {
            namespace: namespace.into(),
            frozen: false,
            brake: Brake::new(limits, kinds),
            terminating: Default::default(),
        };
        let controls = Self(Arc::new(Sender::new(state)));
        let named = |name: &str| {
            let only = Config::default().fields(&format!("metadata.name={name}"));
            watch::changes(&cluster.client, &ApiResource::erase::<ConfigMap>(&()), &[namespace.into()], only)
        };
        let mut sources = vec![named(FREEZE), named(WAVE)];
        // With Roles alone, namespaces cannot be watched.
        if cluster.namespaces.is_empty() {
            let only = Config::default().fields("status.phase=Terminating");
            sources.push(watch::changes(&cluster.client, &ApiResource::erase::<Namespace>(&()), &[], only));
        }
        let mut keeper = Keeper {
            controls: controls.clone(),
            maps: Api::namespaced(cluster.client.clone(), namespace),
            unstamped: false,
        };
        let (mut cold, mut changes) = (sources.len(), stream::select_all(sources));
        while cold > 0
            && let Some(change) = changes.next().await
        {
            cold -= usize::from(matches!(change, Change::Warm));
            keeper.take(change);
        }

        let frozen = metrics.add("fleet_writes_frozen", "1 while writes to Fleet are frozen", <Gauge>::default());
        let held = metrics.gauges("fleet_deletions_held", "Deletions that wait for approval", ["kind"]);
        let mut moved = controls.subscribe();
        tokio::spawn(async move {
            loop {
                if let Err(error) = keeper.tend().await
                    && !has_code(&error, 409)
                    && !has_code(&error, 404)
                {
                    tracing::warn!(error = words(&error), "cannot write the ConfigMap {WAVE}; trying again");
                }
                {
                    let state = moved.borrow_and_update();
                    frozen.set(state.frozen.into());
                    for kind in [Kind::Pipeline, Kind::Collector] {
                        held.with([kind.name()]).set(if state.brake.is_holding() {
                            state.brake.undecided(kind) as i64
                        } else {
                            0
                        });
                    }
                }
                tokio::select! {
                    Some(change) = changes.next() => keeper.take(change),
                    _ = moved.changed() => {}
                    () = tokio::time::sleep(Duration::from_secs(1)) => {}
                }
            }
        });
        controls
    }
}

struct Keeper {
    controls: Controls,
    maps: Api<ConfigMap>,
    /// A decision has been made, and its time is not stored yet.
    unstamped: bool,
}

impl Keeper {
    fn take(&mut self, change: Change) {
        let (key, object) = match change {
            Change::Applied(key, stored) => (key, Some(stored.parse::<serde_json::Value>().unwrap_or_default())),
            Change::Removed(key) => (key, None),
            Change::Warm => return,
        };
        let time = |value: &serde_json::Value| value.as_str()?.parse::<Timestamp>().ok();
        self.controls.0.send_modify(|state| match (&*key.namespace, &*key.name, object) {
            ("", _, object) => match object.and_then(|namespace| time(&namespace["metadata"]["deletionTimestamp"])) {
                Some(since) => drop(state.terminating.insert(key.name.clone(), since)),
                None => drop(state.terminating.remove(&key.name)),
            },
            (_, FREEZE, object) => {
                state.frozen = object.is_some();
                tracing::warn!(frozen = state.frozen, "the freeze has changed");
            }
            (.., None) => (state.brake.wave, self.unstamped) = (None, false),
            (.., Some(wave)) => {
                let decision = wave["metadata"]["annotations"][DECISION]
                    .as_str()
                    .filter(|word| ["approve", "orphan"].contains(word));
                let at = time(&wave["data"]["decidedAt"]);
                self.unstamped = decision.is_some() && at.is_none();
                state.brake.wave = Some(
                    decision.zip(at).map_or(Wave::Held, |(word, at)| Wave::Decided { orphan: word == "orphan", at }),
                );
            }
        });
    }

    async fn tend(&self) -> kube::Result<()> {
        let (wave, tripped, over, note) = {
            let State { brake, namespace, .. } = &*self.controls.0.borrow();
            (brake.wave, brake.is_tripped(), brake.is_over(), brake::instructions(namespace))
        };
        match wave {
            None if tripped => {
                tracing::warn!("{note}");
                let metadata = ObjectMeta { name: Some(WAVE.into()), ..Default::default() };
                let map = ConfigMap { metadata, data: Some([("note".into(), note)].into()), ..Default::default() };
                in_time(self.maps.create(&Default::default(), &map)).await.map(drop)
            }
            Some(_) if over => in_time(self.maps.delete(WAVE, &Default::default())).await.map(drop),
            Some(_) if self.unstamped => {
                let stamp = Patch::Merge(json!({"data": {"decidedAt": Timestamp::now()}}));
                in_time(self.maps.patch(WAVE, &Default::default(), &stamp)).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
