//! The cluster-scoped policies and syncs. The simulation has the rarer stories.

use fleet_harness::scenarios::follow_advice;

use crate::{prelude::*, source::Source};

const FLAG: &str = "--enable-cluster-attributes";

fn register(world: &World, count: usize) {
    for (id, number) in numbered(count).iter().zip(0..) {
        let local = [("env", "prod"), ("row", &(number % 6).to_string()), ("column", &(number / 6).to_string())];
        world.fleet.stack().register(id, &local).name = format!("name of {id}");
    }
}

async fn pages(world: &World) -> String {
    json!(world.api.list(&core("ConfigMap", NAMESPACE, "")).await).to_string()
}

#[tokio::test]
async fn a_policy_reaches_collectors_without_objects_and_its_claims_follow_them() {
    let mut world = Setup::quick().with_cluster_attributes().start_without_controller().await;
    register(&world, 30);
    world.fleet.stack().register("other", &[("env", "nonprod")]).remote_attributes.insert("theirs".into(), "x".into());
    world.start_controller(&[]).await;

    let tiers = cluster_policy("tiers", json!({"tier": "gold"})).with("spec.selector.matchers", json!(["env=~prod"]));
    let status = world.api.ready(tiers.clone()).await["status"].take();
    assert_eq!((status["matchedCount"].as_u64(), &status["matchedCollectorIDs"]), (Some(30), &json!(numbered(10))));
    assert_eq!(world.fleet.stack().having("tier", "gold"), 30);
    assert_eq!(world.fleet.stack().writes(), 1);
    assert_has(&world.api.until_event(&tiers, "Synced").await, "Fleet has the attributes");
    assert_has(&world.cli("explain h0001", "").await.ok(), "tier = \"gold\", from the ClusterAttributePolicy tiers");

    // No list so far has kept this attribute.
    let narrowed = tiers.with("spec.selector.matchers", json!(["env=prod", "row!=0"]));
    let planned = world.cli(&format!("plan {FLAG} -f -"), &narrowed.to_string()).await.stdout;
    assert_has(&planned, "5 collectors would change: 1 call");
    assert_eq!(world.api.ready(narrowed).await["status"]["matchedCount"], 25);
    assert_eq!(world.fleet.stack().having("tier", "gold"), 25);
    assert_eq!(world.fleet.stack().remote("other"), "theirs=x");

    world.settle("ListCollectors").await;
    let before = (world.fleet.stack().writes(), world.cluster.operator_writes());
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!((world.fleet.stack().writes(), world.cluster.operator_writes()), before);

    assert_has(&pages(&world).await, "h0001");
    world.fleet.stack().collectors.remove("h0001");
    until("its claims to go", async || (!pages(&world).await.contains("h0001")).then_some(())).await;
}

#[tokio::test]
async fn a_newcomer_is_served_between_lists_and_a_whole_write_keeps_its_name() {
    let mut setup = Setup::quick().with_cluster_attributes().set("resyncInterval", "1h");
    setup.fleet.odd_keys_in_paths = false;
    let mut world = setup.start_without_controller().await;
    register(&world, 1);
    world.start_controller(&[]).await;
    world.api.ready(cluster_policy("tiers", json!({"tier": "gold"}))).await;
    let lists = world.fleet.stack().count("ListCollectors");

    world.fleet.stack().register("newcomer", &[("env", "prod")]);
    until_remote(&world, "newcomer", "tier=gold").await;
    assert_eq!(world.fleet.stack().count("ListCollectors"), lists);

    world.api.ready(cluster_policy("odd", json!({"example.com/team": "a"}))).await;
    assert_eq!(world.fleet.stack().remote("h0000"), "example.com/team=a tier=gold");
    assert_eq!(world.fleet.stack().collectors["h0000"].name, "name of h0000");
}

#[tokio::test]
async fn deleting_a_policy_that_holds_many_waits_for_a_decision() {
    let world = Setup::quick().with_cluster_attributes().set("deletionBrake.collectors", 10).start().await;
    register(&world, 12);
    let few = cluster_policy("few", json!({"rack": "1"})).with("spec.selector.matchers", json!(["row=1"]));
    let many = cluster_policy("many", json!({"tier": "gold"}));
    world.api.ready(few.clone()).await;
    world.api.ready(many.clone()).await;

    world.api.delete(&few).await;
    assert_eq!(world.fleet.stack().having("rack", "1"), 0);

    world.api.try_delete(&many).await.unwrap();
    let held = world.api.until_unready(&many, "DeletionHeld").await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().having("tier", "gold"), 12);

    until("the wave", async || pages(&world).await.contains("fleet-deletion-wave").then_some(())).await;
    follow_advice(&world, message(&held), "=approve").await;
    world.api.until_gone(&many).await;
    assert_eq!(world.fleet.stack().having("tier", "gold"), 0);
}

