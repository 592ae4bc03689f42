//! Makes the calls that the Pipelines' core asks for.

use std::sync::Arc;

use fleet_shared::resources::Kind;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{
    canary,
    core::{Pipelines, Settings},
    object::PipelineObject,
    request::{Answer, Answered, Call},
    task::{Done, Task},
};
use crate::{
    cluster::{Cluster, in_time, words},
    context::Context,
    delivery::Census,
    fleet::{Consent, Fleet, FleetError, Readers, RemotePipeline, budget::Turn, snapshot::Snapshot},
    interned::Text,
    reconcile::{Performer, drive},
    sources::Checker,
};

/// What the reconciler works with beside its context.
pub(crate) struct Helpers {
    pub(crate) checker: Checker,
    pub(crate) censuses: mpsc::Receiver<Result<Census, String>>,
    /// To the attributes' core, and back.
    pub(crate) readers: watch::Sender<Readers>,
    pub(crate) consent: watch::Receiver<Consent>,
}

/// Reconciles Pipelines for as long as it is polled. It reports no delivery, and checks may ask public addresses only.
pub async fn run(context: Context, snapshot: Arc<Snapshot<RemotePipeline>>) {
    let helpers = Helpers {
        checker: Checker::strict(&context.cluster.client),
        censuses: mpsc::channel(1).1,
        readers: watch::Sender::default(),
        consent: watch::Sender::default().subscribe(),
    };
    run_with(context, snapshot, Settings::default(), helpers).await;
}

pub(crate) async fn run_with(
    context: Context,
    snapshot: Arc<Snapshot<RemotePipeline>>,
    settings: Settings,
    helpers: Helpers,
) {
    let caller = Caller {
        cluster: context.cluster.clone(),
        fleet: context.fleet.clone(),
        rollouts: canary::Executor::new(&context, helpers.checker),
        censuses: helpers.censuses,
        readers: helpers.readers,
        consent: helpers.consent,
        running: JoinSet::new(),
    };
    drive(Pipelines::new(settings), caller, context, snapshot).await;
}

struct Caller {
    cluster: Cluster,
    fleet: Fleet,
    rollouts: canary::Executor,
    censuses: mpsc::Receiver<Result<Census, String>>,
    readers: watch::Sender<Readers>,
    consent: watch::Receiver<Consent>,
    running: JoinSet<Done>,
}

impl Performer<Pipelines> for Caller {
    fn start(&mut self, task: Task) {
        match task {
            Task::Call(turn, mut call) => {
                let cluster = self.cluster.clone();
                let fleet = self.fleet.clone();
                self.running.spawn(async move {
                    let answer = make(&cluster, &fleet, turn, &mut call).await;
                    Done::Call(Box::new(Answered { call: *call, answer }))
                });
            }
            Task::Health(turn, filter, token) => {
                let fleet = self.fleet.clone();
                self.running.spawn(async move { Done::Health(fleet.list_health(turn, &filter, &token).await) });
            }
            Task::CountLosses(turn, scan) => {
                let fleet = self.fleet.clone();
                self.running.spawn(async move { Done::Losses(fleet.scan_collectors(turn, scan).await) });
            }
            Task::Readers(readers) => _ = self.readers.send_replace(readers),
            Task::Rollout(task) => {
                let work = self.rollouts.clone().execute(task);
                self.running.spawn(async { Done::Rollout(work.await) });
            }
        }
    }

    async fn done(&mut self) -> Option<Done> {
        tokio::select! {
            Some(done) = self.running.join_next() => done.ok(),
            Some(census) = self.censuses.recv() => Some(Done::Counted(Box::new(census))),
            Ok(()) = self.consent.changed() => Some(Done::Consent(self.consent.borrow_and_update().clone())),
            else => None,
        }
    }
}

async fn make(cluster: &Cluster, fleet: &Fleet, turn: Turn, call: &mut Call) -> Answer {
    if call.lacks_contents {
        let contents = read_contents(cluster, call).await.map_err(FleetError::not_sent)?;
        call.request.set_contents(contents);
    }
    call.request.send(fleet, turn).await
}

async fn read_contents(cluster: &Cluster, call: &Call) -> Result<Text, String> {
    let key = &call.object.key;
    let stored = in_time(cluster.api(Kind::Pipeline, &key.namespace).get(&key.name)).await;
    let stored = stored.map_err(|error| format!("cannot read the contents from the cluster: {}", words(&error)))?;
    let object = PipelineObject::read(key.clone(), &stored).filter(|object| object.digest == call.digest);
    object.map(|object| object.wanted.contents).ok_or_else(|| "the object has changed meanwhile".into())
}
