//! One collector's own server: a target to scrape, and a sink for each protocol.

use std::collections::BTreeMap;

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    routing::{get, post},
};
use prost::Message;
use serde_json::Value;

use super::records::Shared;

#[derive(Message)]
struct LokiPush {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<Stream>,
}

#[derive(Message)]
struct Stream {
    #[prost(string, tag = "1")]
    labels: String,
    #[prost(message, repeated, tag = "2")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "2")]
    line: String,
}

#[derive(Message)]
struct RemoteWrite {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
}

pub(super) fn routes(records: Shared) -> Router {
    let routes = Router::new().route("/metrics", get(scrape)).route("/loki", post(loki));
    let routes = routes.route("/prometheus", post(prometheus)).route("/v1/logs", post(otlp));
    routes.layer(DefaultBodyLimit::disable()).with_state(records)
}

fn unpack<T: Message + Default>(body: &[u8]) -> T {
    let bytes = snap::raw::Decoder::new().decompress_vec(body).expect("Alloy sends snappy");
    T::decode(bytes.as_slice()).expect("Alloy sends protobuf")
}

async fn scrape(State(records): State<Shared>) -> String {
    format!("item {}\n", records.lock().send())
}

async fn loki(State(records): State<Shared>, body: Bytes) {
    for Stream { labels, entries } in unpack::<LokiPush>(&body).streams {
        let pairs = labels.trim_matches(['{', '}']).split(", ").filter_map(|pair| pair.split_once('='));
        let labels: BTreeMap<String, String> =
            pairs.map(|(name, value)| (name.into(), value.trim_matches('"').into())).collect();
        let mut records = records.lock();
        for entry in entries {
            records.arrive(entry.line.parse().expect("a line is a number"), labels.clone());
        }
    }
}

async fn prometheus(State(records): State<Shared>, body: Bytes) {
    for Series { labels, samples } in unpack::<RemoteWrite>(&body).series {
        let labels: BTreeMap<String, String> = labels.into_iter().map(|label| (label.name, label.value)).collect();
        // A NaN marks a series as ended.
        for sample in samples.iter().filter(|sample| labels["__name__"] == "item" && !sample.value.is_nan()) {
            records.lock().arrive(sample.value as usize, labels.clone());
        }
    }
}

async fn otlp(State(records): State<Shared>, body: Bytes) {
    fn list<'a>(value: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        value[name].as_array().into_iter().flatten()
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let request: Value = serde_json::from_slice(&body).expect("Alloy sends JSON");
    let scopes = list(&request, "resourceLogs").flat_map(|resource| list(resource, "scopeLogs"));
    for log in scopes.flat_map(|scope| list(scope, "logRecords")) {
        let labels = list(log, "attributes").map(|pair| (text(&pair["key"]), text(&pair["value"]["stringValue"])));
        let number = text(&log["body"]["stringValue"]).parse().expect("a body is a number");
        records.lock().arrive(number, labels.collect());
    }
}
