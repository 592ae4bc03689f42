//! `plan` with thousands of Pipelines.

use std::time::Instant;

use fleet_harness::{
    World,
    objects::{Vary, pipeline},
    wait::until_eq,
    world::Setup,
};
use serde_json::{Value, json};

use crate::{
    attributes::{register, report_health},
    row,
};

const COLLECTORS: usize = 30_000;

pub(crate) async fn run(count: usize) {
    let mut world = Setup::quick().set("resyncInterval", "60s").start_without_controller().await;
    register(&world, COLLECTORS);
    report_health(&world);
    let all = |env: &str, label: &str| (0..count).map(|number| numbered(number, env, label)).collect::<Vec<_>>();
    plan(&world, "All are new", &all("prod", "all"), "would change").await;

    world.api.create_all(all("prod", "all")).await;
    world.start_controller(&[]).await;
    until_eq(|| world.fleet.stack().pipelines.len(), count).await;
    world
        .controller()
        .until_metric("fleet_resource_synced_total{kind=\"Pipeline\",reason=\"Synced\"}", count as f64)
        .await;
    world.controller = None;

    plan(&world, "None changes", &all("prod", "all"), "No changes.").await;
    plan(&world, "All get other contents", &all("prod", "other"), "would change").await;
    plan(&world, "All have a typo, and would be held", &all("prd", "all"), &format!("{count} held changes")).await;
}

/// Most are for one team, and a tenth for the hosts of one pattern.
fn numbered(number: usize, env: &str, label: &str) -> Value {
    let own = match number % 10 {
        0 => format!("zone=~\"eu-west-({}|0)\"", number % 12),
        _ => format!("team=team-{}", number % 40),
    };
    pipeline(&format!("p{number}"))
        .with("spec.matchers", json!([format!("env={env}"), own]))
        .with("spec.contents", format!("loki.echo \"{label}_{number}\" {{ }}"))
}

async fn plan(world: &World, case: &str, pipelines: &[Value], expected: &str) {
    let files = json!({"apiVersion": "v1", "kind": "List", "items": pipelines}).to_string();
    let began = Instant::now();
    let planned = world.cli("plan -f -", &files).await;
    let took = began.elapsed();
    assert!(
        planned.stdout.contains(expected),
        "{}{}",
        planned.stdout.lines().last().unwrap_or_default(),
        planned.stderr
    );
    row(case, format!("{took:.1?}"), "under 20 s");
}
