//! `fleet-controller export`: what Fleet holds, as manifests.

mod folder;
mod yaml;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use fleet_shared::{
    manifests,
    resources::{API_VERSION, Kind, SourceType, keys},
};
use serde_json::{Value, json};

use self::{folder::Folder, yaml::yaml};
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

/// The manifests so far.
#[derive(Default)]
struct Export {
    text: String,
    names: HashSet<(Kind, String)>,
    /// With one, contents go into files of their own.
    folder: Option<Folder>,
    /// Names without a hash, by the name in Fleet, where no two would be the same.
    plain_names: HashMap<(Kind, String), String>,
}

impl Export {
    /// Standard output keeps the names that it has always had, which are those of a discovery too.
    fn offer_plain_names<'a>(&mut self, kind: Kind, labels: impl Iterator<Item = &'a str>) {
        let mut by_name = HashMap::<String, Vec<&str>>::new();
        for label in labels.filter(|_| self.folder.is_some()) {
            by_name.entry(names::plain(label)).or_default().push(label);
        }
        for (name, labels) in by_name {
            if let [only] = labels[..] {
                self.plain_names.insert((kind, only.into()), name);
            }
        }
    }

    /// The best name for what Fleet calls `label` that no earlier manifest of this kind has.
    fn name(&mut self, kind: Kind, known: Option<&str>, label: &str) -> String {
        let plain = self.plain_names.remove(&(kind, label.into()));
        let mut wishes = known.map(String::from).into_iter().chain(plain).chain(names::candidates(label));
        wishes.find(|name| self.names.insert((kind, name.clone()))).unwrap_or_default()
    }

    fn push(&mut self, comment: &str, kind: Kind, metadata: Value, spec: Value) -> Result<()> {
        let manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        self.text.extend(["---\n", comment, &yaml(&manifest)?]);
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
        let name = self.name(Kind::Pipeline, known.map(|stamp| stamp.name), &pipeline.name);
        let mode = if is_grafanas(pipeline) { "read-only" } else { "adopt" };
        let metadata = json!({
            "name": name,
            "namespace": target.or(known.map(|stamp| stamp.namespace)),
            "annotations": {keys::IMPORT_MODE: mode, keys::FLEET_PIPELINE_ID: pipeline.id},
        });
        let mut spec = json!(spec_of(pipeline));
        spec["paused"].take();
        if let Some(folder) = &mut self.folder {
            spec["contents"] = folder.add(&name, pipeline).into();
        }
        let comment = stamp.map(|stamp| {
            let owner = format!("{} in the cluster {}", stamp.key(), stamp.cluster);
            format!("# Belongs to {}. Applied in another cluster, this takes it over.\n", owner.escape_default())
        });
        let mut comment = comment.unwrap_or_default();
        if pipeline.known_source().is_some_and(|source| source.kind == Some(SourceType::Terraform)) {
            comment += "# Managed by Terraform. Take it out of Terraform's state before you apply this, or the two will fight.\n";
        }
        self.push(&comment, Kind::Pipeline, metadata, spec)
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
    let target = options.target_namespace.as_deref();
    let mut export =
        Export { folder: options.output_dir.as_deref().map(Folder::new).transpose()?, ..Export::default() };
    ensure!(target.is_none_or(manifests::is_namespace_name), "--target-namespace is not a valid namespace name");
    for matcher in &options.filter {
        ensure!(FIELDS.contains(&matcher.name()), "--filter knows {}, but not {}", FIELDS.join(", "), matcher.name());
    }

    let mut pipelines: Vec<_> = list::<RemotePipeline>(fleet).await?.into_values().collect();
    pipelines.retain(|pipeline| !pipeline.is_temporary());
    pipelines.retain(|pipeline| options.filter.iter().all(|test| test.accepts(&field(pipeline, test.name()))));
    pipelines.sort_by(|a, b| a.name.cmp(&b.name));
    export.offer_plain_names(Kind::Pipeline, pipelines.iter().map(|pipeline| pipeline.name.as_str()));
    pipelines.iter().try_for_each(|pipeline| export.pipeline(pipeline, target))?;

    if options.collectors || !options.collector_filter.is_empty() {
        let collectors = list::<RemoteCollector>(fleet).await?;
        export.offer_plain_names(Kind::Collector, collectors.keys().map(|id| &**id));
        for collector in collectors.values() {
            if collector.marked_inactive_at.is_none() && collector.satisfies(&options.collector_filter) {
                let name = export.name(Kind::Collector, None, &collector.id);
                let attributes = Some(collector.attributes_without_marks()).filter(|attributes| !attributes.is_empty());
                let spec = json!({"id": collector.id, "remoteAttributes": attributes});
                export.push("", Kind::Collector, json!({"name": name, "namespace": target}), spec)?;
            }
        }
    }
    match export.folder {
        Some(folder) => Ok((folder.write(&export.text)?, 0)),
        None => Ok((export.text, 0)),
    }
}
