//! Many rollouts that begin at the same moment, each over the whole fleet.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fleet_harness::{
    World,
    objects::{Vary, pipeline},
    rollouts::contents,
    world::Setup,
};
use serde_json::json;

use crate::{attributes::register, row};

/// Looking at every collector holds the simulator up, so it is not done more often.
const LOOK_EVERY: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) async fn run(size: usize, rollouts: usize) {
    println!("\n{rollouts} rollouts at once, each over {size} collectors\n");
    let mut world = Setup::production().set("leaderElection.enabled", false).start_without_controller().await;
    register(&world, size);
    // One poll gives each a report. To keep so many polling would take the simulator both cores.
    world.fleet.stack().poll(0, 1);
    world.fleet.stack().poll(0, 1);
    world.start_controller(&[]).await;
    let objects: Vec<_> = (0..rollouts).map(|number| pipeline(&format!("p{number}"))).collect();
    for object in &objects {
        world.api.ready(object.clone()).await;
    }

    let first_call = world.fleet.stack().calls.len();
    let began = Instant::now();
    for object in objects {
        world
            .api
            .apply(object.with("spec.contents", contents("second")).with("spec.rollout.steps", json!([{"percent": 1}])))
            .await;
    }
    let milestones = [
        ("has marked collectors", "", 1),
        ("has canaries that load its trial", "trial", 1),
        ("has all of those", "trial", size / 100),
    ];
    for (what, stage, least) in milestones {
        while marks(&world, stage).values().filter(|count| **count >= least).count() < rollouts
            && began.elapsed() < PATIENCE
        {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let calls = world.fleet.stack().calls.len() - first_call;
        row(&format!("Until each {what}"), format!("{:.0?}, {calls} calls", began.elapsed()), "120 s for the first");
    }
    row("Peak memory", format!("{:.0} MiB", world.controller().process.peak_mib()), "256 MiB");
}

/// How many collectors have each mark with a value that starts with `stage`.
fn marks(world: &World, stage: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    let stack = world.fleet.stack();
    for (key, value) in stack.collectors.values().flat_map(|collector| &collector.remote_attributes) {
        *counts.entry(key.clone()).or_default() += usize::from(value.starts_with(stage));
    }
    counts
}
