//! What is kept of a Collector's stored status. Digests are enough to see that it is current.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use fleet_shared::{
    conditions::{self, READY},
    resources::{CollectorSpec, CollectorStatus, CollectorType, Disabling},
};
use jiff::Timestamp;

use crate::{fleet::RemoteCollector, reason::Reason};

#[derive(Clone, Debug)]
pub(super) struct Recorded {
    /// Whether `Ready` is True, and since when.
    pub(super) ready: Option<(bool, Timestamp)>,
    pub(super) in_conflict: bool,
    pub(super) registered: bool,
    /// The generation for which nothing was left to write; 0 for none.
    pub(super) settled_generation: i64,
    /// The generation whose attributes are known to have passed the brake; 0 for none.
    pub(super) accepted_generation: i64,
    /// The generation whose name and switch Fleet is known to have had; 0 for none.
    pub(super) applied_generation: i64,
    pub(super) last_ping: Option<Timestamp>,
    created: Option<i64>,
    head: u64,
    mirror: u64,
}

/// The part of a status that says where its object stands.
#[derive(Hash)]
pub(super) struct Head<'a> {
    /// Of `Ready`: whether it holds, its reason, its message and its generation.
    pub(super) ready: Option<(bool, &'a str, &'a str, i64)>,
    pub(super) observed_generation: i64,
    pub(super) applied_generation: i64,
    pub(super) registered: bool,
    pub(super) disabling: Option<Disabling>,
    pub(super) request: &'a str,
}

/// The part that follows Fleet, without the times that a heartbeat moves.
#[derive(Hash)]
pub(super) struct Mirror<'a> {
    pub(super) name: &'a str,
    pub(super) enabled: Option<bool>,
    pub(super) program: Option<CollectorType>,
    pub(super) created: Option<i64>,
    pub(super) inactive: Option<i64>,
    pub(super) local: Vec<(&'a str, &'a str)>,
    pub(super) ours: Vec<(&'a str, &'a str)>,
    pub(super) foreign: Vec<(&'a str, &'a str)>,
}

fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The generation that a status without `appliedGeneration` shows to have been applied.
fn applied_before(spec: &CollectorSpec, status: &CollectorStatus, settled_generation: i64, is_drifted: bool) -> i64 {
    // The Go operator was Ready without applying the name or the switch, and its status shows Fleet's.
    let has_name = spec.name.is_empty() || spec.name == status.name;
    let has_switch = status.disabling == Some(Disabling::Held)
        || spec.enabled.is_none_or(|enabled| enabled == status.enabled.unwrap_or(true));
    let sets_either = !spec.name.is_empty() || spec.enabled.is_some();
    if sets_either && (is_drifted || (has_name && has_switch)) { settled_generation } else { 0 }
}

impl Recorded {
    pub(super) fn of(spec: &CollectorSpec, status: &CollectorStatus) -> Self {
        let ready = conditions::find(&status.conditions, READY);
        let is_ready = ready.is_some_and(|ready| ready.status == "True");
        let reason = ready.map_or("", |ready| ready.reason.as_str());
        let generation = ready.and_then(|ready| ready.observed_generation).unwrap_or_default();
        let is_drifted = reason == Reason::Drifted;
        let settled_generation = if is_ready || is_drifted { generation } else { 0 };
        let applied_generation =
            status.applied_generation.unwrap_or_else(|| applied_before(spec, status, settled_generation, is_drifted));

        let head = Head {
            ready: ready.map(|ready| (is_ready, reason, ready.message.as_str(), generation)),
            observed_generation: status.observed_generation,
            applied_generation,
            registered: status.registered,
            disabling: status.disabling,
            request: &status.last_handled_reconcile_at,
        };
        let mirror = Mirror {
            name: &status.name,
            enabled: status.enabled,
            program: status.collector_type,
            created: status.created_at.as_ref().map(|time| time.0.as_second()),
            inactive: status.marked_inactive_at.as_ref().map(|time| time.0.as_second()),
            local: status.local_attributes.iter().map(|(key, value)| (&**key, &**value)).collect(),
            ours: status.effective_remote_attributes.iter().map(|(key, value)| (&**key, &**value)).collect(),
            foreign: status.foreign_remote_attributes.iter().map(|(key, value)| (&**key, &**value)).collect(),
        };
        Self {
            ready: ready.map(|ready| (is_ready, ready.last_transition_time.0)),
            in_conflict: reason == Reason::Conflict,
            registered: status.registered,
            settled_generation,
            accepted_generation: if reason == Reason::NotRegistered { generation } else { settled_generation },
            applied_generation,
            last_ping: status.last_ping.as_ref().map(|time| time.0),
            created: mirror.created,
            head: digest(&head),
            mirror: digest(&mirror),
        }
    }

    pub(super) fn has_head(&self, head: &Head<'_>) -> bool {
        self.head == digest(head)
    }

    pub(super) fn has_mirror(&self, mirror: &Mirror<'_>) -> bool {
        self.mirror == digest(mirror)
    }

    /// Whether the status is about this very record of Fleet's, and not an earlier one with its ID.
    pub(super) fn is_of(&self, remote: &RemoteCollector) -> bool {
        self.registered && self.created == remote.created_at.map(Timestamp::as_second)
    }
}
