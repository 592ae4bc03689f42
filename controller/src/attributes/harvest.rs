//! Guards a sync's last good result against what a fetch brings.

use fleet_shared::{
    resources::{ExternalAttributeSyncStatus, OwnerKind},
    text::counted,
    watch::Key,
};

use super::{assess::View, layers::Sync, objects::Objects, selector::Subject};
use crate::{
    interned::Text,
    reason::Reason,
    setback::Setback,
    sources::{Harvest, Records},
};

/// A sync, as it is before a fetch is taken in.
pub(super) struct Before<'a> {
    pub(super) key: &'a Key,
    pub(super) sync: &'a Sync,
    pub(super) status: &'a ExternalAttributeSyncStatus,
    pub(super) allows_empty: bool,
    pub(super) objects: &'a Objects,
    pub(super) view: &'a View<'a>,
}

impl Before<'_> {
    /// Refuses a result that would withdraw everything, and keeps the last good value for a bad one.
    pub(super) fn guard(&self, harvest: &mut Harvest) -> Result<(), Setback> {
        if self.is_emptied_by(harvest) && !self.allows_empty {
            let records = counted(harvest.seen, "record");
            return Err(Reason::Stalled.stalled(format!(
                "the source gave {records}, and none with the ID of a selected collector and a mapped field; \
                 the last good attributes stay, unless allowEmptyResults is set"
            )));
        }
        let stored = self.stored_values(harvest);
        for (id, key, _) in &harvest.skipped {
            let last_good = self.sync.records.as_deref().unwrap_or(&stored);
            if let Some(value) = last_good.get(id).and_then(|record| record.attributes.get(key)) {
                let record = harvest.records.entry(id.clone()).or_default();
                record.attributes = record.attributes.iter().cloned().chain([(key.clone(), value.clone())]).collect();
            }
        }
        Ok(())
    }

    fn is_emptied_by(&self, harvest: &Harvest) -> bool {
        let before = self.sync.records.as_deref();
        if !harvest.records.is_empty() {
            return !self.reaches_anyone(&harvest.records) && before.is_some_and(|before| self.reaches_anyone(before));
        }
        let had_any = match before {
            Some(before) => !before.is_empty(),
            None => self.status.last_success_time.is_some() || self.status.records_applied > 0,
        };
        harvest.seen > 0 || had_any
    }

    fn reaches_anyone(&self, records: &Records) -> bool {
        let may_select = |id: &Text| {
            let local = self.view.listing.items.get(id).map(|remote| &remote.local_attributes);
            local.is_none() || self.sync.selector.selects(Subject { id, local }) == Some(true)
        };
        let mut collectors = self.objects.collectors_in(&self.key.namespace);
        collectors.any(|collector| records.contains_key(&collector.id) && may_select(&collector.id))
    }

    /// The values from syncs in the Collectors' statuses, where they are needed in place of the last result.
    fn stored_values(&self, harvest: &Harvest) -> Records {
        let mut records = Records::new();
        if self.sync.records.is_some() || harvest.skipped.is_empty() {
            return records;
        }
        for collector in self.objects.collectors_in(&self.key.namespace) {
            let from_syncs =
                collector.stored_owners().iter().filter(|ours| ours.kind == OwnerKind::ExternalAttributeSync);
            let record = records.entry(collector.id.clone()).or_default();
            let values = from_syncs.map(|ours| (ours.key.clone(), ours.value.clone()));
            record.attributes = record.attributes.iter().cloned().chain(values).collect();
        }
        records
    }
}
