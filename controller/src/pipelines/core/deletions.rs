//! Keeps the brake told of the Pipelines that are being deleted, and of the harm that those would do.

use std::collections::BTreeMap;

use fleet_shared::{resources::keys::PIPELINE_FINALIZER, watch::Key};

use super::{Pipelines, View};
use crate::{
    controls::{Deletions, Harm, HeldChanges},
    fleet::{Audience, RemotePipeline},
    pipelines::{deletion_harm::Doomed, edit_risk::reader_of, object::PipelineObject, ownership::Ownership, plan},
};

impl Pipelines {
    pub(super) fn poll_deletions(&mut self, view: &View<'_>) -> Deletions {
        let has_moved = self.seen_controls.take_move(view.controls);
        if has_moved {
            self.agenda.touch_all(self.objects.keys().chain(self.rollouts.keys()).cloned());
        }
        for namespace in self.seen_controls.take_namespaces(view.controls) {
            self.agenda.touch_all(self.objects.keys().filter(|key| key.namespace == namespace).cloned());
        }
        for key in self.agenda.touched() {
            let deletes = |object: &&PipelineObject| {
                object.meta.has(PIPELINE_FINALIZER) && plan::reason_to_keep(object, view.options).is_none()
            };
            let object = self.objects.get(key).filter(deletes);
            self.deletions.set(key, object.and_then(|object| view.controls.doomed_since(&object.meta)));
        }
        let pending = self.deletions.take_news();
        let harm = self.harm(pending.is_some() || has_moved, view);

        let held = HeldChanges { count: self.holds.held().len(), is_complete: true };
        let held_changes = self.seen_controls.poll_held_changes(held);
        Deletions { pending, layer_removed: false, held_changes, harm: self.seen_controls.poll_harm(harm) }
    }

    fn harm(&mut self, has_news: bool, view: &View<'_>) -> Harm {
        if !view.controls.loss_limit().is_on() {
            return Harm::Small;
        }
        // The verdict has to be there before the first look at a deletion, and it needs the pipelines of a new list.
        let seen_lists = self.seen_lists;
        self.follow_lists(view);
        if has_news || self.seen_lists != seen_lists {
            let doomed = self.doomed(view);
            self.deletion_harm.handle_doomed(doomed, |since| view.controls.is_decided(since), view.now.instant);
        }
        self.deletion_harm.harm()
    }

    fn doomed(&self, view: &View<'_>) -> BTreeMap<Key, Doomed> {
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        let stays = |pipeline: &&RemotePipeline| pipeline.stamp().is_none_or(|stamp| !self.deletions.has(&stamp.key()));
        let mut all = BTreeMap::new();
        for (key, since) in self.deletions.iter().filter(|(_, since)| !view.controls.is_decided(*since)) {
            let Some(object) = self.objects.get(key).filter(|object| !object.is_of_mesh) else { continue };
            let owned = ownership.owned_by(object);
            let running = owned.iter().find(|pipeline| pipeline.enabled && !pipeline.is_temporary());
            let Some(pipeline) = running.filter(|pipeline| ownership.heir(object, pipeline).is_none()) else {
                continue;
            };
            let staying = self.index.pipelines().values().map(|other| &**other).filter(stays);
            let doomed = Doomed {
                since,
                audience: Audience::of(pipeline),
                goes_with_namespace: view.controls.terminating().any(|namespace| *namespace == key.namespace),
                has_readers: reader_of(pipeline, Vec::new, staying).is_some(),
            };
            all.insert(key.clone(), doomed);
        }
        all
    }
}