#[tokio::test]
async fn the_manuals_move_from_a_discovery_and_a_namespaced_policy_changes_no_value() {
    let mut world = Setup::quick().with_attributes().start_without_controller().await;
    register(&world, 5);
    world.start_controller(&[]).await;
    let discovery =
        world.api.apply(object("CollectorDiscovery", "all", json!({"selector": {"matchers": ["env=prod"]}}))).await;
    world.api.until_all_ready(&collector(""), 5).await;
    let old = world.api.ready(policy("tiers", json!({"tier": "gold"}))).await;
    until_eq(|| world.fleet.stack().having("tier", "gold"), 5).await;
    let writes = world.fleet.stack().writes();
    let upgrade = async |world: &mut World, values: Value| {
        for (name, is_on) in values.as_object().unwrap() {
            world.values["controllers"][name]["enabled"] = is_on.clone();
        }
        world.install("--force-conflicts").await.ok();
        world.start_controller(&[]).await;
    };

    upgrade(&mut world, json!({"clusterAttributes": true})).await;
    let new = world.api.ready(cluster_policy("tiers", json!({"tier": "gold"}))).await;
    world.api.delete(&old).await;
    world.api.delete(&discovery).await;
    world.cluster.kubectl("delete collectors --all", "").await.ok();
    let off = json!({"collector": false, "collectorDiscovery": false, "remoteAttributePolicy": false, "externalAttributeSync": false});
    upgrade(&mut world, off).await;
    world.settle("ListCollectors").await;

    assert_eq!(world.fleet.stack().writes(), writes);
    assert_eq!(world.fleet.stack().having("tier", "gold"), 5);
    world.api.delete(&new).await;
    assert_eq!(world.fleet.stack().having("tier", "gold"), 0, "the keys are now the new policy's");
}

#[tokio::test]
async fn plan_gives_the_true_number_of_calls_with_and_without_a_pipeline_that_reads_both_keys() {
    let world = Setup::quick().with_cluster_attributes().start().await;
    register(&world, 36);
    let freeze = core("ConfigMap", NAMESPACE, "fleet-freeze");
    for (version, matchers, calls) in [("a", json!(["x=1"]), 12), ("b", json!(["x=1", "y=1"]), 36)] {
        let reader = world.api.ready(pipeline("reader").with("spec.matchers", matchers)).await;
        let mut policies = Vec::new();
        for number in 0..6 {
            for (local, key) in [("row", "x"), ("column", "y")] {
                let policy = cluster_policy(&format!("{key}{number}"), json!({key: format!("{version}{number}")}));
                policies.push(policy.with("spec.selector.matchers", json!([format!("{local}={number}")])));
            }
        }
        let files: Vec<String> = policies.iter().map(ToString::to_string).collect();
        let planned = world.cli(&format!("plan {FLAG} --format json -f -"), &files.join("\n")).await;
        assert_eq!(planned.stdout.parse::<Value>().unwrap()["calls"], calls);

        world.api.apply(freeze.clone()).await;
        world.controller().until_metric("fleet_writes_frozen", 1.0).await;
        for policy in &policies {
            world.api.until_unready(&world.api.apply(policy.clone()).await, "Frozen").await;
        }
        let writes = world.fleet.stack().writes();
        world.api.delete(&freeze).await;
        world.api.until_all_ready(&cluster_policy("", json!({})), 12).await;
        assert_eq!(world.fleet.stack().writes() - writes, calls, "{}", reader["spec"]["matchers"]);
    }
}

/// Serves two pages as NetBox does, to those who send its token.
fn netbox(world: &World) -> String {
    let answer = async |uri: axum::http::Uri, headers: axum::http::HeaderMap| {
        let page = match (headers.get("authorization").is_some_and(|token| token == "Token t"), uri.query()) {
            (false, _) => return "<html>Sign in</html>".to_owned(),
            (_, None) => json!({"next": "/devices?offset=2", "results": [
                {"name": "WEB-1", "site": {"slug": "ams"}}, {"name": "decommissioned", "site": {"slug": "ams"}},
            ]}),
            _ => json!({"next": null, "results": [{"name": "db-1.example.com ", "site": {"slug": "fra"}}]}),
        };
        page.to_string()
    };
    world.cluster.authority.serve(axum::Router::new().fallback(answer))
}

