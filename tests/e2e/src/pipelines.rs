//! A Pipeline's modes, drift and adoption.

use crate::prelude::*;

#[tokio::test]
async fn a_pipeline_is_created_updated_and_deleted() {
    let world = Setup::production().start().await;
    let otel = "service:\n  pipelines: {}\n";
    let source = json!({"type": "Git", "namespace": "repo"});
    let object = world.api.ready(pipeline("logs").with("spec.source", source.clone())).await;
    let created = world.fleet.stack().pipeline("logs").unwrap();
    assert_eq!((&object["status"]["id"], &object["status"]["source"]), (&json!(created.id), &source));
    assert_eq!(created.source, json!({"type": "SOURCE_TYPE_GIT", "namespace": "repo"}));
    assert_eq!(object["metadata"]["finalizers"], json!(["pipeline.fleetmanagement.grafana.com/finalizer"]));
    world.api.until_event(&object, "Created").await;

    world.api.edit(&object, json!({"configType": "OpenTelemetryCollector", "contents": otel, "source": null})).await;
    world.api.until_ready(&object).await;
    let updated = world.fleet.stack().pipeline("logs").unwrap();
    assert_eq!(
        (updated.id, &*updated.contents, &*updated.config_type, updated.source),
        (created.id, otel, "CONFIG_TYPE_OTEL", Value::Null)
    );
    assert_has(&world.cluster.kubectl("get fmp", "").await.ok(), "ENABLED   PAUSED   CONFIG TYPE");

    world.fleet.stack().remove_pipeline("logs");
    world.api.delete(&object).await;
    assert_eq!(world.fleet.stack().count("DeletePipeline"), 1, "not_found is a success");
}

#[tokio::test]
async fn an_answer_that_is_lost_makes_no_duplicate_and_no_leak() {
    let world = Setup::quick().set("resyncInterval", "1h").start().await;
    world.fleet.stack().faults.push(Fault::on("CreatePipeline", Effect::FailAfterApplying));
    let (kept, deleted) = (world.api.apply(pipeline("kept")).await, world.api.apply(pipeline("deleted")).await);
    until_eq(|| world.fleet.stack().pipelines.len(), 2).await;

    world.api.delete(&deleted).await;
    world.api.until_ready(&kept).await;

    assert_eq!(world.fleet.stack().pipeline_names(), ["kept"]);
}

#[tokio::test]
async fn drift_is_repaired_until_someone_else_insists() {
    let world = World::start().await;
    let object = world.api.ready(pipeline("logs")).await;
    let contents = || world.fleet.stack().pipeline("logs").map(|pipeline| pipeline.contents);
    let (stored, tamper) =
        (contents(), || world.fleet.stack().edit_pipeline("logs", |pipeline| pipeline.contents = "a { }".into()));

    world.fleet.stack().remove_pipeline("logs");
    world.api.until_event(&object, "Recreated").await;
    for _ in 0..2 {
        tamper();
        until_eq(contents, stored.clone()).await;
    }
    tamper();

    assert_has(message(&world.api.until_unready(&object, "Contested").await), "someone else");
    world.api.until_ready(&object).await;
    assert_eq!(contents(), stored);
}

#[tokio::test]
async fn reported_drift_stays_until_the_spec_changes_and_a_request_lists_now() {
    let world = Setup::quick().set("drift", "report").set("resyncInterval", "1h").start().await;
    let object = world.api.ready(pipeline("logs")).await;
    world.fleet.stack().edit_pipeline("logs", |pipeline| pipeline.enabled = Some(false));
    world.until_lists_are_current().await;

    world.api.annotate(&object, "reconcile-requested-at", "now").await;

    let drifted = world.api.until_unready(&object, "Drifted").await;
    assert_has(message(&drifted), "differs in enabled");
    assert_eq!((&drifted["status"]["lastHandledReconcileAt"], world.fleet.stack().writes()), (&json!("now"), 1));
    world.api.edit(&object, json!({"matchers": ["env=dev"]})).await;
    world.api.until_ready(&object).await;
    assert_eq!(world.fleet.stack().pipeline("logs").unwrap().enabled, Some(true));
}

