//! `plan --check` finds the controller's settings, and is never green by mistake.

use crate::prelude::*;

const SETTINGS: &str = "fleet-controller-settings";

/// Runs a command as CI does, with the planner's role and no flag of the controller's.
async fn in_ci(world: &World, arguments: &str, input: &Value) -> (i32, String) {
    let ran = world.cli_as("bob", arguments, &input.to_string()).await;
    (ran.code, ran.stdout + &ran.stderr)
}

async fn assert_check_fails(world: &World, flags: &str, input: &Value, parts: &[&str]) {
    let (code, printed) = in_ci(world, &format!("plan --check -f - {flags}"), input).await;
    assert!(code == 3 && !printed.contains("No changes"), "{code}: {printed}");
    for part in parts {
        assert_has(&printed, part);
    }
}

#[tokio::test]
async fn a_check_takes_the_controllers_settings_and_fails_for_what_it_cannot_tell() {
    let mut world = Setup::quick().with_attributes().with_cluster_attributes().start().await;
    world.values["clusterId"] = Value::Null;
    let binding = format!("create clusterrolebinding ci --user=bob --clusterrole={RELEASE}-planner");
    world.cluster.kubectl(&binding, "").await.ok();
    hosts(&world, &["a", "b"]).await;
    let tiers = policy("tiers", json!({"tier": "gold"}));
    let zones = cluster_policy("zones", json!({"zone": "eu"}));
    world.api.ready(tiers.clone()).await;
    world.api.ready(zones.clone()).await;
    let traces = pipeline("old").with("spec.name", "traces").with("spec.matchers", json!(["tier=gold"]));
    let stored = world.api.ready(traces.clone()).await;
    world.api.until_all_ready(&collector(""), 2).await;
    world.fleet.stack().add_pipeline("taken");
    let typo = policy("tiers", json!({"tier": "glod"}));
    let renamed = traces.clone().with("metadata.name", "new");

    assert_eq!(in_ci(&world, "plan --check -f -", &traces).await, (0, "No changes.\n".into()));
    let edited = traces.clone().with("spec.contents", CONTENTS.replace("cloud", "other"));
    assert_eq!(in_ci(&world, "plan --check -f -", &edited).await.0, 0);
    assert_eq!(in_ci(&world, "plan -f -", &edited).await.0, 1);
    assert_check_fails(&world, "", &typo, &["2 collectors would lose a pipeline"]).await;
    let tolerant = in_ci(&world, "plan --check --max-lose 2 -f -", &typo).await;
    assert_has(&tolerant.1, "The check fails: 1 held change.");
    assert_check_fails(&world, "", &pipeline("taken"), &["that this object did not make"]).await;
    assert_check_fails(&world, "", &renamed, &["belongs to the Pipeline default/old"]).await;
    let overruled =
        ["but the controller runs with --enable-policy-controller=true", "not planned: RemoteAttributePolicy"];
    assert_check_fails(&world, "--enable-policy-controller=false", &typo, &overruled).await;
    let discovery = object("CollectorDiscovery", "all", json!({}));
    assert_check_fails(&world, "", &discovery, &["not planned: CollectorDiscovery"]).await;
    let elsewhere = cluster_policy("zones", json!({"region": "eu"}));
    assert_has(&in_ci(&world, "plan -f -", &elsewhere).await.1, "- zone: \"eu\"");

    let published = core("ConfigMap", NAMESPACE, SETTINGS);
    let mut other_stack = world.api.get(&published).await.unwrap()["data"].take();
    other_stack["stack"] = "another".into();
    world.api.apply(core("ConfigMap", "default", SETTINGS).with("data", other_stack)).await;
    assert_check_fails(&world, "--controller-namespace default", &traces, &["not planned: the stack"]).await;
    assert_eq!(in_ci(&world, &format!("plan --check --controller-namespace {NAMESPACE}"), &traces).await.0, 0);

    // With two that could be meant, neither counts, as if the controller were too old to publish any.
    assert_check_fails(&world, "", &traces, &["choose with --controller-namespace", "add --cluster-id test"]).await;
    let forgotten = "--cluster-id test --enable-collector-controller";
    assert_check_fails(&world, forgotten, &typo, &["the files have a RemoteAttributePolicy"]).await;
    assert_check_fails(&world, forgotten, &traces, &["the cluster has remoteattributepolicies"]).await;
    world.api.delete(&core("ConfigMap", "default", SETTINGS)).await;

    let all =
        json!({"apiVersion": "v1", "kind": "List", "items": [renamed, tiers, zones, collector("a"), collector("b")]});
    let (code, printed) = in_ci(&world, "plan --check --prune -f -", &all).await;
    assert!(code == 0 && printed.starts_with("No changes."), "{printed}");
    world.api.until_unready(&world.api.apply(renamed.clone()).await, "Conflict").await;
    world.api.delete(&stored).await;
    assert_eq!(world.api.until_ready(&renamed).await["status"]["id"], stored["status"]["id"]);
    assert_eq!(world.fleet.stack().count("DeletePipeline"), 0);
}
