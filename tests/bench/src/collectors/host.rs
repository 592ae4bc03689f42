//! One real Alloy, the traffic that it is fed, and its sinks.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_harness::{
    World,
    alloy::{Alloy, remotecfg, until_applied},
    process::free_port,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet, time::interval};

use super::{
    records::Shared,
    sinks,
    workloads::{BROKEN, Workload},
};

const TICK: Duration = Duration::from_millis(20);
/// A thousand a second.
const LINES_IN_A_TICK: usize = 20;

pub(super) struct Host {
    pub(super) id: String,
    pub(super) records: Shared,
    log_file: PathBuf,
    port: u16,
    _alloy: Alloy,
    tasks: JoinSet<()>,
}

impl Host {
    /// Starts a collector whose attribute `group` has this value.
    pub(super) async fn start(world: &World, program: &Path, group: &str, number: usize) -> Self {
        let id = format!("{group}-{number}");
        let records = Shared::default();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("it is bound");
        let server = axum::serve(listener, sinks::routes(records.clone())).into_future();
        let mut tasks = JoinSet::new();
        tasks.spawn(async { server.await.expect("it serves") });

        let log_file = world.cluster.path(&format!("{id}.log"));
        File::create(&log_file).expect("the folder is writable");
        let port = free_port();
        let variables = [
            ("LOG_FILE", log_file.display().to_string()),
            ("PORT", port.to_string()),
            ("TARGET", address.to_string()),
            ("SINK", format!("http://{address}")),
            ("BROKEN", BROKEN.to_owned()),
        ];
        let configuration = remotecfg(&world.fleet, &id, ("group", group));
        let alloy = Alloy::start(program, &world.cluster.path(&id), &configuration, &variables);
        until_applied(&world.fleet, &id).await;
        Self { id, records, log_file, port, _alloy: alloy, tasks }
    }

    pub(super) fn feed(&mut self, workload: Workload) {
        let records = self.records.clone();
        let base = format!("http://127.0.0.1:{}", self.port);
        match workload {
            Workload::Logs | Workload::Destination => _ = self.tasks.spawn(write_lines(records, self.log_file.clone())),
            Workload::Listener => _ = self.tasks.spawn(push(records, base + "/loki/api/v1/push", loki_push)),
            Workload::Otlp => _ = self.tasks.spawn(push(records, base + "/v1/logs", otlp_push)),
            Workload::Metrics => {}
        }
    }
}

async fn write_lines(records: Shared, path: PathBuf) {
    let mut file = File::options().append(true).open(path).expect("the file exists");
    let mut ticks = interval(TICK);
    loop {
        ticks.tick().await;
        let lines: String = (0..LINES_IN_A_TICK).map(|_| format!("{}\n", records.lock().send())).collect();
        file.write_all(lines.as_bytes()).expect("the disk has room");
    }
}

/// One push in each tick, and none is tried again.
async fn push(records: Shared, url: String, body: fn(usize) -> Value) {
    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build().expect("a client");
    let mut ticks = interval(TICK);
    loop {
        ticks.tick().await;
        let number = records.lock().send();
        let answer = http.post(&url).json(&body(number)).send().await;
        if !answer.is_ok_and(|answer| answer.status().is_success()) {
            records.lock().refuse(number);
        }
    }
}

fn loki_push(number: usize) -> Value {
    json!({"streams": [{"stream": {"job": "app"}, "values": [["1700000000000000000", number.to_string()]]}]})
}

fn otlp_push(number: usize) -> Value {
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": number.to_string()}}]}]}]})
}
