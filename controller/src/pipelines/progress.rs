//! What the reconciler remembers of each object between plans: calls, failures and requests.

use std::time::Duration;

use fleet_shared::conditions::{self, STALLED};
use tokio::time::Instant;

use super::object::PipelineObject;
use crate::{
    fleet::{Fault, FleetError},
    setback::{Repairs, Setback, backoff},
};

const REFUSED: &str = "the pipeline was refused: ";

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// When the object was last edited while we watched. The latest edit is served first.
    pub(super) edited: Option<Instant>,
    pub(super) attempted: Option<Instant>,
    pub(super) calling: bool,
    /// Nothing is decided until a list covers this moment.
    pub(super) needs_list: Option<Instant>,
    /// The last failure, and when to try again; never, for a spec that Fleet refuses.
    pub(super) failure: Option<(Setback, Option<Instant>)>,
    failures: u32,
    pub(super) repairs: Repairs,
}

impl Progress {
    /// A restart does not send again what Fleet has refused.
    pub(super) fn restored(object: &PipelineObject) -> Self {
        let refusal = conditions::find(&object.status.conditions, STALLED).filter(|stalled| {
            stalled.observed_generation == Some(object.meta.generation)
                && stalled.message.starts_with(REFUSED)
                && *object.meta.request == object.status.last_handled_reconcile_at
        });
        Self {
            failure: refusal.map(|stalled| (Setback::stalled("ValidationError", &stalled.message), None)),
            ..Self::default()
        }
    }

    pub(super) fn edit(&mut self) {
        *self = Self {
            edited: Some(Instant::now()),
            calling: self.calling,
            needs_list: self.needs_list,
            ..Self::default()
        };
    }

    pub(super) fn succeed(&mut self) {
        (self.failure, self.failures) = (None, 0);
    }

    pub(super) fn fail(&mut self, error: &FleetError, deleting: bool, longest: Duration) -> &Setback {
        self.failures += 1;
        // A 429 is not this object's fault, and the budget has slowed down already.
        if error.fault != Fault::RateLimited {
            self.edited = None;
        }
        let again = Some(Instant::now() + backoff(self.failures, longest));
        let failure = match error.fault {
            _ if deleting => (Setback::deletion_failed(error), again),
            Fault::Invalid => (Setback::stalled("ValidationError", format!("{REFUSED}{error}")), None),
            _ => (Setback::failed("SyncFailed", error), again),
        };
        &self.failure.insert(failure).0
    }
}
