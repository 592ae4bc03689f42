//! What the cluster-scoped policies and syncs ask for, and what that allows. It shares no code with the controller.

use std::collections::BTreeMap;

use fastrand::Rng;
use fleet_shared::resources::Kind;

use super::{
    lives::{Fate, Life},
    process::BRAKE,
    step::{NAMES, Name, Policy, Spec, Step, Terms},
    story::pick,
    world::World,
};
use crate::{attributes::Done, reconcile::Event};

/// The names of the cluster-scoped objects.
pub(super) const WIDE: [Name; 2] = ["x", "y"];
pub(super) const WIDE_KINDS: [Kind; 2] = [Kind::ClusterAttributePolicy, Kind::ClusterAttributeSync];

pub(super) fn theme(random: &mut Rng) -> Vec<Step> {
    let object = pick(random, &WIDE);
    let terms = Terms { overridable: random.u8(..3) == 0, orphans: random.u8(..5) == 0 };
    let policy = Policy {
        env: pick(random, &["prod", "prod", "test"]),
        key: pick(random, &["zone", "tier", "team", "rack"]),
        value: pick(random, &["red", "green", "blue"]),
        priority: random.i32(0..2),
    };
    let decide = Step::Decide(pick(random, &["approve", "orphan"]));
    let id = pick(random, &NAMES);
    match random.u8(..12) {
        0..4 => vec![Step::Apply(object, Spec::ClusterPolicy(policy, terms))],
        4 | 5 => vec![Step::Apply(WIDE[0], Spec::ClusterSync(terms))],
        6 => vec![Step::Delete(Kind::ClusterAttributePolicy, object)],
        7 => vec![Step::Delete(Kind::ClusterAttributePolicy, object), decide],
        8 => vec![Step::Delete(Kind::ClusterAttributeSync, WIDE[0]), decide],
        9 => vec![Step::Delete(Kind::Collector, id)],
        10 => vec![Step::SetRack(id, pick(random, &[None, Some("red"), Some("green")]))],
        _ => vec![Step::Leave(id), Step::Register(id, "prod"), Step::FindNewcomers],
    }
}

impl World {
    /// The key and the value that a cluster-scoped object has for a collector.
    fn offer(&self, life: &Life, id: &str) -> Option<(Name, Name)> {
        let env = self.fleet.stack().collectors.get(id)?.local_attributes.get("env")?;
        match life.spec() {
            Spec::ClusterPolicy(policy, _) if *policy.env == **env => Some((policy.key, policy.value)),
            Spec::ClusterSync(_) if **env == *"prod" => Some(("rack", self.source.racks.get(id)?)),
            _ => None,
        }
    }

    /// What the overridable ones or the others give a collector: for each key its value, and its supplier's UID.
    pub(super) fn wanted_by_cluster(&self, id: &str, overridable: bool) -> BTreeMap<Name, (Name, String)> {
        let is_among = |life: &Life| life.spec().terms().is_some_and(|terms| terms.overridable == overridable);
        let mut suppliers: Vec<_> = self.ledger.lives.present().filter(|(_, life)| is_among(life)).collect();
        // The weakest goes in first.
        suppliers.sort_by_key(|(_, life)| match life.spec() {
            Spec::ClusterPolicy(policy, _) => (policy.priority, std::cmp::Reverse(life.key.clone())),
            _ => (i32::MAX, std::cmp::Reverse(life.key.clone())),
        });
        let offered = |(uid, life): (&String, _)| self.offer(life, id).map(|(key, value)| (key, (value, uid.clone())));
        suppliers.into_iter().filter_map(offered).collect()
    }

    /// Whether any other object that is there could ask for this key.
    fn has_rival(&self, uid: &str, key: Name) -> bool {
        self.ledger.lives.present().any(|(other, life)| other != uid && life.spec().key() == Some(key))
    }

    /// Notes which keys may now be written on any collector, and which no longer have to stay.
    pub(super) fn follow_cluster_wishes(&mut self) {
        let wide = self.ledger.lives.present().filter(|(_, life)| life.spec().terms().is_some());
        let keys: Vec<Name> = wide.filter_map(|(_, life)| life.spec().key()).collect();
        self.ledger.wide_keys.extend(keys);
        for id in NAMES {
            let mut steady = std::mem::take(&mut self.ledger.account(id).steady_wide);
            steady.retain(|key, uid| {
                let life = &self.ledger.lives.0[uid];
                let is_firm = life.deleted.is_none() && life.spec().terms().is_some_and(|terms| !terms.overridable);
                let asks = self.offer(life, id).is_some_and(|(offered, _)| offered == *key);
                asks && !life.may_withdraw() && (is_firm || !self.has_rival(uid, key))
            });
            let wide_keys = self.ledger.wide_keys.clone();
            let account = self.ledger.account(id);
            account.steady_wide = steady;
            account.steady.retain(|key| !wide_keys.contains(key));
        }
    }

    /// Notes that the brake has to hold the deletion of this object, if that is sure.
    pub(super) fn judge_cluster_deletion(&mut self, uid: &str) {
        let has_its_key = |(key, supplier): (&Name, &String)| supplier == uid && !self.has_rival(uid, key);
        let count = self.ledger.accounts.values().filter(|account| account.steady_wide.iter().any(has_its_key)).count();
        let is_wave = count > BRAKE && !self.ledger.needs_list;
        let life = self.ledger.lives.0.get_mut(uid).unwrap();
        if is_wave && life.fate == Fate::Open && !life.spec().orphans() {
            life.fate = Fate::Held;
        }
    }

    /// Gives the controller a page of the collectors that have changed last, if it asks for those.
    pub(super) fn find_newcomers(&mut self) {
        if !self.process.as_ref().is_some_and(|process| process.follows_newcomers) {
            return;
        }
        let began = self.now.instant;
        self.exchange(
            |world| world.fleet.shown(world.now).map(|stack| stack.collectors.values().cloned().collect()),
            move |process, page, now| {
                if let Ok(page) = page {
                    process.attributes.take(Event::Done(Done::Latest(began, page)), &process.common, now);
                }
            },
        );
    }
}

mod stories;
