//! Feeds libFuzzer's inputs to the target that `FUZZ_TARGET` names. `tests/fuzz/run` builds and starts it.

#![no_main]

// The module is private, and its crate would bring the SQL drivers with it.
#[path = "../../../controller/src/sources/sql/dsn.rs"]
#[allow(dead_code, reason = "only the parser is under test")]
mod dsn;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use fleet_shared::{
    manifests,
    matchers::{Matcher, Reading},
    resources::Kind,
    schedule::Schedule,
    sql::{self, Driver},
};
use fleet_webhook::{
    admission::{Facts, Request, Spec, decide},
    rules::custom::CustomRule,
};
use peak_alloc::PeakAlloc;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

const DRIVERS: [Driver; 2] = [Driver::Postgres, Driver::MySql];

static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("alloy") => alloy,
    Ok("otel") => otel,
    Ok("matchers") => matchers,
    Ok("schedules") => schedules,
    Ok("dsn") => dsns,
    Ok("sql") => queries,
    Ok("admission") => admission,
    other => panic!("there is no target {other:?}"),
});

#[global_allocator]
static MEMORY: PeakAlloc = PeakAlloc;

/// What an input may cost: a fixed part, and a part for each byte. The build is instrumented, and about ten times slower.
const TIME: (Duration, Duration) = (Duration::from_secs(1), Duration::from_micros(30));
const BYTES: (usize, usize) = (24 << 20, 500);

libfuzzer_sys::fuzz_target!(init: warm_up(), |text: &str| {
    let (held, began) = (MEMORY.current_usage(), cpu_time());
    MEMORY.reset_peak_usage();
    TARGET(text);
    let (bytes, time) = (MEMORY.peak_usage().saturating_sub(held), cpu_time() - began);
    assert!(time <= TIME.0 + TIME.1 * text.len() as u32, "{time:?} for {} bytes", text.len());
    assert!(bytes <= BYTES.0 + BYTES.1 * text.len(), "{bytes} bytes of memory for {} bytes", text.len());
});

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("a time")
}

/// Loads the tables, so that the first input does not pay for them.
fn warm_up() {
    alloy("a { }");
    otel("a: b");
}

fn judge(kind: Kind, object: Value, facts: &Facts) {
    for finding in decide(&Request::create(kind, "default", object), facts, &Default::default()) {
        assert!(finding.message.len() <= 2048, "a message is bounded");
    }
}

fn pipeline(contents: &str) -> Value {
    json!({"metadata": {"name": "a"}, "spec": {"contents": contents, "matchers": ["a=b"]}})
}

fn alloy(text: &str) {
    judge(Kind::Pipeline, pipeline(text), &Facts::default());
}

fn otel(text: &str) {
    let mut object = pipeline(text);
    object["spec"]["configType"] = "OpenTelemetryCollector".into();
    judge(Kind::Pipeline, object, &Facts::default());
}

fn matchers(text: &str) {
    for anchored in [false, true] {
        let Ok(matcher) = Matcher::parse(text, Reading::of_selector(anchored)) else { continue };
        let accepts = matcher.accepts(text);
        // Printing adds quotes, and so can pass the limit on length.
        if anchored && matcher.to_string().chars().count() <= 200 {
            let again: Matcher = matcher.to_string().parse().expect("a printed matcher parses");
            assert_eq!((again.name(), again.value(), again.accepts(text)), (matcher.name(), matcher.value(), accepts));
        }
    }
}

fn schedules(text: &str) {
    let last = "2026-03-29T00:30:00Z".parse().expect("a time");
    if let Ok(schedule) = text.parse::<Schedule>() {
        assert!(schedule.next_after(last).is_none_or(|next| next > last), "time moves on");
    }
}

fn dsns(text: &str) {
    for parsed in DRIVERS.into_iter().flat_map(|driver| dsn::parse(driver, text)) {
        let names_socket = parsed.servers.iter().any(|server| server.name.starts_with('/'));
        assert!(!names_socket && !parsed.parameters.contains_key("sslkey"), "a DSN names no file");
    }
}

fn queries(text: &str) {
    for driver in DRIVERS {
        if let Ok(statement) = sql::single_read(driver, text) {
            assert_eq!(sql::single_read(driver, statement), Ok(statement), "what is run passes the check itself");
        }
    }
}

/// Any manifest, as `lint` reads it. A rule among them then judges a Pipeline.
fn admission(text: &str) {
    for node in manifests::objects(text).unwrap_or_default() {
        let (Ok(Some(kind)), mut object) = (manifests::kind_of(&node), node.to_json()) else { continue };
        manifests::conform(kind, &mut object);
        if let Ok(Spec::AdmissionRule(spec)) = Spec::of(kind, &object) {
            let facts = Facts { rules: vec![Arc::new(CustomRule::new("rule", &spec))], ..Facts::default() };
            judge(Kind::Pipeline, pipeline("local.file \"a\" { filename = \"b\" }"), &facts);
        }
        judge(kind, object, &Facts::default());
    }
}
