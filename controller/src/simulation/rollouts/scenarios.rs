//! One scenario for each promise of a rollout. The oracle follows each, beside what it asserts itself.

use std::time::Duration;

use fleet_shared::{resources::Kind, watch::Key};
use serde_json::{Value, json};

use super::{
    reading::{MARK, Reading},
    specs::{BAD, BY_SYSTEM, LATE, LOSSY, MUTE, PICKY, ROLLED, Rolled},
    steps::RolloutStep::{self, *},
};
use crate::{
    cluster::maps::MapWrite,
    fleet::{Op, RemotePipeline, digest},
    interned::Text,
    pipelines::object::PipelineObject,
    simulation::{
        step::{self, Failure, Name, REFUSED, Step},
        world::{Setup, World},
    },
};

const SECOND: u64 = 1000;
const ALLOY: Name = ROLLED[0];
const OTEL: Name = ROLLED[1];

impl World {
    #[track_caller]
    fn then(&mut self, step: RolloutStep, seconds: u64) {
        self.play(&[Step::Rollout(step), Step::Wait(seconds * SECOND)]);
    }

    #[track_caller]
    fn until_it_says(&mut self, name: Name, words: &str) {
        for _ in 0..6000 {
            if self.message_of(name).contains(words) {
                return;
            }
            self.play(&[Step::Wait(200)]);
        }
        panic!("it has not said {words:?}, and says: {}\n{}", self.message_of(name), self.trace.join("\n"));
    }

    /// Waits for a rollout to end, and gives its reason and the version that all collectors then run.
    #[track_caller]
    fn outcome(&mut self, name: Name) -> (&str, &str) {
        for _ in 0..1200 {
            self.play(&[Step::Wait(SECOND)]);
            if self.state_of(name) != "RollingOut" {
                break;
            }
        }
        (self.state_of(name), self.fleet.stack().pipelines.get(name).map_or("none", |own| Reading::of(own).stable))
    }

    /// The collectors whose mark starts with `stage`.
    fn marked(&self, stage: &str) -> Vec<String> {
        let has_it = |(key, value): &(Text, Text)| key.starts_with(MARK) && value.starts_with(stage);
        let marked = self.fleet.stack().collectors.values().filter(|one| one.remote_attributes.iter().any(has_it));
        marked.map(|collector| collector.id.to_string()).collect()
    }

    /// The writes to Fleet so far, each in a few words, with the second at which it was made.
    fn timed_writes(&self) -> Vec<(f64, String)> {
        let describe = |line: &String| {
            let (time, write) = line.split_once(" Fleet: ")?;
            let words: Vec<&str> = write.split([' ', '_']).collect();
            let gate = ["=~", "!~"].into_iter().find(|operator| write.contains(MARK) && write.contains(operator));
            let short = match words[..] {
                ["mark", value, ..] => format!("mark {value}"),
                ["delete", ..] => "delete".into(),
                [_, _, role @ ("trial" | "canary"), _, text, ..] => {
                    format!("{role} {text}{}", gate.unwrap_or_default())
                }
                _ => format!("own {}{}", words[2], gate.unwrap_or_default()),
            };
            Some((time.trim().parse().unwrap(), short))
        };
        self.trace.iter().filter_map(describe).collect()
    }

    /// The same, without the picks.
    fn writes(&self) -> String {
        let writes = self.timed_writes().into_iter().map(|(_, write)| write).filter(|write| !write.contains("picked"));
        writes.collect::<Vec<_>>().join(", ")
    }
}

/// Sixteen collectors have the version `v1`, so the steps have one and six canaries.
fn running_as(name: Name, first: Rolled) -> World {
    let mut world = World::new(Setup { resync: Duration::from_secs(60), ..Setup::default() });
    world.then(Apply(name, Rolled { steps: &[], ..first }), 20);
    world.trace.clear();
    world
}

fn running(name: Name) -> World {
    running_as(name, Rolled::of("v1"))
}

fn rolling(name: Name, spec: Rolled, until: &str) -> World {
    let mut world = running(name);
    world.then(Apply(name, spec), 1);
    world.until_it_says(name, until);
    world
}

