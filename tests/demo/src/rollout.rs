//! A change that a plan lets through goes out in steps, to simulated collectors or to real ones.

use std::path::Path;

use fleet_harness::{
    World,
    alloy::{Alloy, remotecfg, until_applied},
    api::{condition, message},
    objects::{Vary, pipeline},
};
use serde_json::{Value, json};

use crate::story::{kubectl, show};

const GROUP: (&str, &str) = ("group", "demo");
const COLLECTORS: usize = 4;

/// It scrapes the collector itself, and sends nothing anywhere.
const CONTENTS: &str = r#"prometheus.exporter.self "alloy" { }

prometheus.scrape "alloy" {
  targets    = prometheus.exporter.self.alloy.targets
  forward_to = [prometheus.relabel.trim.receiver]
}

prometheus.relabel "trim" {
  forward_to = []
  RULE
}
"#;

const RULE: &str = r#"rule {
    action = "labeldrop"
    regex  = "instance"
  }"#;

fn version(rule: &str) -> Value {
    let object = pipeline("trimmed").with("spec.matchers", json!([format!("{}={}", GROUP.0, GROUP.1)]));
    object.with("spec.contents", CONTENTS.replace("RULE", rule))
}

/// With `alloy`, the collectors are real processes, which poll no more often than every 10 s.
pub(crate) async fn tell(world: &World, alloy: Option<&Path>) {
    let kind = if alloy.is_some() { "real Alloy" } else { "simulated" };
    println!("\n8. A good edit passes the plan's check, and goes out to {COLLECTORS} {kind} collectors.");
    let mut processes = Vec::new();
    for id in (0..COLLECTORS).map(|number| format!("demo-{number}")) {
        match alloy {
            Some(program) => processes.push(Alloy::start(
                program,
                &world.cluster.path(&id),
                &remotecfg(&world.fleet, &id, GROUP),
                &[],
            )),
            None => _ = world.fleet.stack().register(&id, &[GROUP]),
        }
        until_applied(&world.fleet, &id).await;
    }
    world.api.ready(version("")).await;

    let edited = version(RULE).with("spec.rollout.steps", json!([{"percent": 25, "approval": true}]));
    let planned = world.cli("plan --check -f -", &edited.to_string()).await;
    show("fleet-controller plan --check -f - < edited.yaml", &planned);
    planned.ok();
    kubectl(world, "apply --server-side --force-conflicts -f -", &edited.to_string()).await.ok();

    let waiting = follow(world, &edited, "AwaitingApproval").await;
    show("fleet-controller status default/trimmed", &world.cli("status default/trimmed", "").await);
    kubectl(world, message(&waiting).rsplit("kubectl ").next().unwrap_or_default(), "").await.ok();
    follow(world, &edited, "Synced").await;

    world.api.until(&edited, |found| condition(found, "Delivered")["status"] == "True").await;
    kubectl(world, "get pipeline trimmed", "").await.ok();
    let stored = world.fleet.stack().pipeline("trimmed").expect("Fleet has it").contents;
    assert!(stored.contains("labeldrop") && !stored.contains("fleet_rollout_"), "{stored}");
}

/// Prints what a rollout says, until `Ready` has this reason.
async fn follow(world: &World, object: &Value, reason: &str) -> Value {
    let mut said = String::new();
    loop {
        let is_news = |found: &Value| {
            found["status"]["observedGeneration"] == found["metadata"]["generation"] && message(found) != said
        };
        let found = world.api.until(object, is_news).await;
        said = message(&found).to_owned();
        println!("   {said}");
        assert_ne!(condition(&found, "Ready")["reason"], "RolledBack");
        if condition(&found, "Ready")["reason"] == reason {
            return found;
        }
    }
}
