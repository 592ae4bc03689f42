use std::time::{Duration, Instant};

use fleet_harness::{
    World,
    databases::{Database, PASSWORD},
    objects::*,
    wait::{until, until_eq},
    world::Setup,
};
use serde_json::json;

use crate::{pipelines::edit_time, row};

pub(crate) const SYNCED: &str = "fleet_resource_synced_total{kind=\"Collector\",reason=\"Synced\"}";

pub(crate) fn register(world: &World, size: usize) {
    for index in 0..size {
        register_one(world, index);
    }
}

/// Registers a collector with ten local attributes, three of them unique to it.
pub(crate) fn register_one(world: &World, index: usize) {
    let (id, zone) = (format!("host-{index:06}"), format!("eu-west-{}", index % 12));
    let (name, address) =
        (format!("{id}.prod.example.com"), format!("10.{}.{}.{}", index >> 16, (index >> 8) & 255, index & 255));
    let team = format!("team-{}", index % 40);
    let fixed = [
        ("env", "prod"),
        ("collector.os", "linux"),
        ("collector.version", "v1.11.3"),
        ("arch", "amd64"),
        ("role", "node"),
    ];
    let local = [&fixed[..], &[("hostname", &name), ("ip", &address), ("zone", &zone), ("team", &team)]].concat();
    world.fleet.stack().register(&id, &local).name = name.clone();
}

/// A collector that has never reported is unhealthy, and delivery would read all those.
pub(crate) fn report_health(world: &World) {
    for _ in 0..2 {
        world.fleet.stack().poll(0, 1);
    }
}

/// The time that so many calls take at 3 a second after a burst of 3.
pub(crate) fn floor(calls: usize) -> f64 {
    calls.saturating_sub(3) as f64 / 3.0
}

/// Times the collector calls between now and the moment that `count` collectors have `key`, with `value` if given.
pub(crate) async fn spread(world: &World, key: &str, value: Option<&str>, count: usize) -> (usize, usize, f64) {
    let (first, began) = (world.fleet.stack().calls.len(), Instant::now());
    let mut checked = 0;
    until(key, async || {
        let stack = world.fleet.stack();
        let has = |found: Option<&String>| found.is_some_and(|found| value.is_none_or(|value| found == value));
        let is_news = std::mem::replace(&mut checked, stack.calls.len()) != stack.calls.len();
        (is_news
            && stack.collectors.values().filter(|collector| has(collector.remote_attributes.get(key))).count() == count)
            .then_some(())
    })
    .await;
    let stack = world.fleet.stack();
    let calls: Vec<_> = stack.calls[first..].iter().filter(|call| call.method.contains("Collector")).collect();
    let writes: Vec<_> = calls.iter().filter(|call| call.is_write()).collect();
    (calls.len(), writes.len(), writes.last().map_or(0.0, |last| (last.at - began).as_secs_f64()))
}

pub(crate) async fn run(size: usize, rest: Duration) {
    println!("\n{size} collectors\n");
    let mut world =
        Setup::production().with_attributes().set("leaderElection.enabled", false).start_without_controller().await;
    let (database, batches) = (Database::postgres().await, size.div_ceil(1000));
    register(&world, size);
    report_health(&world);
    world.api.create_all((0..size).map(|index| collector(&format!("host-{index:06}")))).await;
    let defaults = world.api.apply(policy("defaults", json!({"tier": "silver", "owner": "platform", "cost-centre": "4711", "sampling": "0.1", "retention": "30d"}))).await;
    world.api.apply(pipeline("edited")).await;

    let began = Instant::now();
    world.start_controller(&[]).await;
    let (calls, writes, seconds) = spread(&world, "tier", Some("silver"), size).await;
    world.controller().until_metric(SYNCED, size as f64).await;
    let measured = format!("{calls} calls ({writes} writes), {seconds:.1} s; statuses after {:.0?}", began.elapsed());
    row(
        "First sync, from the start of the process",
        measured,
        format!("{} calls, {:.1} s", batches + 1, floor(batches + 1)),
    );

    tokio::time::sleep(Duration::from_secs(5)).await;
    let edit = async {
        world.api.edit(&defaults, json!({"attributes": {"tier": "gold"}})).await;
        until("the backlog", async || (world.fleet.stack().having("tier", "gold") > 0).then_some(())).await;
        tokio::time::sleep(Duration::from_secs_f64(floor(batches) / 3.0)).await;
        edit_time(&world, "edited").await
    };
    let ((calls, _, seconds), edited) = tokio::join!(spread(&world, "tier", Some("gold"), size), edit);
    row(
        "Policy edit until Fleet has it on all",
        format!("{calls} calls, {seconds:.1} s"),
        format!("{batches} calls, {:.1} s", floor(batches)),
    );
    row("Pipeline edit during that backlog", format!("{edited:.2?}"), "at most 2 s");
    world.controller().until_metric(SYNCED, 2.0 * size as f64).await;
    world.api.until_ready(&defaults).await;
    tokio::time::sleep(Duration::from_secs(15)).await;
    let first_peak = world.controller().process.peak_mib();

    let (before, first) = (world.cluster.operator_writes().len(), world.fleet.stack().calls.len());
    world.start_controller(&[]).await;
    let began = Instant::now();
    while began.elapsed() < rest {
        world.fleet.stack().heartbeat();
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
    let (lists, others): (Vec<_>, Vec<_>) =
        world.fleet.stack().calls[first..].iter().cloned().partition(|call| call.method.starts_with("List"));
    let measured = format!(
        "{} lists, {} other calls, {} writes to the cluster",
        lists.len(),
        others.len(),
        world.cluster.operator_writes().len() - before
    );
    row(&format!("Restart, and {rest:?} of heartbeats"), measured, "lists only");

    let rows = format!(
        "SELECT 'host-' || lpad(n::text, 6, '0') AS id, 'r' || n % 50 AS rack, 'sn' || n AS serial FROM generate_series(0, {}) n",
        size - 1
    );
    database.run(&format!("CREATE TABLE hosts AS {rows}")).await;
    world
        .api
        .apply(secret(
            "database",
            json!({"dsn": format!("host=127.0.0.1 port={} user=cmdb password='{PASSWORD}'", database.port)}),
        ))
        .await;
    let racks = world.api.apply(sync("racks", sql("postgres", "SELECT id, rack FROM hosts"))).await;
    let (_, writes, seconds) = spread(&world, "rack", None, size).await;
    row(
        &format!("{size} rows from PostgreSQL, 50 distinct sets"),
        format!("{writes} writes, {seconds:.1} s"),
        format!("50 writes, {:.1} s", floor(50)),
    );
    assert_eq!(world.api.until_ready(&racks).await["status"]["recordsApplied"], size);

    let unique = sync("serials", sql("postgres", "SELECT id, serial FROM hosts ORDER BY id LIMIT 300"));
    world.api.apply(unique.with("spec.mapping.attributeFields", json!({"serial": "serial"}))).await;
    let (_, writes, seconds) = spread(&world, "serial", None, 300).await;
    let measured = format!("{writes} writes, {seconds:.0} s; so {:.1} h for 30,000", seconds * 100.0 / 3600.0);
    row("300 rows with a value unique to each host", measured, format!("300 writes, {:.0} s", floor(300)));
    until_eq(|| world.fleet.stack().having("tier", "gold"), size).await;
    row(
        "Peak memory, before and after the restart",
        format!("{first_peak:.0} MiB, {:.0} MiB", world.controller().process.peak_mib()),
        "at most 96 MiB",
    );
}
