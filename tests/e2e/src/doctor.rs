//! `fleet-controller doctor`.

use fleet_harness::{pod::account_token, process::run, simulator::Answers};

use crate::prelude::*;

#[tokio::test]
async fn a_sound_installation_passes_and_each_fault_is_named_with_its_remedy() {
    let mut world = Setup::quick().with_attributes().start_without_controller().await;
    let (token, doctor) = (
        account_token(&world.cluster, NAMESPACE, RELEASE).await,
        format!("doctor --namespace {NAMESPACE} {ATTRIBUTES}"),
    );
    let report = world.cli_as(&token, &doctor, "").await.ok();
    let checks: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("ok    ")?.split(':').next()).collect();
    assert_eq!(
        checks,
        ["CRDs", "webhook", "RBAC", "credentials", "URL", "read scope", "version 2", "write scope"],
        "{report}"
    );
    assert_eq!(world.fleet.stack().pipeline_names(), [""; 0]);
    let on_its_behalf = world.cli(&format!("doctor --service-account {NAMESPACE}/{RELEASE}"), "").await.ok();
    assert_has(&on_its_behalf, &format!("ok    RBAC: {NAMESPACE}/{RELEASE} may do"));

    let fails = async |world: &World, arguments: &str, variable: Option<(&str, &str)>, parts: &[&str]| {
        let mut command = world.command_of("admin", &format!("{doctor} {arguments}"));
        command.envs(variable);
        let ran = run(command, "").await;
        assert_eq!(ran.code, 1, "{ran:?}");
        parts.iter().for_each(|part| assert_has(&ran.stdout, part));
    };
    let account = format!("--service-account {NAMESPACE}/{RELEASE} --enable-mesh-controller");
    fails(&world, &account, None, &["FAIL  RBAC", "may not list meshes"]).await;
    fails(&world, "", Some(("FLEET_MANAGEMENT_USERNAME", "")), &["FAIL  credentials", "FLEET_MANAGEMENT_USERNAME"])
        .await;
    fails(
        &world,
        "",
        Some(("FLEET_MANAGEMENT_PASSWORD", "wrong")),
        &["ok    URL", "FAIL  read scope", "fleet-management:read"],
    )
    .await;
    let elsewhere = format!("{}/nothing/here", world.fleet.url());
    fails(&world, "", Some(("FLEET_MANAGEMENT_BASE_URL", &elsewhere)), &["FAIL  URL", "HTTP 404"]).await;
    world.fleet.stack().settings.read_only = true;
    world.webhook = None;
    fails(
        &world,
        "",
        None,
        &["FAIL  write scope", "fleet-management:write", "FAIL  webhook", "failed calling webhook"],
    )
    .await;
    world.cluster.kubectl("delete crd collectors.fleetmanagement.grafana.com", "").await.ok();
    fails(&world, "", None, &["FAIL  CRDs: collectors are not served"]).await;
}

#[tokio::test]
async fn the_probes_tell_both_answers_apart_and_leave_nothing_behind() {
    let world = Setup::quick().start_without_controller().await;
    let assert_clean = || {
        let stack = world.fleet.stack();
        assert_eq!((stack.pipelines.len(), stack.collectors.len()), (0, 0));
    };
    for (answers, parts) in [
        (Answers::default(), ["at once", "rename by update: does not work", "exists: refused", "unknown ID: refused"]),
        (Answers::OTHER, ["a list lags", "rename by update: works", "exists: does nothing", "unknown ID: works"]),
    ] {
        world.fleet.stack().settings.answers = answers;
        let report = world.cli("doctor --probe-writes --fleet-api-rps=50", "").await.ok();
        parts.iter().for_each(|part| assert_has(&report, part));
        assert_clean();
    }

    world.fleet.stack().faults.push(Fault::on("CreateCollector", Effect::FailAfterApplying));
    let broken = world.cli("doctor --probe-writes --fleet-api-rps=50", "").await;
    assert_has(&broken.stdout, "FAIL  probes: Fleet answered unavailable");
    assert_clean();
}
