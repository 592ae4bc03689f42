//! Importing collectors and pipelines.

use crate::prelude::*;

const KEY: &str = "fleetmanagement.grafana.com/";

/// Asks for a poll, and gives the status after it.
async fn poll(world: &World, discovery: &Value) -> Value {
    let request = fastrand::u64(..).to_string();
    world.api.annotate(discovery, "reconcile-requested-at", request.as_str()).await;
    world.api.until(discovery, |found| found["status"]["lastHandledReconcileAt"] == request).await["status"].take()
}

async fn names(world: &World, like: Value) -> Vec<String> {
    world.api.list(&like).await.iter().map(|found| found["metadata"]["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn collectors_are_imported_under_the_go_operators_names_and_marks() {
    let mut world = Setup::quick().with_attributes().start().await;
    let long = "x".repeat(200);
    for id in ["edge-01", "Edge-01", "host.example.com", "主机", &long, "by-hand", "taken", "inactive"] {
        world.fleet.stack().register(id, &[("env", "prod")]);
    }
    world.fleet.stack().register("staging", &[("env", "production")]);
    world.fleet.stack().collectors.get_mut("inactive").unwrap().marked_inactive_at =
        "2026-01-01T00:00:00Z".parse().ok();
    world
        .api
        .create_all([collector("mine").with("spec.id", "by-hand"), collector("taken").with("spec.id", "other")])
        .await;

    let found =
        world.api.ready(object("CollectorDiscovery", "all", json!({"selector": {"matchers": ["env=~prod"]}}))).await;

    let status = &found["status"];
    assert_eq!([&status["collectorsObserved"], &status["collectorsManaged"]], [7, 5]);
    let conflicts: Vec<_> =
        (0..2).map(|n| ["collectorID", "crName", "reason"].map(|of| &status["conflicts"][n][of])).collect();
    assert_eq!(conflicts, [["by-hand", "mine", "NotOwnedByDiscovery"], ["taken", "taken", "NotOwnedByDiscovery"]]);
    let imported = world.api.until_ready(&collector("edge-01-fe13f")).await;
    assert_eq!(imported["spec"], json!({"id": "Edge-01"}));
    assert_eq!(
        json!([imported["metadata"]["labels"], imported["metadata"]["annotations"]]),
        json!([
            {format!("{KEY}discovery-name"): "all", format!("{KEY}discovery-namespace"): "default"},
            {format!("{KEY}discovered-by"): "default/all", format!("{KEY}fleet-collector-id"): "Edge-01"},
        ])
    );
    assert_eq!(world.api.until_event(&found, "Discovered").await, "created 5 Collectors");
    assert_eq!(world.controller().metric("fleet_discovery_list_collectors_result_size").await, 9.0);

    let second = world
        .api
        .ready(object("CollectorDiscovery", "second", json!({"selector": {"collectorIDs": ["edge-01"]}})))
        .await;
    assert_eq!(second["status"]["conflicts"][0]["reason"], "OwnedByOtherDiscovery");
    world.settle("ListCollectors").await;
    let before = world.cluster.operator_writes();
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.cluster.operator_writes(), before, "a restart polls only when that is due");
}

#[tokio::test]
async fn an_empty_list_prunes_nothing_and_a_prune_leaves_fleet_alone() {
    let world = Setup::quick().with_attributes().start().await;
    let register =
        |id, env| world.fleet.stack().register(id, &[("env", env)]).remote_attributes.insert("k".into(), "v".into());
    register("a", "prod");
    register("b", "prod");
    let spec = json!({"selector": {"matchers": ["env=prod"]}, "policy": {"onCollectorRemoved": "Delete"}});
    let discovery = world.api.ready(object("CollectorDiscovery", "d", spec)).await;
    world.api.edit(&collector("b"), json!({"remoteAttributes": {"k": "v"}})).await;
    world.api.until_ready(&collector("b")).await;

    world.fleet.stack().collectors.clear();
    let status = poll(&world, &discovery).await;
    assert_eq!(status["staleCollectors"], json!(["a", "b"]));
    assert_has(message(&json!({"status": status})), "nothing is pruned");
    assert_eq!(
        world.api.get(&collector("a")).await.unwrap()["metadata"]["annotations"][format!("{KEY}discovery-stale")],
        "true"
    );

    register("a", "prod");
    register("b", "moved");
    assert_eq!(poll(&world, &discovery).await["collectorsManaged"], 1);
    world.api.until_gone(&collector("b")).await;
    assert!(!world.api.get(&collector("a")).await.unwrap()["metadata"]["annotations"].to_string().contains("stale"));
    assert_eq!(world.fleet.stack().writes(), 0, "b keeps the attribute that its Collector owned");
}

#[tokio::test]
async fn a_failed_list_is_retried_and_conflicts_are_capped() {
    let world = Setup::quick().with_attributes().start().await;
    hosts(&world, &numbered(101)).await;
    world.fleet.stack().faults.push(Fault::on("ListCollectors", Effect::Refuse("unavailable", "down")));
    let discovery = world.api.apply(object("CollectorDiscovery", "d", json!({"pollInterval": "1h"}))).await;
    assert_has(message(&world.api.until_unready(&discovery, "ListCollectorsFailed").await), "down");

    world.fleet.stack().faults.clear();

    let found = world.api.until_ready(&discovery).await;
    assert_eq!(found["status"]["conflicts"].as_array().unwrap().len(), 100);
    assert_eq!(condition(&found, "TruncatedConflicts")["reason"], "ConflictsTruncated");
}

#[tokio::test]
async fn an_adopted_pipeline_keeps_its_type_source_and_metadata_and_a_refused_one_stops_no_other() {
    let world = World::start().await;
    world.api.ready(pipeline("by-hand").with("spec.name", "node_metrics")).await;
    world.until_lists_are_current().await;
    {
        let mut stack = world.fleet.stack();
        stack.add_pipeline("broken").contents = "a { b = loki.gone.x.y }".into();
        stack.add_pipeline("grafanas").source = json!({"type": "SOURCE_TYPE_GRAFANA", "namespace": "k8s"});
        stack.add_pipeline("theirs").metadata = stamp("elsewhere", "theirs");
        let otel = stack.add_pipeline("otel");
        (otel.config_type, otel.contents) = ("CONFIG_TYPE_OTEL".into(), "service: {}\n".into());
        otel.source = json!({"type": "SOURCE_TYPE_TERRAFORM", "namespace": "prod"});
        otel.metadata.insert("team".into(), "a".into());
    }

    let found = world.api.ready(object("PipelineDiscovery", "d", json!({}))).await;

    let conflicts = &found["status"]["conflicts"];
    assert_eq!(
        [0, 1].map(|n| [&conflicts[n]["pipelineID"], &conflicts[n]["reason"]]),
        [["broken", "Refused"], ["node_metrics", "NotOwnedByDiscovery"]]
    );
    assert_has(conflicts[0]["message"].as_str().unwrap(), "[alloy-reference]");
    for name in ["grafanas", "theirs"] {
        assert_eq!(condition(&world.api.until_ready(&pipeline(name)).await, "Ready")["reason"], "ReadOnly");
    }
    world.api.edit(&pipeline("otel"), json!({"enabled": false})).await;
    world.api.until_ready(&pipeline("otel")).await;
    let otel = world.fleet.stack().pipeline("otel").unwrap();
    assert_eq!(
        json!([otel.enabled, otel.config_type, otel.source["namespace"], otel.metadata["team"]]),
        json!([false, "CONFIG_TYPE_OTEL", "prod", "a"])
    );

    world.fleet.stack().remove_pipeline("otel");
    world.api.until_event(&pipeline("otel"), "Recreated").await;
    let status = poll(&world, &found).await;
    assert_eq!(
        json!([status["pipelinesManaged"], status["stalePipelines"]]),
        json!([3, null]),
        "a new ID is the same import"
    );
}

#[tokio::test]
async fn a_mirror_follows_edits_and_renames_and_its_prune_deletes_nothing() {
    let world = World::start().await;
    for name in ["first", "second"] {
        world.fleet.stack().add_pipeline(name);
    }
    let spec =
        json!({"importMode": "ReadOnly", "selector": {"enabled": true}, "policy": {"onPipelineRemoved": "Delete"}});
    let discovery = world.api.ready(object("PipelineDiscovery", "d", spec)).await;

    world
        .fleet
        .stack()
        .edit_pipeline("first", |edited| (edited.name, edited.contents) = ("renamed".into(), CONTENTS.into()));
    world
        .api
        .until(&pipeline("first"), |found| found["spec"]["contents"] == CONTENTS && found["spec"]["name"] == "renamed")
        .await;
    world.fleet.stack().edit_pipeline("second", |edited| edited.enabled = Some(false));
    poll(&world, &discovery).await;

    world.api.until_gone(&pipeline("second")).await;
    assert_eq!(names(&world, pipeline("")).await, ["first"]);
    assert_eq!(world.fleet.stack().writes(), 0);
    world.api.annotate(&pipeline("first"), "import-mode", "adopt").await;
    until("the stamp", async || world.fleet.stack().pipeline("renamed").filter(|found| !found.metadata.is_empty()))
        .await;
    assert_has(&world.fleet.stack().pipeline("renamed").unwrap().contents, "remote_write");
}

#[tokio::test]
async fn a_discovery_deletes_only_in_its_present_target_and_with_its_authors_right() {
    let world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().register("a", &[("env", "prod")]);
    let discovery = world.api.ready(object("CollectorDiscovery", "d", json!({"targetNamespace": "kube-public"}))).await;
    let imported = collector("a").with("metadata.namespace", "kube-public");
    world.api.until_ready(&imported).await;
    for command in [
        format!("create rolebinding own --clusterrole={RELEASE}-edit --user=bob"),
        "create role import -n kube-public --verb=create --resource=collectors".into(),
        "create rolebinding import -n kube-public --role=import --user=bob".into(),
    ] {
        world.cluster.kubectl(&command, "").await.ok();
    }
    let bob = world.api.as_user("bob");
    let narrowed = json!({"selector": {"matchers": ["env=none"]}, "policy": {"onCollectorRemoved": "Delete"}});
    until_ok("bob's rights", async || bob.try_patch(&discovery, json!({"spec": {"pollInterval": "9m"}})).await).await;

    let in_foreign_target = bob.try_patch(&discovery, json!({"spec": narrowed})).await;
    assert_refused(in_foreign_target, &["you may not delete collectors in kube-public"]);
    bob.edit(&discovery, narrowed.with("targetNamespace", "")).await;

    assert_eq!(poll(&world, &discovery).await["staleCollectors"], json!(["a"]));
    assert!(world.api.get(&imported).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
}
