//! Makes sure that no collector has a mark any more, with version 1 of the API alone.

use std::time::Duration;

use tokio::time::Instant;

use super::canaries::SURE_LISTS;
use crate::{
    fleet::{Mark, RemoteCollector, Scan},
    interned::Text,
};

/// An empty list proves nothing, but a stack whose collectors have all gone gives no other.
const EMPTY_LISTS_BELIEVED: u8 = 10;

/// Finds the collectors that have a mark.
#[derive(Clone, Debug)]
pub(crate) struct MarkSearch {
    mark: Mark,
    pub(crate) marked: Vec<Text>,
    /// Whether the list had any collector at all.
    was_filled: bool,
}

impl MarkSearch {
    pub(crate) fn new(mark: &Mark) -> Self {
        Self { mark: mark.clone(), marked: Vec::new(), was_filled: false }
    }
}

impl Scan for MarkSearch {
    fn see(&mut self, collector: &RemoteCollector) {
        self.was_filled = true;
        if self.mark.value_on(collector).is_some() {
            self.marked.push(collector.id.clone());
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct SearchProgress {
    has_begun: bool,
    clean_lists: u8,
    empty_lists: u8,
    not_before: Option<Instant>,
}

impl SearchProgress {
    pub(crate) fn is_done(&self) -> bool {
        self.clean_lists >= SURE_LISTS || self.empty_lists >= EMPTY_LISTS_BELIEVED
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(crate) fn not_before(&self) -> Option<Instant> {
        self.not_before
    }

    /// After an empty list, the next waits for `pause`.
    pub(crate) fn handle_search(&mut self, search: &MarkSearch, pause: Duration, now: Instant) {
        if !search.was_filled {
            self.empty_lists += 1;
            self.not_before = Some(now + pause);
            return;
        }
        self.has_begun = true;
        self.empty_lists = 0;
        self.clean_lists = if search.marked.is_empty() { self.clean_lists + 1 } else { 0 };
    }
}
