//! Fetches a sync's records from HTTP, PostgreSQL or MySQL, and runs the checks of rollouts.
//!
//! Errors here end up in status. So they are written by us, and quote no body, row, URL or DSN.

mod budget;
mod checks;
mod fetcher;
mod guard;
mod http;
mod mapping;
mod permits;
mod poller;
mod records;
mod request;
mod secret;
mod sql;

pub use budget::Share;
pub(crate) use checks::{CheckVariables, Checked, Checker};
pub use fetcher::{SourceFlags, Sources};
pub use mapping::Harvest;
pub use poller::{Fetched, Poller, Resume};
pub use records::{Record, Records};
