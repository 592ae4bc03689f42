//! Stories that a test tells at a small size, and a benchmark at full size.

use serde_json::json;

use crate::{
    World,
    api::message,
    objects::{Vary, collector, core, pipeline, policy},
    wait::until_eq,
};

/// Fills the namespace `doomed`, deletes it with the real namespace controller, and checks that
/// Fleet stays as it is. Gives the message that says how to go on.
pub async fn delete_a_namespace(world: &mut World, pipelines: usize, collectors: usize) -> String {
    world.cluster.start_controllers("namespace");
    let namespace = world.api.apply(core("Namespace", "", "doomed")).await;
    let there = |object: serde_json::Value| object.with("metadata.namespace", "doomed");
    for index in 0..collectors {
        world.fleet.stack().register(&format!("h{index}"), &[("env", "prod")]);
    }
    world.api.apply(there(policy("tiers", json!({"tier": "gold"})))).await;
    world.api.apply(there(policy("owners", json!({"owner": "platform"})))).await;
    world.api.create_all((0..collectors).map(|index| there(collector(&format!("h{index}"))))).await;
    world.api.create_all((0..pipelines).map(|index| there(pipeline(&format!("p{index}"))))).await;
    world.api.until_all_ready(&there(collector("")), collectors).await;
    world.api.until_all_ready(&there(pipeline("")), pipelines).await;
    until_eq(|| world.fleet.stack().having("owner", "platform"), collectors).await;
    let writes = world.fleet.stack().writes();

    world.api.try_delete(&namespace).await.expect("the deletion is admitted");

    world.api.until_gone(&there(policy("tiers", json!({})))).await;
    world.api.until_unready(&there(collector(&format!("h{}", collectors - 1))), "DeletionHeld").await;
    let held = world.api.until_unready(&there(pipeline("p0")), "DeletionHeld").await;
    world.start_controller(&[]).await;
    world.controller().until_metric("fleet_deletions_held", (pipelines + collectors) as f64).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().writes(), writes);
    message(&held).into()
}

/// Runs the kubectl command in `message` that ends with `ending`.
pub async fn follow_advice(world: &World, message: &str, ending: &str) {
    let through = &message[..message.find(ending).expect("the message has that command") + ending.len()];
    world.cluster.kubectl(through.rsplit("kubectl").next().unwrap_or_default(), "").await.ok();
}