fn holding(name: Name) -> World {
    rolling(name, Rolled::of("v2"), "step 1: its canaries have loaded; holding")
}

fn needing_approval(version: Name) -> Rolled {
    Rolled { needs_approval: true, ..Rolled::of(version) }
}

fn awaiting_approval() -> World {
    rolling(ALLOY, needing_approval("v2"), "approve it with")
}

const TRIALS: &str = "trial v2=~, mark trial-1, mark trial-2, trial v2, delete";

#[test]
fn an_alloy_pipeline_keeps_its_name_through_a_trial_a_switch_and_the_promotion() {
    let mut world = running(ALLOY);
    let id = world.id_of(ALLOY);

    world.then(Apply(ALLOY, Rolled::of("v2")), 1);
    world.until_it_says(ALLOY, "the trial of step 1: waiting");
    let first = world.marked("trial");
    world.until_it_says(ALLOY, "holding until");

    assert_eq!((first.len(), world.marked("canary")), (1, first));
    assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
    assert_eq!(world.writes(), format!("{TRIALS}, own v1|v2, mark canary-1, mark canary-2, own v2, mark none"));
    assert_eq!(world.id_of(ALLOY), id);
    world.play(&[Step::Rest]);
}

#[test]
fn copies_stand_for_two_check_ins_before_a_wire_turns_to_them_and_after_it_turns_away() {
    for (decision, last) in [("promote", "v2"), ("abort", "v1")] {
        let mut world = rolling(ALLOY, Rolled { is_in_a_block: true, ..Rolled::of("v2") }, "holding until");

        world.then(Decide(ALLOY, decision), 0);

        assert_eq!(world.outcome(ALLOY).1, last);
        assert_eq!(
            world.writes(),
            format!("{TRIALS}, own v1|v2, mark canary-1, own {last}+copy, own {last}, mark none")
        );
        let writes = world.timed_writes();
        let gap_after =
            |text: &str| writes.windows(2).find(|pair| pair[0].1.contains(text)).map(|pair| pair[1].0 - pair[0].0);
        assert!(gap_after("v1|v2") > Some(8.0) && gap_after("+copy") > Some(8.0), "{writes:?}");
    }
}

#[test]
fn a_collector_pipeline_gets_a_second_name_in_the_order_that_leaves_no_gap() {
    let mut world = rolling(OTEL, Rolled::of("v2"), "holding until");

    assert_eq!(world.outcome(OTEL), ("Synced", "v2"));
    assert_eq!(
        world.writes(),
        "own v1!~, canary v2=~, mark canary-1, mark canary-2, own v2!~, mark none, delete, own v2"
    );
    world.play(&[Step::Rest]);
}

#[test]
fn a_new_pipeline_has_its_own_name_from_the_start_and_needs_room_for_one_pipeline_only() {
    for (name, trials) in [(ALLOY, format!("{TRIALS}, ")), (OTEL, String::new())] {
        let mut world = World::new(Setup::default());
        world.fleet.quota = Some(world.fleet.stack().pipelines.len() + 1);

        world.then(Apply(name, Rolled::of("v2")), 10);

        assert_eq!(world.outcome(name), ("Synced", "v2"));
        assert_eq!(world.writes(), format!("{trials}own v2=~, mark canary-1, mark canary-2, own v2, mark none"));
    }
}

#[test]
fn a_rollout_that_finds_the_quota_full_can_be_aborted_or_promoted() {
    for (decision, expected) in [("abort", ("RolledBack", "v1")), ("promote", ("Synced", "v2"))] {
        let mut world = running(ALLOY);
        world.fleet.quota = Some(world.fleet.stack().pipelines.len());
        world.then(Apply(ALLOY, Rolled::of("v2")), 30);
        assert!(world.message_of(ALLOY).contains("quota reached"), "{}", world.message_of(ALLOY));

        world.then(Decide(ALLOY, decision), 30);

        assert_eq!(world.outcome(ALLOY), expected);
    }
}

