//! Rules, as the API server applies them.

use fleet_harness::{
    process::run,
    tools::{binary, workspace},
};

use crate::prelude::*;

#[tokio::test]
async fn every_sample_gets_the_same_verdict_from_lint_and_from_the_api_server() {
    let world = Setup::quick().start_without_controller().await;
    for folder in ["valid", "rules", "invalid"] {
        for file in
            workspace().join("deploy/samples").join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path())
        {
            let mut lint = world.cluster.command(binary("fleet-webhook"));
            lint.args(["lint", "--format=json"]).arg(&file);
            let linted = run(lint, "").await;
            let findings = serde_json::from_str::<Value>(&linted.stdout).unwrap()["findings"].take();
            let served =
                world.cluster.kubectl("apply --dry-run=server -f -", &std::fs::read_to_string(&file).unwrap()).await;

            assert_eq!(
                [linted.code, served.code],
                [i32::from(folder == "invalid"); 2],
                "{file:?}: {linted:?} {served:?}"
            );
            if folder != "invalid" {
                assert_eq!((findings, served.stderr), (json!([]), String::new()), "{file:?}");
                continue;
            }
            let rule = file.file_stem().unwrap().to_str().unwrap();
            let finding = findings.as_array().unwrap().iter().find(|finding| finding["severity"] == "error").unwrap();
            assert_eq!(finding["rule"], rule);
            let message = finding["message"].as_str().unwrap();
            match rule {
                "schema" => assert_has(&served.stderr, "unknown field"),
                "selector-empty" => assert_has(&served.stderr, message),
                _ => assert_has(&served.stderr, &format!("{message} [{rule}]")),
            }
        }
    }
}

#[tokio::test]
async fn every_finding_comes_at_once_and_warnings_reach_the_author() {
    let world = Setup::quick()
        .set("webhook.rules", json!({"alloy-empty": "deny", "literal-secret": "off"}))
        .start_without_controller()
        .await;
    let bad = pipeline("a").with("spec.contents", "// later").with("spec.matchers", json!(["a=b", "env=~("]));
    assert_refused(
        world.api.create(&bad).await,
        &["2 errors", "spec.matchers[1]", "[matcher-syntax]", "[alloy-empty]"],
    );

    let doubtful = pipeline("node-metrics").with("spec.contents", "discovery.consul \"a\" { token = \"x\" }");
    let warnings = world.api.dry_run(&doubtful).await.unwrap().warnings;
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_has(&warnings[0], "set spec.name: node_metrics [pipeline-name]");
}

#[tokio::test]
async fn a_stored_object_that_breaks_the_rules_can_still_be_disabled_paused_and_released() {
    let world = Setup::quick().start_without_controller().await;
    let old = pipeline("old").with("spec.contents", "a {").with("metadata.finalizers", json!(["example.com/hold"]));
    world.store_unchecked(std::slice::from_ref(&old)).await;

    assert_refused(world.api.try_patch(&old, json!({"spec": {"matchers": ["a=b"]}})).await, &["[alloy-syntax]"]);
    world.api.edit(&old, json!({"enabled": false})).await;
    world.api.edit(&old, json!({"paused": true, "deletionPolicy": "Orphan"})).await;
    // Clusters before 1.29 have no match conditions, and send even this to the webhook.
    let patch = json!({"webhooks": [{"name": "update.vpipeline.kb.io", "matchConditions": null}]});
    let command = format!("patch validatingwebhookconfiguration {RELEASE}-resources -p {patch}");
    world.cluster.kubectl(&command, "").await.ok();
    let reviews = || world.webhook().metric("fleet_webhook_verdicts_total{kind=\"Pipeline\",verdict=\"allowed\"}");
    let before = reviews().await;
    until("a review", async || {
        world.api.annotate(&old, "note", fastrand::u64(..).to_string()).await;
        (reviews().await > before).then_some(())
    })
    .await;
    world.api.try_patch(&old, json!({"metadata": {"finalizers": null}})).await.unwrap();

    let broken_mirror =
        world.api.apply(mirror("mirror", "1").with("spec.contents", "a {").with("spec.matchers", json!(["x"]))).await;
    let adopt = json!({"metadata": {"annotations": {"fleetmanagement.grafana.com/import-mode": "adopt"}}});
    assert_refused(world.api.try_patch(&broken_mirror, adopt).await, &["[alloy-syntax]", "[matcher-syntax]"]);
}

