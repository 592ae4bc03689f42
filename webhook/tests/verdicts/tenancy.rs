//! What a tenant may create who is bound to `team=a`, `pool=~"a-.*"` or `zone!=b`.

use std::sync::Arc;

use fleet_shared::resources::{Kind, keys};
use fleet_webhook::{
    admission::{Facts, Request},
    tenancy::{Policy, Tenancy},
};
use serde_json::{Value, json};

use crate::{creation, rollouts::decision, verdict};

fn refusals(mut request: Request) -> Vec<String> {
    let required = ["team=\"a\"", "pool=~\"a-.*\"", "zone!=b"];
    let spec = json!({"subjects": [{"kind": "User", "name": "alice"}], "requiredMatchers": required});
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
    for key in keys::ROLLOUT_DECISIONS {
        let mut request = decision(key, "4/1");
        let found = refusals(request.clone()).join("\n");
        assert!(found.contains("the stored object is outside your scope"), "{key}: {found}");

        request.object["spec"]["matchers"] = json!(["team=a"]);
        request.old_object["spec"]["matchers"] = json!(["team=a"]);
        assert_eq!(refusals(request), [""; 0]);
    }
}
