//! Rollouts, from the apply to the collectors' reports. The simulation has the rarer stories.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fleet_harness::{
    prometheus::Prometheus,
    rollouts::{BROKEN, FATAL, contents, rolled_out},
    scenarios::follow_advice,
    simulator::Report,
    tools::workspace,
};

use crate::prelude::*;

/// These collectors run the Pipeline `metrics` at the version `first`.
async fn running(setup: Setup, ids: &[String]) -> World {
    let mut world = setup.start().await;
    for id in ids {
        world.fleet.stack().register(id, &[("env", "prod")]);
    }
    world.start_with_stable_version().await;
    world.run_collectors(Duration::from_millis(200)).await;
    world
}

async fn until_message(world: &World, part: &str) -> Value {
    world.api.until(&pipeline("metrics"), |found| message(found).contains(part)).await
}

async fn until_no_record(world: &World) {
    until_ok("the record to go", async || {
        let maps = json!(world.api.list(&core("ConfigMap", NAMESPACE, "")).await).to_string();
        if maps.contains("fleet-rollout-") { Err(maps) } else { Ok(()) }
    })
    .await;
}

#[tokio::test]
async fn a_good_version_goes_out_step_by_step_and_waits_for_its_approval() {
    let mut setup = Setup::quick();
    setup.fleet.clock_offset = jiff::SignedDuration::from_hours(-3);
    let world = running(setup, &numbered(100)).await;
    let id = world.fleet.stack().pipeline("metrics").unwrap().id;
    let second = rolled_out("second", json!([{"percent": 2, "approval": true}, {"percent": 10, "approval": true}]));
    let planned = world.cli("plan -f -", &second.to_string()).await.stdout;
    assert!(!planned.contains("only with the promotion"), "{planned}");
    let narrower = second.clone().with("spec.matchers", json!(["env=prod", "zone!=a"]));
    assert_has(&world.cli("plan -f -", &narrower.to_string()).await.stdout, "only with the promotion: matchers");
    assert_has(&planned, "step 1: 2 of 100 collectors (2%, then approval)\n      step 2: 10 of 100 collectors");

    world.api.apply(second.clone()).await;
    let waiting = world.api.until_unready(&second, "AwaitingApproval").await;
    let canaries = world.getting("second");
    assert_eq!((canaries.len(), waiting["status"]["rollout"]["loaded"].as_u64()), (2, Some(2)));
    world.assert_one_version_each(["first", "second"]);

    let shown = world.cli("status default/metrics", "").await.ok();
    assert_has(&shown, "1. 2%, then approval [current]\n     2 marked, 2 loaded, 0 failed");
    assert_has(&shown, "stable metrics, generation 1: 98 collectors");
    let shown: Value = world.cli("status default/metrics --format json", "").await.ok().parse().unwrap();
    assert_eq!(shown["versions"][1]["sampleIDs"], json!(canaries));
    assert_has(&world.cli(&format!("explain {}", canaries[0]), "").await.ok(), "this collector is a canary");
    let exported = world.cli("export --collectors", "").await.ok();
    assert!(exported.contains(&canaries[0]) && exported.contains("first.example"), "{exported}");
    assert!(["canary", "fleet_rollout", "second.example"].iter().all(|word| !exported.contains(word)), "{exported}");

    follow_advice(&world, message(&waiting), "=2/1").await;
    let waiting = until_message(&world, "step 2 has passed").await;
    let more = world.getting("second");
    assert!(more.len() == 10 && canaries.iter().all(|id| more.contains(id)), "{more:?}");
    follow_advice(&world, message(&waiting), "=2/2").await;

    assert_has(&world.cli("status default/metrics --watch", "").await.ok(), "generation 2: Synced");
    assert!(world.api.until_ready(&second).await["status"]["rollout"].is_null());
    world.assert_at_rest_on("second");
    assert_eq!(world.fleet.stack().pipeline("metrics").unwrap().id, id);
    assert_has(&world.api.until_event(&second, "Promoted").await, "generation 2");
    until_no_record(&world).await;
    assert!(world.fleet.stack().agents.values().all(|agent| agent.has_read_as.iter().eq(["metrics"])));
    let first = second.with("spec.contents", contents("first"));
    assert_has(&world.cli("plan -f -", &first.to_string()).await.stdout, "no steps, as this version was stable lately");
}

