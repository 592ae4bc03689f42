//! A collector as Fleet holds it, and the operations on its attributes.

use fleet_shared::{attributes::RESERVED_PREFIX, matchers::Matcher, resources::CollectorType};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lenient;
use crate::interned::{Attributes, Text};

/// A collector as Fleet holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RemoteCollector {
    /// The ID that it registered with.
    #[serde(deserialize_with = "lenient::or_default")]
    pub id: Text,
    /// Its display name.
    #[serde(deserialize_with = "lenient::or_default")]
    pub name: Text,
    /// What it reports about itself.
    #[serde(deserialize_with = "lenient::or_default")]
    pub local_attributes: Attributes,
    /// What has been set for it.
    #[serde(deserialize_with = "lenient::or_default")]
    pub remote_attributes: Attributes,
    /// Whether it is served its pipelines.
    pub enabled: Option<bool>,
    /// Which program it is.
    #[serde(deserialize_with = "lenient::collector_type")]
    pub collector_type: Option<Text>,
    /// When Fleet first heard of it.
    pub created_at: Option<Timestamp>,
    /// When it last changed or polled.
    pub updated_at: Option<Timestamp>,
    /// When Fleet marked it inactive. Few have this, and with it boxed all fit the allocator's blocks of 128 bytes.
    pub marked_inactive_at: Option<Box<Timestamp>>,
}

impl RemoteCollector {
    /// Which program it is.
    pub fn program(&self) -> CollectorType {
        match self.collector_type.as_deref() {
            Some("COLLECTOR_TYPE_ALLOY") => CollectorType::Alloy,
            Some("COLLECTOR_TYPE_OTEL") => CollectorType::OpenTelemetryCollector,
            _ => CollectorType::Unspecified,
        }
    }

    /// The value that Fleet matches on: remote over local, except for Fleet's own keys.
    pub fn effective(&self, key: &str) -> &str {
        self.effective_with(&self.remote_attributes, key)
    }

    /// The same, if these were its remote attributes.
    pub(crate) fn effective_with<'a>(&'a self, remote: &'a Attributes, key: &str) -> &'a str {
        let remote = remote.get(key).filter(|_| !key.starts_with(RESERVED_PREFIX));
        remote
            .or_else(|| self.local_attributes.get(key))
            .or((key == "collector.ID").then_some(&self.id))
            .map_or("", |value| value)
    }

    /// Whether every matcher holds, as Fleet judges it.
    pub fn satisfies(&self, matchers: &[Matcher]) -> bool {
        matchers.iter().all(|matcher| matcher.accepts(self.effective(matcher.name())))
    }

    /// The collector after `ops`.
    pub fn after(&self, ops: &[Op]) -> Self {
        let set = ops.iter().filter_map(|op| Some((op.key().clone(), op.value()?.clone())));
        let kept = self.remote_attributes.iter().filter(|(key, _)| ops.iter().all(|op| op.key() != key)).cloned();
        Self { remote_attributes: set.chain(kept).collect(), ..self.clone() }
    }
}

/// One change to a remote attribute. Removals sort first, so that they make room under Fleet's cap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    /// Drop a key that is there.
    Remove(Text),
    /// Change a key that is there.
    Replace(Text, Text),
    /// Set a key that is not there.
    Add(Text, Text),
}

impl Op {
    /// The key that it touches.
    pub fn key(&self) -> &Text {
        let (Self::Remove(key) | Self::Replace(key, _) | Self::Add(key, _)) = self;
        key
    }

    /// The value that it sets.
    pub fn value(&self) -> Option<&Text> {
        if let Self::Replace(_, value) | Self::Add(_, value) = self { Some(value) } else { None }
    }

    /// The only place where a path is built. Fleet defines no escaping.
    pub(super) fn to_wire(&self) -> Value {
        let path = format!("remoteAttributes.{}", self.key());
        match self {
            Self::Remove(_) => json!({"op": "REMOVE", "path": path}),
            Self::Replace(_, value) => json!({"op": "REPLACE", "path": path, "value": value}),
            Self::Add(_, value) => json!({"op": "ADD", "path": path, "value": value}),
        }
    }
}
