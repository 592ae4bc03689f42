//! The brake on changes that take a pipeline or a key from many collectors.

use fleet_harness::scenarios::follow_advice;

use crate::{prelude::*, source::Source};

/// Registers production collectors, each with its number as `n`.
fn register(world: &World, count: usize) -> Vec<String> {
    let ids = numbered(count);
    for (number, id) in ids.iter().enumerate() {
        world.fleet.stack().register(id, &[("env", "prod"), ("n", &format!("{number:03}"))]);
    }
    ids
}

/// Runs the command that a message ends with.
async fn approve(world: &World, held: &Value) {
    let last_word = message(held).rsplit(' ').next().unwrap();
    follow_advice(world, message(held), last_word).await;
}

fn matchers(world: &World) -> String {
    world.fleet.stack().pipeline("p").unwrap().matchers.join(" ").replace('"', "")
}

#[tokio::test]
async fn a_typo_in_a_matcher_is_held_across_a_restart_until_it_is_reverted_or_approved() {
    let mut world = Setup::quick().start().await;
    register(&world, 3);
    let object = world.api.ready(pipeline("p")).await;

    world.api.edit(&object, json!({"matchers": ["env=prd"]})).await;
    let held = world.api.until_unready(&object, "ChangeHeld").await;

    assert_has(message(&held), "the edit would take p from 3 of 3 collectors");
    assert_has(&world.api.until_event(&object, "ChangeHeld").await, "approve-loss");
    world.start_controller(&[]).await;
    world.controller().until_metric("fleet_changes_held", 1.0).await;
    world.api.ready(pipeline("other")).await;
    assert_eq!(matchers(&world), "env=prod");

    world.api.edit(&object, json!({"matchers": ["env=prod"]})).await;
    world.api.until_ready(&object).await;
    world.controller().until_metric("fleet_changes_held", 0.0).await;

    approve(&world, &held).await;
    world.api.edit(&object, json!({"matchers": ["env=pord"]})).await;
    approve(&world, &world.api.until_unready(&object, "ChangeHeld").await).await;
    world.api.until_ready(&object).await;
    assert_eq!(matchers(&world), "env=pord");
}

#[tokio::test]
async fn small_losses_pass_until_they_add_up_and_switching_off_is_never_held() {
    let world = Setup::quick().start().await;
    register(&world, 100);
    let object = world.api.ready(pipeline("p")).await;

    world.api.edit(&object, json!({"matchers": ["env=prod", "n!~\"00[0-5]\""]})).await;
    world.api.until_ready(&object).await;
    world.api.edit(&object, json!({"matchers": ["env=prod", "n!~\"0[01][0-5]\""]})).await;

    let held = world.api.until_unready(&object, "ChangeHeld").await;
    assert_has(message(&held), "12 of 100 collectors, counting 6 that lost it in the last hour");
    world.api.edit(&object, json!({"enabled": false})).await;
    world.api.until_ready(&object).await;
}

#[tokio::test]
async fn a_typo_that_is_made_during_a_rollout_is_held_before_it_begins_another() {
    let world = Setup::quick().start().await;
    register(&world, 3);
    let object = world.api.ready(pipeline("p")).await;
    let edit = json!({"contents": "loki.echo \"all\" { }", "rollout": {"steps": [{"percent": 50}]}});
    world.api.edit(&object, edit).await;
    world.api.until_unready(&object, "RollingOut").await;

    world.api.edit(&object, json!({"matchers": ["env=prd"]})).await;

    assert_has(message(&world.api.until_unready(&object, "ChangeHeld").await), "3 of 3 collectors");
    assert_eq!((matchers(&world), world.fleet.stack().pipelines.len()), ("env=prod".into(), 1));
}

#[tokio::test]
async fn an_answer_with_few_rows_is_held_across_a_restart_and_an_approval_covers_it_once() {
    let mut world = Setup::quick().with_cluster_attributes().start_without_controller().await;
    let ids = register(&world, 40);
    world.start_controller(&[]).await;
    let rows = |count: usize| ids[..count].iter().map(|id| json!({"id": id, "rack": "r1"})).collect::<Value>();
    let source = Source::plain(rows(40)).await;
    let racks = world.api.ready(cluster_sync("racks", http(&source.url))).await;
    let answer = async |world: &World, count: usize| {
        source.answer(200, rows(count).to_string());
        world.api.annotate(&racks, "reconcile-requested-at", fastrand::u64(..).to_string()).await;
    };

    answer(&world, 3).await;
    let held = world.api.until_unready(&racks, "ChangeHeld").await;
    assert_has(message(&held), "would take rack from 37 of 40 collectors");
    world.start_controller(&[]).await;
    world.controller().until_metric("fleet_changes_held", 1.0).await;
    assert_eq!(world.fleet.stack().having("rack", "r1"), 40);

    let brake = core("ConfigMap", NAMESPACE, "fleet-deletion-wave");
    world.api.until(&brake, Value::is_object).await;
    approve(&world, &held).await;
    until_eq(|| world.fleet.stack().having("rack", "r1"), 3).await;
    world.api.until_gone(&brake).await;

    answer(&world, 40).await;
    until_eq(|| world.fleet.stack().having("rack", "r1"), 40).await;
    answer(&world, 3).await;
    world.api.until_unready(&racks, "ChangeHeld").await;
    answer(&world, 39).await;
    until_eq(|| world.fleet.stack().having("rack", "r1"), 39).await;
}

