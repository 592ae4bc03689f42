//! The webhook's verdicts, without a cluster.

mod alloy;
mod custom_rules;
mod labels;
mod lint;
mod otel;
mod reference;

use std::sync::Arc;

use fleet_shared::{manifests, resources::Kind};
use fleet_webhook::{
    STACK_BYTES,
    admission::{Facts, Request, decide},
    rules::custom::CustomRule,
};
use serde_json::{Value, json};

/// The findings on a new Pipeline with these fields, under one AdmissionRule if `validation` is not null.
fn judge(fields: Value, validation: Value) -> Vec<String> {
    let mut object = json!({"metadata": {"name": "example"}, "spec": {"matchers": ["env=prod"]}});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| object["spec"][name] = value.clone());
    manifests::conform(Kind::Pipeline, &mut object);
    let spec = serde_json::from_value(json!({"kinds": ["Pipeline"], "validations": [validation]})).ok();
    let facts =
        Facts { rules: spec.iter().map(|spec| Arc::new(CustomRule::new("mine", spec))).collect(), ..Facts::default() };
    let run = move || decide(&Request::create(Kind::Pipeline, "default", object), &facts, &Default::default());
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).expect("a thread");
    thread.join().expect("no panic").iter().map(|finding| format!("{:?} {finding}", finding.severity)).collect()
}

/// Asserts that there is exactly one finding, and that it has each of `parts`.
#[track_caller]
fn assert_only(findings: &[String], parts: &[&str]) {
    assert!(
        findings.len() == 1 && parts.iter().all(|part| findings[0].contains(part)),
        "wanted {parts:?} in {findings:#?}"
    );
}

/// `text` with a few random cuts and insertions from `pieces`.
fn mutate(text: &str, pieces: &[&str], random: &mut fastrand::Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..random.usize(1..5) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(start + random.usize(..4));
        text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
    }
    text
}
