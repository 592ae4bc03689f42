//! Mistakes, ordinary work and approvals, and the stories that a seed makes of them.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::{
    LossOracle,
    estate::{HOSTS, Part, RED, host},
    oracle::LIMIT,
};
use crate::{
    controls::{BrakeFlags, WAVE},
    simulation::{
        process::LIMITS,
        step::{Failure, Name, Step},
        story::{Story, Theme, pick},
        world::{Setup, World},
    },
};

const EPISODES: usize = 3;
const STEPS_EACH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum LossStep {
    /// Everything is applied for the first time, to a Fleet that has been run by hand.
    Begin,
    /// The estate is made right again. What follows is ordinary work, or not.
    Restore {
        is_ordinary: bool,
    },
    MistypeValue(Part),
    MistypeSelector(Part),
    Delete(Part),
    /// The source gives so many hosts from this one on another rack, or none.
    Rerack(usize, usize, Option<Name>),
    Leave(usize),
    /// It is in the source at the next fetch.
    Join(usize),
    HideFromList(usize),
    /// Approves the held change at this place, or else the wave of deletions.
    Approve(usize),
}

pub(super) fn setup(seed: u64) -> Setup {
    // The numbers of objects stay under their limits, so that only harm can hold a deletion.
    Setup { seed, limits: BrakeFlags { max_collector_deletions: 500, ..LIMITS }, ..Setup::default() }
}

pub(in crate::simulation) fn story(seed: u64) -> Story {
    let random = &mut Rng::with_seed(seed);
    let resync = Duration::from_secs(pick(random, &[10, 60, 86_400]));
    let setup = Setup { has_lagging_lists: random.bool(), resync, ..setup(seed) };
    let mut steps = vec![Step::Loss(LossStep::Begin)];
    for _ in 0..EPISODES {
        // The two cores each count by what Fleet has, so an episode has the mistakes of only one.
        let themes: [(Theme, bool); 4] =
            [(ordinary, true), (pipeline, false), (attributes, false), (attributes, false)];
        let (theme, is_ordinary) = pick(random, &themes);
        steps.push(Step::Loss(LossStep::Restore { is_ordinary }));
        for place in 0..STEPS_EACH {
            steps.extend(if random.bool() { theme(random) } else { accident(random, place) });
        }
        steps.push(Step::Wait(30_000));
    }
    steps.push(Step::Loss(LossStep::Restore { is_ordinary: false }));
    Story { setup, steps }
}

/// An estate that is right, and a few mistakes to follow.
pub(in crate::simulation) fn story_of_mistakes(seed: u64) -> [Story; 2] {
    let random = &mut Rng::with_seed(seed);
    let past = vec![Step::Loss(LossStep::Begin)];
    let mut mistakes: Vec<Step> =
        (0..3).flat_map(|_| pick(random, &[pipeline, attributes, attributes])(random)).collect();
    mistakes.retain(|step| !matches!(step, Step::Loss(LossStep::Approve(_))));
    [past, mistakes].map(|steps| Story { setup: setup(seed), steps })
}

/// Each takes a pipeline from one collector at most, so that an episode stays under the limit.
fn ordinary(random: &mut Rng) -> Vec<Step> {
    const { assert!(STEPS_EACH <= LIMIT) };
    let red = random.usize(..RED);
    let steps = [
        LossStep::MistypeValue(Part::Collector(red)),
        LossStep::Delete(Part::Collector(red)),
        LossStep::Rerack(red, 1, Some("second")),
        LossStep::Join(HOSTS + random.usize(..HOSTS)),
        LossStep::Leave(red),
    ];
    vec![Step::Loss(pick(random, &steps))]
}

fn pipeline(random: &mut Rng) -> Vec<Step> {
    vec![Step::Loss(pick(random, &[LossStep::MistypeValue(Part::Pipeline), LossStep::Approve(0)]))]
}

fn attributes(random: &mut Rng) -> Vec<Step> {
    let supplier = pick(random, &[Part::ClusterPolicy, Part::Policy, Part::Sync]);
    let first = random.usize(..RED + 2);
    let some = (first..RED + 2).take(random.usize(1..=RED)).map(Part::Collector);
    let steps = match random.u8(..9) {
        0 => vec![LossStep::MistypeValue(supplier)],
        1 => vec![LossStep::MistypeSelector(supplier)],
        2 => vec![LossStep::Delete(supplier)],
        3 => some.map(LossStep::MistypeValue).collect(),
        4 => some.map(LossStep::Delete).collect(),
        5 | 6 => vec![LossStep::Rerack(first, random.usize(1..=RED), pick(random, &[None, Some("second")]))],
        7 => vec![LossStep::Leave(first)],
        _ => vec![LossStep::Approve(random.usize(..4))],
    };
    steps.into_iter().map(Step::Loss).collect()
}

