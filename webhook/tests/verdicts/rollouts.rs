//! What admission says of `spec.rollout`, of decisions and of marks.

use fleet_shared::resources::{Kind, keys};
use fleet_webhook::admission::{Facts, Operation, Request};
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
        (rolled_out("export \"a\" {\n  value = 1\n}"), ["Error spec.rollout", "[rollout-export]"]),
    ] {
        assert_only(&judge(fields, Value::Null), &parts);
    }

    let mut unmatched = rolled_out(CONTENTS);
    unmatched["matchers"] = json!([]);
    let findings = judge(unmatched, Value::Null).join("\n");
    assert!(findings.contains("Error spec.matchers: a rollout needs a matcher"), "{findings}");
}

#[test]
fn the_export_of_a_declare_is_no_obstacle() {
    let contents = "declare \"d\" {\n  export \"a\" {\n    value = 1\n  }\n}\nd \"x\" { }";

    assert_eq!(judge(rolled_out(contents), Value::Null), [""; 0]);
}

#[test]
fn a_reader_of_logs_gets_a_warning_at_any_depth_and_only_with_a_rollout() {
    for contents in [READER.into(), format!("declare \"d\" {{\n{READER}\n}}\nd \"x\" {{ }}")] {
        let findings = judge(rolled_out(&contents), Value::Null);
        assert_only(&findings, &["Warning", "loki.source.journal", "[rollout-rereads]"]);
    }
    assert_eq!(judge(json!({"contents": READER}), Value::Null), [""; 0]);
}

#[test]
fn a_check_on_a_private_address_is_told_what_it_needs() {
    let mut fields = rolled_out(CONTENTS);
    fields["rollout"]["checks"] = json!([{"name": "c", "prometheus": {"url": "http://10.0.0.1", "query": "up"}}]);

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
