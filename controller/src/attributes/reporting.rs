//! Writes Collectors' finalizers and statuses. Each is worked out when its turn comes, not before.

use fleet_shared::{
    resources::{Kind, keys::COLLECTOR_FINALIZER},
    watch::Key,
};

use super::{
    assess::{Assessment, View},
    engine::{Engine, with_view},
};
use crate::{cluster::Write, setback::Setback};

impl Engine {
    pub(super) fn report(&mut self) {
        if self.estate.switched_off.contains(&Kind::Collector) {
            self.unreported.clear();
        }
        while self.outbox.has_room()
            && let Some(key) = self.unreported.pop_front()
        {
            self.report_on(&key);
        }
    }

    fn report_on(&mut self, key: &Key) {
        let Some(collector) = self.estate.collectors.get(key) else { return };
        let Some(slot) = self.slots.get_mut(&collector.id) else { return };
        let (meta, quiet) = (&collector.meta, self.unreported.len() > 100);
        with_view!(self, view => {
            let found = match &slot.owner {
                Some(owner) if owner != key => {
                    let setback = Setback::waiting("Conflict", format!("the ID {} belongs to the Collector {owner}", collector.id));
                    Assessment { owner: Some(collector), setback: Some(setback), done: meta.deleted.is_some(), ..Assessment::default() }
                }
                _ => {
                    slot.reporting = false;
                    view.assess(&collector.id, slot)
                }
            };
            if let Some(hold) = found.finalizer_change() {
                let write = if hold { Write::Hold } else { Write::Release }(COLLECTOR_FINALIZER);
                if self.outbox.send(meta, write) && !hold {
                    self.context.tally.outcome(Kind::Collector, Ok("Deleted"));
                    if found.remote.is_none() && found.setback.is_none() && view.listing.listed_at.is_some() && !quiet {
                        self.events.normal(meta, "Deleted", "Fleet no longer has this collector");
                    }
                }
            } else if let Some(report) = found.report().filter(|report| !report.is_stored()) && self.outbox.send(meta, report.write()) {
                self.context.tally.outcome(Kind::Collector, report.setback.as_ref().map_or(Ok("Synced"), Err));
                self.context.tally.replaced(Kind::Collector, collector.recorded.last_ping.filter(|_| report.setback.is_none()));
                match &report.setback {
                    Some(setback) => self.events.warning(meta, setback.reason, &setback.message),
                    None if !quiet => self.events.normal(meta, "Synced", "Fleet has this collector's attributes"),
                    None => {}
                }
            }
        });
    }
}
