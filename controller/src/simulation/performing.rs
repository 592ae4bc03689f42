//! Carries the cores' effects out on the models, and shows each to the ledger.

use std::time::Duration;

use fleet_shared::{resources::Kind, watch::Key};

use super::{cluster::reason, fleet::one_attribute, process::Poller, rollouts::ROLLED, world::World};
use crate::{
    attributes::{self, Batch, Task},
    claims::{Errand, Outcome},
    cluster::{
        Meta, Reports, Write,
        maps::{MapWrite, Written},
    },
    controls::{WAVE, WaveWrite},
    fleet::FleetError,
    pipelines::{self, Answered, Call, Request, object::PipelineObject},
    reconcile::Event,
    sources::{Fetched, Harvest, Record},
};

const FETCH_AGAIN: Duration = Duration::from_secs(5);

/// How a write to the cluster goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Luck {
    Good,
    Refused,
    AnswerLost,
}

impl World {
    fn luck(&mut self) -> Luck {
        let Some(left) = self.faults.failing_writes.checked_sub(1) else { return Luck::Good };
        self.faults.failing_writes = left;
        if left.is_multiple_of(2) { Luck::Refused } else { Luck::AnswerLost }
    }

    pub(super) fn report(&mut self, reports: Reports, have_controls_moved: bool) {
        if have_controls_moved {
            self.process.as_mut().unwrap().wake_both(self.now.instant);
        }
        for (kind, meta, write) in reports.writes {
            let key = meta.key.clone();
            self.exchange(
                move |world| world.write_object(kind, &meta, &write),
                move |process, (), now| match kind {
                    Kind::Pipeline => process.pipelines.take(Event::Written(kind, key), &process.common, now),
                    _ => process.attributes.take(Event::Written(kind, key), &process.common, now),
                },
            );
        }
    }

    fn write_object(&mut self, kind: Kind, meta: &Meta, write: &Write) {
        // A sync stores the time of each fetch.
        self.ledger.writes += usize::from(![Kind::ExternalAttributeSync, Kind::ClusterAttributeSync].contains(&kind));
        if self.faults.objects_stall || self.luck() == Luck::Refused || !self.cluster.write(kind, meta, write) {
            return;
        }
        let stored = self.cluster.get(kind, &meta.key);
        self.ledger.see_object(&meta.uid, stored, self.fleet.stack());
        self.note(format!("{kind:?} {}: {}", meta.key, stored.map_or("gone", reason)));
        self.judge_losses();
    }

    pub(super) fn write_wave(&mut self, write: WaveWrite) {
        let serve = move |world: &mut Self| {
            if world.luck() != Luck::Refused {
                world.cluster.write_wave(&write);
                world.ledger.see_wave(world.cluster.maps.get(WAVE), world.now.instant);
                world.note(format!("the wave: {:?}", world.cluster.maps.get(WAVE).map(|map| &map["data"]["held"])));
                world.judge_losses();
            }
        };
        self.exchange(serve, |_, (), _| {});
    }

    pub(super) fn note_write<T>(&mut self, what: &str, answer: &Result<T, FleetError>) {
        self.ledger.writes += 1;
        self.note(format!("Fleet: {what}: {}", answer.as_ref().map_or_else(|error| error.code, |_| "ok")));
        self.judge_losses();
        if let Some(down) = self.faults.crash_at_write.take() {
            self.crash(down);
        }
    }

    pub(super) fn call(&mut self, mut call: Call) {
        let is_read = matches!(call.request, Request::Get(_) | Request::Find(_));
        let is_rolled = ROLLED.contains(&&*call.object.key.name);
        let is_on_ledger = !is_rolled && self.losses.is_none();
        if is_on_ledger {
            self.ledger.judge_call(&call, &self.fleet, self.now.instant);
        }
        let serve = move |world: &mut Self| {
            let answer = world.fill_in_contents(&mut call).and_then(|()| {
                world.fleet.serve(is_read, |fleet| {
                    let stored = fleet.call(&call.request, world.now)?;
                    world.ledger.see_call(&call, stored.as_ref().filter(|_| is_on_ledger));
                    Ok(stored)
                })
            });
            world.note_request(&call.request, &answer);
            if is_rolled && !is_read {
                world.judge_rolled(&call.object.key.name);
            }
            pipelines::Done::Call(Box::new(Answered { call, answer }))
        };
        self.exchange(serve, |process, done, now| process.pipelines.take(Event::Done(done), &process.common, now));
    }

    fn fill_in_contents(&mut self, call: &mut Call) -> Result<(), FleetError> {
        if !call.lacks_contents {
            return Ok(());
        }
        let key = &call.object.key;
        self.note(format!("the contents of {key} are read from the cluster"));
        let stored = self.cluster.get(Kind::Pipeline, key).and_then(|stored| PipelineObject::read(key.clone(), stored));
        let same = stored.filter(|object| object.digest == call.digest);
        let same = same.ok_or_else(|| FleetError::not_sent("the object has changed".into()))?;
        call.request.set_contents(same.wanted.contents);
        Ok(())
    }

