//! Whether a Pipeline needs a rollout before anything else is written for it.

use std::sync::Arc;

use super::{
    compare::{call_for_rollout, differences},
    object::PipelineObject,
    ownership::Ownership,
    plan::Step,
    rollout::Start,
};

/// What takes the place of a step that would change what collectors run.
pub(super) enum Instead {
    Start(Start),
    /// A rollout needs one pipeline, with the object's stamp. This write comes first.
    Prepare(Step),
}

pub(super) fn instead_of(step: &Step, object: &PipelineObject, ownership: Ownership<'_>) -> Option<Instead> {
    object.rollout.as_ref()?;
    let basis = match step {
        Step::Create(None) => return Some(Instead::Start(Start::Change(None))),
        Step::Create(Some(basis)) | Step::Update(basis, _) => basis,
        Step::Delete(_) | Step::HandOver(..) => return None,
    };
    if !call_for_rollout(&differences(object, basis)) {
        return None;
    }
    let key = &object.meta.key;
    let leftover = ownership.owned_by(object).into_iter().find(|owned| owned.id != basis.id);
    Some(match leftover {
        _ if !basis.is_stamped_for(&ownership.options.cluster_id, key) => {
            Instead::Prepare(Step::HandOver(Arc::clone(basis), key.clone()))
        }
        Some(leftover) => Instead::Prepare(Step::Delete(Arc::clone(leftover))),
        None => Instead::Start(Start::Change(Some(Arc::clone(basis)))),
    })
}

/// What Fleet has of a rollout of this object. Writing over it in the usual way could give a collector both versions.
pub(super) fn remains(object: &PipelineObject, ownership: Ownership<'_>) -> Option<Start> {
    let mut own = ownership.index.marked(object);
    own.retain(|(_, pipeline)| ownership.holder(pipeline).is_some_and(|holder| holder.meta.key == object.meta.key));
    if let Some((mark, stable)) = own.iter().find(|(_, pipeline)| !pipeline.is_canary()) {
        return Some(Start::Remains(mark.clone(), Some(Arc::clone(stable))));
    }
    let (mark, _) = own.first()?;
    let canary_name = mark.canary_name(&object.wanted.name);
    own.iter().any(|(_, canary)| canary.name == canary_name).then(|| Start::Remains(mark.clone(), None))
}
