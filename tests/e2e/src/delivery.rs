//! What status says of the collectors that get a Pipeline.

use std::time::Duration;

use fleet_harness::{
    rollouts::{BROKEN, contents},
    simulator::Agent,
};

use crate::prelude::*;

const FAILING: &str = "fleet_pipeline_failing_collectors{namespace=\"default\",name=\"metrics\"}";

/// Five running collectors have `env=prod`, and the first two of them `zone=a`. One more has shut down.
async fn fleet_of_five(setup: Setup) -> World {
    let mut world = setup.start().await;
    for (id, zone) in numbered(6).iter().zip(["a", "a", "b", "b", "b", "b"]) {
        world.fleet.stack().register(id, &[("env", "prod"), ("zone", zone)]);
    }
    world.run_collectors(Duration::from_millis(200)).await;
    world.fleet.stack().collectors.get_mut("h0005").unwrap().marked_inactive_at = Some(jiff::Timestamp::now());
    world
}

fn broken_in_zone_a() -> Value {
    pipeline("other").with("spec.contents", contents(BROKEN)).with("spec.matchers", json!(["zone=a"]))
}

async fn until_delivered(world: &World, reason: &str) -> Value {
    world.api.until(&pipeline("metrics"), |found| condition(found, "Delivered")["reason"] == reason).await
}

#[tokio::test]
async fn status_counts_who_gets_a_pipeline_and_who_fails_and_blames_no_pipeline() {
    let world = fleet_of_five(Setup::quick()).await;
    world.start_with_stable_version().await;
    assert_eq!(until_delivered(&world, "Loaded").await["status"]["delivery"], json!({"reach": 5, "failing": 0}));

    let other = world.api.ready(broken_in_zone_a()).await;
    let failing = until_delivered(&world, "LoadFailed").await;

    assert_eq!(condition(&failing, "Ready")["status"], "True");
    assert_eq!(condition(&failing, "Delivered")["status"], "False");
    assert_has(
        condition(&failing, "Delivered")["message"].as_str().unwrap(),
        "any of their pipelines may be the cause",
    );
    let error = &failing["status"]["delivery"]["errors"][0];
    assert_has(error["message"].as_str().unwrap(), "7:3: cannot load");
    assert!(["h0000", "h0001"].contains(&error["sampleID"].as_str().unwrap()), "{error}");
    world.controller().until_metric(FAILING, 2.0).await;
    assert_has(&world.cluster.kubectl("get fmp", "").await.ok(), "REACH   FAILING   ROLLOUT");
    assert_has(&world.cli("explain h0001", "").await.ok(), "cannot load its configuration: 7:3: cannot load");

    world.api.delete(&other).await;
    until_delivered(&world, "Loaded").await;
}

#[tokio::test]
async fn delivered_waits_for_check_ins_after_each_edit_and_counts_those_that_never_report() {
    let world = fleet_of_five(Setup::quick().set("lossBrake.percent", 100)).await;
    let metrics = pipeline("metrics");
    world.start_with_stable_version().await;
    until_delivered(&world, "Loaded").await;
    let set_silent = |is_silent| world.fleet.stack().agents.values_mut().for_each(|agent| agent.is_silent = is_silent);
    set_silent(true);
    *world.fleet.stack().agent("h0000") = Agent::never_reporting();
    world.fleet.stack().agent("h0001").refused_polls = 1;

    world.api.ready(metrics.clone().with("spec.contents", contents("second"))).await;
    world.settle("ListCollectorsV2").await;
    let waiting = world.api.get(&metrics).await.unwrap();
    assert_eq!(condition(&waiting, "Delivered")["reason"], "AwaitingCollectors");

    set_silent(false);
    assert_eq!(
        until_delivered(&world, "Loaded").await["status"]["delivery"],
        json!({"reach": 5, "failing": 0, "unknown": 1})
    );

    world.api.ready(metrics.clone().with("spec.contents", contents(BROKEN))).await;
    until_delivered(&world, "LoadFailed").await;
    until("status to exit 1", async || (world.cli("status default/metrics", "").await.code == 1).then_some(())).await;

    world.api.ready(metrics.with("spec.matchers", json!(["env=none"]))).await;
    assert_eq!(condition(&until_delivered(&world, "NoMatch").await, "Delivered")["status"], "False");
}

#[tokio::test]
async fn churn_and_a_restart_write_no_status_and_a_resync_costs_one_list_and_one_page() {
    let mut world = fleet_of_five(Setup::quick()).await;
    world.start_with_stable_version().await;
    until_delivered(&world, "Loaded").await;
    world.settle("ListCollectorsV2").await;
    let before = world.cluster.operator_writes();

    world.fleet.stack().register("newcomer", &[("env", "prod")]);
    world.controller().until_metric(&FAILING.replace("failing_collectors", "reach"), 6.0).await;
    world.start_controller(&[]).await;
    world.fleet.stack().calls.clear();
    world.settle("ListCollectorsV2").await;

    assert_eq!(world.cluster.operator_writes(), before);
    let stack = world.fleet.stack();
    assert!(stack.count("ListCollectors").abs_diff(stack.count("ListCollectorsV2")) <= 1, "{:?}", stack.calls);
}

#[tokio::test]
async fn without_version_2_delivery_is_unknown_and_switched_off_it_is_gone() {
    let mut setup = Setup::quick();
    setup.fleet.serves_v2 = false;
    let mut world = fleet_of_five(setup).await;
    world.start_with_stable_version().await;

    let unknown = until_delivered(&world, "HealthUnknown").await;
    assert_eq!(condition(&unknown, "Delivered")["status"], "Unknown");
    assert_has(condition(&unknown, "Delivered")["message"].as_str().unwrap(), "does not serve version 2");
    assert_eq!(unknown["status"]["delivery"], json!({"reach": 5}));
    assert_has(&world.cli("doctor", "").await.stdout, "the stack does not serve it");

    world.values["deliveryStatus"] = json!(false);
    world.install("--force-conflicts").await.ok();
    world.start_controller(&[]).await;
    let is_bare = |found: &Value| found["status"]["delivery"].is_null() && condition(found, "Delivered").is_null();
    world.api.until(&pipeline("metrics"), is_bare).await;
    world.fleet.stack().calls.clear();
    world.settle("ListPipelines").await;
    assert_eq!(world.fleet.stack().count("ListCollectors"), 0);
}

#[tokio::test]
async fn under_tenancy_only_the_command_shows_the_text_of_an_error() {
    let world = fleet_of_five(Setup::quick().set("controllers.tenantPolicy.enabled", true)).await;
    world.start_with_stable_version().await;
    let staged = broken_in_zone_a().with("spec.rollout.steps", json!([{"percent": 100}]));
    assert_has(message(&world.api.until_unready(&world.api.apply(staged).await, "RolledBack").await), "such as h000");
    world.api.apply(broken_in_zone_a()).await;

    let failing = until_delivered(&world, "LoadFailed").await;

    assert_has(failing["status"]["delivery"]["errors"][0]["sampleID"].as_str().unwrap(), "h000");
    let visible = world.cluster.kubectl("get pipelines,events --all-namespaces --output json", "").await.ok();
    assert!(!visible.contains("7:3") && !visible.contains("spec.contents:"), "{visible}");
    assert_has(&world.cli("status default/metrics", "").await.ok(), "7:3: cannot load");
}
