//! Helm can move the release forwards and back, although a CA injector owns a field of each webhook entry.

use std::fs;

use fleet_harness::tools::{tool, workspace};
use fleet_shared::resources::Kind;

use crate::{
    prelude::*,
    rendering::{objects, program},
};

/// `git archive 0fe4824:deploy/chart`
const RELEASED_CHART: &str = "tests/e2e/src/chart-0fe4824.tgz";

/// Each registration's purpose, with its number of entries.
async fn registrations(world: &World) -> String {
    let describe = |found: &Value| {
        let name = found["metadata"]["name"].as_str().unwrap().trim_start_matches(RELEASE);
        format!("{}:{}", &name[1..], found["webhooks"].as_array().unwrap().len())
    };
    world.registrations().await.iter().map(describe).collect::<Vec<_>>().join(" ")
}

fn with_every_switch(values: Value) -> Value {
    let guard = json!({"enabled": true, "strip": ["hyperspike.io/Valkey"]});
    values
        .with("labelGuard", guard)
        .with("controllers.mesh.enabled", true)
        .with("controllers.tenantPolicy.enabled", true)
}

#[tokio::test]
async fn each_switch_goes_on_and_off_without_force() {
    let mut world = Setup::quick().start_without_controller().await;
    let base = world.values.clone();
    let own_ca = json!({"enabled": false});
    for (values, expected) in [
        (base.clone().with("labelGuard.enabled", true), "cluster-attributes:4 label-guard:1 resources:18"),
        (with_every_switch(base.clone()), "cluster-attributes:4 label-guard:1 resources:18 label-strip:1 sidecar:1"),
        (base.clone().with("controllers.mesh.enabled", true), "cluster-attributes:4 resources:18 sidecar:1"),
        (base.clone().with("watchNamespaces", json!(["default"])), "cluster-attributes:4 resources:18"),
        (
            base.clone()
                .with("webhook.certManager", own_ca)
                .with("webhook.certSecretName", "s")
                .with("webhook.caBundle", "YQ=="),
            "cluster-attributes-own-ca:4 resources-own-ca:18",
        ),
        (base, "cluster-attributes:4 resources:18"),
    ] {
        world.values = values;
        world.install("").await.ok();
        assert_eq!(registrations(&world).await, expected);
    }
    world.until_gated().await;
}

#[tokio::test]
async fn the_first_release_can_be_upgraded_and_rolled_back_to() {
    let mut world = Setup::quick().prepare().await;
    world.values = with_every_switch(world.values.take());
    world.release(&format!("install {RELEASE} {RELEASED_CHART} --values -")).await.ok();
    world.start_webhook(&[]).await;
    let stored = world.api.get(&world.api.apply(pipeline("stored")).await).await.unwrap();

    world.install("").await.ok();
    assert_eq!(registrations(&world).await, "cluster-attributes:4 label-guard:1 resources:18 label-strip:1 sidecar:1");
    world.until_gated().await;

    world.release(&format!("rollback {RELEASE} 1")).await.ok();
    assert_eq!(registrations(&world).await, "validating-webhook:19 mutating-webhook:2");
    world.until_gated().await;
    assert_eq!(world.api.get(&stored).await.unwrap()["spec"], stored["spec"]);
}

#[tokio::test]
async fn the_go_charts_release_is_upgraded_with_its_objects_and_rolled_back_to() {
    leave_the_go_chart_and_return("--server-side=true").await;
}

#[tokio::test]
async fn so_is_one_that_helm_3_has_applied_on_the_clients_side() {
    leave_the_go_chart_and_return("--server-side=false").await;
}

