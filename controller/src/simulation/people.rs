//! Takes the steps of a story, and tells the ledger what they allow.

use std::time::Duration;

use fleet_shared::{resources::Kind, watch::Key};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    cluster::has_finalizer,
    fleet_wide::WIDE,
    ledger::NOTICE,
    lives::{Fate, Life},
    process::BRAKE,
    step::{self, Collector, NAMES, Name, Pipeline, Spec, Step, THEIRS},
    world::{Faults, Setup, TICK, World},
};
use crate::{
    controls::{DECISION, FREEZE, WAVE},
    fleet::RemotePipeline,
};

/// How long a person waits for a wave to be held.
const PATIENCE_IN_SECONDS: u32 = 8;
/// Longer than any story.
const FOR_EVER: Duration = Duration::from_secs(1 << 24);

impl World {
    /// A world with five collectors, someone else's pipeline, and a controller that is starting.
    pub(super) fn new(setup: Setup) -> Self {
        let mut world = Self::empty(setup, "2026-01-01T00:00:00Z".parse().unwrap());
        world.make_by_hand(RemotePipeline { name: THEIRS.into(), contents: THEIRS.into(), ..Default::default() });
        for id in NAMES {
            world.register(id, "prod");
            world.source.racks.insert(id, "first");
        }
        world.follow_wishes();
        world.start();
        world
    }

    /// Takes a step, and lets a moment pass.
    pub(super) fn take(&mut self, step: Step) {
        self.note(format!("{step:?}"));
        let switches = matches!(step, Step::Apply(_, Spec::Collector(Collector { enabled: Some(_), .. })));
        self.oracle.have_collectors_changed |=
            switches || matches!(step, Step::Register(..) | Step::Leave(_) | Step::SwitchOff(_));
        self.oracle.follow(self.fleet.stack());
        self.begin(step);
        self.follow_wishes();
        let moment = TICK * self.random.u32(..30);
        self.pass(moment);
    }

    pub(super) fn begin(&mut self, step: Step) {
        let millis = Duration::from_millis;
        match step {
            Step::Apply(name, spec) => self.apply(&step::key(name), spec),
            Step::Populate(kind) => self.populate(kind),
            Step::Delete(kind, name) => self.delete(kind, &step::key(name)),
            Step::DeleteAll(kind) => self.delete_all(kind),
            Step::Freeze => {
                self.cluster.patch_map(FREEZE, &json!({}));
                self.ledger.frozen_since.get_or_insert(self.now.instant);
            }
            Step::Thaw => self.thaw(),
            Step::Decide(choice) => self.wait_and_decide(choice),
            Step::SetRack(id, rack) => self.set_rack(id, rack),
            Step::Loss(step) => self.take_loss_step(step),
            Step::Rollout(step) => self.take_rollout_step(step),

            Step::EditPipeline(name) => self.edit_pipeline(name),
            Step::RemovePipeline(name) => self.remove_pipeline(name),
            Step::CopyPipeline(name) => self.copy_pipeline(name),
            Step::LoseStamp(name) => self.lose_stamp(name),
            Step::SetAttribute(id, key, value) => self.set_attribute(id, key, value),
            Step::Rename(id) => self.edit_collector(id, |collector| collector.name = "by hand".into()),
            Step::SwitchOff(id) => self.edit_collector(id, |collector| collector.enabled = Some(false)),
            Step::Register(id, env) => self.register(id, env),
            Step::Leave(id) => self.leave(id),
            Step::FindNewcomers => self.find_newcomers(),

            Step::FleetFails(failure, calls) => self.fleet.fail(failure, calls, false),
            Step::WritesFail(failure, calls) => self.fleet.fail(failure, calls, true),
            Step::Jam(id) => self.fleet.jammed = Some(id),
            Step::EmptyLists(lists) => self.spoil_lists(lists, None),
            Step::PartialList(name) => self.spoil_lists(0, Some(name)),
            Step::ClusterFails(writes) => self.faults.failing_writes = writes,
            Step::ObjectsStall => self.faults.objects_stall = true,
            Step::SourceFails => self.faults.source_fails = true,
            Step::Crash(down) => self.crash(millis(down)),
            Step::CrashAtWrite(down) => self.faults.crash_at_write = Some(millis(down)),

            Step::Wait(time) => self.pass(millis(time)),
            Step::Resync => self.resync(),
            Step::Settle => self.settle(),
            Step::Rest => self.rest(),
        }
    }

