//! What the demo shows. Each step checks what it claims.

use std::time::{Duration, Instant};

use fleet_harness::{
    World,
    api::message,
    objects::{Vary, collector, pipeline, policy},
    process::Ran,
    rollouts::{BROKEN, rolled_out},
    wait::until_eq,
};
use serde_json::json;

pub(crate) fn show(command: &str, ran: &Ran) {
    println!("   $ {command}");
    ran.stdout.lines().chain(ran.stderr.lines()).for_each(|line| println!("   {line}"));
}

pub(crate) async fn kubectl(world: &World, arguments: &str, input: &str) -> Ran {
    let ran = world.cluster.kubectl(arguments, input).await;
    show(&format!("kubectl {arguments}"), &ran);
    ran
}

pub(crate) async fn tell(world: &mut World) {
    println!("\n1. Pipelines that would not load are refused: a misspelt argument, and metrics sent to Loki.");
    for (sample, reason) in
        [("alloy-argument", "did you mean scrape_interval?"), ("alloy-type", "receiver of Loki logs")]
    {
        let refused = kubectl(world, &format!("apply -f deploy/samples/invalid/{sample}.yaml"), "").await;
        assert!(refused.code != 0 && refused.stderr.contains(reason));
    }

    println!("\n2. A good one reaches Fleet.");
    kubectl(world, "apply -f deploy/samples/valid/alloy-pipeline.yaml", "").await.ok();
    world.api.until_ready(&pipeline("node-metrics")).await;
    kubectl(world, "get pipelines", "").await.ok();
    let matchers = || world.fleet.stack().pipeline("node_metrics").expect("Fleet has it").matchers;
    let wanted = matchers();
    println!("   Fleet has node_metrics for {}", wanted.join(", "));

    println!("\n3. Someone edits it in Fleet, and the controller repairs it.");
    world.fleet.stack().edit_pipeline("node_metrics", |edited| edited.matchers = vec!["env=\"dev\"".into()]);
    println!("   Fleet has node_metrics for {}", matchers().join(", "));
    until_eq(matchers, wanted).await;
    println!("   Fleet has node_metrics for {}", matchers().join(", "));
    println!("   Event: {}", world.api.until_event(&pipeline("node-metrics"), "DriftRepaired").await);

    println!("\n4. One policy reaches 1,000 collectors.");
    let ids: Vec<_> = (0..1000).map(|index| format!("host-{index:04}")).collect();
    for id in &ids {
        world.fleet.stack().register(id, &[("env", "prod"), ("collector.os", "linux")]);
    }
    world.api.create_all(ids.iter().map(|id| collector(id))).await;
    world.api.until_ready(&collector("host-0999")).await;
    let (before, began) = (world.fleet.stack().writes(), Instant::now());
    kubectl(world, "apply -f -", &policy("gold", json!({"tier": "gold"})).to_string()).await.ok();
    until_eq(|| world.fleet.stack().having("tier", "gold"), 1000).await;
    println!(
        "   1,000 collectors have tier=gold after {:.1?}. Writes to Fleet: {}",
        began.elapsed(),
        world.fleet.stack().writes() - before
    );

    println!("\n5. Before a pull request is merged, plan shows whom it reaches.");
    world.api.ready(pipeline("traces").with("spec.matchers", json!(["tier=gold"]))).await;
    let arguments = "plan --check -f -";
    let typo = policy("gold", json!({"tier": "glod"}));
    let planned = world.cli(arguments, &typo.to_string()).await;
    show(&format!("fleet-controller {arguments} < policy-with-a-typo.yaml"), &planned);
    assert!(planned.code == 3 && planned.stdout.contains("1000 lose it"));

    println!("\n6. The typo is applied all the same. The brake holds it until it is reverted.");
    kubectl(world, "apply -f -", &typo.to_string()).await.ok();
    let held = world.api.until_unready(&typo, "ChangeHeld").await;
    println!("   ChangeHeld: {}", message(&held));
    assert!(message(&held).contains("traces from 1000 of 1000 collectors"));
    assert_eq!(world.fleet.stack().having("tier", "gold"), 1000);
    println!("   1,000 collectors still have tier=gold.");
    kubectl(world, "apply -f -", &policy("gold", json!({"tier": "gold"})).to_string()).await.ok();
    world.api.until_ready(&typo).await;

    println!("\n7. A version that passes admission, but does not load, stops at 1% and is undone.");
    world.start_with_stable_version().await;
    world.run_collectors(Duration::from_secs(2)).await;
    let broken = rolled_out(BROKEN, json!([{"percent": 1}, {"percent": 20}]));
    kubectl(world, "apply --server-side --force-conflicts -f -", &broken.to_string()).await.ok();
    world.api.until(&broken, |found| message(found).contains("waiting for its canaries")).await;
    status(world).await;
    world.api.until_unready(&broken, "RolledBack").await;
    status(world).await;
    world.assert_at_rest_on("first");
    let reached = world.fleet.stack().agents.values().filter(|agent| !agent.bad_polls.is_empty()).count();
    assert_eq!(reached, 10);
    println!("   It reached {reached} of 1,000 collectors, and all have the stable version again.");
}

async fn status(world: &World) {
    show("fleet-controller status default/metrics", &world.cli("status default/metrics", "").await);
}
