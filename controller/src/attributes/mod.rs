//! Makes collectors' remote attributes match Collectors, and the policies and syncs of namespaces and of the cluster.
//!
//! `resolve` says what one collector should have, and `assess` whether that may happen now. `core` joins the parts
//! that keep track: `collectors`, `batches`, `suppliers` and `holds`.

mod account;
mod answer_hold;
mod assess;
mod batch;
mod batches;
mod claiming;
pub mod collector;
mod collectors;
mod core;
mod coverage;
pub mod estate;
mod halves;
mod harvest;
mod history;
mod holds;
pub mod layers;
mod newcomers;
pub mod objects;
mod offers;
mod orphans;
mod parts;
mod performer;
mod policies;
pub mod queue;
mod reach;
mod recorded;
mod reporting;
pub mod resolve;
mod retry;
pub mod selector;
mod stage;
mod status;
mod suppliers;
mod sync_status;
mod syncs;
mod task;
mod usage;

pub(crate) use performer::{Link, run};
pub(crate) use {
    account::Account,
    batch::{Batch, Request},
    core::Attributes,
    task::{Done, Task},
};
