//! How many collectors get each pipeline, and whether they have loaded their configuration.
//!
//! `census` counts, with `audiences` for who gets a pipeline and `needs` for what it reads. `counting` feeds it once
//! each resync, and `shown` decides what a Pipeline's status says. After a write, `uptake` follows the collectors'
//! check-ins, for a `confirmation` or for a rollout, and `health_scan` reads those for all at once.

mod census;
mod confirmation;
mod counting;
mod deadline;
mod health_scan;
mod interfaces;
mod needs;
mod shown;
mod uptake;

pub(crate) use census::{Census, Figures};
pub(crate) use confirmation::Confirmation;
pub(crate) use counting::{Counting, count_failures};
pub(crate) use deadline::Deadline;
pub(crate) use health_scan::{HealthScan, Urgency};
pub(crate) use needs::Unmet;
pub(crate) use shown::Shown;
pub(crate) use uptake::{CHECK_INS, HealthCount, HealthRequest, RECENT, Uptake};
