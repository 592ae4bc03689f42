//! What the chart and the examples render, with no cluster, and the files that are generated from that.

use std::{fs, process::Command};

use fleet_harness::{
    process::{Ran, run},
    tools::{binary, tool, workspace},
};
use fleet_shared::{generated::assert_current, manifests, yaml::Node};

use crate::prelude::*;

pub(crate) async fn program(path: std::path::PathBuf, arguments: &str, input: &str) -> Ran {
    let mut command = Command::new(path);
    command.current_dir(workspace()).args(arguments.split_whitespace());
    run(command, input).await
}

/// Renders the chart with these values, and credentials.
async fn render(values: Value) -> Ran {
    let named = if values["fleetManagement"].is_null() { "--set fleetManagement.existingSecret=s" } else { "" };
    program(tool("helm"), &format!("template {RELEASE} deploy/chart --values - {named}"), &values.to_string()).await
}

pub(crate) fn objects(yaml: &str) -> Vec<Value> {
    manifests::objects(yaml).unwrap().iter().map(Node::to_json).collect()
}

pub(crate) fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

/// A value may be what its default is, unless `special` says more.
fn schema(path: &str, default: &Value, special: &Value) -> Value {
    let derived = match default {
        Value::Object(fields) if !fields.is_empty() => {
            let field = |(name, value): (&String, &Value)| {
                (name.clone(), schema(format!("{path}.{name}").trim_start_matches('.'), value, special))
            };
            json!({"type": "object", "additionalProperties": false, "properties": fields.iter().map(field).collect::<Value>()})
        }
        Value::Object(_) => json!({"type": "object"}),
        Value::Array(_) => json!({"type": "array"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(_) => json!({"type": "integer"}),
        _ => json!({"type": "string"}),
    };
    match special.get(path) {
        Some(whole) if whole.get("also").is_none() => whole.clone(),
        Some(more) => more["also"]
            .as_object()
            .unwrap()
            .iter()
            .fold(derived, |all, (name, field)| all.with(&format!("properties.{name}"), field.clone())),
        None => derived,
    }
}

#[test]
fn the_values_schema_is_current() {
    let [values, special] = [read("deploy/chart/values.yaml"), include_str!("values-schema.yaml").into()]
        .map(|yaml| objects(&yaml).remove(0));
    assert_current("deploy/chart/values.schema.json", &format!("{:#}\n", schema("", &values, &special)));
}

#[tokio::test]
async fn the_chart_readme_is_current() {
    let page = program(
        tool("helm-docs"),
        "--chart-search-root deploy/chart --dry-run --sort-values-order file --log-level error",
        "",
    )
    .await
    .ok();
    assert_current("deploy/chart/README.md", &format!("{}\n", page.trim()));
}

#[tokio::test]
async fn the_plain_manifests_are_current() {
    let arguments =
        "deploy/chart --namespace fleet-management-system --values deploy/plain/values.yaml --kube-version 1.34.0";
    let rendered = program(tool("helm"), &format!("template {RELEASE} {arguments}"), "").await.ok();
    let is_helms =
        |line: &&str| line.starts_with("# Source:") || line.ends_with("managed-by: Helm") || line.trim().is_empty();
    let lines: String = rendered.lines().filter(|line| !is_helms(line)).flat_map(|line| [line, "\n"]).collect();
    let documents =
        lines.split("---\n").filter(|document| !document.is_empty()).map(|document| format!("---\n{document}"));
    let (certificates, rest): (Vec<_>, Vec<_>) =
        documents.partition(|document| document.contains("apiVersion: cert-manager.io"));
    assert_current("certs/cert-manager.yaml", &certificates.concat());
    assert_current("deploy/plain/operator.yaml", &rest.concat());
}

#[tokio::test]
async fn misspelt_and_contradictory_values_are_named() {
    for (values, reason) in [
        (json!({"replicaCont": 2}), "replicaCont"),
        (json!({"webhook": {"autoscaling": {"enable": true}}}), "'enable'"),
        (json!({"drift": "ignore"}), "/drift"),
        (json!({"resyncInterval": "1d"}), "/resyncInterval"),
        (json!({"fleetManagement": {"username": "1"}}), "set fleetManagement.existingSecret"),
        (json!({"adoptExisting": true, "controllers": {"tenantPolicy": {"enabled": true}}}), "adoptExisting"),
        (json!({"controllers": {"collectorDiscovery": {"enabled": true}}}), "needs controllers.collector.enabled"),
        (json!({"watchNamespaces": ["a"]}), "needs clusterId"),
        (
            json!({"watchNamespaces": ["a"], "clusterId": "c", "controllers": {"mesh": {"enabled": true}}}),
            "spans the cluster",
        ),
        (json!({"registryCredentials": {"username": "me"}}), "registryCredentials.server"),
        (json!({"webhook": {"certDir": "/c"}}), "webhook.certDir"),
        (json!({"webhook": {"certManager": {"enabled": false}}}), "webhook.caBundle"),
        (json!({"webhook": {"autoscaling": {"enabled": true, "minReplicas": 9}}}), "minReplicas"),
        (json!({"image": {"repository": "a@sha256:1", "digest": "sha256:2"}}), "image.digest"),
        (json!({"podDisruptionBudget": {"enabled": true, "maxUnavailable": 1}}), "exactly one"),
        (json!({"labelGuard": {"enabled": true, "strip": ["a.example/B"]}}), "labelGuard.strip"),
    ] {
        let ran = render(values).await;
        assert_eq!(ran.code, 1, "{reason}");
        assert_has(&ran.stderr, reason);
    }
}

#[tokio::test]
async fn both_spellings_of_the_go_charts_values_mean_the_same() {
    let plain = render(json!({"fleetManagement": {"existingSecret": "mine", "apiRateBurst": 7}})).await.ok();
    assert_has(&plain, "--fleet-api-burst=7");
    assert_eq!(
        render(json!({"fleetManagement": {"existingSecret": {"name": "mine"}, "apiBurst": 7}})).await.ok(),
        plain
    );
}

#[tokio::test]
async fn a_mesh_costs_no_rights_while_it_is_off_and_is_in_no_aggregated_role() {
    for on in [false, true] {
        let rendered = objects(&render(json!({"controllers": {"mesh": {"enabled": on}}})).await.ok());
        let roles = rendered.iter().filter(|object| object["kind"] == "ClusterRole");
        let having = roles.filter(|role| {
            ["meshes", "daemonsets", "secrets"].iter().any(|word| role["rules"].to_string().contains(word))
        });
        let names: Vec<_> =
            having.map(|role| role["metadata"]["name"].as_str().unwrap().replace(RELEASE, "")).collect();
        assert_eq!(names, if on { &["-manager-role", "-webhook-role", "-planner"][..] } else { &[] });
    }
}

/// Every selector in a value, with its path.
fn selectors(path: &str, value: &Value, found: &mut Vec<(String, Value)>) {
    for (name, inner) in value.as_object().into_iter().flatten().filter(|(name, _)| *name != "openAPIV3Schema") {
        if name.to_lowercase().ends_with("selector") {
            found.push((format!("{path}.{name}"), inner.clone()));
        }
        selectors(&format!("{path}.{name}"), inner, found);
    }
    value.as_array().into_iter().flatten().for_each(|item| selectors(path, item, found));
}

#[tokio::test]
async fn no_label_that_a_user_sets_moves_a_selector() {
    let keys = [
        "kubenix/hash",
        "helm.sh/chart",
        "app.kubernetes.io/version",
        "app.kubernetes.io/name",
        "app.kubernetes.io/instance",
        "control-plane",
        "team",
    ];
    let mut first = None;
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut labels = || {
            let chosen: Vec<_> = keys.iter().filter(|_| seed > 0 && random.bool()).collect();
            chosen.into_iter().map(|key| (*key, random.u32(..).to_string())).collect::<Value>()
        };
        let values = json!({
            "podLabels": labels(), "replicaCount": 2, "podDisruptionBudget": {"enabled": true}, "networkPolicy": {"enabled": true},
            "alerts": {"enabled": true, "labels": labels()}, "labelGuard": {"enabled": true},
            "metrics": {"service": {"serviceMonitor": {"enabled": true, "additionalLabels": labels()}}},
        });
        let (rendered, mut found) = (render(values).await.ok(), Vec::new());
        for object in objects(&rendered) {
            selectors(&object["kind"].to_string(), &object, &mut found);
            for (key, value) in object["spec"]["selector"]["matchLabels"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|_| object["kind"] == "Deployment")
            {
                assert_eq!(object["spec"]["template"]["metadata"]["labels"][key], *value, "seed {seed}");
            }
        }
        assert!(found.len() >= 10);
        assert_eq!(*first.get_or_insert(found.clone()), found, "seed {seed}");
        program(binary("fleet-webhook"), "lint --rule volatile-label=deny -", &rendered).await.ok();
    }
}

#[tokio::test]
async fn kustomize_and_helm_inline_an_alloy_file_unchanged() {
    for (name, arguments, file) in [
        ("kubectl", "kustomize deploy/samples/inline/kustomize", "kustomize/node.alloy"),
        ("helm", "template deploy/samples/inline/helm", "helm/pipelines/app_logs.alloy"),
    ] {
        let rendered = program(tool(name), arguments, "").await.ok();

        let contents: Vec<_> = objects(&rendered).iter().map(|object| object["spec"]["contents"].clone()).collect();
        assert_eq!(contents, [read(&format!("deploy/samples/inline/{file}"))]);
        assert_has(&program(binary("fleet-webhook"), "lint -", &rendered).await.ok(), "1 object: 0 errors, 0 warnings");
    }
}

#[tokio::test]
async fn argo_cd_reads_our_conditions() {
    let customizations =
        objects(objects(&read("deploy/argocd/health.yaml"))[0]["data"]["resource.customizations"].as_str().unwrap());
    let script = customizations[0]["fleetmanagement.grafana.com/*"]["health.lua"].as_str().unwrap();
    for (paused, ready, reason, generation, health) in [
        (false, "True", "Synced", 2, "Healthy"),
        (false, "True", "Synced", 1, "Progressing"),
        (false, "False", "Conflict", 2, "Degraded"),
        (false, "False", "NotRegistered", 2, "Healthy"),
        (true, "True", "Synced", 1, "Suspended"),
    ] {
        let condition =
            format!("{{type='Ready', status='{ready}', reason='{reason}', observedGeneration={generation}}}");
        let object = format!(
            "obj = {{metadata={{generation=2}}, spec={{paused={paused}}}, status={{conditions={{{condition}}}}}}}"
        );
        let printed =
            program(tool("lua"), "-", &format!("{object}\nio.write((function() {script} end)().status)")).await.ok();
        assert_eq!(printed, health, "{object}");
    }
}

#[tokio::test]
async fn the_network_policy_lets_dns_out_on_openshift_too() {
    let rendered = objects(&render(json!({"networkPolicy": {"enabled": true}})).await.ok());
    let policies: Vec<_> = rendered.iter().filter(|object| object["kind"] == "NetworkPolicy").collect();

    assert_eq!(policies.len(), 2);
    for policy in policies {
        let dns = &policy["spec"]["egress"][0];
        assert_has(&dns["to"].to_string(), "openshift-dns");
        assert!(dns["ports"].as_array().unwrap().contains(&json!({"protocol": "UDP", "port": 5353})), "{dns}");
    }
}

#[test]
fn each_release_publishes_the_chart_under_its_own_version() {
    let workflow = read(".github/workflows/release.yaml");
    let package = workflow.lines().find(|line| line.contains("helm package")).unwrap();
    assert_has(package, " --version \"$version\"");
}
