//! The design's invariants, for Pipelines.

use crate::prelude::*;

#[tokio::test]
async fn we_change_only_what_we_own() {
    let world = World::start().await;
    world.fleet.stack().add_pipeline("theirs").metadata.insert("type".into(), "k8s_monitoring".into());
    let theirs = world.fleet.stack().pipeline("theirs").unwrap();

    let namesake = world.api.apply(pipeline("theirs")).await;
    assert_has(message(&world.api.until_unready(&namesake, "Conflict").await), "did not make");
    world.api.delete(&namesake).await;
    let paused =
        world.api.apply(pipeline("paused").with("spec.paused", true).annotated("fleet-pipeline-id", &theirs.id)).await;
    world.api.until(&paused, |found| found["metadata"]["finalizers"].is_array()).await;
    world.api.delete(&paused).await;
    assert_eq!(world.fleet.stack().pipeline("theirs"), Some(theirs.clone()));

    let adopted = world.api.ready(pipeline("theirs").annotated("import-mode", "adopt")).await;
    assert_eq!(adopted["status"]["id"], theirs.id);
    world.api.edit(&adopted, json!({"name": "renamed"})).await;
    world.api.until_ready(&adopted).await;
    assert_eq!(world.fleet.stack().pipeline("renamed").unwrap().metadata["type"], "k8s_monitoring");
}

#[tokio::test]
async fn one_owner() {
    let mut world = World::start().await;
    let owner = world.api.ready(pipeline("z").with("spec.name", "shared")).await;
    let rival =
        |name| pipeline(name).with("spec.name", "shared").with("spec.enabled", false).annotated("import-mode", "adopt");
    let (first, second) = (world.api.apply(rival("a")).await, world.api.apply(rival("b")).await);
    assert_has(message(&world.api.until_unready(&first, "Conflict").await), "default/z");
    world.api.until_unready(&second, "Conflict").await;

    world.start_controller(&[]).await;
    world.api.delete(&second).await;
    world.settle("ListPipelines").await;
    assert_eq!(world.fleet.stack().writes(), 1);

    world.api.delete(&owner).await;
    world.api.until_ready(&first).await;
    assert_eq!(world.fleet.stack().pipeline("shared").unwrap().enabled, Some(false));
}

#[tokio::test]
async fn unknown_is_not_empty() {
    let mut world = World::start().await;
    let kept = world.api.ready(pipeline("kept")).await;
    let leaving = world.api.ready(pipeline("leaving")).await;
    world.fleet.stack().add_pipeline("stray").metadata = stamp("test", "long-gone");
    world.controller = None;
    world.api.try_delete(&leaving).await.unwrap();

    world.fleet.stack().faults.push(Fault::on("", Effect::Page(404, "<h1>Not Found</h1>")));
    world.start_controller(&[]).await;
    assert_has(message(&world.api.until_unready(&leaving, "DeleteFailed").await), "check the base URL");
    let stored = world.api.get(&kept).await.unwrap();
    assert_eq!(
        (condition(&stored, "Ready"), &stored["status"]["id"]),
        (condition(&kept, "Ready"), &kept["status"]["id"])
    );
    assert_eq!(world.fleet.stack().writes(), 2);

    world.fleet.stack().faults.clear();
    world.api.until_gone(&leaving).await;
    world.controller().until_metric("fleet_pipelines_without_object", 1.0).await;
    assert_eq!(world.fleet.stack().pipeline_names(), ["kept", "stray"]);
}

#[tokio::test]
async fn a_crash_leaks_nothing() {
    let mut world = World::start().await;
    let renamed = world.api.ready(pipeline("one")).await;
    world.fleet.stack().faults.push(Fault::on("CreatePipeline", Effect::HangAfterApplying));
    world.api.edit(&renamed, json!({"name": "two"})).await;
    let deleted = world.api.apply(pipeline("brief")).await;
    until_eq(|| world.fleet.stack().pipelines.len(), 3).await;

    world.controller = None;
    world.fleet.stack().faults.clear();
    world.api.edit(&renamed, json!({"name": "three"})).await;
    world.api.try_delete(&deleted).await.unwrap();
    world.start_controller(&[]).await;

    world.api.until_ready(&renamed).await;
    world.api.until_gone(&deleted).await;
    assert_eq!(world.fleet.stack().pipeline_names(), ["three"]);
}

