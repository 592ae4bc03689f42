//! `collector.v1.CollectorService`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Stack,
    connect::{Answer, Refusal, request, require},
};

type Attributes = BTreeMap<String, String>;

/// A stored collector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Collector {
    /// The ID that it registered with.
    pub id: String,
    /// Its display name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// What it reports.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub local_attributes: Attributes,
    /// What has been set for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub remote_attributes: Attributes,
    /// Whether it is served its pipelines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// `COLLECTOR_TYPE_ALLOY` or `COLLECTOR_TYPE_OTEL`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub collector_type: String,
    /// When it first registered.
    pub created_at: Option<Timestamp>,
    /// When it last polled or changed.
    pub updated_at: Option<Timestamp>,
    /// When it was marked inactive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marked_inactive_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bulk {
    ids: Vec<String>,
    ops: Vec<Operation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    op: String,
    path: String,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Update {
    collector: Collector,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

fn check(attributes: &Attributes) -> Answer<()> {
    require(attributes.len() <= 100, "a collector has no more than 100 remote attributes")?;
    attributes.iter().try_for_each(|(key, value)| {
        require(
            !key.is_empty() && !key.starts_with("collector.") && key.chars().count() <= 100,
            format_args!("invalid key {key}"),
        )?;
        require(value.chars().count() <= 150, format_args!("the value of {key} is longer than 150 characters"))
    })
}

fn text<T: Serialize>(value: &T) -> Answer<String> {
    serde_json::to_string(value).map_err(|error| Refusal("internal", error.to_string()))
}

impl Stack {
    /// Registers a collector, or refreshes one, as Alloy does when it starts.
    pub fn register(&mut self, id: &str, local: &[(&str, &str)]) -> &mut Collector {
        let now = Some(Timestamp::now());
        let new = || Collector {
            id: id.into(),
            enabled: Some(true),
            collector_type: "COLLECTOR_TYPE_ALLOY".into(),
            created_at: now,
            ..Collector::default()
        };
        let collector = self.collectors.entry(id.into()).or_insert_with(new);
        collector.local_attributes =
            local.iter().chain(&[("collector.ID", id)]).map(|(key, value)| ((*key).into(), (*value).into())).collect();
        (collector.updated_at, collector.marked_inactive_at) = (now, None);
        collector
    }

    /// Every collector polls once.
    pub fn heartbeat(&mut self) {
        let now = Some(Timestamp::now());
        self.collectors.values_mut().for_each(|collector| collector.updated_at = now);
    }

    /// A collector's remote attributes, as `key=value` with spaces between.
    pub fn remote(&self, id: &str) -> String {
        let attributes = self.collectors.get(id).into_iter().flat_map(|collector| &collector.remote_attributes);
        attributes.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// How many collectors have this remote attribute.
    pub fn having(&self, key: &str, value: &str) -> usize {
        self.collectors
            .values()
            .filter(|collector| collector.remote_attributes.get(key).is_some_and(|found| found == value))
            .count()
    }

    fn collector(&mut self, id: &str) -> Answer<&mut Collector> {
        self.collectors.get_mut(id).ok_or_else(|| Refusal("not_found", "collector not found".into()))
    }

    /// Gives JSON text, because a large list is too slow to build as a tree.
    pub(crate) fn collector_call(&mut self, method: &str, body: &[u8]) -> Answer<String> {
        match method {
            "ListCollectors" if self.listed().1.is_empty() => request::<Nothing>(body).map(|_| "{}".into()),
            "ListCollectors" => {
                request::<Nothing>(body)?;
                Ok(format!(r#"{{"collectors":{}}}"#, text(&self.listed().1.values().rev().collect::<Vec<_>>())?))
            }
            "GetCollector" => text(self.collector(&request::<Collector>(body)?.id)?),
            "RegisterCollector" => {
                let Collector { id, name, local_attributes, .. } = request(body)?;
                require(!id.is_empty(), "id is required")?;
                self.register(
                    &id,
                    &local_attributes.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>(),
                )
                .name = name;
                Ok("{}".into())
            }
            "CreateCollector" => {
                let sent = request::<Update>(body)?.collector;
                check(&sent.remote_attributes)?;
                if self.collectors.contains_key(&sent.id) {
                    return Err(Refusal("already_exists", "collector already exists".into()));
                }
                let stored = self.register(&sent.id, &[]);
                (stored.remote_attributes, stored.enabled) = (sent.remote_attributes, sent.enabled);
                Ok("{}".into())
            }
            "DeleteCollector" => {
                let id = self.collector(&request::<Collector>(body)?.id)?.id.clone();
                self.collectors.remove(&id);
                Ok("{}".into())
            }
            "UpdateCollector" => {
                let keeps_enabled = self.settings.answers.keeps_enabled;
                let sent = request::<Update>(body)?.collector;
                check(&sent.remote_attributes)?;
                let stored = self.collector(&sent.id)?;
                (stored.name, stored.remote_attributes, stored.collector_type) =
                    (sent.name, sent.remote_attributes, sent.collector_type);
                (stored.enabled, stored.updated_at) =
                    (sent.enabled.or(stored.enabled.filter(|_| keeps_enabled)).or(Some(false)), Some(Timestamp::now()));
                text(stored)
            }
            "BulkUpdateCollectors" => self.bulk(request(body)?).map(|()| json!({}).to_string()),
            _ => Err(Refusal("unimplemented", format!("{method} is not simulated"))),
        }
    }

    fn bulk(&mut self, Bulk { mut ids, ops }: Bulk) -> Answer<()> {
        require(!ids.is_empty() && !ops.is_empty(), "ids and ops are required")?;
        require(ids.len() <= self.settings.max_bulk, "too many ids")?;
        require(ids.iter().collect::<BTreeSet<_>>().len() == ids.len(), "ids must be distinct")?;
        let (odd_keys, quiet) = (self.settings.odd_keys_in_paths, self.settings.answers.quiet_bulk);
        ids.retain(|id| !quiet || self.collectors.contains_key(id));
        let mut changed = Vec::new();
        for id in &ids {
            let mut attributes = self.collector(id)?.remote_attributes.clone();
            for Operation { op, path, value } in &ops {
                let key = path.strip_prefix("remoteAttributes.").filter(|key| odd_keys || !key.contains(['.', '/']));
                let key = key.ok_or_else(|| Refusal("invalid_argument", format!("invalid path {path}")))?;
                match (op.as_str(), attributes.contains_key(key), value) {
                    ("ADD", false, Some(value)) | ("REPLACE", true, Some(value)) => {
                        attributes.insert(key.into(), value.clone())
                    }
                    ("REMOVE", true, None) => attributes.remove(key),
                    _ if quiet => None,
                    _ => return Err(Refusal("invalid_argument", format!("cannot apply {op} to {path}"))),
                };
                require(attributes.len() <= 100, "a collector has no more than 100 remote attributes")?;
            }
            check(&attributes)?;
            changed.push(attributes);
        }
        for (id, attributes) in ids.iter().zip(changed) {
            let collector = self.collector(id)?;
            (collector.remote_attributes, collector.updated_at) = (attributes, Some(Timestamp::now()));
        }
        Ok(())
    }
}