#[tokio::test]
async fn admission_rules_come_into_force_without_a_restart() {
    let world = Setup::quick().start_without_controller().await;
    world.api.apply(core("Namespace", "", "prod").with("metadata.labels.tier", "prod")).await;
    let candidate = pipeline("a").with("metadata.namespace", "prod");
    let verdict = async |wanted: &str| {
        until_ok(wanted, async || {
            let said = world
                .api
                .dry_run(&candidate)
                .await
                .map_or_else(|why| why, |accepted| format!("admitted {:?}", accepted.warnings));
            if said.contains(wanted) { Ok(()) } else { Err(said) }
        })
        .await;
    };

    let mine =
        rule("mine", "matchers.exists(m, m.name == 'team')").with("spec.namespaceSelector.matchLabels.tier", "prod");
    world.api.apply(mine.clone()).await;
    verdict("denied the request: spec: this must hold: matchers.exists(m, m.name == 'team') [mine]").await;
    world.api.dry_run(&pipeline("elsewhere")).await.unwrap();

    world.api.edit(&mine, json!({"action": "Warn"})).await;
    verdict("admitted [\"299").await;
    world.api.edit(&mine, json!({"action": "Audit"})).await;
    verdict("admitted []").await;
    world.cluster.kubectl("create clusterrolebinding alice --clusterrole=cluster-admin --user=alice", "").await.ok();
    until_ok("alice's rights", async || world.api.as_user("alice").dry_run(&candidate).await).await;
    until("the audit entry", async || {
        world.cluster.audit().into_iter().find(|entry| entry["annotations"]["vpipeline.kb.io/findings"].is_string())
    })
    .await;

    let runaway = "lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, true)))";
    world.api.edit(&mine, json!({"action": "Deny", "validations": [{"expression": runaway}]})).await;
    verdict("AdmissionRule mine could not be evaluated: it ran over its").await;
    world.api.delete(&mine).await;
    verdict("admitted []").await;
}

#[tokio::test]
async fn the_schemas_hold_their_rules_without_the_webhook() {
    let world = Setup::quick().start_without_controller().await;
    let stored = world.api.apply(collector("a")).await;

    assert_refused(world.api.try_patch(&stored, json!({"spec": {"id": "b"}})).await, &["id cannot change"]);
    assert_refused(world.api.create(&policy("a", json!({"collector.os": "x"}))).await, &["is invalid", "are reserved"]);
    assert_refused(world.api.create(&sync("a", json!({"kind": "SQL"}))).await, &["is invalid", "kind SQL needs sql"]);
    // Between Fleet's limit and the schema's, a stored value stays writable and a new one is refused.
    let long = collector("long").with("spec.remoteAttributes.k", "x".repeat(1024));
    assert_refused(world.api.create(&long).await, &["[attribute-limits]"]);
    world.store_unchecked(std::slice::from_ref(&long)).await;
    world.api.annotate(&long, "note", "x").await;
}

#[tokio::test]
async fn the_charts_alloy_version_and_stability_reach_the_verdict() {
    let setup = Setup::quick().set("webhook.alloyVersion", "1.10").set("webhook.alloyStability", "generally-available");
    let world = setup.start_without_controller().await;
    let echo = pipeline("a").with("spec.contents", "prometheus.echo \"a\" { }");
    let experiment = pipeline("a").with("spec.contents", "export \"a\" { value = array.group_by([], \"a\", true) }");

    assert_refused(world.api.create(&echo).await, &["needs Alloy 1.13 or later", "judged for Alloy 1.10"]);
    assert_refused(world.api.create(&experiment).await, &["is experimental", "[alloy-stability]"]);
    world.api.create(&echo.annotated("alloy-version", "1.13")).await.unwrap();
}