#[tokio::test]
async fn rest_is_silent() {
    let mut world = World::start().await;
    let theirs = world.fleet.stack().add_pipeline("theirs").id.clone();
    let refused = world.api.apply(pipeline("refused").with("spec.paused", true)).await;
    world
        .fleet
        .stack()
        .faults
        .push(Fault::on("CreatePipeline", Effect::Refuse("invalid_argument", "no")).mentioning("refused"));
    world.api.edit(&refused, json!({"paused": false})).await;
    world.api.until_unready(&refused, "ValidationError").await;
    world.api.until_unready(&world.api.apply(pipeline("theirs")).await, "Conflict").await;
    world.api.ready(mirror("mirror", &theirs)).await;
    world.api.ready(pipeline("ours").with("spec.matchers", json!(["team=a", "env=prod"]))).await;
    assert_ne!(world.fleet.stack().pipeline("ours").unwrap().contents, CONTENTS, "Fleet reformats");
    world.settle("ListPipelines").await;
    let before = (world.fleet.stack().writes(), world.cluster.operator_writes());

    world.settle("ListPipelines").await;
    world.start_controller(&[]).await;
    world.settle("ListPipelines").await;

    assert_eq!((world.fleet.stack().writes(), world.cluster.operator_writes()), before);
}

#[tokio::test]
async fn nothing_is_final() {
    let world = World::start().await;
    let faults = [
        (Effect::Refuse("unauthenticated", "invalid scope requested"), "invalid scope requested"),
        (Effect::Refuse("aborted", "try later"), "try later"),
        (Effect::Refuse("resource_exhausted", "pipeline quota reached"), "quota reached"),
        (Effect::Page(429, "Too Many Requests"), "Too Many Requests"),
        (Effect::Page(502, "<html><b>Bad gateway</b></html>"), "(HTTP 502): Bad gateway"),
        (Effect::Page(200, "<html>Sign in</html>"), "not what its API gives"),
    ];
    for (index, (effect, words)) in faults.iter().enumerate() {
        let name = format!("failing{index}");
        world.fleet.stack().faults.push(Fault::on("CreatePipeline", effect.clone()).mentioning(&name));
        let failing = world.api.until_unready(&world.api.apply(pipeline(&name)).await, "SyncFailed").await;
        assert_has(message(&failing), words);
        assert_eq!(condition(&failing, "Reconciling")["status"], "True");
    }
    world.api.ready(pipeline("unaffected")).await;

    world.fleet.stack().faults.clear();

    world.api.until_all_ready(&pipeline(""), faults.len() + 1).await;
    assert_eq!(world.fleet.stack().pipelines.len(), faults.len() + 1);
}

#[tokio::test]
async fn status_is_true() {
    let world = Setup::quick().set("extraArgs", json!(["--fleet-api-timeout=5s"])).start().await;
    let slow = world.api.ready(pipeline("slow")).await;
    world.fleet.stack().faults.push(Fault::on("UpdatePipeline", Effect::Hang));
    world.api.edit(&slow, json!({"enabled": false})).await;
    until("the update", async || (world.fleet.stack().count("UpdatePipeline") > 0).then_some(())).await;

    world.api.ready(pipeline("unaffected")).await;
    let waiting = world.api.get(&slow).await.unwrap();
    assert!(
        condition(&waiting, "Ready")["observedGeneration"] == 1 || condition(&waiting, "Ready")["status"] == "False"
    );
    assert_has(message(&world.api.until_unready(&slow, "SyncFailed").await), "timed out");

    world.fleet.stack().faults.clear();
    world.cluster.kubectl("wait --for=condition=Ready fmp/slow --timeout=60s", "").await.ok();
    assert_eq!(world.fleet.stack().pipeline("slow").unwrap().enabled, Some(false));
}

#[tokio::test]
async fn deletion_ends() {
    let mut world = World::start().await;
    let stuck = world.api.ready(pipeline("stuck")).await;
    world.fleet.stack().faults.push(Fault::on("", Effect::Refuse("unauthenticated", "stack deleted")));
    world.start_controller(&[]).await;
    world.api.try_delete(&stuck).await.unwrap();
    assert_has(message(&world.api.until_unready(&stuck, "DeleteFailed").await), "deletionPolicy: Orphan");

    world.api.edit(&stuck, json!({"deletionPolicy": "Orphan"})).await;

    world.api.until_gone(&stuck).await;
    assert_eq!(world.fleet.stack().count("DeletePipeline"), 0);
}
