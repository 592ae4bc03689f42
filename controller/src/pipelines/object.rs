//! A Pipeline object, reduced to what planning needs.

use fleet_shared::{
    conditions::{self, READY},
    resources::{DeletionPolicy, ImportMode, LastWrite, PipelineSpec, PipelineStatus, SourceType, keys},
    watch::Key,
};

use crate::{
    cluster::{Document, Meta, Object},
    fleet::{RemotePipeline, RemoteSource, digest},
    interned::Text,
};

/// What an object does about its pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It writes the pipeline.
    Managed,
    /// It only reports on it.
    ReadOnly,
    /// It does nothing, but keeps what it owns.
    Paused,
    /// Its `import-mode` is not known, so it must not write.
    Misspelt,
    /// It cannot be read. It keeps what it owns.
    Unreadable,
}

/// A Pipeline object.
#[derive(Clone, Debug)]
pub struct PipelineObject {
    /// Its identity.
    pub meta: Meta,
    /// What it does.
    pub mode: Mode,
    /// Whether it has `import-mode: adopt`.
    pub adopts: bool,
    /// Its `fleet-pipeline-id` annotation.
    pub named_id: Option<String>,
    /// Its own deletion policy.
    pub deletion_policy: Option<DeletionPolicy>,
    /// The pipeline that it asks for, without ID or metadata.
    pub wanted: RemotePipeline,
    /// The digest of `wanted`.
    pub digest: String,
    /// The status in the cluster.
    pub status: PipelineStatus,
    /// Our last write, which may be newer than the status.
    pub last_write: Option<LastWrite>,
}

impl PipelineObject {
    /// Reads the object `key`.
    pub fn read(key: Key, document: &impl Document) -> Option<Self> {
        let Object { meta, mut annotations, spec, status, .. } =
            match Object::<PipelineSpec, PipelineStatus>::read(key.clone(), document) {
                Ok(object) => object,
                Err(unreadable) => {
                    let status = PipelineStatus {
                        id: unreadable.0["status"]["id"].as_str().unwrap_or_default().into(),
                        ..Default::default()
                    };
                    let (meta, mode, wanted) = (unreadable.meta(key)?, Mode::Unreadable, RemotePipeline::default());
                    return Some(Self {
                        meta,
                        mode,
                        adopts: false,
                        named_id: None,
                        deletion_policy: None,
                        wanted,
                        digest: String::new(),
                        status,
                        last_write: None,
                    });
                }
            };
        let import = ImportMode::parse(annotations.get(keys::IMPORT_MODE).map(String::as_str));
        let mode = match import {
            _ if spec.paused => Mode::Paused,
            _ if spec.source.as_ref().is_some_and(|source| source.kind == Some(SourceType::Grafana)) => Mode::ReadOnly,
            Some(ImportMode::ReadOnly) => Mode::ReadOnly,
            Some(ImportMode::Own | ImportMode::Adopt) => Mode::Managed,
            None => Mode::Misspelt,
        };
        let wanted = RemotePipeline {
            name: if spec.name.is_empty() { key.name.to_string() } else { spec.name },
            contents: Text::from(spec.contents.as_str()),
            matchers: spec.matchers,
            enabled: spec.enabled,
            config_type: Some(RemotePipeline::config_type_of(spec.config_type).into()),
            source: spec.source.as_ref().and_then(RemoteSource::of),
            ..Default::default()
        };
        Some(Self {
            meta,
            mode,
            adopts: import == Some(ImportMode::Adopt),
            named_id: annotations
                .remove(keys::FLEET_PIPELINE_ID)
                .map(|id| id.trim().to_owned())
                .filter(|id| !id.is_empty()),
            deletion_policy: spec.deletion_policy,
            digest: spec_digest(&wanted),
            wanted,
            last_write: status.last_write.clone(),
            status,
        })
    }

    /// The reason of the stored `Ready` condition.
    pub fn stored_reason(&self) -> &str {
        conditions::find(&self.status.conditions, READY).map_or("", |ready| &ready.reason)
    }

    /// Whether `status.id` comes from reading a pipeline and not from writing it.
    pub fn has_only_read(&self) -> bool {
        self.status.read_only || self.stored_reason() == "ReadOnly"
    }

    /// Whether Fleet was known to have the present spec. If it differs now, that is drift.
    pub fn was_in_sync(&self) -> bool {
        match &self.last_write {
            Some(last) => last.sent == self.digest,
            None => !self.has_only_read() && conditions::is_ready(&self.status.conditions, self.meta.generation),
        }
    }
}

/// Stored in status, so its input must stay the same in every release.
fn spec_digest(wanted: &RemotePipeline) -> String {
    let source = wanted.source.as_ref().map(|source| [&source.kind, &source.namespace]);
    digest(
        &serde_json::json!([wanted.name, wanted.contents, wanted.matchers, wanted.enabled, wanted.config_type, source])
            .to_string(),
    )
}