fn accident(random: &mut Rng, place: usize) -> Vec<Step> {
    let failure = pick(random, &[Failure::Breaks, Failure::LosesAnswer, Failure::Throttles]);
    match random.u8(..10) {
        0 => vec![Step::Crash(random.u64(500..6000))],
        1 => vec![Step::CrashAtWrite(1000)],
        2 => vec![Step::FleetFails(failure, random.u32(1..8))],
        3 => vec![Step::ClusterFails(random.u32(1..10))],
        4 => vec![Step::ObjectsStall],
        // A controller that starts to two empty lists of pipelines has to take the stack for one that has none.
        5 if place == 0 => vec![Step::EmptyLists(1), Step::Resync],
        6 => vec![Step::Loss(LossStep::HideFromList(random.usize(..RED))), Step::Resync],
        7 => vec![Step::Resync],
        _ => vec![Step::Wait(random.u64(..15_000))],
    }
}

impl World {
    pub(in crate::simulation) fn take_loss_step(&mut self, step: LossStep) {
        if self.losses.is_none() && step != LossStep::Begin {
            return;
        }
        match step {
            LossStep::Begin => {
                self.lay_out_fleet();
                self.losses = Some(LossOracle::of(self.fleet.stack(), true));
                self.restore_estate();
                self.losses = Some(LossOracle::of(self.fleet.stack(), false));
            }
            LossStep::Restore { is_ordinary } => {
                self.losses = Some(LossOracle::default());
                self.restore_estate();
                self.losses = Some(LossOracle::of(self.fleet.stack(), is_ordinary));
            }
            LossStep::MistypeValue(part) => self.mistype_value(part),
            LossStep::MistypeSelector(part) => self.apply_part(part, &json!({"selector": {"matchers": ["env=prd"]}})),
            LossStep::Delete(part) => {
                let (kind, key) = part.id();
                self.cluster.delete(kind, &key, self.now.wall);
            }
            LossStep::Rerack(first, count, rack) => {
                for id in (first..HOSTS).take(count).map(host) {
                    self.source.racks.remove(id);
                    self.source.racks.extend(rack.map(|rack| (id, rack)));
                }
                self.ask_source();
            }
            LossStep::Leave(number) => {
                self.leave(host(number));
                self.loss_oracle().see_leave(host(number));
            }
            LossStep::Join(number) => {
                self.register(host(number), "prod");
                self.resync();
                self.pass(Duration::from_secs(3));
                self.source.racks.insert(host(number), "first");
                self.ask_source();
            }
            LossStep::HideFromList(number) => {
                self.begin(Step::PartialList(host(number)));
                self.loss_oracle().see_hidden();
            }
            LossStep::Approve(place) => self.approve_one(place),
        }
    }

    fn loss_oracle(&mut self) -> &mut LossOracle {
        self.losses.as_mut().unwrap()
    }

    fn mistype_value(&mut self, part: Part) {
        let typo = match part {
            Part::Pipeline => json!({"matchers": ["tier=glod"]}),
            Part::ClusterPolicy => json!({"attributes": {"tier": "glod"}}),
            Part::Policy => json!({"attributes": {"zone": "nroth"}}),
            Part::Sync => return self.take_loss_step(LossStep::Rerack(0, HOSTS, Some("frist"))),
            Part::Collector(_) => json!({"remoteAttributes": {"team": "rde"}}),
        };
        self.apply_part(part, &typo);
    }

    fn approve_one(&mut self, place: usize) {
        self.pass(Duration::from_secs(4));
        let mut holds = self.holds();
        if place < holds.len() {
            let (object, message) = holds.swap_remove(place);
            let ceiling = self.run_command(object, &message);
            return self.loss_oracle().see_approval(&message, ceiling);
        }
        if self.decide("approve") {
            self.loss_oracle().see_approved_wave();
        }
    }

    /// Judges what the controller has just written, to Fleet or to the cluster.
    pub(in crate::simulation) fn judge_losses(&mut self) {
        let Some(oracle) = &self.losses else { return };
        let is_held = || self.cluster.maps.contains_key(WAVE) || !self.holds().is_empty();
        let held = (oracle.is_ordinary && is_held()).then(|| format!("ordinary work is held: {:?}", self.holds()));
        if let Some(objection) = held.or_else(|| oracle.objection(self.fleet.stack())) {
            self.ledger.object(objection);
        }
    }
}
