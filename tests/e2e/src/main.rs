//! The operator as users meet it: the chart, a real API server, both binaries and a simulated Fleet.

#![cfg(test)]

mod admission;
mod attribute_invariants;
mod attributes;
mod campaign;
mod checks;
mod commands;
mod controls;
mod databases;
mod delivery;
mod discovery;
mod doctor;
mod fleet_wide;
mod hostile;
mod install;
mod labels;
mod lifecycle;
mod losses;
mod manual;
mod mesh;
mod monitoring;
mod packaging;
mod pipeline_invariants;
mod pipelines;
mod rendering;
mod rollouts;
mod source;
mod spellings;
mod syncs;
mod takeover;
mod tenancy;
mod upgrades;
mod webhook_server;

/// What nearly every test uses.
mod prelude {
    pub use fleet_harness::{
        World,
        api::{condition, message},
        objects::*,
        simulator::{Effect, Fault},
        wait::{until, until_eq, until_ok},
        world::{ATTRIBUTES, NAMESPACE, RELEASE, Setup, WEBHOOK},
    };
    pub use serde_json::{Value, json};

    /// Asserts that a request was refused, with each of `parts` in the message.
    #[track_caller]
    pub fn assert_refused(outcome: fleet_harness::api::Outcome, parts: &[&str]) {
        let why = outcome.expect_err("it should have been refused");
        assert!(parts.iter().all(|part| why.contains(part)), "wanted {parts:?} in: {why}");
    }

    /// Asserts that `text` has `part`.
    #[track_caller]
    pub fn assert_has(text: &str, part: &str) {
        assert!(text.contains(part), "wanted {part:?} in: {text}");
    }

    /// Registers hosts with `env=prod`, and gives each a Collector.
    pub async fn hosts(world: &World, ids: &[impl AsRef<str>]) {
        for id in ids {
            world.fleet.stack().register(id.as_ref(), &[("env", "prod")]);
        }
        world.api.create_all(ids.iter().map(|id| collector(id.as_ref()))).await;
    }

    /// So many IDs.
    pub fn numbered(count: usize) -> Vec<String> {
        (0..count).map(|index| format!("h{index:04}")).collect()
    }

    /// Waits until a collector has exactly these remote attributes.
    pub async fn until_remote(world: &World, id: &str, attributes: &str) {
        until_eq(|| world.fleet.stack().remote(id), attributes).await;
    }

    /// Fleet's metadata with another object's stamp.
    pub fn stamp(cluster: &str, name: &str) -> serde_json::Map<String, Value> {
        let owner = json!({"cluster": cluster, "namespace": "default", "name": name});
        [("fleetmanagement.grafana.com/owner".into(), owner)].into_iter().collect()
    }
}
