//! Where the controls stand.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{resources::Kind, watch::Key};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Approval, BrakeFlags, Cause, Clearance, Harm, HeldChange, HeldChanges, LossLimit,
    brake::Brake,
    wave::{Wave, WaveWrite},
};
use crate::{cluster::Meta, reason::Reason, setback::Setback};

/// While a ConfigMap of this name exists, nothing is written to Fleet.
pub(crate) const FREEZE: &str = "fleet-freeze";
/// On that ConfigMap: the Pipelines that it lets through, each as `namespace/name`, with commas between.
const EXCEPT: &str = "fleetmanagement.grafana.com/except";

/// Where the controls stand.
#[derive(Debug)]
pub struct State {
    namespace: String,
    frozen: bool,
    excepted: Vec<Key>,
    brake: Brake,
    /// The namespaces that are being deleted, and since when.
    terminating: BTreeMap<Arc<str>, Timestamp>,
    /// By the kind that stands for each reconciler.
    held_changes: BTreeMap<Kind, HeldChanges>,
    /// Counts the moves of the freeze and the brake.
    revision: u64,
}

/// What a reconciler tells the brake.
#[derive(Debug, Default)]
pub(crate) struct Deletions {
    /// When each of its pending deletions began, if that has changed.
    pub(crate) pending: Option<Vec<Timestamp>>,
    /// Whether a policy or a sync has gone, which is how a wave can begin.
    pub(crate) layer_removed: bool,
    /// The changes that it holds, if that is news.
    pub(crate) held_changes: Option<HeldChanges>,
    /// What its pending deletions would take from collectors, if that is news.
    pub(crate) harm: Option<Harm>,
}

/// What one reconciler has seen of the controls.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    revision: u64,
    held_changes: HeldChanges,
    harm: Harm,
    terminating: BTreeMap<Arc<str>, Timestamp>,
}

fn news<T: Clone + PartialEq>(told: &mut T, now: T) -> Option<T> {
    if *told == now {
        return None;
    }
    told.clone_from(&now);
    Some(now)
}

impl Seen {
    /// Whether the freeze or the brake has moved since the last call.
    pub(crate) fn take_move(&mut self, state: &State) -> bool {
        let has_moved = self.revision != state.revision;
        self.revision = state.revision;
        has_moved
    }

    /// What the controls have yet to be told of these.
    pub(crate) fn poll_news(&mut self, held: HeldChanges, harm: Harm) -> Deletions {
        Deletions {
            held_changes: news(&mut self.held_changes, held),
            harm: news(&mut self.harm, harm),
            ..Deletions::default()
        }
    }

    /// The namespaces whose deletion has begun or ended since the last call.
    pub(crate) fn take_namespaces(&mut self, state: &State) -> Vec<Arc<str>> {
        let names = self.terminating.keys().chain(state.terminating.keys());
        let changed = names.filter(|name| self.terminating.get(*name) != state.terminating.get(*name));
        let changed = changed.cloned().collect();
        self.terminating.clone_from(&state.terminating);
        changed
    }
}

impl State {
    /// Nothing is frozen or held. The brake waits to hear from each of `kinds`.
    pub(crate) fn new(namespace: &str, limits: BrakeFlags, kinds: Vec<Kind>, now: Instant) -> Self {
        let brake = Brake::new(limits, kinds, namespace, now);
        Self {
            namespace: namespace.into(),
            frozen: false,
            excepted: Vec::new(),
            brake,
            terminating: BTreeMap::new(),
            held_changes: BTreeMap::new(),
            revision: 0,
        }
    }

    /// Takes news of one of the two ConfigMaps, or of a namespace that is being deleted.
    pub(crate) fn take(&mut self, key: &Key, object: Option<&Value>) {
        if key.namespace.is_empty() {
            let since = object.and_then(|namespace| namespace["metadata"]["deletionTimestamp"].as_str()?.parse().ok());
            match since {
                Some(since) => self.terminating.insert(key.name.clone(), since),
                None => self.terminating.remove(&key.name),
            };
            return;
        }
        self.revision += 1;
        if *key.name == *FREEZE {
            self.frozen = object.is_some();
            let listed = object.and_then(|map| map["metadata"]["annotations"][EXCEPT].as_str()).unwrap_or_default();
            let names = listed.split(',').filter_map(|name| name.trim().split_once('/'));
            self.excepted = names.map(|(namespace, name)| Key::new(namespace, name)).collect();
            tracing::warn!(frozen = self.frozen, except = listed, "the freeze has changed");
        } else {
            self.brake.set_wave(object.map(Wave::read));
        }
    }

