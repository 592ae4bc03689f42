//! What a tenant may create who is bound to `team=a`, `pool=~"a-.*"` or `zone!=b`.

use std::sync::Arc;

use fleet_shared::resources::{Kind, keys};
use fleet_webhook::{
    admission::{Facts, Operation, Request},
    tenancy::{Policy, Tenancy},
};
use serde_json::{Value, json};

use crate::{assert_only, creation, lint::run, rollouts::decision, verdict};

fn refusals(request: Request) -> Vec<String> {
    refusals_under(&["team=\"a\"", "pool=~\"a-.*\"", "zone!=b"], false, request)
}

fn refusals_under(required: &[&str], all: bool, mut request: Request) -> Vec<String> {
    let spec =
        json!({"subjects": [{"kind": "User", "name": "alice"}], "requiredMatchers": required, "requireAll": all});
    let policy = Policy::new("a", &serde_json::from_value(spec).expect("a TenantPolicy"));
    request.user.username = "alice".into();
    let findings = verdict(request, Facts { tenancy: Some(Tenancy(vec![Arc::new(policy)])), ..Facts::default() });
    findings.into_iter().filter(|finding| finding.starts_with("Error")).collect()
}

fn pipeline(matchers: &[&str]) -> Request {
    creation(Kind::Pipeline, json!({"contents": "loki.echo \"a\" { }", "matchers": matchers}))
}

fn annotated(name: &str, value: &str) -> Request {
    let mut request = pipeline(&["team=a"]);
    request.object["metadata"]["annotations"] = json!({name: value});
    request
}

fn policy(selector: Value, key: &str) -> Request {
    creation(Kind::RemoteAttributePolicy, json!({"selector": selector, "attributes": {key: "x"}}))
}

fn selecting(matcher: &str) -> Request {
    policy(json!({"matchers": [matcher]}), "tier")
}

#[test]
fn what_stays_in_scope_is_admitted() {
    for request in [
        pipeline(&["team = a"]),
        selecting("team=a"),
        policy(json!({"matchers": ["pool=~a-.*"], "anchored": true}), "tier"),
        creation(Kind::CollectorDiscovery, json!({"selector": {"matchers": ["team=a"]}})),
    ] {
        assert_eq!(refusals(request), [""; 0]);
    }
}

