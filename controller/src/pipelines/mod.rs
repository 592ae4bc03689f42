//! Makes Fleet's pipelines match the Pipeline objects.

mod calls;
pub mod compare;
mod intake;
pub mod object;
mod ownership;
pub mod plan;
mod progress;
mod reconciler;
mod reporting;
mod review;
mod status;

pub use reconciler::run;
