//! One run of the controller: the real cores, and what the driver keeps for each. A crash drops it all.

use std::{collections::BTreeMap, time::Duration};

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use crate::{
    attributes::Attributes,
    clock::{Now, earliest},
    controls::{self, BrakeFlags, LossLimit},
    pipelines::{Pipelines, Settings},
    reconcile::{Common, Core, Stepper},
    settings::Options,
};

/// More deletions of one kind than this are a wave.
pub(super) const BRAKE: usize = 2;

pub(super) struct Process {
    pub(super) pipelines: Stepper<Pipelines>,
    pub(super) attributes: Stepper<Attributes>,
    pub(super) common: Common,
    pub(super) pollers: BTreeMap<Key, Poller>,
    pub(super) follows_newcomers: bool,
    pub(super) next_turn: Instant,
    pub(super) next_wave_write: Instant,
}

pub(super) struct Poller {
    pub(super) id: u64,
    pub(super) has_fetched: bool,
}

impl Process {
    pub(super) fn new(options: Options, resync: Duration, now: Instant) -> Self {
        let limits = BrakeFlags { max_pipeline_deletions: BRAKE, max_collector_deletions: BRAKE, loss: LossLimit::OFF };
        let controls = controls::State::new("system", limits, vec![Kind::Pipeline, Kind::Collector], now);
        Self {
            pipelines: Stepper::new(
                Pipelines::new(Settings { shows_errors: true, has_attributes: true, ..Settings::default() }),
                now,
            ),
            attributes: Stepper::new(Attributes::new(Vec::new(), 2, now), now),
            common: Common { options, resync, controls },
            pollers: BTreeMap::new(),
            follows_newcomers: false,
            next_turn: now,
            next_wave_write: now,
        }
    }

    pub(super) fn wake_both(&mut self, now: Instant) {
        self.pipelines.wake_at = Some(now);
        self.attributes.wake_at = Some(now);
    }

    /// When it next does something by itself.
    pub(super) fn next_moment(&self, now: Now) -> Option<Instant> {
        let wants_turn = earliest([wants_turn(&self.pipelines, now), wants_turn(&self.attributes, now)]);
        let turn = wants_turn.map(|moment| moment.max(self.next_turn));
        let wave_write = self.common.controls.next_write().map(|_| self.next_wave_write);
        earliest([self.pipelines.wake_at, self.attributes.wake_at, turn, wave_write])
    }
}

fn wants_turn(stepper: &Stepper<impl Core>, now: Now) -> Option<Instant> {
    if stepper.lanes.is_empty() { stepper.list_due() } else { Some(now.instant) }
}
