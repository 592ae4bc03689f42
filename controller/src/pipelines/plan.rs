//! Decides, for a Pipeline, the next thing to do. It does nothing itself.

use std::sync::Arc;

use fleet_shared::{resources::keys, watch::Key};

pub use super::object::Objects;
use super::{
    compare::differences,
    index::Index,
    object::{Mode, PipelineObject},
    ownership::Ownership,
};
pub use crate::settings::Options;
use crate::{
    fleet::{Provenance, RemotePipeline, Role, snapshot::Items},
    reason::Reason,
    setback::Setback,
};

/// One write to Fleet.
#[derive(Clone, Debug)]
pub enum Step {
    /// Create the pipeline. In a rename, it follows the one given.
    Create(Option<Arc<RemotePipeline>>),
    /// Replace this pipeline, which differs in these fields. With none, only our stamp is missing.
    Update(Arc<RemotePipeline>, Vec<&'static str>),
    /// Delete this pipeline.
    Delete(Arc<RemotePipeline>),
    /// Leave this pipeline as it is, but stamp it for this other object, which waits for its name.
    HandOver(Arc<RemotePipeline>, Key),
}

impl Step {
    /// The pipeline that the step replaces, follows or deletes.
    pub fn basis(&self) -> Option<&Arc<RemotePipeline>> {
        match self {
            Self::Create(basis) => basis.as_ref(),
            Self::Update(basis, _) | Self::Delete(basis) | Self::HandOver(basis, _) => Some(basis),
        }
    }
}

/// What to do about one object.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Nothing at all.
    Idle,
    /// It depends on Fleet, which has not been listed.
    Unknown,
    /// Fleet has it.
    Synced(Arc<RemotePipeline>),
    /// It mirrors this pipeline.
    Mirror(Arc<RemotePipeline>),
    /// It cannot be written.
    Blocked(Setback),
    /// Make this write; `drift` if it undoes someone else's change.
    #[allow(missing_docs, reason = "the variant's comment covers both")]
    Write { step: Step, drift: bool },
    /// Its deletion is complete. The note says why the pipeline stays, if it does.
    Release(Option<&'static str>),
}

/// The verdict for each object, in the objects' order. `remote` is `None` before the first list.
pub fn plan(objects: &Objects, remote: Option<&Items<RemotePipeline>>, options: &Options) -> Vec<Verdict> {
    let index = remote.map(|remote| Index::of(objects, remote));
    let ownership = index.as_ref().map(|index| Ownership { objects, index, options });
    objects.values().map(|object| verdict(object, ownership, options)).collect()
}

/// The verdict for one object. `ownership` is `None` before the first list.
pub(super) fn verdict(object: &PipelineObject, ownership: Option<Ownership<'_>>, options: &Options) -> Verdict {
    match object.mode {
        Mode::Unreadable => Verdict::Idle,
        _ if object.meta.deleted.is_some() => deletion(object, ownership, options),
        Mode::Paused => Verdict::Idle,
        Mode::Misspelt => invalid(format!("{} must be read-only or adopt", keys::IMPORT_MODE)),
        Mode::ReadOnly => mirror(object, ownership),
        Mode::Managed => ownership.map_or(Verdict::Unknown, |ownership| managed(object, ownership)),
    }
}

fn invalid(why: String) -> Verdict {
    Verdict::Blocked(Reason::ValidationError.stalled(why))
}

/// Why deleting the object would leave its pipeline, if it would.
pub fn reason_to_keep(object: &PipelineObject, options: &Options) -> Option<&'static str> {
    match object.mode {
        Mode::Paused => Some("the object was paused"),
        Mode::ReadOnly => Some("the object was read-only"),
        Mode::Misspelt | Mode::Unreadable => Some("the object was not valid"),
        Mode::Managed => options.orphans(object.deletion_policy).then_some("the deletion policy is Orphan"),
    }
}

fn deletion(object: &PipelineObject, ownership: Option<Ownership<'_>>, options: &Options) -> Verdict {
    if !object.meta.has(keys::PIPELINE_FINALIZER) {
        return Verdict::Idle;
    }
    if let Some(why) = reason_to_keep(object, options) {
        return Verdict::Release(Some(why));
    }
    let Some(ownership) = ownership else { return Verdict::Unknown };
    let Some(&pipeline) = ownership.owned_by(object).first() else { return Verdict::Release(None) };
    let step = match ownership.heir(object, pipeline) {
        Some(heir) => Step::HandOver(Arc::clone(pipeline), heir.meta.key.clone()),
        None => Step::Delete(Arc::clone(pipeline)),
    };
    Verdict::Write { step, drift: false }
}

