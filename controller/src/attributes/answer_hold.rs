//! Holds a sync's answer that would take a key or a pipeline from too many collectors.

use std::collections::{BTreeMap, BTreeSet};

use fleet_shared::resources::{ExternalAttributeSyncStatus, Kind};

use super::{assess::View, holds::Losses};
use crate::{
    cluster::Meta,
    controls::{self, Cause, HeldChange, LossCount, RecentLosses},
    interned::Text,
    setback::Setback,
};

/// What one sync's answers have taken lately, and the answer that waits.
#[derive(Debug, Default)]
pub(super) struct AnswerHold {
    /// By key.
    pub(super) recent: BTreeMap<Text, RecentLosses>,
    /// Its records are not kept. An approval has the source asked again, and holds for an answer that loses no more.
    pub(super) held: Option<HeldChange>,
    is_asked_again: bool,
}

impl AnswerHold {
    /// Lets an answer through, unless it takes a key or a pipeline from too many and has no approval. Says whether it has one.
    pub(super) fn handle_answer(
        &mut self,
        of_keys: BTreeMap<Text, LossCount>,
        of_pipelines: &Losses,
        (kind, meta, status): (Kind, &Meta, &ExternalAttributeSyncStatus),
        view: &View<'_>,
    ) -> Result<bool, Setback> {
        let limit = view.controls.loss_limit();
        let over: Vec<_> = of_keys.iter().filter(|(_, count)| limit.holds(count.loss())).collect();
        let keys: Vec<&Text> = over.iter().map(|(key, _)| *key).collect();
        let pipelines: BTreeSet<&Text> = of_pipelines.pipelines_over_limit().collect();
        // The time of the last good answer makes an approval good for one answer only.
        let change =
            serde_json::json!([&*meta.uid, meta.generation, status.last_success_time, keys, pipelines]).to_string();
        let lost = over.iter().map(|(_, count)| count.loss().lost).fold(of_pipelines.worst(), usize::max);

        if lost > 0 && !view.controls.approves(&change, lost) {
            let mut takings: Vec<_> =
                over.iter().map(|(key, count)| format!("{key} from {}", count.describe())).collect();
            takings.extend(of_pipelines.describe());
            let why = format!("the source's answer would take {}", takings.join("; "));
            let held = self.held.insert(view.controls.hold(kind, &meta.key, Cause::Answer, why, (&change, lost)));
            self.is_asked_again = false;
            return Err(held.setback());
        }

        self.held = None;
        for (key, count) in of_keys {
            self.recent.entry(key).or_default().add(count, limit, view.now.instant);
        }
        Ok(lost > 0)
    }

    /// Says, once, that the answer that waits has been approved or that the brake is off.
    pub(super) fn poll_approval(&mut self, controls: &controls::State) -> bool {
        let Some(held) = self.held.as_ref().filter(|_| !self.is_asked_again) else { return false };
        self.is_asked_again = controls.has_approval(held) || !controls.loss_limit().is_on();
        self.is_asked_again
    }
}
