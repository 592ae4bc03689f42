//! The edits of Pipelines that the brake would hold, and those that carry their approval.

use std::collections::BTreeSet;

use fleet_shared::resources::keys::APPROVE_LOSS;
use tokio::time::Instant;

use super::report::{HeldEdit, Report};
use crate::{
    controls::{Approval, LossLimit, RecentLosses},
    fleet::Scan,
    pipelines::{
        edit_risk::{EditScan, Risk},
        object::Mode,
        plan::Objects,
    },
    rehearsal::FleetCopy,
};

/// Adds the held edits to the report, and gives the names in Fleet of the pipelines whose loss is approved.
pub(super) fn find(
    objects: &Objects,
    [before, after]: [&FleetCopy; 2],
    limit: LossLimit,
    report: &mut Report,
) -> BTreeSet<String> {
    let changing: BTreeSet<&str> = report.pipelines.iter().map(|change| change.name.as_str()).collect();
    let mut approved = BTreeSet::new();
    for object in objects.values() {
        let is_edit = object.mode == Mode::Managed && object.meta.deleted.is_none() && !object.was_in_sync();
        if !is_edit || !changing.contains(object.wanted.name.as_str()) {
            continue;
        }
        let namesake = || before.pipelines.values().find(|pipeline| pipeline.name == object.wanted.name);
        let Some(stored) = before.pipelines.get(object.status.id.as_str()).or_else(namesake) else { continue };
        let Some(risk) = Risk::of(object, stored, after.pipelines.values().map(|pipeline| &**pipeline)) else {
            continue;
        };

        let mut scan = EditScan::new(risk, [stored, &object.wanted], RecentLosses::default(), Instant::now());
        for collector in after.collectors.values() {
            scan.see(collector);
        }
        let loss = scan.count.loss();
        if object.approves_loss_of(loss.lost) {
            approved.insert(stored.name.clone());
        } else if limit.holds(loss) {
            report.held.push(HeldEdit {
                object: object.meta.key.to_string(),
                message: scan.describe(&stored.name),
                annotation: format!("{APPROVE_LOSS}: {}", Approval::offered(&object.digest, loss.lost)),
            });
        }
    }
    approved
}
