//! The brake on waves of deletions, and the freeze.

use fleet_harness::scenarios::{delete_a_namespace, follow_advice};

use crate::prelude::*;

#[tokio::test]
async fn deleting_a_namespace_changes_nothing_in_fleet_until_it_is_approved() {
    let mut world = Setup::quick().with_attributes().start().await;
    let advice = delete_a_namespace(&mut world, 21, 30).await;

    follow_advice(&world, &advice, "=approve").await;

    world.api.until_gone(&core("Namespace", "", "doomed")).await;
    assert_eq!(world.fleet.stack().pipeline_names(), [""; 0]);
    assert_eq!(world.fleet.stack().remote("h0"), "");
    world.api.until_gone(&core("ConfigMap", NAMESPACE, "fleet-deletion-wave")).await;
}

#[tokio::test]
async fn a_pruned_wave_can_be_orphaned_and_a_small_one_needs_no_approval() {
    let world = Setup::quick().set("deletionBrake.pipelines", 3).start().await;
    let all: Vec<_> = (0..7).map(|index| pipeline(&format!("p{index}"))).collect();
    world.api.create_all(all.clone()).await;
    world.api.until_all_ready(&all[0], 7).await;

    world.cluster.kubectl("delete pipelines p0 p1 p2 p3 --wait=false", "").await.ok();

    let advice = world.api.until_event(&all[0], "DeletionHeld").await;
    follow_advice(&world, &advice, "=orphan").await;
    world.api.until_all_ready(&all[0], 3).await;
    assert_eq!(world.fleet.stack().pipelines.len(), 7);
    world.cluster.kubectl("delete pipelines p4 p5 p6", "").await.ok();
    assert_eq!(world.fleet.stack().pipelines.len(), 4);
}

#[tokio::test]
async fn a_freeze_keeps_a_rollback_made_in_fleet_without_the_webhook_and_across_a_restart() {
    let mut world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().register("a", &[]);
    let host = world.api.ready(collector("a").with("spec.remoteAttributes.k", "v")).await;
    let rolled_back = world.api.ready(pipeline("p")).await;
    world.webhook = None;

    world.cluster.kubectl(&format!("-n {NAMESPACE} create configmap fleet-freeze"), "").await.ok();
    world.controller().until_metric("fleet_writes_frozen", 1.0).await;
    let writes = world.fleet.stack().writes();
    world.fleet.stack().edit_pipeline("p", |edited| edited.enabled = Some(false));
    world.fleet.stack().register("a", &[]).remote_attributes.clear();

    let frozen = world.api.until_unready(&rolled_back, "Frozen").await;
    world.api.until_unready(&host, "Frozen").await;
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().writes(), writes);

    follow_advice(&world, message(&frozen), "configmap fleet-freeze").await;
    until_remote(&world, "a", "k=v").await;
    until_eq(|| world.fleet.stack().pipeline("p").unwrap().enabled, Some(true)).await;
}

#[tokio::test]
async fn a_freeze_lets_through_the_pipelines_that_it_names_and_no_other() {
    let world = Setup::quick().start().await;
    let named = world.api.ready(pipeline("named")).await;
    let other = world.api.ready(pipeline("other")).await;
    world.cluster.kubectl(&format!("-n {NAMESPACE} create configmap fleet-freeze"), "").await.ok();
    world.controller().until_metric("fleet_writes_frozen", 1.0).await;
    for object in [&named, &other] {
        world.api.edit(object, json!({"enabled": false})).await;
        world.api.until_unready(object, "Frozen").await;
    }

    world.api.annotate(&core("ConfigMap", NAMESPACE, "fleet-freeze"), "except", "elsewhere/other, default/named").await;

    world.api.until_ready(&named).await;
    world.settle("ListPipelines").await;
    let is_on = |name| world.fleet.stack().pipeline(name).unwrap().enabled == Some(true);
    assert_eq!(["named", "other"].map(is_on), [false, true]);
}
