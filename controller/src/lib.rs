//! Makes Fleet match the cluster.
//!
//! The unit of work is the fleet, not the object: watches give the desired state, one list gives
//! Fleet's, a pure plan gives the difference, and a shared budget paces the calls.

pub mod attributes;
mod claims;
mod clock;
pub mod cluster;
pub mod commands;
pub mod context;
pub mod controls;
mod delivery;
pub mod discovery;
pub mod flags;
pub mod fleet;
pub mod interned;
pub mod leader;
pub mod mesh;
pub mod metrics;
pub mod pipelines;
mod published;
mod reason;
mod reconcile;
mod rehearsal;
mod rollout;
pub mod run;
pub mod setback;
pub mod settings;
#[cfg(test)]
mod simulation;
pub mod sources;
mod stack;
mod supervisor;
pub mod tally;
pub mod tenants;
pub mod traces;