#[test]
fn each_way_out_of_scope_is_refused() {
    let ours = json!({"matchers": ["team=a"]});
    let sync = json!({
        "source": {"kind": "HTTP", "http": {"url": "https://example.com"}},
        "schedule": "24h",
        "selector": ours,
        "mapping": {"collectorIDField": "id", "attributeFields": {"pool": "x"}},
    });
    let elsewhere = json!({"selector": ours, "targetNamespace": "kube-system"});
    for (request, reason) in [
        (pipeline(&[]), "one of these matchers is required: team=\"a\""),
        (pipeline(&["team=~\"a|b\""]), "is required"),
        (annotated(keys::IMPORT_MODE, "adopt"), "any pipeline in the stack"),
        (annotated(keys::FLEET_PIPELINE_ID, "1"), "any pipeline in the stack"),
        (policy(json!({"matchers": ["team=a"], "collectorIDs": ["x"]}), "tier"), "listed IDs"),
        (selecting("pool=~a-.*"), "only with anchored: true"),
        (selecting("zone!=b"), "gives no scope"),
        (selecting(r#"team="\x61""#), "is required"),
        (policy(ours.clone(), "team"), "decides which tenant"),
        (creation(Kind::ExternalAttributeSync, sync.clone()), "decides which tenant"),
        (creation(Kind::ClusterAttributeSync, sync), "for administrators"),
        (
            creation(Kind::ClusterAttributePolicy, json!({"selector": ours, "attributes": {"a": "b"}})),
            "for administrators",
        ),
        (creation(Kind::Collector, json!({"id": "anyone"})), "not known to satisfy"),
        (creation(Kind::CollectorDiscovery, json!({})), "is required"),
        (creation(Kind::CollectorDiscovery, elsewhere), "own namespace only"),
        (creation(Kind::PipelineDiscovery, json!({})), "for administrators"),
    ] {
        let found = refusals(request);
        let is_it =
            |finding: &String| [reason, "TenantPolicy a", "[tenancy]"].iter().all(|part| finding.contains(part));
        assert!(found.iter().any(is_it), "wanted {reason:?} in {found:#?}");
    }
}

#[test]
fn a_tenant_decides_only_on_the_rollouts_in_its_scope() {
    for key in keys::ROLLOUT_DECISIONS.into_iter().chain([keys::APPROVE_LOSS]) {
        let mut request = decision(key, "4/1");
        let found = refusals(request.clone()).join("\n");
        assert!(found.contains("the stored object is outside your scope"), "{key}: {found}");

        request.object["spec"]["matchers"] = json!(["team=a"]);
        request.old_object["spec"]["matchers"] = json!(["team=a"]);
        assert_eq!(refusals(request), [""; 0]);
    }
}

/// An edit of a Collector that has this status.
fn edit_of_collector(status: Value) -> Request {
    let mut request = creation(Kind::Collector, json!({"id": "a", "remoteAttributes": {"tier": "gold"}}));
    request.operation = Operation::Update;
    request.old_object = json!({"spec": {"id": "a"}, "status": status});
    request
}

#[test]
fn require_all_needs_every_matcher() {
    let refusals = |request| refusals_under(&["team=a", "env=prod"], true, request);
    let local = |attributes: Value| edit_of_collector(json!({"localAttributes": attributes}));

    assert_eq!(refusals(pipeline(&["env=prod", "os=linux", "team=a"])), [""; 0]);
    assert_eq!(refusals(local(json!({"team": "a", "env": "prod"}))), [""; 0]);
    for request in [pipeline(&["team=a"]), selecting("env=prod"), local(json!({"team": "a", "env": "dev"}))] {
        assert!(refusals(request).join("").contains("team=\"a\" together with env=\"prod\""));
    }
    let both = policy(json!({"matchers": ["team=a", "env!=prod"]}), "tier");
    assert_only(&refusals_under(&["team=a", "env!=prod"], true, both), &["env!=\"prod\" gives no scope"]);
    assert_only(&refusals_under(&["team=a", "env=~("], true, pipeline(&["team=a"])), &["is required"]);
}

#[test]
fn an_attribute_that_is_set_in_fleet_gives_a_collector_and_takes_it_away() {
    let with = |local: &str, in_fleet: &str| {
        let status = json!({"localAttributes": {"team": local}, "foreignRemoteAttributes": {"team": in_fleet}});
        refusals(edit_of_collector(status)).join("")
    };

    assert_eq!(with("b", "a"), "");
    assert!(with("a", "b").contains("not known to satisfy"));
}

#[test]
fn lint_applies_the_policies_among_its_inputs_to_the_user_that_it_is_given() {
    let policy = include_bytes!("../../../deploy/samples/valid/tenant-policy.yaml");
    let pipeline = include_bytes!("../../../deploy/samples/valid/alloy-pipeline.yaml");
    let lint = |flags: &str| run(&[("policy.yaml", policy), ("pipeline.yaml", pipeline)], &format!("lint .{flags}"));

    assert_eq!(lint("").0, 0);
    let (code, out, _) = lint(" --as alice --as-group payments");
    assert!(code == 1 && out.contains("error[tenancy]") && out.contains("team=\"payments\""), "{out}");
    let (code, _, errors) = lint(" --as alice");
    assert!(code == 2 && errors.contains("no TenantPolicy among the inputs names alice"), "{errors}");
}

#[test]
fn lint_warns_of_a_selector_on_an_attribute_that_another_input_sets() {
    let manifest = |name: &str, request: Request| {
        let kind = request.kind;
        json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": request.object["spec"]})
    };
    let zones = manifest("zones", policy(json!({"matchers": ["env=prod"]}), "zone"));
    let text = format!("{zones}\n{}", manifest("tiers", selecting("zone=x")));

    let (code, out, _) = run(&[("a.json", text.as_bytes())], "lint a.json");

    assert!(code == 0 && out.contains("zone is set by the RemoteAttributePolicy zones"), "{out}");
    assert!(out.ends_with("0 errors, 1 warning\n"), "{out}");
}
