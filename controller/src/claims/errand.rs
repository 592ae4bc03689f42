//! The I/O that the store asks for, and how it went.

use crate::cluster::maps::{MapWrite, Stored, Written};

#[derive(Debug)]
pub(crate) enum Errand {
    /// Read every page, and every entry of the journal.
    Load,
    Save(Vec<MapWrite>),
    /// Delete these entries of the journal.
    DropJournal(Vec<String>),
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Loaded {
        pages: Vec<Stored>,
        journal: Vec<Stored>,
    },
    Saved(Vec<Written>),
    JournalDropped,
    /// Loading, or dropping the journal, has failed.
    Failed(String),
}
