//! Rollouts in the simulation: the `specs` and `steps` of people, `agents` that poll, and an `oracle` for every write.
//!
//! The Pipelines that roll out have names of their own, so the ledger of the others need not know of them.

mod agents;
mod oracle;
mod performing;
mod reading;
mod scenarios;
mod specs;
mod steps;

pub(super) use agents::Agents;
pub(super) use oracle::Oracle;
pub(super) use specs::ROLLED;
pub(super) use steps::{RolloutStep, theme};