#[test]
fn each_cause_of_a_rollback_is_named_and_the_next_edit_reaches_every_collector() {
    for (version, cause) in [
        (BAD, "in the trial of step 1, because 1 of 1 marked collector failed to load, such as p"),
        (BAD, ": 7:3: no. Edit the spec"),
        (MUTE, "in the trial of step 1, because 1 of 1 marked collector had not reported by the deadline"),
        (LATE, "in step 1, because 1 of 1 marked collector failed to load"),
        (LOSSY, "in step 1, because the check flow had no result"),
        (REFUSED, "the pipeline was refused"),
    ] {
        let mut world = rolling(ALLOY, Rolled::of(version), "rolled back");
        assert!(world.message_of(ALLOY).contains(cause), "{}", world.message_of(ALLOY));
        assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
        world.play(&[Step::Rest]);

        world.then(Apply(ALLOY, Rolled::of("v2")), 5);

        assert_eq!(world.outcome(ALLOY), ("Synced", "v2"), "{version}");
        assert!(world.fleet.stack().collectors.keys().all(|id| world.agents.is_well(id)));
    }
}

#[test]
fn the_trial_on_every_collector_finds_a_kind_of_host_that_no_step_has() {
    let on_linux = Rolled { steps: &BY_SYSTEM[..1], ..Rolled::of(PICKY) };

    let mut world =
        rolling(ALLOY, on_linux, "rolled back in the trial on every collector, because 2 of 16 collectors fail");

    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
    assert!(!world.writes().contains("own"), "{}", world.writes());
}

#[test]
fn a_step_whose_own_canaries_fail_is_not_saved_by_those_of_the_step_before() {
    let spec = Rolled { steps: BY_SYSTEM, max_failed_percent: 34, ..Rolled::of(PICKY) };

    let mut world = rolling(OTEL, spec, "rolled back in step 2, because 1 of 1 marked collector failed");

    assert_eq!(world.outcome(OTEL), ("RolledBack", "v1"));
}

#[test]
fn what_no_canary_can_run_is_named_and_is_undone_if_it_fails_after_the_promotion() {
    for (version, cause) in [(LATE, "because 16 of 16 collectors fail to load"), (LOSSY, "because the check flow")] {
        let mut world = running_as(ALLOY, Rolled { matcher: "env=test", ..Rolled::of("v1") });
        world.then(Apply(ALLOY, Rolled::of(version)), 5);
        world.approve_all_changes();
        world.play(&[Step::Wait(15_000)]);
        let status = &world.cluster.get(Kind::Pipeline, &step::key(ALLOY)).unwrap()["status"];
        assert!(status["rollout"]["deferred"][0].as_str().unwrap().starts_with("matchers"), "{status}");

        assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
        let message = world.message_of(ALLOY);
        assert!(message.contains(&format!("rolled back after the promotion, {cause}")), "{message}");
    }
}

#[test]
fn refused_polls_and_one_failed_check_in_roll_nothing_back() {
    for fault in [RefusePolls(1), RefusePolls(5), Hiccup] {
        let mut world = running(ALLOY);
        world.then(Apply(ALLOY, Rolled::of("v2")), 1);

        for phase in [
            "trial of step 1: waiting",
            "every collector: waiting",
            "holding until",
            "going to every collector: waiting",
        ] {
            world.until_it_says(ALLOY, phase);
            world.then(fault, 0);
        }

        assert_eq!(world.outcome(ALLOY), ("Synced", "v2"), "{fault:?}");
    }
}

#[test]
fn a_collector_that_crashes_while_its_supervisor_checks_in_fails_the_step() {
    let mut world = running(OTEL);
    world.agents.crashing = world.fleet.stack().collectors.keys().cloned().collect();

    world.then(Apply(OTEL, Rolled::of("v2")), 5);

    assert_eq!(world.outcome(OTEL), ("RolledBack", "v1"));
    assert!(world.message_of(OTEL).contains("Fleet calls it unhealthy"), "{}", world.message_of(OTEL));
}

