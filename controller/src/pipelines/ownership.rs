//! Which object each pipeline, and each free name, belongs to. The answer depends only on what is
//! stored in the cluster and in Fleet, so it is the same after a restart.

use std::sync::Arc;

use fleet_shared::{resources::keys, watch::Key};
use jiff::Timestamp;

use super::{
    index::Index,
    object::{Mode, Objects, PipelineObject},
};
use crate::{fleet::RemotePipeline, reason::Reason, settings::Options};

#[derive(Clone, Copy)]
pub(super) struct Ownership<'a> {
    pub(super) objects: &'a Objects,
    pub(super) index: &'a Index,
    pub(super) options: &'a Options,
}

/// Of several objects, the least by this comes first. One that has lost a contest does not reopen it by being older.
fn place_in_line(object: &PipelineObject) -> (bool, bool, Timestamp, &Key) {
    (object.stored_reason() == Reason::Conflict, object.last_write.is_none(), object.meta.created, &object.meta.key)
}

/// Whether the object's stored status says that it has written this pipeline.
fn has_recorded(object: &PipelineObject, pipeline: &RemotePipeline) -> bool {
    !object.has_only_read() && object.status.id == *pipeline.id
}

/// Whether the object that a pipeline's stamp names has made it, adopted it or been handed it.
fn has_proof(object: &PipelineObject, pipeline: &RemotePipeline) -> bool {
    let is_in_stamp = match pipeline.provenance() {
        Some(provenance) => *provenance.uid == *object.meta.uid,
        // A stamp of the first form cannot tell objects of one name apart, so the pipeline's name has to.
        None => object.wants(&pipeline.name),
    };
    is_in_stamp || has_recorded(object, pipeline)
}

impl<'a> Ownership<'a> {
    /// A mirror owns nothing.
    fn writer(&self, key: &Key) -> Option<&'a PipelineObject> {
        self.objects.get(key).filter(|object| object.mode != Mode::ReadOnly)
    }

    /// The object that may write the pipeline. A new object of its stamp's name may, if it wants that very pipeline.
    pub(super) fn holder(&self, pipeline: &RemotePipeline) -> Option<&'a PipelineObject> {
        if pipeline.stamp().is_some_and(|stamp| stamp.cluster != self.options.cluster_id) {
            return None;
        }
        match pipeline.original_stamp() {
            Some(stamp) => {
                self.writer(&stamp.key()).filter(|object| has_proof(object, pipeline) || object.wants(&pipeline.name))
            }
            None => {
                let knowing = self.index.knowing(&pipeline.id).filter_map(|key| self.writer(key));
                knowing.filter(|object| has_recorded(object, pipeline)).min_by_key(|object| place_in_line(object))
            }
        }
    }

    /// The pipelines that an object may delete. There are two in the middle of a rename.
    pub(super) fn owned_by(&self, object: &PipelineObject) -> Vec<&'a Arc<RemotePipeline>> {
        let mut pipelines = self.index.candidates(object);
        pipelines.retain(|pipeline| self.holder(pipeline).is_some_and(|holder| holder.meta.key == object.meta.key));
        pipelines.retain(|pipeline| has_proof(object, pipeline));
        pipelines
    }

    /// The live objects that want a name.
    fn waiting_for(&self, name: &str) -> impl Iterator<Item = &'a PipelineObject> + use<'a> {
        let objects = self.objects;
        let wanting = self.index.wanting(name).filter_map(|key| objects.get(key));
        wanting.filter(|object| object.mode == Mode::Managed && object.meta.deleted.is_none())
    }

    /// The object that gets a pipeline when its owner `leaving` is deleted.
    pub(super) fn heir(&self, leaving: &PipelineObject, pipeline: &RemotePipeline) -> Option<&'a PipelineObject> {
        let waiting = self.waiting_for(&pipeline.name);
        let neighbours = waiting.filter(|object| object.meta.key.namespace == leaving.meta.key.namespace);
        neighbours.min_by_key(|object| place_in_line(object))
    }

    /// The pipeline that the object is to write under `name`, `None` for a new one, or why it may not.
    pub(super) fn target(
        &self,
        object: &PipelineObject,
        name: &str,
    ) -> Result<Option<&'a Arc<RemotePipeline>>, String> {
        let existing = self.index.named(name);
        let mut holder = existing.and_then(|pipeline| self.holder(pipeline));
        if holder.is_none() {
            let may_take =
                |object: &PipelineObject| existing.map_or(Ok(()), |pipeline| self.may_adopt(object, pipeline));
            may_take(object)?;
            let entitled = self.waiting_for(name).filter(|object| may_take(object).is_ok());
            holder = entitled.min_by_key(|object| place_in_line(object));
        }
        match holder.map(|holder| &holder.meta.key) {
            Some(other) if *other != object.meta.key => {
                Err(format!("the name {name} in Fleet belongs to the Pipeline {other}; choose another with spec.name"))
            }
            _ => Ok(existing),
        }
    }

    fn may_adopt(&self, object: &PipelineObject, pipeline: &RemotePipeline) -> Result<(), String> {
        let RemotePipeline { id, name, .. } = pipeline;
        let is_invited = object.adopts || object.named_id.as_deref() == Some(id) || self.options.adopt_existing;
        let advice = format!("to take it over, set the annotation {}: adopt", keys::IMPORT_MODE);
        let foreign = pipeline.stamp().filter(|stamp| stamp.cluster != self.options.cluster_id);
        let Some(stamp) = foreign.or(pipeline.original_stamp()) else {
            if is_invited {
                return Ok(());
            }
            return Err(format!("Fleet has a pipeline {name} (ID {id}) that this object did not make; {advice}"));
        };
        let theirs =
            format!("the pipeline {name} (ID {id}) belongs to {} in the cluster {}", stamp.key(), stamp.cluster);
        // Or two clusters that both say adopt would take it from each other for ever.
        if object.last_write.is_some() {
            return Err(format!("{theirs}; an object adopts only once, so create this one again to take it back"));
        }
        let is_abandoned_here = foreign.is_none() && self.options.sees(stamp.namespace);
        if object.adopts || (is_invited && is_abandoned_here) { Ok(()) } else { Err(format!("{theirs}; {advice}")) }
    }

    /// Whether the pipeline has this cluster's stamp, and yet no object.
    pub(super) fn is_stray(&self, pipeline: &RemotePipeline) -> bool {
        let Some(stamp) = pipeline.stamp() else { return false };
        let is_mirrored = self.objects.get(&stamp.key()).is_some_and(|object| object.mode == Mode::ReadOnly);
        stamp.cluster == self.options.cluster_id
            && self.options.sees(stamp.namespace)
            && !is_mirrored
            && self.holder(pipeline).is_none()
    }
}
