//! A Pipeline object, reduced to what planning needs.

use std::collections::BTreeMap;

use fleet_shared::{
    conditions::{self, READY},
    resources::{DeletionPolicy, ImportMode, LastWrite, PipelineSpec, PipelineStatus, RolloutPhase, SourceType, keys},
    watch::Key,
};

use super::contents::{Outline, is_blank, meaning};
pub use super::{contents::Fingerprint, rollout_config::RolloutConfig};
use crate::{
    cluster::{Document, Meta, Object, Unreadable},
    controls::Approval,
    fleet::{Reads, RemotePipeline, RemoteSource, Role, digest, snapshot::Items},
    interned::Text,
    reason::Reason,
};

/// Contents above this many bytes are not kept in memory. Each write of them then costs a read from the API server.
const LARGE_CONTENTS: usize = 16 << 10;

/// Every Pipeline object.
pub type Objects = BTreeMap<Key, PipelineObject>;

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
    /// Stands in for the contents of `wanted`, if they were too large to keep.
    pub fingerprint: Option<Fingerprint>,
    /// How its changes are to be rolled out, if at all.
    pub rollout: Option<Box<RolloutConfig>>,
    pub(crate) reads: Option<Reads>,
    /// Its `approve-loss` annotation.
    approval: Option<Approval>,
    /// Whether a Mesh has made it, whose edits follow workloads and are never held.
    pub(super) is_of_mesh: bool,
}