#[test]
fn without_an_injected_mark_a_rollout_waits_if_it_has_checks_and_else_goes_on_by_trials() {
    for has_check in [true, false] {
        let mut world = World::new(Setup::default());
        world.then(NoInjection, 0);
        world.then(Apply(ALLOY, Rolled { steps: &[], ..Rolled::of("v1") }), 20);

        world.then(Apply(ALLOY, Rolled { has_check, ..Rolled::of("v2") }), 600);

        if has_check {
            assert!(world.message_of(ALLOY).contains("does not pass remote attributes"), "{}", world.message_of(ALLOY));
            assert_eq!((world.pipeline_names(), world.marked("").len()), (vec!["r", "theirs"], 0));
            world.then(Decide(ALLOY, "promote"), 5);
        }
        assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
        assert!(!world.writes().contains("v1|v2"), "{}", world.writes());
    }
}

#[test]
fn a_fix_for_a_version_that_most_collectors_fail_on_is_written_in_place_after_any_approval() {
    for name in ROLLED {
        let mut world = running_as(name, Rolled::of("v1"));
        world.then(Apply(name, Rolled { steps: &[], ..Rolled::of(BAD) }), 20);

        world.then(Apply(name, needing_approval("v2")), 1);
        world.until_it_says(name, "has no canaries, as most collectors cannot load what they have");
        world.then(Decide(name, "approve"), 5);

        assert_eq!(world.outcome(name), ("Synced", "v2"));
        assert!(
            !world.writes().contains("mark canary") && !world.writes().contains("mark trial"),
            "{}",
            world.writes()
        );
    }
}

#[test]
fn an_edit_that_does_not_end_another_pipelines_outage_is_undone() {
    let mut world = running(ALLOY);
    world.then(Apply(OTEL, Rolled { steps: &[], ..Rolled::of(BAD) }), 20);

    world.then(Apply(ALLOY, Rolled::of("v2")), 5);

    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
    assert!(world.message_of(ALLOY).contains("most collectors still cannot load"), "{}", world.message_of(ALLOY));
}

#[test]
fn wider_matchers_are_tried_first_on_those_that_gain_the_pipeline_and_a_step_of_only_those_does_not_wait() {
    let mut world = running(ALLOY);
    let steps = &[(10, None), (50, Some("env=test"))];

    world.then(Apply(ALLOY, Rolled { matcher: "env=~.+", steps, ..Rolled::of("v2") }), 1);
    world.until_it_says(ALLOY, "trial of step 1: waiting");

    let gains_it = |id: &String| world.fleet.stack().collectors[id].effective("env") == "test";
    assert_eq!(world.marked("trial").iter().map(gains_it).collect::<Vec<_>>(), [true, true]);
    assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
}

#[test]
fn a_revert_to_a_version_that_was_stable_lately_skips_the_steps_but_the_way_forth_again_does_not() {
    let mut world = holding(ALLOY);
    assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
    world.trace.clear();

    world.play(&[Step::Crash(500)]);
    world.then(Apply(ALLOY, needing_approval("v1")), 10);
    assert_eq!(world.writes(), "own v1");
    assert_eq!(world.outcome(ALLOY), ("Synced", "v1"));

    world.then(Apply(ALLOY, needing_approval("v2")), 5);
    assert_eq!(world.outcome(ALLOY), ("AwaitingApproval", "v1"));
}

#[test]
fn an_abort_during_a_pause_takes_effect_when_the_pause_ends() {
    let mut world = holding(ALLOY);

    world.then(Pause(ALLOY, 20), 5);
    world.then(Decide(ALLOY, "abort"), 30);

    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
}

#[test]
fn a_version_that_nobody_ran_because_its_pipeline_was_switched_off_in_fleet_does_not_pass() {
    for name in ROLLED {
        // No list comes by itself, so only a read before the verdict can show it.
        let mut world = World::new(Setup::default());
        world.then(Apply(name, Rolled { steps: &[], ..Rolled::of("v1") }), 20);
        world.then(Apply(name, Rolled { has_check: false, ..Rolled::of(BAD) }), 0);
        while world.marked("picked").is_empty() {
            world.play(&[Step::Wait(100)]);
        }

        world.then(DisableCompanion(name), 5);

        assert_eq!(world.outcome(name), ("RolledBack", "v1"));
        assert!(
            world.message_of(name).contains("step 1, because 1 of 1 marked collector failed"),
            "{}",
            world.message_of(name)
        );
    }
}

