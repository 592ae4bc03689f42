//! Adds up who has each pipeline before a change of attributes and after it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    mem,
};

use fixedbitset::FixedBitSet;
use fleet_shared::text::clip;

use super::recent::{LostLately, Names};
use crate::{
    attributes::assess::View,
    controls::LossCount,
    fleet::{Audiences, RemoteCollector},
    interned::{Attributes, Text},
};

/// The most pipelines that a message names.
const NAMED: usize = 5;

/// What one change would take away.
#[derive(Debug, Default)]
pub(in crate::attributes) struct Losses {
    /// The pipelines that it takes from too many, the worst first.
    over_limit: Vec<(Text, LossCount)>,
    /// The collectors that lose any, each with those.
    pub(super) losers: Vec<(Text, Names)>,
}

impl Losses {
    /// The most collectors that one pipeline over the limit loses; 0 if the change may pass.
    pub(in crate::attributes) fn worst(&self) -> usize {
        self.over_limit.first().map_or(0, |(_, count)| count.loss().lost)
    }

    pub(in crate::attributes) fn pipelines_over_limit(&self) -> impl Iterator<Item = &Text> {
        self.over_limit.iter().map(|(name, _)| name)
    }

    /// Such as "logs from 3 of 5 collectors", for the worst of those over the limit.
    pub(in crate::attributes) fn describe(&self) -> Vec<String> {
        let named = self.over_limit.iter().take(NAMED);
        let mut takings: Vec<_> =
            named.map(|(name, count)| format!("the pipeline {} from {}", clip(name, 100), count.describe())).collect();
        if self.over_limit.len() > NAMED {
            takings.push(format!("and {} more", self.over_limit.len() - NAMED));
        }
        takings
    }

    /// Takes out the collectors that lose a pipeline which is over the limit, and gives them.
    pub(super) fn split_off_over_limit(&mut self) -> BTreeSet<Text> {
        let over_limit: BTreeSet<Text> = mem::take(&mut self.over_limit).into_iter().map(|(name, _)| name).collect();
        let losing = self.losers.extract_if(.., |(_, names)| names.iter().any(|name| over_limit.contains(name)));
        losing.map(|(id, _)| id).collect()
    }
}

/// The pipelines that one collector has before a change and after it, and those that it has lost lately.
#[derive(PartialEq, Eq, Hash)]
struct Fate {
    had: FixedBitSet,
    has: FixedBitSet,
    lost_lately: FixedBitSet,
}

/// A collector that a change gives other attributes.
pub(super) struct Moving<'a> {
    pub(super) remote: &'a RemoteCollector,
    pub(super) before: Attributes,
    pub(super) after: Attributes,
}

impl Moving<'_> {
    fn only_gains_keys(&self) -> bool {
        let is_new = |key: &Text| self.before.get(key).is_none() && self.remote.local_attributes.get(key).is_none();
        let keeps_all = self.before.iter().all(|(key, value)| self.after.get(key) == Some(value));
        keeps_all && self.after.iter().all(|(key, _)| self.before.get(key).is_some() || is_new(key))
    }
}

/// Sorts collectors by their fate. There are few fates, so each pipeline is counted by those and not by collectors.
pub(super) struct Tally<'a> {
    names: Vec<Text>,
    places: HashMap<Text, usize>,
    audiences: Audiences,
    recent: &'a LostLately,
    view: &'a View<'a>,
    /// How many have each, and the pipelines that they lose.
    fates: HashMap<Fate, (usize, Names)>,
    losers: Vec<(Text, Names)>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(names: Vec<Text>, audiences: Audiences, recent: &'a LostLately, view: &'a View<'a>) -> Self {
        let places = names.iter().cloned().zip(0..).collect();
        Self { names, places, audiences, recent, view, fates: HashMap::new(), losers: Vec::new() }
    }

    fn lost_lately(&self, id: &str) -> FixedBitSet {
        self.recent.of(id, self.view.now.instant).filter_map(|name| self.places.get(name).copied()).collect()
    }

    fn add(&mut self, id: &Text, fate: Fate) {
        let lost = |fate: &Fate| fate.had.difference(&fate.has).map(|place| self.names[place].clone()).collect();
        let (count, lost) = self.fates.entry(fate).or_insert_with_key(|fate| (0, Names::new(lost(fate))));
        *count += 1;
        if !lost.is_empty() {
            self.losers.push((id.clone(), lost.clone()));
        }
    }

    /// Gives the IDs that it has counted, in their order.
    pub(super) fn add_moving<'m>(&mut self, moving: Vec<Moving<'m>>, may_be_onboarding: bool) -> Vec<&'m Text> {
        let newcomers = moving.iter().filter(|one| one.only_gains_keys());
        let most = self.view.controls.loss_limit().max_loss_collectors;
        let is_onboarding = may_be_onboarding && newcomers.take(most + 1).count() <= most;
        for one in &moving {
            // What an earlier change is about to give it is no loss, and what that is about to take is lost already.
            let variants = [&one.remote.remote_attributes, &one.before, &one.after];
            let [mut had, before, has] = self.audiences.including_with(one.remote, variants);
            had.intersect_with(&before);
            if is_onboarding && one.only_gains_keys() {
                had.intersect_with(&has);
            }
            self.add(&one.remote.id, Fate { had, has, lost_lately: self.lost_lately(&one.remote.id) });
        }
        moving.iter().map(|one| &one.remote.id).collect()
    }

    pub(super) fn has_losers(&self) -> bool {
        !self.losers.is_empty()
    }

    /// Counts the active collectors that the change leaves alone.
    pub(super) fn add_the_rest(&mut self, counted: &[&Text], resolved: impl Fn(&RemoteCollector) -> Attributes) {
        let mut counted = counted.iter().peekable();
        for remote in self.view.listing.items.values() {
            if counted.next_if(|id| ***id == remote.id).is_some() || remote.marked_inactive_at.is_some() {
                continue;
            }
            let lost_lately = self.lost_lately(&remote.id);
            // Its loss may not have been written yet.
            let attributes = if lost_lately.is_clear() { remote.remote_attributes.clone() } else { resolved(remote) };
            let [has] = self.audiences.including_with(remote, [&attributes]);
            self.add(&remote.id, Fate { had: has.clone(), has, lost_lately });
        }
    }

    pub(super) fn losses(self) -> Losses {
        let mut counts = vec![LossCount::default(); self.names.len()];
        for (Fate { had, has, lost_lately }, (collectors, _)) in &self.fates {
            for place in (had | lost_lately).ones() {
                counts[place].add(*collectors, [had.contains(place), has.contains(place)], lost_lately.contains(place));
            }
        }
        let limit = self.view.controls.loss_limit();
        let mut over_limit: Vec<_> =
            self.names.into_iter().zip(counts).filter(|(_, count)| limit.holds(count.loss())).collect();
        over_limit.sort_by_key(|(name, count)| (Reverse(count.loss().lost), name.clone()));
        Losses { over_limit, losers: self.losers }
    }
}
