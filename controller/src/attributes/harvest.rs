//! Guards a sync's last good result against what a fetch brings.

use std::collections::BTreeMap;

use fleet_shared::{
    resources::{AttributeMapping, ExternalAttributeSyncStatus, OwnerKind},
    text::counted,
    watch::Key,
};

use super::{
    assess::View,
    collector::CollectorObject,
    layers::{Lookup, Sync},
    objects::Objects,
    selector::Subject,
};
use crate::{
    claims::{Claims, Record},
    controls::{LossCount, RecentLosses},
    interned::{Attributes, Text},
    reason::Reason,
    setback::Setback,
    sources::Harvest,
};

/// A sync, as it is before a fetch is taken in.
pub(super) struct Before<'a> {
    pub(super) key: &'a Key,
    pub(super) sync: &'a Sync,
    pub(super) status: &'a ExternalAttributeSyncStatus,
    pub(super) mapping: &'a AttributeMapping,
    pub(super) allows_empty: bool,
    pub(super) objects: &'a Objects,
    pub(super) claims: &'a Claims,
    pub(super) view: &'a View<'a>,
}

/// A collector that the sync may select, and its object if the sync goes by those.
type Candidate<'a> = (Subject<'a>, Option<&'a CollectorObject>);

impl<'a> Before<'a> {
    /// Refuses a result that would withdraw everything, and keeps the last good value for a bad one.
    pub(super) fn guard(&self, harvest: &mut Harvest) -> Result<(), Setback> {
        if self.is_emptied_by(harvest) && !self.allows_empty {
            let records = counted(harvest.seen, "record");
            let missing = harvest.missing_fields.first().map(|name| format!(", as no record has the field {name}"));
            return Err(Reason::Stalled.stalled(format!(
                "the source gave {records}, and none with the ID of a selected collector and a mapped field{}; \
                 the last good attributes stay, unless allowEmptyResults is set",
                missing.unwrap_or_default()
            )));
        }
        if let Some(field) = self.vanished_field(harvest).filter(|_| !self.allows_empty) {
            return Err(Reason::Stalled.stalled(format!(
"no record has the field {field} any longer; the last good attributes stay, until it is back or the mapping no longer names it"
)));
        }
        self.keep_last_good(harvest);
        Ok(())
    }

    /// For each mapped key, the active collectors that would lose it. `allowEmptyResults` means that all may.
    pub(super) fn losses(&self, harvest: &Harvest, recent: &BTreeMap<Text, RecentLosses>) -> BTreeMap<Text, LossCount> {
        let is_unchanged =
            self.sync.join == self.sync.next_join && self.sync.records.as_deref() == Some(&harvest.records);
        if is_unchanged
            || !self.view.controls.loss_limit().is_on()
            || (self.allows_empty && self.is_emptied_by(harvest))
        {
            return BTreeMap::new();
        }
        let none = RecentLosses::default();
        let mut losses: BTreeMap<Text, LossCount> =
            self.sync.keys.iter().map(|key| (key.clone(), LossCount::default())).collect();
        for candidate in self.candidates() {
            let (subject, _) = candidate;
            let listed = self.view.listing.items.get(subject.id);
            let Some(remote) = listed.filter(|remote| remote.marked_inactive_at.is_none()) else { continue };
            let before = self.last_good(candidate);
            let after = match Lookup::of(subject, &harvest.records, self.sync.next_join.as_ref()) {
                Lookup::Found(_, record) => Some(&record.attributes),
                Lookup::Ambiguous(_) => Some(&before),
                Lookup::Missing => None,
            };
            for (key, count) in &mut losses {
                let had = before.get(key).is_some();
                let has = after.is_some_and(|after| after.get(key).is_some());
                count.see(&remote.id, [had, has], recent.get(key).unwrap_or(&none), self.view.now.instant);
            }
        }
        losses
    }

    /// A mapped field that no record has, and whose key some collector has from this sync.
    fn vanished_field(&self, harvest: &Harvest) -> Option<&'a str> {
        let mut missing =
            self.mapping.attribute_fields.iter().filter(|(_, field)| harvest.missing_fields.contains(field));
        let is_in_use = |key: &str| self.candidates().any(|candidate| self.last_good(candidate).get(key).is_some());
        missing.find(|(key, _)| is_in_use(key)).map(|(_, field)| field.as_str())
    }

    fn keep_last_good(&self, harvest: &mut Harvest) {
        let mut skipped = BTreeMap::<&Text, Vec<&Text>>::new();
        for (record, key, _) in &harvest.skipped {
            skipped.entry(record).or_default().push(key);
        }
        if skipped.is_empty() {
            return;
        }
        for candidate in self.candidates() {
            let Some((name, keys)) = skipped.get_key_value(&Text::from(&*self.sync.next_key(candidate.0))) else {
                continue;
            };
            let last_good = self.last_good(candidate);
            let kept: Vec<_> = last_good.iter().filter(|(key, _)| keys.contains(&key)).cloned().collect();
            if !kept.is_empty() {
                let mut record = harvest.records.entry((*name).clone()).or_default();
                let full_name = self.sync.next_join.as_ref().map(|join| candidate.0.value(&join.attribute));
                if let Some(place) = full_name.and_then(|name| record.place_of(name)) {
                    record = &mut record.namesakes[place].1;
                }
                record.attributes = record.attributes.iter().cloned().chain(kept).collect();
            }
        }
    }

    fn is_emptied_by(&self, harvest: &Harvest) -> bool {
        if !harvest.records.is_empty() {
            let gets_any = |(subject, _): Candidate<'_>| harvest.records.contains_key(&*self.sync.next_key(subject));
            let knows_the_past = self.sync.records.is_some() || self.key.namespace.is_empty();
            let had_any = |candidate| !self.last_good(candidate).is_empty();
            return !self.candidates().any(gets_any) && knows_the_past && self.candidates().any(had_any);
        }
        let had_any = match &self.sync.records {
            Some(before) => !before.is_empty(),
            None => self.status.last_success_time.is_some() || self.status.records_applied > 0,
        };
        harvest.seen > 0 || had_any
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate<'a>> {
        let listed = &self.view.listing.items;
        let unbound =
            listed.values().take_while(|_| self.key.namespace.is_empty()).map(|remote| (Subject::of(remote), None));
        let with_object = |object: &'a CollectorObject| (Subject::among(listed, &object.id), Some(object));
        let all = unbound.chain(self.objects.collectors_in(&self.key.namespace).map(with_object));
        all.filter(|(subject, _)| subject.local.is_none() || self.sync.selector.selects(*subject) == Some(true))
    }

    /// What a collector has from the sync: by the last result, or else by its status, or else by its claims.
    fn last_good(&self, (subject, object): Candidate<'_>) -> Attributes {
        if self.sync.records.is_some() {
            return self.sync.record_for(subject).map(|(_, record)| record.attributes.clone()).unwrap_or_default();
        }
        if let Some(object) = object {
            let from_syncs = object.stored_owners().iter().filter(|ours| ours.kind == OwnerKind::ExternalAttributeSync);
            return from_syncs.map(|ours| (ours.key.clone(), ours.value.clone())).collect();
        }
        let in_fleet = self.view.listing.items.get(subject.id).map(|remote| &remote.remote_attributes);
        let claims = self.claims.ask(subject.id).into_iter().flat_map(Record::claims);
        let own = claims.filter(|claim| {
            !claim.orphaned && claim.kind == OwnerKind::ClusterAttributeSync && claim.owner == self.sync.owner
        });
        own.filter_map(|claim| Some((claim.key.clone(), in_fleet?.get(&claim.key)?.clone()))).collect()
    }
}
