use std::time::{Duration, Instant};

use fleet_harness::{
    World,
    api::{condition, message},
    objects::{Vary, pipeline},
    rollouts::{BROKEN, rolled_out},
    simulator::Report,
    wait::until,
    world::Setup,
};
use serde_json::{Value, json};

use crate::{
    attributes::register,
    pipelines::{summary, while_editing},
    row,
};

pub(crate) async fn run(size: usize, poll: Duration) {
    println!("\n{size} collectors that poll every {poll:?}\n");
    let mut world = Setup::production().set("leaderElection.enabled", false).start_without_controller().await;
    register(&world, size);
    world.start_controller(&[]).await;
    world.start_with_stable_version().await;
    world.api.ready(pipeline("edited").with("spec.matchers", json!(["env=dev"]))).await;
    world.run_collectors(poll).await;

    let steps = json!([{"percent": 1}, {"percent": 10}]);
    let mut edits = bad(&world, &steps, size).await;
    edits.extend(good(&world, &steps).await);
    row("Edits of another Pipeline meanwhile", summary(edits), "at most 2 s");
    world.api.until(&pipeline("metrics"), |found| condition(found, "Delivered")["status"] == "True").await;
    let peak = format!("{:.0} MiB", world.controller().process.peak_mib());
    row("Peak memory, with Pipelines only", peak, "the chart's limit of 256 MiB");
}

async fn bad(world: &World, steps: &Value, size: usize) -> Vec<Duration> {
    let began = Instant::now();
    let broken = world.api.apply(rolled_out(BROKEN, steps.clone())).await;
    let watch = async {
        let has_failed = |report: &Option<Report>| matches!(report, Some(Report::Failed(_)));
        let any_failure = || world.fleet.stack().agents.values().any(|agent| has_failed(&agent.report));
        until("a report of failure", async || any_failure().then_some(())).await;
        world.api.until_unready(&broken, "RolledBack").await;
    };
    let ((), edits) = while_editing(world, watch).await;
    world.assert_at_rest_on("first");

    let stack = world.fleet.stack();
    let reached = stack.agents.values().filter(|agent| !agent.bad_polls.is_empty()).count();
    row("Collectors that a version which cannot load has reached", reached, format!("at most {}", size / 100));

    let withdrawn = stack.calls.iter().rfind(|call| call.method == "DeletePipeline").expect("the trial is deleted").at;
    // Collectors report at the poll after the load, and a failure counts once it has been reported twice.
    let counting = stack.agents.values().filter_map(|agent| agent.bad_polls.get(2));
    let first = counting.min().expect("a report has counted");
    row("From the first report that counts until no collector gets it", format!("{:.1?}", withdrawn - *first), "15 s");
    row("The same from the apply", format!("{:.0?}", withdrawn - began), "");
    edits
}

async fn good(world: &World, steps: &Value) -> Vec<Duration> {
    let first = world.fleet.stack().calls.len();
    let began = Instant::now();
    let promote = async {
        let second = world.api.apply(rolled_out("second", steps.clone())).await;
        world.api.until(&second, |found| message(found).starts_with("step 1: waiting")).await;
        row("Collectors whose data a new version handles in step 1", world.getting("second").len(), "1%");
        world.api.until_ready(&second).await;
        began.elapsed()
    };
    let (took, edits) = while_editing(world, promote).await;
    world.assert_at_rest_on("second");

    let stack = world.fleet.stack();
    let calls = &stack.calls[first..];
    let writes = calls.iter().filter(|call| call.is_write()).count();
    let measured = format!("{} writes, {} reads, {took:.0?}", writes - edits.len(), calls.len() - writes);
    row("A good version, until it is Ready", measured, "");
    edits
}
