//! Makes Fleet's pipelines match the Pipeline objects.
//!
//! `ownership` and `plan` say what one object needs, `assess` whether that may happen now, and `core` keeps track.

mod assess;
mod calls;
mod canary;
pub mod compare;
mod contents;
mod core;
mod deletion_harm;
mod delivery;
mod edit_holds;
mod edit_risk;
mod history;
mod index;
mod loss_scan;
pub mod object;
mod ownership;
mod performer;
pub mod plan;
mod readings;
mod reporting;
mod request;
mod rollout_config;
mod start;
mod status;
mod task;

#[cfg(test)]
pub(crate) use canary::{FleetCall, Reply};
pub(crate) use contents::meaning;
pub(crate) use core::Settings;
pub use performer::run;
pub(crate) use performer::{Helpers, run_with};
pub(crate) use {
    canary::{Done as RolloutDone, Preview, Task as RolloutTask},
    core::Pipelines,
    request::{Answered, Call, Request},
    task::{Done, Task},
};
