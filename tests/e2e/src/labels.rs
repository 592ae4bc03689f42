//! The label guard, with the real EndpointSlice controller and a stand-in for a label-copying operator.

use crate::prelude::*;

fn valkey(name: &str, hash: &str) -> Value {
    let labels = json!({"team": "cache", "kubenix/hash": hash});
    json!({"apiVersion": "hyperspike.io/v1", "kind": "Valkey", "metadata": {"name": name, "namespace": "default", "labels": labels}})
}

/// Does what the operator does: it makes the pod once, and rewrites the Service's selector every time.
/// Gives the number of endpoints once the EndpointSlice has followed.
async fn operate(world: &World, name: &str) -> usize {
    let labels = world.api.get(&valkey(name, "")).await.unwrap()["metadata"]["labels"].take().with("instance", name);
    let spec = json!({"nodeName": "node", "containers": [{"name": "valkey", "image": "valkey"}]});
    let pod = core("Pod", "default", name).with("metadata.labels", labels.clone()).with("spec", spec);
    if world.api.create(&pod).await.is_ok() {
        let ready = [json!({"type": "Ready", "status": "True"})];
        world
            .api
            .set_status(&pod, json!({"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}], "conditions": ready}))
            .await;
    }
    // The slice copies the Service's labels, so this one tells when it has caught up.
    let turn = fastrand::u32(..).to_string();
    let service = core("Service", "default", name).with("spec", json!({"selector": labels, "ports": [{"port": 6379}]}));
    world.api.apply(service.with("metadata.labels.turn", turn.as_str())).await;
    let path = format!("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=turn={turn}");
    until("the EndpointSlice", async || {
        let slice = world.api.fetch(&path).await.unwrap()["items"].get(0)?.clone();
        Some(slice["endpoints"].as_array().map_or(0, Vec::len))
    })
    .await
}

async fn until_endpoints(world: &World, name: &str, count: usize) {
    until("the endpoints", async || (operate(world, name).await == count).then_some(())).await;
}

async fn guard(world: &mut World, values: Value) {
    world.values["labelGuard"] = values.with("enabled", true);
    world.install("").await.ok();
    world.start_webhook(&[]).await;
}

#[tokio::test]
async fn a_changing_label_empties_a_service_unless_the_guard_is_on() {
    let mut world = Setup::quick().start_without_controller().await;
    world.cluster.start_controllers("endpointslice");
    world.define("hyperspike.io", &["Valkey"]).await;
    world.api.create_all([core("Node", "", "node"), core("ServiceAccount", "default", "default")]).await;

    world.api.apply(valkey("unguarded", "1")).await;
    until_endpoints(&world, "unguarded", 1).await;
    world.api.apply(valkey("unguarded", "2")).await;
    until_endpoints(&world, "unguarded", 0).await;

    guard(&mut world, json!({})).await;
    let warning =
        until("a warning", async || world.api.dry_run(&valkey("new", "1")).await.unwrap().warnings.pop()).await;
    assert_has(&warning, "kubenix/hash changes whenever any object of the kubenix project does");
    assert_has(&warning, "its Services lose every endpoint. Leave it off this object");

    guard(&mut world, json!({"action": "deny"})).await;
    let refusal = until("a refusal", async || world.api.dry_run(&valkey("new", "1")).await.err()).await;
    assert_has(&refusal, "[volatile-label]");
    assert_refused(
        world.api.try_apply(&valkey("unguarded", "3")).await,
        &["kubenix/hash has changed", "Keep the value \"2\""],
    );
    let finalized =
        world.api.try_patch(&valkey("unguarded", ""), json!({"metadata": {"finalizers": ["a.example/b"]}})).await;
    assert_has(&finalized.unwrap().warnings[0], "Keep this value");

    guard(&mut world, json!({"action": "deny", "strip": ["hyperspike.io/Valkey"]})).await;
    until_ok("stripping", async || world.api.try_apply(&valkey("stripped", "1")).await).await;
    until_endpoints(&world, "stripped", 1).await;
    let edit = valkey("stripped", "2").with("metadata.labels.owner", "me").with("spec.replicas", 3);
    let edited = world.api.try_apply(&edit).await.unwrap();
    assert_eq!(
        json!([edited.object["metadata"]["labels"], edited.object["spec"]]),
        json!([{"team": "cache"}, {"replicas": 3}])
    );
    assert_has(&edited.warnings[0], "the change to the label owner is not applied");
    assert_eq!(operate(&world, "stripped").await, 1);

    world.webhook = None;
    world.api.create(&valkey("while-down", "1")).await.expect("the guard fails open");
}
