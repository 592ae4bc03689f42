//! Everything that talks to Fleet: the client, its budget of calls, and what it last listed.

pub mod budget;
mod calls;
mod client;
mod collector;
mod credentials;
mod error;
mod item;
mod lenient;
mod list_timer;
mod listing;
mod pipeline;
pub mod snapshot;
mod stamp;

pub use client::{Fleet, FleetFlags};
pub use collector::{Op, RemoteCollector};
pub use error::{Fault, FleetError};
#[cfg(test)]
pub(crate) use list_timer::ListTimer;
pub use pipeline::{RemotePipeline, RemoteSource, digest};
pub use stamp::Stamp;
pub(crate) use stamp::{Provenance, Role};