#[tokio::test]
async fn a_sync_joins_pages_of_nested_records_on_host_names_and_says_what_it_missed() {
    let mut world = Setup::quick().with_cluster_attributes().start().await;
    for (id, hostname) in [("a", "web-1.example.com"), ("b", "web-1.example.com"), ("c", "db-1")] {
        world.fleet.stack().register(id, &[("env", "prod"), ("hostname", hostname)]);
    }
    let data = json!({"header-Authorization": "Token t\n", "ca.crt": world.cluster.authority.pem()});
    world.api.apply(secret("netbox", data).with("metadata.namespace", NAMESPACE)).await;
    let source = http(&netbox(&world)).with("http.recordsPath", "results").with("secretRef.name", "netbox");
    let fields = json!({"site": "site.slug", "rack": "rack.name"});
    let unpaged = cluster_sync("netbox", source)
        .with("spec.mapping", json!({"collectorIDField": "name", "attributeFields": fields}));
    let by_id = unpaged.clone().with("spec.source.http.paging", "Body").with("spec.mapping.nestedFields", true);
    let join = json!({"attribute": "hostname", "ignoreCase": true, "ignoreDomain": true});
    let joined = by_id.clone().with("spec.mapping.join", join);

    let preview = format!("preview --namespace {NAMESPACE} --source-allow-cidr 127.0.0.1/32 -f -");
    let previewed = world.cli(&preview, &by_id.to_string()).await;
    assert_eq!(previewed.code, 1, "{previewed:?}");
    assert_has(&previewed.stdout, "3 records: 0 used, 3 without a match");
    assert_has(&previewed.stdout, "set mapping.join: {attribute: hostname, ignoreCase: true, ignoreDomain: true}");
    assert_has(&world.cli(&preview, &joined.to_string()).await.stdout, "b: site=\"ams\"");

    let plan = format!("plan {FLAG} --namespace {NAMESPACE} --source-allow-cidr 127.0.0.1/32 -f -");
    assert_has(&world.cli(&plan, &joined.to_string()).await.stdout, "is not known without --fetch");
    let planned = world.cli(&format!("{plan} --fetch"), &joined.to_string()).await;
    assert_has(&planned.stdout, "3 collectors would change: 2 calls");

    let ready = world.api.ready(joined.clone()).await;
    assert_eq!(world.fleet.stack().writes(), 2);
    assert_eq!(["a", "b", "c"].map(|id| world.fleet.stack().remote(id)), ["site=ams", "site=ams", "site=fra"]);
    let counts =
        ["recordsSeen", "recordsApplied", "recordsUnmatched", "ownedCount"].map(|name| ready["status"][name].as_u64());
    assert_eq!((counts, &ready["status"]["missingFields"]), ([3, 2, 1, 3].map(Some), &json!(["rack.name"])));
    let note = "1 of 3 records matched no selected collector; no record has the field rack.name";
    assert_has(message(&ready), note);
    assert_has(&world.api.until_event(&ready, "RecordsUnused").await, note);
    assert!(!ready.to_string().contains("decommissioned"));

    let writes = world.fleet.stack().writes();
    world.api.edit(&joined, json!({"source": {"http": {"paging": null}}})).await;
    assert_has(message(&world.api.until_unready(&joined, "SourceFailed").await), "has more pages");
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().writes(), writes, "the last good attributes stay");
}

#[tokio::test]
async fn a_namespaced_sync_joins_too_and_one_over_the_budget_fails_alone() {
    let mut world = Setup::quick().with_attributes().set("controllers.externalAttributeSync.maxCells", 5).start().await;
    world.fleet.stack().register("a", &[("env", "prod"), ("hostname", "Web-1")]);
    world.api.ready(collector("a")).await;
    let small = Source::plain("\u{feff}id;rack\r\nweb-1;r1\r\n").await;
    let large = Source::plain(format!("id;rack\n{}", "web-1;r2\n".repeat(5))).await;
    let table = |name, source: &Source| {
        let source = http(&source.url).with("http.format", "CSV").with("http.delimiter", ";");
        sync(name, source).with("spec.mapping.join", json!({"attribute": "hostname", "ignoreCase": true}))
    };

    let first = world.api.ready(table("small", &small)).await;
    let second = world.api.until_unready(&world.api.apply(table("large", &large)).await, "SourceFailed").await;

    assert_has(message(&second), "more than the 3 values that other syncs leave");
    world.api.delete(&second).await;
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    world.api.until_ready(&first).await;
    assert_eq!((world.fleet.stack().remote("a"), small.requests().len()), ("rack=r1".into(), 1));
}

#[tokio::test]
async fn paging_stays_on_its_origin_and_ends() {
    let world = Setup::quick().with_cluster_attributes().start().await;
    let elsewhere = Source::plain("[]").await;
    let other_path = format!("{}/other", elsewhere.url);
    for (next, cause) in [
        (other_path.as_str(), "another scheme, host or port"),
        (&elsewhere.url, "has been read already"),
        ("/", "has been read already"),
    ] {
        let source = Source::plain(json!({"next": next, "results": []})).await;
        let paged = http(&source.url).with("http.recordsPath", "results").with("http.paging", "Body");
        let failed =
            world.api.until_unready(&world.api.apply(cluster_sync("paged", paged)).await, "SourceFailed").await;
        assert_has(message(&failed), cause);
    }
    assert_eq!(elsewhere.requests().len(), 0);
}
