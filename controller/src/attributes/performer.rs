//! Makes the calls, saves and fetches that the attributes' core asks for.

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{resources::Kind, startup::flags::ControllerSwitches, watch::Key};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    batch::{Batch, Request},
    core::Attributes,
    newcomers,
    task::{Done, Task},
};
use crate::{
    claims,
    context::Context,
    fleet::{Consent, Fleet, Readers, RemoteCollector, RemotePipeline, budget::Turn, snapshot::Snapshot},
    reconcile::{Performer, drive},
    sources::{Fetched, Poller, Sources},
};

/// From the Pipelines' core, and back.
pub(crate) struct Link {
    pub(crate) readers: watch::Receiver<Readers>,
    pub(crate) consent: watch::Sender<Consent>,
    /// It stays empty where the brake counts no losses and nothing else lists pipelines.
    pub(crate) pipelines: Arc<Snapshot<RemotePipeline>>,
}

/// Reconciles Collectors, policies and syncs, as far as they are switched on, for as long as it is polled.
pub(crate) async fn run(
    context: Context,
    snapshot: Arc<Snapshot<RemoteCollector>>,
    on: ControllerSwitches,
    sources: Sources,
    policy_writers: usize,
    link: Link,
) {
    let switched_off = Kind::WITH_ATTRIBUTES.into_iter().filter(|kind| !on.is_on(*kind)).collect();
    let (fetched, fetches) = mpsc::channel(1);
    let (found, latest) = mpsc::channel(1);
    let mut pipeline_changes = link.pipelines.changes();
    pipeline_changes.mark_changed();
    let worker = Worker {
        pipeline_changes,
        link,
        found,
        latest,
        follower: None,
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
    follower: Option<AbortOnDropHandle<()>>,
    found: mpsc::Sender<Done>,
    latest: mpsc::Receiver<Done>,
    link: Link,
    pipeline_changes: watch::Receiver<()>,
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
            Task::FollowNewcomers(is_on) => {
                let follow = || tokio::spawn(newcomers::follow(self.fleet.clone(), self.found.clone()));
                self.follower = is_on.then(follow).map(AbortOnDropHandle::new);
            }
            Task::ListPipelines => _ = self.link.pipelines.refresh(),
            Task::Consent(consent) => _ = self.link.consent.send_replace(consent),
        }
    }

    async fn done(&mut self) -> Option<Done> {
        loop {
            tokio::select! {
                Some(done) = self.running.join_next() => return done.ok(),
                Some(latest) = self.latest.recv() => return Some(latest),
                Ok(()) = self.link.readers.changed() => {
                    return Some(Done::Readers(self.link.readers.borrow_and_update().clone()));
                }
                Ok(()) = self.pipeline_changes.changed() => {
                    return Some(Done::Pipelines(self.link.pipelines.subscribe().borrow().copy()));
                }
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