#[tokio::test]
async fn a_version_that_cannot_load_is_undone_and_the_stable_one_is_defended_until_a_retry() {
    let mut world = running(Setup::quick(), &numbered(100)).await;

    let broken = world.api.apply(rolled_out(BROKEN, json!([{"percent": 3}, {"percent": 50}]))).await;
    let undone = world.api.until_unready(&broken, "RolledBack").await;

    assert_has(message(&undone), "of 3 marked collectors failed to load");
    assert_has(message(&undone), "spec.contents:10: cannot load");
    assert_eq!(condition(&undone, "Stalled")["status"], "True");
    world.assert_at_rest_on("first");
    assert_eq!(world.fleet.stack().agents.values().filter(|agent| !agent.bad_polls.is_empty()).count(), 3);
    assert_eq!(world.cli("status default/metrics --watch", "").await.code, 1);
    world.controller().until_metric("fleet_rollouts_rolled_back", 1.0).await;

    world.start_controller(&[]).await;
    world.fleet.stack().edit_pipeline("metrics", |stable| stable.contents = contents("tampered"));
    until_eq(|| world.getting("first").len(), 100).await;

    world.fleet.stack().settings.fails_on = None;
    let retry = message(&undone).rsplit("kubectl").next().unwrap();
    world.cluster.kubectl(retry, "").await.ok();
    world.api.until_ready(&broken).await;
    world.assert_at_rest_on(BROKEN);
    assert!(world.fleet.stack().agents.values().all(|agent| agent.report == Some(Report::Applied)));
}

#[tokio::test]
async fn silence_at_the_deadline_and_an_abort_roll_back_and_a_revert_cleans_up() {
    let world = running(Setup::quick(), &numbered(50)).await;

    let fatal = rolled_out(FATAL, json!([{"percent": 4}])).with("spec.rollout.deadline", "2s");
    let undone = world.api.until_unready(&world.api.apply(fatal).await, "RolledBack").await;
    assert_has(message(&undone), "2 of 2 marked collectors had not reported by the deadline");
    world.assert_at_rest_on("first");

    for agent in world.fleet.stack().agents.values_mut() {
        agent.is_silent = false;
    }
    let held = world.api.apply(rolled_out("second", json!([{"percent": 4, "hold": "1h"}]))).await;
    until_message(&world, "holding until").await;
    world.api.annotate(&held, "rollout-abort", "3").await;
    assert_has(message(&world.api.until_unready(&held, "RolledBack").await), "it was aborted");
    world.assert_at_rest_on("first");

    let writes = world.fleet.stack().writes();
    world.api.ready(held.with("spec.contents", contents("first"))).await;
    until_no_record(&world).await;
    world.assert_at_rest_on("first");
    assert!(world.fleet.stack().writes() <= writes + 1, "at most the stamp is written");
}

#[tokio::test]
async fn a_check_of_the_real_prometheus_sees_only_the_canaries_and_decides() {
    // If these were not escaped, a query for one would find them all.
    let ids: Vec<String> = numbered(20).iter().map(|id| format!("{id}|.*")).collect();
    let world = running(Setup::quick().set("rollouts.allowCIDRs", json!(["127.0.0.1/32"])), &ids).await;
    let sending = Arc::new(Mutex::new(ids.clone()));
    let exposed = Arc::clone(&sending);
    // Another pipeline of each collector goes on sending whatever happens.
    let expose = async move || {
        let line = |id: &String, pipeline: &str| format!("sent{{collector_id=\"{id}\",pipeline=\"{pipeline}\"}} 1\n");
        let own: String = exposed.lock().unwrap().iter().map(|id| line(id, "metrics")).collect();
        own + &ids.iter().map(|id| line(id, "other")).collect::<String>()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let job = json!({
        "job_name": "collectors",
        "static_configs": [{"targets": [listener.local_addr().unwrap()]}],
    });
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(expose)).into_future());
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    let prometheus = Prometheus::start(&world.cluster, &config);
    let until_sending = async |count: &str| {
        let is_it = |data: &Value| data["result"][0]["value"][1] == count;
        until("a scrape", async || prometheus.ask("query", "sum(sent)").await.filter(is_it)).await;
    };
    // The manual's own query, for this metric, and with a range that a test can wait for.
    let sample = std::fs::read_to_string(workspace().join("deploy/samples/valid/rollout.yaml")).unwrap();
    let manual = sample.split_once("query: >-").unwrap().1.split_once("contents:").unwrap().0;
    let query = manual.replace("up{", "sent{").replace("[2m]", "[3s]");
    let checked = |version: &str, query: &str| {
        let checks = json!([{"name": "samples-flow", "prometheus": {"url": prometheus.url, "query": query}}]);
        rolled_out(version, json!([{"percent": 50, "approval": true}])).with("spec.rollout.checks", checks)
    };

    until_sending("40").await;
    let second = world.api.until_unready(&world.api.apply(checked("second", &query)).await, "AwaitingApproval").await;
    let canaries = world.getting("second");
    follow_advice(&world, message(&second), "=2/1").await;
    world.api.until_ready(&second).await;

    sending.lock().unwrap().retain(|id| !canaries[1..].contains(id));
    until_sending("31").await;
    let undone = world.api.until_unready(&world.api.apply(checked("third", &query)).await, "RolledBack").await;
    assert_has(message(&undone), "in step 1, because the check samples-flow had no result");
    world.assert_at_rest_on("second");

    world.api.apply(checked("fourth", "sum(sent{collector_id=~\"$canaries\"} > 0")).await;
    until_message(&world, "the check samples-flow cannot be asked: Prometheus answered HTTP 400: invalid parameter")
        .await;
    assert_eq!(world.getting("fourth"), canaries);
}