#[tokio::test]
async fn read_only_and_paused_pipelines_never_write() {
    let world = World::start().await;
    let id = world.fleet.stack().add_pipeline("made_in_the_ui").id.clone();
    let grafana = pipeline("grafana")
        .with("spec.source", json!({"type": "Grafana", "namespace": "x"}))
        .annotated("fleet-pipeline-id", &id);
    for object in [mirror("mirror", &id), grafana] {
        assert_eq!(condition(&world.api.ready(object.clone()).await, "Ready")["reason"], "ReadOnly");
        world.api.delete(&object).await;
    }
    let paused = world.api.ready(pipeline("paused")).await;
    world.api.edit(&paused, json!({"paused": true, "enabled": false})).await;
    world.api.delete(&paused).await;
    assert_has(&world.api.until_event(&paused, "Orphaned").await, "remains in Fleet");
    let misspelt = pipeline("made-in-the-ui")
        .with("spec.name", "made_in_the_ui")
        .annotated("fleet-pipeline-id", &id)
        .annotated("import-mode", "ReadOnly");
    world.store_unchecked(std::slice::from_ref(&misspelt)).await;
    assert_eq!(condition(&world.api.until_unready(&misspelt, "ValidationError").await, "Stalled")["status"], "True");
    world.api.delete(&misspelt).await;
    assert_eq!(world.fleet.stack().writes(), 1);

    let watcher = world.api.ready(mirror("watcher", &id)).await;
    world.fleet.stack().remove_pipeline("made_in_the_ui");
    assert_has(message(&world.api.until_unready(&watcher, "ReadOnly").await), "no pipeline with the ID");
}

#[tokio::test]
async fn a_mirror_that_is_adopted_retries_and_owns_nothing_until_it_has_written() {
    let world = World::start().await;
    world.fleet.stack().faults.push(Fault::on("UpdatePipeline", Effect::Refuse("unavailable", "down")));
    let mut objects = Vec::new();
    for name in ["dropped", "kept"] {
        let id = world.fleet.stack().add_pipeline(name).id.clone();
        let object = world.api.ready(mirror(name, &id)).await;
        world.api.annotate(&object, "import-mode", "adopt").await;
        objects.push(world.api.until_unready(&object, "SyncFailed").await);
    }

    world.api.delete(&objects[0]).await;
    world.fleet.stack().faults.clear();

    assert_eq!(condition(&world.api.until_ready(&objects[1]).await, "Ready")["reason"], "Synced");
    assert_eq!(world.fleet.stack().pipeline_names(), ["dropped", "kept"]);
}

#[tokio::test]
async fn another_clusters_pipeline_yields_only_to_adopt_and_only_once() {
    let world = Setup::quick().set("adoptExisting", true).start().await;
    world.fleet.stack().add_pipeline("unstamped");
    world.fleet.stack().add_pipeline("logs").metadata = stamp("other", "logs");
    world.api.ready(pipeline("unstamped")).await;
    let object = world.api.apply(pipeline("logs")).await;
    assert_has(message(&world.api.until_unready(&object, "Conflict").await), "in the cluster other");

    world.api.annotate(&object, "import-mode", "adopt").await;
    world.api.until_ready(&object).await;
    world.fleet.stack().edit_pipeline("logs", |pipeline| pipeline.metadata = stamp("third", "logs"));

    assert_has(message(&world.api.until_unready(&object, "Conflict").await), "in the cluster third");
    world.api.delete(&object).await;
    assert_eq!(world.fleet.stack().pipeline("logs").unwrap().metadata, stamp("third", "logs"));
}

#[tokio::test]
async fn an_object_that_cannot_be_read_stops_nothing_else() {
    let mut world = World::start().await;
    let broken = world.api.ready(pipeline("broken")).await;
    let loosen = r#"[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/id/type","value":"integer"}]"#;
    world.controller = None;
    world
        .cluster
        .kubectl(&format!("patch crd pipelines.fleetmanagement.grafana.com --type=json -p {loosen}"), "")
        .await
        .ok();
    let patch = r#"patch fmp broken --subresource=status --type=merge -p {"status":{"id":7}}"#;
    until_ok("the new schema", async || {
        Some(world.cluster.kubectl(patch, "").await).filter(|ran| ran.code != 0).map_or(Ok(()), Err)
    })
    .await;
    let restore = format!(
        "patch crd pipelines.fleetmanagement.grafana.com --type=json -p {}",
        loosen.replace("integer", "string")
    );
    world.cluster.kubectl(&restore, "").await.ok();

    world.start_controller(&[]).await;

    world.api.ready(pipeline("fine")).await;
    let rival = world.api.apply(pipeline("rival").with("spec.name", "broken").annotated("import-mode", "adopt")).await;
    world.api.until_unready(&rival, "Conflict").await;
    assert_eq!(world.api.get(&broken).await.unwrap()["status"]["id"], 7);
    assert_has(&world.controller().process.log(), "cannot read this object");
}
