//! Rollouts in the simulation: `steps` that people take, `agents` that poll, and a `judge` of every write.
//!
//! The Pipelines that roll out have names of their own, so the ledger of the others need not know of them.

mod agents;
mod judge;
mod performing;
mod steps;
mod stories;

pub(super) use agents::Agents;
pub(super) use judge::Judge;
pub(super) use steps::{ROLLED, RolloutStep, theme};
