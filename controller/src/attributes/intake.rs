//! Takes news from the cluster into the engine, and marks just the collectors that it can touch.

use std::time::Duration;

use fleet_shared::{
    resources::{DeletionPolicy, Kind},
    watch::{Change, Key, Stored},
};

use super::{
    collector::CollectorObject,
    engine::Engine,
    layers::Policy,
    overview::PolicyObject,
    selector::{Selector, Subject},
};

/// A new Collector whose host is not listed asks for a list, unless the last is younger than this.
const RECENT: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) fn take(&mut self, kind: Kind, change: Change) {
        let (key, stored) = match change {
            Change::Applied(key, stored) => (key, Some(stored)),
            Change::Removed(key) => (key, None),
            Change::Warm => {
                self.cold -= 1;
                return self.touch_all();
            }
        };
        if kind == Kind::Collector {
            self.outbox.echoed(&key);
            let collector = stored.and_then(|stored| CollectorObject::read(key.clone(), &stored));
            return self.take_collector(key, collector);
        }
        if stored.is_none() {
            self.context.controls.note_removal();
        }
        let readable = if kind == Kind::RemoteAttributePolicy {
            self.take_policy(&key, stored.as_ref())
        } else {
            self.take_sync(&key, stored.as_ref())
        };
        let (unreadable, entry) = (&mut self.estate.layers_mut(&key).unreadable, (kind, key.name.clone()));
        if if readable { unreadable.remove(&entry) } else { unreadable.insert(entry) } {
            self.dirty.extend(self.estate.collectors_in(&key.namespace).map(|collector| collector.id.clone()));
        }
        self.overview.disturb();
    }

    fn take_collector(&mut self, key: Key, collector: Option<CollectorObject>) {
        let before = self.estate.collectors.remove(&key);
        let same = |before: &CollectorObject| {
            collector.as_ref().is_some_and(|now| now.meta.uid == before.meta.uid && now.id == before.id)
        };
        if let Some(gone) = before.as_deref().filter(|before| !same(before)) {
            self.dirty.insert(gone.id.clone());
            self.overview.disturb();
            if let Some(slot) = self.slots.get_mut(&gone.id).filter(|slot| slot.owner.as_ref() == Some(&key)) {
                (slot.owner, slot.written, slot.reporting) = (None, None, false);
                let orphan =
                    gone.deletion_policy.unwrap_or(self.context.options.deletion_policy) == DeletionPolicy::Orphan;
                slot.journaled.iter_mut().for_each(|journaled| journaled.orphan = orphan);
            }
        }
        let before = before.filter(|before| same(before));
        let Some(collector) = collector else { return };

        let slot = self.slots.entry(collector.id.clone()).or_default();
        match &slot.owner {
            Some(owner) if *owner == key || slot.rivals().contains(&key) => {}
            None if slot.rivals().is_empty() => slot.owner = Some(key.clone()),
            // At the start objects come in the order of their names, which gives no right. A claim does.
            _ => {
                let unproven = slot.owner.take_if(|_| self.cold > 0 && slot.journaled.is_none());
                slot.rare_mut().rivals.extend(unproven.into_iter().chain([key.clone()]));
            }
        }
        let steering = |object: &CollectorObject| (object.meta.generation, object.meta.request.clone());
        if self.cold == 0 && before.as_ref().is_none_or(|before| steering(before) != steering(&collector)) {
            self.context.tally.changed(Kind::Collector);
            self.overview.disturb();
            slot.forgive();
            slot.rare.iter_mut().for_each(|rare| rare.repairs = Default::default());
            let listing = self.listing.borrow();
            if before.as_ref().is_some_and(|before| before.meta.request != collector.meta.request) {
                slot.rare_mut().needs_list = Some(self.snapshot.refresh());
            } else if !listing.items.contains_key(&collector.id) && listing.age_of(&collector.id) > RECENT {
                self.snapshot.refresh();
            }
            // Someone is waiting for this one, so it need not wait behind a backlog of statuses.
            slot.urgent = before.is_some() && collector.meta.deleted.is_none();
            slot.reporting &= !slot.urgent;
        }
        self.dirty.insert(collector.id.clone());
        self.estate.collectors.insert(key, Box::new(collector));
    }

    /// Says whether the object could be read.
    fn take_policy(&mut self, key: &Key, stored: Option<&Stored>) -> bool {
        let read = stored.map(|stored| PolicyObject::read(key.clone(), stored)).transpose();
        let (readable, object) = (read.is_ok(), read.ok().flatten());
        let version = |object: &PolicyObject| (object.meta.uid.clone(), object.meta.generation);
        if object.as_ref().map(version) != self.overview.policies.get(key).map(version) {
            self.context.tally.changed(Kind::RemoteAttributePolicy);
            let policy = object.as_ref().map(|object| Policy::new(key, &object.spec));
            let reach = policy.as_ref().map(|policy| policy.selector.clone());
            let old = self.estate.layers_mut(key).set_policy(&key.name, policy);
            self.touch_selected(key, &[reach.as_ref(), old.as_ref().map(|old| &old.selector)]);
        }
        match object {
            Some(object) => self.overview.policies.insert(key.clone(), object),
            None => self.overview.policies.remove(key),
        };
        readable
    }

    /// Marks the Collectors beside `key` that one of the selectors may select.
    pub(super) fn touch_selected(&mut self, key: &Key, selectors: &[Option<&Selector>]) {
        if self.cold > 0 {
            return;
        }
        let listing = self.listing.borrow();
        let touched = self.estate.collectors_in(&key.namespace).filter(|collector| {
            let subject = Subject {
                id: &collector.id,
                local: listing.items.get(&collector.id).map(|remote| &remote.local_attributes),
            };
            selectors.iter().flatten().any(|selector| selector.selects(subject) != Some(false))
        });
        self.dirty.extend(touched.map(|collector| collector.id.clone()));
    }
}
