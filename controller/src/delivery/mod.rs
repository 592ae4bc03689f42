//! How many collectors get each pipeline, and how many of those fail to load their configuration.
//!
//! `census` counts, with `audiences` for who gets a pipeline and `needs` for what it reads. `counting` feeds it once
//! each resync, and `shown` decides what a Pipeline's status says.

mod audiences;
mod census;
mod counting;
mod interfaces;
mod needs;
mod shown;

pub(crate) use census::{Census, Figures};
pub(crate) use counting::{Counting, count_failures};
pub(crate) use needs::Unmet;
pub(crate) use shown::Shown;
