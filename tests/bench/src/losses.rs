//! What the brake's count adds to the edit of a policy.

use std::time::{Duration, Instant};

use fleet_harness::{World, objects::cluster_policy, wait::until, world::Setup};
use serde_json::{Value, json};

use crate::{
    attributes::{register, report_health},
    pipelines::summary,
    row,
};

const PIPELINES: usize = 200;
const EDITS: usize = 5;

pub(crate) async fn run(size: usize) {
    let setup = Setup::production().with_cluster_attributes().set("leaderElection.enabled", false);
    let mut world = setup.start_without_controller().await;
    let attributes =
        json!({"tier": "silver", "owner": "platform", "cost-centre": "4711", "sampling": "0.1", "retention": "30d"});
    lay_out(&world, size, &attributes);
    let defaults = world.api.apply(cluster_policy("defaults", attributes)).await;

    world.start_controller(&[]).await;
    world.api.until_ready(&defaults).await;
    let mut times = Vec::new();
    for _ in 0..EDITS {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let began = Instant::now();
        world.api.edit(&defaults, json!({"attributes": {"tier": "slivre"}})).await;
        world.api.until_unready(&defaults, "ChangeHeld").await;
        times.push(began.elapsed());
        world.api.edit(&defaults, json!({"attributes": {"tier": "silver"}})).await;
        world.api.until_ready(&defaults).await;
    }
    row("A typo that takes all 200 pipelines, until it says ChangeHeld", summary(times), "");
    let counted = first_write(&world, &defaults, "silver-1").await;
    world.api.until_ready(&defaults).await;
    let peak = world.controller().process.peak_mib();

    world.start_controller(&["--max-loss-percent=100"]).await;
    tokio::time::sleep(Duration::from_secs(30)).await;
    let uncounted = first_write(&world, &defaults, "silver-2").await;
    let case = "An edit of every collector that takes none, until its first write";
    row(case, format!("{counted:.2?}"), format!("{uncounted:.2?} without the count; at most 2 s more"));
    row("Peak memory", format!("{peak:.0} MiB"), "256 MiB at 300,000");
}

/// Each pipeline matches on the policy's key, and on a team, a zone or, for one in twenty, the host's name.
fn lay_out(world: &World, size: usize, attributes: &Value) {
    register(world, size);
    for collector in world.fleet.stack().collectors.values_mut() {
        collector.remote_attributes = serde_json::from_value(attributes.clone()).expect("a map");
    }
    for number in 0..PIPELINES {
        let own = match number % 20 {
            0 => format!("hostname=~\"host-.*{}[.].*\"", number / 20),
            1..5 => format!("zone=~\"eu-west-({}|0)\"", number % 12),
            _ => format!("team=\"team-{}\"", number % 40),
        };
        world.fleet.stack().add_pipeline(&format!("p{number}")).matchers = vec!["tier=~\"silver.*\"".into(), own];
    }
    report_health(world);
}

async fn first_write(world: &World, policy: &Value, tier: &str) -> Duration {
    let writes = world.fleet.stack().writes();
    let began = Instant::now();
    world.api.edit(policy, json!({"attributes": {"tier": tier}})).await;
    until("a write", async || (world.fleet.stack().writes() > writes).then_some(())).await;
    began.elapsed()
}
