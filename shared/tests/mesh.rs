//! What a Mesh's collectors are started with.

use fleet_shared::mesh::{Layout, alloy, pod::Parts};
use serde_json::{Value, json};

fn mesh(mut spec: Value) -> Layout {
    spec["installNamespace"] = "telemetry".into();
    spec["credentialsSecret"] = "collectors".into();
    Layout { name: "main".into(), created: Default::default(), spec: serde_json::from_value(spec).expect("a spec") }
}

fn container(mesh: &Layout, is_enrolled: bool) -> Value {
    Parts::new(mesh, String::new(), json!({}), is_enrolled).alloy
}

#[test]
fn a_sidecar_starts_alloy_only_once_it_has_its_certificate() {
    let sidecar = container(&mesh(json!({"mtls": {"enabled": true}})), false);
    let folder = tempfile::tempdir().unwrap();
    let script = sidecar["command"][2].as_str().unwrap().replace("/run/fleet/certificates", ".");
    // The helper's part is played by the script's own pause.
    let script = script.replace("sleep 1", "echo pem | tee bundle.pem").replace("/bin/alloy", "echo started");

    let ran =
        std::process::Command::new("sh").current_dir(&folder).args(["-c", &script, "alloy", "run", "a b"]).output();

    assert_eq!(
        str::from_utf8(&ran.unwrap().stdout).unwrap(),
        "waiting for a certificate from SPIRE\npem\nstarted run a b\n"
    );
    assert!(container(&mesh(json!({})), false)["command"].is_null());
}

#[test]
fn the_url_loses_a_services_name() {
    let enrolment = alloy::enrolment(&mesh(json!({})), "c", "agent", "NODE_NAME");
    assert!(enrolment.contains(
        r#"sys.env("FLEET_URL")), "/"), "/pipeline.v1.PipelineService"), "/collector.v1.CollectorService")"#
    ));
}

#[test]
fn large_requests_are_taken_and_split() {
    let mesh = mesh(json!({}));
    for config in [alloy::gateway(&mesh), alloy::forwarder(&mesh)] {
        assert!(config.contains("max_size = 3145728") && config.contains("max_recv_msg_size = \"20MiB\""), "{config}");
    }
}

#[test]
fn the_stability_level_and_community_components_reach_the_collectors_that_run_pipelines() {
    let flags = |spec, is_enrolled| container(&mesh(spec), is_enrolled)["args"].as_array().unwrap()[5..].to_vec();
    let daring = || json!({"stabilityLevel": "public-preview", "communityComponents": true});

    assert_eq!(flags(daring(), true), ["--stability.level=public-preview", "--feature.community-components.enabled"]);
    assert_eq!([flags(daring(), false), flags(json!({}), true)].concat(), [""; 0]);
}
