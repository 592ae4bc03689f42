//! The state, and how news of objects and lists marks what it touches.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use fleet_shared::{resources::Kind, watch::Key};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    attributes::{
        assess::{Case, View},
        batches::Batches,
        collector::CollectorObject,
        history::History,
        objects::Objects,
        task::Effects,
    },
    claims::Claims,
    clock::earliest,
    cluster::Reporter,
    interned::Text,
    metrics::Count,
    reconcile::{Agenda, FRESH, PendingDeletions},
};

/// Writes to objects that are under way at once. More would crowd people's own requests out of the API server.
const WRITERS: usize = 4;

/// The other parts, as far as this one works with them.
pub(in crate::attributes) struct Surroundings<'a> {
    pub(in crate::attributes) objects: &'a Objects,
    pub(in crate::attributes) claims: &'a mut Claims,
    pub(in crate::attributes) batches: &'a mut Batches,
    pub(in crate::attributes) effects: &'a mut Effects,
    pub(in crate::attributes) view: &'a View<'a>,
    /// Whether the listing lacks a local attribute that a selector or a join reads, or suppliers are not known yet.
    pub(in crate::attributes) is_blind: bool,
}

impl<'a> Surroundings<'a> {
    pub(in crate::attributes) fn can_see(&self) -> bool {
        self.view.listing.listed_at.is_some() && !self.is_blind
    }

    pub(in crate::attributes) fn case<'c>(&'c self, id: &'c Text, history: &'c History) -> Case<'a, 'c> {
        let is_calling = self.batches.is_calling(id);
        Case {
            id,
            history,
            record: self.claims.ask(id),
            is_calling,
            is_fleet_wide: false,
            objects: self.objects,
            claims: self.claims,
            view: self.view,
        }
    }
}

#[derive(Debug)]
pub(in crate::attributes) struct Collectors {
    pub(super) histories: BTreeMap<Text, History>,
    pub(super) agenda: Agenda<Text>,
    /// Collectors to look at a slice at a time. Their owners have not changed.
    pub(super) sweep: BTreeSet<Text>,
    /// Whether only the cluster-scoped kinds are reconciled. What Collectors have claimed then stays as it is.
    pub(super) ignores_objects: bool,
    /// Whether a status is written when only its copies of the claims and of Fleet's record would change.
    pub(super) refreshes_copies: bool,
    pub(super) deletions: PendingDeletions<Text>,
    pub(super) reporter: Reporter,
    /// The namespaces in which what policies and syncs reach may have changed.
    pub(super) disturbed: BTreeSet<Arc<str>>,
    rivals: usize,
}

impl Collectors {
    pub(in crate::attributes) fn new(ignores_objects: bool) -> Self {
        Self {
            sweep: BTreeSet::new(),
            ignores_objects,
            refreshes_copies: true,
            histories: BTreeMap::new(),
            agenda: Agenda::default(),
            deletions: PendingDeletions::default(),
            reporter: Reporter::new(Kind::Collector, WRITERS),
            disturbed: BTreeSet::new(),
            rivals: 0,
        }
    }

    pub(in crate::attributes) fn refreshing_no_copies(self) -> Self {
        Self { refreshes_copies: false, ..self }
    }

    pub(in crate::attributes) fn history(&self, id: &str) -> Option<&History> {
        self.histories.get(id)
    }

    pub(in crate::attributes) fn touch(&mut self, ids: impl IntoIterator<Item = Text>) {
        self.agenda.touch_all(ids);
    }

    pub(in crate::attributes) fn histories(&self) -> impl Iterator<Item = (&Text, &History)> {
        self.histories.iter()
    }

