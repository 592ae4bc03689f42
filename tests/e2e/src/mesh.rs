//! Meshes, with Kubernetes' own workload controllers and garbage collector. The test marks pods ready.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_harness::{pod::Pod, process::run, tools::binary};

use crate::prelude::*;

const HOME: &str = "telemetry";
const OURS: &str = "fleetmanagement.grafana.com";

fn mesh() -> Value {
    object(
        "Mesh",
        "main",
        json!({"installNamespace": HOME, "watchNamespaces": ["shop"], "credentialsSecret": "collectors"}),
    )
}

fn apps(kind: &str, namespace: &str, name: &str) -> Value {
    core(kind, namespace, name).with("apiVersion", "apps/v1")
}

fn credentials(user: &str, password: &str) -> Value {
    let data = json!({"base-url": "https://fleet.example.com", "username": user, "password": password});
    secret("collectors", data).with("metadata.namespace", HOME)
}

/// A workload in `shop` that asks for a Pipeline.
fn workload(kind: &str, name: &str, port: &str) -> Value {
    let labels = json!({"app": "shop"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    apps(kind, "shop", name).annotated("metrics-port", port).with("spec", spec)
}

fn labelled_pod(name: &str) -> Value {
    let context = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let pod = core("Pod", "shop", name).with("metadata.labels", json!({format!("{OURS}/inject"): "true"}));
    pod.with("spec.containers", json!([{"name": "app", "image": "app", "securityContext": context}]))
}

fn setup() -> Setup {
    Setup::quick().set("controllers.mesh.enabled", true)
}

/// A cluster with one node, the namespaces and the collectors' Secret.
async fn start(setup: Setup) -> World {
    let mut world = setup.start().await;
    world.cluster.start_controllers("deployment,replicaset,statefulset,daemonset,serviceaccount,garbagecollector");
    let node = core("Node", "", "node").with("metadata.labels", json!({"kubernetes.io/os": "linux"}));
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let shop = core("Namespace", "", "shop").with("metadata.labels", restricted);
    world.api.create_all([node.clone(), core("Namespace", "", HOME), shop]).await;
    world.api.edit(&node, json!({"taints": null})).await;
    world.api.apply(credentials("1", "first")).await;
    world.api.until(&core("ServiceAccount", "shop", "default"), |_| true).await;
    world
}

/// Marks the pods of a component, or of all, ready, until the Mesh's message has `next`.
async fn run_pods(world: &World, component: &str, next: &str) {
    until_ok(next, async || {
        for pod in world.api.list(&core("Pod", HOME, "")).await {
            let is_meant = pod["metadata"]["labels"]["app.kubernetes.io/component"] == component || component == "all";
            if is_meant && condition(&pod, "Ready").is_null() {
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
                let named = core("Pod", HOME, pod["metadata"]["name"].as_str().unwrap());
                // A rollout may have replaced the pod since the list.
                drop(world.api.try_set_status(&named, json!({"phase": "Running", "conditions": [ready]})).await);
            }
        }
        let found = world.api.get(&mesh()).await?;
        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        if is_current && message(&found).contains(next) { Ok(()) } else { Err(found["status"].to_string()) }
    })
    .await;
}

const INSTALLED: &str = "the gateway and the agents are ready";

async fn workloads(world: &World) -> String {
    let listed =
        world.cluster.kubectl(&format!("get statefulsets,deployments,daemonsets -o name -n {HOME}"), "").await.ok();
    listed.lines().filter_map(|line| line.split_once("/main-")).map(|(_, name)| name).collect::<Vec<_>>().join(" ")
}

/// Runs `lint` on Alloy contents, and requires that it has nothing to say.
async fn assert_lints(world: &World, contents: &str) {
    // Only a local file may enrol, so that one rule is off.
    let mut lint = world.cluster.command(binary("fleet-webhook"));
    lint.args(["lint", "-"]).args(contents.starts_with("remotecfg").then_some("--rule=alloy-module=off"));
    assert_has(
        &run(lint, &pipeline("a").with("spec.contents", contents).to_string()).await.ok(),
        "0 errors, 0 warnings",
    );
}

#[tokio::test]
async fn a_mesh_installs_in_stages_is_repaired_rests_and_goes() {
    let mut world = start(setup()).await;
    let resources = json!({"requests": {"cpu": "0.5", "memory": "1024Mi"}});
    world.api.apply(mesh().with("spec.mtls.enabled", true).with("spec.gateway.resources", resources)).await;
    world.api.apply(workload("Deployment", "cart", "8080")).await;

    for (ready, next, installed) in [
        ("", "StatefulSet telemetry/main-spire-server: 0 of 1", "spire-server"),
        ("spire-server", "DaemonSet telemetry/main-spire-agent: 0 of 1", "spire-server spire-agent"),
        ("spire-agent", "Deployment telemetry/main-gateway: 0 of 2", "spire-server gateway spire-agent"),
        ("gateway", "DaemonSet telemetry/main-agent: 0 of 1", "spire-server gateway agent spire-agent"),
    ] {
        run_pods(&world, ready, next).await;
        assert_eq!(workloads(&world).await, installed);
    }
    assert_eq!(world.fleet.stack().pipeline_names(), [""; 0], "a Pipeline waits for the mesh");
    run_pods(&world, "agent", INSTALLED).await;
    let shops = pipeline("").with("metadata.namespace", "shop");
    world.api.until_all_ready(&shops, 1).await;

    let (gateway, config) = (apps("Deployment", HOME, "main-gateway"), core("ConfigMap", HOME, "main-gateway"));
    let text = world.api.get(&config).await.unwrap()["data"]["config.alloy"].take();
    assert_has(text.as_str().unwrap(), "client_ca_file");
    world.api.try_patch(&config, json!({"data": {"config.alloy": "// emptied"}})).await.unwrap();
    world.api.until(&config, |found| found["data"]["config.alloy"] == text).await;
    let service = core("Service", HOME, "main-gateway");
    world.api.edit(&service, json!({"selector": {"kubenix/hash": "1"}})).await;
    world.api.until(&service, |found| found["spec"]["selector"]["kubenix/hash"].is_null()).await;
    world.api.try_delete(&service).await.unwrap();
    world.api.until(&service, |_| true).await;

    let writes =
        |world: &World| world.cluster.operator_writes().into_iter().filter(|write| !write.contains("events")).count();
    world.settle("ListPipelines").await;
    let before = writes(&world);
    world.start_controller(&[]).await;
    world.controller().until_metric("controller_runtime_reconcile_time_seconds_count{controller=\"mesh\"}", 1.0).await;
    world.settle("ListPipelines").await;
    assert_eq!(writes(&world), before, "{:#?}", world.cluster.operator_writes());

    let old = world.api.get(&gateway).await.unwrap()["spec"].take();
    let labelled = json!({"metadata": {"labels": {"kubenix/hash": "1"}}, "spec": {"attributes": {"env": "prod"}}});
    world.api.try_patch(&mesh(), labelled).await.unwrap();
    let new = world.api.until(&gateway, |found| found["spec"] != old).await["spec"].take();
    assert_eq!(new.with("template.metadata.annotations", old["template"]["metadata"]["annotations"].clone()), old);

    world.api.delete(&mesh()).await;
    until_eq(|| world.fleet.stack().pipeline_names(), [""; 0]).await;
    let left = format!(
        "get deploy,ds,sts,svc,cm,secret,sa,pdb,csidriver,clusterrole,clusterrolebinding -A -o name -l {OURS}/mesh"
    );
    until("the garbage collector", async || world.cluster.kubectl(&left, "").await.ok().is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_labelled_pod_gets_a_sidecar_before_the_mesh_is_ready() {
    let mut world = start(setup()).await;
    world.controller = None;
    let alone = until_ok("injection", async || {
        world.api.dry_run(&labelled_pod("a")).await?.warnings.pop().ok_or(String::new())
    })
    .await;
    assert_has(&alone, "no Mesh watches this namespace");
    world
        .api
        .apply(mesh().with("spec.mtls.enabled", true).with("spec.imagePullSecrets", json!([{"name": "registry"}])))
        .await;

    let injected = until("a sidecar", async || {
        Some(world.api.dry_run(&labelled_pod("a")).await.unwrap().object)
            .filter(|pod| pod["spec"]["initContainers"].is_array())
    })
    .await;
    let (spec, sidecars) = (&injected["spec"], injected["spec"]["initContainers"].as_array().unwrap());
    let names: Vec<_> = sidecars.iter().map(|sidecar| json!([sidecar["name"], sidecar["restartPolicy"]])).collect();
    assert_eq!(json!(names), json!([["fleet-spiffe-helper", "Always"], ["fleet-alloy", "Always"]]));
    assert_eq!(
        spec["containers"][0]["env"][0],
        json!({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://127.0.0.1:4318"})
    );
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "registry"}]));
    assert!(!injected.to_string().contains("Probe") && !injected.to_string().contains("remotecfg"), "{injected}");
    let config = injected["metadata"]["annotations"][format!("{OURS}/config.alloy")].as_str().unwrap();
    assert_has(config, "main-gateway.telemetry.svc:4317");
    assert_lints(&world, config).await;

    let again = world.api.dry_run(&injected).await.unwrap();
    assert_eq!((&again.object["spec"], again.warnings), (spec, Vec::new()));
    let mut busy = labelled_pod("b");
    busy["spec"]["containers"][0]["ports"] = json!([{"containerPort": 4317}]);
    assert_has(&world.api.dry_run(&busy).await.unwrap().warnings[0], "the pod uses port 4317");
    let unlabelled = world.api.dry_run(&labelled_pod("c").with("metadata.labels", json!({}))).await.unwrap();
    assert!(unlabelled.object["spec"]["initContainers"].is_null());

    let rival = mesh().with("metadata.name", "other").with("spec.installNamespace", "elsewhere");
    assert_refused(world.api.create(&rival).await, &["the Mesh main uses shop too", "[mesh-overlap]"]);
    world.api.dry_run(&rival.with("spec.watchNamespaces", json!(["shop-2"]))).await.unwrap();
    world.webhook = None;
    world.api.create(&labelled_pod("d")).await.expect("injection fails open");
}

#[tokio::test]
async fn pipelines_follow_their_workloads_also_across_a_change_of_leader() {
    let lease = json!({"enabled": true, "leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"});
    let mut world = start(setup().set("leaderElection", lease)).await;
    world.api.apply(mesh()).await;
    run_pods(&world, "all", INSTALLED).await;
    let cart = world.api.apply(workload("Deployment", "cart", "8080")).await;
    let stored = |stem: &str| {
        let stack = world.fleet.stack();
        stack.pipeline_names().iter().find(|name| name.starts_with(stem)).and_then(|name| stack.pipeline(name))
    };
    let first = until("the Pipeline", async || stored("mesh_cart_metrics")).await;
    assert_eq!(first.matchers, ["mesh=\"main\"", "mesh_cluster=\"test\"", "mesh_role=\"agent\""]);
    for part in ["[\"shop\"]", "\"app=shop\"", "\"ReplicaSet;cart-[a-z0-9]+\"", "\"${1}:8080\""] {
        assert_has(&first.contents, part);
    }

    world.api.annotate(&cart, "metrics-port", "80\" }").await;
    let skipped = world.api.until(&mesh(), |found| found["status"]["skippedWorkloads"].is_array()).await;
    assert_has(
        skipped["status"]["skippedWorkloads"][0].as_str().unwrap(),
        "Deployment shop/cart: metrics-port must be",
    );
    assert_eq!(stored("mesh_cart_metrics").unwrap().contents, first.contents);

    world.controller = None;
    world.api.annotate(&cart, "metrics-port", Value::Null).await;
    let database = world.api.apply(workload("StatefulSet", "db", "metrics")).await;
    world.api.delete(&core("Service", HOME, "main-gateway")).await;
    let _successor = Pod::start(&world.cluster, NAMESPACE, RELEASE, &[]).await;
    until("the new leader", async || stored("mesh_db_metrics").filter(|_| stored("mesh_cart").is_none())).await;
    world.api.get(&core("Service", HOME, "main-gateway")).await.unwrap();

    world.api.delete(&database).await;
    until_eq(|| world.fleet.stack().pipeline_names(), [""; 0]).await;
}

#[tokio::test]
async fn what_is_missing_or_foreign_is_named_and_secrets_stay_fresh() {
    let login = json!({"server": "registry.example.com", "username": "me", "password": "first"});
    let mut world = start(setup().set("registryCredentials", login)).await;
    let (registry, gateway) = (format!("{RELEASE}-registry"), apps("Deployment", HOME, "main-gateway"));
    let until_said = async |world: &World, reason: &str, part: &str| {
        let found = world.api.until(&mesh(), |found| message(found).contains(part)).await;
        assert_eq!(condition(&found, "Ready")["reason"], reason);
    };
    let foreign = world.api.apply(core("ConfigMap", HOME, "main-gateway").with("data.mine", "kept")).await;
    world.api.apply(mesh().with("spec.installNamespace", "later")).await;
    until_said(&world, "NamespaceMissing", "the namespace later").await;
    world.api.apply(core("Namespace", "", "later")).await;
    until_said(&world, "SecretMissing", "the Secret later/collectors").await;
    world.api.apply(mesh().with("spec.installNamespace", NAMESPACE)).await;
    until_said(&world, "InvalidConfig", "the controller's namespace").await;
    let pulling = |name: &str| mesh().with("spec.imagePullSecrets", json!([{"name": name}]));
    world.api.apply(pulling(&format!("{RELEASE}-credentials"))).await;
    until_said(&world, "SecretMissing", "a registry Secret named").await;

    world.api.apply(pulling(&registry)).await;
    until_said(&world, "Conflict", "ConfigMap telemetry/main-gateway exists and is not this Mesh's").await;
    assert_eq!(world.api.get(&foreign).await.unwrap()["data"], json!({"mine": "kept"}));
    assert_eq!(workloads(&world).await, "");
    world.api.try_delete(&foreign).await.unwrap();
    run_pods(&world, "all", INSTALLED).await;

    world.values["registryCredentials"]["password"] = "second".into();
    world.install("--force-conflicts").await.ok();
    for namespace in [HOME, "shop"] {
        let decoded =
            |secret: &Value| BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].as_str().unwrap()).unwrap();
        world
            .api
            .until(&core("Secret", namespace, &registry), |copy| {
                String::from_utf8_lossy(&decoded(copy)).contains("second")
            })
            .await;
    }
    // The token is a mounted file, so only a new user name rolls the pods.
    let pod = world.api.get(&gateway).await.unwrap()["spec"]["template"]["spec"].take();
    assert_has(&pod["volumes"].to_string(), "\"secretName\":\"collectors\"");
    world.api.apply(credentials("1", "second")).await;
    world.api.edit(&mesh(), json!({"watchNamespaces": []})).await;
    world.api.until_gone(&core("Secret", "shop", &registry)).await;
    assert_eq!(world.api.get(&gateway).await.unwrap()["metadata"]["generation"], 1);
    world.api.apply(credentials("2", "second")).await;
    world.api.until(&gateway, |found| found["metadata"]["generation"] == 2).await;
}

