//! Everything that talks to Fleet: the client, its budget of calls, and what it last listed.

mod audience;
mod audiences;
pub mod budget;
mod calls;
mod client;
mod collector;
mod credentials;
mod error;
mod health;
mod item;
mod lean;
mod lenient;
mod list_timer;
mod listing;
mod mark;
mod pipeline;
mod readers;
mod scan;
pub mod snapshot;
mod stamp;

pub(crate) use audience::{Audience, Exclusion};
pub(crate) use audiences::Audiences;
pub use client::{Fleet, FleetFlags};
pub use collector::{Op, RemoteCollector};
pub use error::{Fault, FleetError};
pub(crate) use health::{Filter, Health, Load, Page, read_interval};
pub(crate) use list_timer::ListTimer;
pub(crate) use listing::Listed;
pub(crate) use mark::{Mark, MarkValue, Stage, companion_prefix};
pub use pipeline::{RemotePipeline, RemoteSource, digest};
pub(crate) use readers::{Consent, Readers, Reads};
pub(crate) use scan::Scan;
pub use stamp::Stamp;
pub(crate) use stamp::{Provenance, Role};
