//! Makes sure that no collector has the mark any more. One that had it would be left without the pipeline.

use std::time::Duration;

use tokio::time::Instant;

use super::{canaries::SURE_LISTS, task::Search};

/// An empty list proves nothing, but a stack whose collectors have all gone gives no other.
const EMPTY_LISTS_BELIEVED: u8 = 10;

#[derive(Debug, Default)]
pub(super) struct Sweep {
    clean_lists: u8,
    empty_lists: u8,
    not_before: Option<Instant>,
}

impl Sweep {
    pub(super) fn is_done(&self) -> bool {
        self.clean_lists >= SURE_LISTS || self.empty_lists >= EMPTY_LISTS_BELIEVED
    }

    pub(super) fn not_before(&self) -> Option<Instant> {
        self.not_before
    }

    /// After an empty list, the next waits for `pause`.
    pub(super) fn take(&mut self, search: &Search, pause: Duration, now: Instant) {
        if !search.was_filled {
            self.empty_lists += 1;
            self.not_before = Some(now + pause);
            return;
        }
        self.empty_lists = 0;
        self.clean_lists = if search.marked.is_empty() { self.clean_lists + 1 } else { 0 };
    }
}
