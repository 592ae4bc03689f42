//! The design's invariants, for attributes.

use crate::{prelude::*, source::Source};

async fn start() -> World {
    Setup::quick().with_attributes().start().await
}

/// How many ConfigMaps of claims name the key `tier`.
async fn claims_on_tier(world: &World) -> usize {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/configmaps?labelSelector=fleetmanagement.grafana.com/claims");
    let maps = world.api.fetch(&path).await.unwrap();
    maps["items"].as_array().unwrap().iter().filter(|map| map["data"].to_string().contains("tier")).count()
}

#[tokio::test]
async fn we_change_only_what_we_own() {
    let world = start().await;
    let theirs = [("theirs".into(), "x".into()), ("tier".into(), "old".into())];
    world.fleet.stack().register("a", &[("env", "prod")]).remote_attributes = theirs.into();
    world.fleet.stack().register("no-object", &[("env", "prod")]);
    let host = world.api.ready(collector("a").with("spec.remoteAttributes", json!({"example.com/team": "a"}))).await;

    world.api.ready(policy("p", json!({"tier": "gold"}))).await;
    assert_eq!(world.fleet.stack().remote("a"), "example.com/team=a theirs=x tier=gold");
    world.api.delete(&host).await;

    assert_eq!(["a", "no-object"].map(|id| world.fleet.stack().remote(id)), ["theirs=x tier=old", ""]);
}

#[tokio::test]
async fn one_owner() {
    let mut world = start().await;
    world.fleet.stack().register("id", &[]);
    let claimant = |name: &str| collector(name).with("spec.id", "id").with("spec.remoteAttributes.by", name);
    let owner = world.api.ready(claimant("z")).await;
    let (heir, passer) = (world.api.apply(claimant("a")).await, world.api.apply(claimant("b")).await);
    assert_has(message(&world.api.until_unready(&heir, "Conflict").await), "default/z");

    world.start_controller(&[]).await;
    world.api.delete(&passer).await;
    world.settle("ListCollectors").await;
    assert_eq!(world.fleet.stack().writes(), 1);

    world.api.delete(&owner).await;
    world.api.until_ready(&heir).await;
    assert_eq!(world.fleet.stack().remote("id"), "by=a");
}

