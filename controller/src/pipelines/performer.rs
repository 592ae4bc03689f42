//! Makes the calls that the Pipelines' core asks for.

use std::sync::Arc;

use fleet_shared::resources::Kind;
use tokio::task::JoinSet;

use super::{
    core::Pipelines,
    object::PipelineObject,
    request::{Call, Done, Request, Task},
};
use crate::{
    cluster::{Cluster, in_time, words},
    context::Context,
    fleet::{Fleet, FleetError, RemotePipeline, budget::Turn, snapshot::Snapshot},
    interned::Text,
    reconcile::{Performer, drive},
};

/// Reconciles Pipelines for as long as it is polled.
pub async fn run(context: Context, snapshot: Arc<Snapshot<RemotePipeline>>) {
    let caller = Caller { cluster: context.cluster.clone(), fleet: context.fleet.clone(), calls: JoinSet::new() };
    drive(Pipelines::new(), caller, context, snapshot).await;
}

struct Caller {
    cluster: Cluster,
    fleet: Fleet,
    calls: JoinSet<Done>,
}

impl Performer<Pipelines> for Caller {
    fn start(&mut self, (turn, mut call): Task) {
        let cluster = self.cluster.clone();
        let fleet = self.fleet.clone();
        self.calls.spawn(async move {
            let answer = make(&cluster, &fleet, turn, &mut call).await;
            Done { call, answer }
        });
    }

    async fn done(&mut self) -> Option<Done> {
        self.calls.join_next().await?.ok()
    }
}

async fn make(
    cluster: &Cluster,
    fleet: &Fleet,
    turn: Turn,
    call: &mut Call,
) -> Result<Option<RemotePipeline>, FleetError> {
    if call.lacks_contents {
        let contents = read_contents(cluster, call).await.map_err(FleetError::not_sent)?;
        if let Request::Create(pipeline) | Request::Update(pipeline) = &mut call.request {
            pipeline.contents = contents;
        }
    }
    match &call.request {
        Request::Get(id) => fleet.get_pipeline(turn, id).await,
        Request::Find(name) => fleet.find_pipeline(turn, name).await,
        Request::Create(pipeline) => fleet.create_pipeline(turn, pipeline).await.map(Some),
        Request::Update(pipeline) => fleet.update_pipeline(turn, pipeline).await,
        Request::Delete(id) => fleet.delete_pipeline(turn, id).await.map(|()| None),
    }
}

async fn read_contents(cluster: &Cluster, call: &Call) -> Result<Text, String> {
    let key = &call.object.key;
    let stored = in_time(cluster.api(Kind::Pipeline, &key.namespace).get(&key.name)).await;
    let stored = stored.map_err(|error| format!("cannot read the contents from the cluster: {}", words(&error)))?;
    let object = PipelineObject::read(key.clone(), &stored).filter(|object| object.digest == call.digest);
    object.map(|object| object.wanted.contents).ok_or_else(|| "the object has changed meanwhile".into())
}