/// A rollback applies in the way that the release it returns to was applied.
async fn leave_the_go_chart_and_return(way: &str) {
    let mut world = Setup::quick().prepare().await;
    let chart = world.cluster.path("go-chart");
    for (file, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: fleet-management-operator, version: 0.1.0}"),
        ("templates/release.yaml", include_str!("go-release.yaml")),
        ("crds/pipelines.yaml", include_str!("go-crd.yaml")),
    ] {
        fs::create_dir_all(chart.join(file).parent().unwrap()).unwrap();
        fs::write(chart.join(file), text).unwrap();
    }
    world.release(&format!("install {RELEASE} {} {way}", chart.display())).await.ok();
    let stored = world.api.apply(pipeline("old")).await;
    assert_has(&world.install("").await.stderr, "invalid ownership metadata");

    world.install("--take-ownership --server-side=true --force-conflicts").await.ok();
    world.start_webhook(&[]).await;
    world.start_controller(&[]).await;
    world.api.edit(&stored, json!({"deletionPolicy": "Orphan"})).await;
    assert_eq!(world.api.until_ready(&stored).await["spec"]["deletionPolicy"], "Orphan", "the CRD is upgraded");
    crate::install::assert_restricted(&world, NAMESPACE).await;

    world.release(&format!("rollback {RELEASE} 1")).await.ok();
    assert_eq!(registrations(&world).await, "validating-webhook:1");
    let deployments = world.api.list(&core("Deployment", NAMESPACE, "").with("apiVersion", "apps/v1")).await;
    let container = &deployments[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(json!([deployments.len(), container["image"], container["args"]]), json!([1, "go-operator", null]));
    assert_eq!(world.api.get(&stored).await.unwrap()["spec"]["deletionPolicy"], "Orphan", "the CRD stays");
}

#[tokio::test]
async fn a_selector_that_the_cluster_adds_is_no_conflict() {
    let world = Setup::quick().set("labelGuard.enabled", true).set("watchNamespaces", json!(["default"]));
    let world = world.start_without_controller().await;
    for mut registration in world.registrations().await {
        assert_eq!(registration["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
        for entry in registration["webhooks"].as_array_mut().unwrap() {
            entry["namespaceSelector"] =
                json!({"matchExpressions": [{"key": "control-plane", "operator": "NotIn", "values": ["true"]}]});
        }
        world.api.try_patch(&registration, json!({"webhooks": registration["webhooks"]})).await.unwrap();
    }

    world.install("").await.ok();

    let broken = pipeline("a").with("spec.contents", "{");
    assert_refused(world.api.dry_run(&broken).await, &["[alloy-syntax]"]);
    world.api.dry_run(&broken.with("metadata.namespace", "kube-public")).await.expect("that namespace is not watched");
}

/// A kind that is added needs a registration of its own, or no earlier release could be rolled back to.
#[tokio::test]
async fn every_kind_is_registered_and_the_first_registration_keeps_its_entries() {
    let arguments =
        format!("template {RELEASE} deploy/chart --set fleetManagement.existingSecret=s --kube-version 1.28.0");
    let rendered = objects(&program(tool("helm"), &arguments, "").await.ok());
    let registrations: Vec<_> =
        rendered.iter().filter(|object| object["kind"] == "ValidatingWebhookConfiguration").collect();

    assert_eq!(registrations[0]["webhooks"].as_array().unwrap().len(), 18);
    for kind in Kind::ALL {
        assert_has(&json!(registrations).to_string(), &format!("\"update.v{}.kb.io\"", kind.singular()));
    }
}

#[tokio::test]
async fn the_chart_works_inside_an_umbrella_chart_with_an_alias_and_a_condition() {
    let world = Setup::quick().prepare().await;
    let umbrella = world.cluster.path("umbrella");
    fs::create_dir_all(umbrella.join("charts")).unwrap();
    std::os::unix::fs::symlink(workspace().join("deploy/chart"), umbrella.join("charts").join(RELEASE)).unwrap();
    let dependency =
        json!({"name": RELEASE, "version": "*", "alias": "fleet_Operator", "condition": "fleet_Operator.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(umbrella.join("Chart.yaml"), chart.to_string()).unwrap();
    let values = json!({"global": {"region": "north"}, "fleet_Operator": {"enabled": true, "fleetManagement": {"existingSecret": "s"}}});

    let rendered =
        world.cluster.helm(&format!("template p {} --values -", umbrella.display()), &values.to_string()).await.ok();

    assert_has(&world.cluster.kubectl("apply --dry-run=server -f -", &rendered).await.ok(), "p-fleet-operator-webhook");
}
