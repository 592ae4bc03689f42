//! ExternalAttributeSyncs against real sources.

use fleet_harness::databases::{Database, PASSWORD};

use crate::{prelude::*, source::Source};

async fn start() -> World {
    let mut world = Setup::quick()
        .with_attributes()
        .set("extraArgs", json!(["--source-timeout=5s"]))
        .start_without_controller()
        .await;
    hosts(&world, &["a", "b"]).await;
    world.start_controller(&[]).await;
    world
}

/// Asks for a fetch now, and gives the sync once it has reported on that.
async fn refetch(world: &World, object: &Value) -> Value {
    let request = fastrand::u64(..).to_string();
    world.api.annotate(object, "reconcile-requested-at", request.as_str()).await;
    world
        .api
        .until(object, |found| {
            found["status"]["lastHandledReconcileAt"] == request && condition(found, "Ready")["reason"] != "Applying"
        })
        .await
}

#[tokio::test]
async fn a_bad_answer_keeps_the_last_good_attributes_even_across_a_restart() {
    let (mut world, source) = (start().await, Source::plain(json!([{"id": "a", "rack": 1234567}])).await);
    let racks = world.api.ready(sync("s", http(&source.url))).await;
    assert_eq!(racks["status"]["ownedKeys"], json!([{"collectorID": "a", "attributes": {"rack": "1234567"}}]));

    for (status, body, reason, words) in [
        (500, "private".to_owned(), "SourceFailed", "answered HTTP 500"),
        (200, r#"[{"id": "private", "#.into(), "SourceFailed", "not JSON"),
        (200, " ".repeat(11 << 20), "SourceFailed", "limit of 10 MiB"),
        (200, r#"[{"host": "a", "rack": "private"}]"#.into(), "Stalled", "gave 1 record"),
        (200, r#"[{"id": "A", "rack": "private"}]"#.into(), "Stalled", "gave 1 record"),
        (200, r#"[{"id": "a"}, "private"]"#.into(), "SourceFailed", "record 2 of the source's answer"),
        (200, "[]".into(), "Stalled", "gave 0 records"),
    ] {
        source.answer(status, body);
        let found = refetch(&world, &racks).await;
        assert_eq!(
            (&condition(&found, "Ready")["reason"], &found["status"]["ownedKeys"]),
            (&json!(reason), &racks["status"]["ownedKeys"])
        );
        assert_has(message(&found), words);
        assert!(!(found["status"].to_string() + &world.controller().process.log()).contains("private"));
    }
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().remote("a"), "rack=1234567");

    world.api.edit(&racks, json!({"allowEmptyResults": true})).await;
    until_remote(&world, "a", "").await;
}

#[tokio::test]
async fn a_mapped_field_that_vanishes_stalls_the_sync_until_the_mapping_drops_it() {
    let world = start().await;
    let source = Source::plain(json!([{"id": "a", "rack": "r1", "row": "1"}])).await;
    let racks = world.api.ready(sync("s", http(&source.url)).with("spec.mapping.attributeFields.row", "row")).await;

    source.answer(200, json!([{"id": "a", "rack": "r2", "aisle": "1"}]).to_string());
    let stalled = refetch(&world, &racks).await;

    assert_has(message(&stalled), "no record has the field row any longer");
    assert_eq!(world.fleet.stack().remote("a"), "rack=r1 row=1");
    world.api.edit(&racks, json!({"mapping": {"attributeFields": {"row": null}}})).await;
    until_remote(&world, "a", "rack=r2").await;
}

#[tokio::test]
async fn silent_sources_hold_up_no_other() {
    let world = Setup::quick().with_attributes().set("extraArgs", json!(["--source-timeout=1h"])).start().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let mut waiting = Vec::new();
    for number in 0..4 {
        world.api.apply(sync(&format!("slow-{number}"), http(&url))).await;
        waiting.push(silent.accept().await.unwrap());
    }
    let source = Source::plain("[]").await;

    world.api.ready(sync("quick", http(&source.url))).await;

    assert_eq!(source.requests().len(), 1);
}

#[tokio::test]
async fn a_value_that_fleet_would_refuse_is_skipped_and_the_rest_applied() {
    let (world, source) = (start().await, Source::plain(json!([{"id": "a", "rack": "r1"}])).await);
    let racks = world.api.ready(sync("s", http(&source.url)).with("spec.mapping.attributeFields.row", "row")).await;

    source.answer(200, json!([{"id": "a", "rack": "x".repeat(151), "row": "1"}, {"id": "b", "rack": "r2"}]));

    assert_has(message(&refetch(&world, &racks).await), "1 value that Fleet would refuse, such as rack of a");
    assert_eq!(["a", "b"].map(|id| world.fleet.stack().remote(id)), ["rack=r1 row=1", "rack=r2"]);
    world.api.delete(&racks).await;
    until_remote(&world, "a", "").await;
}

#[tokio::test]
async fn a_source_is_fetched_when_due_and_new_collectors_use_the_last_records() {
    let records = json!([{"id": "a", "rack": "r1"}, {"id": "c", "rack": "r3"}, {"id": "d", "rack": "r4"}]);
    let (mut world, source) = (start().await, Source::plain(records).await);
    let racks = world.api.ready(sync("s", http(&source.url))).await;

    hosts(&world, &["c"]).await;
    until_remote(&world, "c", "rack=r3").await;
    world
        .api
        .until(&racks, |found| found["status"]["recordsApplied"] == 2 && condition(found, "Ready")["status"] == "True")
        .await;
    world.start_controller(&[]).await;
    world.settle("ListCollectors").await;
    assert_eq!(source.requests().len(), 1);
    hosts(&world, &["d"]).await;
    until_remote(&world, "d", "rack=r4").await;
    assert_eq!(source.requests().len(), 2, "a restart loses the records that were not in use");

    world.api.edit(&racks, json!({"schedule": "1s"})).await;
    let first = world.api.until_ready(&racks).await["status"]["lastSuccessTime"].clone();
    world.api.until(&racks, |found| found["status"]["lastSuccessTime"] != first).await;
    world.store_unchecked(&[sync("s", http(&source.url)).with("spec.schedule", "0 0 30 2 *")]).await;
    assert_has(message(&world.api.until_unready(&racks, "InvalidSchedule").await), "never fires");
}

#[tokio::test]
async fn credentials_follow_their_secret_but_no_redirect_to_another_origin() {
    let mut world = start().await;
    let (source, elsewhere) = (
        Source::secure(&world, json!({"hosts": [{"id": "a", "rack": "r1"}]})),
        Source::secure(&world, json!({"hosts": [{"id": "a", "rack": "r2"}]})),
    );
    let ca = world.cluster.authority.pem();
    let racks = world
        .api
        .apply(sync("s", http(&source.url).with("http.recordsPath", "hosts").with("secretRef.name", "cmdb")))
        .await;
    assert_has(message(&world.api.until_unready(&racks, "SourceFailed").await), "no Secret cmdb");

    let login = world.api.apply(secret("cmdb", json!({"username": "me", "password": "pw", "ca.crt": ca}))).await;
    until_remote(&world, "a", "rack=r1").await;
    source.redirect(&elsewhere.url);
    world.api.try_patch(&login, json!({"stringData": {"bearer-token": "t0ken\n"}})).await.unwrap();
    until_remote(&world, "a", "rack=r2").await;
    assert_eq!(
        (source.requests(), elsewhere.requests()),
        (vec!["Basic bWU6cHc=".into(), "Bearer t0ken".into()], vec![String::new()])
    );

    let outside = tokio::net::TcpListener::bind("127.0.0.2:0").await.unwrap();
    source.redirect(&format!("https://{}", outside.local_addr().unwrap()));
    assert_has(message(&refetch(&world, &racks).await), "a loopback address, which an administrator must allow");

    world.values["controllers"]["externalAttributeSync"]["allowCIDRs"] = json!([]);
    world.install("").await.ok();
    world.start_controller(&[]).await;
    source.answer(200, "");
    let before = source.requests().len();
    assert_has(message(&refetch(&world, &racks).await), "a loopback address");
    assert_eq!(source.requests().len(), before, "the name is checked after it is resolved");
}

#[tokio::test]
async fn a_silent_source_times_out_and_one_target_is_paced() {
    let world = Setup::quick()
        .with_attributes()
        .set(
            "extraArgs",
            json!(["--source-timeout=1s", "--controller-sync-target-rate=0.0001", "--controller-sync-target-burst=1"]),
        )
        .start()
        .await;
    let (silent, source) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Source::plain("[]").await);

    world.api.ready(sync("first", http(&source.url))).await;
    world.api.apply(sync("second", http(&format!("{}/other", source.url)))).await;
    let slow = world.api.apply(sync("slow", http(&format!("http://{}", silent.local_addr().unwrap())))).await;

    assert_has(message(&world.api.until_unready(&slow, "SourceFailed").await), "did not answer within 1s");
    assert_eq!(source.requests().len(), 1);
}

#[tokio::test]
async fn the_1001st_collector_gets_its_attributes_and_a_restart_keeps_them() {
    let (mut world, ids) =
        (Setup::quick().with_attributes().set("resyncInterval", "2s").start_without_controller().await, numbered(1001));
    let source = Source::plain(ids.iter().map(|id| json!({"id": id, "rack": "r"})).collect::<Value>()).await;
    hosts(&world, &ids).await;
    let (racks, tiers) = (
        world.api.apply(sync("s", http(&source.url))).await,
        world.api.apply(policy("p", json!({"tier": "gold"}))).await,
    );
    world.start_controller(&[]).await;

    let (racks, tiers) = (world.api.until_ready(&racks).await, world.api.until_ready(&tiers).await);
    assert_eq!(world.fleet.stack().having("rack", "r"), 1001);
    for (object, list, count) in [(&racks, "ownedKeys", "ownedCount"), (&tiers, "matchedCollectorIDs", "matchedCount")]
    {
        assert_eq!(
            json!([
                object["status"][list].as_array().unwrap().len(),
                object["status"][count],
                condition(object, "Truncated")["status"]
            ]),
            json!([1000, 1001, "True"])
        );
    }

    let writes = world.fleet.stack().writes();
    source.answer(200, "[]");
    world.start_controller(&[]).await;
    world.api.until_unready(&racks, "Stalled").await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().writes(), writes);
}

/// Runs a sync through a good query, a function that writes, a binary column, a slow query and a wrong password.
async fn exercise(database: Database, driver: &str, dsn: String, [good, binary, slow]: [&str; 3], expected: &str) {
    let world = start().await;
    let login = world.api.apply(secret("database", json!({"dsn": dsn}))).await;
    let fields = json!({"rack": "rack", "on": "active", "seen": "seen"});
    let racks = world.api.ready(sync("s", sql(driver, good)).with("spec.mapping.attributeFields", fields)).await;
    assert_eq!(world.fleet.stack().remote("a"), expected);

    for (query, words) in [
        ("SELECT wipe() AS id", "read-only transaction"),
        ("SELECT nothing FROM hosts", "refused the query"),
        (binary, "the column rack holds bytes that are no text; select HEX(rack)"),
        (slow, ""),
    ] {
        world.api.edit(&racks, json!({"source": {"sql": {"query": query}}})).await;
        let found = world.api.until_unready(&racks, "SourceFailed").await;
        assert!(
            message(&found).contains(words)
                && (query != slow || ["time limit", "within 5s"].iter().any(|late| message(&found).contains(late))),
            "{found}"
        );
    }
    world.api.try_patch(&login, json!({"stringData": {"dsn": dsn.replace("s3cret", "wr0ng")}})).await.unwrap();
    let refused = world.api.until(&racks, |found| message(found).contains("refused the login")).await;

    assert!(
        !["s3cret", "wr0ng"]
            .iter()
            .any(|word| (refused.to_string() + &world.controller().process.log()).contains(word))
    );
    assert_eq!(database.run("SELECT count(*) FROM hosts").await.unwrap(), "2");
    assert_eq!(world.fleet.stack().remote("a"), expected);
}

const HOSTS: &str = "CREATE TABLE hosts (id varchar(9), rack bigint, active boolean, seen timestamp, state text);
    INSERT INTO hosts VALUES ('a', 9007199254740993, true, '2026-01-02 03:04:05', 'live'), ('b', NULL, NULL, NULL, 'delete');";
const GOOD: &str = "SELECT * FROM hosts WHERE state <> 'delete';";

#[tokio::test]
async fn postgres_is_read_in_a_read_only_transaction() {
    let database = Database::postgres().await;
    database
        .run(&format!("{HOSTS} CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM hosts; SELECT 1'"))
        .await;
    let dsn =
        format!("host=localhost port={} user=cmdb password='{PASSWORD}' dbname=cmdb sslmode=disable", database.port);

    exercise(
        database,
        "postgres",
        dsn,
        [GOOD, r"SELECT id, '\x4101'::bytea AS rack FROM hosts", "SELECT pg_sleep(60)"],
        "on=true rack=9007199254740993 seen=2026-01-02 03:04:05 +0000 UTC",
    )
    .await;
}

#[tokio::test]
async fn mysql_is_read_in_a_read_only_transaction() {
    let database = Database::mysql().await;
    database
        .run(&format!(
            "{HOSTS} CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM hosts; RETURN 1; END"
        ))
        .await;
    let dsn = format!("cmdb:{PASSWORD}@tcp(127.0.0.1:{})/cmdb?tls=false", database.port);

    exercise(
        database,
        " MySQL",
        dsn,
        [GOOD, "SELECT id, UNHEX('4101') AS rack FROM hosts", "SELECT id FROM hosts WHERE sleep(60)"],
        "on=1 rack=9007199254740993 seen=2026-01-02 03:04:05",
    )
    .await;
}