#[tokio::test]
async fn unknown_is_not_empty() {
    let (mut world, source) = (start().await, Source::plain(json!([{"id": "a", "rack": "r1"}])).await);
    hosts(&world, &["a"]).await;
    let tiers = world.api.ready(policy("p", json!({"tier": "gold", "rack": "fallback"}))).await;
    let racks = world.api.ready(sync("s", http(&source.url))).await;
    world.api.until(&collector("a"), |found| found["status"]["effectiveRemoteAttributes"]["rack"] == "r1").await;
    let writes = world.fleet.stack().writes();

    world.start_controller(&["--enable-policy-controller=false", "--enable-external-sync-controller=false"]).await;
    world.settle("ListCollectors").await;
    world.controller = None;
    // As the Go operator leaves a sync that has outgrown its status.
    let truncated = json!({"type": "Truncated", "status": "True", "reason": "OwnedKeysExceeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    world.api.set_status(&racks, json!({"ownedKeys": null, "conditions": [truncated]})).await;
    source.answer(500, "");
    world.fleet.stack().faults.push(Fault::on("ListCollectors", Effect::Refuse("unavailable", "down")).times(2));
    world.start_controller(&[]).await;
    world.api.until_unready(&racks, "SourceFailed").await;
    world.settle("ListCollectors").await;
    world
        .store_unchecked(&[policy("p", json!({"tier": "gold"})).with("spec.selector.matchers", json!(["env=~("]))])
        .await;
    world.api.until_unready(&tiers, "InvalidSelector").await;
    world.settle("ListCollectors").await;

    let stack = world.fleet.stack();
    assert_eq!((stack.remote("a").as_str(), stack.writes()), ("rack=r1 tier=gold", writes));
}

#[tokio::test]
async fn a_crash_leaks_nothing() {
    let mut world = start().await;
    hosts(&world, &["kept", "deleted"]).await;
    world.api.until_all_ready(&collector(""), 2).await;
    world.fleet.stack().faults.push(Fault::on("BulkUpdate", Effect::HangAfterApplying));
    let brief = world.api.apply(policy("brief", json!({"tier": "gold"}))).await;
    until_eq(|| world.fleet.stack().having("tier", "gold"), 2).await;

    world.controller = None;
    world.fleet.stack().faults.clear();
    assert_eq!(
        world.api.get(&collector("kept")).await.unwrap()["status"]["attributeOwners"],
        Value::Null,
        "the status write never came"
    );
    world.api.delete(&brief).await;
    // As if the crash had come before its finalizer, too.
    world.api.try_patch(&collector("deleted"), json!({"metadata": {"finalizers": null}})).await.unwrap();
    world.api.delete(&collector("deleted")).await;
    world.start_controller(&[]).await;

    until_eq(|| world.fleet.stack().having("tier", "gold"), 0).await;
    until("no claims", async || (claims_on_tier(&world).await == 0).then_some(())).await;
}

#[tokio::test]
async fn rest_is_silent() {
    let (mut world, source) =
        (start().await, Source::plain(json!([{"id": "a", "rack": "r1"}, {"id": "a", "rack": "r2"}])).await);
    hosts(&world, &["a", "b"]).await;
    world.api.until_unready(&world.api.apply(collector("unregistered")).await, "NotRegistered").await;
    world.api.until_unready(&world.api.apply(collector("rival").with("spec.id", "a")).await, "Conflict").await;
    world.api.ready(policy("p", json!({"tier": "gold"}))).await;
    world.api.ready(sync("s", http(&source.url))).await;
    world.settle("ListCollectors").await;
    assert_eq!(claims_on_tier(&world).await, 1);
    let before = (world.fleet.stack().writes(), world.cluster.operator_writes(), source.requests());

    world.fleet.stack().heartbeat();
    world.settle("ListCollectors").await;
    world.start_controller(&[]).await;
    world.fleet.stack().heartbeat();
    world.settle("ListCollectors").await;

    assert_eq!((world.fleet.stack().writes(), world.cluster.operator_writes(), source.requests()), before);
    assert_eq!(world.fleet.stack().count("GetCollector"), 0);
}

#[tokio::test]
async fn nothing_is_final() {
    let world = start().await;
    hosts(&world, &["a"]).await;
    world.fleet.stack().settings.read_only = true;
    let host = world.api.apply(collector("a").with("spec.remoteAttributes.k", "v")).await;
    assert_has(message(&world.api.until_unready(&host, "SyncFailed").await), "invalid scope");
    world.fleet.stack().settings.read_only = false;
    world.api.until_ready(&host).await;

    world.fleet.stack().collectors.clear();
    assert_eq!(world.api.until_unready(&host, "NotRegistered").await["status"]["localAttributes"]["env"], "prod");
    world.fleet.stack().register("a", &[]);
    until_remote(&world, "a", "k=v").await;

    world.fleet.stack().collectors.get_mut("a").unwrap().remote_attributes.insert("k".into(), "tampered".into());
    until_remote(&world, "a", "k=v").await;
}

#[tokio::test]
async fn status_is_true() {
    let world = start().await;
    hosts(&world, &numbered(16)).await;
    world.api.until_all_ready(&collector(""), 16).await;
    world
        .fleet
        .stack()
        .faults
        .push(Fault::on("BulkUpdate", Effect::Refuse("invalid_argument", "cursed")).mentioning("h0005"));

    let tiers = world.api.apply(policy("p", json!({"tier": "gold"}))).await;

    until_eq(|| world.fleet.stack().having("tier", "gold"), 15).await;
    assert_has(
        message(&world.api.until_unready(&tiers, "SyncFailed").await),
        "on h0005: Fleet answered invalid_argument",
    );
    assert_has(message(&world.api.until_unready(&collector("h0005"), "SyncFailed").await), "cursed");
    world.fleet.stack().faults.clear();
    assert_eq!(world.api.until_ready(&tiers).await["status"]["matchedCount"], 16);
    assert_eq!(world.fleet.stack().having("tier", "gold"), 16);
}

#[tokio::test]
async fn deletion_ends() {
    let world = start().await;
    world.fleet.stack().register("a", &[]);
    let host = world.api.ready(collector("a").with("spec.remoteAttributes.k", "v")).await;
    world.fleet.stack().faults.push(Fault::on("", Effect::Refuse("unauthenticated", "stack deleted")));
    world.api.try_delete(&host).await.unwrap();
    assert_has(message(&world.api.until_unready(&host, "DeleteFailed").await), "deletionPolicy: Orphan");

    world.api.edit(&host, json!({"deletionPolicy": "Orphan"})).await;

    world.api.until_gone(&host).await;
    assert_eq!(world.fleet.stack().remote("a"), "k=v");
}
