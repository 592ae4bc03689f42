//! One story for each promise of a rollout. The judge follows each, beside what it asserts itself.

use std::time::Duration;

use fleet_shared::resources::Kind;
use serde_json::Value;

use super::steps::{
    BAD, LOSSY, MUTE, Rolled,
    RolloutStep::{self, *},
};
use crate::simulation::{
    fleet::one_attribute,
    step::{self, Failure, Name, REFUSED, Step},
    world::{Setup, World},
};

const SECOND: u64 = 1000;

impl World {
    #[track_caller]
    fn then(&mut self, step: RolloutStep, seconds: u64) {
        self.play(&[Step::Rollout(step), Step::Wait(seconds * SECOND)]);
    }

    fn state(&self) -> &str {
        self.says(Kind::Pipeline, "r")
    }

    fn message(&self) -> &str {
        let conditions = &self.cluster.get(Kind::Pipeline, &step::key("r")).unwrap()["status"]["conditions"];
        conditions
            .as_array()
            .and_then(|all| all.first())
            .map(|ready| &ready["message"])
            .and_then(Value::as_str)
            .unwrap()
    }

    #[track_caller]
    fn until_it_says(&mut self, words: &str) {
        for _ in 0..600 {
            if self.message().contains(words) {
                return;
            }
            self.play(&[Step::Wait(100)]);
        }
        panic!("for a minute it has not said {words:?}, and says: {}", self.message());
    }

    fn marked(&self) -> Vec<String> {
        let marked = self.fleet.stack().collectors.values().filter(|collector| collector.marks().next().is_some());
        marked.map(|collector| collector.id.to_string()).collect()
    }

    fn stable_text(&self) -> &str {
        &self.fleet.stack().pipelines["r"].contents
    }

    /// The writes to Fleet so far, each in a word or two.
    fn writes(&self) -> Vec<&'static str> {
        let kinds = [
            ("create r_canary", "canary"),
            ("Add(", "mark"),
            ("Remove(", "unmark"),
            ("!=", "stable, excluding"),
            ("update r ", "stable"),
            ("delete", "delete"),
        ];
        let kind = |line: &String| kinds.iter().find(|(part, _)| line.contains(part)).map(|(_, kind)| *kind);
        self.trace.iter().filter(|line| line.contains("Fleet: ")).filter_map(kind).collect()
    }
}

/// Sixteen collectors have the version `v1`, so the steps have one and six canaries.
fn running() -> World {
    let mut world = World::new(Setup { resync: Duration::from_secs(60), ..Setup::default() });
    world.then(Apply("r", Rolled { has_steps: false, ..Rolled::of("v1") }), 20);
    world.trace.clear();
    world
}

fn rolling(version: Name, seconds: u64) -> World {
    let mut world = running();
    world.then(Apply("r", Rolled::of(version)), seconds);
    world
}

#[test]
fn a_good_version_goes_out_in_the_order_that_leaves_no_gap() {
    let mut world = running();
    let id = world.id_of("r");

    world.then(Apply("r", Rolled::of("v2")), 25);
    let first = world.marked();
    world.play(&[Step::Wait(25 * SECOND)]);
    let second = world.marked();
    world.play(&[Step::Wait(60 * SECOND)]);

    assert_eq!((first.len(), second.len(), second.contains(&first[0])), (1, 6, true));
    let expected = ["stable, excluding", "canary", "mark", "mark", "stable, excluding", "unmark", "delete", "stable"];
    assert_eq!(world.writes(), expected);
    assert_eq!((world.state(), world.stable_text(), world.id_of("r")), ("Synced", "v2 { }\n", id));
    world.play(&[Step::Rest]);
}

#[test]
fn each_cause_of_a_rollback_is_named_and_the_stable_version_is_not_written() {
    for (version, cause) in [
        (BAD, "1 of 1 marked collector failed to load, such as p"),
        (BAD, ": 7:3: no. Edit the spec"),
        (MUTE, "had not reported by the deadline"),
        (LOSSY, "the check flow had no result"),
        (REFUSED, "the pipeline was refused"),
    ] {
        let mut world = rolling(version, 100);

        assert_eq!((world.state(), world.stable_text()), ("RolledBack", "v1 { }\n"), "{version}");
        assert!(world.message().contains(cause), "{}", world.message());
        assert_eq!(world.writes().iter().filter(|write| write.starts_with("stable")).count(), 2);
        world.play(&[Step::Rest]);
    }
}

#[test]
fn after_a_rollback_drift_repair_defends_the_stable_version_also_across_a_restart() {
    let mut world = rolling(BAD, 60);

    world.play(&[Step::Crash(500), Step::RemovePipeline("r"), Step::Wait(10 * SECOND)]);
    assert_eq!((world.state(), world.stable_text()), ("RolledBack", "v1 { }\n"));

    world.play(&[Step::EditPipeline("r"), Step::Wait(70 * SECOND)]);
    assert_eq!((world.state(), world.stable_text()), ("RolledBack", "v1 { }\n"));
}

