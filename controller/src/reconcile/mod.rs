//! What the reconcilers of Pipelines and of attributes share.
//!
//! Each has a core without I/O: events and the time go in, and effects come out. The one `driver` does the watching,
//! calling and sleeping for both, and a `stepper` stands in for it where nothing is to be sent.

mod agenda;
mod contract;
mod deletions;
mod driver;
mod gate;
mod stepper;
mod view;

pub(crate) use agenda::{Agenda, Wake};
pub(crate) use contract::{Core, Effects, Event};
pub(crate) use deletions::PendingDeletions;
pub(crate) use driver::{Performer, drive};
pub(crate) use gate::{Attempts, Closed, Pause, Purpose};
pub(crate) use stepper::{Common, Stepper};
pub(crate) use view::{FRESH, View};
