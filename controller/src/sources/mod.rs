//! Fetches a sync's records from HTTP, PostgreSQL or MySQL, and runs the checks of rollouts.
//!
//! Errors here end up in status. So they are written by us, and quote no body, row, URL or DSN.

mod cells;
mod checks;
mod fetcher;
mod guard;
mod http;
mod mapping;
mod poller;
mod request;
mod secret;
mod sql;

pub(crate) use checks::{CheckVariables, Checked, Checker};
pub use fetcher::{SourceFlags, Sources};
pub use mapping::{Harvest, Record, Records};
pub use poller::{Fetched, Poller, Resume};
