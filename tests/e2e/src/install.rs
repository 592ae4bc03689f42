//! Installing, upgrading and uninstalling on a real API server.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_harness::pod::Pod;

use crate::prelude::*;

/// Asserts that a pod of each Deployment would pass the namespace's restricted Pod Security.
pub(crate) async fn assert_restricted(world: &World, namespace: &str) {
    let deployments = world
        .api
        .list(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace}}))
        .await;
    assert_eq!(deployments.len(), 2);
    for deployment in deployments {
        let pod = core("Pod", namespace, "p").with("spec", deployment["spec"]["template"]["spec"].clone());
        world.api.dry_run(&pod).await.unwrap();
        assert_refused(
            world.api.dry_run(&pod.with("spec.hostPID", true)).await,
            &["violates PodSecurity \"restricted"],
        );
    }
}

#[tokio::test]
async fn the_chart_installs_upgrades_and_uninstalls_in_each_certificate_mode() {
    let mut world = Setup::quick().prepare().await;
    let pair = world.cluster.authority.issue(&[&format!("{WEBHOOK}.{NAMESPACE}.svc")]);
    world
        .api
        .apply(
            secret("mine", json!({"c.pem": pair.certificate, "k.pem": pair.key})).with("metadata.namespace", NAMESPACE),
        )
        .await;
    let own = json!({
        "certManager": {"enabled": false}, "certSecretName": "mine", "certDir": "/mine", "certName": "c.pem", "certKey": "k.pem",
        "caBundle": BASE64_STANDARD.encode(world.cluster.authority.pem()),
    });
    let base = world.values.clone();
    for (round, (mode, issuers)) in
        [(json!({}), 2), (json!({"certManager": {"issuerRef": {"name": "corporate"}}}), 0), (own, 0)]
            .into_iter()
            .enumerate()
    {
        world.values =
            base.clone().with("webhook", mode.with("port", world.webhook_port).with("servicePort", world.webhook_port));
        world.install("").await.ok();
        assert_eq!(world.api.list(&json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer"})).await.len(), issuers);
        world.values =
            world.values.take().with("webhook.autoscaling.enabled", true).with("networkPolicy.enabled", true);
        world.install("--force-conflicts").await.ok();
        assert_restricted(&world, NAMESPACE).await;
        world.start_webhook(&[]).await;
        world.start_controller(&[]).await;
        world.api.ready(pipeline(&format!("p{round}"))).await;

        world.cluster.helm(&format!("uninstall {RELEASE} --namespace {NAMESPACE}"), "").await.ok();
        (world.webhook, world.controller) = (None, None);
        assert_eq!(world.api.list(&pipeline("")).await.len(), round + 1, "the CRDs and their objects stay");
    }

    // As docs/install.md says, for objects that outlive the operator.
    world
        .cluster
        .kubectl(r#"patch pipelines p0 p1 p2 --type=merge -p {"metadata":{"finalizers":null}}"#, "")
        .await
        .ok();
    world.cluster.kubectl("delete crd pipelines.fleetmanagement.grafana.com", "").await.ok();
    assert_eq!(world.fleet.stack().pipelines.len(), 3);
}

#[tokio::test]
async fn with_watched_namespaces_the_controller_has_roles_alone() {
    let mut world = Setup::quick().with_attributes().set("watchNamespaces", json!(["default"])).start().await;
    let bindings = world.cluster.kubectl("get clusterrolebindings -o name", "").await.ok();
    assert!(!bindings.contains("manager-rolebinding"), "{bindings}");
    world.fleet.stack().register("a", &[("env", "prod")]);
    world.api.apply(pipeline("unseen").with("metadata.namespace", "kube-public")).await;

    world.api.ready(object("CollectorDiscovery", "d", json!({}))).await;
    world.api.ready(policy("p", json!({"tier": "gold"}))).await;
    world.api.ready(pipeline("seen")).await;

    assert_eq!(world.fleet.stack().pipeline_names(), ["seen"]);
    assert!(!world.controller.take().unwrap().process.log().contains("forbidden"));
}

#[tokio::test]
async fn the_plain_manifests_apply_and_both_binaries_start_from_them() {
    let (world, namespace) = (Setup::quick().prepare().await, "fleet-management-system");
    world.cluster.kubectl("apply -k deploy/plain", "").await.ok();
    assert_restricted(&world, namespace).await;
    let (fleet, pair) = (&world.values["fleetManagement"], world.cluster.authority.issue(&[]));
    for (name, data) in [
        (
            "fleet-management-credentials",
            json!({"base-url": fleet["baseUrl"], "username": fleet["username"], "password": fleet["password"]}),
        ),
        (&format!("{WEBHOOK}-certs"), json!({"tls.crt": pair.certificate, "tls.key": pair.key})),
    ] {
        world.api.apply(secret(name, data).with("metadata.namespace", namespace)).await;
    }

    let address = format!("--webhook-bind-address=127.0.0.1:{}", world.webhook_port);
    let _webhook = Pod::start(&world.cluster, namespace, WEBHOOK, &[&address]).await.until_ready().await;
    let _controller = Pod::start(&world.cluster, namespace, RELEASE, &[]).await.until_ready().await;

    // With no network here the API server cannot reach the webhook, and the way out of that is under test too.
    assert_refused(world.api.create(&pipeline("p")).await, &["failed calling webhook"]);
    world.api.delete(&World::webhook_configuration()).await;
    until_ok("admission to be off", async || world.api.create(&pipeline("p")).await).await;
    world.api.until_ready(&pipeline("p")).await;
}

#[tokio::test]
async fn flux_waits_for_an_object_that_no_controller_has_seen() {
    let world = Setup::quick().start_without_controller().await;

    let stored = world.api.apply(pipeline("new")).await;

    assert_eq!(world.api.get(&stored).await.unwrap()["status"], json!({"observedGeneration": -1}));
}
