//! Fetches a sync's records from HTTP, PostgreSQL or MySQL.
//!
//! Errors here end up in status. So they are written by us, and quote no body, row, URL or DSN.

mod fetcher;
mod guard;
mod http;
mod mapping;
mod poller;
mod secret;
mod sql;

pub use fetcher::{SourceFlags, Sources};
pub use mapping::{Harvest, Record, Records};
pub use poller::{Fetched, Poller, Resume};