    /// Takes what a reconciler says of its deletions, and says whether anyone needs to look again.
    pub(crate) fn count(&mut self, kind: Kind, deletions: Deletions, now: Instant) -> bool {
        if deletions.layer_removed {
            self.brake.stir(now);
        }
        let mut has_moved = deletions.pending.is_some_and(|pending| self.brake.count(kind, pending, now));
        if let Some(harm) = deletions.harm {
            self.brake.set_harm(kind, harm);
            has_moved = true;
        }
        self.revision += u64::from(has_moved);
        let has_news = deletions.held_changes.is_some();
        self.held_changes.extend(deletions.held_changes.map(|held| (kind, held)));
        has_moved || has_news
    }

    pub(crate) fn set_limits(&mut self, limits: BrakeFlags) {
        self.revision += 1;
        self.brake.set_limits(limits);
    }

    /// What has to be written to the wave's ConfigMap.
    pub(crate) fn next_write(&self) -> Option<WaveWrite> {
        self.brake.next_write(self.held_changes.get(&Kind::Collector).unwrap_or(&HeldChanges::default()))
    }

    pub(super) fn held_changes(&self, cause: Cause) -> usize {
        self.held_changes.values().map(|held| held.count(cause)).sum()
    }

    /// Why deletions wait for a person, if any do.
    pub(crate) fn held_wave(&self) -> Option<String> {
        self.brake.held_until().map(|_| self.brake.cause())
    }

    /// Whether a person has decided on a deletion that began at `since`.
    pub(crate) fn is_decided(&self, since: Timestamp) -> bool {
        self.brake.choice_for(since).is_some()
    }

    pub(crate) fn loss_limit(&self) -> LossLimit {
        self.brake.limits.loss
    }

    /// Whether the brake's ConfigMap lets this change take something from `lost` collectors.
    pub(crate) fn approves(&self, change: &str, lost: usize) -> bool {
        self.approvals().any(|approval| approval.covers(change, lost))
    }

    /// The same for a change that is held.
    pub(crate) fn has_approval(&self, held: &HeldChange) -> bool {
        self.approvals().any(|approval| approval.subject == held.approval.subject && held.lost <= approval.ceiling)
    }

    fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.brake.wave.iter().flat_map(|wave| &wave.approvals)
    }

    /// Holds a change of the object `key` that takes something from `lost` collectors.
    pub(crate) fn hold(
        &self,
        kind: Kind,
        key: &Key,
        cause: Cause,
        why: String,
        (change, lost): (&str, usize),
    ) -> HeldChange {
        let held = HeldChange::of_edit(kind, key, why, Approval::offered(change, lost));
        match cause {
            Cause::Edit => held,
            _ => HeldChange { cause, lost, namespace: self.namespace.clone(), ..held },
        }
    }

    /// How many deletions of a kind wait for a person.
    pub(super) fn held(&self, kind: Kind) -> usize {
        self.brake.held(kind)
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// The Pipelines that the freeze lets through.
    pub(crate) fn excepted(&self) -> &[Key] {
        &self.excepted
    }

    /// Why no write may be made, if so.
    pub fn freeze(&self) -> Option<Setback> {
        let resume = || {
            format!("writes to Fleet are frozen; resume with: kubectl -n {} delete configmap {FREEZE}", self.namespace)
        };
        self.frozen.then(|| Reason::Frozen.waiting(resume()))
    }

    /// Since when an object has been on its way out. In a namespace that is being deleted all are,
    /// whichever the namespace controller gets to first.
    pub fn doomed_since(&self, meta: &Meta) -> Option<Timestamp> {
        self.terminating.get(&meta.key.namespace).copied().into_iter().chain(meta.deleted).min()
    }

    /// The namespaces that are being deleted.
    pub fn terminating(&self) -> impl Iterator<Item = &Arc<str>> {
        self.terminating.keys()
    }

    /// What may happen to a deletion that began at `since`, and when that changes by itself.
    pub(crate) fn clearance_at(&self, since: Timestamp, now: Instant) -> (Clearance, Option<Instant>) {
        self.brake.clearance(since, now)
    }

    pub(crate) fn settling_at(&self, now: Instant) -> Option<Instant> {
        self.brake.settling_until(now)
    }

    /// What may happen to a deletion that began at `since`.
    pub fn clearance(&self, since: Timestamp) -> Clearance {
        self.clearance_at(since, Instant::now()).0
    }

    /// Until when more deletions are expected, if they are.
    pub fn settling_until(&self) -> Option<Instant> {
        self.settling_at(Instant::now())
    }
}
