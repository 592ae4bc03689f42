//! Stories that once went wrong. The ledger judges each, beside what it asserts itself.

use std::time::Duration;

use fleet_shared::resources::Kind;
use serde_json::json;

use super::{
    cluster::reason,
    step::{
        self, Collector, Failure, LARGE, Name, Pipeline, Spec,
        Step::{self, *},
        THEIRS,
    },
    world::{Setup, World},
};

const PIPELINE: Kind = Kind::Pipeline;
const COLLECTOR: Kind = Kind::Collector;

impl World {
    #[track_caller]
    pub(super) fn play(&mut self, steps: &[Step]) {
        for step in steps {
            self.take(*step);
            assert_eq!(self.violation(), None, "\n{}", self.trace.join("\n"));
        }
    }

    pub(super) fn pipeline_names(&self) -> Vec<&str> {
        self.fleet.stack().pipelines.keys().map(String::as_str).collect()
    }

    pub(super) fn id_of(&self, name: &str) -> String {
        self.fleet.stack().pipelines[name].id.to_string()
    }

    pub(super) fn attribute(&self, id: &str, key: &str) -> Option<&str> {
        self.fleet.stack().collectors[id].remote_attributes.get(key).map(|value| &**value)
    }

    pub(super) fn says(&self, kind: Kind, name: &str) -> &str {
        self.cluster.get(kind, &step::key(name)).map_or("gone", reason)
    }

    /// How many lines of the trace have all these parts.
    pub(super) fn count(&self, parts: &[&str]) -> usize {
        self.trace.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }
}

#[track_caller]
fn play(steps: &[Step]) -> World {
    let mut world = World::new(Setup::default());
    world.play(steps);
    world
}

fn pipeline(object: Name, spec: Pipeline) -> Step {
    Apply(object, Spec::Pipeline(spec))
}

fn collector(spec: Collector) -> Step {
    Apply(spec.id, Spec::Collector(spec))
}

#[test]
fn an_orphan_keeps_its_keys_although_another_member_of_its_batch_is_stuck() {
    let orphan = collector(Collector { orphans: true, ..Collector::of("b") });
    let mut world = play(&[Jam("a"), Populate(COLLECTOR), Wait(20_000), orphan, Delete(COLLECTOR, "b")]);

    world.play(&[Wait(5000), SetAttribute("b", "team", Some("by hand")), Crash(1000), Wait(20_000), Settle]);

    assert_eq!([world.attribute("a", "team"), world.attribute("b", "team")], [Some("red"), Some("by hand")]);
}

#[test]
fn collectors_that_leave_fleet_leave_no_claims() {
    let mut world = play(&[ObjectsStall, Populate(COLLECTOR), Wait(10_000)]);

    world.play(&[Leave("a"), Leave("b"), Delete(COLLECTOR, "b"), Settle]);

    let claims = world.cluster.claims();
    assert_eq!([claims["a"].len(), claims["c"].len()], [0, 1]);
    assert!(!claims.contains_key("b"));
}

#[test]
fn a_copy_with_our_stamp_is_not_ours() {
    let mut world = play(&[pipeline("a", Pipeline::named("a")), Settle, CopyPipeline("a"), Settle]);
    assert_eq!(world.pipeline_names(), ["a", "copy_of_a", THEIRS]);

    world.play(&[Delete(PIPELINE, "a"), Settle]);

    assert_eq!(world.pipeline_names(), ["copy_of_a", THEIRS]);
}

#[test]
fn an_orphaned_pipeline_is_no_leftover_of_the_next_object_with_that_name() {
    let orphan = pipeline("a", Pipeline { orphans: true, ..Pipeline::named("a") });

    let world = play(&[orphan, Settle, Delete(PIPELINE, "a"), Settle, pipeline("a", Pipeline::named("b")), Settle]);

    assert_eq!(world.pipeline_names(), ["a", "b", THEIRS]);
}

#[test]
fn a_pipeline_is_handed_over_within_a_namespace_only() {
    for (heir, deletions) in [("b", 0), ("e", 1)] {
        let wanted = Pipeline::named("a");
        let mut world = play(&[pipeline("a", wanted), Settle, pipeline(heir, wanted), Settle]);
        assert_eq!(world.says(PIPELINE, heir), "Conflict");
        let id = world.id_of("a");

        world.play(&[Delete(PIPELINE, "a"), Settle]);

        assert_eq!((world.says(PIPELINE, heir), world.count(&["Fleet: delete"])), ("Synced", deletions));
        assert_eq!(world.id_of("a") == id, deletions == 0);
    }
}

#[test]
fn empty_and_partial_lists_release_no_finalizer() {
    for bad_list in [EmptyLists(1), EmptyLists(20), PartialList("a")] {
        let mut world = play(&[Populate(PIPELINE), Populate(COLLECTOR), Settle, Freeze, bad_list]);

        world.play(&[Delete(PIPELINE, "a"), Delete(COLLECTOR, "a"), Resync, Wait(30_000)]);
        assert_eq!([world.says(PIPELINE, "a"), world.says(COLLECTOR, "a")], ["Frozen"; 2], "{bad_list:?}");

        world.play(&[Settle]);
        assert_eq!((world.pipeline_names()[0], world.attribute("a", "team")), ("b", None));
    }
}

#[test]
fn a_pipeline_whose_id_was_never_told_is_found_although_lists_are_empty() {
    let mut world = play(&[Settle, EmptyLists(20)]);
    world.play(&[CrashAtWrite(3000), pipeline("a", Pipeline::named("a")), Wait(2000), Delete(PIPELINE, "a")]);
    assert_eq!(world.pipeline_names(), ["a", THEIRS]);

    world.play(&[Wait(20_000)]);

    assert_eq!((world.says(PIPELINE, "a"), world.pipeline_names()), ("gone", vec![THEIRS]));
}

