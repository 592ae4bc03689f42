//! What a hold looks like, and what goes on beside it. The oracle judges each story too.

use fleet_shared::{resources::Kind, watch::Key};
use serde_json::json;

use super::{
    LossStep::{self, *},
    estate::{HOSTS, Part, RED, host},
    steps::setup,
};
use crate::{
    controls::WAVE,
    simulation::{
        cluster::reason,
        step::{Failure, Step},
        world::World,
    },
};

const A_WHILE: Step = Step::Wait(15_000);

fn world() -> World {
    let mut world = World::new(setup(0));
    world.play(&[Step::Loss(Begin)]);
    world
}

impl World {
    fn make(&mut self, steps: impl IntoIterator<Item = LossStep>) {
        for step in steps {
            self.take_loss_step(step);
        }
        self.play(&[A_WHILE]);
    }

    fn state(&self, part: Part) -> &str {
        let (kind, key) = part.id();
        self.cluster.get(kind, &key).map_or("gone", reason)
    }

    fn having(&self, key: &str, value: &str) -> usize {
        (0..HOSTS).filter(|number| self.attribute(host(*number), key) == Some(value)).count()
    }

    /// Approves the last message, which is the ConfigMap's if that has one.
    fn approve(&mut self) {
        let last = self.holds().len().saturating_sub(1);
        self.make([Approve(last)]);
    }
}

fn red_team(step: fn(Part) -> LossStep) -> Vec<LossStep> {
    (0..RED).map(Part::Collector).map(step).collect()
}

#[test]
fn each_mistake_with_attributes_is_held_across_a_restart_with_its_counts_until_its_command_is_run() {
    let cases = [
        (
            vec![MistypeValue(Part::ClusterPolicy)],
            ("tier", "gold"),
            "the edit would take the pipeline gold from 45 of 45",
        ),
        (
            vec![MistypeSelector(Part::ClusterPolicy)],
            ("tier", "gold"),
            "the edit would take the pipeline gold from 45 of",
        ),
        (vec![MistypeValue(Part::Policy)], ("zone", "north"), "the edit would take the pipeline north from 22 of 22"),
        (vec![Delete(Part::Policy)], ("zone", "north"), "default/it would take the pipeline north from 22 of 22"),
        (vec![MistypeSelector(Part::Sync)], ("rack", "first"), "the edit would take the pipeline racked from 40 of 40"),
        (vec![MistypeValue(Part::Sync)], ("rack", "first"), "answer would take the pipeline racked from 40 of 40"),
        (red_team(MistypeValue), ("team", "red"), "Collectors, such as default/h"),
    ];
    for (mistake, (key, value), message) in cases {
        let mut world = world();
        let before = world.having(key, value);
        // All arrive together, as they do after an outage.
        if mistake.len() > 1 {
            world.begin(Step::Crash(1000));
        }

        world.make(mistake.clone());
        world.play(&[Step::Crash(1000), A_WHILE]);

        assert_eq!(world.having(key, value), before, "{mistake:?}");
        assert!(world.holds().iter().any(|(_, held)| held.contains(message)), "{:?}", world.holds());
        world.approve();
        assert_eq!((world.having(key, value), world.holds()), (0, Vec::new()), "{mistake:?}");
        assert!(!world.cluster.maps.contains_key(WAVE));
    }
}

#[test]
fn a_few_deletions_that_would_take_a_pipeline_from_many_wait_for_a_decision() {
    let cases = [
        (vec![Delete(Part::ClusterPolicy)], Part::ClusterPolicy, ("tier", "gold")),
        (vec![Delete(Part::Sync)], Part::Sync, ("rack", "first")),
        (red_team(Delete), Part::Collector(0), ("team", "red")),
        (vec![Delete(Part::Collector(RED)), Delete(Part::Collector(RED + 1))], Part::Collector(RED), ("team", "blue")),
    ];
    for (deletions, part, (key, value)) in cases {
        let mut world = world();
        let before = world.having(key, value);

        world.make(deletions);

        assert_eq!((world.state(part), world.having(key, value)), ("DeletionHeld", before));
        world.approve();
        assert_eq!((world.state(part), world.having(key, value)), ("gone", 0));
    }
}

