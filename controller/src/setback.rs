//! Why an object is not ready, what happens next, and how status says so.

use std::{fmt::Display, time::Duration};

use fleet_shared::conditions::{Conditions, READY, RECONCILING, STALLED, SYNCED};
use tokio::time::Instant;

pub use crate::clock::{backoff, until};
use crate::reason::Reason;

/// What happens after a setback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only an edit to the object can help.
    Edit,
    /// Something outside has to happen first; a watch or the next list wakes us.
    Wait,
    /// Another try, with backoff.
    Retry,
}

/// Why an object is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setback {
    /// What happens next.
    pub next: Next,
    /// The reason in conditions.
    pub reason: &'static str,
    /// The cause and the way out.
    pub message: String,
}

impl Reason {
    pub(crate) fn stalled(self, message: impl Into<String>) -> Setback {
        Setback::stalled(self.name(), message)
    }

    pub(crate) fn waiting(self, message: impl Into<String>) -> Setback {
        Setback::waiting(self.name(), message)
    }

    pub(crate) fn failed(self, message: impl ToString) -> Setback {
        Setback::failed(self.name(), message)
    }
}

impl Setback {
    /// Only an edit to the object can help.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { next: Next::Edit, reason, message: message.into() }
    }

    /// Something outside has to happen first.
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { next: Next::Wait, reason, message: message.into() }
    }

    /// Worth another try.
    pub fn failed(reason: &'static str, message: impl ToString) -> Self {
        Self { next: Next::Retry, reason, message: message.to_string() }
    }

    /// A deletion that is worth another try, with the way out if it never works.
    pub fn deletion_failed(error: &impl Display) -> Self {
        let way_out = "If Fleet is gone for good, spec.deletionPolicy: Orphan releases this object";
        Reason::DeleteFailed.failed(format!("{error}. {way_out}"))
    }

    /// A deletion that waits for a list, to count what it would take from collectors.
    pub(crate) fn deletion_uncounted(error: &str) -> Self {
        Self::deletion_failed(&format!("deletions wait until the collectors that they affect can be counted: {error}"))
    }

    /// A call that has failed for a Pipeline or a Collector.
    pub(crate) fn of_call(error: &impl Display, is_deleting: bool) -> Self {
        if is_deleting { Self::deletion_failed(error) } else { Reason::SyncFailed.failed(error) }
    }
}

/// Sets `Ready` and `Synced`, and the kstatus condition that says what happens next.
pub fn summarise<'a>(conditions: Conditions<'a>, outcome: Result<(&str, &str), &Setback>) -> Conditions<'a> {
    match outcome {
        Ok((reason, message)) => conditions.with(READY, true, reason, message).with(SYNCED, true, reason, message),
        Err(Setback { next, reason, message }) => {
            let conditions = conditions.with(READY, false, reason, message).with(SYNCED, false, reason, message);
            conditions.with(if *next == Next::Edit { STALLED } else { RECONCILING }, true, reason, message)
        }
    }
}

/// Notices that a repair keeps being undone, so that two writers do not fight for ever.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repairs {
    streak: u32,
    last: Option<Instant>,
}

impl Repairs {
    /// How many repairs in a row are made without a pause.
    const PATIENCE: u32 = 3;
    /// A streak ends when this many lists have found nothing to repair.
    const CALM_LISTS: u32 = 10;

    fn pause(&self, resync: Duration) -> Duration {
        match self.streak.checked_sub(Self::PATIENCE) {
            Some(excess) => resync * (4 << excess.min(4)),
            None => Duration::ZERO,
        }
    }

    pub(crate) fn streak_at(&self, now: Instant, resync: Duration) -> u32 {
        let memory = self.pause(resync) + Self::CALM_LISTS * resync;
        if self.last.is_some_and(|last| now < last + memory) { self.streak } else { 0 }
    }

    pub(crate) fn record_at(&mut self, now: Instant, resync: Duration) {
        self.streak = self.streak_at(now, resync) + 1;
        self.last = Some(now);
    }

    pub(crate) fn paused_at(&self, now: Instant, resync: Duration) -> Option<Instant> {
        let until = self.last? + self.pause(resync);
        (until > now).then_some(until)
    }

    /// How many repairs have followed each other closely.
    pub fn streak(&self, resync: Duration) -> u32 {
        self.streak_at(Instant::now(), resync)
    }

    /// Notes one more repair.
    pub fn record(&mut self, resync: Duration) {
        self.record_at(Instant::now(), resync);
    }

    /// When the next repair may be made, if not now.
    pub fn paused_until(&self, resync: Duration) -> Option<Instant> {
        self.paused_at(Instant::now(), resync)
    }

    /// What status says during a pause.
    pub fn contested() -> Setback {
        Reason::Contested
            .waiting("someone else keeps changing this in Fleet, so repairs are slowing down; stop the other writer")
    }
}
