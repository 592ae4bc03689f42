//! Decides, for every Pipeline, the next thing to do. It does nothing itself.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    resources::{DeletionPolicy, keys},
    watch::Key,
};

use super::{
    compare::differences,
    object::{Mode, PipelineObject},
    ownership::Ownership,
};
use crate::{
    fleet::{RemotePipeline, snapshot::Items},
    setback::Setback,
};

/// Every Pipeline object.
pub type Objects = BTreeMap<Key, PipelineObject>;

/// The settings that planning depends on.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// This cluster's name in stamps.
    pub cluster_id: String,
    /// Whether any object may take over a namesake.
    pub adopt_existing: bool,
    /// The policy of objects that set none.
    pub deletion_policy: DeletionPolicy,
    /// Whether drift is only reported.
    pub report_drift: bool,
    /// The watched namespaces; none means all.
    pub namespaces: Vec<String>,
}

impl Options {
    /// Whether we would know of an object in this namespace.
    pub fn sees(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }
}

/// One write to Fleet.
#[derive(Clone, Debug)]
pub enum Step {
    /// Create the pipeline. In a rename, it follows the one given.
    Create(Option<Arc<RemotePipeline>>),
    /// Replace this pipeline, which differs in these fields. With none, only our stamp is missing.
    Update(Arc<RemotePipeline>, Vec<&'static str>),
    /// Delete this pipeline.
    Delete(Arc<RemotePipeline>),
}

impl Step {
    /// The pipeline that the step replaces, follows or deletes.
    pub fn basis(&self) -> Option<&Arc<RemotePipeline>> {
        match self {
            Self::Create(basis) => basis.as_ref(),
            Self::Update(basis, _) | Self::Delete(basis) => Some(basis),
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
    let ownership = remote.map(|remote| Ownership::of(objects, remote, options));
    let verdict = |object: &PipelineObject| match (object.meta.deleted, object.mode, remote.zip(ownership.as_ref())) {
        (_, Mode::Unreadable, _) | (None, Mode::Paused, _) => Verdict::Idle,
        (Some(_), ..) => deletion(object, ownership.as_ref(), options),
        (_, Mode::Misspelt, _) => Verdict::Blocked(Setback::stalled(
            "ValidationError",
            format!("{} must be read-only or adopt", keys::IMPORT_MODE),
        )),
        (_, Mode::ReadOnly, _) => mirror(object, remote),
        (_, Mode::Managed, None) => Verdict::Unknown,
        (_, Mode::Managed, Some((_, ownership))) => managed(object, ownership, options),
    };
    objects.values().map(verdict).collect()
}

/// Why deleting the object would leave its pipeline, if it would.
pub fn reason_to_keep(object: &PipelineObject, options: &Options) -> Option<&'static str> {
    match object.mode {
        Mode::Paused => Some("the object was paused"),
        Mode::ReadOnly => Some("the object was read-only"),
        Mode::Misspelt | Mode::Unreadable => Some("the object was not valid"),
        Mode::Managed => (object.deletion_policy.unwrap_or(options.deletion_policy) == DeletionPolicy::Orphan)
            .then_some("the deletion policy is Orphan"),
    }
}

fn deletion(object: &PipelineObject, ownership: Option<&Ownership<'_>>, options: &Options) -> Verdict {
    match (reason_to_keep(object, options), ownership) {
        _ if !object.meta.has(keys::PIPELINE_FINALIZER) => Verdict::Idle,
        (Some(why), _) => Verdict::Release(Some(why)),
        (None, None) => Verdict::Unknown,
        (None, Some(ownership)) => match ownership.owned_by(&object.meta.key).first() {
            Some(pipeline) => Verdict::Write { step: Step::Delete(Arc::clone(pipeline)), drift: false },
            None => Verdict::Release(None),
        },
    }
}

fn mirror(object: &PipelineObject, remote: Option<&Items<RemotePipeline>>) -> Verdict {
    let id = object.named_id.as_deref().unwrap_or(&object.status.id);
    match remote.map(|remote| remote.get(id)) {
        _ if id.is_empty() => Verdict::Blocked(Setback::stalled(
            "ValidationError",
            format!("a read-only Pipeline needs the annotation {}", keys::FLEET_PIPELINE_ID),
        )),
        None => Verdict::Unknown,
        Some(Some(pipeline)) => Verdict::Mirror(Arc::clone(pipeline)),
        Some(None) => Verdict::Blocked(Setback::waiting("ReadOnly", format!("Fleet has no pipeline with the ID {id}"))),
    }
}

fn managed(object: &PipelineObject, ownership: &Ownership<'_>, options: &Options) -> Verdict {
    let target = match ownership.target(object) {
        Ok(target) => target,
        Err(why) => return Verdict::Blocked(Setback::waiting("Conflict", why)),
    };
    let leftover = ownership
        .owned_by(&object.meta.key)
        .iter()
        .find(|pipeline| pipeline.name != object.wanted.name)
        .copied()
        .cloned();
    // A rename creates before it deletes, so collectors are never without the pipeline.
    let (step, change) = match target {
        None => (Step::Create(leftover), "was deleted or renamed".to_owned()),
        Some(pipeline) => {
            let fields = differences(object, pipeline);
            let stamped = pipeline
                .stamp()
                .is_some_and(|stamp| stamp.cluster == options.cluster_id && stamp.key() == object.meta.key);
            match leftover {
                _ if !fields.is_empty() => {
                    (Step::Update(Arc::clone(pipeline), fields.clone()), format!("differs in {}", fields.join(", ")))
                }
                // A stamp that is lost again and again is someone else's doing too.
                _ if !stamped => {
                    return Verdict::Write {
                        step: Step::Update(Arc::clone(pipeline), fields),
                        drift: object.last_write.is_some(),
                    };
                }
                Some(old) => return Verdict::Write { step: Step::Delete(old), drift: false },
                None => return Verdict::Synced(Arc::clone(pipeline)),
            }
        }
    };
    match object.was_in_sync() {
        true if options.report_drift => Verdict::Blocked(Setback::waiting(
            "Drifted",
            format!("the pipeline in Fleet {change}, and --drift=report leaves it so"),
        )),
        drift => Verdict::Write { step, drift },
    }
}

/// What is sent for an object. Whatever others put in the metadata of `basis` is kept.
pub fn outgoing(object: &PipelineObject, basis: Option<&RemotePipeline>, options: &Options) -> RemotePipeline {
    let mut pipeline =
        RemotePipeline { metadata: basis.and_then(|basis| basis.metadata.clone()), ..object.wanted.clone() };
    pipeline.set_stamp(&options.cluster_id, &object.meta.key);
    // A source of a type that no spec can name would otherwise be lost.
    let unnameable = basis.filter(|basis| basis.known_source().is_none()).and_then(|basis| basis.source.clone());
    pipeline.source = pipeline.source.or(unnameable.filter(|source| !source.kind.is_empty()));
    pipeline
}

/// The pipelines that carry this cluster's stamp but have no object. They are never swept.
pub fn strays<'a>(objects: &Objects, remote: &'a Items<RemotePipeline>, options: &Options) -> Vec<&'a RemotePipeline> {
    let is_stray = |pipeline: &&RemotePipeline| {
        pipeline.stamp().is_some_and(|stamp| {
            stamp.cluster == options.cluster_id && options.sees(stamp.namespace) && !objects.contains_key(&stamp.key())
        })
    };
    remote.values().map(Arc::as_ref).filter(is_stray).collect()
}
