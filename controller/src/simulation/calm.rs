//! What has to be true once the faults have ended.

use std::{collections::BTreeMap, time::Duration};

use super::{
    cluster::reason,
    fleet::formatted,
    ledger::NOTICE,
    lives::Life,
    step::{NAMES, Name, Pipeline, REFUSED, Spec},
    world::World,
};
use crate::{controls::WAVE, fleet::RemoteCollector};

/// Longer than any back-off or rollout, and far shorter than the longest time between lists.
const PATIENCE: Duration = Duration::from_secs(1200);
const LOOK_EVERY: Duration = Duration::from_secs(4);
/// For the last writes, and for a controller that is down.
const GRACE: Duration = Duration::from_secs(12);

type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl World {
    pub(super) fn settle(&mut self) {
        self.end_faults();
        self.pass(NOTICE);
        let deadline = self.now.instant + PATIENCE;
        while self.violation().is_none() {
            self.pass(LOOK_EVERY);
            self.list_if_needed();
            self.decide("approve");
            self.approve_rollouts();
            self.approve_all_changes();
            let verdict = self.check_calm().and_then(|()| {
                self.pass(LOOK_EVERY);
                self.list_if_needed();
                self.pass(GRACE);
                self.check_calm()
            });
            match verdict {
                Ok(()) => return self.note_calm(),
                Err(why) if self.now.instant > deadline => self.ledger.object(format!("it never comes right: {why}")),
                Err(_) => {}
            }
        }
    }

    /// Whatever the cluster's own events can show has to come right without another list.
    fn list_if_needed(&mut self) {
        if self.ledger.needs_list || (self.ledger.has_newcomers && !self.ledger.wide_keys.is_empty()) {
            self.resync();
        }
    }

    pub(super) fn rest(&mut self) {
        self.settle();
        let before = self.ledger.writes;
        self.resync();
        self.pass(LOOK_EVERY);
        self.crash(NOTICE);
        self.pass(GRACE);
        if self.ledger.writes > before && !self.ledger.has_cause {
            self.ledger.object("something is written at rest");
        }
    }

    fn note_calm(&mut self) {
        let ledger = &mut self.ledger;
        ledger.needs_list = false;
        ledger.has_newcomers &= ledger.wide_keys.is_empty();
        ledger.layer_keys.clear();
        ledger.has_cause = self.cluster.objects.values().any(|object| reason(object) == "Contested");
        if !ledger.has_cause {
            ledger.wide_keys.clear();
        }
        for id in NAMES {
            let wanted = self.wanted_on(id);
            let of_objects = self.wanted_by_objects(id);
            let mut of_cluster = self.wanted_by_cluster(id, true);
            of_cluster.retain(|key, _| !of_objects.contains_key(key));
            of_cluster.extend(self.wanted_by_cluster(id, false));
            let is_contested = self.owner_of(id).is_some_and(|owner| self.reason_of(owner) == "Contested");
            let account = self.ledger.account(id);
            account.may_be_orphaned = false;
            account.has_lost_an_object = false;
            account.ours.retain(|key| wanted.iter().any(|(wanted, _)| wanted == key));
            account.steady = of_objects.into_keys().collect();
            account.steady_wide = of_cluster.into_iter().map(|(key, (_, uid))| (key, uid)).collect();
            account.asked.retain(|key| is_contested || account.steady.contains(key));
        }
        self.follow_cluster_wishes();
        self.note_calm_of_rollouts();
        self.ledger.has_orphaned_a_wave = false;
    }

    fn reason_of(&self, life: &Life) -> &str {
        reason(self.cluster.get(life.spec().kind(), &life.key).unwrap())
    }

    fn owner_of<'a>(&'a self, id: &'a str) -> Option<&'a Life> {
        self.ledger.lives.with_id(id).find(|life| self.reason_of(life) != "Conflict")
    }

    fn wanted_by_objects(&self, id: &str) -> BTreeMap<Name, Name> {
        let wanted = |owner| self.ledger.lives.wanted(owner, self.fleet.stack(), &self.source.racks);
        self.owner_of(id).map(wanted).unwrap_or_default()
    }

    fn wanted_on(&self, id: &str) -> Vec<(Name, Name)> {
        let of_cluster =
            |overridable| self.wanted_by_cluster(id, overridable).into_iter().map(|(key, (value, _))| (key, value));
        let wanted: BTreeMap<Name, Name> =
            of_cluster(true).chain(self.wanted_by_objects(id)).chain(of_cluster(false)).collect();
        wanted.into_iter().collect()
    }

    /// Whether a reason is what comes of someone else's changes.
    fn is_about_drift(&self, reason: &str) -> bool {
        reason == "Contested" || (reason == "Drifted" && self.setup.reports_drift)
    }

    fn check_calm(&self) -> Verdict {
        require(self.process.is_some(), || "the controller is down".into())?;
        for (uid, life) in self.ledger.lives.present() {
            require(life.deleted.is_none(), || format!("the deletion of {} does not end", life.key))?;
            let reason = self.reason_of(life);
            let is_right = match life.spec() {
                Spec::Pipeline(spec) => self.is_pipeline_right(uid, spec, reason),
                Spec::Collector(collector) => self.owner_of(collector.id).is_some(),
                Spec::Policy(_) | Spec::ClusterPolicy(..) => {
                    ["Matched", "NoMatch"].contains(&reason) || self.is_about_drift(reason)
                }
                Spec::Sync | Spec::ClusterSync(_) => reason == "Synced" || self.is_about_drift(reason),
            };
            require(is_right, || format!("the {:?} {} says {reason}, which is not so", life.spec().kind(), life.key))?;
        }
        for id in NAMES {
            self.check_collector(id).map_err(|why| format!("the collector {id} {why}"))?;
        }
        for id in self.fleet.stack().collectors.keys().filter(|id| !NAMES.contains(&id.as_str())) {
            self.check_without_object(id, &self.wanted_on(id)).map_err(|why| format!("the collector {id} {why}"))?;
        }
        require(!self.cluster.maps.contains_key(WAVE), || "the wave's ConfigMap stays".into())?;
        self.check_rollouts()?;
        self.check_claims()
    }

    fn is_pipeline_right(&self, uid: &str, spec: Pipeline, reason: &str) -> bool {
        let pipelines = &self.fleet.stack().pipelines;
        let is_its = |name: &str| {
            let owner = pipelines.get(name).and_then(|pipeline| self.ledger.owners.get(&pipeline.id));
            owner.is_some_and(|owner| owner == uid)
        };
        let stands_in_line_before = |(other, life): (&String, &Life)| {
            let wants_it = life.pipelines().next_back().is_some_and(|theirs| theirs.name == spec.name);
            other != uid && wants_it && self.reason_of(life) != "Conflict"
        };
        match (reason, pipelines.get(spec.name)) {
            ("Synced", Some(pipeline)) => {
                let has_leftover = pipelines.keys().any(|name| name != spec.name && is_its(name));
                let has_spec = *pipeline.contents == formatted(&spec.text()) && pipeline.enabled != spec.is_off;
                is_its(spec.name) && has_spec && !has_leftover
            }
            ("Conflict", Some(_)) => !is_its(spec.name),
            ("Conflict", None) => self.ledger.lives.present().any(stands_in_line_before),
            ("ValidationError", _) => spec.contents == REFUSED,
            _ => self.is_about_drift(reason) && self.ledger.touched.contains(spec.name),
        }
    }

    fn check_collector(&self, id: Name) -> Verdict {
        let account = &self.ledger.accounts[id];
        let wanted = self.wanted_on(id);
        let may_keep = account.may_be_orphaned || (account.has_lost_an_object && self.ledger.has_orphaned_a_wave);
        let stray = account.ours.iter().find(|key| !may_keep && wanted.iter().all(|(wanted, _)| wanted != key));
        require(stray.is_none(), || format!("keeps the stray key {stray:?}"))?;
        let owners = self.ledger.lives.with_id(id).filter(|life| self.reason_of(life) != "Conflict");
        require(owners.count() < 2, || "has two owners".into())?;

        let Some(owner) = self.owner_of(id) else { return self.check_without_object(id, &wanted) };
        let reason = self.reason_of(owner);
        let Some(remote) = self.fleet.stack().collectors.get(id) else {
            return require(reason == "NotRegistered", || format!("has left, and its object says {reason}"));
        };
        if self.is_about_drift(reason) && account.touched.is_some() {
            return Ok(());
        }
        require(reason == "Synced", || format!("has an object that says {reason}"))?;
        let spec = owner.collector().unwrap();
        let has_keys = wanted.iter().all(|(key, value)| self.has_or_keeps_out(remote, key, value));
        let has_name = spec.name.is_none_or(|name| *name == *remote.name);
        let has_switch = spec.enabled.is_none_or(|enabled| enabled == remote.enabled.unwrap_or(true));
        require(has_keys && has_name && has_switch, || format!("is {remote:?}, and not {spec:?} with {wanted:?}"))
    }

    /// Whether a collector has a wanted value, or in its place what an orphan has left.
    fn has_or_keeps_out(&self, remote: &RemoteCollector, key: Name, value: Name) -> bool {
        let Some(has) = remote.remote_attributes.get(key) else { return false };
        let account = self.ledger.accounts.get(&*remote.id);
        **has == *value || account.is_some_and(|account| account.orphaned.contains(&(key.into(), has.to_string())))
    }

    fn check_without_object(&self, id: &str, wanted: &[(Name, Name)]) -> Verdict {
        let Some(remote) = self.fleet.stack().collectors.get(id) else { return Ok(()) };
        let tells_of_drift = |key: Name| {
            let mut suppliers = self.ledger.lives.present().filter(|(_, life)| life.spec().terms().is_some());
            suppliers.any(|(_, life)| life.spec().key() == Some(key) && self.is_about_drift(self.reason_of(life)))
        };
        let is_right = |(key, value): &(Name, Name)| {
            self.has_or_keeps_out(remote, key, value)
                || (self.ledger.accounts.get(id).is_some_and(|account| account.touched.is_some())
                    && tells_of_drift(key))
        };
        require(wanted.iter().all(is_right), || format!("is {remote:?}, and lacks some of {wanted:?}"))
    }

    fn check_claims(&self) -> Verdict {
        require(self.cluster.maps_named("fleet-journal-").is_empty(), || "the journal stays".into())?;
        for (id, keys) in self.cluster.claims() {
            let has_object = self.ledger.lives.with_id(&id).next().is_some();
            let wanted: Vec<Name> = self.wanted_on(&id).into_iter().map(|(key, _)| key).collect();
            let are_wanted = !keys.is_empty() && keys.iter().all(|key| wanted.contains(&key.as_str()));
            require(has_object || are_wanted, || format!("the claims on {id} outlive what asks for them"))?;
        }
        Ok(())
    }
}