#[test]
fn while_a_change_is_held_drift_is_repaired_and_a_newcomer_gets_what_the_others_have_even_after_a_restart() {
    for mistake in
        [MistypeValue(Part::ClusterPolicy), MistypeSelector(Part::ClusterPolicy), Delete(Part::ClusterPolicy)]
    {
        let mut world = world();
        world.make([mistake]);
        world.play(&[Step::Crash(1000), A_WHILE]);
        world.losses = Some(Default::default());

        world.play(&[Step::SetAttribute(host(0), "tier", Some("by hand")), Step::SetAttribute(host(1), "tier", None)]);
        world.make([Join(HOSTS)]);

        assert_eq!([0, 1, HOSTS].map(|number| world.attribute(host(number), "tier")), [Some("gold"); 3], "{mistake:?}");
        assert!(world.state(Part::ClusterPolicy).ends_with("Held"));
    }
}

#[test]
fn while_an_edit_of_a_pipeline_is_held_what_fleet_had_is_put_back() {
    for hand in [Step::EditPipeline("gold"), Step::RemovePipeline("gold")] {
        let mut world = world();
        let before = world.fleet.stack().pipelines["gold"].clone();
        world.make([MistypeValue(Part::Pipeline)]);
        world.losses = Some(Default::default());

        world.play(&[hand, Step::Resync, A_WHILE]);

        let after = &world.fleet.stack().pipelines["gold"];
        assert_eq!((&after.contents, &after.matchers), (&before.contents, &before.matchers), "{hand:?}");
        assert_eq!(world.state(Part::Pipeline), "ChangeHeld");
    }
}

#[test]
fn a_trickle_of_collectors_edits_is_held_at_the_limit_and_goes_on_after_an_hour() {
    let mut world = world();
    for number in 0..11 {
        world.make([MistypeValue(Part::Collector(number))]);
    }
    assert_eq!((world.having("team", "red"), world.state(Part::Collector(10))), (RED - 10, "ChangeHeld"));
    assert!(world.holds()[0].1.contains("red from 11 of 20 collectors, counting 10 that lost it in the last hour"));

    world.losses = Some(Default::default());
    world.play(&[Step::Wait(3_600_000), Step::Resync, A_WHILE]);

    assert_eq!(world.state(Part::Collector(10)), "Synced");
}

#[test]
fn a_policy_that_is_renamed_is_not_held_for_longer_than_its_successor_takes_to_come() {
    let mut world = world();
    let spec = world.cluster.get(Kind::RemoteAttributePolicy, &Part::Policy.id().1).unwrap()["spec"].clone();
    world.make([Delete(Part::Policy)]);
    assert_eq!(world.holds().len(), 1);

    let renamed = Key::new("default", "renamed");
    world.cluster.apply_json(Kind::RemoteAttributePolicy, &renamed, "renamed", [json!({}), spec], world.now.wall);
    world.play(&[A_WHILE]);

    assert_eq!((world.holds(), world.having("zone", "north")), (Vec::new(), RED + 2));
}

#[test]
fn an_edit_of_a_policy_that_could_take_a_pipeline_waits_while_the_collectors_cannot_be_listed() {
    let mut world = world();
    world.play(&[Step::FleetFails(Failure::Breaks, 1000), Step::Resync, A_WHILE]);

    world.make([MistypeValue(Part::ClusterPolicy)]);

    assert_eq!(world.state(Part::ClusterPolicy), "ListFailed");
    world.end_faults();
    world.play(&[Step::Resync, Step::Wait(60_000)]);
    assert_eq!(world.state(Part::ClusterPolicy), "ChangeHeld");
}