#[test]
fn a_revert_only_cleans_up_and_a_new_edit_starts_again_with_the_same_canary() {
    let mut world = rolling("v2", 10);
    let first = world.marked();

    world.then(Apply("r", Rolled::of("v3")), 20);
    assert_eq!((world.marked(), world.stable_text()), (first, "v1 { }\n"));

    world.trace.clear();
    world.then(Apply("r", Rolled::of("v1")), 15);
    assert_eq!((world.state(), world.writes()), ("Synced", vec!["unmark", "delete", "stable"]));
}

#[test]
fn an_approval_counts_only_for_the_generation_that_it_names() {
    let needing = |version| Rolled { needs_approval: true, ..Rolled::of(version) };
    let mut world = running();
    world.then(Apply("r", needing("v2")), 5);
    world.then(Decide("r", "approve"), 0);

    world.then(Apply("r", needing("v3")), 600);
    assert_eq!((world.state(), world.marked().len()), ("AwaitingApproval", 1));
    assert!(world.message().ends_with("fmp/r fleetmanagement.grafana.com/rollout-approve=3/1"), "{}", world.message());

    world.then(Decide("r", "approve"), 60);
    assert_eq!((world.state(), world.stable_text()), ("Synced", "v3 { }\n"));
}

fn awaiting_approval() -> World {
    let mut world = running();
    world.then(Apply("r", Rolled { needs_approval: true, ..Rolled::of("v2") }), 600);
    assert_eq!(world.state(), "AwaitingApproval");
    world
}

#[test]
fn an_approval_does_not_outlast_a_rollback() {
    let mut world = awaiting_approval();
    world.then(Decide("r", "approve"), 5);
    world.then(Decide("r", "abort"), 30);

    world.then(Decide("r", "retry"), 200);
    assert_eq!((world.state(), world.marked().len()), ("AwaitingApproval", 1));

    world.then(Decide("r", "approve"), 60);
    assert_eq!((world.state(), world.stable_text()), ("Synced", "v2 { }\n"));
}

#[test]
fn a_long_wait_for_approval_does_not_use_up_the_deadline() {
    let mut world = awaiting_approval();
    let canary = world.marked().remove(0);

    // It has to report anew when the new version reaches it again.
    for env in ["test", "prod"] {
        world.judge.have_collectors_changed = true;
        let collector = world.fleet.change(world.now).collectors.get_mut(&canary).unwrap();
        collector.local_attributes = one_attribute("env", env);
        world.play(&[Step::Wait(11 * SECOND)]);
    }
    world.play(&[Step::Wait(100 * SECOND)]);

    assert_eq!(world.state(), "AwaitingApproval", "{}", world.message());
}

#[test]
fn a_version_whose_canaries_all_go_silent_in_the_hold_is_rolled_back() {
    let mut world = rolling("v2", 5);
    world.until_it_says("holding until");

    world.then(Silence, 120);

    assert!(world.state() == "RolledBack" && world.message().contains("all went silent"), "{}", world.message());
}

#[test]
fn a_canary_that_replaces_the_only_one_gets_a_whole_hold_and_has_to_stay() {
    let mut world = awaiting_approval();

    world.then(Churn, 0);
    world.until_it_says("holding until");

    world.then(Churn, 120);
    assert!(world.state() == "RolledBack" && world.message().contains("no running collector"), "{}", world.message());
}

#[test]
fn an_abort_holds_until_a_retry_and_does_not_strike_again() {
    let mut world = rolling("v2", 10);

    world.then(Decide("r", "abort"), 200);
    assert!(world.state() == "RolledBack" && world.message().contains("it was aborted"));

    world.then(Decide("r", "retry"), 100);
    assert_eq!((world.state(), world.stable_text()), ("Synced", "v2 { }\n"));
}

#[test]
fn what_cannot_be_asked_is_waited_for_past_the_deadline_and_a_person_can_still_promote() {
    for (fault, why) in [
        (Step::Rollout(NoV2), "does not serve version 2"),
        (Step::Rollout(PrometheusDown), "Prometheus is down"),
        (Step::FleetFails(Failure::Breaks, 100), "Fleet answers internal"),
    ] {
        let mut world = rolling("v2", 6);

        world.play(&[fault, Step::Wait(200 * SECOND)]);
        assert!(world.state() == "RollingOut" && world.message().contains(why), "{}", world.message());
        assert_eq!((world.marked().len(), world.stable_text()), (1, "v1 { }\n"));

        world.fleet.heal();
        world.then(Decide("r", "promote"), 15);
        assert_eq!((world.state(), world.stable_text(), world.marked().len()), ("Synced", "v2 { }\n", 0));
    }
}

