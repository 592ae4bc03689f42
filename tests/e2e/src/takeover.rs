//! Starting on what the Go operator stored, and on a cluster that is rebuilt from Git.

use crate::{prelude::*, source::Source};

fn said(kind: &str, status: &str, reason: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": "", "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

#[tokio::test]
async fn what_the_go_operator_stored_loses_nothing_and_is_not_duplicated() {
    let mut world = Setup::quick().with_attributes().start_without_controller().await;
    let source = Source::plain(json!([])).await;
    source.answer(500, "");
    let [synced, imported, failed] =
        ["synced", "node_metrics", "failed"].map(|name| world.fleet.stack().add_pipeline(name).clone());
    let attributes = [("rack", "r1"), ("tier", "gold"), ("theirs", "x")].map(|(key, value)| (key.into(), value.into()));
    world.fleet.stack().register("Edge-01", &[("env", "prod")]).remote_attributes = attributes.into();

    let held = |kind: &str| json!([format!("{kind}.fleetmanagement.grafana.com/finalizer")]);
    let like = |name: &str, of: &fleet_harness::simulator::Pipeline| {
        object("Pipeline", name, json!({"name": of.name, "contents": of.contents, "matchers": of.matchers}))
            .with("metadata.finalizers", held("pipeline"))
    };
    let label = |name: &str| json!({format!("fleetmanagement.grafana.com/{name}"): "d"});
    let ready = json!([said("Ready", "True", "Synced")]);
    let owner = |key, kind, value| json!({"key": key, "ownerKind": kind, "ownerName": "default/wrong", "value": value});
    let owners = [owner("rack", "ExternalAttributeSync", "r1"), owner("tier", "RemoteAttributePolicy", "gold")];
    let host = collector("edge-01-fe13f")
        .with("spec", json!({"id": "Edge-01", "enabled": false}))
        .with("metadata.finalizers", held("collector"));
    for (stored, status) in [
        (like("synced", &synced), json!({"id": synced.id, "conditions": ready})),
        (
            like("failed", &failed).with("spec.enabled", false),
            json!({"id": failed.id, "conditions": [said("Ready", "False", "SyncFailed")]}),
        ),
        (
            like("node-metrics-5bfc3", &imported)
                .with("metadata.labels", label("pipeline-discovery-name"))
                .annotated("pipeline-discovered-by", "default/d")
                .annotated("fleet-pipeline-id", &imported.id),
            json!({"id": imported.id, "conditions": ready}),
        ),
        (
            host.clone().with("metadata.labels", label("discovery-name")).annotated("discovered-by", "default/d"),
            json!({"registered": true, "enabled": true, "attributeOwners": owners, "conditions": ready}),
        ),
        (policy("tiers", json!({"tier": "gold"})), json!({"matchedCount": 1})),
        (
            sync("racks", http(&source.url)),
            json!({"recordsApplied": 1001, "conditions": [said("Truncated", "True", "OwnedKeysExceeded")]}),
        ),
        (
            object("CollectorDiscovery", "d", json!({})),
            json!({"lastSyncTime": "2026-01-01T00:00:00Z", "conditions": ready}),
        ),
        (
            object("PipelineDiscovery", "d", json!({})),
            json!({"lastSyncTime": "2026-01-01T00:00:00Z", "conditions": ready}),
        ),
    ] {
        world.store_unchecked(std::slice::from_ref(&stored)).await;
        world.api.set_status(&stored, status.with("observedGeneration", 1)).await;
    }

    world.start_controller(&[]).await;

    until_eq(|| world.fleet.stack().pipeline("failed").unwrap().enabled, Some(false)).await;
    let taken = world.api.until(&host, |found| found["status"]["disabling"] == "Held").await;
    assert_eq!(taken["status"]["attributeOwners"][1]["ownerName"], "default/tiers");
    for (kind, count) in [("CollectorDiscovery", "collectorsManaged"), ("PipelineDiscovery", "pipelinesManaged")] {
        world.api.until(&object(kind, "d", json!({})), |found| found["status"][count] == 1).await;
    }
    world.settle("ListCollectors").await;
    assert_eq!([world.api.list(&pipeline("")).await.len(), world.api.list(&host).await.len()], [3, 1]);
    let stack = world.fleet.stack();
    assert_eq!(stack.pipelines.values().map(|of| &of.id).collect::<Vec<_>>(), [&synced.id, &imported.id, &failed.id]);
    assert_eq!(
        (stack.remote("Edge-01").as_str(), stack.collectors["Edge-01"].enabled),
        ("rack=r1 theirs=x tier=gold", Some(true))
    );
    assert_eq!(stack.writes(), 3, "one for each pipeline's stamp");
}

#[tokio::test]
async fn a_cluster_that_is_rebuilt_under_the_same_id_changes_no_value_in_fleet() {
    let source = Source::plain(json!([{"id": "a", "rack": "r1"}])).await;
    let manifests = [
        sync("racks", http(&source.url)),
        policy("defaults", json!({"tier": "silver", "rack": "unknown"})),
        collector("a").with("spec.remoteAttributes.tier", "gold"),
        pipeline("p"),
    ];
    let mut old = Setup::quick().with_attributes().start().await;
    old.fleet.stack().register("a", &[("env", "prod")]);
    old.api.create_all(manifests.clone()).await;
    old.api.until_ready(&manifests[3]).await;
    until_remote(&old, "a", "rack=r1 tier=gold").await;
    old.controller = None;
    let writes = old.fleet.stack().writes();

    let setup = Setup::quick().with_attributes().set("fleetManagement", old.values["fleetManagement"].clone());
    let mut new = setup.start_without_controller().await;
    std::mem::swap(&mut new.fleet, &mut old.fleet);
    drop(old);
    new.cluster
        .kubectl("apply -f -", &json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string())
        .await
        .ok();
    // Each kind has a watch of its own, so a running controller could see the policy before the sync that outranks it.
    new.start_controller(&[]).await;

    for manifest in &manifests {
        new.api.until_ready(manifest).await;
    }
    new.settle("ListCollectors").await;
    assert_eq!(new.fleet.stack().writes(), writes);
}
