//! The webhook's verdicts, without a cluster.

mod alloy;
mod alloy_checks;
mod alloy_table;
mod alloy_versions;
mod cost;
mod custom_rules;
mod destinations;
mod labels;
mod lint;
mod manual;
mod otel;
mod reference;
mod rewrites;
mod rollouts;
mod sources;
mod tenancy;
mod updates;
mod warnings;

use std::sync::Arc;

use fleet_shared::{manifests, resources::Kind};
use fleet_webhook::{
    STACK_BYTES,
    admission::{Facts, Request, decide},
    contents::alloy::Settings,
    rules::custom::CustomRule,
};
use serde_json::{Value, json};

/// The findings on a new Pipeline with these fields, under one AdmissionRule if `validation` is not null.
fn judge(fields: Value, validation: Value) -> Vec<String> {
    judge_for(Settings::default(), fields, validation)
}

/// The same, for a fleet that runs this Alloy.
fn judge_for(alloy: Settings, fields: Value, validation: Value) -> Vec<String> {
    verdict(Request::create(Kind::Pipeline, "default", pipeline(fields)), Facts { alloy, ..under_rule(validation) })
}

fn pipeline(fields: Value) -> Value {
    let mut object = json!({"metadata": {"name": "example"}, "spec": {"matchers": ["env=prod"]}});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| object["spec"][name] = value.clone());
    manifests::conform(Kind::Pipeline, &mut object);
    object
}

/// The request to create an object that has only this spec.
fn creation(kind: Kind, spec: Value) -> Request {
    let mut object = json!({"metadata": {"name": "example"}, "spec": spec});
    manifests::conform(kind, &mut object);
    Request::create(kind, "default", object)
}

fn under_rule(validation: Value) -> Facts {
    let spec = serde_json::from_value(json!({"kinds": ["Pipeline"], "validations": [validation]})).ok();
    Facts { rules: spec.iter().map(|spec| Arc::new(CustomRule::new("mine", spec))).collect(), ..Facts::default() }
}

fn verdict(request: Request, facts: Facts) -> Vec<String> {
    let run = move || decide(&request, &facts, &Default::default());
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).expect("a thread");
    thread.join().expect("no panic").iter().map(|finding| format!("{:?} {finding}", finding.severity)).collect()
}

/// The findings of the AdmissionRule alone.
fn judge_by_rule(fields: Value, validation: Value) -> Vec<String> {
    judge(fields, validation).into_iter().filter(|finding| finding.ends_with("[mine]")).collect()
}

/// A file of the folder `ALLOY_CASES`, which adds cases that are not ours to ship. Empty without that variable.
fn public_cases(name: &str) -> String {
    let read = |folder| std::fs::read_to_string(std::path::Path::new(&folder).join(name)).expect("the file is there");
    std::env::var_os("ALLOY_CASES").map(read).unwrap_or_default()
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
