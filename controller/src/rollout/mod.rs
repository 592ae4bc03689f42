//! Picks canaries, and judges a change by what collectors report. It knows nothing of what the change is.
//!
//! `sampling` ranks the collectors, `selection` decides which of them to mark, and `marks` writes and removes the marks.
//! `observer` reads the `canaries`. `analysis` gives the verdict on a step, and `fleet_analysis` on a write to all.

mod analysis;
mod canaries;
mod checks;
#[cfg(test)]
mod fixtures;
mod fleet_analysis;
mod marks;
mod observer;
mod sampling;
mod search;
mod selection;
mod target;
mod verdict;

pub(crate) use analysis::{StepAnalysis, StepInputs, StepState};
pub(crate) use canaries::{Canaries, Count, Group};
pub(crate) use checks::Checks;
pub(crate) use fleet_analysis::{Baseline, BaselineAnalysis, FleetAnalysis};
pub(crate) use marks::{AfterFailure, MarkChange, MarkWrites};
pub(crate) use observer::Observer;
pub(crate) use sampling::Sample;
pub(crate) use search::{MarkSearch, SearchProgress};
pub(crate) use selection::{Selection, Selector};
pub(crate) use target::Target;
pub(crate) use verdict::{Failure, Verdict};
