//! What `fleet-webhook` and `fleet-controller` have in common: the resource types, the parsers
//! that must agree between admission and run time, and start-up code.

pub mod addresses;
pub mod alloy;
pub mod attributes;
pub mod budget;
pub mod conditions;
pub mod duration;
pub mod generated;
mod join;
pub mod manifests;
pub mod matchers;
pub mod mesh;
pub mod placeholder;
pub mod promql;
pub mod re2;
pub mod resources;
pub mod rollout;
pub mod schedule;
pub mod secrets;
pub mod sql;
pub mod startup;
pub mod text;
pub mod watch;
pub mod yaml;
