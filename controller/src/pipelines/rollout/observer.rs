//! Reads the canaries' state at intervals, and the candidates for a step when it needs some.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    canaries::{Canaries, Sighting},
    sample::Sample,
    task::{Ask, Reading},
    version::Version,
};
use crate::fleet::{Audience, Filter, FleetError, Mark, Page, snapshot::LAG};

const READ_EVERY: Duration = Duration::from_secs(10);
/// Candidates can take a call for each 500 collectors.
const SAMPLE_EVERY: Duration = Duration::from_secs(60);

pub(super) fn read_interval(resync: Duration) -> Duration {
    READ_EVERY.min(resync)
}

/// The canaries, as far as they have been read this time.
#[derive(Debug)]
struct Watch {
    began: Instant,
    token: String,
    new: Audience,
    sightings: Vec<Sighting>,
}

#[derive(Debug)]
pub(super) struct Observer {
    pub(super) canaries: Canaries,
    watch: Option<Watch>,
    next_watch: Instant,
    sample: Option<Sample>,
    next_sample: Instant,
    /// From when on a list shows our last write.
    settled_at: Instant,
    /// Why the last read failed, if it did.
    blind: Option<String>,
    /// When the canaries were last read, unless something has come between.
    last_read: Option<Instant>,
    /// For how long they have been watched since they were moved, or since nothing was awaited of them.
    waited: Duration,
}

impl Observer {
    pub(super) fn new(canaries: Canaries, now: Instant) -> Self {
        Self {
            canaries,
            watch: None,
            next_watch: now,
            sample: None,
            next_sample: now,
            settled_at: now,
            blind: None,
            last_read: None,
            waited: Duration::ZERO,
        }
    }

    pub(super) fn settled_at(&self) -> Instant {
        self.settled_at
    }

    pub(super) fn blind(&self) -> Option<&str> {
        self.blind.as_deref()
    }

    /// How long the canaries have had to report; `None` if what is known of them is not current.
    pub(super) fn waited(&self) -> Option<Duration> {
        self.last_read.map(|_| self.waited)
    }

    /// Time in which nothing is awaited of the canaries does not count against them.
    pub(super) fn restart_deadline(&mut self) {
        self.waited = Duration::ZERO;
    }

    /// No step passes, and no deadline runs, until the canaries are read again.
    pub(super) fn stop_clock(&mut self) {
        self.last_read = None;
    }

    /// The same, and a read that has begun does not count.
    pub(super) fn pause(&mut self) {
        self.stop_clock();
        self.watch = None;
    }

    /// Notes a write that may have changed what canaries get. The first read after it gives their baselines.
    pub(super) fn note_move(&mut self, now: Instant) {
        self.pause();
        self.waited = Duration::ZERO;
        self.settled_at = now + LAG;
        self.next_watch = self.settled_at;
    }

    /// The next read of the canaries, or when there will be one.
    pub(super) fn watch(&mut self, mark: &Mark, new: &Version, now: Instant) -> Result<Ask, Instant> {
        if now < self.next_watch {
            return Err(self.next_watch);
        }
        let watch = self.watch.get_or_insert_with(|| Watch {
            began: now,
            token: String::new(),
            new: Audience::of(&new.named("")),
            sightings: Vec::new(),
        });
        Ok(Ask::Page(Reading::Canaries, Filter::Matching(vec![mark.selection()]), watch.token.clone()))
    }

    /// The next read of candidates, or when there will be one.
    pub(super) fn sample(&mut self, begin: impl FnOnce() -> Sample, now: Instant) -> Result<Ask, Instant> {
        let due = self.next_sample.max(self.settled_at);
        if now < due {
            return Err(due);
        }
        let sample = self.sample.get_or_insert_with(begin);
        Ok(Ask::Page(Reading::Candidates, sample.filter.clone(), sample.token.clone()))
    }

    pub(super) fn drop_sample(&mut self) {
        self.sample = None;
    }

    pub(super) fn postpone_sample(&mut self, resync: Duration, now: Instant) {
        self.next_sample = now + SAMPLE_EVERY.min(resync);
    }

    pub(super) fn take_failure(&mut self, error: &FleetError, resync: Duration, now: Instant) {
        self.pause();
        self.sample = None;
        self.blind = Some(error.why_health_is_unknown());
        self.next_watch = now + read_interval(resync);
        self.next_sample = self.next_watch;
        if error.lacks_v2() {
            self.postpone_sample(resync, now);
        }
    }

    pub(super) fn take_canaries(&mut self, page: Page, resync: Duration, now: Instant) {
        let Some(mut watch) = self.watch.take() else { return };
        watch.sightings.extend(page.collectors.iter().map(|health| Sighting::of(health, &watch.new)));
        if let Some(token) = page.next {
            self.watch = Some(Watch { token, ..watch });
            return;
        }
        self.canaries.take_all(&watch.sightings);
        self.blind = None;
        self.waited += self.last_read.map_or(Duration::ZERO, |last| now - last);
        self.last_read = Some(now);
        // Reads that take all of the interval still leave room for those of candidates.
        let interval = read_interval(resync);
        self.next_watch = (watch.began + interval).max(now + interval / 4);
    }

    /// Gives the sample when it is whole.
    pub(super) fn take_candidates(&mut self, page: Page) -> Option<Sample> {
        let sample = self.sample.as_mut()?;
        self.blind = None;
        for health in &page.collectors {
            sample.see(health);
        }
        if let Some(token) = page.next {
            sample.token = token;
            return None;
        }
        self.canaries.take_some(&sample.sightings, sample.was_filled);
        self.sample.take()
    }
}
