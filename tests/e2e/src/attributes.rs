//! Precedence, batches, and a Collector's name and switch.

use std::collections::BTreeMap;

use crate::{prelude::*, source::Source};

#[tokio::test]
async fn each_key_goes_to_the_strongest_object_and_status_names_it() {
    let (world, source) =
        (Setup::quick().with_attributes().start().await, Source::plain(json!([{"id": "a", "rack": "sync"}])).await);
    hosts(&world, &["a"]).await;
    let host = world.api.apply(collector("a").with("spec.remoteAttributes", json!({"rack": "own", "x": "own"}))).await;
    world.api.apply(policy("b", json!({"x": "b", "y": "b", "z": "b", "only": "b"}))).await;
    world.api.apply(policy("a", json!({"y": "a", "z": "a"}))).await;
    let top = policy("c", json!({"z": "c"}))
        .with("spec.priority", 1)
        .with("spec.selector", json!({"matchers": ["none=such"], "collectorIDs": ["a"]}));
    let top = world.api.ready(top).await;
    world.api.ready(sync("s", http(&source.url))).await;

    let owners = |found: &Value| {
        found["status"]["attributeOwners"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|owner| format!("{}:{}", owner["key"], owner["ownerName"]))
            .collect::<String>()
            .replace('"', " ")
    };
    world
        .api
        .until(&host, |found| {
            owners(found).split_whitespace().collect::<String>()
                == "only:default/brack:default/sx:default/ay:default/az:default/c"
        })
        .await;
    assert_eq!(world.fleet.stack().remote("a"), "only=b rack=sync x=own y=a z=c");
    assert_eq!(top["status"]["matchedCollectorIDs"], json!(["a"]));

    world.api.delete(&top).await;
    until_remote(&world, "a", "only=b rack=sync x=own y=a z=a").await;
}

#[tokio::test]
async fn selectors_are_unanchored_unless_asked_and_see_no_remote_attribute() {
    let world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().register("a", &[("env", "nonprod")]);
    world.api.ready(collector("a").with("spec.remoteAttributes.tier", "gold")).await;
    let selecting =
        |name: &str, matcher: &str| policy(name, json!({name: "1"})).with("spec.selector.matchers", json!([matcher]));

    world.api.ready(selecting("loose", "env=~prod")).await;
    world.api.ready(selecting("byid", "collector.id=a")).await;
    for unmatched in
        [selecting("strict", "env=~prod").with("spec.selector.anchored", true), selecting("remote", "tier=gold")]
    {
        let found = world.api.until_unready(&world.api.apply(unmatched).await, "NoMatch").await;
        assert_eq!(condition(&found, "Synced")["status"], "True");
    }

    assert_eq!(world.fleet.stack().remote("a"), "byid=1 loose=1 tier=gold");
}

#[tokio::test]
async fn batches_shrink_when_refused_and_a_vanished_collector_delays_no_other() {
    let mut world = Setup::quick().with_attributes().set("resyncInterval", "1h").start_without_controller().await;
    hosts(&world, &numbered(40)).await;
    world.start_controller(&[]).await;
    let tiers = world.api.ready(policy("p", json!({"tier": "a"}))).await;
    assert_eq!(world.fleet.stack().writes(), 1);

    world.fleet.stack().collectors.remove("h0007");
    world.api.edit(&tiers, json!({"attributes": {"tier": "b"}})).await;
    until_eq(|| world.fleet.stack().having("tier", "b"), 39).await;
    assert!(world.fleet.stack().writes() <= 4, "one refusal, one list, and the rest together");

    world.fleet.stack().settings.max_bulk = 10;
    world.start_controller(&[]).await;
    let before = world.fleet.stack().writes();
    world.api.edit(&tiers, json!({"attributes": {"tier": "c"}})).await;
    until_eq(|| world.fleet.stack().having("tier", "c"), 39).await;
    assert!(world.fleet.stack().writes() - before <= 12);
}

#[tokio::test]
async fn a_name_a_switch_and_an_unspellable_key_go_through_a_whole_update() {
    let world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().settings.odd_keys_in_paths = false;
    world.fleet.stack().register("a", &[]).remote_attributes.insert("theirs".into(), "x".into());
    let stored = || world.fleet.stack().collectors["a"].clone();

    let host = world.api.apply(collector("a").with("spec.remoteAttributes", json!({"example.com/team": "a"}))).await;
    world.api.until_ready(&host).await;
    assert_eq!(stored().enabled, Some(true));
    world.api.edit(&host, json!({"name": "Edge 1", "enabled": false})).await;
    world.api.until_ready(&host).await;

    assert_eq!((stored().name.as_str(), stored().enabled), ("Edge 1", Some(false)));
    assert_eq!(world.fleet.stack().remote("a"), "example.com/team=a theirs=x");
}

