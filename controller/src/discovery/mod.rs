//! Imports what Fleet lists as objects. It writes to the cluster only, never to Fleet.
//!
//! `compare` decides, `poll` acts, and `collectors` and `pipelines` hold what differs by kind.

mod collectors;
mod compare;
mod discoverable;
pub mod names;
pub mod pipelines;
mod poll;
mod reconciler;
mod status;

pub use discoverable::{Claim, Discoverable, Selection, Settings, Vocabulary};
pub use reconciler::run;
