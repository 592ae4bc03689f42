//! One list of collectors counts the losses of all the edits and deletions that wait.

use std::time::Duration;

use tokio::time::Instant;

use super::{deletion_harm::DeletionScan, edit_holds::EditsScan};
use crate::fleet::{FleetError, RemoteCollector, Scan};

/// An empty list is also what a broken Fleet gives, but a new stack gives no other.
const EMPTY_LISTS_BELIEVED: u8 = 3;
const EMPTY_LIST_PAUSE: Duration = Duration::from_secs(2);
const FAILED_LIST_PAUSE: Duration = Duration::from_secs(10);

/// What one list is read for.
#[derive(Debug, Default)]
pub(crate) struct LossScan {
    pub(super) edits: Option<EditsScan>,
    pub(super) deletions: Option<DeletionScan>,
    pub(super) was_filled: bool,
}

impl Scan for Box<LossScan> {
    fn see(&mut self, collector: &RemoteCollector) {
        self.was_filled = true;
        if collector.marked_inactive_at.is_some() {
            return;
        }
        if let Some(edits) = &mut self.edits {
            edits.see(collector);
        }
        if let Some(deletions) = &mut self.deletions {
            deletions.see(collector);
        }
    }
}

/// When a list can be believed, and when to ask for another.
#[derive(Debug, Default)]
pub(super) struct ListRetry {
    empty_lists: u8,
    pub(super) error: Option<String>,
    not_before: Option<Instant>,
    pub(super) is_listing: bool,
}

impl ListRetry {
    /// When the next list may be asked for, unless one is under way.
    pub(super) fn due(&self, now: Instant) -> Option<Instant> {
        (!self.is_listing).then(|| self.not_before.unwrap_or(now).max(now))
    }

    /// Takes whether a list had any collector, and says whether to believe it.
    pub(super) fn handle_list(&mut self, was_filled: Result<bool, &FleetError>, now: Instant) -> bool {
        self.is_listing = false;
        self.error = was_filled.err().map(ToString::to_string);
        let (pause, is_believed) = match was_filled {
            Err(_) => (FAILED_LIST_PAUSE, false),
            Ok(true) => (Duration::ZERO, true),
            Ok(false) => (EMPTY_LIST_PAUSE, self.empty_lists + 1 >= EMPTY_LISTS_BELIEVED),
        };
        self.empty_lists = if is_believed { 0 } else { self.empty_lists + u8::from(was_filled.is_ok()) };
        self.not_before = Some(now + pause);
        is_believed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_list_is_never_believed_and_an_empty_one_only_the_third_time() {
        let mut retry = ListRetry::default();
        let down = FleetError::not_sent("down".into());
        let lists = [Ok(false), Err(&down), Ok(false), Ok(false), Ok(false), Ok(true)];

        let believed = lists.map(|list| retry.handle_list(list, Instant::now()));

        assert_eq!(believed, [false, false, false, true, false, true]);
    }
}
