//! What admission says of `spec.rollout`, of decisions and of marks.

use clap::Parser;
use fleet_shared::resources::{Kind, keys};
use fleet_webhook::{
    admission::{Facts, Operation, Request},
    flags::Flags,
};
use serde_json::{Value, json};

use crate::{assert_only, creation, judge, pipeline, under_rule, verdict};

const CONTENTS: &str = "loki.echo \"a\" { }";
const READER: &str = "loki.source.journal \"a\" {\n  forward_to = []\n}";

fn rolled_out(contents: &str) -> Value {
    json!({"contents": contents, "rollout": {"steps": [{"percent": 1}]}})
}

/// The update of generation 4 that only sets an annotation.
pub(crate) fn decision(key: &str, value: &str) -> Request {
    let mut old_object = pipeline(rolled_out(CONTENTS));
    old_object["metadata"]["generation"] = json!(4);
    let mut object = old_object.clone();
    object["metadata"]["annotations"] = json!({key: value});
    Request { operation: Operation::Update, old_object, ..Request::create(Kind::Pipeline, "default", object) }
}

#[test]
fn a_rollout_that_could_not_be_carried_out_is_refused() {
    let mut shrinking = rolled_out(CONTENTS);
    shrinking["rollout"]["steps"] = json!([{"percent": 5}, {"percent": 1}]);
    let large = format!("// {}\n{CONTENTS}", "x".repeat(900 << 10));
    for (fields, parts) in [
        (shrinking, ["Error spec.rollout.steps[1].percent", "[rollout]"]),
        (rolled_out(&large), ["Error spec.contents", "at most 900 KiB"]),
    ] {
        assert_only(&judge(fields, Value::Null), &parts);
    }

    let mut unmatched = rolled_out(CONTENTS);
    unmatched["matchers"] = json!([]);
    let findings = judge(unmatched, Value::Null).join("\n");
    assert!(findings.contains("Error spec.matchers: a rollout needs a matcher"), "{findings}");
}

#[test]
fn a_shared_destination_and_a_reader_of_logs_can_be_rolled_out() {
    for contents in ["export \"a\" {\n  value = 1\n}", READER] {
        assert_eq!(judge(rolled_out(contents), Value::Null), [""; 0]);
    }
}

#[test]
fn values_that_name_a_retired_rule_still_start_the_webhook() {
    let parse =
        |rule: &str| Flags::try_parse_from(["fleet-webhook", "--rule", rule]).map_err(|error| error.to_string());

    assert!(parse("rollout-rereads=off").is_ok() && parse("rollout-export=warn").is_ok());
    assert!(parse("rollout-other=off").unwrap_err().contains("there is no rule rollout-other"));
}

#[test]
fn a_query_that_cannot_fail_or_cannot_match_gets_a_warning() {
    for (query, why) in [(r#"sum(up{id=~"$canaries"})"#, "passes at any value"), (r#"up{id=~""} == 1"#, "$canaries")] {
        let mut fields = rolled_out(CONTENTS);
        fields["rollout"]["checks"] =
            json!([{"name": "c", "prometheus": {"url": "https://a.example.com", "query": query}}]);

        let parts = ["Warning spec.rollout.checks[0].prometheus.query", why, "[rollout-check]"];
        assert_only(&judge(fields, Value::Null), &parts);
    }
}

#[test]
fn a_check_on_a_private_address_is_told_what_it_needs() {
    let mut fields = rolled_out(CONTENTS);
    fields["rollout"]["checks"] =
        json!([{"name": "c", "prometheus": {"url": "http://10.0.0.1", "query": "up{id=~\"$canaries\"} > 0"}}]);

    assert_only(&judge(fields, Value::Null), &["spec.rollout.checks[0].prometheus.url", "[source-address]"]);
}

#[test]
fn no_rule_blocks_a_decision_and_one_without_effect_gets_a_warning() {
    let decide = |key, value| verdict(decision(key, value), under_rule(json!({"expression": "false"})));

    assert_eq!(decide(keys::ROLLOUT_ABORT, "4"), [""; 0]);
    assert_eq!(decide(keys::ROLLOUT_APPROVE, "4/1"), [""; 0]);
    assert_only(&decide(keys::ROLLOUT_APPROVE, "4"), &["Warning", "GENERATION/STEP", "[rollout-decision]"]);
    assert_only(&decide(keys::ROLLOUT_PROMOTE, "true"), &["Warning", "starts with metadata.generation"]);
    assert_only(&decide(keys::ROLLOUT_RETRY, "3"), &["Warning", "names generation 3, and the object is at 4"]);
}

#[test]
fn no_object_can_set_a_mark() {
    let mark = "fleet_rollout_0123456789ab";
    let selector = json!({"matchers": ["env=prod"]});
    let sync = json!({
        "source": {"kind": "HTTP", "http": {"url": "https://example.com"}},
        "schedule": "24h",
        "selector": selector,
        "mapping": {"collectorIDField": "id", "attributeFields": {mark: "x"}},
    });
    for (kind, spec) in [
        (Kind::Collector, json!({"id": "a", "remoteAttributes": {mark: "canary"}})),
        (Kind::RemoteAttributePolicy, json!({"selector": selector, "attributes": {mark: "canary"}})),
        (Kind::ExternalAttributeSync, sync),
    ] {
        assert_only(&verdict(creation(kind, spec), Facts::default()), &["Error", mark, "[attribute-limits]"]);
    }
}