#[test]
fn a_step_that_finds_too_few_fit_collectors_waits_and_says_why() {
    let mut world = holding(OTEL);
    let first = world.marked("canary");
    world.agents.never_reporting =
        world.fleet.stack().collectors.keys().filter(|id| !first.contains(id)).cloned().collect();

    world.play(&[Step::Wait(300 * SECOND)]);
    assert!(
        world.message_of(OTEL).contains("it has 1 of the 6 collectors that it asks for"),
        "{}",
        world.message_of(OTEL)
    );
    assert_eq!(world.marked("canary"), first);

    world.agents.never_reporting.clear();
    assert_eq!(world.outcome(OTEL), ("Synced", "v2"));
}

#[test]
fn a_mark_that_fleet_refuses_to_set_or_to_remove_holds_nothing_up_for_good() {
    for name in ROLLED {
        let mut world = running(name);
        world.agents.never_reporting = world.fleet.stack().collectors.keys().filter(|id| *id != "a").cloned().collect();
        let one_step = Rolled { steps: &[(10, None)], ..needing_approval("v2") };
        world.play(&[Step::Wait(60 * SECOND), Step::Jam("a")]);
        world.then(Apply(name, one_step), 40);
        world.fleet.heal();
        assert_eq!(
            (world.outcome(name).0.to_owned(), world.marked("canary")),
            ("AwaitingApproval".into(), vec!["a".into()])
        );

        world.play(&[Step::Jam("a")]);
        world.then(Decide(name, "abort"), 400);

        assert_eq!(world.outcome(name), ("RolledBack", "v1"));
        assert_eq!(world.pipeline_names(), [name, "theirs"]);
    }
}

#[test]
fn a_new_cluster_that_adopts_a_pipeline_clears_the_lost_clusters_rollout_away() {
    for (name, phase) in [(ALLOY, "trial of step 2: waiting"), (ALLOY, "holding until"), (OTEL, "holding until")] {
        let mut world = rolling(name, Rolled::of("v2"), phase);
        world.then(LoseRecord(name), 0);
        for pipeline in world.fleet.change(world.now).pipelines.values_mut().filter(|one| one.name.starts_with(name)) {
            pipeline.metadata.as_mut().unwrap()["fleetmanagement.grafana.com/owner"]["cluster"] = json!("lost");
        }
        let exported = Rolled { steps: &[], ..Rolled::of("v1") };
        let adopting = json!({"fleetmanagement.grafana.com/import-mode": "adopt"});
        world.cluster.objects.remove(&(Kind::Pipeline, step::key(name)));
        world.cluster.apply_json(
            Kind::Pipeline,
            &step::key(name),
            "new",
            [adopting, exported.to_json(name)],
            world.now.wall,
        );
        world.oracle.tracked(name).see_edit(exported, true);

        world.play(&[Step::Wait(20 * SECOND)]);

        assert_eq!(world.outcome(name), ("Synced", "v1"), "{phase}");
        assert_eq!((world.pipeline_names(), world.marked("").len()), (vec![name, "theirs"], 0), "{phase}");
        assert_eq!(Reading::of(&world.fleet.stack().pipelines[name]).mark, None);
    }
}

