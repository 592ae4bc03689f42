//! Local manifests, and what `kubectl apply` would make of the stored objects with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fleet_shared::{
    manifests,
    resources::{Kind, keys},
    watch::Key,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The objects of our kinds in the files.
#[derive(Debug, Default)]
pub(super) struct Overlay {
    objects: BTreeMap<(Kind, Key), Value>,
    prunes_namespaced: bool,
    prunes_cluster_scoped: bool,
    /// What laying it over the cluster has changed so far.
    pub(super) edits: Vec<Edit>,
    /// The Pipelines whose rollouts it promotes, aborts or tries again.
    pub(super) decided: Vec<Key>,
}

/// An object that the files create, change or delete.
#[derive(Debug)]
pub(super) struct Edit {
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) is_new: bool,
    pub(super) is_deletion: bool,
    /// The attributes that it sets, before or after.
    pub(super) attribute_keys: BTreeSet<String>,
}

impl Edit {
    fn of(kind: Kind, key: &Key, before: &Value, after: &Value) -> Self {
        let attribute_keys = &attribute_keys(before) | &attribute_keys(after);
        Self { kind, key: key.clone(), is_new: before.is_null(), is_deletion: after.is_null(), attribute_keys }
    }
}

/// The attributes that a Collector, a policy or a sync sets.
pub(super) fn attribute_keys(object: &Value) -> BTreeSet<String> {
    let spec = &object["spec"];
    let maps = [&spec["remoteAttributes"], &spec["attributes"], &spec["mapping"]["attributeFields"]];
    maps.into_iter().filter_map(Value::as_object).flat_map(|map| map.keys().cloned()).collect()
}

impl Overlay {
    /// Reads the files. An object without a namespace is in `namespace`.
    pub(super) fn read(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        let (sources, mut objects) = (manifests::read(paths), BTreeMap::new());
        ensure!(paths.is_empty() || !sources.is_empty(), "found no .yaml, .yml or .json file");
        let mut is_empty = !paths.is_empty();
        for source in sources {
            let (file, text) = (&source.name, source.text.with_context(|| format!("cannot read {}", source.name))?);
            let nodes = manifests::objects(&text).map_err(|error| anyhow!("{file}:{}: {error}", error.at.line))?;
            for node in nodes {
                let place = format!("{file}:{}", node.at.line);
                is_empty = false;
                if let Some(why) = manifests::objection(&node) {
                    bail!("{place}: {why}");
                }
                let Some(kind) = manifests::kind_of(&node).map_err(|why| anyhow!("{place}: {why}"))? else { continue };
                let mut object = node.to_json();
                if let Some(violation) = manifests::conform(kind, &mut object).first() {
                    bail!("{place}: {}: {}", violation.field, violation.message);
                }
                if object["spec"]["contents"].as_str().and_then(fleet_shared::placeholder::file_name).is_some() {
                    bail!("{place}: spec.contents is only a placeholder; plan what kubectl kustomize renders");
                }
                let field = |name: &str| object["metadata"][name].as_str().filter(|text| !text.is_empty());
                let name = field("name").with_context(|| format!("{place}: metadata.name is required"))?;
                let key =
                    Key::new(if kind.is_namespaced() { field("namespace").unwrap_or(namespace) } else { "" }, name);
                let earlier = objects.insert((kind, key.clone()), object);
                ensure!(earlier.is_none(), "{place}: the {kind} {key} is in the files twice");
            }
        }
        // With --prune, a render that failed before a pipe would otherwise read as deleting everything.
        ensure!(!is_empty, "the files hold no object");
        Ok(Self { objects, ..Self::default() })
    }

    /// Counts what is not in the files as deleted. Files for some namespaces say nothing of the cluster-scoped kinds.
    pub(super) fn prune(&mut self, is_for_whole_cluster: bool) {
        self.prunes_namespaced = true;
        self.prunes_cluster_scoped = is_for_whole_cluster;
    }

    pub(super) fn prunes(&self, kind: Kind) -> bool {
        if kind.is_namespaced() { self.prunes_namespaced } else { self.prunes_cluster_scoped }
    }

    /// Whether the stored object has to be parsed to know what becomes of it.
    pub(super) fn concerns(&self, kind: Kind, key: &Key) -> bool {
        self.prunes(kind) || self.objects.contains_key(&(kind, key.clone()))
    }

    /// The stored object after the files are applied.
    pub(super) fn lay_over(&mut self, kind: Kind, key: &Key, mut stored: Value) -> Result<Value> {
        let labels = &stored["metadata"]["labels"];
        let discovered = keys::OWNING_LABELS.iter().any(|mark| labels[mark].is_string());
        let Some(mut local) = self.objects.remove(&(kind, key.clone())) else {
            // What a discovery or a Mesh made was never in Git, so no GitOps tool prunes it.
            if self.prunes(kind) && !discovered && stored["metadata"]["deletionTimestamp"].is_null() {
                self.edits.push(Edit::of(kind, key, &stored, &Value::Null));
                stored["metadata"]["deletionTimestamp"] = json!(Timestamp::now());
            }
            return Ok(stored);
        };
        ensure!(
            kind != Kind::Collector || stored["spec"]["id"] == local["spec"]["id"],
            "the id of the Collector {key} cannot change"
        );
        if stored["spec"] != local["spec"] {
            self.edits.push(Edit::of(kind, key, &stored, &local));
            stored["metadata"]["generation"] =
                (stored["metadata"]["generation"].as_i64().unwrap_or_default() + 1).into();
            stored["spec"] = local["spec"].take();
        }
        let annotations = &mut stored["metadata"]["annotations"];
        // An approval only lets a rollout go on to the end that a plan shows anyway.
        let mut decisions = keys::ROLLOUT_DECISIONS.into_iter().filter(|name| *name != keys::ROLLOUT_APPROVE);
        if decisions.any(|name| local["metadata"]["annotations"].get(name).is_some_and(|new| *new != annotations[name]))
        {
            self.decided.push(key.clone());
        }
        for name in keys::STEERING {
            match local["metadata"]["annotations"].get(name) {
                Some(value) => annotations[name] = value.clone(),
                None if discovered => {}
                None => drop(annotations.as_object_mut().map(|all| all.remove(name))),
            }
        }
        // One that was made with kubectl annotate outlasts files that lack it.
        if let Some(approval) = local["metadata"]["annotations"].get(keys::APPROVE_LOSS) {
            annotations[keys::APPROVE_LOSS] = approval.clone();
        }
        if annotations.is_null() {
            *annotations = json!({});
        }
        Ok(stored)
    }

    /// Takes the objects of a kind that the cluster does not have, as they would be created.
    pub(super) fn take_new(&mut self, kind: Kind) -> Vec<(Key, Value)> {
        let mut created = Vec::new();
        for ((_, key), mut local) in self.objects.extract_if(.., |(of, _), _| *of == kind) {
            self.edits.push(Edit::of(kind, &key, &Value::Null, &local));
            let annotations = local["metadata"].get("annotations").cloned().unwrap_or(json!({}));
            let metadata = json!({"uid": format!("new {kind} {key}"), "generation": 1, "annotations": annotations});
            created.push((key, json!({"metadata": metadata, "spec": local["spec"].take()})));
        }
        created
    }

    /// Whether the files have an object of this kind that has not been laid over the cluster.
    pub(super) fn has(&self, kind: Kind) -> bool {
        self.objects.keys().any(|(of, _)| *of == kind)
    }
}
