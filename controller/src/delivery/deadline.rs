//! The time that collectors have had to report, as far as we were looking.

use std::time::Duration;

use tokio::time::Instant;

/// It takes a baseline and three check-ins to tell a lasting failure, however long our reads have had to queue.
const FEWEST_READS: u32 = 4;

#[derive(Debug, Default)]
pub(crate) struct Deadline {
    waited: Duration,
    reads: u32,
    last_read: Option<Instant>,
}

impl Deadline {
    pub(crate) fn handle_read(&mut self, now: Instant) {
        self.waited += self.last_read.map_or(Duration::ZERO, |last| now - last);
        self.reads = self.reads.saturating_add(1);
        self.last_read = Some(now);
    }

    /// The time until the next read does not count.
    pub(crate) fn pause(&mut self) {
        self.last_read = None;
    }

    pub(crate) fn has_passed(&self, limit: Duration) -> bool {
        self.waited >= limit && self.reads >= FEWEST_READS
    }
}
