//! Weighs a plan's verdict against the controls and against what has been tried.

use std::{sync::Arc, time::Duration};

use fleet_shared::{conditions, resources::keys};
use tokio::time::Instant;

use super::{
    object::{Mode, PipelineObject},
    plan::{Step, Verdict},
    progress::Progress,
};
use crate::{
    controls::{self, Clearance},
    fleet::{RemotePipeline, snapshot::Listing},
    setback::{Repairs, Setback},
};

/// What is due for one object now.
#[derive(Debug, Default)]
pub(super) struct Due {
    /// What its status should say.
    pub(super) outcome: Option<Result<Arc<RemotePipeline>, Setback>>,
    /// The write that may be made, and whether it repairs drift.
    pub(super) step: Option<(Step, bool)>,
    /// Whether the finalizer may go, and why the pipeline stays if it does.
    pub(super) release: Option<Option<&'static str>>,
    /// When to look again.
    pub(super) again: Option<Instant>,
}

impl Due {
    fn says(setback: Option<Setback>) -> Self {
        Self { outcome: setback.map(Err), ..Self::default() }
    }
}

pub(super) struct Review<'a> {
    pub(super) listing: &'a Listing<RemotePipeline>,
    pub(super) controls: &'a controls::State,
    pub(super) resync: Duration,
}

impl Review<'_> {
    pub(super) fn weigh(&self, object: &PipelineObject, progress: &Progress, verdict: Verdict) -> Due {
        let doomed = self.controls.doomed_since(&object.meta).filter(|_| object.meta.deleted.is_some());
        let clearance = doomed.map(|since| self.controls.clearance(since));
        let failure = || progress.failure.as_ref().map(|(setback, _)| setback.clone());
        let in_doubt = progress.needs_list.is_some_and(|moment| !self.listing.covers(moment));
        match (verdict, clearance) {
            (Verdict::Idle, _) => Due::default(),
            (Verdict::Release(Some(why)), _) => Due { release: Some(Some(why)), ..Due::default() },
            (_, Some(Clearance::Orphan)) => {
                Due { release: Some(Some("its wave of deletions was orphaned")), ..Due::default() }
            }
            // While a call is under way or its outcome is unknown, the listing may be behind it.
            _ if progress.calling => Due::default(),
            (Verdict::Unknown, _) => Due::says(self.list_failure(object)),
            _ if in_doubt => Due::says(
                self.list_failure(object).filter(|_| progress.failure.is_none() || doomed.is_some()).or_else(failure),
            ),
            (Verdict::Release(None), _) => Due { release: Some(None), ..Due::default() },
            (Verdict::Synced(pipeline) | Verdict::Mirror(pipeline), _) => {
                Due { outcome: Some(Ok(pipeline)), ..Due::default() }
            }
            (Verdict::Blocked(setback), _) | (Verdict::Write { .. }, Some(Clearance::Held(setback))) => {
                Due::says(Some(setback))
            }
            (Verdict::Write { .. }, Some(Clearance::Settling)) => Due::default(),
            (Verdict::Write { step, drift }, _) => self.write(object, progress, step, drift),
        }
    }

    /// An object that Fleet is known to have stays Ready while Fleet cannot be listed.
    fn list_failure(&self, object: &PipelineObject) -> Option<Setback> {
        let error = self.listing.error.as_ref()?;
        let settled = conditions::is_ready(&object.status.conditions, object.meta.generation)
            && object.has_only_read() == (object.mode == Mode::ReadOnly);
        match object.mode {
            _ if object.meta.deleted.is_some() => Some(Setback::deletion_failed(error)),
            _ if settled && *object.meta.request == object.status.last_handled_reconcile_at => None,
            Mode::ReadOnly => Some(Setback::failed("ReadOnly", error)),
            _ => Some(Setback::failed("SyncFailed", error)),
        }
    }

    fn write(&self, object: &PipelineObject, progress: &Progress, step: Step, drift: bool) -> Due {
        if let Some(frozen) = self.controls.freeze() {
            return Due::says(Some(frozen));
        }
        if let Some(until) = progress.repairs.paused_until(self.resync).filter(|_| drift) {
            return Due { again: Some(until), ..Due::says(Some(Repairs::contested())) };
        }
        // The finalizer comes first, so that no pipeline can outlive its object unnoticed.
        let step = Some((step, drift)).filter(|_| object.meta.has(keys::PIPELINE_FINALIZER));
        match &progress.failure {
            None => Due { step, ..Due::default() },
            Some((setback, again)) => {
                let is_due = again.is_some_and(|again| again <= Instant::now());
                Due {
                    step: step.filter(|_| is_due),
                    again: again.filter(|_| !is_due),
                    ..Due::says(Some(setback.clone()))
                }
            }
        }
    }
}
