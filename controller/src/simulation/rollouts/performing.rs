//! Carries the tasks of rollouts out on the models.

use fleet_shared::watch::Key;

use super::{reading::Reading, specs::LOSSY};
use crate::{
    fleet::{Fault, Filter, FleetError, Page, Scan},
    pipelines::{Done, FleetCall, Reply, Request, RolloutDone, RolloutTask},
    reconcile::Event,
    simulation::{fleet::Answer, world::World},
    sources::{CheckVariables, Checked},
};

impl World {
    pub(in crate::simulation) fn perform_for_rollout(&mut self, task: RolloutTask) {
        if let RolloutTask::Call(_, _, call) = &task
            && call.is_write()
        {
            self.ledger.judge_any_write(self.now.instant);
        }
        let serve = |world: &mut Self| match task {
            RolloutTask::Load => RolloutDone::Loaded(Ok(world.cluster.maps_named("fleet-rollout-"))),
            RolloutTask::Save(key, write) => RolloutDone::Saved(key, world.save(&write)),
            RolloutTask::Check(key, round) => RolloutDone::Checked(key, round.id, world.check(&round.variables)),
            RolloutTask::Call(_, key, call) => RolloutDone::Replied(key.clone(), Box::new(world.reply(&key, call))),
            RolloutTask::List(_, lookups) => RolloutDone::Listed(world.scan(lookups)),
        };
        self.exchange(serve, |process, done, now| {
            process.pipelines.take(Event::Done(Done::Rollout(done)), &process.common, now);
        });
    }

    pub(in crate::simulation) fn read_health(&mut self, filter: Filter, token: String) {
        self.exchange(
            move |world| world.page(&filter, &token),
            |process, page, now| process.pipelines.take(Event::Done(Done::Health(page)), &process.common, now),
        );
    }

    /// It fails if one of the collectors that it names runs the version that loses data.
    fn check(&self, variables: &CheckVariables) -> Checked {
        let stack = self.fleet.stack();
        let readings = Reading::all_of(&variables.pipeline, stack.pipelines.values());
        let mut named = variables.canaries.iter().filter_map(|id| stack.collectors.get(&**id));
        let is_injected = !self.agents.lacks_injection;
        match named.any(|collector| readings.iter().any(|one| one.running_on(collector, is_injected) == Some(LOSSY))) {
            _ if self.agents.prometheus_is_down => Checked::Unknown("Prometheus is down".into()),
            true => Checked::Failed("the check flow had no result".into()),
            false => Checked::Passed,
        }
    }

    pub(in crate::simulation) fn scan<S: Scan>(&mut self, mut scan: S) -> Answer<S> {
        let listed = self.fleet.shown(self.now)?;
        for collector in self.agents.bad_lists.serve(&listed.collectors) {
            scan.see(&collector);
        }
        Ok(scan)
    }

    fn page(&mut self, filter: &Filter, token: &str) -> Answer<Page> {
        if self.agents.lacks_v2 {
            return Err(FleetError::of_answer(404, "", ""));
        }
        let listed = self.fleet.shown(self.now)?;
        Ok(self.agents.page(listed, filter, token))
    }

    fn reply(&mut self, key: &Key, call: FleetCall) -> Reply {
        let now = self.now;
        let is_read = !call.is_write();
        let reply = match call {
            FleetCall::Pipeline(slot, request) => {
                let answer = self.fleet.serve(is_read, |fleet| fleet.call(&request, now));
                self.note_request(&request, &answer);
                Reply::Pipeline(slot, *request, Box::new(answer))
            }
            FleetCall::Marks(mark, change, ids) => {
                let bulk = crate::attributes::Request::Bulk(ids.clone());
                let answer = self.fleet.serve(false, |fleet| fleet.batch(&bulk, &[change.op(&mark)], now)).map(drop);
                if answer.as_ref().is_err_and(|error| error.fault == Fault::Declined) {
                    self.oracle.refused.extend(self.fleet.jammed.map(String::from));
                }
                let value = change.value().map_or("none".into(), |value| value.text());
                self.note_write(&format!("mark {value} for {}: {ids:?}", key.name), &answer);
                Reply::Marks(change, ids, answer)
            }
            FleetCall::Page(filter, token) => Reply::Page(self.page(&filter, &token)),
        };
        if !is_read {
            self.judge_rolled(&key.name);
        }
        reply
    }

    pub(in crate::simulation) fn note_request<T>(&mut self, request: &Request, answer: &Result<T, FleetError>) {
        let (verb, sent) = match request {
            Request::Get(_) | Request::Find(_) => return,
            Request::Delete(id) => return self.note_write(&format!("delete {id}"), answer),
            Request::Create(sent) => ("create", sent),
            Request::Update(sent) => ("update", sent),
        };
        let Reading { stable, new, has_picks, has_copies, is_trial, .. } = Reading::of(sent);
        let text = match (has_picks && !is_trial, has_copies) {
            (true, _) => format!("{stable}|{new}"),
            (false, true) => format!("{stable}+copy"),
            (false, false) => stable.into(),
        };
        self.note_write(&format!("{verb} {} {text} {:?}", sent.name, sent.matchers), answer);
    }
}
