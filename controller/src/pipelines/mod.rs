//! Makes Fleet's pipelines match the Pipeline objects.

pub mod compare;
pub mod object;
mod ownership;
pub mod plan;
mod progress;
mod reconciler;
mod review;
mod status;
mod steps;

pub use reconciler::run;
