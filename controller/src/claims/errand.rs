//! The I/O that the store asks for, and how it went.

use std::collections::BTreeMap;

#[derive(Debug)]
pub(crate) enum Errand {
    /// Read every page, and every entry of the journal.
    Load,
    Save(Vec<PageWrite>),
    /// Delete these entries of the journal.
    DropJournal(Vec<String>),
}

/// A write of one ConfigMap, which holds only if that is as it was last seen.
#[derive(Debug)]
pub(crate) struct PageWrite {
    pub(crate) name: String,
    /// Its resource version; `None` if there is none yet.
    pub(crate) version: Option<String>,
    /// `None` deletes it.
    pub(crate) data: Option<BTreeMap<String, String>>,
}

/// A ConfigMap.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) data: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Written {
    pub(crate) name: String,
    /// The version that the next write is to name.
    pub(crate) version: Option<String>,
    pub(crate) failure: Option<String>,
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
