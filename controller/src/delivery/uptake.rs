//! Whether the collectors have reported on a write, with no memory of any single one.
//!
//! A report names no version, and is about what was fetched at the check-in before. So there are two rounds. The first
//! ends when all have checked in after the write, and the second when all have checked in after that.

use std::time::Duration;

use fleet_shared::resources::CollectorType;
use jiff::Timestamp;

use super::Figures;
use crate::{
    fleet::{Audience, Health, Load, Mark, Stage},
    interned::Text,
};

/// The first check-in after a write fetches it, so only the second can say how that went.
pub(crate) const CHECK_INS: u8 = 2;
/// A collector that has not checked in for this long is taken to be gone.
pub(crate) const RECENT: Duration = Duration::from_secs(600);
/// Enough collectors for a query to speak for the fleet.
const SAMPLE: usize = 100;

/// How the collectors of one audience stand. All times are by Fleet's clock.
#[derive(Clone, Debug)]
pub(crate) struct HealthCount {
    audience: Audience,
    own_mark: Option<Mark>,
    written_at: Option<Timestamp>,
    round_began: Option<Timestamp>,
    latest_check_in: Option<Timestamp>,
    /// Those that were alive about the time of the write, or since.
    pub(crate) all: usize,
    /// Those that have checked in during this round, and those of them that have loaded or do not say.
    pub(crate) heard: usize,
    pub(crate) loaded: usize,
    pub(crate) unknown: usize,
    /// Those whose last poll has failed.
    pub(crate) unsure: usize,
    /// Without those that another rollout has given something new.
    pub(crate) failing: usize,
    /// Those of the failing that have checked in during this round, and those that are our own canaries.
    pub(crate) failing_since: usize,
    pub(crate) failing_canaries: usize,
    pub(crate) failing_in_other_rollouts: usize,
    pub(crate) errors: Figures,
    /// Some that have loaded.
    pub(crate) sample: Vec<Text>,
}

impl HealthCount {
    pub(super) fn audience(&self) -> &Audience {
        &self.audience
    }

    pub(crate) fn see(&mut self, health: &Health) {
        let Health { collector, last_seen: Some(last_seen), .. } = health else { return };
        let last_seen = *last_seen;
        self.latest_check_in = self.latest_check_in.max(Some(last_seen));
        let is_gone = self.written_at.or(self.latest_check_in).is_some_and(|moment| last_seen + RECENT < moment);
        if is_gone || collector.marked_inactive_at.is_some() || !self.audience.includes(collector) {
            return;
        }
        let is_heard = self.round_began.is_some_and(|began| last_seen > began);
        self.all += 1;
        self.heard += usize::from(is_heard);
        // Among thousands of Alloys, some alert is always firing. A Supervisor has no other way to tell of a crash.
        let is_supervised = collector.program() == CollectorType::OpenTelemetryCollector;
        let load = if is_supervised { health.strict_load() } else { health.load.clone() };
        match &load {
            Load::Applied if is_heard => {
                self.loaded += 1;
                self.sample.extend((self.sample.len() < SAMPLE).then(|| collector.id.clone()));
            }
            Load::Applied => {}
            Load::PollFailed => self.unsure += 1,
            Load::Unknown => self.unknown += usize::from(is_heard),
            Load::Failed(error) => {
                self.errors.add_failure(&collector.id, error);
                let marks = collector.marks().filter(|(_, value)| value.stage > Stage::Picked);
                let (own, others): (Vec<_>, Vec<_>) = marks.partition(|(mark, _)| Some(mark) == self.own_mark.as_ref());
                if !others.is_empty() {
                    self.failing_in_other_rollouts += 1;
                    return;
                }
                self.failing += 1;
                self.failing_since += usize::from(is_heard);
                self.failing_canaries += own.len();
            }
        }
    }
}

/// A wish for one count.
#[derive(Clone, Debug)]
pub(crate) struct HealthRequest {
    /// The same until the count has been handled.
    pub(super) id: u64,
    pub(crate) count: HealthCount,
}

#[derive(Debug)]
pub(crate) struct Uptake {
    audience: Audience,
    own_mark: Option<Mark>,
    /// If Fleet does not say, the latest check-in of the first count stands in for it.
    written_at: Option<Timestamp>,
    round_began: Option<Timestamp>,
    rounds: u8,
    request_id: u64,
}

impl Uptake {
    pub(crate) fn new(audience: Audience, own_mark: Option<Mark>, written_at: Option<Timestamp>) -> Self {
        Self { audience, own_mark, written_at, round_began: written_at, rounds: 0, request_id: fastrand::u64(..) }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.rounds >= CHECK_INS
    }

    pub(crate) fn request(&self) -> HealthRequest {
        let count = HealthCount {
            audience: self.audience.clone(),
            own_mark: self.own_mark.clone(),
            written_at: self.written_at,
            round_began: self.round_began,
            latest_check_in: None,
            all: 0,
            heard: 0,
            loaded: 0,
            unknown: 0,
            unsure: 0,
            failing: 0,
            failing_since: 0,
            failing_canaries: 0,
            failing_in_other_rollouts: 0,
            errors: Figures::default(),
            sample: Vec::new(),
        };
        HealthRequest { id: self.request_id, count }
    }

    /// Once most have checked in, the others are waited for no longer than `patience`. Some are always dying.
    pub(crate) fn handle_count(&mut self, count: &HealthCount, patience: Duration) {
        self.request_id = self.request_id.wrapping_add(1);
        let Some(latest) = count.latest_check_in else { return };
        let Some(began) = self.round_began else {
            self.written_at = Some(latest);
            self.round_began = Some(latest);
            return;
        };
        let has_lost_patience = latest > began + patience && 2 * count.heard >= count.all;
        let is_over = count.all > 0 && (count.heard == count.all || has_lost_patience);
        if is_over && !self.is_complete() {
            self.rounds += 1;
            self.round_began = Some(if self.is_complete() { began } else { latest });
        }
    }

    /// Takes a count that must not end a round, and may begin the round anew.
    pub(crate) fn hold_back(&mut self, count: &HealthCount, begins_anew: bool) {
        self.request_id = self.request_id.wrapping_add(1);
        if begins_anew {
            self.round_began = self.round_began.max(count.latest_check_in);
        }
    }
}
