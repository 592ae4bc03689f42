//! Stories of the cluster-scoped kinds. The ledger judges each, beside what it asserts itself.

use std::time::Duration;

use fleet_shared::{resources::Kind, watch::Key};
use serde_json::json;

use crate::simulation::{
    step::{
        Collector, Name, Pipeline, Policy, Spec,
        Step::{self, *},
        Terms,
    },
    world::{Setup, World},
};

const POLICY: Kind = Kind::ClusterAttributePolicy;
const FIRM: Terms = Terms { overridable: false, orphans: false };

fn policy(key: Name, value: Name, terms: Terms) -> Step {
    Apply("x", Spec::ClusterPolicy(Policy { env: "prod", key, value, priority: 0 }, terms))
}

#[track_caller]
fn play(setup: Setup, steps: &[Step]) -> World {
    let mut world = World::new(setup);
    world.play(steps);
    world
}

#[test]
fn the_platform_owns_a_key_unless_it_gives_a_default() {
    let tenant = Apply("a", Spec::Collector(Collector::of("a")));
    let mut world = play(Setup::default(), &[tenant, policy("team", "blue", FIRM), Settle]);
    assert_eq!([world.attribute("a", "team"), world.attribute("b", "team")], [Some("blue"); 2]);

    world.play(&[policy("team", "blue", Terms { overridable: true, ..FIRM }), Settle]);
    assert_eq!([world.attribute("a", "team"), world.attribute("b", "team")], [Some("red"), Some("blue")]);

    world.play(&[Delete(Kind::Collector, "a"), Settle]);
    assert_eq!((world.attribute("a", "team"), world.count(&["Remove"])), (Some("blue"), 0));
}

#[test]
fn a_held_wave_of_collectors_does_not_hold_the_platform_up() {
    let start =
        [Populate(Kind::Collector), policy("zone", "red", FIRM), Settle, DeleteAll(Kind::Collector), Wait(5000)];
    let mut world = play(Setup::default(), &start);

    world.play(&[policy("zone", "blue", FIRM), Wait(5000)]);

    assert_eq!(world.says(Kind::Collector, "a"), "DeletionHeld");
    assert_eq!([world.attribute("a", "zone"), world.attribute("a", "team")], [Some("blue"), Some("red")]);
}

#[test]
fn a_wide_deletion_waits_for_a_decision_across_a_restart() {
    for (choice, left) in [("approve", None), ("orphan", Some("red"))] {
        let mut world = play(Setup::default(), &[policy("zone", "red", FIRM), Settle, Delete(POLICY, "x")]);
        world.play(&[Crash(1000), Wait(20_000)]);
        assert_eq!((world.says(POLICY, "x"), world.attribute("a", "zone")), ("DeletionHeld", Some("red")));

        world.play(&[Decide(choice), Settle]);
        assert_eq!((world.says(POLICY, "x"), world.attribute("a", "zone")), ("gone", left));
        assert!(world.cluster.claims().is_empty());
    }
}

#[test]
fn what_an_orphan_had_overridden_stays_out_across_a_restart_until_something_else_is_offered() {
    let default = |value| {
        let policy = Policy { env: "prod", key: "team", value, priority: 0 };
        Apply("y", Spec::ClusterPolicy(policy, Terms { overridable: true, ..FIRM }))
    };
    let tenant = Apply("a", Spec::Collector(Collector { orphans: true, ..Collector::of("a") }));
    let by_decision = (policy("team", "red", FIRM), vec![Delete(POLICY, "x"), Decide("orphan")]);
    let by_its_spec = (policy("team", "red", Terms { orphans: true, ..FIRM }), vec![Delete(POLICY, "x")]);
    let of_a_collector = (tenant, vec![Delete(Kind::Collector, "a")]);
    for (apply, orphan) in [by_decision, by_its_spec, of_a_collector] {
        let mut world = play(Setup::default(), &[apply, default("blue"), Settle]);

        world.play(&orphan);
        world.play(&[Settle, Crash(1000), Settle]);
        assert_eq!(world.attribute("a", "team"), Some("red"), "{orphan:?}");

        world.play(&[default("green"), Settle]);
        assert_eq!(world.attribute("a", "team"), Some("green"), "{orphan:?}");
    }
}

