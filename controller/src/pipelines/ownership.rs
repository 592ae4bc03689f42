//! Which object each pipeline, and each free name, belongs to. The answer depends only on what is
//! stored in the cluster and in Fleet, so it is the same after a restart.

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{resources::keys, watch::Key};

use super::{
    object::{Mode, PipelineObject},
    plan::{Objects, Options},
};
use crate::fleet::{RemotePipeline, snapshot::Items};

pub(super) struct Ownership<'a> {
    options: &'a Options,
    by_name: HashMap<&'a str, &'a Arc<RemotePipeline>>,
    /// By pipeline ID.
    owners: HashMap<&'a str, &'a Key>,
    owned: HashMap<&'a Key, Vec<&'a Arc<RemotePipeline>>>,
    /// For each name that is free or may be adopted, the object that is first in line.
    first_in_line: HashMap<&'a str, &'a Key>,
}

impl<'a> Ownership<'a> {
    pub(super) fn of(objects: &'a Objects, remote: &'a Items<RemotePipeline>, options: &'a Options) -> Self {
        // A mirror owns nothing. An object that has lost a contest does not reopen it by being older.
        let mut line: Vec<_> = objects.values().filter(|object| object.mode != Mode::ReadOnly).collect();
        line.sort_by_cached_key(|object| {
            (object.stored_reason() == "Conflict", object.last_write.is_none(), object.meta.created)
        });
        let (mut by_stamp, mut by_status) = (HashMap::new(), HashMap::new());
        for object in &line {
            let key = &object.meta.key;
            by_stamp.insert((&*key.namespace, &*key.name), key);
            if !object.has_only_read() {
                by_status.entry(object.status.id.as_str()).or_insert(key);
            }
        }

        let by_name = remote.values().map(|pipeline| (pipeline.name.as_str(), pipeline)).collect();
        let mut ownership =
            Self { options, by_name, owners: HashMap::new(), owned: HashMap::new(), first_in_line: HashMap::new() };
        for pipeline in remote.values() {
            let owner = match pipeline.stamp() {
                Some(stamp) if stamp.cluster == options.cluster_id => by_stamp.get(&(stamp.namespace, stamp.name)),
                Some(_) => None,
                None => by_status.get(&*pipeline.id),
            };
            if let Some(owner) = owner {
                ownership.owners.insert(&pipeline.id, owner);
                ownership.owned.entry(owner).or_default().push(pipeline);
            }
        }
        for object in line.into_iter().filter(|object| object.mode == Mode::Managed && object.meta.deleted.is_none()) {
            let name = object.wanted.name.as_str();
            if ownership.by_name.get(name).is_none_or(|existing| ownership.may_adopt(object, existing).is_ok()) {
                ownership.first_in_line.entry(name).or_insert(&object.meta.key);
            }
        }
        ownership
    }

    /// The pipelines of an object. There are two in the middle of a rename.
    pub(super) fn owned_by(&self, key: &Key) -> &[&'a Arc<RemotePipeline>] {
        self.owned.get(key).map_or(&[], Vec::as_slice)
    }

    /// The pipeline that the object is to write, `None` for a new one, or why it may not.
    pub(super) fn target(&self, object: &PipelineObject) -> Result<Option<&'a Arc<RemotePipeline>>, String> {
        let name = object.wanted.name.as_str();
        let existing = self.by_name.get(name).copied();
        let holder = match existing.and_then(|pipeline| self.owners.get(&*pipeline.id)) {
            Some(owner) => Some(owner),
            None => existing
                .map_or(Ok(()), |pipeline| self.may_adopt(object, pipeline))
                .map(|()| self.first_in_line.get(name))?,
        };
        match holder {
            Some(other) if **other != object.meta.key => {
                Err(format!("the name {name} in Fleet belongs to the Pipeline {other}; choose another with spec.name"))
            }
            _ => Ok(existing),
        }
    }

    fn may_adopt(&self, object: &PipelineObject, pipeline: &RemotePipeline) -> Result<(), String> {
        let RemotePipeline { id, name, .. } = pipeline;
        let invited = object.adopts || object.named_id.as_deref() == Some(id) || self.options.adopt_existing;
        let advice = format!("to take it over, set the annotation {}: adopt", keys::IMPORT_MODE);
        match pipeline.stamp() {
            None if invited => Ok(()),
            None => Err(format!("Fleet has a pipeline {name} (ID {id}) that this object did not make; {advice}")),
            Some(stamp) => {
                let theirs = format!(
                    "the pipeline {name} (ID {id}) belongs to {} in the cluster {}",
                    stamp.key(),
                    stamp.cluster
                );
                // Or two clusters that both say adopt would take it from each other for ever.
                if object.last_write.is_some() {
                    Err(format!("{theirs}; an object adopts only once, so create this one again to take it back"))
                } else if object.adopts
                    || (invited && stamp.cluster == self.options.cluster_id && self.options.sees(stamp.namespace))
                {
                    Ok(())
                } else {
                    Err(format!("{theirs}; {advice}"))
                }
            }
        }
    }
}
