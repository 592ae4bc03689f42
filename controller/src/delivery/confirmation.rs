//! Waits until the collectors have reported on one generation of a Pipeline.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    health_scan::Urgency,
    uptake::{HealthCount, HealthRequest, Uptake},
};
use crate::fleet::{Audience, RemotePipeline};

/// Three times Alloy's default polling interval.
const PATIENCE: Duration = Duration::from_secs(180);
/// A wait that has lasted long is looked at less often: after this share of its age, and at least this often.
const AGE_DIVISOR: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// What the collectors have said of a generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Confirmed {
    pub(super) generation: i64,
    /// Whether any has said that it has loaded it.
    pub(super) is_loaded: bool,
    /// How many check in, but do not say.
    pub(super) unknown: usize,
}

#[derive(Debug)]
pub(crate) struct Confirmation {
    generation: i64,
    uptake: Uptake,
    began: Instant,
    next_count: Instant,
}

impl Confirmation {
    pub(crate) fn new(generation: i64, pipeline: &RemotePipeline, now: Instant) -> Self {
        let uptake = Uptake::new(Audience::of(pipeline), None, pipeline.updated_at);
        Self { generation, uptake, began: now, next_count: now }
    }

    pub(crate) fn generation(&self) -> i64 {
        self.generation
    }

    pub(crate) fn request(&self) -> (HealthRequest, Urgency) {
        (self.uptake.request(), Urgency::Low(self.next_count))
    }

    pub(crate) fn handle_count(&mut self, count: Result<HealthCount, String>, now: Instant) -> Option<Confirmed> {
        self.next_count = now + ((now - self.began) / AGE_DIVISOR).min(LONGEST_PAUSE);
        let count = count.ok()?;
        self.uptake.handle_count(&count, PATIENCE);
        let confirmed = Confirmed { generation: self.generation, is_loaded: count.loaded > 0, unknown: count.unknown };
        (self.uptake.is_complete() && count.errors.failing == 0 && count.loaded + count.unknown > 0)
            .then_some(confirmed)
    }
}