#[test]
fn a_value_that_a_policy_has_replaced_comes_back_when_the_policy_goes_even_after_a_restart() {
    let tier = Policy { env: "prod", key: "tier", value: "red", priority: 0 };
    for (name, spec) in [("x", Spec::ClusterPolicy(tier, FIRM)), ("a", Spec::Policy(tier))] {
        let by_hand = [SetAttribute("a", "tier", Some("blue")), SetAttribute("b", "tier", Some("red"))];
        let mut world = play(Setup::default(), &by_hand);
        world.play(&[Populate(Kind::Collector), Settle, Apply(name, spec), Settle, Crash(1000), Settle]);
        assert_eq!(world.attribute("a", "tier"), Some("red"));

        world.play(&[Delete(spec.kind(), name), Settle]);

        assert_eq!(["a", "b", "c"].map(|id| world.attribute(id, "tier")), [Some("blue"), None, None]);
        assert_eq!(world.cluster.claims()["a"], ["team"]);
    }
}

#[test]
fn a_policy_is_not_ready_while_a_held_deletion_keeps_its_key_at_another_value() {
    let renamed =
        Apply("y", Spec::ClusterPolicy(Policy { env: "prod", key: "zone", value: "blue", priority: 0 }, FIRM));
    let mut world = play(Setup::default(), &[policy("zone", "red", FIRM), Settle, Delete(POLICY, "x"), Wait(5000)]);

    world.play(&[renamed, Wait(20_000)]);
    assert_eq!((world.says(POLICY, "y"), world.attribute("a", "zone")), ("Applying", Some("red")));

    world.play(&[Decide("approve"), Settle]);
    assert_eq!((world.says(POLICY, "y"), world.attribute("a", "zone")), ("Matched", Some("blue")));
}

#[test]
fn an_edit_is_not_ready_while_it_waits_for_a_sync_that_maps_its_key() {
    let mut world = play(Setup::default(), &[policy("rack", "red", FIRM), Settle, SourceFails]);

    world.play(&[Apply("x", Spec::ClusterSync(FIRM)), Wait(5000), policy("rack", "blue", FIRM), Wait(20_000)]);

    assert_eq!((world.says(POLICY, "x"), world.attribute("a", "rack")), ("Applying", Some("red")));
    world.play(&[Settle]);
}

#[test]
fn an_orphan_goes_without_fleet_and_its_namesake_does_not_inherit_its_keys() {
    let orphan = policy("zone", "red", Terms { orphans: true, ..FIRM });
    let down = FleetFails(crate::simulation::step::Failure::RefusesToken, 1000);
    let mut world = play(Setup::default(), &[orphan, Settle, down, Crash(500), Delete(POLICY, "x"), Wait(8000)]);
    assert_eq!(world.says(POLICY, "x"), "gone");

    world.play(&[policy("tier", "red", FIRM), Settle]);

    assert_eq!([world.attribute("a", "zone"), world.attribute("a", "tier")], [Some("red"); 2]);
}

#[test]
fn drift_that_is_only_reported_stays_across_a_restart_and_an_edit_of_another_key() {
    let setup = Setup { reports_drift: true, ..Setup::default() };
    let mut world = play(setup, &[policy("zone", "red", FIRM), Apply("x", Spec::ClusterSync(FIRM)), Settle]);

    world.play(&[SetAttribute("a", "rack", Some("by hand")), SetAttribute("b", "rack", None), Settle]);
    world.play(&[SourceFails, Crash(2000), policy("zone", "blue", FIRM), Wait(10_000), Settle]);

    assert_eq!(world.says(Kind::ClusterAttributeSync, "x"), "Drifted");
    assert_eq!([world.attribute("a", "rack"), world.attribute("b", "rack")], [Some("by hand"), None]);
    assert_eq!(world.attribute("a", "zone"), Some("blue"));
}

#[test]
fn a_newcomer_is_served_without_a_list_and_a_leaver_costs_none() {
    let mut world = play(Setup::default(), &[Leave("a"), policy("zone", "red", FIRM), Settle]);

    world.play(&[Register("a", "prod"), FindNewcomers, Wait(3000)]);
    assert_eq!(world.attribute("a", "zone"), Some("red"));

    world.play(&[Leave("b"), Resync, Wait(60_000)]);
    assert!(world.cluster.claims().contains_key("b"), "one list proves nothing, and no other was asked for");
    world.play(&[Resync, Wait(3000)]);
    assert!(!world.cluster.claims().contains_key("b"));
}

