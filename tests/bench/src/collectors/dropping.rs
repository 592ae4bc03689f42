//! A version that loads and drops everything, against the check in the manual's sample.

use std::{fs, path::Path};

use fleet_harness::{World, api::message, objects::Vary, prometheus::Prometheus, tools::workspace};
use fleet_shared::yaml::{self, Dialect};
use serde_json::{Value, json};

use super::{host::Host, script::roll_out};

pub(super) const NAME: &str = "dropping";

const DROP_ALL: &str = r#"
prometheus.relabel "none" {
  rule { action = "drop" }
  forward_to = [prometheus.remote_write.cloud.receiver]
}"#;

/// What has gone wrong, if anything.
pub(super) async fn run(world: &World, program: &Path) -> Vec<String> {
    let prometheus = Prometheus::start(&world.cluster, &json!({}));
    let sample = sample(&prometheus.url);
    let good = sample["spec"]["contents"].as_str().unwrap_or_default();
    let mut first = sample.clone();
    first["spec"].as_object_mut().expect("it has a spec").remove("rollout");
    world.api.ready(first).await;
    let mut hosts = Vec::new();
    for number in 0..4 {
        hosts.push(Host::start(world, program, NAME, number).await);
    }

    let dropping =
        good.replace("[prometheus.remote_write.cloud.receiver]", "[prometheus.relabel.none.receiver]") + DROP_ALL;
    let harmless = dropping.replace("action = \"drop\"", "action = \"keep\"");
    let mut faults = Vec::new();
    for (contents, expected) in [(dropping, "rolled back in step 1, because the check"), (harmless, "Fleet has")] {
        let found = roll_out(world, &sample.clone().with("spec.contents", contents), |_| {}).await;
        eprintln!("{NAME}: {}", message(&found));
        faults.extend((!message(&found).contains(expected)).then(|| message(&found).to_owned()));
    }
    faults
}

/// The sample, for these collectors and this Prometheus, with one step whose hold is just longer than the query's range.
fn sample(url: &str) -> Value {
    let text = fs::read_to_string(workspace().join("deploy/samples/valid/rollout.yaml")).expect("the sample exists");
    let text = text.replace("https://prometheus.example.com/api/prom/push", &format!("{url}/api/v1/write"));
    let mut sample = yaml::documents(&text, Dialect::Kubectl).expect("it is YAML")[0].to_json();
    let check = &mut sample["spec"]["rollout"]["checks"][0]["prometheus"];
    *check = json!({"url": url, "query": check["query"]});
    let sample = sample.with("metadata.namespace", "default").with("spec.matchers", json!([format!("group={NAME}")]));
    sample.with("spec.rollout.steps", json!([{"percent": 25, "hold": "130s"}]))
}