    pub(super) fn end_faults(&mut self) {
        self.faults = Faults::default();
        self.fleet.heal();
        self.agents.heal();
        self.thaw();
    }

    fn thaw(&mut self) {
        self.cluster.delete_map(FREEZE);
        self.ledger.frozen_since = None;
    }

    pub(super) fn resync(&mut self) {
        if let Some(process) = &mut self.process {
            process.pipelines.timer.ask(self.now.instant);
            process.attributes.timer.ask(self.now.instant);
        }
    }

    fn spoil_lists(&mut self, empty: u32, hidden: Option<Name>) {
        self.ledger.needs_list = true;
        for lists in self.fleet.bad_lists.iter_mut().chain([&mut self.agents.bad_lists]) {
            lists.empty = empty;
            lists.hidden = hidden;
        }
    }

    fn uid(&self, kind: Kind, key: &Key) -> Option<String> {
        self.cluster.get(kind, key)?["metadata"]["uid"].as_str().map(String::from)
    }

    fn apply(&mut self, key: &Key, mut spec: Spec) {
        let uid = self.uid(spec.kind(), key).unwrap_or_else(|| format!("uid-{}", self.ledger.lives.0.len()));
        let life = self.ledger.lives.0.entry(uid.clone()).or_insert_with(|| Life::new(key));
        if let Some(before) = life.specs.last() {
            spec = spec.as_edit_of(*before);
        }
        if life.deleted.is_some() || life.specs.last() == Some(&spec) {
            return;
        }
        life.specs.push(spec);
        self.ledger.see_edit(spec.kind(), self.now.instant);
        self.cluster.apply(key, &uid, spec, self.now.wall);
        // It may take keys over from one that is being deleted.
        if self.ledger.lives.present().any(|(_, life)| life.spec().terms().is_some() && life.deleted.is_some()) {
            self.thin_out_waves();
        }
    }

    fn populate(&mut self, kind: Kind) {
        for name in NAMES {
            let key = step::key(name);
            match kind {
                _ if self.cluster.get(kind, &key).is_some() => {}
                Kind::Pipeline => self.apply(&key, Spec::Pipeline(Pipeline::named(name))),
                _ => self.apply(&key, Spec::Collector(Collector::of(name))),
            }
        }
    }

    fn delete(&mut self, kind: Kind, key: &Key) {
        let Some(uid) = self.uid(kind, key) else { return };
        let ledger = &mut self.ledger;
        let life = ledger.lives.0.get_mut(&uid).unwrap();
        if life.deleted.is_some() {
            return;
        }
        self.cluster.delete(kind, key, self.now.wall);
        life.specs.push(life.spec());
        life.deleted = Some(self.now.instant);
        life.is_gone = self.cluster.get(kind, key).is_none();
        if ledger.deciding_until.is_some_and(|until| self.now.instant < until) {
            life.fate = Fate::Unclear;
        }
        if let Some(collector) = life.collector().filter(|_| life.is_gone) {
            let account = ledger.accounts.entry(collector.id.into()).or_default();
            account.has_lost_an_object = true;
            account.may_be_orphaned |= life.specs.iter().any(Spec::orphans);
        }
        if ledger.lives.0[&uid].is_gone
            && ledger.lives.0[&uid].specs.iter().any(Spec::orphans)
            && kind != Kind::Pipeline
        {
            ledger.see_orphan(&uid, self.fleet.stack());
        }
        ledger.see_edit(kind, self.now.instant);
        if kind.is_fleet_wide() {
            self.judge_cluster_deletion(&uid);
        }
    }

    fn delete_all(&mut self, kind: Kind) {
        let would_count = |(uid, life): &(&String, &Life)| {
            let is_held_up = self.cluster.get(kind, &life.key).is_some_and(has_finalizer);
            life.spec().kind() == kind && life.deleted.is_none() && is_held_up && self.has_part_in_fleet(uid, life)
        };
        let counted: Vec<String> =
            self.ledger.lives.present().filter(would_count).map(|(uid, _)| uid.clone()).collect();
        for name in NAMES {
            self.delete(kind, &step::key(name));
        }
        for uid in counted.iter().filter(|_| counted.len() > BRAKE) {
            let life = self.ledger.lives.0.get_mut(uid).unwrap();
            if life.fate == Fate::Open {
                life.fate = Fate::Held;
            }
        }
    }

