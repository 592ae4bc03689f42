//! What a stored object may do although it breaks today's rules.

use fleet_shared::resources::Kind;
use fleet_webhook::admission::{Operation, Request};
use serde_json::{Value, json};

use crate::{assert_only, judge, pipeline, under_rule, verdict};

const MISSPELT: &str = "loki.echos \"a\" { }";

fn update(stored: Value, edit: Value, validation: Value) -> Vec<String> {
    let old_object = pipeline(stored);
    let mut object = old_object.clone();
    edit.as_object().into_iter().flatten().for_each(|(name, value)| object["spec"][name] = value.clone());
    let request =
        Request { operation: Operation::Update, old_object, ..Request::create(Kind::Pipeline, "default", object) };
    verdict(request, under_rule(validation))
}

#[test]
fn contents_that_stay_as_they_are_only_get_warnings() {
    let edit = |edit| update(json!({"contents": MISSPELT}), edit, Value::Null);

    assert_only(&edit(json!({"matchers": ["env=dev"]})), &["Warning", "did you mean loki.echo?"]);
    assert_only(&edit(json!({"contents": format!("{MISSPELT}\n")})), &["Error", "did you mean loki.echo?"]);
    let collector = json!({"contents": "service: {pipelines: '${1}'}", "configType": "OpenTelemetryCollector"});
    assert_only(&update(collector, json!({"matchers": ["env=dev"]}), Value::Null), &["Warning", "[otel-variable]"]);
}

#[test]
fn no_rule_blocks_the_kill_switch() {
    let deny_all = || json!({"expression": "false", "message": "nothing changes today"});
    let fine = |enabled| json!({"contents": "loki.echo \"a\" { }", "enabled": enabled});

    assert_eq!(update(json!({"contents": "a {"}), json!({"enabled": false}), deny_all()), [""; 0]);
    assert_only(&update(fine(false), json!({"enabled": true}), deny_all()), &["Error", "nothing changes today"]);
    assert_only(
        &update(fine(true), json!({"enabled": false, "name": "b"}), deny_all()),
        &["Error", "nothing changes today"],
    );
}

#[test]
fn a_name_that_alloy_reserves_is_refused_unless_it_is_stored() {
    let named = |name: &str| json!({"contents": "loki.echo \"a\" { }", "name": name});
    for name in ["logging", "tracing", "argument", "export", "foreach", "declare"] {
        assert_only(&judge(named(name), Value::Null), &["Error spec.name", "_pipeline [alloy-reserved-name]"]);
    }
    assert_only(&update(named("logs"), json!({"name": "logging"}), Value::Null), &["Error", "[alloy-reserved-name]"]);
    assert_only(
        &update(named("logging"), json!({"matchers": ["a=b"]}), Value::Null),
        &["Warning", "[alloy-reserved-name]"],
    );
}