#[test]
fn a_rollout_that_the_first_format_has_stored_ends_in_order_and_comes_to_its_approval_again() {
    const OLD_MARK: &str = "fleet_rollout_0123456789ab";
    let spec = needing_approval("v2");
    let mut world = running(ALLOY);
    world.crash(Duration::from_secs(1));
    world.then(Apply(ALLOY, spec), 0);
    let object = world.cluster.get(Kind::Pipeline, &step::key(ALLOY)).unwrap().clone();
    let attempt = PipelineObject::read(step::key(ALLOY), &object).unwrap().attempt().to_owned();
    let stable = world.fleet.stack().pipelines[ALLOY].clone();
    let with = |matcher: &str| vec!["env=prod".to_owned(), format!("{OLD_MARK}{matcher}\"canary\"")];
    let name = "r_canary_0123456789ab".to_owned();
    let canary = RemotePipeline {
        id: "".into(),
        name,
        contents: spec.text(ALLOY).as_str().into(),
        matchers: with("="),
        ..stable.clone()
    };
    world.fleet.put(RemotePipeline { matchers: with("!="), ..stable.clone() }, world.now);
    world.fleet.put(canary, world.now);
    let marked = world.fleet.change(world.now).collectors.get_mut("p09").unwrap();
    *marked = marked.after(&[Op::Add(OLD_MARK.into(), "canary".into())]);
    let record: Value = json!({
        "namespace": "default", "name": ALLOY, "uid": object["metadata"]["uid"], "pipeline": ALLOY, "id": stable.id,
        "stable": {"matchers": ["env=prod"], "enabled": true, "configType": "CONFIG_TYPE_ALLOY", "source": null, "generation": 1},
        "attempt": attempt, "mark": OLD_MARK, "hasBegun": true,
        "phase": {"step": {"place": 0, "movedAt": "2026-01-01T00:00:00Z"}},
        "spent": {"approve": "", "promote": "", "abort": "", "retry": ""},
    });
    let data = [("version", "1"), ("record", &record.to_string()), ("contents", &stable.contents)];
    let data = Some(data.map(|(key, value)| (key.into(), value.into())).into());
    let name = format!("fleet-rollout-{}", digest(&Key::new("default", ALLOY).to_string()));
    world.cluster.write_page(&MapWrite { name, version: None, data });
    // Its canary has the second name until the mark is off.
    world.oracle.touch(ALLOY);

    world.play(&[Step::Wait(10 * SECOND)]);

    assert_eq!(world.outcome(ALLOY), ("AwaitingApproval", "v1"));
    assert_eq!(world.writes(), format!("own v1!~, mark none, delete, own v1, {TRIALS}, own v1|v2, mark canary-1"));
}

#[test]
fn after_a_rollback_drift_repair_defends_the_stable_version_also_across_a_restart() {
    let mut world = rolling(ALLOY, Rolled::of(BAD), "rolled back");

    world.play(&[Step::Crash(500), Step::RemovePipeline(ALLOY), Step::Wait(10 * SECOND)]);
    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));

    world.play(&[Step::EditPipeline(ALLOY), Step::Wait(70 * SECOND)]);
    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
}

#[test]
fn a_revert_in_a_step_only_cleans_up_and_a_new_edit_starts_again_with_the_same_canary() {
    let mut world = holding(ALLOY);
    let first = world.marked("canary");

    world.then(Apply(ALLOY, Rolled::of("v3")), 20);
    world.until_it_says(ALLOY, "holding until");
    assert_eq!(world.marked("canary"), first);

    world.trace.clear();
    world.then(Apply(ALLOY, Rolled::of("v1")), 15);
    assert_eq!((world.state_of(ALLOY), &*world.writes()), ("Synced", "own v1, mark none"));
}

#[test]
fn an_approval_counts_only_for_the_generation_that_it_names() {
    let mut world = running(ALLOY);
    world.then(Apply(ALLOY, needing_approval("v2")), 5);
    world.then(Decide(ALLOY, "approve"), 0);

    world.then(Apply(ALLOY, needing_approval("v3")), 600);
    assert_eq!((world.state_of(ALLOY), world.marked("canary").len()), ("AwaitingApproval", 1));
    assert!(world.message_of(ALLOY).ends_with("fmp/r fleetmanagement.grafana.com/rollout-approve=3/1"));

    world.then(Decide(ALLOY, "approve"), 5);
    assert_eq!(world.outcome(ALLOY), ("Synced", "v3"));
}

#[test]
fn an_approval_does_not_outlast_a_rollback() {
    let mut world = awaiting_approval();
    world.then(Decide(ALLOY, "approve"), 5);
    world.then(Decide(ALLOY, "abort"), 30);

    world.then(Decide(ALLOY, "retry"), 5);
    assert_eq!(world.outcome(ALLOY), ("AwaitingApproval", "v1"));

    world.then(Decide(ALLOY, "approve"), 5);
    assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
}

