//! Has the losses of edits and deletions counted, and keeps the brake told of them.

use std::collections::BTreeMap;

use fleet_shared::{resources::keys::PIPELINE_FINALIZER, watch::Key};
use tokio::time::Instant;

use super::{Pipelines, View};
use crate::{
    controls::{Deletions, Harm, HeldChange, HeldChanges},
    fleet::{Audience, FleetError, RemotePipeline, budget::Turn},
    pipelines::{
        deletion_harm::Doomed, edit_risk::reader_of, loss_scan::LossScan, object::PipelineObject, ownership::Ownership,
        plan, task::Task,
    },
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

        let held = HeldChanges { edits: self.holds.held().len(), on_configmap: Vec::new(), is_complete: true };
        Deletions { pending, ..self.seen_controls.poll_news(held, harm) }
    }

    pub(crate) fn held_changes(&self) -> impl Iterator<Item = &HeldChange> {
        self.holds.held().values()
    }

    /// When it next wants a list of collectors, if at all.
    pub(super) fn next_loss_scan(&self, now: Instant) -> Option<Instant> {
        self.loss_lists.due(now).filter(|_| self.holds.wants_scan() || self.deletion_harm.wants_scan())
    }

    pub(super) fn start_loss_scan(&mut self, turn: Turn, now: Instant) {
        let scan =
            LossScan { edits: self.holds.poll_scan(now), deletions: self.deletion_harm.poll_scan(), was_filled: false };
        self.loss_lists.is_listing = true;
        self.effects.tasks.push(Task::CountLosses(turn, Box::new(scan)));
    }

    pub(super) fn handle_loss_scan(&mut self, scan: Result<Box<LossScan>, FleetError>, view: &View<'_>) {
        let now = view.now.instant;
        let is_believed = self.loss_lists.handle_list(scan.as_ref().map(|scan| scan.was_filled), now);
        let LossScan { edits, deletions, was_filled } = *scan.ok().filter(|_| is_believed).unwrap_or_default();
        let error = &self.loss_lists.error;
        self.agenda.touch_all(self.holds.handle_scan(edits, was_filled, error.clone(), now));
        self.deletion_harm.handle_scan(deletions, error.clone(), view.controls.loss_limit());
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
