//! Everything in one simulation, and its clock.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use fleet_shared::resources::Kind;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    cluster::Cluster,
    fleet::Fleet,
    ledger::Ledger,
    losses::LossOracle,
    process::{LIMITS, Process},
    rollouts::{Agents, Oracle},
    step::Name,
};
use crate::{clock::Now, controls::BrakeFlags, settings::Options};

/// Delays are whole numbers of these, so that things often happen at the same moment.
pub(super) const TICK: Duration = Duration::from_millis(20);
const LONGEST_DELAY_IN_TICKS: u32 = 12;
/// A controller that is busier than this in one stretch of time is spinning.
const MOST_ACTIONS: usize = 50_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Setup {
    /// For delays, and for the controller's own jitter.
    pub(super) seed: u64,
    pub(super) reports_drift: bool,
    pub(super) has_lagging_lists: bool,
    pub(super) resync: Duration,
    pub(super) limits: BrakeFlags,
    /// A kind that has no CRD.
    pub(super) missing_kind: Option<Kind>,
}

impl Default for Setup {
    fn default() -> Self {
        let resync = Duration::from_secs(86_400);
        Self { seed: 0, reports_drift: false, has_lagging_lists: false, resync, limits: LIMITS, missing_kind: None }
    }
}

/// The faults that are in force outside Fleet.
#[derive(Default)]
pub(super) struct Faults {
    pub(super) failing_writes: u32,
    pub(super) objects_stall: bool,
    pub(super) source_fails: bool,
    pub(super) crash_at_write: Option<Duration>,
}

/// What the syncs read.
pub(super) struct Source {
    pub(super) racks: BTreeMap<Name, Name>,
    /// When the syncs were last due.
    pub(super) due: Timestamp,
}

type Happening = Box<dyn FnOnce(&mut World)>;

pub(super) struct World {
    pub(super) setup: Setup,
    pub(super) now: Now,
    pub(super) random: Rng,
    pub(super) cluster: Cluster,
    pub(super) fleet: Fleet,
    pub(super) agents: Agents,
    pub(super) oracle: Oracle,
    /// In a story about losses, it judges in the ledger's place.
    pub(super) losses: Option<LossOracle>,
    pub(super) source: Source,
    pub(super) faults: Faults,
    pub(super) process: Option<Process>,
    /// Counts the crashes, so that no answer reaches a later process.
    pub(super) crashes: u32,
    /// When each watch will have caught up. `None` is that of the ConfigMaps.
    pub(super) watches: BTreeMap<Option<Kind>, Instant>,
    pub(super) ledger: Ledger,
    /// Each step and each write, with its time.
    pub(super) trace: Vec<String>,
    began: Instant,
    future: BTreeMap<(Instant, u64), Happening>,
    planned: u64,
}

impl World {
    /// A world in which nothing exists, and no controller runs.
    pub(super) fn empty(setup: Setup, wall: Timestamp) -> Self {
        fastrand::seed(setup.seed);
        let now = Now { instant: Instant::now(), wall };
        let mut fleet = Fleet::default();
        fleet.has_lagging_lists = setup.has_lagging_lists;
        Self {
            setup,
            now,
            random: Rng::with_seed(setup.seed),
            cluster: Cluster::default(),
            fleet,
            agents: Agents::default(),
            oracle: Oracle::default(),
            losses: None,
            source: Source { racks: BTreeMap::new(), due: Timestamp::UNIX_EPOCH },
            faults: Faults::default(),
            process: None,
            crashes: 0,
            watches: BTreeMap::new(),
            ledger: Ledger::default(),
            trace: Vec::new(),
            began: now.instant,
            future: BTreeMap::new(),
            planned: 0,
        }
    }

    pub(super) fn options(&self) -> Options {
        Options { cluster_id: "here".into(), report_drift: self.setup.reports_drift, ..Options::default() }
    }

    pub(super) fn violation(&self) -> Option<&str> {
        self.ledger.violation.as_deref()
    }

    pub(super) fn note(&mut self, what: impl std::fmt::Display) {
        self.trace.push(format!("{:8.2} {what}", (self.now.instant - self.began).as_secs_f64()));
    }

    pub(super) fn delay(&mut self) -> Duration {
        TICK * self.random.u32(1..=LONGEST_DELAY_IN_TICKS)
    }

    pub(super) fn at(&mut self, moment: Instant, happen: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.future.insert((moment, self.planned), Box::new(happen));
    }

    /// Something that happens at `moment` to the present process, if that is still alive then.
    pub(super) fn tell(&mut self, moment: Instant, happen: impl FnOnce(&mut Self) + 'static) {
        let crashes = self.crashes;
        self.at(moment, move |world| {
            if world.crashes == crashes && world.process.is_some() {
                happen(world);
            }
        });
    }

    /// A request reaches its server even if its sender has died. Only the answer is lost then.
    pub(super) fn exchange<T: 'static>(
        &mut self,
        serve: impl FnOnce(&mut Self) -> T + 'static,
        take: impl FnOnce(&mut Process, T, Now) + 'static,
    ) {
        let crashes = self.crashes;
        let arrival = self.now.instant + self.delay();
        let answered = arrival + self.delay();
        self.at(arrival, move |world| {
            let answer = serve(world);
            if world.crashes == crashes {
                world.tell(answered, |world| take(world.process.as_mut().unwrap(), answer, world.now));
            }
        });
    }

    /// Lets time pass, up to the first violation.
    pub(super) fn pass(&mut self, time: Duration) {
        let end = self.now.instant + time;
        for _ in 0..MOST_ACTIONS {
            self.feed_watches();
            if self.violation().is_some() {
                return;
            }
            let planned = self.future.first_key_value().map(|((moment, _), _)| *moment);
            let own = self.process.as_ref().and_then(|process| process.next_moment(self.now));
            let Some(next) = planned.into_iter().chain(own).min().filter(|next| *next <= end) else {
                return self.move_clock(end);
            };
            self.move_clock(next);
            let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= self.now.instant);
            if is_due(planned) && (!is_due(own) || self.random.u8(..4) == 0) {
                self.future.pop_first().unwrap().1(self);
            } else {
                self.let_process_act();
            }
        }
        self.ledger.object("the controller spins");
    }

    fn move_clock(&mut self, moment: Instant) {
        self.now = self.now.after(moment.saturating_duration_since(self.now.instant));
    }
}
