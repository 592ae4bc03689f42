//! What a core may look at while it decides.

use std::time::Duration;

use crate::{clock::Now, controls, fleet::snapshot::Listing, settings::Options};

/// What is replaced whole or deleted is read again first, unless it was seen this recently.
pub(crate) const FRESH: Duration = Duration::from_secs(10);

pub(crate) struct View<'a, T> {
    pub(crate) now: Now,
    pub(crate) options: &'a Options,
    /// The time between lists.
    pub(crate) resync: Duration,
    pub(crate) listing: &'a Listing<T>,
    pub(crate) controls: &'a controls::State,
}
