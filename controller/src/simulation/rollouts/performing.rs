//! Carries the tasks of rollouts out on the models.

use fleet_shared::watch::Key;

use super::{agents::is_served, steps::LOSSY};
use crate::{
    fleet::{FleetError, Scan},
    pipelines::{Ask, Done, Reply, Request, RolloutDone, RolloutTask},
    reconcile::Event,
    simulation::world::World,
    sources::Checked,
};

impl World {
    pub(in crate::simulation) fn perform_for_rollout(&mut self, task: RolloutTask) {
        if let RolloutTask::Call(_, _, ask) = &task
            && ask.is_write()
        {
            self.ledger.judge_any_write(self.now.instant);
        }
        let serve = |world: &mut Self| match task {
            RolloutTask::Load => RolloutDone::Loaded(Ok(world.cluster.maps_named("fleet-rollout-"))),
            RolloutTask::Save(key, write) => RolloutDone::Saved(key, world.save(&write)),
            RolloutTask::Check(key, round) => RolloutDone::Checked(key.clone(), round.id, world.check(&key)),
            RolloutTask::Call(_, key, ask) => RolloutDone::Replied(key.clone(), Box::new(world.reply(&key, ask))),
        };
        self.exchange(serve, |process, done, now| {
            process.pipelines.take(Event::Done(Done::Rollout(done)), &process.common, now);
        });
    }

    fn check(&self, key: &Key) -> Checked {
        let stack = self.fleet.stack();
        let mut canaries =
            stack.pipelines.values().filter(|pipeline| pipeline.name.starts_with(&format!("{}_", key.name)));
        let lossy = canaries.find(|canary| canary.contents.starts_with(LOSSY));
        match lossy {
            _ if self.agents.prometheus_is_down => Checked::Unknown("Prometheus is down".into()),
            Some(canary) if stack.collectors.values().any(|collector| is_served(canary, collector)) => {
                Checked::Failed("flow".into())
            }
            _ => Checked::Passed,
        }
    }

    fn reply(&mut self, key: &Key, ask: Ask) -> Reply {
        let now = self.now;
        let is_read = !ask.is_write();
        let reply = match ask {
            Ask::Pipeline(role, request) => {
                let answer = self.fleet.serve(is_read, |fleet| fleet.call(&request, now));
                self.note_request(&request, &answer);
                Reply::Pipeline(role, *request, Box::new(answer))
            }
            Ask::Marks(ids, op) => {
                let bulk = crate::attributes::Request::Bulk(ids.clone());
                let answer =
                    self.fleet.serve(false, |fleet| fleet.batch(&bulk, std::slice::from_ref(&op), now)).map(drop);
                self.note_write(&format!("marks {ids:?} {op:?}"), &answer);
                Reply::Marks(ids, op, answer)
            }
            Ask::Page(reading, _, _) if self.agents.lacks_v2 => {
                Reply::Page(reading, Err(FleetError::of_answer(404, "", "")))
            }
            Ask::Page(reading, filter, token) => {
                let page = self.fleet.shown(now).map(|listed| self.agents.page(listed, &filter, &token));
                Reply::Page(reading, page)
            }
            Ask::Search(mut search) => Reply::Search(self.fleet.shown(now).map(|listed| {
                for collector in self.agents.bad_lists.serve(&listed.collectors) {
                    search.see(&collector);
                }
                search
            })),
        };
        if !is_read {
            self.judge_rolled(&key.name);
        }
        reply
    }

    pub(in crate::simulation) fn note_request<T>(&mut self, request: &Request, answer: &Result<T, FleetError>) {
        match request {
            Request::Get(_) | Request::Find(_) => {}
            Request::Create(sent) => self.note_write(&format!("create {} {:?}", sent.name, sent.matchers), answer),
            Request::Update(sent) => self.note_write(&format!("update {} {:?}", sent.name, sent.matchers), answer),
            Request::Delete(id) => self.note_write(&format!("delete {id}"), answer),
        }
    }
}
