use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use fleet_harness::{
    World,
    objects::{CONTENTS, Vary, pipeline},
    wait::until_ok,
    world::Setup,
};
use serde_json::{Value, json};

use crate::row;

/// Distinct components that refer to each other, to about this size.
fn contents(bytes: usize) -> String {
    (0..bytes.div_ceil(CONTENTS.len()))
        .map(|index| CONTENTS.replace("alloy", &format!("a{index}")).replace("cloud", &format!("c{index}")))
        .collect()
}

fn typical(name: &str, bytes: usize) -> Value {
    pipeline(name)
        .with("spec.contents", contents(bytes))
        .with("spec.matchers", json!(["env=\"prod\"", "collector.os=~\"linux|darwin\""]))
}

/// Reviews a second. The server reads a CONNECT like any review, and admits it without evaluating.
async fn throughput(world: &World, operation: &str, bytes: usize, connections: usize) -> f64 {
    let url =
        format!("https://127.0.0.1:{}/validate-fleetmanagement-grafana-com-v1alpha1-pipeline", world.webhook_port);
    let object = world.api.dry_run(&typical("typical", bytes)).await.expect("it is valid").object;
    let request = json!({"uid": "u", "operation": operation, "namespace": "default", "userInfo": {"username": "a"}, "object": object});
    let body: &'static str = json!({"request": request}).to_string().leak();
    let (window, began) = (Duration::from_secs(1), Instant::now());
    let connection = |_| {
        let (client, url) = (world.cluster.authority.client().build().expect("a client"), url.clone());
        tokio::spawn(async move {
            let mut count = 0;
            while began.elapsed() < window {
                let answer =
                    client.post(&url).body(body).send().await.expect("an answer").text().await.expect("a body");
                assert!(answer.contains("\"allowed\":true"), "{answer}");
                count += 1;
            }
            count
        })
    };
    let counts = futures::future::join_all((0..connections).map(connection)).await;
    f64::from(counts.into_iter().flatten().sum::<u32>()) / began.elapsed().as_secs_f64()
}

async fn create_times(world: &World, round: usize) -> Vec<f64> {
    let mut times = Vec::new();
    for index in 0..50 {
        let (object, began) = (typical(&format!("r{round}x{index}"), 2000), Instant::now());
        world.api.create(&object).await.expect("it is valid");
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The two builds take short turns, so that a change in the machine's speed falls on both.
async fn compare(world: &World, folder: PathBuf) {
    let mut other = Setup::production().prepare().await;
    other.cluster.binaries = Some(folder);
    other.install("").await.ok();
    other.start_webhook(&[]).await;
    let (mut ratios, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let rate = throughput(&other, "CREATE", 2000, 50).await;
        ratios.push(throughput(world, "CREATE", 2000, 50).await / rate);
        theirs.push(rate);
    }
    let reference = format!("{:.0}/s in {:.1} MiB", median(theirs), other.webhook().process.peak_mib());
    row("The same, against the other build", format!("{:.0}%", 100.0 * median(ratios)), reference);
}

pub(crate) async fn run(against: Option<PathBuf>) {
    let world = Setup::production().start_without_controller().await;
    let (mut bare, mut judged) = (Vec::new(), Vec::new());
    for _ in 0..15 {
        bare.push(throughput(&world, "CONNECT", 2000, 50).await);
        judged.push(throughput(&world, "CREATE", 2000, 50).await);
    }
    let (bare, judged) = (median(bare), median(judged));
    row(
        "2 KB Pipeline, 50 TLS connections",
        format!("{judged:.0}/s, {:.0}%", 100.0 * judged / bare),
        format!("{bare:.0}/s without evaluating"),
    );
    if let Some(folder) = against {
        compare(&world, folder).await;
    }
    row("Peak memory", format!("{:.1} MiB", world.webhook().process.peak_mib()), "at most 40 MiB");
    for kilobytes in [100, 300, 1000] {
        let time = 1000.0 / throughput(&world, "CREATE", kilobytes * 1000, 1).await;
        row(
            &format!("{kilobytes} KB of contents"),
            format!("{time:.2} ms"),
            format!("{:.1} µs a KB", 1000.0 * time / kilobytes as f64),
        );
    }
    drop(world);
    creates("A create through the API server", true).await;
    creates("The same, if etcd does not wait for the disk", false).await;
}

/// Two clusters take short turns, so that a change in the machine's speed falls on both.
async fn creates(case: &str, durable: bool) {
    let start = || Setup { durable, ..Setup::production() }.start_without_controller();
    let (guarded, open) = (start().await, start().await);
    open.api.delete(&World::webhook_configuration()).await;
    until_ok("admission to be off", async || open.api.dry_run(&pipeline("a").with("spec.contents", "{")).await).await;
    let (mut gated, mut ungated) = (Vec::new(), Vec::new());
    for round in 0..40 {
        gated.extend(create_times(&guarded, round).await);
        ungated.extend(create_times(&open, round).await);
    }
    let (gated, ungated) = (median(gated), median(ungated));
    row(case, format!("{gated:.2} ms, {:.2} times", gated / ungated), format!("{ungated:.2} ms ungated"));
}