#[tokio::test]
async fn reported_drift_stays_and_a_full_collector_gets_what_fits() {
    let world = Setup::quick().with_attributes().set("drift", "report").start().await;
    world.fleet.stack().register("a", &[("env", "prod")]).remote_attributes =
        (0..99).map(|index| (format!("k{index}"), "x".into())).collect();
    let host = world.api.ready(collector("a").with("spec.remoteAttributes.own", "v")).await;
    let extra = world.api.apply(policy("p", json!({"extra": "v"}))).await;
    assert_has(message(&world.api.until_unready(&extra, "ValidationError").await), "100 remote attributes already");

    world.fleet.stack().collectors.get_mut("a").unwrap().remote_attributes.insert("own".into(), "tampered".into());

    assert_has(message(&world.api.until_unready(&host, "Drifted").await), "own was changed in Fleet");
    assert_eq!(world.fleet.stack().writes(), 1);
}

/// The model applies each collector alone, and shares no code with the controller.
#[tokio::test]
async fn batching_gives_the_same_fleet_as_applying_each_collector_alone() {
    let (world, ids, mut random) =
        (Setup::quick().with_attributes().start().await, numbered(30), fastrand::Rng::with_seed(11));
    world.fleet.stack().settings.max_bulk = 7;
    let attributes = |random: &mut fastrand::Rng| {
        (0..random.usize(1..4))
            .map(|_| (format!("k{}", random.u8(..5)), format!("v{}", random.u8(..2))))
            .collect::<BTreeMap<_, _>>()
    };
    let (mut model, mut own) = (BTreeMap::new(), BTreeMap::new());
    for (index, id) in ids.iter().enumerate() {
        model.insert(id, attributes(&mut random));
        world.fleet.stack().register(id, &[("group", &(index % 3).to_string())]).remote_attributes = model[id].clone();
        own.insert(id, if random.u8(..4) == 0 { attributes(&mut random) } else { BTreeMap::new() });
        world.api.apply(collector(id).with("spec.remoteAttributes", json!(own[id]))).await;
    }
    let (mut policies, mut owned) = (BTreeMap::new(), BTreeMap::new());
    let mut replaced = BTreeMap::new();
    world.api.until_all_ready(&collector(""), ids.len()).await;
    for _ in 0..15 {
        let (name, priority, group, set) =
            (format!("p{}", random.u8(..4)), random.i32(0..2), random.usize(..3), attributes(&mut random));
        let object = policy(&name, json!(set))
            .with("spec.priority", priority)
            .with("spec.selector.matchers", json!([format!("group!={group}")]));
        world.api.apply(object).await;
        policies.insert(name, (priority, group, set));

        for (index, id) in ids.iter().enumerate() {
            let mut matching: Vec<_> = policies.iter().filter(|(_, (_, group, _))| index % 3 != *group).collect();
            matching.sort_by_key(|(name, (priority, ..))| (*priority, std::cmp::Reverse(*name)));
            let wanted: BTreeMap<String, String> =
                matching.iter().flat_map(|(_, (.., set))| set.clone()).chain(own[id].clone()).collect();
            let before = owned.insert(id, wanted.clone()).unwrap_or_default();
            let collector = model.get_mut(id).unwrap();
            for (key, value) in
                wanted.iter().filter(|(key, _)| !before.contains_key(*key) && !own[id].contains_key(*key))
            {
                replaced
                    .extend(collector.get(key).filter(|old| *old != value).map(|old| ((id, key.clone()), old.clone())));
            }
            for key in before.into_keys().filter(|key| !wanted.contains_key(key)) {
                match replaced.remove(&(id, key.clone())) {
                    Some(old) => collector.insert(key, old),
                    None => collector.remove(&key),
                };
            }
            collector.extend(wanted);
        }
        let fleet = || {
            ids.iter()
                .map(|id| (id, world.fleet.stack().collectors[id].remote_attributes.clone()))
                .collect::<BTreeMap<_, _>>()
        };
        until_eq(fleet, model.clone()).await;
        world.api.until_all_ready(&policy("", Value::Null), policies.len()).await;
    }
}

#[tokio::test]
async fn a_stored_selector_that_is_too_large_to_compile_stalls_alone() {
    let mut world = Setup::quick().with_attributes().start_without_controller().await;
    hosts(&world, &["a"]).await;
    let matchers: Vec<_> = (0..100).map(|index| format!("a{index}=~\\pL{{50}}")).collect();
    let costly = policy("costly", json!({"k": "v"})).with("spec.selector.matchers", matchers);
    world.store_unchecked(std::slice::from_ref(&costly)).await;

    world.start_controller(&[]).await;

    assert_has(message(&world.api.until_unready(&costly, "InvalidSelector").await), "too large to compile");
    world.api.ready(policy("cheap", json!({"tier": "gold"}))).await;
    assert_eq!(world.fleet.stack().remote("a"), "tier=gold");
}
