//! Tenants, with every Kubernetes right over our kinds, against their TenantPolicies.

use fleet_harness::api::Api;
use fleet_shared::resources::keys;

use crate::prelude::*;

/// alice is bound to `team=a`, `pool=~"a-.*"` or `zone!=b`; bob is bound to nothing.
async fn tenants(setup: Setup) -> (World, Api) {
    let world = setup.set("controllers.tenantPolicy.enabled", true).start().await;
    world
        .cluster
        .kubectl(&format!("create rolebinding tenants --clusterrole={RELEASE}-edit --user=alice --user=bob"), "")
        .await
        .ok();
    let subjects = json!([{"kind": "Group", "name": "team-a"}, {"kind": "Group", "name": "system:serviceaccounts"}, {"kind": "User", "name": "system:kube-controller-manager"}]);
    let policy = object(
        "TenantPolicy",
        "a",
        json!({"subjects": subjects, "requiredMatchers": ["team=\"a\"", "pool=~\"a-.*\"", "zone!=b"]}),
    );
    assert_eq!(world.api.ready(policy).await["status"]["boundSubjectCount"], 3);
    let alice = world.api.as_user("alice");
    until("the policy", async || alice.dry_run(&pipeline("probe")).await.err().filter(|why| why.contains("[tenancy]")))
        .await;
    (world, alice)
}

fn ours(name: &str) -> Value {
    pipeline(name).with("spec.matchers", json!(["team = a"]))
}

#[tokio::test]
async fn a_tenant_cannot_leave_its_scope() {
    let (world, alice) = tenants(Setup::quick()).await;
    let discovery = object("CollectorDiscovery", "d", json!({"selector": {"matchers": ["team=a"]}}));
    alice.dry_run(&ours("a")).await.unwrap();
    alice.dry_run(&discovery).await.unwrap();
    assert_refused(alice.dry_run(&collector("anyone")).await, &["not known to satisfy", "TenantPolicy a", "[tenancy]"]);

    world.cluster.kubectl("create clusterrolebinding alice --clusterrole=cluster-admin --user=alice", "").await.ok();
    let defaults = world.api.apply(cluster_policy("defaults", json!({"tier": "gold"}))).await;
    until("her new rights", async || alice.get(&defaults).await.ok()).await;
    assert_refused(alice.try_delete(&defaults).await, &["for administrators", "[tenancy]"]);

    let bob = world.api.as_user("bob");
    bob.dry_run(&pipeline("unbound")).await.unwrap();
    assert_refused(
        bob.dry_run(&discovery.with("spec.targetNamespace", "kube-system")).await,
        &["you may not create collectors in kube-system"],
    );
}

#[tokio::test]
async fn the_stored_object_must_be_in_scope_too() {
    let (world, alice) = tenants(Setup::quick().with_attributes()).await;
    let theirs = world.api.ready(pipeline("theirs").with("spec.matchers", json!(["team=b"]))).await;
    let adopter = world.api.apply(ours("adopter").annotated("import-mode", "adopt")).await;
    let watcher = world.api.apply(mirror("watcher", "1").with("spec.matchers", json!(["team=a"]))).await;

    for patch in [json!({"matchers": ["team=a"]}), json!({"paused": true})] {
        assert_refused(
            alice.try_patch(&theirs, json!({"spec": patch})).await,
            &["the stored object is outside your scope"],
        );
    }
    assert_refused(alice.try_delete(&theirs).await, &["the stored object is outside your scope"]);
    assert_refused(alice.try_patch(&adopter, json!({"spec": {"name": "other"}})).await, &["could adopt another"]);
    let manage = json!({"metadata": {"annotations": {"fleetmanagement.grafana.com/import-mode": null}}});
    assert_refused(alice.try_patch(&watcher, manage).await, &["read-only Pipeline into a managed one"]);

    let known = collector("known");
    let move_to = async |team: &str| {
        world.fleet.stack().collectors.get_mut("known").unwrap().remote_attributes.insert("team".into(), team.into());
        world.api.until(&known, |found| found["status"]["foreignRemoteAttributes"]["team"] == team).await;
    };
    world.fleet.stack().register("known", &[]);
    world.fleet.stack().register("theirs", &[]).remote_attributes.insert("team".into(), "b".into());
    world.api.ready(known.clone()).await;
    move_to("a").await;
    alice.edit(&known, json!({"remoteAttributes": {"tier": "gold"}})).await;
    move_to("b").await;
    assert_refused(alice.try_patch(&known, json!({"spec": {"name": "mine"}})).await, &["outside your scope"]);

    let explained = world.cli_as("alice", "explain theirs", "").await.ok();
    assert_has(&explained, "has no Collector object that is visible to you");
    assert_has(&explained, "team = \"b\", set in Fleet, or by an object that is not visible to you");
    alice.delete(&alice.ready(ours("mine")).await).await;
}

#[tokio::test]
async fn the_controller_and_namespace_deletion_are_not_bound() {
    let (mut world, _) = tenants(Setup::quick()).await;
    world.cluster.start_controllers("namespace");
    let namespace = world.api.apply(core("Namespace", "", "doomed")).await;
    world.api.ready(pipeline("unscoped").with("metadata.namespace", "doomed")).await;

    world.api.delete(&namespace).await;

    assert_eq!(world.fleet.stack().pipeline_names(), [""; 0]);
    let broken = object(
        "TenantPolicy",
        "broken",
        json!({"subjects": [{"kind": "User", "name": "bob"}], "requiredMatchers": ["team=~("]}),
    );
    world.store_unchecked(std::slice::from_ref(&broken)).await;
    assert_eq!(condition(&world.api.until_unready(&broken, "ParseError").await, "Valid")["status"], "False");
    until("the policy", async || {
        world.api.as_user("bob").dry_run(&ours("a")).await.err().filter(|why| why.contains("TenantPolicy broken"))
    })
    .await;
}

#[tokio::test]
async fn a_change_that_can_lead_to_a_deletion_is_judged_as_one() {
    let (mut world, alice) = tenants(Setup::quick()).await;
    let held = pipeline("theirs")
        .with("spec.matchers", json!(["team=b"]))
        .with("metadata.finalizers", json!(["example.com/hold"]));
    let theirs = world.api.apply(held).await;
    let mine = alice.get(&alice.apply(ours("mine")).await).await.unwrap();
    let owner =
        json!({"apiVersion": mine["apiVersion"], "kind": "Pipeline", "name": "mine", "uid": mine["metadata"]["uid"]});
    let labels = keys::OWNING_LABELS.map(|key| json!({"labels": {key: "x"}}));
    let annotations = keys::OWNING_ANNOTATIONS.map(|key| json!({"annotations": {key: "x"}}));

    for metadata in labels.into_iter().chain(annotations).chain([json!({"ownerReferences": [owner]})]) {
        let patched = alice.try_patch(&theirs, json!({"metadata": metadata})).await;
        assert_refused(patched, &["the stored object is outside your scope"]);
    }
    alice.try_patch(&mine, json!({"metadata": {"labels": {keys::MESH: "x"}}})).await.unwrap();
    world.api.try_patch(&theirs, json!({"metadata": {"ownerReferences": [owner]}})).await.unwrap();

    world.webhook = None;
    for metadata in [json!({"finalizers": null}), json!({"ownerReferences": null}), json!({"labels": {"note": "y"}})] {
        world.api.try_patch(&theirs, json!({"metadata": metadata})).await.expect("it needs no webhook");
    }
}
