//! Takes news from the cluster into the reconciler, and tells an edit from the echo of our own write.

use fleet_shared::watch::Change;

use super::{
    object::{Mode, PipelineObject},
    progress::Progress,
    reconciler::{KIND, Reconciler},
};

impl Reconciler {
    pub(super) fn take(&mut self, change: Change) {
        match change {
            Change::Warm => self.warm = true,
            Change::Removed(key) => {
                self.outbox.echoed(&key);
                self.objects.remove(&key);
                self.progress.remove(&key);
            }
            Change::Applied(key, stored) => {
                PipelineObject::read(key, &stored).into_iter().for_each(|object| self.apply(object))
            }
        }
    }

    fn apply(&mut self, mut object: PipelineObject) {
        let key = object.meta.key.clone();
        self.outbox.echoed(&key);
        let before = self.objects.remove(&key).filter(|before| before.meta.uid == object.meta.uid);
        let progress = self.progress.entry(key.clone()).or_default();
        let steering = |object: &PipelineObject| {
            (object.meta.generation, object.mode, object.adopts, object.named_id.clone(), object.meta.request.clone())
        };
        match &before {
            None if !self.warm => *progress = Progress::restored(&object),
            Some(before) if steering(before) == steering(&object) => {}
            _ => {
                self.context.tally.changed(KIND);
                progress.edit();
                let asks = *object.meta.request != object.status.last_handled_reconcile_at;
                // What a new object mirrors or adopts may be younger than the last list.
                let names_unlisted = object
                    .named_id
                    .as_ref()
                    .is_some_and(|id| !self.snapshot.subscribe().borrow().items.contains_key(id.as_str()));
                if asks || (names_unlisted && object.last_write.is_none()) {
                    progress.needs_list = progress.needs_list.max(Some(self.snapshot.refresh()));
                }
            }
        }
        if let Some(before) = before.filter(|_| object.mode != Mode::ReadOnly) {
            object.last_write = before.last_write.or(object.last_write);
        }
        self.objects.insert(key, object);
    }
}
