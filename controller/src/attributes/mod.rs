//! Makes collectors' remote attributes match Collectors, policies and syncs.
//!
//! `resolve` says what one collector should have, and `assess` whether that may happen now. `core` joins the four parts
//! that keep track: `collectors`, `batches`, `policies` and `syncs`.

mod assess;
mod batch;
mod batches;
mod claiming;
pub mod collector;
mod collectors;
mod core;
pub mod estate;
mod harvest;
mod history;
pub mod layers;
pub mod objects;
mod performer;
mod policies;
pub mod queue;
mod reach;
mod recorded;
mod reporting;
pub mod resolve;
mod retry;
pub mod selector;
mod status;
mod sync_status;
mod syncs;
mod task;

pub use performer::run;
#[cfg(test)]
pub(crate) use {
    batch::{Batch, Request},
    core::Attributes,
    task::{Done, Task},
};
