//! One run of the controller: the real cores, and what the driver keeps for each. A crash drops it all.

use std::{collections::BTreeMap, time::Duration};

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use crate::{
    attributes::Attributes,
    clock::{Now, earliest},
    controls::{self, BrakeFlags},
    fleet::{
        FleetError, ListTimer,
        budget::{Lane, Turn},
        snapshot::Listing,
    },
    pipelines::{Pipelines, Settings},
    reconcile::{Core, Effects, Event, View},
    settings::Options,
};

/// More deletions of one kind than this are a wave.
pub(super) const BRAKE: usize = 2;

pub(super) struct Process {
    pub(super) pipelines: Driver<Pipelines>,
    pub(super) attributes: Driver<Attributes>,
    pub(super) common: Common,
    pub(super) pollers: BTreeMap<Key, Poller>,
    pub(super) follows_newcomers: bool,
    pub(super) next_turn: Instant,
    pub(super) next_wave_write: Instant,
}

/// What both cores see.
pub(super) struct Common {
    pub(super) options: Options,
    pub(super) resync: Duration,
    pub(super) controls: controls::State,
}

pub(super) struct Poller {
    pub(super) id: u64,
    pub(super) has_fetched: bool,
}

impl Process {
    pub(super) fn new(options: Options, resync: Duration, now: Instant) -> Self {
        let limits = BrakeFlags { max_pipeline_deletions: BRAKE, max_collector_deletions: BRAKE };
        let controls = controls::State::new("system", limits, vec![Kind::Pipeline, Kind::Collector], now);
        Self {
            pipelines: Driver::new(
                Pipelines::new(Settings { shows_errors: true, has_attributes: true, ..Settings::default() }),
                now,
            ),
            attributes: Driver::new(Attributes::new(Vec::new(), 2, now), now),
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
        let wants_turn = earliest([self.pipelines.wants_turn(now), self.attributes.wants_turn(now)]);
        let turn = wants_turn.map(|moment| moment.max(self.next_turn));
        let wave_write = self.common.controls.next_write(now.wall).map(|_| self.next_wave_write);
        earliest([self.pipelines.wake_at, self.attributes.wake_at, turn, wave_write])
    }
}

/// It wakes its core when the real driver would, and at no other time.
pub(super) struct Driver<C: Core> {
    core: C,
    listing: Listing<C::Item>,
    pub(super) timer: ListTimer,
    pub(super) is_listing: bool,
    pub(super) lanes: Vec<Lane>,
    pub(super) wake_at: Option<Instant>,
}

fn view<'a, T>(listing: &'a Listing<T>, common: &'a Common, now: Now) -> View<'a, T> {
    View { now, options: &common.options, resync: common.resync, listing, controls: &common.controls }
}

impl<C: Core> Driver<C> {
    fn new(core: C, now: Instant) -> Self {
        let timer = ListTimer::new(now);
        Self { core, listing: Listing::default(), timer, is_listing: false, lanes: Vec::new(), wake_at: Some(now) }
    }

    pub(super) fn list_due(&self) -> Option<Instant> {
        (!self.is_listing).then(|| self.timer.due())
    }

    fn wants_turn(&self, now: Now) -> Option<Instant> {
        if self.lanes.is_empty() { self.list_due() } else { Some(now.instant) }
    }

    pub(super) fn take(&mut self, event: Event<C::Done>, common: &Common, now: Now) {
        if let Event::Done(done) = &event {
            C::learn(done, &mut self.listing, now.instant);
        }
        self.core.take(event, &view(&self.listing, common, now));
        self.wake_at = Some(now.instant);
    }

    pub(super) fn take_list(
        &mut self,
        answer: Result<Vec<C::Item>, FleetError>,
        began: Instant,
        common: &Common,
        now: Now,
    ) {
        match answer {
            Ok(_) => self.timer.succeeded(began, now.instant, common.resync),
            Err(_) => self.timer.failed(now.instant, common.resync),
        }
        self.listing.take_list(answer, began);
        self.is_listing = false;
        self.wake_at = Some(now.instant);
    }

    /// Gives the effects, and whether the controls have moved.
    pub(super) fn advance(&mut self, turn: Option<Lane>, common: &mut Common, now: Now) -> (Effects<C::Task>, bool) {
        let deletions = self.core.deletions(&view(&self.listing, common, now));
        let has_moved = common.controls.count(C::KIND, deletions, now.instant);
        let turn = turn.map(|lane| (lane, Turn::default()));
        let effects = self.core.advance(turn, &view(&self.listing, common, now));
        for moment in &effects.lists {
            self.timer.ask(*moment);
        }
        self.lanes.clone_from(&effects.lanes);
        self.wake_at = effects.wake_at;
        (effects, has_moved)
    }
}
