//! What is known of one of Fleet's services, from its last list and from our own calls.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{FleetError, RemoteCollector, RemotePipeline, item::Item};
use crate::interned::Text;

/// How far a list may lag behind a write that Fleet has acknowledged.
pub const LAG: Duration = Duration::from_secs(2);

/// The items of one service, by ID.
pub type Items<T> = BTreeMap<Text, Arc<T>>;

/// Names of collectors' local attributes.
pub(crate) type LocalKeys = BTreeSet<Text>;

/// What is known of one service.
#[derive(Debug)]
pub struct Listing<T> {
    /// The items. They mean nothing until `listed_at` is set.
    pub items: Items<T>,
    /// When the last good list began.
    pub listed_at: Option<Instant>,
    /// Why the latest list failed, if it did.
    pub error: Option<FleetError>,
    /// When the good list before it began.
    listed_before: Option<Instant>,
    /// When the last list that had anything in it began, and the one before.
    filled_at: [Option<Instant>; 2],
    /// Whether the last good list had nothing at all in it.
    was_empty: bool,
    /// When we last learnt of an item other than from a list.
    learnt: HashMap<Text, Instant>,
    /// Those of them that a list then showed to be made anew. Our write may have gone to either record.
    renewed: BTreeSet<Text>,
    /// Counts the lists, good or not.
    revision: u64,
    /// The items that the latest list has brought, taken or changed.
    changed: Vec<Text>,
    /// In a lean listing, the only local attributes that its collectors are sure to have.
    pub(super) kept: Option<LocalKeys>,
}

/// An item of a list, on its own or shared with the listing.
pub(crate) trait Listed<T>: Borrow<T> + Into<Arc<T>> {}

impl<T, I: Borrow<T> + Into<Arc<T>>> Listed<T> for I {}

/// What the lists since a reader's last look have changed.
pub(crate) enum News<'a> {
    NoList,
    Items(&'a [Text]),
    Anything,
}

impl<T: Item> Default for Listing<T> {
    fn default() -> Self {
        Self {
            items: Items::new(),
            listed_at: None,
            error: None,
            listed_before: None,
            filled_at: [None; 2],
            was_empty: true,
            learnt: HashMap::new(),
            renewed: BTreeSet::new(),
            revision: 0,
            changed: Vec::new(),
            kept: None,
        }
    }
}

impl<T: Item> Listing<T> {
    /// Whether a list that began at `moment` or later has come in.
    pub fn covers(&self, moment: Instant) -> bool {
        self.listed_at.is_some_and(|listed| listed >= moment)
    }

    /// Whether two have.
    pub(crate) fn covers_twice(&self, moment: Instant) -> bool {
        self.listed_before.is_some_and(|listed| listed >= moment)
    }

    /// Whether two have that were not empty, so that what both lack is absent.
    pub(crate) fn proves_absence(&self, moment: Instant) -> bool {
        self.filled_at[1].is_some_and(|listed| listed >= moment)
    }

    /// An empty list is also what a broken Fleet gives, so it proves no absence.
    pub(crate) fn was_empty(&self) -> bool {
        self.was_empty
    }

    /// Whether it shows this local attribute. Every listing shows the ID.
    pub(crate) fn shows(&self, key: &str) -> bool {
        key.eq_ignore_ascii_case("collector.id") || self.kept.as_ref().is_none_or(|kept| kept.contains(key))
    }

    /// Whether an item has all its fields. In a lean listing, only one that has just been read by itself does.
    pub(crate) fn has_whole(&self, id: &str) -> bool {
        self.kept.is_none() || self.learnt.contains_key(id)
    }

    /// From when on a list is believed about an item, if our own last call still counts for more.
    pub(crate) fn believes_lists_from(&self, id: &str) -> Option<Instant> {
        self.learnt.get(id).map(|learnt| *learnt + LAG)
    }

    /// From when on a list will show whether an item has our last write, if that is in doubt.
    pub(crate) fn doubts_until(&self, id: &str) -> Option<Instant> {
        self.renewed.get(id).and_then(|id| self.believes_lists_from(id))
    }

    /// How old our knowledge of an item is.
    pub fn age_of(&self, id: &str) -> Duration {
        self.age_at(id, Instant::now())
    }

    pub(crate) fn age_at(&self, id: &str, now: Instant) -> Duration {
        let known_at = self.learnt.get(id).copied().max(self.listed_at);
        known_at.map_or(Duration::MAX, |known_at| now.saturating_duration_since(known_at))
    }

    /// Notes what a write or a single read showed; `None` if the item is gone.
    pub fn learn(&mut self, id: &Text, item: Option<T>) {
        self.learn_at(id, item, Instant::now());
    }

    pub(crate) fn learn_at(&mut self, id: &Text, item: Option<T>, now: Instant) {
        self.learnt.insert(id.clone(), now);
        match item {
            Some(item) => self.items.insert(id.clone(), Arc::new(item)),
            None => self.items.remove(id),
        };
    }

