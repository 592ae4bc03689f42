//! Finds the objects and pipelines that bear on each other, so that an event need not look at the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use fleet_shared::watch::Key;

use super::object::{Objects, PipelineObject};
use crate::{
    fleet::{RemotePipeline, snapshot::Items},
    interned::Text,
};

/// Fleet's pipelines, and who refers to each.
#[derive(Debug, Default)]
pub(super) struct Index {
    pipelines: Items<RemotePipeline>,
    by_name: BTreeMap<String, Text>,
    /// Pipelines by the object in their stamp, of whichever cluster.
    by_stamp: Many<Key, Text>,
    /// Objects by the names that they want.
    by_wanted_name: Many<String, Key>,
    /// Objects by the IDs in their status and annotation.
    by_known_id: Many<String, Key>,
}

#[derive(Debug)]
struct Many<K, V>(BTreeMap<K, BTreeSet<V>>);

impl<K, V> Default for Many<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Ord + Clone> Many<K, V> {
    fn set(&mut self, key: K, value: &V, is_there: bool) {
        if is_there {
            self.0.entry(key).or_default().insert(value.clone());
        } else if let Some(values) = self.0.get_mut(&key) {
            values.remove(value);
            if values.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    fn get<Q: Ord + ?Sized>(&self, key: &Q) -> impl Iterator<Item = &V> + use<'_, K, V, Q>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.get(key).into_iter().flatten()
    }
}

impl Index {
    pub(super) fn of(objects: &Objects, pipelines: &Items<RemotePipeline>) -> Self {
        let mut index = Self::default();
        for object in objects.values() {
            index.add_object(object);
        }
        for (id, pipeline) in pipelines {
            index.set_pipeline(id, Some(pipeline));
        }
        index
    }

    pub(super) fn add_object(&mut self, object: &PipelineObject) {
        self.file_object(object, true);
    }

    pub(super) fn remove_object(&mut self, object: &PipelineObject) {
        self.file_object(object, false);
    }

    fn file_object(&mut self, object: &PipelineObject, is_there: bool) {
        for name in object.wanted_names() {
            self.by_wanted_name.set(name.into(), &object.meta.key, is_there);
        }
        for id in [Some(&object.status.id), object.named_id.as_ref()].into_iter().flatten().filter(|id| !id.is_empty())
        {
            self.by_known_id.set(id.clone(), &object.meta.key, is_there);
        }
    }

    /// Notes what Fleet has under an ID.
    pub(super) fn set_pipeline(&mut self, id: &Text, pipeline: Option<&Arc<RemotePipeline>>) {
        if let Some(before) = self.pipelines.remove(id) {
            if self.by_name.get(&before.name) == Some(id) {
                self.by_name.remove(&before.name);
            }
            if let Some(stamp) = before.stamp() {
                self.by_stamp.set(stamp.key(), id, false);
            }
        }
        let Some(pipeline) = pipeline else { return };
        self.pipelines.insert(id.clone(), Arc::clone(pipeline));
        self.by_name.insert(pipeline.name.clone(), id.clone());
        if let Some(stamp) = pipeline.stamp() {
            self.by_stamp.set(stamp.key(), id, true);
        }
    }

    pub(super) fn pipelines(&self) -> &Items<RemotePipeline> {
        &self.pipelines
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<RemotePipeline>> {
        self.pipelines.get(self.by_name.get(name)?)
    }

    /// The pipelines whose names start with `prefix`.
    pub(super) fn named_like(&self, prefix: &str) -> Vec<&Arc<RemotePipeline>> {
        let from_there = self.by_name.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let ids = from_there.take_while(|(name, _)| name.starts_with(prefix)).map(|(_, id)| id);
        ids.filter_map(|id| self.pipelines.get(id)).collect()
    }

    pub(super) fn wanting(&self, name: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.by_wanted_name.get(name)
    }

    pub(super) fn knowing(&self, id: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.by_known_id.get(id)
    }

    /// The pipelines that could be an object's: by their stamp, or by its status.
    pub(super) fn candidates(&self, object: &PipelineObject) -> Vec<&Arc<RemotePipeline>> {
        let mut ids: BTreeSet<&str> = self.by_stamp.get(&object.meta.key).map(|id| &**id).collect();
        ids.insert(&object.status.id);
        ids.into_iter().filter_map(|id| self.pipelines.get(id)).collect()
    }

    /// The objects whose verdicts can depend on the pipeline with this ID.
    pub(super) fn concerned_with_pipeline(&self, id: &str) -> Vec<Key> {
        let mut keys: Vec<Key> = self.knowing(id).cloned().collect();
        if let Some(pipeline) = self.pipelines.get(id) {
            keys.extend(self.wanting(&pipeline.name).cloned());
            keys.extend(pipeline.stamp().map(|stamp| stamp.key()));
        }
        keys
    }

    /// The objects whose verdicts can depend on this one, itself among them.
    pub(super) fn concerned_with_object(&self, object: &PipelineObject) -> Vec<Key> {
        let mut keys = vec![object.meta.key.clone()];
        let mut pipelines = self.candidates(object);
        for name in object.wanted_names() {
            keys.extend(self.wanting(name).cloned());
            pipelines.extend(self.named(name));
        }
        for pipeline in pipelines {
            keys.extend(self.concerned_with_pipeline(&pipeline.id));
        }
        keys
    }
}