#[tokio::test]
async fn spire_goes_only_when_no_pod_uses_it_and_the_clusters_own_can_be_used() {
    let world = start(setup().set("openShift", true)).await;
    world.api.apply(mesh().with("spec.mtls.enabled", true).with("spec.platform", "OpenShift")).await;
    run_pods(&world, "all", INSTALLED).await;
    let gateway = world.api.get(&apps("Deployment", HOME, "main-gateway")).await.unwrap();
    assert!(!gateway["spec"].to_string().contains("runAsUser"));
    let holder = world.api.create(&labelled_pod("holder")).await.unwrap().object;

    world.api.edit(&mesh(), json!({"mtls": null})).await;
    run_pods(&world, "all", "restart shop/holder").await;
    assert_has(&workloads(&world).await, "spire-agent");
    world.api.delete(&holder).await;
    run_pods(&world, "all", INSTALLED).await;
    assert_eq!(workloads(&world).await, "gateway agent");

    world.api.edit(&mesh(), json!({"mtls": {"enabled": true, "existingSpire": {"className": "corporate"}}})).await;
    world.api.until_unready(&mesh(), "SpireMissing").await;
    world.define_as("spire.spiffe.io/v1alpha1", "Cluster", &["ClusterSPIFFEID"]).await;
    run_pods(&world, "all", INSTALLED).await;
    let identity =
        world.api.fetch("/apis/spire.spiffe.io/v1alpha1/clusterspiffeids/fleet-mesh-main-gateway").await.unwrap();
    let spec = &identity["spec"];
    assert_eq!(
        json!([spec["className"], spec["dnsNameTemplates"]]),
        json!(["corporate", ["main-gateway.telemetry.svc"]])
    );
    assert_has(&world.api.get(&gateway).await.unwrap()["spec"].to_string(), "\"driver\":\"csi.spiffe.io\"");
    assert_eq!(workloads(&world).await, "gateway agent");
}