#[test]
fn a_long_wait_for_approval_outlasts_churn_a_silent_canary_and_a_restart() {
    let mut world = awaiting_approval();

    for _ in 0..3 {
        world.then(Churn, 20);
        assert_eq!(world.outcome(ALLOY), ("AwaitingApproval", "v1"));
    }
    world.then(Silence, 100);
    world.play(&[Step::Crash(500), Step::Wait(200 * SECOND)]);

    assert_eq!(world.state_of(ALLOY), "AwaitingApproval", "{}", world.message_of(ALLOY));
}

#[test]
fn a_version_whose_canaries_go_silent_in_the_hold_is_rolled_back() {
    let mut world = holding(OTEL);

    world.then(Silence, 0);

    assert_eq!(world.outcome(OTEL), ("RolledBack", "v1"));
    assert!(world.message_of(OTEL).contains("went silent after loading"), "{}", world.message_of(OTEL));
}

#[test]
fn canaries_that_leave_are_replaced_once_with_a_whole_new_hold() {
    for leaving in [Churn, Vanish] {
        let few = |version| Rolled { matcher: "env=test", ..Rolled::of(version) };
        let mut world = running_as(OTEL, few("v1"));
        world.then(Apply(OTEL, few("v2")), 1);
        world.until_it_says(OTEL, "holding until");
        let first = world.marked("canary");

        world.then(leaving, 0);
        world.until_it_says(OTEL, "picking its canaries");
        world.until_it_says(OTEL, "holding until");
        let second = world.marked("canary");
        assert!(second.len() == 1 && second != first, "{first:?}, then {second:?}");

        world.then(leaving, 0);
        assert_eq!(world.outcome(OTEL), ("RolledBack", "v1"));
        assert!(world.message_of(OTEL).contains("have left Fleet"), "{}", world.message_of(OTEL));
    }
}

#[test]
fn an_abort_holds_until_a_retry_and_does_not_strike_again() {
    let mut world = holding(ALLOY);

    world.then(Decide(ALLOY, "abort"), 200);
    assert!(world.state_of(ALLOY) == "RolledBack" && world.message_of(ALLOY).contains("it was aborted"));

    world.then(Decide(ALLOY, "retry"), 5);
    assert_eq!(world.outcome(ALLOY), ("Synced", "v2"));
}

#[test]
fn what_cannot_be_asked_is_waited_for_past_the_deadline_and_a_person_can_still_promote() {
    for (fault, why) in [
        (Step::Rollout(NoV2), "does not serve version 2"),
        (Step::Rollout(PrometheusDown), "Prometheus is down"),
        (Step::FleetFails(Failure::Breaks, 100), "Fleet answers internal"),
    ] {
        let mut world = holding(ALLOY);

        world.play(&[fault, Step::Wait(200 * SECOND)]);
        assert!(
            world.state_of(ALLOY) == "RollingOut" && world.message_of(ALLOY).contains(why),
            "{}",
            world.message_of(ALLOY)
        );
        assert_eq!(world.marked("canary").len(), 1);

        world.fleet.heal();
        world.then(Decide(ALLOY, "promote"), 15);
        assert_eq!((world.state_of(ALLOY), world.marked("").len()), ("Synced", 0));
    }
}

#[test]
fn a_freeze_holds_a_rollback_and_the_deadline() {
    for (version, after_the_thaw) in [(BAD, "RolledBack"), (MUTE, "RollingOut")] {
        let mut world = rolling(ALLOY, Rolled::of(version), "waiting for its canaries");

        world.play(&[Step::Freeze, Step::Wait(300 * SECOND)]);
        assert_eq!((world.state_of(ALLOY), world.marked("trial").len()), ("Frozen", 1));

        world.play(&[Step::Thaw, Step::Wait(40 * SECOND)]);
        assert_eq!(world.state_of(ALLOY), after_the_thaw);
    }
}

