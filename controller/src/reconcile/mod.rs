//! What the reconcilers of Pipelines and of attributes share.
//!
//! Each has a core without I/O: events and the time go in, and effects come out. The one `driver` does the watching,
//! calling and sleeping for both, and the simulation stands in for it.

mod agenda;
mod contract;
mod deletions;
mod driver;
mod gate;
mod view;

pub(crate) use agenda::{Agenda, Wake};
pub(crate) use contract::{Core, Effects, Event};
pub(crate) use deletions::PendingDeletions;
pub(crate) use driver::{Performer, drive};
pub(crate) use gate::{Attempts, Closed, Pause, Purpose};
pub(crate) use view::{FRESH, View};
