use fleet_webhook::{
    findings::Findings,
    labels::{Guard, strip::strip},
    rules::catalogue::Action,
};
use serde_json::{Value, json};

use crate::{assert_only, lint::run};

const VALKEY: &str = "apiVersion: hyperspike.io/v1\nkind: Valkey\nmetadata:\n  name: a\n";

/// The findings under `deny`.
fn check(object: &Value, old: &Value) -> Vec<String> {
    let overrides = [("volatile-label", Action::Deny)].into();
    let mut findings = Findings::new(&overrides);
    Guard::default().check(object, old, &mut findings);
    findings.finish().iter().map(|finding| format!("{:?} {finding}", finding.severity)).collect()
}

fn valkey(labels: Value) -> Value {
    json!({"apiVersion": "hyperspike.io/v1", "kind": "Valkey", "metadata": {"labels": labels}})
}

#[test]
fn a_volatile_label_is_found_in_every_kind_of_selector_and_refused_only_when_new() {
    let (flat, test) = (
        json!({"helm.sh/chart": "a-1.0.0", "app": "a"}),
        json!({"key": "helm.sh/chart", "operator": "In", "values": ["a"]}),
    );
    let peers = json!([{"from": [{}, {"podSelector": {"matchExpressions": [test]}}]}]);
    for (version, kind, spec, field) in [
        ("v1", "Service", json!({"selector": flat}), "spec.selector[helm.sh/chart]"),
        (
            "apps/v1",
            "StatefulSet",
            json!({"selector": {"matchLabels": flat}}),
            "spec.selector.matchLabels[helm.sh/chart]",
        ),
        (
            "batch/v1",
            "CronJob",
            json!({"jobTemplate": {"spec": {"selector": {"matchLabels": flat}}}}),
            "spec.jobTemplate.spec",
        ),
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            json!({"ingress": peers}),
            "spec.ingress[0].from[1].podSelector.matchExpressions[0]",
        ),
    ] {
        let object = json!({"apiVersion": version, "kind": kind, "spec": spec});
        assert_only(
            &check(&object, &Value::Null),
            &["Error", field, "with each version of the chart", "labels that stay the same"],
        );
        assert_only(&check(&object, &object), &["Warning"]);
    }
}

#[test]
fn labels_that_belong_in_selectors_and_exempt_objects_are_left_alone() {
    let fine = json!({"pod-template-hash": "5d4f", "version": "v2", "chart": "redis", "app.kubernetes.io/managed-by": "Helm", "kapp.k14s.io/app": "17"});
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"labels": {"kubenix/hash": "1"}}, "spec": {"selector": fine}});
    assert_eq!(check(&service, &Value::Null), [""; 0]);
    assert_eq!(check(&valkey(fine), &Value::Null), [""; 0]);

    service["spec"]["selector"]["chart"] = "redis-1.2.3".into();
    assert_only(&check(&service, &Value::Null), &["spec.selector.chart"]);
    service["metadata"]["annotations"]["fleetmanagement.grafana.com/allow-volatile-labels"] = "true".into();
    assert_eq!(check(&service, &Value::Null), [""; 0]);
}

#[test]
fn any_change_to_the_labels_that_an_operator_copies_is_found() {
    let old = valkey(json!({"team": "a", "app.kubernetes.io/name": "a"}));
    assert_only(&check(&valkey(json!({"team": "b"})), &old), &["Error", "team has changed", "Keep the value \"a\""]);
    assert_only(&check(&valkey(json!({"team": "a", "new": ""})), &old), &["Error", "new is new"]);
    assert_only(&check(&valkey(json!({})), &old), &["Warning", "team is removed"]);

    let labelled = json!({"labels": {"helm.sh/chart": "a"}});
    let jaeger = json!({"apiVersion": "jaegertracing.io/v1", "kind": "Jaeger", "metadata": labelled, "spec": {"query": labelled}});
    assert_only(&check(&jaeger, &Value::Null), &["spec.query.labels[helm.sh/chart]"]);
}