#[tokio::test]
async fn a_check_passes_the_address_guard() {
    let world = running(Setup::quick(), &numbered(5)).await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let query = json!({"url": format!("http://{}", listener.local_addr().unwrap()), "query": "up"});
    let checks = json!([{"name": "local", "prometheus": query}]);

    world.store_unchecked(&[rolled_out("second", json!([{"percent": 1}])).with("spec.rollout.checks", checks)]).await;

    assert_has(message(&until_message(&world, "the check local cannot be asked").await), "--source-allow-cidr");
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn without_version_2_a_step_waits_and_a_person_can_promote() {
    let mut setup = Setup::quick();
    setup.fleet.serves_v2 = false;
    let world = running(setup, &numbered(10)).await;

    let second = rolled_out("second", json!([{"percent": 10}])).with("spec.rollout.deadline", "1s");
    world.api.apply(second.clone()).await;
    until_message(&world, "does not serve version 2").await;
    world.settle("ListPipelines").await;
    world.api.until_unready(&second, "RollingOut").await;
    assert_eq!(world.getting("first").len(), 10);

    world.api.annotate(&second, "rollout-promote", "2").await;
    world.api.until_ready(&second).await;
    world.assert_at_rest_on("second");
}

#[tokio::test]
async fn a_kill_after_each_write_leaves_every_collector_one_version_and_nothing_behind() {
    let mut world = running(Setup::quick(), &numbered(30)).await;
    let mut writes = world.fleet.stack().writes();
    for method in ["Create", "Update", "Delete"] {
        world.fleet.stack().faults.push(Fault::on(method, Effect::HangAfterApplying));
    }

    let second = world.api.apply(rolled_out("second", json!([{"percent": 10}]))).await;
    // The trial, its picks and canaries, the trial on all and its removal; the switch, its canaries, and the promotion;
    // and the removal of the marks.
    for getting_second in [0, 0, 0, 0, 0, 0, 3, 30, 30] {
        writes += 1;
        until_eq(|| world.fleet.stack().writes(), writes).await;
        world.controller = None;
        world.assert_one_version_each(["first", "second"]);
        assert_eq!(world.getting("second").len(), getting_second);
        world.until_lists_are_current().await;
        world.start_controller(&[]).await;
    }

    world.api.until_ready(&second).await;
    world.assert_at_rest_on("second");
    until_no_record(&world).await;
}

#[tokio::test]
async fn a_new_pipeline_rolls_out_under_its_own_name_and_its_deletion_leaves_nothing() {
    let mut world = World::start().await;
    for id in numbered(10) {
        world.fleet.stack().register(&id, &[("env", "prod")]);
    }
    world.run_collectors(Duration::from_millis(200)).await;

    let new = world.api.apply(rolled_out("first", json!([{"percent": 20, "hold": "1h"}]))).await;
    until_message(&world, "holding until").await;
    assert_eq!((world.getting("first").len(), world.fleet.stack().pipeline_names()), (2, vec!["metrics".into()]));

    world.api.delete(&new).await;
    assert_eq!(world.fleet.stack().pipeline_names(), [""; 0]);
    assert!(numbered(10).iter().all(|id| world.fleet.stack().remote(id).is_empty()));
    until_no_record(&world).await;
}

#[tokio::test]
async fn attributes_neither_adopt_nor_drop_a_mark() {
    let world = running(Setup::quick().with_attributes(), &numbered(1)).await;
    let host = world.api.ready(collector("h0000")).await;
    world.api.apply(rolled_out("second", json!([{"percent": 100, "hold": "1h"}]))).await;
    let holding = until_message(&world, "holding until").await;
    let mark = holding["status"]["rollout"]["mark"].as_str().unwrap();
    let grasping = policy("grasping", json!({mark: "canary"}));
    assert_refused(world.api.dry_run(&grasping).await, &["rollout", "[attribute-limits]"]);

    world.store_unchecked(std::slice::from_ref(&grasping)).await;
    world.api.edit(&host, json!({"name": "written whole"})).await;
    until_eq(|| world.fleet.stack().collectors["h0000"].name.clone(), "written whole").await;
    world.api.delete(&grasping).await;
    world.api.delete(&host).await;

    assert_eq!(world.fleet.stack().remote("h0000"), format!("{mark}=canary-1"));
}