#[test]
fn a_decision_on_one_wave_outlasts_that_on_the_next() {
    let mut world = play(&[Populate(PIPELINE), Populate(COLLECTOR), Settle, ObjectsStall]);

    world.play(&[DeleteAll(PIPELINE), Decide("orphan"), Wait(5000), DeleteAll(COLLECTOR), Decide("approve"), Settle]);

    assert_eq!(world.count(&["a person says"]), 2);
    assert_eq!(world.pipeline_names(), ["a", "b", "c", "d", "e", THEIRS]);
    assert_eq!(step::NAMES.map(|id| world.attribute(id, "team")), [None; 5]);
}

#[test]
fn unreadable_claims_hold_up_no_pipeline_and_collectors_say_why() {
    let mut world = play(&[pipeline("a", Pipeline::named("a")), Settle, Crash(1000)]);
    world.cluster.patch_map("fleet-journal-x", &json!({"data": {"version": "9"}}));

    world.play(&[Delete(PIPELINE, "a"), collector(Collector::of("a")), Wait(10_000)]);

    assert_eq!([world.says(PIPELINE, "a"), world.says(COLLECTOR, "a")], ["gone", "Starting"]);
    assert_eq!(world.attribute("a", "team"), None);
}

#[test]
fn a_missing_crd_holds_up_a_deletion_for_a_minute_at_most() {
    for (kind, meanwhile) in [(Kind::RemoteAttributePolicy, "gone"), (COLLECTOR, "Starting")] {
        let mut world = World::new(Setup { missing_kind: Some(kind), ..Setup::default() });

        world.play(&[pipeline("a", Pipeline::named("a")), Wait(10_000), Delete(PIPELINE, "a"), Wait(10_000)]);
        assert_eq!(world.says(PIPELINE, "a"), meanwhile);

        world.play(&[Wait(45_000)]);
        assert_eq!(world.pipeline_names(), [THEIRS]);
    }
}

#[test]
fn repairs_of_a_name_slow_down() {
    let mut world = World::new(Setup { resync: Duration::from_secs(60), ..Setup::default() });
    world.play(&[collector(Collector { name: Some("edge"), ..Collector::of("a") }), Settle]);

    for _ in 0..5 {
        world.play(&[Rename("a"), Resync, Wait(5000)]);
    }

    assert_eq!((world.says(COLLECTOR, "a"), world.count(&["Fleet: replace"])), ("Contested", 1 + 3));
}

#[test]
fn a_freeze_does_not_turn_reported_drift_into_a_change() {
    let mut world = World::new(Setup { reports_drift: true, ..Setup::default() });
    world.play(&[collector(Collector { enabled: Some(true), ..Collector::of("a") }), Settle, SwitchOff("a"), Settle]);

    world.play(&[Freeze, Apply("a", Spec::Sync), Wait(5000)]);
    assert_eq!(world.says(COLLECTOR, "a"), "Frozen");
    world.play(&[Crash(1000), Wait(5000), Settle]);

    assert_eq!((world.says(COLLECTOR, "a"), world.attribute("a", "rack")), ("Drifted", Some("first")));
    assert_eq!(world.fleet.stack().collectors["a"].enabled, Some(false));
}

#[test]
fn an_outage_does_not_leave_a_batch_in_pieces() {
    let world = play(&[WritesFail(Failure::Breaks, 8), Populate(COLLECTOR), Wait(300_000), Settle]);

    assert_eq!([world.count(&["Fleet: bulk", ": internal"]), world.count(&["Fleet: bulk", ": ok"])], [8, 2]);
}

#[test]
fn large_contents_stay_in_the_cluster_until_they_are_sent() {
    let large = pipeline("a", Pipeline { contents: LARGE, ..Pipeline::named("a") });

    let world = play(&[large, Rest, EditPipeline("a"), Rest]);

    assert_eq!([world.count(&["are read from the cluster"]), world.count(&["Fleet: "])], [2, 2]);
}

#[test]
fn a_key_is_claimed_before_it_is_sent_whenever_its_list_arrives() {
    for seed in 0..20 {
        let mut world = World::new(Setup { seed, resync: Duration::from_millis(600), ..Setup::default() });
        world.play(&[Populate(COLLECTOR), Apply("a", Spec::Sync), Wait(2000)]);

        for env in ["test", "prod", "test", "prod"] {
            world.play(&[Register("a", env), Leave("b"), Wait(1000), Register("b", env), Wait(1000)]);
        }

        world.play(&[Settle]);
        assert_eq!(world.cluster.claims()["b"], ["rack", "team"]);
    }
}

#[test]
fn a_collector_is_read_again_after_its_replacement_was_throttled() {
    let named = collector(Collector { name: Some("edge"), ..Collector::of("a") });
    let mut world = play(&[WritesFail(Failure::Throttles, 7), named, Wait(5000)]);

    world.play(&[SetAttribute("a", THEIRS, Some("by hand")), Wait(120_000), Settle]);

    assert_eq!((world.count(&["Fleet: replace"]), world.attribute("a", THEIRS)), (8, Some("by hand")));
}

#[test]
fn a_sync_fetches_again_for_a_collector_that_was_selected_while_the_controller_was_down() {
    let mut world = play(&[Register("a", "test"), Populate(COLLECTOR), Apply("a", Spec::Sync), Rest]);

    world.play(&[Crash(3000), Register("a", "prod"), Settle]);

    assert_eq!(world.attribute("a", "rack"), Some("first"));
}
