//! What Fleet's documentation leaves open.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{Collector, Pipeline, Stack};

/// An answer to each question that has two plausible ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answers {
    /// A 429 has `Retry-After`, and a body that is not JSON.
    pub plain_429: bool,
    /// An update can change a pipeline's name.
    pub renames: bool,
    /// A pipeline that is sent without `enabled` is on, and a collector that is stays as it was.
    pub keeps_enabled: bool,
    /// A bulk operation that does not fit a collector, or names an unknown one, does nothing instead of failing.
    pub quiet_bulk: bool,
    /// How long a list goes on showing what was there before a call changed it.
    pub list_lag: Duration,
}

impl Answers {
    /// The opposite of the default in every point.
    pub const OTHER: Self = Self {
        plain_429: true,
        renames: true,
        keeps_enabled: true,
        quiet_bulk: true,
        list_lag: Duration::from_millis(1500),
    };
}

/// The stack as it was just before a write.
#[derive(Debug)]
pub(crate) struct Before {
    at: Instant,
    pipelines: BTreeMap<u64, Pipeline>,
    collectors: BTreeMap<String, Collector>,
}

impl Stack {
    pub(crate) fn remember(&mut self, at: Instant) {
        let lag = self.settings.answers.list_lag;
        self.history.retain(|before| before.at.elapsed() < lag);
        if !lag.is_zero() {
            self.history.push(Before { at, pipelines: self.pipelines.clone(), collectors: self.collectors.clone() });
        }
    }

    fn stale(&self) -> Option<&Before> {
        self.history.iter().find(|before| before.at.elapsed() < self.settings.answers.list_lag)
    }

    /// Whether a list would show every change so far.
    pub fn lists_are_current(&self) -> bool {
        self.stale().is_none()
    }

    /// What a list shows.
    pub(crate) fn listed(&self) -> (&BTreeMap<u64, Pipeline>, &BTreeMap<String, Collector>) {
        self.stale().map_or((&self.pipelines, &self.collectors), |before| (&before.pipelines, &before.collectors))
    }
}
