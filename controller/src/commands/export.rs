//! `fleet-controller export`: what Fleet holds, as manifests.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use fleet_shared::{
    manifests,
    resources::{API_VERSION, Kind, keys},
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_saphyr::DoubleQuoted;

use super::{
    listing::list,
    terminal::{Output, tell},
};
use crate::{
    discovery::{
        names,
        pipelines::{is_grafanas, spec_of},
    },
    flags::ExportOptions,
    fleet::{Fleet, RemoteCollector, RemotePipeline},
};

const FIELDS: [&str; 5] = ["name", "id", "configType", "enabled", "source"];

/// A value as YAML that kubectl reads back exactly, with the contents last.
struct Exact<'a>(&'a Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // kubectl's YAML 1.1 has more line breaks than 1.2, and takes no tab at the start of a block scalar.
        let is_odd = |c: char| (c.is_control() && !"\n\t".contains(c)) || "\u{2028}\u{2029}\u{feff}".contains(c);
        match self.0 {
            Value::String(text) if text.trim_start_matches('\n').starts_with('\t') || text.contains(is_odd) => {
                DoubleQuoted(text).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Exact)),
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
                fields.sort_by_key(|(name, _)| (*name != "name", *name == "contents"));
                serializer.collect_map(fields.into_iter().map(|(name, value)| (name, Exact(value))))
            }
            plain => plain.serialize(serializer),
        }
    }
}

/// The manifests so far.
#[derive(Default)]
struct Export {
    text: String,
    names: HashSet<(Kind, String)>,
}

impl Export {
    /// The first of `wishes` that no earlier manifest of this kind has.
    fn name(&mut self, kind: Kind, wishes: impl IntoIterator<Item = String>) -> String {
        wishes.into_iter().find(|name| self.names.insert((kind, name.clone()))).unwrap_or_default()
    }

    fn push(&mut self, comment: &str, kind: Kind, metadata: Value, spec: Value) -> Result<()> {
        let manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        // Folding a long line would make a diff of it hard to read.
        let style = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
        let yaml = serde_saphyr::to_string_with_options(&Exact(&manifest), style)?;
        self.text.extend(["---\n", comment, &yaml]);
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &RemotePipeline, target: Option<&str>) -> Result<()> {
        if pipeline.known_language().is_none() {
            let kind = pipeline.config_type.as_deref().unwrap_or_default();
            tell(&format!("the pipeline {} is left out, because no Pipeline can have its type, {kind}", pipeline.name));
            return Ok(());
        }
        // With the stamp's name and namespace, the manifest is the object that owns the pipeline already.
        let stamp = pipeline.stamp();
        let known = pipeline
            .original_stamp()
            .filter(|stamp| manifests::is_namespace_name(stamp.namespace) && manifests::is_name(stamp.name));
        let wishes = known.map(|stamp| stamp.name.to_owned()).into_iter().chain(names::candidates(&pipeline.name));
        let mode = if is_grafanas(pipeline) { "read-only" } else { "adopt" };
        let metadata = json!({
            "name": self.name(Kind::Pipeline, wishes),
            "namespace": target.or(known.map(|stamp| stamp.namespace)),
            "annotations": {keys::IMPORT_MODE: mode, keys::FLEET_PIPELINE_ID: pipeline.id},
        });
        let mut spec = json!(spec_of(pipeline));
        spec["paused"].take();
        let comment = stamp.map(|stamp| {
            let owner = format!("{} in the cluster {}", stamp.key(), stamp.cluster);
            format!("# Belongs to {}. Applied in another cluster, this takes it over.\n", owner.escape_default())
        });
        self.push(&comment.unwrap_or_default(), Kind::Pipeline, metadata, spec)
    }
}

fn field(pipeline: &RemotePipeline, name: &str) -> String {
    match name {
        "name" => pipeline.name.clone(),
        "id" => pipeline.id.to_string(),
        "configType" => format!("{:?}", pipeline.language()),
        "enabled" => pipeline.enabled.to_string(),
        _ => pipeline.known_source().and_then(|source| source.kind).map(|kind| format!("{kind:?}")).unwrap_or_default(),
    }
}

pub(super) async fn run(options: &ExportOptions, fleet: &Fleet) -> Result<Output> {
    let (target, mut export) = (options.target_namespace.as_deref(), Export::default());
    ensure!(target.is_none_or(manifests::is_namespace_name), "--target-namespace is not a valid namespace name");
    for matcher in &options.filter {
        ensure!(FIELDS.contains(&matcher.name()), "--filter knows {}, but not {}", FIELDS.join(", "), matcher.name());
    }

    let mut pipelines: Vec<_> = list::<RemotePipeline>(fleet).await?.into_values().collect();
    pipelines.retain(|pipeline| !pipeline.is_canary());
    pipelines.retain(|pipeline| options.filter.iter().all(|test| test.accepts(&field(pipeline, test.name()))));
    pipelines.sort_by(|a, b| a.name.cmp(&b.name));
    pipelines.iter().try_for_each(|pipeline| export.pipeline(pipeline, target))?;

    if options.collectors || !options.collector_filter.is_empty() {
        for collector in list::<RemoteCollector>(fleet).await?.values() {
            if collector.marked_inactive_at.is_none() && collector.satisfies(&options.collector_filter) {
                let name = export.name(Kind::Collector, names::candidates(&collector.id));
                let attributes = Some(collector.attributes_without_marks()).filter(|attributes| !attributes.is_empty());
                let spec = json!({"id": collector.id, "remoteAttributes": attributes});
                export.push("", Kind::Collector, json!({"name": name, "namespace": target}), spec)?;
            }
        }
    }
    Ok((export.text, 0))
}