    /// Touches collectors of which there may be a whole fleet, and whose objects have not changed.
    pub(in crate::attributes) fn sweep<'a>(&mut self, ids: impl Iterator<Item = &'a Text>) {
        self.sweep.append(&mut ids.cloned().collect());
    }

    pub(in crate::attributes) fn is_sweeping(&self) -> bool {
        !self.sweep.is_empty()
    }

    /// Whether all that has been touched has been looked at, with a list to go by.
    pub(in crate::attributes) fn is_reviewed(&self, around: &Surroundings<'_>) -> bool {
        self.sweep.is_empty() && around.can_see()
    }

    /// Touches every ID that has an object or a claim.
    pub(in crate::attributes) fn touch_all(&mut self, claims: &Claims) {
        let (held, unheld): (Vec<_>, Vec<_>) = claims.all().partition(|(_, record)| record.holder().is_some());
        self.agenda.touch_all(held.into_iter().map(|(id, _)| id.clone()));
        let mut loose: BTreeSet<Text> = unheld.into_iter().map(|(id, _)| id.clone()).collect();
        for (id, history) in &self.histories {
            match history.owner() {
                Some(_) => self.agenda.touch(id),
                None if history.is_blank() => {}
                None => _ = loose.insert(id.clone()),
            }
        }
        self.sweep.append(&mut loose);
    }

    /// Notes a list, which has changed these collectors in Fleet. With `are_all_ours`, even those without an object count.
    pub(in crate::attributes) fn listed(&mut self, changed: &[Text], are_all_ours: bool) {
        self.agenda.listed();
        for id in changed {
            match self.histories.get(id).map(History::owner) {
                Some(Some(owner)) => {
                    self.agenda.touch(id);
                    self.disturbed.insert(Arc::clone(&owner.namespace));
                }
                None if !are_all_ours => {}
                _ => _ = self.sweep.insert(id.clone()),
            }
        }
    }

    /// Notes that the object `key`, which was `before`, is now `after`. Before `is_warm`, that is no edit.
    pub(in crate::attributes) fn take_object(
        &mut self,
        key: &Key,
        [before, after]: [Option<&CollectorObject>; 2],
        is_warm: bool,
        effects: &mut Effects,
        view: &View<'_>,
    ) {
        self.reporter.echoed(key);
        let is_same = |before: &&CollectorObject| {
            after.is_some_and(|after| after.meta.uid == before.meta.uid && after.id == before.id)
        };
        let earlier = before.filter(is_same);
        if let Some(gone) = before.filter(|_| earlier.is_none()) {
            let history = self.histories.entry(gone.id.clone()).or_default();
            self.rivals -= usize::from(!history.rivals().is_empty());
            history.remove_object(key);
            self.agenda.touch(&gone.id);
            self.disturbed.insert(Arc::clone(&key.namespace));
        }
        let Some(object) = after else { return };

        let history = self.histories.entry(object.id.clone()).or_default();
        self.agenda.touch(&object.id);
        if earlier.is_none() {
            self.rivals += usize::from(history.owner().is_some());
            history.add_object(key);
        }
        if !is_warm || earlier.is_some_and(|earlier| earlier.meta.asks_the_same_as(&object.meta)) {
            return;
        }
        effects.reports.count(Count::Changed(Kind::Collector));
        self.disturbed.insert(Arc::clone(&key.namespace));
        history.start_over();
        // Someone is waiting for this one, so it need not wait behind a backlog of statuses.
        history.is_urgent = earlier.is_some() && object.meta.deleted.is_none();
        let now = view.now.instant;
        if earlier.is_some_and(|earlier| earlier.meta.request != object.meta.request) {
            history.trouble_mut().attempts.doubt(effects.list_at(now));
        } else if !view.listing.items.contains_key(&object.id) && view.listing.age_at(&object.id, now) > FRESH {
            effects.list_at(now);
        }
    }

    pub(in crate::attributes) fn written(&mut self, key: &Key, now: Instant) {
        self.reporter.written(key, now);
    }

    /// When each pending deletion began, unless the brake knows that already.
    pub(in crate::attributes) fn take_deletions(&mut self, is_wanted_anyway: bool) -> Option<Vec<Timestamp>> {
        self.deletions.take_news().or_else(|| is_wanted_anyway.then(|| self.deletions.all()))
    }

    /// The IDs whose objects are being deleted, and since when.
    pub(in crate::attributes) fn deletions(&self) -> impl Iterator<Item = (&Text, Timestamp)> {
        self.deletions.iter()
    }

    pub(in crate::attributes) fn take_disturbed(&mut self) -> BTreeSet<Arc<str>> {
        mem::take(&mut self.disturbed)
    }

    /// How many objects have an ID that another owns.
    pub(in crate::attributes) fn rivals(&self) -> usize {
        self.rivals
    }

    pub(in crate::attributes) fn is_reporting(&self) -> bool {
        self.reporter.backlog() > 0
    }

    pub(in crate::attributes) fn wake_at(&self) -> Option<Instant> {
        earliest([self.agenda.wake_at(), self.reporter.wake_at()])
    }
}