fn mirror(object: &PipelineObject, ownership: Option<Ownership<'_>>) -> Verdict {
    let id = object.named_id.as_deref().unwrap_or(&object.status.id);
    if id.is_empty() {
        return invalid(format!("a read-only Pipeline needs the annotation {}", keys::FLEET_PIPELINE_ID));
    }
    let Some(ownership) = ownership else { return Verdict::Unknown };
    match ownership.index.pipelines().get(id) {
        Some(pipeline) => Verdict::Mirror(Arc::clone(pipeline)),
        None => Verdict::Blocked(Reason::ReadOnly.waiting(format!("Fleet has no pipeline with the ID {id}"))),
    }
}

fn managed(object: &PipelineObject, ownership: Ownership<'_>) -> Verdict {
    let target = match ownership.target(object, &object.wanted.name) {
        Ok(target) => target,
        Err(why) => return Verdict::Blocked(Reason::Conflict.waiting(why)),
    };
    let owned = ownership.owned_by(object);
    let leftover = owned.iter().find(|pipeline| !object.wants(&pipeline.name)).map(|pipeline| Arc::clone(pipeline));
    // A write that status never recorded is our own change, and not someone else's.
    let is_drift = object.was_in_sync() && !owned.iter().any(|pipeline| object.has_unrecorded_write(pipeline));
    let write = |step: Step, change: String| {
        if is_drift && ownership.options.report_drift {
            let why = format!("the pipeline in Fleet {change}, and --drift=report leaves it so");
            return Verdict::Blocked(Reason::Drifted.waiting(why));
        }
        Verdict::Write { step, drift: is_drift }
    };

    // A rename creates before it deletes, so collectors are never without the pipeline.
    let Some(pipeline) = target else { return write(Step::Create(leftover), "was deleted or renamed".into()) };
    let fields = differences(object, pipeline);
    if !fields.is_empty() {
        let change = format!("differs in {}", fields.join(", "));
        return write(Step::Update(Arc::clone(pipeline), fields), change);
    }
    if !pipeline.is_stamped_for(&ownership.options.cluster_id, &object.meta.key) {
        // A stamp that is lost again and again is someone else's doing too.
        return Verdict::Write { step: Step::Update(Arc::clone(pipeline), fields), drift: object.last_write.is_some() };
    }
    match leftover {
        Some(leftover) => Verdict::Write { step: Step::Delete(leftover), drift: false },
        None => Verdict::Synced(Arc::clone(pipeline)),
    }
}

/// What is sent for an object. Whatever others put in the metadata of `basis` is kept.
pub fn outgoing(object: &PipelineObject, basis: Option<&RemotePipeline>, options: &Options) -> RemotePipeline {
    let mut pipeline = object.wanted.clone();
    pipeline.metadata = basis.and_then(|basis| basis.metadata.clone());
    stamp(&mut pipeline, object, object.meta.generation, options);
    // A source of a type that no spec can name would otherwise be lost.
    let unnameable = basis.filter(|basis| basis.known_source().is_none()).and_then(|basis| basis.source.clone());
    pipeline.source = pipeline.source.or(unnameable.filter(|source| !source.kind.is_empty()));
    pipeline
}

/// What is sent to hand a pipeline over from `leaving` to `heir`.
pub(crate) fn handed_over(
    basis: &RemotePipeline,
    leaving: &PipelineObject,
    heir: &PipelineObject,
    options: &Options,
) -> RemotePipeline {
    let mut pipeline = basis.clone();
    // Fleet can leave the type out of an answer, and takes a pipeline without one for Alloy's.
    pipeline.config_type = pipeline.config_type.or(leaving.wanted.config_type.clone());
    stamp(&mut pipeline, heir, 0, options);
    pipeline
}

fn stamp(pipeline: &mut RemotePipeline, owner: &PipelineObject, generation: i64, options: &Options) {
    let name = pipeline.name.clone();
    let provenance = Provenance { uid: &owner.meta.uid, generation, pipeline: &name, role: Role::Stable };
    pipeline.set_full_stamp(&options.cluster_id, &owner.meta.key, provenance);
}

/// The pipelines that carry this cluster's stamp but have no object. They are never swept.
pub fn strays<'a>(objects: &Objects, remote: &'a Items<RemotePipeline>, options: &Options) -> Vec<&'a RemotePipeline> {
    let index = Index::of(objects, remote);
    let ownership = Ownership { objects, index: &index, options };
    remote.values().map(Arc::as_ref).filter(|pipeline| ownership.is_stray(pipeline)).collect()
}