#[tokio::test]
async fn a_few_deletions_are_held_if_they_take_pipelines_from_many_or_an_export_from_its_readers() {
    let world = Setup::quick().start().await;
    register(&world, 11);
    let exports = "loki.echo \"all\" { }\nexport \"logs\" { value = loki.echo.all.receiver }";
    let reads = "loki.process \"a\" { forward_to = [argument.pipeline_exports.value[\"sink\"][\"logs\"]] }";
    let sink = world.api.ready(pipeline("sink").with("spec.contents", exports)).await;
    world.api.ready(pipeline("reader").with("spec.contents", reads)).await;
    for name in ["a", "b", "c"] {
        world.api.ready(pipeline(name)).await;
    }
    let brake = core("ConfigMap", NAMESPACE, "fleet-deletion-wave");

    world.api.try_delete(&sink).await.unwrap();
    let held = world.api.until_unready(&sink, "DeletionHeld").await;
    world.api.until(&brake, Value::is_object).await;
    follow_advice(&world, message(&held), "=orphan").await;
    world.api.until_gone(&brake).await;

    world.cluster.kubectl("delete pipelines a b", "").await.ok();
    world.api.try_delete(&pipeline("c")).await.unwrap();
    let held = world.api.until_unready(&pipeline("c"), "DeletionHeld").await;
    assert_has(message(&held), "would take pipelines from 11 collectors");
    assert_eq!(world.fleet.stack().pipeline_names(), ["sink", "reader", "c"]);
}

/// Three collectors that have `tier=gold` from a policy of this scope, and someone else's pipeline that needs it.
async fn with_gold(setup: Setup, policy: Value) -> (World, Value) {
    let world = setup.start().await;
    world.fleet.stack().add_pipeline("traces").matchers = vec!["tier=\"gold\"".into()];
    for id in register(&world, 3) {
        if policy["kind"] == "RemoteAttributePolicy" {
            world.api.apply(collector(&id)).await;
        }
    }
    let policy = world.api.apply(policy).await;
    until_eq(|| world.fleet.stack().having("tier", "gold"), 3).await;
    world.api.until_ready(&policy).await;
    world.settle("ListPipelines").await;
    (world, policy)
}

#[tokio::test]
async fn a_typo_in_a_policy_is_held_across_a_restart_with_no_controller_of_pipelines_and_newcomers_get_the_old_value() {
    let setup = Setup::quick().with_cluster_attributes().set("controllers.pipeline.enabled", false);
    let (mut world, gold) = with_gold(setup, cluster_policy("gold", json!({"tier": "gold"}))).await;

    world.api.edit(&gold, json!({"attributes": {"tier": "glod"}})).await;
    let held = world.api.until_unready(&gold, "ChangeHeld").await;

    assert_has(message(&held), "the edit would take the pipeline traces from 3 of 3 collectors");
    assert_has(&world.api.until_event(&gold, "ChangeHeld").await, "fmcap/gold");
    world.start_controller(&[]).await;
    world.controller().until_metric("fleet_changes_held", 1.0).await;
    register(&world, 4);
    until_eq(|| world.fleet.stack().having("tier", "gold"), 4).await;

    approve(&world, &held).await;
    until_eq(|| world.fleet.stack().having("tier", "glod"), 4).await;
    assert_eq!(world.api.until_ready(&gold).await["status"]["inForce"], Value::Null);
}

#[tokio::test]
async fn the_deletion_of_a_namespaced_policy_is_held_across_a_restart_and_approved_on_the_configmap() {
    let (mut world, gold) = with_gold(Setup::quick().with_attributes(), policy("gold", json!({"tier": "gold"}))).await;

    world.api.delete(&gold).await;

    let event = world.api.until_event(&gold, "ChangeHeld").await;
    assert_has(&event, "would take the pipeline traces from 3 of 3 collectors");
    world.start_controller(&[]).await;
    world.controller().until_metric("fleet_changes_held{change=\"deletion\"}", 1.0).await;
    assert_eq!(world.fleet.stack().having("tier", "gold"), 3);

    let brake = core("ConfigMap", NAMESPACE, "fleet-deletion-wave");
    let shown = world.api.until(&brake, |map| map["data"]["changes"].is_string()).await;
    let line = shown["data"]["changes"].as_str().unwrap().trim();
    follow_advice(&world, line, line.rsplit(' ').next().unwrap()).await;
    until_eq(|| world.fleet.stack().having("tier", "gold"), 0).await;
    world.api.until_gone(&brake).await;
}

#[tokio::test]
async fn a_discovery_that_prunes_by_a_mistyped_selector_takes_no_pipeline() {
    let world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().add_pipeline("traces").matchers = vec!["tier=\"gold\"".into()];
    let ids = register(&world, 3);
    world.api.apply(policy("gold", json!({"tier": "gold"}))).await;
    let spec = json!({"selector": {"matchers": ["env=prod"]}, "policy": {"onCollectorRemoved": "Delete"}});
    let discovery = world.api.apply(object("CollectorDiscovery", "all", spec)).await;
    until_eq(|| world.fleet.stack().having("tier", "gold"), 3).await;
    world.settle("ListPipelines").await;

    world.api.edit(&discovery, json!({"selector": {"matchers": ["env=prd"]}})).await;

    for id in &ids {
        world.api.until_gone(&collector(id)).await;
    }
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().having("tier", "gold"), 3);
}
