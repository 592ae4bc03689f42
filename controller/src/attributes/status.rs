//! A Collector's status, as a function of what is known.

use fleet_shared::{
    attributes::{RESERVED_PREFIX, is_mark},
    conditions::{self, Conditions, stored_time},
    resources::{AttributeOwner, CollectorStatus, Disabling},
    text::clip,
};
use jiff::Timestamp;
use serde_json::json;

use super::{
    collector::{Assignment, CollectorObject},
    recorded::{Head, Mirror},
};
use crate::{
    cluster::Write,
    fleet::RemoteCollector,
    reason::Reason,
    setback::{Setback, summarise},
};

pub(super) const SYNCED: &str = "Fleet has this collector's attributes";
const HELD: &str = "Fleet has this collector's attributes. spec.enabled: false predates this controller and is not applied; \
    remove it, wait for the status, and set it again to switch the collector off";

/// What a Collector's status should say.
#[derive(Debug)]
pub(super) struct Status<'a> {
    pub(super) collector: &'a CollectorObject,
    pub(super) setback: Option<Setback>,
    pub(super) registered: bool,
    pub(super) applied_generation: i64,
    /// The collector in Fleet and what is ours on it. Without these, the stored fields stay.
    pub(super) facts: Option<(&'a RemoteCollector, &'a [Assignment])>,
}

impl Status<'_> {
    fn outcome(&self) -> Result<(&str, &str), &Setback> {
        let message = if self.collector.disabling == Some(Disabling::Held) { HELD } else { SYNCED };
        self.setback.as_ref().map_or(Ok((Reason::Synced.name(), message)), Err)
    }

    /// Whether the stored status means the same.
    pub(super) fn is_stored(&self) -> bool {
        let owners = self.collector.stored_owners();
        let has_facts = |(remote, ours): (_, &[Assignment])| {
            owners == ours && self.collector.recorded.has_mirror(&mirror(remote, ours))
        };
        self.has_stored_head() && self.facts.is_none_or(has_facts)
    }

    /// Whether the object is Ready as it was, and only the copies of its claims and of Fleet's record may differ.
    pub(super) fn stays_ready(&self) -> bool {
        self.setback.is_none() && self.has_stored_head()
    }

    fn has_stored_head(&self) -> bool {
        let CollectorObject { meta, recorded, disabling, .. } = self.collector;
        let (reason, message) = self.outcome().unwrap_or_else(|setback| (setback.reason, &setback.message));
        let message = clip(message, conditions::MAX_MESSAGE);
        let head = Head {
            ready: Some((self.setback.is_none(), reason, &message, meta.generation)),
            observed_generation: meta.generation,
            applied_generation: self.applied_generation,
            registered: self.registered,
            disabling: *disabling,
            request: &meta.request,
        };
        recorded.has_head(&head)
    }

    pub(super) fn write(&self, now: Timestamp) -> Write {
        let CollectorObject { meta, recorded, disabling, .. } = self.collector;
        let unchanged = recorded.ready.filter(|(was_ready, _)| *was_ready == self.setback.is_none());
        let since = unchanged.map_or(now, |(_, since)| since);
        let conditions = summarise(Conditions::after(&[], meta.generation, since), self.outcome()).build();
        let applied_generation = Some(self.applied_generation).filter(|generation| *generation > 0);
        let Some((remote, ours)) = self.facts else {
            return Write::StatusFields(json!({
                "conditions": conditions,
                "observedGeneration": meta.generation,
                "appliedGeneration": applied_generation,
                "registered": self.registered,
                "disabling": disabling,
                "lastHandledReconcileAt": Some(&meta.request).filter(|request| !request.is_empty()),
            }));
        };
        Write::Status(json!(CollectorStatus {
            registered: self.registered,
            name: remote.name.to_string(),
            enabled: remote.enabled,
            collector_type: Some(remote.program()),
            created_at: remote.created_at.map(stored_time),
            updated_at: remote.updated_at.map(stored_time),
            last_ping: remote.updated_at.map(stored_time),
            marked_inactive_at: remote.marked_inactive_at.as_deref().copied().map(stored_time),
            local_attributes: remote.local_attributes.to_map(),
            effective_remote_attributes: ours
                .iter()
                .map(|ours| (ours.key.to_string(), ours.value.to_string()))
                .collect(),
            foreign_remote_attributes: foreign(remote, ours).map(|(key, value)| (key.into(), value.into())).collect(),
            attribute_owners: ours.iter().map(stored_owner).collect(),
            disabling: *disabling,
            applied_generation,
            last_handled_reconcile_at: meta.request.to_string(),
            observed_generation: meta.generation,
            conditions,
        }))
    }
}

fn mirror<'a>(remote: &'a RemoteCollector, ours: &'a [Assignment]) -> Mirror<'a> {
    Mirror {
        name: &remote.name,
        enabled: remote.enabled,
        program: Some(remote.program()),
        created: remote.created_at.map(Timestamp::as_second),
        inactive: remote.marked_inactive_at.as_ref().map(|at| at.as_second()),
        local: remote.local_attributes.iter().map(|(key, value)| (&**key, &**value)).collect(),
        ours: ours.iter().map(|ours| (&*ours.key, &*ours.value)).collect(),
        foreign: foreign(remote, ours).collect(),
    }
}

/// The remote attributes that count in Fleet and do not have our value. A rollout's marks come and go, and are left out.
fn foreign<'a>(remote: &'a RemoteCollector, ours: &'a [Assignment]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_ours = |key: &str, value: &str| ours.iter().any(|ours| *ours.key == *key && *ours.value == *value);
    let all = remote.remote_attributes.iter().map(|(key, value)| (&**key, &**value));
    all.filter(move |(key, value)| !is_ours(key, value) && !is_mark(key) && !key.starts_with(RESERVED_PREFIX))
}

fn stored_owner(ours: &Assignment) -> AttributeOwner {
    AttributeOwner {
        key: ours.key.to_string(),
        owner_kind: ours.kind,
        owner_name: ours.owner.to_string(),
        value: ours.value.to_string(),
    }
}
