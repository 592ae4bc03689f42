//! Decides when a service is listed next.

use std::time::Duration;

use tokio::time::Instant;

use super::listing::LAG;
use crate::clock::backoff;

/// The least time between lists, however often one is asked for.
const MIN_GAP: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct ListTimer {
    not_before: Instant,
    /// When the next list is due if nobody asks.
    scheduled: Instant,
    /// The first and the last of the moments that a list is still to cover.
    asked: Option<(Instant, Instant)>,
    failures: u32,
}

impl ListTimer {
    pub(crate) fn new(now: Instant) -> Self {
        // The last leader may have written just now. A list without that write would have us forget that it is ours.
        Self { not_before: now + LAG, scheduled: now, asked: None, failures: 0 }
    }

    /// Asks for a list that begins at `moment` or soon after.
    pub(crate) fn ask(&mut self, moment: Instant) {
        let (first, last) = self.asked.unwrap_or((moment, moment));
        self.asked = Some((first.min(moment), last.max(moment)));
    }

    pub(crate) fn due(&self) -> Instant {
        let wanted = self.asked.map_or(self.scheduled, |(first, _)| first.min(self.scheduled));
        wanted.max(self.not_before)
    }

    pub(crate) fn succeeded(&mut self, began: Instant, now: Instant, resync: Duration) {
        self.failures = 0;
        self.not_before = now + MIN_GAP.min(resync);
        self.scheduled = began + resync;
        self.asked = match self.asked {
            Some((_, last)) if last <= began => None,
            Some((first, last)) if first <= began => Some((last, last)),
            unserved => unserved,
        };
    }

    pub(crate) fn failed(&mut self, now: Instant, resync: Duration) {
        self.failures += 1;
        self.not_before = now + backoff(self.failures, resync.min(LONGEST_BACKOFF));
        self.scheduled = now;
    }
}