impl PipelineObject {
    /// Reads the object `key`.
    pub fn read(key: Key, document: &impl Document) -> Option<Self> {
        let Object { meta, mut annotations, labels, spec, status, .. } =
            match Object::<PipelineSpec, PipelineStatus>::read(key.clone(), document) {
                Ok(object) => object,
                Err(unreadable) => return Self::unreadable(key, &unreadable),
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
        let digest = spec_digest(&wanted);
        Some(Self {
            rollout: spec.rollout.map(|rollout| Box::new(RolloutConfig::new(rollout, &digest, &annotations))),
            reads: Reads::of(&wanted),
            approval: annotations.get(keys::APPROVE_LOSS).and_then(|text| Approval::parse(text)),
            is_of_mesh: labels.contains_key(keys::MESH),
            meta,
            mode,
            adopts: import == Some(ImportMode::Adopt),
            named_id: annotations
                .remove(keys::FLEET_PIPELINE_ID)
                .map(|id| id.trim().to_owned())
                .filter(|id| !id.is_empty()),
            deletion_policy: spec.deletion_policy,
            digest,
            wanted,
            last_write: status.last_write.clone(),
            status,
            fingerprint: None,
        })
    }

    /// It keeps whatever its name and its ID stand for, as far as they can be read.
    fn unreadable(key: Key, object: &Unreadable) -> Option<Self> {
        let text = |part: &str, field: &str| object.0[part][field].as_str().filter(|text| !text.is_empty());
        let name = text("spec", "name").unwrap_or(&key.name).to_owned();
        Some(Self {
            meta: object.meta(key)?,
            mode: Mode::Unreadable,
            adopts: false,
            named_id: None,
            deletion_policy: None,
            wanted: RemotePipeline { name, ..Default::default() },
            digest: String::new(),
            status: PipelineStatus { id: text("status", "id").unwrap_or_default().into(), ..Default::default() },
            last_write: None,
            rollout: None,
            reads: None,
            approval: None,
            is_of_mesh: false,
            fingerprint: None,
        })
    }

    /// The pipelines that it wants Fleet to have outside a rollout. Any other that it owns is a leftover.
    fn wanted_set(&self) -> [(Role, &RemotePipeline); 1] {
        [(Role::Stable, &self.wanted)]
    }

    pub(super) fn wanted_names(&self) -> impl Iterator<Item = &str> {
        self.wanted_set().into_iter().map(|(_, pipeline)| pipeline.name.as_str())
    }

    pub(super) fn wants(&self, name: &str) -> bool {
        self.wanted_names().any(|wanted| wanted == name)
    }

    /// Whether `other` is this object, and differs in nothing that a person steers with.
    pub(super) fn asks_the_same_as(&self, other: &Self) -> bool {
        self.meta.asks_the_same_as(&other.meta)
            && self.mode == other.mode
            && self.adopts == other.adopts
            && self.named_id == other.named_id
            && self.approval == other.approval
    }

    /// Whether someone asks for a list, or what it mirrors or adopts may be younger than the last.
    pub(super) fn needs_a_new_list(&self, listed: &Items<RemotePipeline>) -> bool {
        let names_unlisted = self.named_id.as_deref().is_some_and(|id| !listed.contains_key(id));
        *self.meta.request != self.status.last_handled_reconcile_at || (names_unlisted && self.last_write.is_none())
    }

    /// The digest of what it wants rolled out; empty without `spec.rollout`.
    pub(crate) fn attempt(&self) -> &str {
        self.rollout.as_ref().map_or("", |rollout| &rollout.attempt)
    }

    /// A rollout puts contents in its record, so those stay.
    pub(super) fn set_large_contents_aside(&mut self) {
        let contents = &self.wanted.contents;
        if contents.len() <= LARGE_CONTENTS || self.rollout.is_some() {
            return;
        }
        let has_record = self.last_write.as_ref().is_some_and(|last| last.sent == self.digest);
        let meaning = if has_record { None } else { meaning(self.wanted.language(), contents) };
        let outline = if has_record { Outline::default() } else { Outline::of(self.wanted.language(), contents) };
        self.fingerprint = Some(Fingerprint { text: digest(contents), meaning, outline });
        self.wanted.contents = Text::default();
    }

    /// Whether its contents have nothing but comments.
    pub(super) fn is_blank(&self) -> bool {
        match &self.fingerprint {
            Some(fingerprint) => fingerprint.outline.is_blank,
            None => is_blank(self.wanted.language(), &self.wanted.contents),
        }
    }

    pub(super) fn exports(&self) -> Vec<String> {
        match &self.fingerprint {
            Some(fingerprint) => fingerprint.outline.exports.clone(),
            None => Outline::of(self.wanted.language(), &self.wanted.contents).exports,
        }
    }

    /// Whether a person lets this very spec take the pipeline from `lost` collectors.
    pub(crate) fn approves_loss_of(&self, lost: usize) -> bool {
        self.approval.as_ref().is_some_and(|approval| approval.covers(&self.digest, lost))
    }

    /// Whether we have written the pipeline for it since the last write that is on record.
    pub(super) fn has_unrecorded_write(&self, pipeline: &RemotePipeline) -> bool {
        let recorded = self.last_write.as_ref().map_or(0, |last| last.generation);
        pipeline.provenance().is_some_and(|written| *written.uid == *self.meta.uid && written.generation > recorded)
    }

    /// Notes that Fleet has the present spec as `pipeline`, with or without a write.
    pub(super) fn note_in_sync(&mut self, pipeline: &RemotePipeline) {
        let is_on_record = self.last_write.as_ref().is_some_and(|last| last.sent == self.digest);
        if self.mode == Mode::Managed && (!is_on_record || self.has_unrecorded_write(pipeline)) {
            let stored = pipeline.contents_digest().into();
            self.last_write = Some(LastWrite { sent: self.digest.clone(), stored, generation: self.meta.generation });
        }
    }

    /// What the stored status says, if Fleet has refused this very spec and nobody has asked for another try.
    pub(super) fn stored_refusal(&self) -> Option<&str> {
        let stands = self.status.refused == self.digest
            && self.status.observed_generation == self.meta.generation
            && *self.meta.request == self.status.last_handled_reconcile_at;
        let ready = conditions::find(&self.status.conditions, READY).filter(|_| stands)?;
        Some(&ready.message)
    }

    /// Whether its status says that this very spec was rolled back. Fleet then keeps the stable version while it lives.
    pub(crate) fn is_rolled_back(&self) -> bool {
        let phase = self.status.rollout.as_ref().map(|rollout| rollout.phase);
        matches!(phase, Some(RolloutPhase::RollingBack | RolloutPhase::RolledBack))
            && self.status.observed_generation == self.meta.generation
            && self.meta.deleted.is_none()
    }

    /// The reason of the stored `Ready` condition.
    pub fn stored_reason(&self) -> &str {
        conditions::find(&self.status.conditions, READY).map_or("", |ready| &ready.reason)
    }

    /// Whether `status.id` comes from reading a pipeline and not from writing it.
    pub fn has_only_read(&self) -> bool {
        self.status.read_only || self.stored_reason() == Reason::ReadOnly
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