    /// Whether deleting the object is sure to need a write.
    fn has_part_in_fleet(&self, uid: &str, life: &Life) -> bool {
        let has_keys = |id| self.ledger.accounts.get(id).is_some_and(|account| !account.steady.is_empty());
        let owns = |pipeline: &RemotePipeline| self.ledger.owners.get(&pipeline.id).is_some_and(|owner| owner == uid);
        match life.collector() {
            _ if life.spec().orphans() => false,
            Some(collector) => !life.had_rival && has_keys(collector.id) && !self.ledger.needs_list,
            None => self.fleet.stack().pipelines.values().any(owns),
        }
    }

    fn wait_and_decide(&mut self, choice: Name) {
        for _ in 0..PATIENCE_IN_SECONDS {
            if self.decide(choice) {
                return;
            }
            self.pass(Duration::from_secs(1));
        }
    }

    /// Says whether there was a wave to decide on.
    pub(super) fn decide(&mut self, choice: Name) -> bool {
        let now = self.now.instant;
        if self.ledger.held_since.take_if(|since| *since + NOTICE <= now).is_none() {
            return false;
        }
        self.note(format!("a person says {choice}"));
        self.cluster.patch_map(WAVE, &json!({"metadata": {"annotations": {DECISION: choice}}}));
        self.ledger.deciding_until = Some(now + FOR_EVER);
        self.ledger.has_orphaned_a_wave |= choice == "orphan";
        let shown_until =
            self.cluster.maps[WAVE]["data"]["shownUntil"].as_str().map(|text| text.parse::<Timestamp>().unwrap());
        let wall = self.now.wall;
        let was_unseen =
            |since: Instant| shown_until.is_some_and(|until| (wall - (now - since)).as_second() > until.as_second());
        for life in self.ledger.lives.present_mut().filter(|life| matches!(life.fate, Fate::Open | Fate::Held)) {
            life.fate = match life.deleted {
                None => Fate::Open,
                Some(since) if now < since + NOTICE || was_unseen(since) => Fate::Unclear,
                Some(_) if choice == "orphan" => Fate::Orphaned,
                Some(_) => Fate::Approved,
            };
        }
        self.follow_wishes();
        true
    }

    fn set_rack(&mut self, id: Name, rack: Option<Name>) {
        match rack {
            Some(rack) => self.source.racks.insert(id, rack),
            None => self.source.racks.remove(id),
        };
        self.source.due = self.now.wall;
        self.ledger.has_cause = true;
        for name in NAMES.into_iter().chain(WIDE) {
            self.fetch(step::key(name), true);
        }
    }

    /// Notes for each collector what objects may be asking for, and what they no longer insist on.
    pub(super) fn follow_wishes(&mut self) {
        let ledger = &mut self.ledger;
        for (_, life) in ledger.lives.present() {
            match life.spec() {
                Spec::Policy(policy) => _ = ledger.layer_keys.insert(policy.key),
                Spec::Sync => _ = ledger.layer_keys.insert("rack"),
                _ => {}
            }
        }
        for id in NAMES {
            let account = ledger.accounts.entry(id.into()).or_default();
            let mut objects = 0;
            for life in ledger.lives.with_id(id) {
                objects += 1;
                account.asked.extend(&ledger.layer_keys);
                account.asked.extend(life.collector().and_then(|collector| collector.team).map(|_| "team"));
                let wanted = ledger.lives.wanted(life, self.fleet.stack(), &self.source.racks);
                account.steady.retain(|key| wanted.contains_key(key) && !life.may_withdraw());
            }
            if objects == 0 {
                account.steady.clear();
            }
            for life in ledger.lives.present_mut().filter(|life| life.collector().is_some_and(|own| own.id == id)) {
                life.had_rival |= objects > 1;
            }
        }
        self.follow_cluster_wishes();
    }
}
