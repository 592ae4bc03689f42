//! Every object that there has been, and what those of today ask for. It shares no code with the controller.

use std::collections::BTreeMap;

use fleet_shared::watch::Key;
use tokio::time::Instant;

use super::{
    fleet::Stack,
    step::{Collector, Name, Pipeline, Spec},
};

/// What the brake has to do with a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It may or may not be held.
    Open,
    Held,
    Approved,
    Orphaned,
    /// It came so close to a decision that this may or may not cover it.
    Unclear,
}

pub(super) struct Life {
    pub(super) key: Key,
    /// One for each generation.
    pub(super) specs: Vec<Spec>,
    pub(super) deleted: Option<Instant>,
    pub(super) is_gone: bool,
    pub(super) fate: Fate,
    /// Whether another object has had its collector's ID meanwhile.
    pub(super) had_rival: bool,
}

impl Life {
    pub(super) fn new(key: &Key) -> Self {
        Self { key: key.clone(), specs: Vec::new(), deleted: None, is_gone: false, fate: Fate::Open, had_rival: false }
    }

    pub(super) fn spec(&self) -> Spec {
        *self.specs.last().unwrap()
    }

    pub(super) fn pipelines(&self) -> impl DoubleEndedIterator<Item = &Pipeline> {
        self.specs.iter().filter_map(|spec| if let Spec::Pipeline(pipeline) = spec { Some(pipeline) } else { None })
    }

    pub(super) fn collector(&self) -> Option<Collector> {
        if let Spec::Collector(collector) = self.spec() { Some(collector) } else { None }
    }

    /// Whether its deletion has to leave Fleet alone.
    pub(super) fn must_orphan(&self) -> bool {
        self.spec().orphans() || self.fate == Fate::Orphaned
    }

    /// Whether its keys may come off now.
    pub(super) fn may_withdraw(&self) -> bool {
        self.deleted.is_some() && !self.must_orphan() && self.fate != Fate::Held
    }

    pub(super) fn may_orphan(&self) -> bool {
        self.must_orphan() || self.fate == Fate::Unclear
    }
}

/// By UID.
#[derive(Default)]
pub(super) struct Lives(pub(super) BTreeMap<String, Life>);

impl Lives {
    pub(super) fn present(&self) -> impl Iterator<Item = (&String, &Life)> {
        self.0.iter().filter(|(_, life)| !life.is_gone)
    }

    pub(super) fn present_mut(&mut self) -> impl Iterator<Item = &mut Life> {
        self.0.values_mut().filter(|life| !life.is_gone)
    }

    pub(super) fn with_id<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Life> {
        let lives = self.present().map(|(_, life)| life);
        lives.filter(move |life| life.collector().is_some_and(|collector| collector.id == id))
    }

    /// The attributes that a collector is to have if this Collector owns it.
    pub(super) fn wanted(&self, owner: &Life, stack: &Stack, racks: &BTreeMap<Name, Name>) -> BTreeMap<Name, Name> {
        let mut wanted = BTreeMap::new();
        let collector = owner.collector().unwrap();
        let Some(remote) = stack.collectors.get(collector.id) else { return wanted };
        let env = remote.local_attributes.get("env").map_or("", |env| env);

        let mut policies = Vec::new();
        let mut rack = None;
        for (_, life) in self.present().filter(|(_, life)| life.key.namespace == owner.key.namespace) {
            match life.spec() {
                Spec::Policy(policy) if policy.env == env => policies.push((-policy.priority, &life.key, policy)),
                Spec::Sync if env == "prod" => rack = racks.get(collector.id).copied(),
                _ => {}
            }
        }
        // The weakest goes in first.
        policies.sort_by_key(|(rank, key, _)| (*rank, *key));
        wanted.extend(policies.iter().rev().map(|(_, _, policy)| (policy.key, policy.value)));
        wanted.extend(collector.team.map(|team| ("team", team)));
        wanted.extend(rack.map(|rack| ("rack", rack)));
        wanted
    }
}
