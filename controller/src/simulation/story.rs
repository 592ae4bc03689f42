//! Makes a story out of a seed, and a short one out of one that fails.

use std::time::Duration;

use fastrand::Rng;
use fleet_shared::resources::Kind;

use super::{
    fleet_wide::{self, WIDE, WIDE_KINDS},
    rollouts::{self, ROLLED, RolloutStep},
    step::{Collector, Failure, NAMES, Name, Pipeline, Policy, REFUSED, Spec, Step, THEIRS},
    world::{Setup, World},
};

const STEPS: usize = 30;
/// A rollout takes many steps to get anywhere, so its theme is picked this much more often than another.
const ROLLOUT_WEIGHT: usize = 5;
const FLEET_WIDE_WEIGHT: usize = 3;
const OTHER_DELAYS: usize = 4;
const KEYS: [Name; 4] = ["team", "tier", "rack", THEIRS];
const VALUES: [Name; 3] = ["red", "green", "blue"];
const ENVIRONMENTS: [Name; 3] = ["prod", "prod", "test"];
const BRAKED: [Kind; 2] = [Kind::Pipeline, Kind::Collector];
const KINDS: [Kind; 4] = [Kind::Pipeline, Kind::Collector, Kind::RemoteAttributePolicy, Kind::ExternalAttributeSync];

/// Steps that belong together.
pub(super) type Theme = fn(&mut Rng) -> Vec<Step>;

/// A story has only some of these, so that each gets further than it would among all.
const THEMES: [Theme; 10] = [
    pipelines,
    collectors,
    layers,
    waves,
    freezes,
    hands_on_pipelines,
    hands_on_collectors,
    bad_lists,
    failures,
    crashes,
];

#[derive(Clone, Debug)]
pub(super) struct Story {
    pub(super) setup: Setup,
    pub(super) steps: Vec<Step>,
}

impl Story {
    pub(super) fn of(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let setup = Setup {
            seed,
            reports_drift: random.u8(..4) == 0,
            has_lagging_lists: random.bool(),
            resync: Duration::from_secs(pick(random, &[10, 60, 86_400, 86_400])),
            ..Setup::default()
        };
        let mut themes: Vec<Theme> = THEMES.into_iter().filter(|_| random.bool()).collect();
        themes.push(time);
        let has_rollouts = random.bool();
        if has_rollouts {
            themes.extend([rollouts::theme as Theme; ROLLOUT_WEIGHT]);
        }

        if random.bool() {
            themes.extend([fleet_wide::theme as Theme; FLEET_WIDE_WEIGHT]);
        }

        // The first batch is the largest, so a stuck member has the most company there.
        let mut steps = Vec::from_iter(sometimes(random, &NAMES).map(Step::Jam));
        steps.extend(BRAKED.map(Step::Populate));
        steps.push(pick(random, &[Step::Settle, Step::Wait(2500), Step::Wait(15_000)]));
        while steps.len() < STEPS {
            steps.extend(pick(random, &themes)(random));
        }
        steps.push(Step::Rest);
        steps.extend(KINDS.map(Step::DeleteAll));
        steps.extend(WIDE_KINDS.into_iter().flat_map(|kind| WIDE.map(|name| Step::Delete(kind, name))));
        if has_rollouts {
            steps.extend(ROLLED.map(|name| Step::Rollout(RolloutStep::Delete(name))));
        }
        steps.push(Step::Settle);
        Self { setup, steps }
    }

    /// A past of edits and of changes made in Fleet, which has come to rest, and more edits to follow it.
    pub(super) fn of_edits(seed: u64) -> [Self; 2] {
        let setup = Self::of(seed).setup;
        let random = &mut Rng::with_seed(seed);
        let mut some = |themes: &[Theme]| {
            let steps = (0..STEPS / 2).flat_map(|_| pick(random, themes)(random));
            // What Fleet will refuse cannot be foreseen, and a source is fetched as it is.
            let is_foreseeable = |step: &Step| match step {
                Step::Apply(_, Spec::Pipeline(pipeline)) => pipeline.contents != REFUSED,
                step => {
                    matches!(step, Step::Apply(..) | Step::Delete(..) | Step::SetAttribute(..) | Step::CopyPipeline(_))
                }
            };
            steps.filter(is_foreseeable).collect::<Vec<_>>()
        };
        let edits: [Theme; 4] = [pipelines, collectors, layers, fleet_wide::theme];
        let mut past = Vec::from(BRAKED.map(Step::Populate));
        past.extend(some(&[&edits[..], &[hands_on_pipelines, hands_on_collectors]].concat()));
        past.extend([Step::Resync, Step::Settle]);
        [Self { setup, steps: past }, Self { setup, steps: some(&edits) }]
    }

    /// The world after the last step, or after the first violation.
    pub(super) fn play(&self) -> World {
        let mut world = World::new(self.setup);
        for step in &self.steps {
            if world.violation().is_none() {
                world.take(*step);
            }
        }
        world
    }

    /// A story that fails too, and in which every step is needed for that.
    pub(super) fn shrunk(mut self) -> Self {
        loop {
            let length = self.steps.len();
            for place in (0..length).rev() {
                if let Some(shorter) = self.failing_without(place) {
                    self = shorter;
                }
            }
            if self.steps.len() == length {
                return self;
            }
        }
    }

