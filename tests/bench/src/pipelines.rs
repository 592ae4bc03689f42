use std::time::{Duration, Instant};

use fleet_harness::{
    World,
    objects::{CONTENTS, Vary, pipeline},
    wait::{until, until_eq},
    world::Setup,
};
use serde_json::json;

use crate::row;

/// The time from sending an edit to the API server until Fleet has it.
pub(crate) async fn edit_time(world: &World, name: &str) -> Duration {
    let enabled = || world.fleet.stack().pipeline(name).and_then(|pipeline| pipeline.enabled);
    let (wanted, began) = (enabled() != Some(true), Instant::now());
    world.api.edit(&pipeline(name), json!({"enabled": wanted})).await;
    until_eq(enabled, Some(wanted)).await;
    began.elapsed()
}

/// Edits the Pipeline `edited` every five seconds while `work` lasts. No edit is cut short, so each is one write.
pub(crate) async fn while_editing<T>(world: &World, work: impl Future<Output = T>) -> (T, Vec<Duration>) {
    let is_done = std::cell::Cell::new(false);
    let edit = async {
        let mut times = Vec::new();
        while !is_done.get() {
            times.push(edit_time(world, "edited").await);
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        times
    };
    let work = async {
        let outcome = work.await;
        is_done.set(true);
        outcome
    };
    tokio::join!(work, edit)
}

pub(crate) fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.2?}, worst {:.2?} of {}", times[times.len() / 2], times[times.len() - 1], times.len())
}

pub(crate) async fn run() {
    many().await;
    large().await;
}

async fn large() {
    let mut world = Setup::production().set("leaderElection.enabled", false).start_without_controller().await;
    for index in 0..200 {
        let padding = format!("// {index:076}\n").repeat(500_000 / 80);
        world.api.apply(pipeline(&format!("p{index}")).with("spec.contents", padding + CONTENTS)).await;
    }
    for stage in ["a first sync", "a restart"] {
        world.start_controller(&[]).await;
        world.api.until_all_ready(&pipeline(""), 200).await;
        // Each list is held beside the last for a moment.
        let lists = world.fleet.stack().count("ListPipelines");
        until_eq(|| world.fleet.stack().count("ListPipelines") >= lists + 2, true).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let peak = format!("{:.1} MiB", world.controller().process.peak_mib());
        row(&format!("Peak memory with 200 Pipelines of 500 KB, after {stage}"), peak, "160 MiB");
    }
}

async fn many() {
    let mut world = Setup::production().set("leaderElection.enabled", false).start_without_controller().await;
    // Only the set-up runs faster than Fleet allows.
    world.fleet.stack().settings.rate = 10_000.0;
    world.api.create_all((0..1000).map(|index| pipeline(&format!("p{index}")))).await;
    world.start_controller(&["--fleet-api-rps=200"]).await;
    world.api.until_all_ready(&pipeline(""), 1000).await;
    // The first count of each one's reach, and the settings with the real rate, are written once and at no restart.
    world.start_controller(&[]).await;
    until("every reach to be counted", async || {
        let all = world.api.list(&pipeline("")).await;
        all.iter().all(|pipeline| pipeline["status"]["delivery"].is_object()).then_some(())
    })
    .await;
    world.controller = None;
    world.fleet.stack().settings.rate = 3.0;
    world.fleet.stack().calls.clear();
    let before = world.cluster.operator_writes().len();

    world.start_controller(&[]).await;
    tokio::time::sleep(Duration::from_secs(15)).await;
    let (lists, writes) = {
        let stack = world.fleet.stack();
        (stack.calls.len() - stack.writes(), stack.writes())
    };
    let measured = format!(
        "{lists} reads, {writes} writes to Fleet, {} to the cluster",
        world.cluster.operator_writes().len() - before
    );
    row("Restart with 1,000 Pipelines", measured, "3 reads, no write");

    let mut times = Vec::new();
    for index in 0..9 {
        times.push(edit_time(&world, &format!("p{index}")).await);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    row("An edit until Fleet has it", summary(times), "about a second");
    row("Peak memory", format!("{:.1} MiB", world.controller().process.peak_mib()), "");
}
