//! Everything that talks to Fleet: the client, its budget of calls, and what it last listed.

pub mod budget;
mod calls;
mod client;
mod collector;
mod credentials;
mod error;
mod pipeline;
pub mod snapshot;

pub use client::{Fleet, FleetFlags};
pub use collector::{Op, RemoteCollector};
pub use error::{Fault, FleetError};
pub use pipeline::{RemotePipeline, RemoteSource, Stamp, digest};