#[tokio::test]
async fn hostile_names_and_annotations_stay_text_in_what_is_generated() {
    let (world, mut random) = (start(setup()).await, fastrand::Rng::with_seed(8));
    let pieces = [
        "\"",
        "\\",
        "\n",
        "\r",
        "`",
        "${1}",
        "}",
        "// ",
        "/*",
        "\u{feff}",
        "é",
        "\u{1f600}",
        "\" }\nlocal.file \"x\" {",
        "a",
    ];
    let mut hostile = || (0..4).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let attributes: Value = (0..20).map(|index| (format!("{index}{}", hostile()), hostile())).collect();
    world.api.apply(mesh().with("spec.attributes", attributes.clone()).with("spec.mtls.enabled", true)).await;
    let names = ["a.b", "a-b", "1", &"a.".repeat(126), &"b".repeat(252)].map(|name| format!("{name}x"));
    let paths = names.clone().map(|_| format!("/{}{}", hostile(), hostile()));
    for (index, (name, path)) in names.iter().zip(&paths).enumerate() {
        world.api.apply(workload("Deployment", name, ["http", "9"][index % 2]).annotated("metrics-path", path)).await;
    }
    run_pods(&world, "all", INSTALLED).await;
    let shops = pipeline("").with("metadata.namespace", "shop");
    world.api.until_all_ready(&shops, names.len()).await;

    // Our own parser reads each value back, through a rule that holds only if it is the same text.
    let reads_back = async |contents: &Value, expression: String| {
        assert_lints(&world, contents.as_str().unwrap()).await;
        let inputs = [rule("same", &expression), pipeline("a").with("spec.contents", contents.clone())];
        let mut lint = world.cluster.command(binary("fleet-webhook"));
        lint.args(["lint", "--rule=alloy-module=off", "-"]);
        run(lint, &json!({"apiVersion": "v1", "kind": "List", "items": inputs}).to_string()).await.ok();
    };
    for made in world.api.list(&shops).await {
        let path =
            &paths[names.iter().position(|name| made["metadata"]["ownerReferences"][0]["name"] == *name).unwrap()];
        let same = format!("size(blocks) == 6 && blocks[2].attributes.metrics_path == {}", json!(path));
        reads_back(&made["spec"]["contents"], same).await;
        let counters = "blocks[4].blocks[0].attributes.statements[0].startsWith('convert_gauge_to_sum')";
        reads_back(&made["spec"]["contents"], format!("{counters} && blocks[5].blocks[1].name == 'sending_queue'"))
            .await;
    }
    for role in ["gateway", "agent"] {
        let config = world.api.get(&core("ConfigMap", HOME, &format!("main-{role}"))).await.unwrap();
        let all = attributes.clone().with("mesh", "main").with("mesh_cluster", "test").with("mesh_role", role);
        reads_back(
            &config["data"]["config.alloy"],
            format!("size(blocks) == 3 && blocks[0].attributes.attributes == {all}"),
        )
        .await;
    }
}
