//! Makes the calls, saves and fetches that the attributes' core asks for.

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{resources::Kind, startup::flags::ControllerSwitches, watch::Key};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use super::{
    batch::{Batch, Request},
    core::Attributes,
    task::{Done, Task},
};
use crate::{
    claims,
    context::Context,
    fleet::{Fleet, RemoteCollector, budget::Turn, snapshot::Snapshot},
    reconcile::{Performer, drive},
    sources::{Fetched, Poller, Sources},
};

/// Reconciles Collectors, policies and syncs, as far as they are switched on, for as long as it is polled.
pub async fn run(
    context: Context,
    snapshot: Arc<Snapshot<RemoteCollector>>,
    on: ControllerSwitches,
    sources: Sources,
    policy_writers: usize,
) {
    let switches = [
        (Kind::Collector, on.enable_collector_controller),
        (Kind::RemoteAttributePolicy, on.enable_policy_controller),
        (Kind::ExternalAttributeSync, on.enable_external_sync_controller),
    ];
    let switched_off = switches.into_iter().filter(|(_, is_on)| !is_on).map(|(kind, _)| kind).collect();
    let (fetched, fetches) = mpsc::channel(1);
    let worker = Worker {
        fleet: context.fleet.clone(),
        maps: Api::namespaced(context.cluster.client.clone(), &context.namespace),
        running: JoinSet::new(),
        sources,
        pollers: HashMap::new(),
        fetched,
        fetches,
    };
    drive(Attributes::new(switched_off, policy_writers, Instant::now()), worker, context, snapshot).await;
}

struct Worker {
    fleet: Fleet,
    maps: Api<ConfigMap>,
    running: JoinSet<Done>,
    sources: Sources,
    pollers: HashMap<Key, Poller>,
    fetched: mpsc::Sender<Fetched>,
    fetches: mpsc::Receiver<Fetched>,
}

impl Performer<Attributes> for Worker {
    fn start(&mut self, task: Task) {
        match task {
            Task::Call(turn, batch) => _ = self.running.spawn(call(self.fleet.clone(), turn, batch)),
            Task::Claims(errand) => {
                let errand = claims::perform(self.maps.clone(), errand);
                self.running.spawn(async { Done::Claims(errand.await) });
            }
            Task::Poll { key, spec, schedule, resume } => {
                let poller = self.sources.poll(&key, &spec, schedule, resume, self.fetched.clone());
                self.pollers.insert(key, poller);
            }
            Task::Recall(key) => {
                if let Some(poller) = self.pollers.get_mut(&key) {
                    poller.recall();
                }
            }
            Task::StopPolling(key) => _ = self.pollers.remove(&key),
        }
    }

    async fn done(&mut self) -> Option<Done> {
        loop {
            tokio::select! {
                Some(done) = self.running.join_next() => return done.ok(),
                Some(fetched) = self.fetches.recv() => {
                    if self.pollers.get(&fetched.key).is_some_and(|poller| poller.id == fetched.poller) {
                        return Some(Done::Fetched(fetched));
                    }
                }
            }
        }
    }
}

async fn call(fleet: Fleet, turn: Turn, batch: Batch) -> Done {
    let answer = match &batch.request {
        Request::Get(id) => fleet.get_collector(turn, id).await,
        Request::Bulk(ids) => fleet.bulk_update(turn, ids, &batch.job.ops).await.map(|()| None),
        Request::Replace(collector) => fleet.update_collector(turn, collector).await.map(|()| None),
    };
    Done::Call(batch, answer)
}
