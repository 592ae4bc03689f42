//! The memory that syncs' answers take, and the CPU time that many syncs do.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::extract::Query;
use fleet_harness::{
    World,
    api::{condition, message},
    objects::{Vary, cluster_sync, http},
    wait::until_eq,
    world::Setup,
};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    attributes::{register, report_health},
    row,
};

const COLLECTORS: usize = 30_000;
const PAGE_ROWS: usize = 10_000;
const FETCHES: usize = 3;

/// An inventory of hosts that Fleet does not have, so that nothing has to be written.
#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    syncs: usize,
    fields: usize,
    /// Of a value that differs on each host and in each answer; 0 for one that all share.
    value_length: usize,
}

const SHAPES: [Shape; 5] = [
    Shape { name: "One shared value a host", syncs: 1, fields: 1, value_length: 0 },
    Shape { name: "One value of its own", syncs: 1, fields: 1, value_length: 12 },
    Shape { name: "Five values of its own", syncs: 1, fields: 5, value_length: 12 },
    Shape { name: "Five long values of its own", syncs: 1, fields: 5, value_length: 150 },
    Shape { name: "The same from four syncs", syncs: 4, fields: 5, value_length: 150 },
];

pub(crate) async fn run_answers() {
    for shape in SHAPES {
        largest_answers(shape).await;
    }
}

pub(crate) async fn run_many_syncs() {
    for has_own_key in [false, true] {
        let [few, many] = [many_syncs(25, has_own_key).await, many_syncs(100, has_own_key).await];
        let case = if has_own_key { "each with its own key on all" } else { "each for its own hosts" };
        row(
            &format!("CPU time of 25 and 100 syncs, {case}"),
            format!("{few:.1} s, {many:.1} s: {:.1} times", many / few),
            "at most 5",
        );
    }
}

async fn start(collectors: usize, setup: Setup) -> World {
    let mut world =
        setup.with_cluster_attributes().set("leaderElection.enabled", false).start_without_controller().await;
    register(&world, collectors);
    report_health(&world);
    world.fleet.stack().add_pipeline("racked").matchers = vec!["f0=~\".+\"".into()];
    world.start_controller(&[]).await;
    world
}

/// Serves what `answer` makes of each request's query.
async fn serve(answer: impl Fn(HashMap<String, usize>) -> Value + Clone + Send + Sync + 'static) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let url = format!("http://{}/", listener.local_addr().expect("an address"));
    let handler = async move |Query(query): Query<HashMap<String, usize>>| answer(query).to_string();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    url
}

/// Has each sync fetch, and gives them as they are after that.
async fn fetch_all(world: &World, syncs: &[Value]) -> Vec<Value> {
    let request = &fastrand::u64(..).to_string();
    let fetch = async |sync: &Value| {
        world.api.annotate(sync, "reconcile-requested-at", request.as_str()).await;
        world
            .api
            .until(sync, |found| {
                found["status"]["lastHandledReconcileAt"] == **request
                    && condition(found, "Ready")["reason"] != "Applying"
            })
            .await
    };
    join_all(syncs.iter().map(fetch)).await
}

/// Begins with sources that never end, and then shrinks them by a tenth until they are taken.
async fn largest_answers(shape: Shape) {
    let world = start(COLLECTORS, Setup::production()).await;
    let rows = Arc::new(AtomicUsize::new(usize::MAX));
    let served = Arc::clone(&rows);
    let url = serve(move |query| page(shape, query["sync"], query["from"], served.load(Ordering::Relaxed))).await;
    let fields: HashMap<_, _> = (0..shape.fields).map(|field| (format!("f{field}"), format!("f{field}"))).collect();
    let mut syncs = Vec::new();
    for number in 0..shape.syncs {
        let source =
            http(&format!("{url}?sync={number}&from=0")).with("http.paging", "Body").with("http.recordsPath", "rows");
        let sync = cluster_sync(&format!("s{number}"), source).with("spec.mapping.attributeFields", json!(fields));
        syncs.push(world.api.apply(sync).await);
    }

    let mut size = 600_000 / shape.syncs / shape.fields;
    let mut taken = 0;
    while taken < FETCHES {
        let found = fetch_all(&world, &syncs).await;
        match found.iter().find(|sync| condition(sync, "Ready")["reason"] != "Synced") {
            Some(refused) => {
                assert!(message(refused).contains("--source-max"), "{}", message(refused));
                size = size * 9 / 10;
                taken = 0;
            }
            None => taken += 1,
        }
        rows.store(size, Ordering::Relaxed);
    }
    let measured = format!("{} hosts, {:.0} MiB", size * shape.syncs, world.controller().process.peak_mib());
    row(shape.name, measured, "256 MiB");
}

fn page(shape: Shape, sync: usize, from: usize, rows: usize) -> Value {
    let until = rows.min(from + PAGE_ROWS);
    let record = |number| {
        let mut record = json!({"id": format!("elsewhere-{sync}-{number:07}")});
        for field in 0..shape.fields {
            let own: String = std::iter::repeat_with(fastrand::alphanumeric).take(shape.value_length).collect();
            record[format!("f{field}")] = json!(if own.is_empty() { "shared" } else { &own });
        }
        record
    };
    let next = (until < rows).then(|| format!("/?sync={sync}&from={until}"));
    json!({"rows": (from..until).map(record).collect::<Vec<_>>(), "next": next})
}

/// The CPU time from the start until Fleet has each sync's first answer, and a second one that differs.
async fn many_syncs(count: usize, has_own_key: bool) -> f64 {
    const SHARE: usize = 100;
    // A hundred answers for each of 10,000 hosts would be past the default of `--source-max-mib`.
    let size = if has_own_key { 3_000 } else { 100 * SHARE };
    let world = start(size, Setup::quick().set("resyncInterval", "60s")).await;
    let round = Arc::new(AtomicUsize::new(0));
    let served = Arc::clone(&round);
    let url = serve(move |query| {
        let hosts = if has_own_key { 0..size } else { query["sync"] * SHARE..(query["sync"] + 1) * SHARE };
        let value = format!("v{}", served.load(Ordering::Relaxed));
        hosts.map(|number| json!({"id": format!("host-{number:06}"), "value": value})).collect()
    })
    .await;
    let key = |number: usize| format!("f{}", if has_own_key { number } else { 0 });
    let sync = |number| {
        let source = http(&format!("{url}?sync={number}"));
        cluster_sync(&format!("s{number}"), source).with("spec.mapping.attributeFields", json!({key(number): "value"}))
    };
    let syncs: Vec<Value> = (0..count).map(sync).collect();

    world.api.create_all(syncs.clone()).await;
    join_all(syncs.iter().map(|sync| world.api.until_ready(sync))).await;
    round.store(1, Ordering::Relaxed);
    fetch_all(&world, &syncs).await;
    until_eq(|| world.fleet.stack().having(&key(count - 1), "v1"), if has_own_key { size } else { count * SHARE })
        .await;
    world.controller().process.cpu_seconds()
}