#[test]
fn a_freeze_holds_a_rollback_and_the_deadline() {
    for (version, after_the_thaw) in [(BAD, "RolledBack"), (MUTE, "RollingOut")] {
        let mut world = rolling(version, 6);

        world.play(&[Step::Freeze, Step::Wait(300 * SECOND)]);
        assert_eq!((world.state(), world.marked().len()), ("Frozen", 1));

        world.play(&[Step::Thaw, Step::Wait(35 * SECOND)]);
        assert_eq!(world.state(), after_the_thaw);
    }
}

#[test]
fn a_canary_that_leaves_is_replaced_once() {
    for leaving in [Churn, Vanish] {
        let mut world = rolling("v2", 6);
        let first = world.marked();

        world.then(leaving, 15);
        let second = world.marked();
        assert!(second.len() == 1 && second != first, "{first:?}, then {second:?}");

        world.then(leaving, 100);
        assert!(world.state() == "RolledBack" && world.message().contains("had not reported"), "{}", world.message());
    }
}

#[test]
fn switching_off_and_deleting_act_at_once_on_both() {
    let served = |world: &World| world.fleet.stack().pipelines.values().filter(|pipeline| pipeline.enabled).count();
    for step in [Switch("r", false), Delete("r")] {
        let mut world = rolling("v2", 10);
        assert_eq!(served(&world), 2);

        world.then(step, 4);

        assert_eq!(served(&world), 0, "{step:?}\n{}", world.trace.join("\n"));
        world.play(&[Step::Rest]);
    }
}

#[test]
fn switching_off_and_deleting_do_not_wait_for_a_record_that_cannot_be_stored() {
    for step in [Switch("r", false), Delete("r")] {
        let mut world = running();
        world.play(&[Step::ClusterFails(100)]);
        world.then(Apply("r", Rolled::of("v2")), 5);

        world.then(step, 4);

        assert!(world.fleet.stack().pipelines.get("r").is_none_or(|stable| !stable.enabled), "{step:?}");
    }
}

#[test]
fn switching_off_and_on_again_is_no_way_past_the_steps() {
    let mut world = running();

    world.then(Apply("r", Rolled { is_off: true, ..Rolled::of(BAD) }), 10);
    world.then(Switch("r", true), 60);

    assert_eq!((world.state(), world.stable_text()), ("RolledBack", "v1 { }\n"));
    assert!(world.fleet.stack().pipelines["r"].enabled);
}

#[test]
fn new_pipelines_roll_out_too_and_on_different_canaries() {
    let mut world = World::new(Setup::default());
    let few = |version| Rolled { matcher: "env=test", ..Rolled::of(version) };
    world.then(PrometheusDown, 10);
    // Only two collectors are left to choose from.
    world.agents.silent.extend(["p01".into(), "p02".into()]);
    world.play(&[Step::Wait(700 * SECOND)]);

    world.play(&[Step::Rollout(Apply("r", few("v1"))), Step::Rollout(Apply("s", few("v1"))), Step::Wait(10 * SECOND)]);

    assert_eq!(world.marked(), ["p03", "p04"]);
    assert!(!world.pipeline_names().contains(&"r"));
    world.play(&[Step::Settle]);
    assert_eq!(world.pipeline_names(), ["r", "s", "theirs"]);
}

#[test]
fn a_rollout_is_cleared_away_without_its_object_or_without_its_record() {
    let mut world = running();
    world.then(Apply("r", Rolled { orphans: true, ..Rolled::of("v2") }), 10);
    world.then(Delete("r"), 15);
    assert_eq!(
        (world.pipeline_names(), world.stable_text(), world.marked().len()),
        (vec!["r", "theirs"], "v1 { }\n", 0)
    );

    let mut world = rolling("v2", 10);
    world.then(LoseRecord("r"), 120);
    assert_eq!(
        (world.pipeline_names(), world.stable_text(), world.marked().len()),
        (vec!["r", "theirs"], "v2 { }\n", 0)
    );
}

#[test]
fn a_rollout_that_has_lost_its_record_is_cleared_away_even_if_the_first_lists_hide_it() {
    for mut world in [World::new(Setup { resync: Duration::from_secs(10), ..Setup::default() }), running()] {
        world.then(Apply("r", Rolled::of("v2")), 15);
        assert_eq!(world.marked().len(), 1);

        world.play(&[Step::Rollout(LoseRecord("r")), Step::EmptyLists(2), Step::Wait(200 * SECOND)]);

        assert_eq!((world.pipeline_names(), world.stable_text()), (vec!["r", "theirs"], "v2 { }\n"));
        assert_eq!(world.marked().len(), 0);
    }
}
