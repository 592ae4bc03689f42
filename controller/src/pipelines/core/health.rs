//! Hands the counts of collectors' state to the rollouts and the statuses that wait for them.

use fleet_shared::watch::Key;

use super::{Pipelines, View};
use crate::{
    fleet::{FleetError, Page, read_interval},
    pipelines::ownership::Ownership,
};

/// Who wants a count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HealthReader {
    Rollout(Key),
    Delivery(Key),
}

impl Pipelines {
    pub(super) fn handle_health(&mut self, page: Result<Page, FleetError>, view: &View<'_>) {
        let now = view.now.instant;
        let ownership = Ownership { objects: &self.objects, index: &self.index, options: view.options };
        for (reader, count) in self.health.handle_page(page, read_interval(view.resync), now) {
            match &reader {
                HealthReader::Rollout(key) => self.rollouts.handle_count(key, count, ownership, view),
                HealthReader::Delivery(key) => {
                    if let Some(history) = self.histories.get_mut(key) {
                        history.handle_count(count, now);
                    }
                }
            }
            let (HealthReader::Rollout(key) | HealthReader::Delivery(key)) = &reader;
            self.agenda.touch(key);
        }
    }
}