    /// Leaving a step out moves every later delay, so a few other sets of delays are tried as well.
    fn failing_without(&self, place: usize) -> Option<Self> {
        let mut steps = self.steps.clone();
        steps.remove(place);
        let with_delays = |seed| Self { setup: Setup { seed, ..self.setup }, steps: steps.clone() };
        let mut variants = (self.setup.seed..).take(OTHER_DELAYS).map(with_delays);
        variants.find(|story| story.play().violation().is_some())
    }
}

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn sometimes<T: Copy>(random: &mut Rng, choices: &[T]) -> Option<T> {
    let choice = pick(random, choices);
    random.bool().then_some(choice)
}

fn one_of(random: &mut Rng, steps: &[Step]) -> Vec<Step> {
    vec![pick(random, steps)]
}

fn pipelines(random: &mut Rng) -> Vec<Step> {
    let object = pick(random, &NAMES);
    let other = pick(random, &NAMES);
    let spec = Spec::Pipeline(Pipeline {
        name: pick(random, &[object, object, object, other, other, "new", "newer", THEIRS]),
        contents: pick(random, &["one", "one", "two", "two", "three", "three", REFUSED]),
        is_off: random.u8(..4) == 0,
        orphans: random.u8(..3) == 0,
        adopts: random.u8(..4) == 0,
        reads_two: random.u8(..3) == 0,
    });
    let apply = Step::Apply(object, spec);
    let delete = Step::Delete(Kind::Pipeline, object);
    match random.u8(..4) {
        0 => vec![delete],
        1 => vec![apply, delete],
        _ => vec![apply],
    }
}

fn collectors(random: &mut Rng) -> Vec<Step> {
    let object = pick(random, &NAMES);
    let other = pick(random, &NAMES);
    let has_profile = random.u8(..3) == 0;
    let spec = Spec::Collector(Collector {
        id: pick(random, &[object, object, other]),
        team: sometimes(random, &VALUES),
        name: sometimes(random, &VALUES).filter(|_| has_profile),
        enabled: sometimes(random, &[true, false]).filter(|_| has_profile),
        orphans: random.u8(..3) == 0,
    });
    let apply = Step::Apply(object, spec);
    let delete = Step::Delete(Kind::Collector, object);
    match random.u8(..4) {
        0 => vec![delete],
        1 => vec![apply, delete],
        _ => vec![apply],
    }
}

fn layers(random: &mut Rng) -> Vec<Step> {
    let object = pick(random, &NAMES[..2]);
    let policy = Policy {
        env: pick(random, &ENVIRONMENTS),
        key: pick(random, &["tier", "tier", "team", "rack"]),
        value: pick(random, &VALUES),
        priority: random.i32(0..2),
    };
    let steps = [
        Step::Apply(object, Spec::Policy(policy)),
        Step::Apply(object, Spec::Policy(policy)),
        Step::Delete(Kind::RemoteAttributePolicy, object),
        Step::Apply("a", Spec::Sync),
        Step::Delete(Kind::ExternalAttributeSync, "a"),
        Step::SetRack(pick(random, &NAMES), sometimes(random, &VALUES)),
    ];
    one_of(random, &steps)
}

fn waves(random: &mut Rng) -> Vec<Step> {
    let kind = pick(random, &BRAKED);
    let decide = Step::Decide(pick(random, &["approve", "orphan"]));
    match random.u8(..6) {
        0 => vec![Step::Populate(kind)],
        1 => vec![Step::DeleteAll(kind)],
        2 => vec![decide],
        3 => vec![Step::ObjectsStall, Step::DeleteAll(kind), decide],
        _ => vec![Step::DeleteAll(kind), decide],
    }
}

fn freezes(random: &mut Rng) -> Vec<Step> {
    one_of(random, &[Step::Freeze, Step::Thaw])
}

fn hands_on_pipelines(random: &mut Rng) -> Vec<Step> {
    let hand = pick(random, &[Step::EditPipeline, Step::RemovePipeline, Step::CopyPipeline, Step::LoseStamp]);
    vec![hand(pick(random, &NAMES))]
}

fn hands_on_collectors(random: &mut Rng) -> Vec<Step> {
    let id = pick(random, &NAMES);
    let steps = [
        Step::SetAttribute(id, pick(random, &KEYS), Some("by hand")),
        Step::SetAttribute(id, pick(random, &KEYS), sometimes(random, &VALUES)),
        Step::Rename(id),
        Step::SwitchOff(id),
        Step::Register(id, pick(random, &ENVIRONMENTS)),
        Step::Leave(id),
    ];
    one_of(random, &steps)
}

fn bad_lists(random: &mut Rng) -> Vec<Step> {
    let steps = [Step::EmptyLists(random.u32(1..4)), Step::PartialList(pick(random, &NAMES))];
    vec![pick(random, &steps), Step::Resync]
}

fn failures(random: &mut Rng) -> Vec<Step> {
    let failure = pick(random, &[Failure::Breaks, Failure::LosesAnswer, Failure::Throttles, Failure::RefusesToken]);
    let steps = [
        Step::FleetFails(failure, random.u32(1..8)),
        Step::WritesFail(failure, random.u32(1..8)),
        Step::WritesFail(Failure::LosesAnswer, 1),
        Step::Jam(pick(random, &NAMES)),
        Step::ClusterFails(random.u32(1..10)),
        Step::ObjectsStall,
        Step::SourceFails,
    ];
    one_of(random, &steps)
}

fn crashes(random: &mut Rng) -> Vec<Step> {
    let down = random.u64(500..6000);
    one_of(random, &[Step::Crash(down), Step::CrashAtWrite(down)])
}

fn time(random: &mut Rng) -> Vec<Step> {
    let steps = [Step::Wait(random.u64(1000..6000)), Step::Wait(random.u64(..20_000)), Step::Resync, Step::Settle];
    one_of(random, &steps)
}
