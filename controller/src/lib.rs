//! Makes Fleet match the cluster.
//!
//! The unit of work is the fleet, not the object: watches give the desired state, one list gives
//! Fleet's, a pure plan gives the difference, and a shared budget paces the calls.

pub mod attributes;
pub mod cluster;
pub mod commands;
pub mod context;
pub mod controls;
pub mod discovery;
pub mod flags;
pub mod fleet;
pub mod interned;
pub mod leader;
pub mod mesh;
pub mod pipelines;
pub mod run;
pub mod setback;
pub mod sources;
pub mod tally;
pub mod tenants;
pub mod traces;
