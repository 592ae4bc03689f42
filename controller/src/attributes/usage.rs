//! What has become of a sync's records among the collectors that it selects.

use std::collections::HashSet;

use super::{
    layers::{Lookup, Sync},
    selector::Subject,
};
use crate::interned::{Attributes, Text};

#[derive(Clone, Debug, Default)]
pub(super) struct Usage {
    /// How many have a record.
    pub(super) collectors: usize,
    /// The first of them.
    pub(super) listed: Vec<(Text, Attributes)>,
    /// How many of the source's records serve one, and how many none.
    pub(super) applied: u32,
    pub(super) unmatched: u32,
    /// How many collectors fit several records, and none exactly.
    pub(super) ambiguous: usize,
}

impl Usage {
    /// At most `room` collectors are listed.
    pub(super) fn of<'a>(sync: &Sync, selected: impl Iterator<Item = Subject<'a>>, room: usize) -> Self {
        let mut usage = Self::default();
        let Some(records) = &sync.records else { return usage };
        let mut used = HashSet::new();
        for subject in selected {
            let lookup = sync.look_up(subject);
            usage.ambiguous += usize::from(matches!(lookup, Lookup::Ambiguous(..)));
            let Some((key, record)) = lookup.found() else { continue };
            usage.collectors += 1;
            // Only through a join can a record serve two.
            if sync.join.is_none() || used.insert(key) {
                usage.applied += record.count;
            }
            if usage.listed.len() < room {
                usage.listed.push((subject.id.into(), record.attributes.clone()));
            }
        }
        usage.unmatched = records.values().map(|record| record.count).sum::<u32>() - usage.applied;
        usage
    }
}
