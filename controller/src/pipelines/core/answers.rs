//! Takes in how a call to Fleet has gone.

use super::{Pipelines, View};
use crate::{
    cluster::Notice,
    fleet::{Fault, FleetError, snapshot::LAG},
    interned::Text,
    metrics::Count,
    pipelines::{
        reporting,
        request::{Answered, Call, Request},
    },
    reason::Reason,
    reconcile::{Core, Purpose},
    setback::Setback,
};

impl Pipelines {
    pub(super) fn take_answer(&mut self, done: &Answered, view: &View<'_>) {
        let call = &done.call;
        self.calls.finish(call);
        for meta in [Some(&call.object), call.heir.as_ref()].into_iter().flatten() {
            self.agenda.touch(&meta.key);
            // Its rivals have waited for this answer.
            if let Some(object) = self.objects.get(&meta.key) {
                self.agenda.touch_all(self.index.wanting(&object.wanted.name).cloned());
            }
            let Some(history) = self.histories.get_mut(&meta.key) else { continue };
            if let Some(id) = done.id() {
                history.learn(id, matches!(done.answer, Ok(Some(_))));
            }
            match done.answer.as_ref().map_err(|error| error.fault) {
                _ if call.purpose == Purpose::Read => {}
                Err(Fault::Unknown) => {
                    let settled_at = self.effects.list_at(view.now.instant + LAG);
                    history.attempts.doubt(settled_at);
                    history.unsure_since = Some(settled_at);
                }
                Err(Fault::AlreadyExists) => history.attempts.doubt(self.effects.list_at(view.now.instant)),
                _ => {}
            }
        }
        match (&done.answer, done.id()) {
            (Err(error), _) => self.take_failure(call, error, view),
            (Ok(_), Some(id)) => self.take_success(done, id, view),
            (Ok(found), None) => {
                if let Some(history) = self.histories.get_mut(&call.object.key) {
                    history.take_search(found.as_ref().map(|pipeline| &pipeline.id));
                }
            }
        }
    }

    fn take_success(&mut self, done: &Answered, id: &Text, view: &View<'_>) {
        let call = &done.call;
        let key = &call.object.key;
        self.follow_pipeline(id, view);
        let object = self.objects.get_mut(key).filter(|object| object.meta.uid == call.object.uid);
        let (Some(object), Some(history)) = (object, self.histories.get_mut(key)) else { return };
        match (&call.request, &done.answer) {
            (Request::Get(_), _) => {}
            (Request::Delete(_), _) => {
                history.attempts.forgive();
                tracing::info!(%key, %id, "deleted a pipeline");
            }
            (_, Ok(Some(_))) => {
                let drift = call.purpose == Purpose::Repair;
                history.attempts.forgive();
                if drift {
                    history.attempts.note_repair(view);
                }
                object.last_write = done.last_write().or(object.last_write.take());
                tracing::info!(%key, %id, drift, "wrote a pipeline");
                self.effects.reports.count(Count::Repaired(Self::KIND, drift.into()));
                self.effects.reports.announce(Self::KIND, &call.object, reporting::notice(call, id));
            }
            _ => {}
        }
    }

    fn take_failure(&mut self, call: &Call, error: &FleetError, view: &View<'_>) {
        let sent = &call.object;
        if error.fault == Fault::RateLimited {
            self.effects.reports.announce(Self::KIND, sent, Notice::warning(Reason::RateLimited, &error.message));
        }
        // The refusal of an earlier spec says nothing about the present one.
        let is_current = self.objects.get(&sent.key).is_some_and(|object| object.meta.asks_the_same_as(sent));
        let Some(history) = self.histories.get_mut(&sent.key).filter(|_| is_current) else { return };
        // A 429 is not this object's fault, and the budget has slowed down already.
        if error.fault != Fault::RateLimited {
            history.edited = None;
        }
        let failures = history.attempts.failures() + 1;
        let is_deleting = sent.deleted.is_some() || matches!(call.request, Request::Delete(_));
        let is_refusal = error.fault == Fault::Invalid && !is_deleting && call.purpose != Purpose::Read;
        let (failure, retry_at) = match is_refusal {
            true => (Reason::ValidationError.stalled(format!("the pipeline was refused: {error}")), None),
            false => (Setback::of_call(error, is_deleting), Some(view.retry_at(failures))),
        };
        self.effects.reports.outcome(Self::KIND, Err(&failure));
        history.attempts.fail(failures, Some(failure), retry_at);
    }
}
