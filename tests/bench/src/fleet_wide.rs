//! The cluster-scoped kinds, with no Collector objects.

use std::time::{Duration, Instant};

use fleet_harness::{
    World,
    objects::{Vary, cluster_policy, cluster_sync, core, http, pipeline},
    wait::{until, until_eq},
    world::{NAMESPACE, Setup},
};
use serde_json::{Value, json};

use crate::{
    attributes::{floor, register, register_one, report_health, spread},
    pipelines::{summary, while_editing},
    row,
};

const CHURN_ROUNDS: usize = 3;
/// The inventory's size is fixed, so it is tried in a fleet of that size.
const ROWS: usize = 30_000;

pub(crate) async fn run(size: usize) {
    println!("\n{size} collectors\n");
    let setup = Setup::production().with_cluster_attributes().set("leaderElection.enabled", false);
    let mut world = setup.start_without_controller().await;
    register(&world, size);
    report_health(&world);
    let attributes =
        json!({"tier": "silver", "owner": "platform", "cost-centre": "4711", "sampling": "0.1", "retention": "30d"});
    let defaults = world.api.apply(cluster_policy("defaults", attributes)).await;
    world.api.apply(pipeline("edited")).await;

    world.start_controller(&[]).await;
    world.api.until_ready(&pipeline("edited")).await;
    let (_, mut edits) = while_editing(&world, spread(&world, "tier", Some("silver"), size)).await;
    world.api.until_ready(&defaults).await;
    edit(&world, &defaults, size).await;
    newcomers(&world).await;
    let first_peak = world.controller().process.peak_mib();

    restart(&mut world).await;
    let (objects, more_edits) = while_editing(&world, churn(&world, &defaults, size)).await;
    edits.extend(more_edits);
    row("A Pipeline edit during a backlog or a list", summary(edits), "at most 2 s");
    let peaks = format!("{first_peak:.0} MiB, {:.0} MiB", world.controller().process.peak_mib());
    row("Peak memory before the restart, and after it with churn", peaks, "64 MiB at 30,000; 256 MiB at 300,000");
    row("Objects in the cluster", objects, "at most 100");
    drop(world);
    if size == ROWS {
        inventory().await;
    }
}

async fn edit(world: &World, defaults: &Value, size: usize) {
    tokio::time::sleep(Duration::from_secs(5)).await;
    let first = world.fleet.stack().calls.len();
    let began = Instant::now();
    world.api.edit(defaults, json!({"attributes": {"tier": "gold"}})).await;
    spread(world, "tier", Some("gold"), size).await;
    let calls = world.fleet.stack().calls[first..].to_vec();
    world.api.until_ready(defaults).await;
    let ready_after = began.elapsed();

    let last = calls.iter().rposition(|call| call.is_write()).expect("there were writes");
    let writes = calls.iter().filter(|call| call.is_write()).count();
    let took = calls[last].at - began;
    let least = floor(last + 1);
    let measured = format!("{writes} writes and {} lists, {took:.1?}", last + 1 - writes);
    row(
        "A policy edit, until Fleet has it on all",
        measured,
        format!("floor {least:.1} s; at most {:.1} s", 1.1 * least + 2.0),
    );
    row("The same, until the policy is Ready", format!("{:.1?} more", ready_after - took), "at most 5 s more");
}

async fn newcomers(world: &World) {
    let mut times = Vec::new();
    for number in 0..4 {
        let id = format!("newcomer-{number}");
        let began = Instant::now();
        world.fleet.stack().register(&id, &[("env", "prod")]);
        until(&id, async || world.fleet.stack().remote(&id).contains("tier=gold").then_some(())).await;
        times.push(began.elapsed());
    }
    row("A newcomer, until it has its attributes", summary(times), "at most 15 s");
}

async fn restart(world: &mut World) {
    tokio::time::sleep(Duration::from_secs(5)).await;
    world.controller = None;
    world.fleet.stack().calls.clear();
    let before = world.cluster.operator_writes().len();
    world.start_controller(&[]).await;
    tokio::time::sleep(Duration::from_secs(40)).await;

    let calls = world.fleet.stack().calls.clone();
    let lists = calls.iter().filter(|call| call.method.starts_with("List")).count();
    let writes = world.cluster.operator_writes().len() - before;
    row(
        "A restart, and 40 s",
        format!("{lists} lists, {} other calls, {writes} writes to the cluster", calls.len() - lists),
        "lists only",
    );
}

/// Replaces a tenth of the collectors for each resync. Gives the most objects that attributes have taken.
async fn churn(world: &World, defaults: &Value, size: usize) -> usize {
    let share = size / 10;
    let mut most = 0;
    for round in 0..CHURN_ROUNDS {
        for index in round * share..(round + 1) * share {
            world.fleet.stack().collectors.remove(&format!("host-{index:06}"));
            register_one(world, size + index);
        }
        report_health(world);
        let all = world.fleet.stack().collectors.len();
        spread(world, "tier", Some("gold"), all).await;
        let maps = world.api.list(&core("ConfigMap", NAMESPACE, "")).await;
        let pages = maps
            .iter()
            .filter(|map| map["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("fleet-claims-")));
        most = most.max(pages.count() + 1);
    }
    // The worst case is a backlog while the last leavers are still on record.
    world.api.edit(defaults, json!({"attributes": {"tier": "bronze"}})).await;
    until_eq(|| world.fleet.stack().having("tier", "bronze") >= share, true).await;
    most
}

async fn inventory() {
    let mut world = Setup::production()
        .with_cluster_attributes()
        .set("leaderElection.enabled", false)
        .start_without_controller()
        .await;
    register(&world, ROWS);
    report_health(&world);
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = String::from("host,rack,role,tier\n");
    for index in 0..ROWS {
        table +=
            &format!("HOST-{index:06},r{},role{},t{}\n", random.usize(..50), random.usize(..40), random.usize(..3));
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let source = http(&format!("http://{}", listener.local_addr().expect("an address"))).with("http.format", "CSV");
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async || table)).into_future());
    let mapping = json!({
        "collectorIDField": "host",
        "join": {"attribute": "hostname", "ignoreCase": true, "ignoreDomain": true},
        "attributeFields": {"rack": "rack", "role": "role", "tier": "tier"},
    });
    world.start_controller(&[]).await;
    for key in ["rack", "role", "tier"] {
        world.api.ready(pipeline(key).with("spec.matchers", json!(["env=prod", format!("{key}=~.*1")]))).await;
    }

    let before = world.fleet.stack().writes();
    let began = Instant::now();
    let ready = world.api.ready(cluster_sync("hosts", source).with("spec.mapping", mapping)).await;

    assert_eq!(ready["status"]["recordsApplied"], ROWS);
    assert!(world.fleet.stack().collectors.values().all(|collector| collector.remote_attributes.len() == 3));
    let writes = world.fleet.stack().writes() - before;
    let measured =
        format!("{writes} writes, {:.0?}, {:.0} MiB", began.elapsed(), world.controller().process.peak_mib());
    row("A first sync of 30,000 rows with 50, 40 and 3 values", measured, "at most 150 writes");
}