#[test]
fn switching_off_and_deleting_act_at_once_on_every_version() {
    let served = |world: &World| world.fleet.stack().pipelines.values().filter(|pipeline| pipeline.enabled).count();
    for (name, phase) in [(ALLOY, "trial of step 1: waiting"), (ALLOY, "holding until"), (OTEL, "holding until")] {
        for step in [Switch(name, false), Delete(name)] {
            let mut world = rolling(name, Rolled { is_in_a_block: true, ..Rolled::of("v2") }, phase);
            assert_ne!(served(&world), 0);

            world.then(step, 5);

            assert_eq!(served(&world), 0, "{step:?}\n{}", world.trace.join("\n"));
            world.play(&[Step::Rest]);
        }
    }
}

#[test]
fn switching_off_and_deleting_do_not_wait_for_a_record_that_cannot_be_stored() {
    for step in [Switch(ALLOY, false), Delete(ALLOY)] {
        let mut world = running(ALLOY);
        world.play(&[Step::ClusterFails(100)]);
        world.then(Apply(ALLOY, Rolled::of("v2")), 5);

        world.then(step, 4);

        assert!(world.fleet.stack().pipelines.get(ALLOY).is_none_or(|stable| !stable.enabled), "{step:?}");
    }
}

#[test]
fn switching_off_and_on_again_is_no_way_past_the_steps() {
    let mut world = running(ALLOY);

    world.then(Apply(ALLOY, Rolled { is_off: true, ..Rolled::of(BAD) }), 10);
    world.then(Switch(ALLOY, true), 5);

    assert_eq!(world.outcome(ALLOY), ("RolledBack", "v1"));
    assert!(world.fleet.stack().pipelines[ALLOY].enabled);
}

#[test]
fn two_rollouts_take_different_canaries_and_neither_takes_one_that_is_silent() {
    let half = Rolled { matcher: "env=test", steps: &[(50, None)], ..Rolled::of("v1") };
    for (silent, expected) in
        [(vec![], ["p01", "p02", "p03", "p04"]), (vec!["p01", "p02"], ["p03", "p03", "p04", "p04"])]
    {
        let mut world = World::new(Setup::default());
        world.then(PrometheusDown, 10);
        world.agents.silent.extend(silent.into_iter().map(String::from));
        world.play(&[Step::Wait(700 * SECOND)]);

        world.play(&[Step::Rollout(Apply(ALLOY, half)), Step::Rollout(Apply(OTEL, half)), Step::Wait(25 * SECOND)]);

        let mut canaries = [world.marked("trial"), world.marked("canary")].concat();
        canaries.sort();
        assert_eq!(canaries, expected);
        world.play(&[Step::Settle]);
        assert_eq!(world.pipeline_names(), ["r", "s", "theirs"]);
    }
}

#[test]
fn a_rollout_is_cleared_away_without_its_object_or_without_its_record() {
    for name in ROLLED {
        let mut world = rolling(name, Rolled { orphans: true, ..Rolled::of("v2") }, "holding until");
        world.then(Delete(name), 15);
        assert_eq!(world.outcome(name), ("gone", "v1"));
        assert_eq!((world.pipeline_names(), world.marked("").len()), (vec![name, "theirs"], 0));

        let mut world = holding(name);
        world.then(LoseRecord(name), 10);
        assert_eq!(world.outcome(name), ("Synced", "v2"));
        assert_eq!((world.pipeline_names(), world.marked("").len()), (vec![name, "theirs"], 0));
    }
}

#[test]
fn a_rollout_that_has_lost_its_record_is_cleared_away_even_if_the_first_lists_hide_it() {
    for name in ROLLED {
        for mut world in [World::new(Setup { resync: Duration::from_secs(10), ..Setup::default() }), running(name)] {
            world.then(Apply(name, Rolled::of("v2")), 1);
            world.until_it_says(name, "waiting for its canaries");

            world.play(&[Step::Rollout(LoseRecord(name)), Step::EmptyLists(2), Step::Wait(10 * SECOND)]);

            assert_eq!(world.outcome(name), ("Synced", "v2"));
            assert_eq!((world.pipeline_names(), world.marked("").len()), (vec![name, "theirs"], 0));
        }
    }
}
