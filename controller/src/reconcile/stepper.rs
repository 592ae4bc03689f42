//! Steps a core by hand, on a clock that is handed in. `plan` and the simulation use it in the driver's place.

use std::time::Duration;

use tokio::time::Instant;

use super::{Core, Effects, Event, View};
use crate::{
    clock::Now,
    controls,
    fleet::{
        FleetError, ListTimer, Listed,
        budget::{Lane, Turn},
        snapshot::Listing,
    },
    settings::Options,
};

/// What both cores see.
pub(crate) struct Common {
    pub(crate) options: Options,
    pub(crate) resync: Duration,
    pub(crate) controls: controls::State,
}

/// It wakes its core when the real driver would, and at no other time.
pub(crate) struct Stepper<C: Core> {
    core: C,
    listing: Listing<C::Item>,
    pub(crate) timer: ListTimer,
    pub(crate) is_listing: bool,
    pub(crate) lanes: Vec<Lane>,
    pub(crate) wake_at: Option<Instant>,
}

fn view<'a, T>(listing: &'a Listing<T>, common: &'a Common, now: Now) -> View<'a, T> {
    View { now, options: &common.options, resync: common.resync, listing, controls: &common.controls }
}

impl<C: Core> Stepper<C> {
    pub(crate) fn new(core: C, now: Instant) -> Self {
        let timer = ListTimer::new(now);
        Self { core, listing: Listing::default(), timer, is_listing: false, lanes: Vec::new(), wake_at: Some(now) }
    }

    pub(crate) fn core(&self) -> &C {
        &self.core
    }

    pub(crate) fn listing(&self) -> &Listing<C::Item> {
        &self.listing
    }

    pub(crate) fn list_due(&self) -> Option<Instant> {
        (!self.is_listing).then(|| self.timer.due())
    }

    pub(crate) fn take(&mut self, event: Event<C::Done>, common: &Common, now: Now) {
        if let Event::Done(done) = &event {
            C::learn(done, &mut self.listing, now.instant);
        }
        self.core.take(event, &view(&self.listing, common, now));
        self.wake_at = Some(now.instant);
    }

    pub(crate) fn take_list(
        &mut self,
        answer: Result<Vec<impl Listed<C::Item>>, FleetError>,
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
    pub(crate) fn advance(&mut self, turn: Option<Lane>, common: &mut Common, now: Now) -> (Effects<C::Task>, bool) {
        let deletions = self.core.deletions(&view(&self.listing, common, now));
        let has_moved = common.controls.count(C::KIND, deletions, now.instant);
        let turn = turn.map(|lane| (lane, Turn::free()));
        let effects = self.core.advance(turn, &view(&self.listing, common, now));
        for moment in &effects.lists {
            self.timer.ask(*moment);
        }
        self.lanes.clone_from(&effects.lanes);
        self.wake_at = effects.wake_at;
        (effects, has_moved)
    }
}
