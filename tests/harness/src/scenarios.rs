//! Stories that a test tells at a small size, and a benchmark at full size.

use std::time::Duration;

use serde_json::json;

use crate::{
    World,
    api::message,
    objects::{CONTENTS, Vary, collector, core, pipeline, policy},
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

/// Gives Fleet what the tutorial starts from: 200 running collectors of the team `shop`, and two pipelines made by hand.
pub async fn stage_the_tutorial(world: &mut World) {
    for number in 1..=200 {
        let host = format!("web-{number:03}.example.com");
        let env = if number <= 150 { "staging" } else { "dev" };
        let attributes = [("team", "shop"), ("env", env), ("collector.os", "linux"), ("hostname", &host)];
        world.fleet.stack().register(&format!("shop-{number:03}"), &attributes);
    }
    let logs = "loki.source.journal \"host\" {\n  forward_to = [loki.echo.all.receiver]\n}\n\nloki.echo \"all\" { }\n";
    for (name, contents) in [("shop_metrics", CONTENTS), ("shop_logs", logs)] {
        let mut stack = world.fleet.stack();
        let made = stack.add_pipeline(name);
        made.contents = contents.into();
        made.matchers = vec!["team=\"shop\"".into()];
    }
    world.run_collectors(Duration::from_secs(1)).await;
}
