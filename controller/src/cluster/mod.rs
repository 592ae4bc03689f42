//! Reading from and writing to the API server.
//!
//! A `Reporter` decides when an object is written, `Reports` carry what it has decided, and a `Writer` sends them.

mod connection;
mod events;
pub(crate) mod maps;
mod object;
mod outbox;
mod reporter;
mod reports;
mod write;
mod writer;

pub use connection::{Cluster, has_code, in_time, words};
pub use events::Events;
pub use object::{Document, Meta, Object, Unreadable};
pub use outbox::Outbox;
pub(crate) use reporter::{Report, Reporter};
pub(crate) use reports::{Notice, Outcome, Reports};
pub use write::Write;
pub(crate) use writer::Writer;