/// Thirty-six collectors, of which each is to get its own pair of six tiers and six zones once the freeze ends.
fn inventory(seed: u64) -> World {
    let mut world = play(Setup { seed, ..Setup::default() }, &[Freeze]);
    for number in 0..36 {
        world.register(format!("h{number}").leak(), format!("{}-{}", number / 6, number % 6).leak());
    }
    for value in 0..6 {
        for (key, pattern) in [("tier", format!("{value}-.")), ("zone", format!(".-{value}"))] {
            let name = format!("{key}{value}");
            let spec = json!({"selector": {"matchers": [format!("env=~\"{pattern}\"")]}, "attributes": {key: "v".repeat(value + 1)}});
            world.cluster.apply_json(POLICY, &Key::new("", &name), &name, [json!({}), spec], world.now.wall);
        }
    }
    world.ledger.wide_keys.extend(["tier", "zone"]);
    world.play(&[Resync, Wait(15_000)]);
    world
}

fn half_written(world: &World) -> usize {
    world.fleet.stack().collectors.values().filter(|collector| collector.remote_attributes.iter().len() == 1).count()
}

fn reader_of_both() -> Step {
    Apply("a", Spec::Pipeline(Pipeline { reads_two: true, ..Pipeline::named("a") }))
}

/// Lets the writes end, and asserts that no collector is half written while Fleet has the pipeline.
fn finish(world: &mut World) {
    for _ in 0..2000 {
        world.pass(Duration::from_millis(20));
        assert_eq!(world.violation(), None);
        let has_reader = world.fleet.stack().pipelines.contains_key("a");
        assert!(!has_reader || half_written(world) == 0, "{}", world.trace.join("\n"));
    }
    let is_whole = |collector: &&crate::fleet::RemoteCollector| collector.remote_attributes.iter().len() == 2;
    assert_eq!(world.fleet.stack().collectors.values().filter(is_whole).count(), 36);
}

#[test]
fn keys_go_one_by_one_unless_a_pipeline_that_is_only_pending_reads_both() {
    for (steps, calls) in [(vec![Thaw], 12), (vec![reader_of_both(), Wait(1000), Thaw], 36)] {
        let mut world = inventory(0);
        world.play(&steps);
        finish(&mut world);
        assert_eq!(world.count(&["Fleet: bulk"]), calls);
    }
}

#[test]
fn a_pipeline_waits_until_the_collectors_that_are_half_written_are_whole_even_after_a_crash() {
    for seed in 0..12 {
        let mut world = inventory(seed);
        world.play(&[Thaw]);
        while half_written(&world) <= seed as usize {
            world.pass(Duration::from_millis(20));
        }
        if seed % 2 == 0 {
            world.crash(Duration::from_secs(1));
        }
        world.begin(reader_of_both());

        finish(&mut world);
        assert_eq!(world.says(Kind::Pipeline, "a"), "Synced");
    }
}

#[test]
fn a_page_of_newcomers_that_is_behind_a_write_loses_no_claim() {
    for seed in 0..60 {
        let mut world = play(Setup { seed, ..Setup::default() }, &[Populate(Kind::Collector), Settle]);
        for step in [policy("zone", "red", FIRM), Leave("d"), Register("d", "prod"), FindNewcomers, Delete(POLICY, "x")]
        {
            world.begin(step);
            world.follow_wishes();
            world.pass(Duration::from_millis(20) * (seed as u32 % 15 + 5));
        }
        world.play(&[Settle]);

        assert_eq!(world.attribute("d", "zone"), None);
    }
}

#[test]
fn a_list_that_lags_does_not_lose_the_claim_on_a_collector_that_was_made_anew() {
    let setup = Setup { has_lagging_lists: true, resync: Duration::from_secs(60), ..Setup::default() };
    let mut world = play(setup, &[Settle, Leave("b"), Register("b", "prod"), Wait(2500)]);

    world.play(&[policy("tier", "red", FIRM), Wait(1200), Resync, Wait(300), policy("zone", "red", FIRM), Settle]);

    assert_eq!([world.attribute("b", "tier"), world.attribute("b", "zone")], [None, Some("red")]);
}
