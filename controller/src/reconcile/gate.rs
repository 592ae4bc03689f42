//! The one gate before a call to Fleet: the brake, the freeze, a contest with another writer, and back-off.

use std::time::Duration;

use fleet_shared::watch::Key;
use jiff::Timestamp;
use tokio::time::Instant;

use super::View;
use crate::{
    clock::backoff,
    controls::Clearance,
    fleet::snapshot::Item,
    setback::{Next, Repairs, Setback},
    settings::longest_backoff,
};

/// Deletions that never pause must not hold other changes back for longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It changes nothing.
    Read,
    /// It does what the cluster asks for.
    Change,
    /// It undoes someone else's change.
    Repair,
    /// It carries out a deletion that began at this time.
    Deletion(Timestamp),
}

/// Why a call may not be made now.
#[derive(Debug, Default)]
pub(crate) struct Closed {
    /// What status is to say; nothing, for a wait that is not worth a write.
    pub(crate) setback: Option<Setback>,
    /// When to ask again. Without it, an event or a move of the controls opens the gate.
    pub(crate) until: Option<Instant>,
}

/// What has been tried for one Pipeline or one collector.
#[derive(Debug, Default)]
pub(crate) struct Attempts {
    /// Nothing is decided until a list covers this moment.
    needs_list: Option<Instant>,
    failures: u32,
    failure: Option<Setback>,
    retry_at: Option<Instant>,
    repairs: Repairs,
}

impl Attempts {
    /// How many calls in a row have failed.
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    /// What status is to say of the last failure.
    pub(crate) fn failure(&self) -> Option<&Setback> {
        self.failure.as_ref()
    }

    /// Decides nothing until a list covers `moment`.
    pub(crate) fn doubt(&mut self, moment: Instant) {
        self.needs_list = self.needs_list.max(Some(moment));
    }

    pub(crate) fn is_in_doubt<T: Item>(&self, view: &View<'_, T>) -> bool {
        self.needs_list.is_some_and(|moment| !view.listing.covers(moment))
    }

    /// Notes that `failures` calls in a row have failed. A stall is not tried again.
    pub(crate) fn fail(&mut self, failures: u32, failure: Option<Setback>, retry_at: Option<Instant>) {
        self.failures = failures;
        self.failure = failure;
        self.retry_at = retry_at;
    }

    /// Forgets failures, but not doubts.
    pub(crate) fn forgive(&mut self) {
        self.fail(0, None, None);
    }

    /// After an edit, a contest starts afresh too.
    pub(crate) fn start_over(&mut self) {
        self.forgive();
        self.repairs = Repairs::default();
    }

    pub(crate) fn note_repair<T>(&mut self, view: &View<'_, T>) {
        self.repairs.record_at(view.now.instant, view.resync);
    }

    pub(crate) fn was_repaired_lately<T>(&self, view: &View<'_, T>) -> bool {
        self.repairs.streak_at(view.now.instant, view.resync) > 0
    }

    /// Whether there is nothing left in it to remember.
    pub(crate) fn is_spent<T: Item>(&self, view: &View<'_, T>) -> bool {
        self.failures == 0 && self.failure.is_none() && !self.is_in_doubt(view) && !self.was_repaired_lately(view)
    }
}

impl<T> View<'_, T> {
    /// Says whether a call may be made now.
    pub(crate) fn gate(&self, purpose: Purpose, attempts: &Attempts) -> Result<(), Closed> {
        self.check(purpose, attempts, self.controls.freeze())
    }

    /// The same for a call of the Pipeline `key`, which the freeze may let through.
    pub(crate) fn gate_pipeline(&self, key: &Key, purpose: Purpose, attempts: &Attempts) -> Result<(), Closed> {
        self.check(purpose, attempts, self.freeze_of(key))
    }

    /// Why the Pipeline `key` may not write, if the freeze holds for it.
    pub(crate) fn freeze_of(&self, key: &Key) -> Option<Setback> {
        self.controls.freeze().filter(|_| !self.controls.excepted().contains(key))
    }

    fn check(&self, purpose: Purpose, attempts: &Attempts, freeze: Option<Setback>) -> Result<(), Closed> {
        let now = self.now.instant;
        if let Purpose::Deletion(since) = purpose {
            match self.controls.clearance_at(since, now) {
                (Clearance::Proceed, _) => {}
                (Clearance::Held(held), until) => return Err(Closed { setback: Some(held), until }),
                (Clearance::Settling | Clearance::Orphan, until) => return Err(Closed { setback: None, until }),
            }
        }
        if purpose != Purpose::Read && freeze.is_some() {
            return Err(Closed { setback: freeze, until: None });
        }
        let contested_until = attempts.repairs.paused_at(now, self.resync);
        if purpose == Purpose::Repair && contested_until.is_some() {
            return Err(Closed { setback: Some(Repairs::contested()), until: contested_until });
        }
        let is_stalled = attempts.failure().is_some_and(|failure| failure.next == Next::Edit);
        let retry_at = attempts.retry_at.filter(|moment| *moment > now);
        if retry_at.is_some() || (is_stalled && purpose != Purpose::Read) {
            return Err(Closed { setback: attempts.failure.clone(), until: retry_at });
        }
        Ok(())
    }

    /// Whether a person has decided that a deletion which began at `since` leaves Fleet alone.
    pub(crate) fn is_orphaned(&self, since: Timestamp) -> bool {
        self.controls.clearance_at(since, self.now.instant).0 == Clearance::Orphan
    }

    /// When to try again after `failures` failures in a row.
    pub(crate) fn retry_at(&self, failures: u32) -> Instant {
        self.now.instant + backoff(failures, longest_backoff(self.resync))
    }
}

/// Holds all writes back while the brake is settling. A policy that has just gone may be the first of a wave.
#[derive(Debug, Default)]
pub(crate) struct Pause {
    since: Option<Instant>,
}

impl Pause {
    /// Until when nothing is to be written, if at all.
    pub(crate) fn until<T>(&mut self, view: &View<'_, T>) -> Option<Instant> {
        let now = view.now.instant;
        let Some(settled_at) = view.controls.settling_at(now) else {
            self.since = None;
            return None;
        };
        let at_the_latest = *self.since.get_or_insert(now) + LONGEST_PAUSE;
        (now < at_the_latest).then_some(settled_at.min(at_the_latest))
    }
}
