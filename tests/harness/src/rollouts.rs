//! What tests, the demo and the benchmark of rollouts have in common.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    World,
    objects::{CONTENTS, Vary, pipeline},
    wait::until,
};

/// Simulated collectors cannot load a version with this name.
pub const BROKEN: &str = "broken";
/// They never poll again once they are served a version with this name.
pub const FATAL: &str = "fatal";

fn tag(version: &str) -> String {
    format!("https://{version}.example.com")
}

/// Valid contents that differ from those of any other version.
pub fn contents(version: &str) -> String {
    CONTENTS.replace("https://prometheus.example.com", &tag(version))
}

/// The Pipeline `metrics` at a version, with these steps.
pub fn rolled_out(version: &str, steps: Value) -> Value {
    pipeline("metrics").with("spec.contents", contents(version)).with("spec.rollout.steps", steps)
}

impl World {
    /// Has every collector poll once in each `period`, and waits until all have reported.
    pub async fn run_collectors(&mut self, period: Duration) {
        self.fleet.stack().settings.fails_on = Some(tag(BROKEN));
        self.fleet.stack().settings.hangs_on = Some(tag(FATAL));
        self.fleet.poll_every(period);
        until("every collector's report", async || {
            let stack = self.fleet.stack();
            let reported = stack.agents.values().filter(|agent| agent.report.is_some()).count();
            (reported == stack.collectors.len()).then_some(())
        })
        .await;
    }

    /// Gives the Pipeline `metrics` its first version, `first`, with no rollout.
    pub async fn start_with_stable_version(&self) -> Value {
        self.api.ready(pipeline("metrics").with("spec.contents", contents("first"))).await
    }

    /// The collectors that Fleet would now give this version.
    pub fn getting(&self, version: &str) -> Vec<String> {
        self.fleet.stack().getting(&tag(version))
    }

    /// Asserts that every collector gets exactly one of two versions.
    #[track_caller]
    pub fn assert_one_version_each(&self, versions: [&str; 2]) {
        let stack = self.fleet.stack();
        let mut served = versions.map(|version| stack.getting(&tag(version))).concat();
        served.sort();
        assert_eq!(served, stack.collectors.keys().cloned().collect::<Vec<_>>());
    }

    /// Asserts that all get this version, and that Fleet has nothing of a rollout.
    #[track_caller]
    pub fn assert_at_rest_on(&self, version: &str) {
        let stack = self.fleet.stack();
        assert_eq!(stack.getting(&tag(version)).len(), stack.collectors.len());
        let names = stack.pipeline_names();
        assert!(!names.iter().any(|name| name.contains("_canary_") || name.contains("_trial_")), "{names:?}");
        let own = stack.pipeline("metrics").map(|pipeline| (pipeline.matchers, pipeline.contents));
        assert!(!json!(own).to_string().contains("fleet_rollout_"), "{own:?}");
        let mut keys = stack.collectors.values().flat_map(|collector| collector.remote_attributes.keys());
        assert_eq!(keys.find(|key| key.starts_with("fleet_rollout_")), None);
    }
}
