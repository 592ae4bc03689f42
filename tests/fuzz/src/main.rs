//! Feeds libFuzzer's inputs to the target that `FUZZ_TARGET` names. `tests/fuzz/run` builds and starts it.

#![no_main]

// The module is private, and its crate would bring the SQL drivers with it.
#[path = "../../../controller/src/sources/dsn.rs"]
mod dsn;

use std::sync::{Arc, LazyLock};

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
use serde_json::{Value, json};

const DRIVERS: [Driver; 2] = [Driver::Postgres, Driver::MySql];

static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("alloy") => alloy,
    Ok("matchers") => matchers,
    Ok("schedules") => schedules,
    Ok("dsn") => dsns,
    Ok("sql") => queries,
    Ok("admission") => admission,
    other => panic!("there is no target {other:?}"),
});

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));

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
        assert!(!parsed["host"].starts_with('/') && !parsed.contains_key("sslkey"), "a DSN names no file");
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
