//! Makes Fleet's pipelines match the Pipeline objects.
//!
//! `ownership` and `plan` say what one object needs, `assess` whether that may happen now, and `core` keeps track.

mod assess;
mod calls;
pub mod compare;
mod contents;
mod core;
mod history;
mod index;
pub mod object;
mod ownership;
mod performer;
pub mod plan;
mod reporting;
mod request;
mod status;

pub use performer::run;
#[cfg(test)]
pub(crate) use {
    core::Pipelines,
    request::{Call, Done, Request},
};
