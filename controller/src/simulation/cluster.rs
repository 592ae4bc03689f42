//! An API server in memory: versions, generations, finalizers, and the ConfigMaps of one namespace.

use std::collections::BTreeMap;

use fleet_shared::{resources::Kind, watch::Key};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::step::Spec;
use crate::{
    cluster::{
        Meta, Write,
        maps::{MapWrite, Stored},
    },
    controls::{WAVE, WaveWrite},
};

/// What a watch would say.
pub(super) enum News {
    Object(Kind, Key, Option<Value>),
    Map(String, Option<Value>),
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) objects: BTreeMap<(Kind, Key), Value>,
    pub(super) maps: BTreeMap<String, Value>,
    pub(super) news: Vec<News>,
    version: u64,
}

/// Keys by collector ID.
pub(super) type Claims = BTreeMap<String, Vec<String>>;

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(string: &Value) -> String {
    string.as_str().unwrap().into()
}

/// The reason of `Ready`, if that is about the present spec.
pub(super) fn reason(object: &Value) -> &str {
    let ready = items(&object["status"]["conditions"]).find(|condition| condition["type"] == "Ready");
    let current = ready.filter(|ready| ready["observedGeneration"] == object["metadata"]["generation"]);
    current.and_then(|ready| ready["reason"].as_str()).unwrap_or("no status")
}

pub(super) fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty())
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn in_seconds(time: Timestamp) -> Value {
    json!(Timestamp::from_second(time.as_second()).unwrap())
}

fn count_generation(object: &mut Value) {
    let before = object["metadata"]["generation"].as_i64().unwrap_or(0);
    object["metadata"]["generation"] = json!(before + 1);
}

impl Cluster {
    pub(super) fn get(&self, kind: Kind, key: &Key) -> Option<&Value> {
        self.objects.get(&(kind, key.clone()))
    }

    fn next_version(&mut self) -> Value {
        self.version += 1;
        json!(self.version.to_string())
    }

    /// A write that changes nothing gets no new version, and so no echo.
    pub(super) fn store(&mut self, kind: Kind, key: &Key, mut object: Value) {
        if is_deleted(&object) && !has_finalizer(&object) {
            self.objects.remove(&(kind, key.clone()));
            self.news.push(News::Object(kind, key.clone(), None));
        } else if self.get(kind, key) != Some(&object) {
            object["metadata"]["resourceVersion"] = self.next_version();
            self.news.push(News::Object(kind, key.clone(), Some(object.clone())));
            self.objects.insert((kind, key.clone()), object);
        }
    }

    pub(super) fn apply(&mut self, key: &Key, uid: &str, spec: Spec, now: Timestamp) {
        self.apply_json(spec.kind(), key, uid, [spec.annotations(), spec.to_json()], now);
    }

    pub(super) fn apply_json(
        &mut self,
        kind: Kind,
        key: &Key,
        uid: &str,
        [annotations, spec]: [Value; 2],
        now: Timestamp,
    ) {
        let metadata = json!({
            "namespace": *key.namespace,
            "name": *key.name,
            "uid": uid,
            "creationTimestamp": in_seconds(now),
            "annotations": annotations,
        });
        let mut object = self.get(kind, key).cloned().unwrap_or(json!({"metadata": metadata}));
        object["spec"] = spec;
        count_generation(&mut object);
        self.store(kind, key, object);
    }

    pub(super) fn delete(&mut self, kind: Kind, key: &Key, now: Timestamp) {
        let Some(mut object) = self.get(kind, key).filter(|object| !is_deleted(object)).cloned() else { return };
        object["metadata"]["deletionTimestamp"] = in_seconds(now);
        count_generation(&mut object);
        self.store(kind, key, object);
    }

    /// Says whether the write named the present version, and so was made.
    pub(super) fn write(&mut self, kind: Kind, meta: &Meta, write: &Write) -> bool {
        let current = self.get(kind, &meta.key).filter(|object| object["metadata"]["resourceVersion"] == *meta.version);
        let Some(mut object) = current.cloned() else { return false };
        match write {
            Write::Status(status) => object["status"] = status.clone(),
            Write::StatusFields(fields) => json_patch::merge(&mut object["status"], fields),
            Write::Hold(finalizer) => object["metadata"]["finalizers"] = json!([finalizer]),
            Write::Release(_) => object["metadata"]["finalizers"] = json!([]),
        }
        self.store(kind, &meta.key, object);
        true
    }

    pub(super) fn version_of_map(&self, name: &str) -> Option<String> {
        self.maps.get(name)?["metadata"]["resourceVersion"].as_str().map(String::from)
    }

    /// Merges `patch` into a ConfigMap, which it creates if there is none.
    pub(super) fn patch_map(&mut self, name: &str, patch: &Value) {
        let mut map = self.maps.remove(name).unwrap_or_default();
        json_patch::merge(&mut map, patch);
        map["metadata"]["resourceVersion"] = self.next_version();
        self.news.push(News::Map(name.into(), Some(map.clone())));
        self.maps.insert(name.into(), map);
    }

    pub(super) fn delete_map(&mut self, name: &str) {
        if self.maps.remove(name).is_some() {
            self.news.push(News::Map(name.into(), None));
        }
    }

    pub(super) fn write_wave(&mut self, write: &WaveWrite) {
        let current = self.version_of_map(WAVE);
        match write {
            WaveWrite::Create(map) if current.is_none() => self.patch_map(WAVE, map),
            WaveWrite::Patch(patch) if patch["metadata"]["resourceVersion"] == json!(current) => {
                self.patch_map(WAVE, patch);
            }
            WaveWrite::Delete { version } if current.as_ref() == Some(version) => self.delete_map(WAVE),
            _ => {}
        }
    }

    /// Says whether the write named the present version, and so was made.
    pub(super) fn write_page(&mut self, MapWrite { name, version, data }: &MapWrite) -> bool {
        if *version != self.version_of_map(name) {
            return false;
        }
        match data {
            Some(data) => self.patch_map(name, &json!({"data": data})),
            None => self.delete_map(name),
        }
        true
    }

    /// What a controller that started now would find.
    pub(super) fn claims(&self) -> Claims {
        let mut claims = Claims::new();
        for stored in self.maps_named("fleet-claims-") {
            let page: Value = serde_json::from_str(&stored.data["page"]).unwrap();
            let key_at = |place: &Value| text(&page["claims"][place.as_u64().unwrap() as usize]["key"]);
            for group in items(&page["groups"]) {
                let keys: Vec<String> = items(&group["claims"]).map(key_at).collect();
                claims.extend(items(&group["collectors"]).map(|entry| (text(&entry[0]), keys.clone())));
            }
        }
        claims
    }

    pub(super) fn maps_named(&self, prefix: &str) -> Vec<Stored> {
        let stored = |(name, map): (&String, &Value)| Stored {
            name: name.clone(),
            version: self.version_of_map(name).unwrap(),
            data: serde_json::from_value(map["data"].clone()).unwrap(),
        };
        self.maps.iter().filter(|(name, _)| name.starts_with(prefix)).map(stored).collect()
    }
}
