//! A copy of the cluster's objects, which takes the cores' writes.

use std::collections::BTreeMap;

use fleet_shared::{
    conditions::{self, READY},
    resources::{Kind, keys},
    watch::{Change, Key, Stored},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{
    cluster::{Object, Write},
    pipelines::object::PipelineObject,
};

/// The objects stay text, which takes a tenth of the memory of trees.
#[derive(Debug, Default)]
pub(crate) struct ClusterCopy {
    objects: BTreeMap<(Kind, Key), Stored>,
    writes: u64,
}

/// What an object's status says of its present spec.
#[derive(Debug)]
pub(crate) enum Standing {
    Ready,
    /// With the reason and the message.
    Unready(String, String),
    Silent,
    /// It is deleted, and one of our finalizers still holds it.
    Leaving,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    conditions: Vec<Condition>,
}

fn is_ours(finalizer: &str) -> bool {
    [keys::PIPELINE_FINALIZER, keys::COLLECTOR_FINALIZER, keys::ATTRIBUTES_FINALIZER].contains(&finalizer)
}

impl ClusterCopy {
    pub(crate) fn keep(&mut self, kind: Kind, stored: Stored) {
        self.objects.insert((kind, stored.key()), without_managed_fields(&stored).unwrap_or(stored));
    }

    /// Stores an object as the API server would, if others' finalizers came off at once.
    pub(crate) fn put(&mut self, kind: Kind, key: &Key, mut object: Value) -> Change {
        let metadata = &mut object["metadata"];
        let is_held = metadata["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str).any(is_ours);
        if metadata["deletionTimestamp"].is_string() && !is_held {
            self.objects.remove(&(kind, key.clone()));
            return Change::Removed(key.clone());
        }
        self.writes += 1;
        metadata["resourceVersion"] = format!("copy-{}", self.writes).into();
        let stored: Stored = serde_json::from_str(&object.to_string()).expect("it has just been given metadata");
        self.objects.insert((kind, key.clone()), stored.clone());
        Change::Applied(key.clone(), stored)
    }

    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<&Stored> {
        self.objects.get(&(kind, key.clone()))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (Kind, &Key, &Stored)> {
        self.objects.iter().map(|((kind, key), stored)| (*kind, key, stored))
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Stored)> {
        let from = self.objects.range((kind, Key::new("", ""))..);
        from.take_while(move |((of, _), _)| *of == kind).map(|((_, key), stored)| (key, stored))
    }

    pub(crate) fn retain(&mut self, mut is_kept: impl FnMut(Kind, &Stored) -> bool) {
        self.objects.retain(|(kind, _), stored| is_kept(*kind, stored));
    }

    /// A rollout waits for real collectors. Without one, the core goes to where it would end.
    pub(super) fn leave_rollouts_out(&mut self) {
        let read = self.of_kind(Kind::Pipeline).filter_map(|(key, stored)| PipelineObject::read(key.clone(), stored));
        let rolled = read.filter(|object| object.rollout.is_some());
        let rolled: Vec<(bool, Key)> = rolled.map(|object| (object.is_rolled_back(), object.meta.key)).collect();
        for (is_rolled_back, key) in rolled {
            let Some(mut object) = self.get(Kind::Pipeline, &key).and_then(|stored| essentials(stored, true)) else {
                continue;
            };
            object["spec"]["rollout"].take();
            if is_rolled_back {
                object["spec"]["paused"] = true.into();
            }
            self.put(Kind::Pipeline, &key, object);
        }
    }

    /// Makes a write, and gives what a watch would then say.
    pub(super) fn write(&mut self, kind: Kind, key: &Key, write: Write) -> Option<Change> {
        let mut object = essentials(self.get(kind, key)?, !matches!(write, Write::Status(_)))?;
        match write {
            Write::Status(status) => object["status"] = status,
            Write::StatusFields(fields) => json_patch::merge(&mut object["status"], &fields),
            Write::Hold(finalizer) => object["metadata"]["finalizers"] = json!([finalizer]),
            Write::Release(_) => object["metadata"]["finalizers"] = json!([]),
        }
        Some(self.put(kind, key, object))
    }
}

type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;

/// They are most of an object's text, and no core reads them.
fn without_managed_fields(stored: &Stored) -> Option<Stored> {
    let mut parts: Fields<'_> = stored.parse().ok()?;
    let mut metadata: Fields<'_> = serde_json::from_str(parts.get("metadata")?.get()).ok()?;
    metadata.remove("managedFields");
    let metadata = to_raw_value(&metadata).ok()?;
    parts.insert("metadata", &metadata);
    serde_json::from_str(&serde_json::to_string(&parts).ok()?).ok()
}

/// An object as a tree, without a status that is to be replaced.
fn essentials(stored: &Stored, with_status: bool) -> Option<Value> {
    let parts: Fields<'_> = stored.parse().ok()?;
    let status = parts.get("status").filter(|_| with_status);
    Some(json!({"metadata": parts.get("metadata")?, "spec": parts.get("spec"), "status": status}))
}

impl Standing {
    pub(crate) fn of(key: &Key, stored: &Stored) -> Self {
        let Ok(Object { meta, status, .. }) = Object::<IgnoredAny, Conditions>::read(key.clone(), stored) else {
            return Self::Silent;
        };
        let ready = conditions::find(&status.conditions, READY);
        match ready.filter(|ready| ready.observed_generation == Some(meta.generation)) {
            _ if meta.deleted.is_some() && meta.finalizers.iter().any(|finalizer| is_ours(finalizer)) => Self::Leaving,
            _ if meta.deleted.is_some() => Self::Ready,
            Some(ready) if ready.status == "True" => Self::Ready,
            Some(ready) => Self::Unready(ready.reason.clone(), ready.message.clone()),
            None => Self::Silent,
        }
    }
}
