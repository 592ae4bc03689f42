//! Writes Pipelines' finalizers, statuses and events, and counts the pipelines that have no object.

use fleet_shared::{
    resources::{LastWrite, keys::PIPELINE_FINALIZER},
    watch::Key,
};
use jiff::Timestamp;

use super::{
    object::Mode,
    plan,
    reconciler::{KIND, Reconciler},
    review::Due,
    status,
};
use crate::{cluster::Write, setback::Next};

impl Reconciler {
    /// Writes the finalizer or the status, and the event that goes with it.
    pub(super) fn report(&mut self, key: &Key, due: Due) {
        let (Some(object), Some(progress)) = (self.objects.get_mut(key), self.progress.get_mut(key)) else { return };
        if let Some(Ok(pipeline)) = &due.outcome {
            progress.succeed();
            if object.mode == Mode::Managed && object.last_write.as_ref().is_none_or(|last| last.sent != object.digest)
            {
                object.last_write =
                    Some(LastWrite { sent: object.digest.clone(), stored: pipeline.contents_digest().into() });
            }
        }
        let meta = &object.meta;
        if !self.outbox.has_room() || !self.outbox.is_fresh(meta) || object.mode == Mode::Unreadable {
            return;
        }
        if let Some(stays) = due.release {
            self.outbox.send(meta, Write::Release(PIPELINE_FINALIZER));
            self.context.tally.outcome(KIND, Ok("Deleted"));
            match stays {
                Some(why) => {
                    self.events.normal(meta, "Orphaned", &format!("the pipeline remains in Fleet, because {why}"))
                }
                None => self.events.normal(meta, "Deleted", "Fleet has no pipeline of this object any more"),
            }
        } else if meta.deleted.is_none() && !meta.has(PIPELINE_FINALIZER) {
            self.outbox.send(meta, Write::Hold(PIPELINE_FINALIZER));
        } else if let Some(outcome) = &due.outcome
            && let Some(write) = Write::status_if_changed(
                &object.status,
                &status::next(object, outcome.as_deref(), &meta.request, Timestamp::now()),
            )
        {
            self.outbox.send(meta, write);
            let reason = if object.mode == Mode::ReadOnly { "ReadOnly" } else { "Synced" };
            self.context.tally.outcome(KIND, outcome.as_ref().map(|_| reason));
            match outcome {
                Ok(pipeline) => {
                    self.context.tally.replaced(KIND, object.status.updated_at.as_ref().map(|time| time.0));
                    self.events.normal(
                        meta,
                        reason,
                        &format!("Fleet has the pipeline {} with the ID {}", pipeline.name, pipeline.id),
                    );
                }
                Err(setback) if setback.next == Next::Edit => {
                    self.events.warning(meta, "ValidationFailed", &setback.message)
                }
                Err(setback) => self.events.warning(meta, setback.reason, &setback.message),
            }
        }
    }

    pub(super) fn count_strays(&self) {
        let listing = self.snapshot.subscribe();
        let listing = listing.borrow();
        let strays =
            if self.warm { plan::strays(&self.objects, &listing.items, &self.context.options) } else { Vec::new() };
        if self.strays.set(strays.len() as i64) != strays.len() as i64 && !strays.is_empty() {
            let names: Vec<_> = strays.iter().take(20).map(|pipeline| &pipeline.name).collect();
            tracing::warn!(
                count = strays.len(),
                ?names,
                "pipelines have this cluster's stamp but no object; they are left alone"
            );
        }
    }
}
