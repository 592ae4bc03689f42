//! One run of the controller: the real cores, and what the driver keeps for each. A crash drops it all.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use crate::{
    attributes::{Attributes, Done},
    clock::{Now, earliest},
    controls::{self, BrakeFlags, LossLimit},
    fleet::snapshot::PipelineList,
    pipelines::{Pipelines, Settings},
    reconcile::{Common, Core, Event, Stepper},
    settings::Options,
};

/// More deletions of one kind than this are a wave.
pub(super) const BRAKE: usize = 2;
/// The default limit on losses, and a small one on waves.
pub(super) const LIMITS: BrakeFlags = BrakeFlags {
    max_pipeline_deletions: BRAKE,
    max_collector_deletions: BRAKE,
    loss: LossLimit { max_loss_percent: 10, max_loss_collectors: 10 },
};

pub(super) struct Process {
    pub(super) pipelines: Stepper<Pipelines>,
    pub(super) attributes: Stepper<Attributes>,
    pub(super) common: Common,
    pub(super) pollers: BTreeMap<Key, Poller>,
    pub(super) follows_newcomers: bool,
    shown_pipelines: Option<PipelineList>,
    pub(super) next_turn: Instant,
    pub(super) next_wave_write: Instant,
}

pub(super) struct Poller {
    pub(super) id: u64,
    pub(super) has_fetched: bool,
}

impl Process {
    pub(super) fn new(options: Options, limits: BrakeFlags, resync: Duration, now: Instant) -> Self {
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
            shown_pipelines: None,
            next_turn: now,
            next_wave_write: now,
        }
    }

    /// Gives the attributes' core the pipelines, if a list or a call has moved them.
    pub(super) fn show_pipelines(&mut self, now: Now) {
        let list = self.pipelines.listing().copy();
        let is_shown = |shown: &PipelineList| {
            let are_the_same = shown.pipelines.iter().map(Arc::as_ptr).eq(list.pipelines.iter().map(Arc::as_ptr));
            are_the_same && (shown.listed_at, &shown.error) == (list.listed_at, &list.error)
        };
        if !self.shown_pipelines.as_ref().is_some_and(is_shown) {
            self.shown_pipelines = Some(list.clone());
            self.attributes.take(Event::Done(Done::Pipelines(list)), &self.common, now);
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
