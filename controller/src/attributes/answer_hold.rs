//! Holds a sync's answer that would take a key from too many collectors.

use std::collections::BTreeMap;

use fleet_shared::resources::ExternalAttributeSyncStatus;

use super::assess::View;
use crate::{
    cluster::Meta,
    controls::{self, LossCount, RecentLosses},
    interned::Text,
    reason::Reason,
    setback::Setback,
};

/// What one sync's answers have taken lately, and the answer that waits.
#[derive(Debug, Default)]
pub(super) struct AnswerHold {
    /// By key.
    pub(super) recent: BTreeMap<Text, RecentLosses>,
    held: Option<HeldAnswer>,
}

/// Its records are not kept. An approval has the source asked again, and holds for an answer that loses no more.
#[derive(Debug)]
struct HeldAnswer {
    change: String,
    lost: usize,
    is_asked_again: bool,
}

impl AnswerHold {
    pub(super) fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    /// An edit has the source asked anew, and may end the hold.
    pub(super) fn reset(&mut self) {
        self.held = None;
    }

    /// Lets an answer through, unless one of its `losses` is over the limit and has no approval.
    pub(super) fn handle_answer(
        &mut self,
        losses: BTreeMap<Text, LossCount>,
        (meta, status): (&Meta, &ExternalAttributeSyncStatus),
        view: &View<'_>,
    ) -> Result<(), Setback> {
        let limit = view.controls.loss_limit();
        let over: Vec<_> = losses.iter().filter(|(_, count)| limit.holds(count.loss())).collect();
        let keys: Vec<&Text> = over.iter().map(|(key, _)| *key).collect();
        // The time of the last good answer makes an approval good for one answer only.
        let change = serde_json::json!([&*meta.uid, meta.generation, status.last_success_time, keys]).to_string();
        let lost = over.iter().map(|(_, count)| count.loss().lost).max().unwrap_or_default();

        if lost > 0 && !view.controls.approves_answer(&change, lost) {
            let takings: Vec<_> = over.iter().map(|(key, count)| format!("{key} from {}", count.describe())).collect();
            let command = view.controls.command_to_approve_answer(&change, lost);
            self.held = Some(HeldAnswer { change, lost, is_asked_again: false });
            return Err(Reason::ChangeHeld.waiting(format!(
                "the source's answer would take {}, so the last good attributes stay. If that is meant: {command}",
                takings.join("; ")
            )));
        }

        self.held = None;
        for (key, count) in losses {
            self.recent.entry(key).or_default().add(count, limit, view.now.instant);
        }
        Ok(())
    }

    /// Says, once, that the answer that waits has been approved.
    pub(super) fn poll_approval(&mut self, controls: &controls::State) -> bool {
        let Some(held) = self.held.as_mut().filter(|held| !held.is_asked_again) else { return false };
        held.is_asked_again = controls.approves_answer(&held.change, held.lost);
        held.is_asked_again
    }
}
