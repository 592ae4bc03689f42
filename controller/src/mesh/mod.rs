//! Installs each Mesh, and gives annotated workloads their Pipelines.
//!
//! `blueprint` and `workloads` say what should exist, from what `sources` has read. `converge`
//! makes it so. Nothing is kept between passes that the cluster does not hold too, so a new leader
//! restores every Mesh by doing what the old one did.

mod blueprint;
mod collectors;
mod converge;
mod kinds;
mod reconciler;
mod root;
mod sources;
mod spire;
mod stage;
mod views;
mod workloads;

pub use reconciler::run;
