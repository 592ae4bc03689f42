//! Does the I/O of rollouts.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::task::{Done, FleetCall, Reply, Task};
use crate::{
    cluster::{
        maps::{self, Label},
        words,
    },
    context::Context,
    fleet::{Fleet, budget::Turn},
    sources::Checker,
};

const LABEL: Label = Label { key: "fleetmanagement.grafana.com/rollout", value: "record" };

#[derive(Clone)]
pub(in crate::pipelines) struct Executor {
    fleet: Fleet,
    maps: Api<ConfigMap>,
    checker: Checker,
}

impl Executor {
    pub(in crate::pipelines) fn new(context: &Context, checker: Checker) -> Self {
        let maps = Api::namespaced(context.cluster.client.clone(), &context.namespace);
        Self { fleet: context.fleet.clone(), maps, checker }
    }

    pub(in crate::pipelines) async fn execute(self, task: Task) -> Done {
        match task {
            Task::Load => Done::Loaded(maps::list(&self.maps, LABEL.key).await.map_err(|error| words(&error))),
            Task::Save(key, write) => Done::Saved(key, maps::save(&self.maps, LABEL, write).await),
            Task::Call(turn, key, call) => Done::Replied(key, Box::new(self.call(turn, call).await)),
            Task::List(turn, lookups) => Done::Listed(self.fleet.scan_collectors(turn, lookups).await),
            Task::Check(key, round) => {
                let checked = self.checker.run(&key.namespace, &round.checks, &round.variables).await;
                Done::Checked(key, round.id, checked)
            }
        }
    }

    async fn call(&self, turn: Turn, call: FleetCall) -> Reply {
        match call {
            FleetCall::Pipeline(slot, request) => {
                let answer = request.send(&self.fleet, turn).await;
                Reply::Pipeline(slot, *request, Box::new(answer))
            }
            FleetCall::Marks(mark, change, ids) => {
                let answer = self.fleet.update_marks(turn, &ids, change.op(&mark)).await;
                Reply::Marks(change, ids, answer)
            }
            FleetCall::Page(filter, token) => Reply::Page(self.fleet.list_health(turn, &filter, &token).await),
        }
    }
}
