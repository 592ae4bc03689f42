//! Whether a Pipeline needs a rollout before anything else is written for it.

use std::sync::Arc;

use super::{
    canary::{Start, has_remains},
    compare::{call_for_rollout, differences},
    object::PipelineObject,
    ownership::Ownership,
    plan::Step,
};
use crate::fleet::RemotePipeline;

/// What takes the place of a step that would change what collectors run.
pub(super) enum Instead {
    Start(Start),
    /// A rollout needs one pipeline, with the object's stamp. This write comes first.
    Prepare(Step),
}

pub(super) fn instead_of(step: &Step, object: &PipelineObject, ownership: Ownership<'_>) -> Option<Instead> {
    let key = &object.meta.key;
    let is_ours = |basis: &RemotePipeline| basis.is_stamped_for(&ownership.options.cluster_id, key);
    // What a lost cluster's rollout has left is cleared away in order, once the pipeline has our stamp.
    if let Step::Update(basis, _) = step
        && !is_ours(basis)
        && has_remains(basis, ownership.index)
    {
        return Some(Instead::Prepare(Step::HandOver(Arc::clone(basis), key.clone())));
    }
    object.rollout.as_ref()?;
    let basis = match step {
        Step::Create(None) => return Some(Instead::Start(Start::Change(None))),
        Step::Create(Some(basis)) | Step::Update(basis, _) => basis,
        Step::Delete(_) | Step::HandOver(..) => return None,
    };
    if !call_for_rollout(&differences(object, basis)) {
        return None;
    }
    let leftover = ownership.owned_by(object).into_iter().find(|owned| owned.id != basis.id);
    Some(match leftover {
        _ if !is_ours(basis) => Instead::Prepare(Step::HandOver(Arc::clone(basis), key.clone())),
        Some(leftover) => Instead::Prepare(Step::Delete(Arc::clone(leftover))),
        None => Instead::Start(Start::Change(Some(Arc::clone(basis)))),
    })
}
