//! A Collector's status. Of the stored one we keep digests, which are enough to see that it is current.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use fleet_shared::{
    conditions::{self, Conditions, READY, stored_time},
    resources::{AttributeOwner, CollectorStatus, CollectorType, Disabling},
    text::clip,
};
use jiff::Timestamp;
use serde_json::json;

use super::collector::{Assignment, CollectorObject};
use crate::{
    cluster::Write,
    fleet::RemoteCollector,
    setback::{Setback, summarise},
};

/// What is kept of a stored status.
#[derive(Clone, Debug)]
pub(super) struct Recorded {
    /// Whether `Ready` is True, and since when.
    pub(super) ready: Option<(bool, Timestamp)>,
    pub(super) in_conflict: bool,
    pub(super) registered: bool,
    /// The generation whose spec Fleet is known to have had.
    pub(super) applied_generation: Option<i64>,
    pub(super) last_ping: Option<Timestamp>,
    created: Option<i64>,
    head: u64,
    mirror: u64,
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn pairs<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> u64 {
    entries.fold(0, |sum, entry| digest((sum, entry)))
}

/// Times that a heartbeat moves are left out.
fn mirror_digest(
    name: &str,
    enabled: Option<bool>,
    program: Option<CollectorType>,
    times: [Option<i64>; 2],
    attributes: [u64; 2],
) -> u64 {
    digest((name, enabled, program, times, attributes))
}

impl Recorded {
    pub(super) fn of(status: &CollectorStatus) -> Self {
        let ready = conditions::find(&status.conditions, READY);
        let said = ready.map(|ready| {
            (
                ready.status == "True",
                ready.reason.as_str(),
                ready.message.as_str(),
                ready.observed_generation.unwrap_or_default(),
            )
        });
        let times =
            [&status.created_at, &status.marked_inactive_at].map(|time| time.as_ref().map(|time| time.0.as_second()));
        let attributes = [&status.local_attributes, &status.effective_remote_attributes]
            .map(|map| pairs(map.iter().map(|(k, v)| (&**k, &**v))));
        // The Go operator was Ready without applying the name or the switch.
        let applied = said.filter(|(_, reason, message, _)| *reason == "Drifted" || message.starts_with(SYNCED));
        Self {
            ready: ready.map(|ready| (ready.status == "True", ready.last_transition_time.0)),
            in_conflict: ready.is_some_and(|ready| ready.reason == "Conflict"),
            registered: status.registered,
            applied_generation: applied.map(|(.., generation)| generation),
            last_ping: status.last_ping.as_ref().map(|time| time.0),
            created: times[0],
            head: digest((
                said,
                status.observed_generation,
                status.registered,
                status.disabling,
                status.last_handled_reconcile_at.as_str(),
            )),
            mirror: mirror_digest(&status.name, status.enabled, status.collector_type, times, attributes),
        }
    }

    /// Whether the status is about this very record of Fleet's, and not an earlier one with its ID.
    pub(super) fn is_of(&self, remote: &RemoteCollector) -> bool {
        self.registered && self.created == remote.created_at.map(Timestamp::as_second)
    }
}

const SYNCED: &str = "Fleet has this collector's attributes";
const HELD: &str = "Fleet has this collector's attributes. spec.enabled: false predates this controller and is not applied; \
    remove it, wait for the status, and set it again to switch the collector off";

/// What a Collector's status should say.
#[derive(Debug)]
pub(super) struct Report<'a> {
    pub(super) collector: &'a CollectorObject,
    pub(super) setback: Option<Setback>,
    pub(super) registered: bool,
    /// The collector in Fleet and what is ours on it. Without these, the stored fields stay.
    pub(super) facts: Option<(&'a RemoteCollector, &'a [Assignment])>,
}

impl Report<'_> {
    fn outcome(&self) -> Result<(&str, &str), &Setback> {
        self.setback
            .as_ref()
            .map_or(Ok(("Synced", if self.collector.disabling == Some(Disabling::Held) { HELD } else { SYNCED })), Err)
    }

    /// Whether the stored status means the same.
    pub(super) fn is_stored(&self) -> bool {
        let CollectorObject { meta, recorded, owners, disabling, .. } = self.collector;
        let (reason, message) = self.outcome().unwrap_or_else(|setback| (setback.reason, &setback.message));
        let message = clip(message, conditions::MAX_MESSAGE);
        let said = Some((self.setback.is_none(), reason, &*message, meta.generation));
        recorded.head == digest((said, meta.generation, self.registered, *disabling, &*meta.request))
            && self.facts.is_none_or(|(remote, ours)| {
                let times = [remote.created_at, remote.marked_inactive_at].map(|time| time.map(Timestamp::as_second));
                let attributes = [
                    pairs(remote.local_attributes.iter().map(|(k, v)| (&**k, &**v))),
                    pairs(ours.iter().map(|a| (&*a.key, &*a.value))),
                ];
                **owners == *ours
                    && recorded.mirror
                        == mirror_digest(&remote.name, remote.enabled, Some(remote.program()), times, attributes)
            })
    }

    pub(super) fn write(&self) -> Write {
        let CollectorObject { meta, recorded, disabling, .. } = self.collector;
        let since = recorded
            .ready
            .filter(|(ready, _)| *ready == self.setback.is_none())
            .map_or_else(Timestamp::now, |(_, since)| since);
        let conditions = summarise(Conditions::after(&[], meta.generation, since), self.outcome()).build();
        let Some((remote, ours)) = self.facts else {
            let handled = Some(&meta.request).filter(|request| !request.is_empty());
            return Write::StatusFields(json!({
                "conditions": conditions, "observedGeneration": meta.generation, "registered": self.registered,
                "disabling": disabling, "lastHandledReconcileAt": handled,
            }));
        };
        let owner = |ours: &Assignment| AttributeOwner {
            key: ours.key.to_string(),
            owner_kind: ours.kind,
            owner_name: ours.owner.to_string(),
            value: ours.value.to_string(),
        };
        Write::Status(json!(CollectorStatus {
            registered: self.registered,
            name: remote.name.to_string(),
            enabled: remote.enabled,
            collector_type: Some(remote.program()),
            created_at: remote.created_at.map(stored_time),
            updated_at: remote.updated_at.map(stored_time),
            last_ping: remote.updated_at.map(stored_time),
            marked_inactive_at: remote.marked_inactive_at.map(stored_time),
            local_attributes: remote.local_attributes.to_map(),
            effective_remote_attributes: ours
                .iter()
                .map(|ours| (ours.key.to_string(), ours.value.to_string()))
                .collect(),
            attribute_owners: ours.iter().map(owner).collect(),
            disabling: *disabling,
            last_handled_reconcile_at: meta.request.to_string(),
            observed_generation: meta.generation,
            conditions,
        }))
    }
}
