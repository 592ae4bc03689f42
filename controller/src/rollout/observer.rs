//! Reads the marked collectors at intervals, and keeps the time that they have had to report.

use std::{ops::ControlFlow, time::Duration};

use tokio::time::Instant;

use super::{
    canaries::{Canaries, Sighting},
    target::Target,
};
use crate::{
    delivery::Deadline,
    fleet::{Filter, FleetError, Mark, Page, read_interval, snapshot::LAG},
};

/// The marked collectors, as far as they have been read this time.
#[derive(Debug)]
struct Read {
    began: Instant,
    token: String,
    mark: Mark,
    target: Option<Target>,
    sightings: Vec<Sighting>,
}

#[derive(Debug)]
pub(crate) struct Observer {
    pub(crate) canaries: Canaries,
    read: Option<Read>,
    next_read: Instant,
    /// From when on a list shows our last write.
    settled_at: Instant,
    /// Why the last read failed, if it did.
    blind: Option<String>,
    /// When the last whole read began, unless something has come between.
    read_at: Option<Instant>,
    deadline: Deadline,
}

impl Observer {
    pub(crate) fn new(canaries: Canaries, now: Instant) -> Self {
        Self {
            canaries,
            read: None,
            next_read: now,
            settled_at: now,
            blind: None,
            read_at: None,
            deadline: Deadline::default(),
        }
    }

    pub(crate) fn settled_at(&self) -> Instant {
        self.settled_at
    }

    pub(crate) fn blind(&self) -> Option<&str> {
        self.blind.as_deref()
    }

    /// When what is known of the canaries was read; `None` if that is not current.
    pub(crate) fn read_at(&self) -> Option<Instant> {
        self.read_at
    }

    /// Whether the canaries have had this long to report.
    pub(crate) fn has_waited(&self, limit: Duration) -> bool {
        self.deadline.has_passed(limit)
    }

    /// Time in which nothing is awaited of the canaries does not count against them.
    pub(super) fn reset_deadline(&mut self) {
        self.deadline = Deadline::default();
    }

    /// The time until the next read does not count against them.
    pub(crate) fn pause_deadline(&mut self) {
        self.deadline.pause();
    }

    /// No step passes, and no deadline runs, until the canaries are read again.
    pub(crate) fn pause(&mut self) {
        self.read_at = None;
        self.read = None;
        self.deadline.pause();
    }

    /// Has the canaries read at once, for another target.
    pub(crate) fn require_read(&mut self) {
        self.pause();
        self.reset_deadline();
        self.next_read = self.settled_at;
    }

    /// Notes a write that may have changed what canaries get. The first read after it gives their baselines.
    pub(crate) fn handle_write(&mut self, now: Instant) {
        self.settled_at = now + LAG;
        self.require_read();
    }

    /// The filter and the token of the next page, or when there will be one.
    pub(crate) fn poll_read(
        &mut self,
        mark: &Mark,
        target: Option<&Target>,
        now: Instant,
    ) -> ControlFlow<Instant, (Filter, String)> {
        if now < self.next_read {
            return ControlFlow::Break(self.next_read);
        }
        let read = self.read.get_or_insert_with(|| Read {
            began: now,
            token: String::new(),
            mark: mark.clone(),
            target: target.cloned(),
            sightings: Vec::new(),
        });
        ControlFlow::Continue((Filter::Matching(vec![mark.presence()]), read.token.clone()))
    }

    pub(crate) fn handle_page(&mut self, page: Result<Page, FleetError>, resync: Duration, now: Instant) {
        let interval = read_interval(resync);
        let page = match page {
            Ok(page) => page,
            Err(error) => {
                self.pause();
                self.blind = Some(error.why_health_is_unknown());
                self.next_read = now + interval;
                return;
            }
        };
        let Some(mut read) = self.read.take() else { return };
        let sighted =
            page.collectors.iter().filter_map(|health| Sighting::of(health, &read.mark, read.target.as_ref()));
        read.sightings.extend(sighted);
        if let Some(token) = page.next {
            self.read = Some(Read { token, ..read });
            return;
        }
        self.canaries.handle_sightings(&read.sightings);
        self.blind = None;
        self.read_at = Some(read.began);
        self.deadline.handle_read(now);
        // Reads that take all of the interval still leave room for other calls.
        self.next_read = (read.began + interval).max(now + interval / 4);
    }
}
