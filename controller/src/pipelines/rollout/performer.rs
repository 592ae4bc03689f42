//! Does the I/O of rollouts.

use fleet_shared::watch::Key;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::task::{Ask, Done, Reply, Task};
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
pub(in crate::pipelines) struct Worker {
    fleet: Fleet,
    maps: Api<ConfigMap>,
    checker: Checker,
}

impl Worker {
    pub(in crate::pipelines) fn new(context: &Context, checker: Checker) -> Self {
        let maps = Api::namespaced(context.cluster.client.clone(), &context.namespace);
        Self { fleet: context.fleet.clone(), maps, checker }
    }

    pub(in crate::pipelines) async fn perform(self, task: Task) -> Done {
        match task {
            Task::Load => Done::Loaded(maps::list(&self.maps, LABEL.key).await.map_err(|error| words(&error))),
            Task::Save(key, write) => Done::Saved(key, maps::save(&self.maps, LABEL, write).await),
            Task::Call(turn, key, ask) => self.call(turn, key, ask).await,
            Task::Check(key, round) => {
                let checked = self.checker.run(&key.namespace, &round.checks, &round.canaries).await;
                Done::Checked(key, round.id, checked)
            }
        }
    }

    async fn call(&self, turn: Turn, key: Key, ask: Ask) -> Done {
        let fleet = &self.fleet;
        let reply = match ask {
            Ask::Pipeline(role, request) => {
                let answer = request.send(fleet, turn).await;
                Reply::Pipeline(role, *request, Box::new(answer))
            }
            Ask::Marks(ids, op) => {
                let answer = fleet.update_marks(turn, &ids, op.clone()).await;
                Reply::Marks(ids, op, answer)
            }
            Ask::Page(reading, filter, token) => Reply::Page(reading, fleet.list_health(turn, &filter, &token).await),
            Ask::Search(search) => Reply::Search(fleet.scan_collectors(turn, search).await),
        };
        Done::Replied(key, Box::new(reply))
    }
}