#[test]
fn lint_points_at_the_label_and_flags_extend_what_is_known() {
    let text = "apiVersion: example.com/v1\nkind: Cache\nmetadata:\n  labels:\n    ci/run: '7'\n    kubenix/hash: 1f\n    version: v1\n";
    for (arguments, lines) in [
        ("", json!([])),
        (" --custom-resources", json!([6])),
        (" --label-copying-kind example.com/Cache --volatile-label ci/* --volatile-label version", json!([5, 6])),
    ] {
        let (code, report, _) = run(&[("a.yaml", text.as_bytes())], &format!("lint --format json a.yaml{arguments}"));
        let findings = serde_json::from_str::<Value>(&report).unwrap()["findings"].take();
        assert_eq!(
            (code, findings.as_array().unwrap().iter().map(|found| found["line"].clone()).collect()),
            (0, lines)
        );
    }
}

#[test]
fn stripping_cuts_the_label_and_changes_nothing_else() {
    let other = "---\n# é\napiVersion: v1\nkind: Secret\nmetadata: {labels: {kubenix/hash: 1}}\ndata: {a: ref+sops://x, b: 0755}\n---\n";
    let item = |labels: &str| {
        format!(r#"{{"apiVersion":"hyperspike.io/v1","kind":"Valkey","metadata":{{"labels":{{{labels}}}}},"n":1.50}}"#)
    };
    let list = |labels: &str| {
        format!(r#"{{"apiVersion":"v1","items":[{}],"kind":"List","labels":{{"kubenix/hash":"1"}}}}"#, item(labels))
    };
    let yaml = |labels: &str| format!("{other}{VALKEY}  labels:{labels}spec: {{}}\n");
    for (before, after) in [
        (
            yaml("\n    a: b # kept\n    kubenix/hash: '1' # cut\n    # kept\n    c: d\n"),
            yaml("\n    a: b # kept\n    # kept\n    c: d\n"),
        ),
        (yaml("\n    kubenix/hash: 1\n    \"helm.sh/chart\": a-1\n"), yaml("\n    {}\n")),
        (yaml(" {kubenix/hash: 1, a: b, helm.sh/chart: c}\n"), yaml(" {a: b}\n")),
        (yaml(" &l\n    a: b\n    app.kubernetes.io/version: 1.20\n"), yaml(" &l\n    a: b\n")),
        (list(r#""helm.sh/chart":"a","kubenix/hash":"1""#), list("")),
        (list("\n  \"a\": \"é\",\n  \"kubenix/hash\": \"1\"\n"), list("\n  \"a\": \"é\"\n")),
        (String::new(), String::new()),
    ] {
        for ending in ["\n", "\r\n"] {
            let [before, after] = [&before, &after].map(|text| text.replace('\n', ending));
            assert_eq!(strip(&before, &[], &Guard::default()).as_ref(), Ok(&after));
            assert_eq!(strip(&after, &[], &Guard::default()), Ok(after), "twice is once");
        }
    }
}

#[test]
fn strip_labels_takes_kinds_and_writes_nothing_when_it_fails() {
    let cache = |labels: &str| format!("apiVersion: example.com/v1\nkind: Cache\nmetadata:\n  labels: {{{labels}}}\n");
    let stripped =
        |text: &str, arguments: &str| run(&[("a.yaml", text.as_bytes())], &format!("strip-labels a.yaml{arguments}"));
    let labelled = cache("kubenix/hash: a");
    assert_eq!(stripped(&labelled, "").1, labelled);
    for arguments in [" --kind example.com/Cache", " --custom-resources"] {
        assert_eq!(stripped(&format!("\u{feff}{labelled}"), arguments), (0, cache(""), String::new()));
    }

    let shared = format!("{VALKEY}  labels: &l {{kubenix/hash: a}}\nspec: {{podLabels: *l}}\n");
    for (text, reason) in [
        (format!("{labelled}---\n{shared}"), "a.yaml:6: cannot cut a label"),
        (format!("{labelled}---\na: ["), "a.yaml:6: "),
    ] {
        let (code, output, error) = stripped(&text, "");
        assert_eq!((code, output.as_str()), (2, ""));
        assert!(error.contains(reason), "{error}");
    }
}
