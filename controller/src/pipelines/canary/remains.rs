//! Finds what Fleet has of a rollout whose record is lost, with its cluster or without.

use std::sync::Arc;

use super::{
    method::Method,
    record::{Remains, Start},
};
use crate::{
    fleet::{Mark, RemotePipeline, Role, companion_prefix},
    pipelines::{index::Index, object::PipelineObject, ownership::Ownership},
};

/// The trials and canary pipelines beside the pipeline `name`, each with its mark.
fn companions<'a>(name: &str, index: &'a Index) -> Vec<(Mark, &'a Arc<RemotePipeline>)> {
    let mut found = Vec::new();
    for role in [Role::Trial, Role::Canary] {
        for pipeline in index.named_like(&companion_prefix(name, role)) {
            let mark = pipeline.mark().filter(|mark| pipeline.name == mark.companion_name(name, role));
            found.extend(mark.map(|mark| (mark, pipeline)));
        }
    }
    found
}

/// Whether some rollout has left its traces on a pipeline, or beside it.
pub(in crate::pipelines) fn has_remains(pipeline: &RemotePipeline, index: &Index) -> bool {
    pipeline.mark().is_some() || !companions(&pipeline.name, index).is_empty()
}

/// The rollouts that have left traces on the object's pipeline `name`, or beside it.
pub(super) fn on(name: &str, object: &PipelineObject, ownership: Ownership<'_>) -> Vec<Remains> {
    let is_its = |holder: &PipelineObject| holder.meta.key == object.meta.key;
    let own = ownership.index.named(name).filter(|own| ownership.holder(own).is_some_and(is_its));
    let has_taken_over = own.is_some_and(|own| own.is_stamped_for(&ownership.options.cluster_id, &object.meta.key));
    let mut found = Vec::new();
    for (mark, companion) in companions(name, ownership.index) {
        // Whoever has taken a pipeline over from a lost cluster has to clear away what stands beside it.
        if ownership.holder(companion).map_or(has_taken_over, is_its) {
            let is_canary = companion.name == mark.companion_name(name, Role::Canary);
            found.push(Remains { mark, method: if is_canary { Method::SecondName } else { Method::Switch } });
        }
    }
    if let Some((own, mark)) = own.and_then(|own| Some((own, own.mark()?))) {
        // A list may have hidden the canary pipeline that goes with an exclusion.
        let has_exclusion = !own.is_temporary() && own.matchers.iter().any(|matcher| matcher.contains(&**mark.key()));
        found.push(Remains { mark, method: if has_exclusion { Method::SecondName } else { Method::Switch } });
    }
    // A spec may name a mark itself, if it was copied out of Fleet.
    let in_spec = found.first().and_then(|_| object.wanted.mark());
    found.retain(|remains| Some(&remains.mark) != in_spec.as_ref());
    found
}

/// What has to be cleared away for an object. Writing over it in the usual way could give a collector both versions.
pub(in crate::pipelines) fn remains(object: &PipelineObject, ownership: Ownership<'_>) -> Option<Start> {
    let owned = ownership.owned_by(object);
    let mut stable = owned.iter().filter(|pipeline| !pipeline.is_temporary());
    let beside_stable = stable.find_map(|stable| {
        let remains = on(&stable.name, object, ownership).into_iter().next()?;
        Some(Start::Remains(remains, Some(Arc::clone(stable))))
    });
    beside_stable.or_else(|| Some(Start::Remains(on(&object.wanted.name, object, ownership).into_iter().next()?, None)))
}