    pub(super) fn perform(&mut self, task: Task) {
        let pollers = &mut self.process.as_mut().unwrap().pollers;
        match task {
            Task::Call(_, batch) => self.send_batch(batch),
            Task::Claims(errand) => self.complete(|world| attributes::Done::Claims(world.run_errand(errand))),
            Task::Poll { key, resume, .. } => {
                pollers.insert(key.clone(), Poller { id: self.random.u64(..), has_fetched: false });
                if resume.is_none_or(|resume| resume.last <= self.source.due) {
                    self.fetch(key, true);
                }
            }
            Task::Recall(key) if pollers.get(&key).is_some_and(|poller| !poller.has_fetched) => self.fetch(key, false),
            Task::Recall(_) => {}
            Task::StopPolling(key) => _ = pollers.remove(&key),
            Task::FollowNewcomers(is_on) => self.process.as_mut().unwrap().follows_newcomers = is_on,
            Task::ListPipelines => self.process.as_mut().unwrap().pipelines.timer.ask(self.now.instant),
            Task::Consent(consent) => self.pass_on(|process, now| {
                process.pipelines.take(Event::Done(pipelines::Done::Consent(consent)), &process.common, now);
            }),
        }
    }

    fn complete(&mut self, serve: impl FnOnce(&mut Self) -> attributes::Done + 'static) {
        self.exchange(serve, |process, done, now| process.attributes.take(Event::Done(done), &process.common, now));
    }

    fn send_batch(&mut self, batch: Batch) {
        if self.losses.is_none() {
            self.ledger.judge_batch(&batch, self.fleet.stack(), &self.cluster.claims(), self.now.instant);
        }
        self.complete(move |world| {
            let is_read = matches!(batch.request, attributes::Request::Get(_));
            let answer = world.fleet.serve(is_read, |fleet| {
                let found = fleet.batch(&batch.request, &batch.job.ops, world.now)?;
                world.ledger.see_batch(&batch);
                Ok(found)
            });
            match &batch.request {
                attributes::Request::Get(_) => {}
                attributes::Request::Bulk(ids) => {
                    world.note_write(&format!("bulk {ids:?} {:?}", batch.job.ops), &answer)
                }
                attributes::Request::Replace(sent) => world.note_write(&format!("replace {}", sent.id), &answer),
            }
            attributes::Done::Call(batch, answer)
        });
    }

    fn run_errand(&mut self, errand: Errand) -> Outcome {
        match errand {
            Errand::Load => Outcome::Loaded {
                pages: self.cluster.maps_named("fleet-claims-"),
                journal: self.cluster.maps_named("fleet-journal-"),
            },
            Errand::Save(pages) => Outcome::Saved(pages.iter().map(|page| self.save(page)).collect()),
            Errand::DropJournal(names) => {
                for name in names {
                    self.cluster.delete_map(&name);
                }
                Outcome::JournalDropped
            }
        }
    }

    pub(super) fn save(&mut self, page: &MapWrite) -> Written {
        self.ledger.writes += 1;
        let luck = self.luck();
        let is_made = luck != Luck::Refused && self.cluster.write_page(page);
        let failure = (!is_made || luck == Luck::AnswerLost).then(|| "no".to_owned());
        self.note(format!("{} is {}", page.name, if is_made { "saved" } else { "not saved" }));
        Written { name: page.name.clone(), version: self.cluster.version_of_map(&page.name), failure }
    }

    pub(super) fn fetch(&mut self, key: Key, scheduled: bool) {
        let Some(poller) = self.process.as_mut().and_then(|process| process.pollers.get_mut(&key)) else { return };
        poller.has_fetched = true;
        let id = poller.id;
        let at = self.now.wall;
        // A poller's fetches end in their order, and so they all take the same time here.
        self.tell(self.now.instant + Duration::from_millis(100), move |world| {
            let harvest = if world.faults.source_fails { Err("no".into()) } else { Ok(world.harvest()) };
            let process = world.process.as_mut().unwrap();
            if process.pollers.get(&key).is_none_or(|poller| poller.id != id) {
                return;
            }
            let has_failed = harvest.is_err();
            let fetched =
                Fetched { key: key.clone(), poller: id, at, scheduled, secret_version: String::new(), harvest };
            process.attributes.take(Event::Done(attributes::Done::Fetched(fetched)), &process.common, world.now);
            if has_failed {
                world.tell(world.now.instant + FETCH_AGAIN, |world| world.fetch(key, true));
            }
        });
    }

    pub(super) fn harvest(&self) -> Harvest {
        let record = |rack: &str| Record::of(one_attribute("rack", rack));
        let records = self.source.racks.iter().map(|(id, rack)| ((*id).into(), record(rack))).collect();
        Harvest { records, seen: self.source.racks.len(), ..Harvest::default() }
    }
}
