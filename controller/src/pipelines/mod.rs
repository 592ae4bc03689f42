//! Makes Fleet's pipelines match the Pipeline objects.
//!
//! `ownership` and `plan` say what one object needs, `assess` whether that may happen now, and `core` keeps track.

mod assess;
mod calls;
pub mod compare;
mod contents;
mod core;
mod delivery;
mod history;
mod index;
pub mod object;
mod ownership;
mod performer;
pub mod plan;
mod readings;
mod reporting;
mod request;
mod rollout;
mod start;
mod status;
mod task;
mod wish;

pub(crate) use contents::meaning;
pub(crate) use core::Settings;
pub use performer::run;
pub(crate) use performer::{Helpers, run_with};
#[cfg(test)]
pub(crate) use rollout::{Ask, Reply};
pub(crate) use {
    core::Pipelines,
    request::{Answered, Call, Request},
    rollout::{Done as RolloutDone, Task as RolloutTask},
    task::{Done, Task},
};
