//! Starting, stopping, credentials and the Lease.

use fleet_harness::{
    pod::Pod,
    process::{Signal, run},
    tools::binary,
};

use crate::prelude::*;

fn elected() -> Setup {
    Setup::quick().set(
        "leaderElection",
        json!({"enabled": true, "leaseDuration": "6s", "renewDeadline": "4s", "retryPeriod": "200ms"}),
    )
}

async fn holder(world: &World) -> Value {
    world
        .api
        .fetch(&format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/0fcf8538.grafana.com"))
        .await
        .unwrap()["spec"]["holderIdentity"]
        .take()
}

#[tokio::test]
async fn sigterm_during_a_hanging_call_exits_cleanly_and_releases_the_lease() {
    // Were the exit to wait for the call, it would outlast the test's patience.
    let mut world = elected().set("extraArgs", json!(["--fleet-api-timeout=1h"])).start().await;
    world.fleet.stack().faults.push(Fault::on("CreatePipeline", Effect::Hang));
    world.api.apply(pipeline("hanging")).await;
    until_eq(|| world.fleet.stack().count("CreatePipeline"), 1).await;
    let mut controller = world.controller.take().unwrap();

    controller.process.signal(Signal::TERM);

    assert_eq!(controller.process.exit().await.code(), Some(0));
    assert_eq!(holder(&world).await, "");
    assert!(controller.process.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "logs are JSON");
}

#[tokio::test]
async fn a_standby_takes_over_and_a_leader_that_was_paused_writes_nothing() {
    let mut world = elected().start().await;
    world.api.ready(pipeline("first")).await;
    let standby = Pod::start(&world.cluster, NAMESPACE, RELEASE, &[]).await.until_ready().await;
    world.settle("ListPipelines").await;
    assert_eq!(standby.metric("fleet_api_requests_total").await, 0.0);
    let mut old = world.controller.take().unwrap();

    old.process.signal(Signal::STOP);
    world.api.ready(pipeline("second")).await;
    old.process.signal(Signal::CONT);

    assert_eq!(old.process.exit().await.code(), Some(1));
    assert_eq!(standby.metric("fleet_controller_leader").await, 1.0);
    assert_eq!(world.fleet.stack().writes(), 2);
}

#[tokio::test]
async fn a_leader_stops_when_the_api_server_hangs() {
    let mut world = elected().start().await;
    world.api.ready(pipeline("first")).await;
    let mut controller = world.controller.take().unwrap();

    world.cluster.server.signal(Signal::STOP);

    assert_eq!(controller.process.exit().await.code(), Some(1));
    assert_has(&controller.process.log(), "could not renew the Lease");
}

#[tokio::test]
async fn credentials_and_a_private_ca_come_from_secrets_and_rotate_without_a_restart() {
    let mut world = Setup::quick().prepare().await;
    let url = world.cluster.authority.serve(world.fleet.routes());
    let credentials = |password| {
        let data = json!({"url": format!("{url}/pipeline.v1.PipelineService/"), "username": "12345\n", "password": password, "ca.crt": world.cluster.authority.pem()});
        secret("fleet", data).with("metadata.namespace", NAMESPACE)
    };
    let (wrong, right) = (credentials("revoked-token"), credentials("simulated-token\r\n"));
    world.api.apply(wrong).await;
    world.values["fleetManagement"] =
        json!({"existingSecret": {"name": "fleet"}, "existingSecretKeys": {"baseUrl": "url"}, "apiBurst": 1});
    world.install("").await.ok();
    world.start_webhook(&[]).await;
    world.start_controller(&[]).await;
    let object = world.api.apply(pipeline("logs")).await;
    assert_has(message(&world.api.until_unready(&object, "SyncFailed").await), "invalid peer certificate");

    world.values["fleetManagement"]["caSecret"] = "fleet".into();
    world.install("").await.ok();
    world.start_controller(&[]).await;
    world.api.until(&object, |found| message(found).contains("invalid token; check the username")).await;

    world.api.apply(right).await;
    world.controller().refresh_volumes(&world.cluster).await;
    world.api.until_ready(&object).await;
    let log = world.controller().process.log();
    assert!(!log.contains("revoked-token") && !log.contains("simulated-token"));
}

#[tokio::test]
async fn fleet_is_reached_through_the_proxy_that_the_variables_name() {
    let mut world = Setup::quick().prepare().await;
    // Nothing listens at the base URL. The simulator takes the proxy's form of request too.
    world.values["fleetManagement"]["baseUrl"] =
        format!("http://127.0.0.1:{}", fleet_harness::process::free_port()).into();
    world.values["extraEnv"] = json!([{"name": "HTTP_PROXY", "value": world.fleet.url()}]);
    world.install("").await.ok();
    world.start_webhook(&[]).await;
    world.start_controller(&[]).await;

    world.api.ready(pipeline("logs")).await;

    assert_eq!(world.fleet.stack().pipeline_names(), ["logs"]);
}

#[tokio::test]
async fn a_start_that_cannot_work_names_the_cause() {
    for (program, url, arguments, cause) in [
        ("fleet-controller", "", "--zap-log-level=1", "set FLEET_MANAGEMENT_BASE_URL"),
        ("fleet-controller", "http://fleet.invalid", "--leader-elect", "https, or http on loopback"),
        ("fleet-controller", "https://localhost", "--fleet-ca-file=/dev/null", "holds no PEM certificate"),
        ("fleet-controller", "https://localhost", "--enable-pipeline-controller=false", "every controller is off"),
        (
            "fleet-controller",
            "https://localhost",
            "--enable-collector-discovery-controller",
            "needs --enable-collector-controller",
        ),
        ("fleet-webhook", "", "--webhook-cert-path=/dev/null", "cannot read /dev/null/tls.crt"),
    ] {
        let mut command = std::process::Command::new(binary(program));
        command.env_clear().arg(arguments).env("FLEET_MANAGEMENT_BASE_URL", url);
        command.env("FLEET_MANAGEMENT_USERNAME", "1").env("FLEET_MANAGEMENT_PASSWORD", "token");

        let ran = run(command, "").await;

        assert_eq!(ran.code, 1, "{ran:?}");
        assert_has(&ran.stderr, cause);
    }
}