    /// What is new to a reader that has seen the revision `seen`, which is then moved on.
    pub(crate) fn news(&self, seen: &mut u64) -> News<'_> {
        let missed = self.revision - *seen;
        *seen = self.revision;
        match missed {
            0 => News::NoList,
            1 => News::Items(&self.changed),
            _ => News::Anything,
        }
    }

    /// Takes in the answer to a list that began at `began`.
    pub(crate) fn take_list<I: Listed<T>>(&mut self, answer: Result<Vec<I>, FleetError>, began: Instant) {
        self.revision += 1;
        self.changed = Vec::new();
        match answer {
            Ok(items) => self.replace(items, began),
            Err(error) => self.error = Some(error),
        }
    }

    fn replace<I: Listed<T>>(&mut self, mut items: Vec<I>, began: Instant) {
        self.was_empty = items.is_empty();
        if !self.was_empty {
            self.filled_at = [Some(began), self.filled_at[0]];
        }
        self.learnt.retain(|_, learnt| *learnt + LAG > began);
        self.learnt.shrink_to_fit();
        self.renewed.retain(|id| self.learnt.contains_key(id));

        sort(&mut items);
        let mut listed = items.iter().map(|item| item.borrow().id()).peekable();
        let is_unlisted = |id: &&Text| {
            while listed.next_if(|listed| listed < id).is_some() {}
            listed.peek() != Some(id)
        };
        let unlisted: Vec<Text> = self.items.keys().filter(is_unlisted).cloned().collect();
        // Each item takes the place of its old self at once, so that two whole listings are never held.
        for item in items {
            let item: Arc<T> = item.into();
            self.take_item(item.id().clone(), Some(item));
        }
        for id in unlisted {
            self.take_item(id, None);
        }
        self.listed_before = self.listed_at;
        self.listed_at = Some(began);
        self.error = None;
    }

    fn take_item(&mut self, id: Text, mut listed: Option<Arc<T>>) {
        let before = self.items.get(&id);
        if before.zip(listed.as_ref()).is_some_and(|(before, listed)| Arc::ptr_eq(before, listed)) {
            return;
        }
        if self.learnt.contains_key(&id) {
            if before.zip(listed.as_ref()).is_some_and(|(before, listed)| listed.is_successor_of(before)) {
                self.renewed.insert(id.clone());
            }
            listed = before.and_then(|written| T::settle(written, listed));
        }
        let is_same = match (before, &listed) {
            (Some(before), Some(listed)) => listed.is_like(before),
            (before, listed) => before.is_none() && listed.is_none(),
        };
        if !is_same {
            self.changed.push(id.clone());
        }
        match listed {
            Some(item) => self.items.insert(id, item),
            None => self.items.remove(&id),
        };
    }
}

/// A copy of the listing of pipelines, for the attributes' core.
#[derive(Clone, Debug)]
pub(crate) struct PipelineList {
    pub(crate) pipelines: Vec<Arc<RemotePipeline>>,
    pub(crate) listed_at: Option<Instant>,
    /// Whether the last list had none. Our own calls may have shown some since.
    pub(crate) was_empty: bool,
    /// The IDs that our own calls have shown lately. Any of them that is missing is really gone.
    pub(crate) written: BTreeSet<Text>,
    pub(crate) error: Option<String>,
}

impl Listing<RemotePipeline> {
    pub(crate) fn copy(&self) -> PipelineList {
        PipelineList {
            pipelines: self.items.values().cloned().collect(),
            listed_at: self.listed_at,
            was_empty: self.was_empty,
            written: self.learnt.keys().cloned().collect(),
            error: self.error.as_ref().map(ToString::to_string),
        }
    }
}

impl Listing<RemoteCollector> {
    /// Notes a collector from a page that began at `began`, if it is new or has been made anew.
    ///
    /// A page lags as a list does. So it undoes no write of ours, and counts for no more than a list of its time.
    pub(crate) fn learn_of_newcomer(&mut self, collector: &RemoteCollector, began: Instant) {
        let id = &collector.id;
        let is_new = self.items.get(id).is_none_or(|known| collector.is_successor_of(known));
        let is_believed = self.believes_lists_from(id).max(self.listed_at).is_some_and(|moment| moment <= began);
        if is_new && is_believed && self.listed_at.is_some() {
            self.learn_at(id, Some(collector.clone()), began.checked_sub(LAG).unwrap_or(began));
        }
    }
}

/// It takes no time for items that are in order already.
pub(super) fn sort<T: Item, I: Listed<T>>(items: &mut [I]) {
    items.sort_unstable_by(|a, b| T::id(a.borrow()).cmp(T::id(b.borrow())));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pipelines(ids: &[&str]) -> Result<Vec<RemotePipeline>, FleetError> {
        Ok(ids.iter().map(|id| RemotePipeline { id: (*id).into(), ..Default::default() }).collect())
    }

    #[test]
    fn a_list_that_began_before_a_write_does_not_undo_it() {
        let ids = |listing: &Listing<_>| listing.items.keys().map(ToString::to_string).collect::<Vec<_>>();
        let mut listing = Listing::<RemotePipeline>::default();
        let began = Instant::now();
        listing.learn_at(&"created".into(), Some(RemotePipeline::default()), began);
        listing.learn_at(&"deleted".into(), None, began);

        listing.take_list(pipelines(&["deleted"]), began);
        assert_eq!(ids(&listing), ["created"]);

        listing.take_list(pipelines(&["deleted"]), began + LAG);
        assert_eq!(ids(&listing), ["deleted"], "a later list is believed");
    }

    #[test]
    fn a_reader_is_told_what_changed_unless_it_has_missed_a_list() {
        let mut listing = Listing::<RemotePipeline>::default();
        listing.take_list(pipelines(&["kept", "lost"]), Instant::now());
        listing.take_list(pipelines(&["kept", "new"]), Instant::now());

        assert!(matches!(listing.news(&mut 0), News::Anything));
        assert!(matches!(listing.news(&mut 1), News::Items(ids) if ids == ["new".into(), "lost".into()]));
        assert!(matches!(listing.news(&mut 2), News::NoList));
    }
}
