//! The changes that the brake would hold, and those that carry their approval.

use std::collections::BTreeSet;

use fleet_shared::resources::{Kind, keys::APPROVE_LOSS};

use super::report::{HeldChange, Report};
use crate::{
    fleet::{RemotePipeline, snapshot::Items},
    pipelines::plan::Objects,
    rehearsal::Rehearsal,
};

/// Reports what a rehearsal has come to rest with. Gives the names in Fleet of the pipelines whose loss is approved.
pub(super) fn find(
    rehearsal: &Rehearsal,
    objects: &Objects,
    before: &Items<RemotePipeline>,
    report: &mut Report,
) -> BTreeSet<String> {
    let held = rehearsal.held_changes();
    let held_pipelines: BTreeSet<_> =
        held.iter().filter(|held| held.kind == Kind::Pipeline).map(|held| &held.key).collect();
    let mut approved: BTreeSet<String> = rehearsal.approved_losses().map(ToString::to_string).collect();
    for (key, object) in objects {
        let is_edit = object.meta.deleted.is_none() && !object.was_in_sync();
        if is_edit && object.approves_loss_of(0) && !held_pipelines.contains(key) {
            let stored = before.get(object.status.id.as_str()).map_or(&object.wanted, |stored| stored);
            approved.insert(stored.name.clone());
        }
    }

    for held in held {
        report.held.push(HeldChange {
            kind: held.kind,
            object: held.key.to_string(),
            annotation: (!held.is_on_configmap()).then(|| format!("{APPROVE_LOSS}: {}", held.approval)),
            message: held.why,
        });
    }
    let wave = rehearsal.held_wave().map(|why| format!("{why}, so they trip the brake, and wait for a decision"));
    report.notes.extend(wave);
    approved
}
