//! What a rollout makes of each answer.

use std::collections::BTreeSet;

use super::Rollout;
use crate::{
    fleet::{Fault, FleetError, Op, Page, Role, snapshot::LAG},
    interned::Text,
    pipelines::{
        request::{Answer, Request},
        rollout::{
            course::Owner,
            moves::Sequel,
            observer::read_interval,
            pair::View,
            record::{Cause, Outcome, Phase},
            task::{Reading, Reply},
        },
    },
    reconcile::Purpose,
    setback::Setback,
    sources::Checked,
};

impl Rollout {
    pub(in crate::pipelines::rollout) fn take_checks(&mut self, round: u64, checked: Checked, view: &View<'_>) {
        self.trial.take_checks(round, checked, view.now.instant + read_interval(view.resync));
    }

    /// Takes the answer to a call. Collectors that other rollouts have are `taken`.
    pub(in crate::pipelines::rollout) fn take(
        &mut self,
        reply: Reply,
        purpose: Purpose,
        taken: &BTreeSet<Text>,
        owner: Owner<'_>,
        view: &View<'_>,
    ) {
        let now = view.now.instant;
        match reply {
            Reply::Pipeline(role, request, answer) => self.take_pipeline(role, &request, &answer, purpose, owner, view),
            Reply::Marks(ids, op, answer) => self.take_marks(&ids, &op, answer, view),
            Reply::Page(_, Err(error)) => self.observer.take_failure(&error, view.resync, now),
            Reply::Page(Reading::Canaries, Ok(page)) => self.observer.take_canaries(page, view.resync, now),
            Reply::Page(Reading::Candidates, Ok(page)) => self.take_candidates(page, taken, view),
            Reply::Search(Err(error)) => self.back_off(&error, view),
            Reply::Search(Ok(search)) => {
                self.traces.sweep.take(&search, read_interval(view.resync), now);
                self.observer.canaries.keep_only(&search.marked);
                self.traces.moves.set(search.marked, Vec::new());
            }
        }
    }

    fn back_off(&mut self, error: &FleetError, view: &View<'_>) {
        let failures = self.attempts.failures() + 1;
        // A write of unknown outcome may still be on its way.
        let settled_at = view.now.instant + LAG * u32::from(error.fault == Fault::Unknown);
        let retry_at = view.retry_at(failures).max(settled_at);
        self.attempts.fail(failures, Some(Setback::of_call(error, false)), Some(retry_at));
    }

    fn take_pipeline(
        &mut self,
        role: Role,
        request: &Request,
        answer: &Answer,
        purpose: Purpose,
        owner: Owner<'_>,
        view: &View<'_>,
    ) {
        match role {
            Role::Stable => self.traces.stable.take(request, answer),
            Role::Canary => self.traces.canary.take(request, answer),
        }
        if purpose != Purpose::Read && matches!(self.record.phase, Phase::Step { .. }) {
            self.observer.canaries.forget_reports();
            self.observer.note_move(view.now.instant);
        }
        let error = match answer {
            Ok(_) if purpose == Purpose::Read => return,
            Ok(_) if purpose == Purpose::Repair => {
                self.attempts.forgive();
                return self.attempts.note_repair(view);
            }
            Ok(_) => return self.attempts.forgive(),
            Err(error) => error,
        };
        let step = match self.record.phase {
            _ if error.fault != Fault::Invalid || purpose == Purpose::Read => return self.back_off(error, view),
            Phase::Step { place, .. } => place + 1,
            Phase::Ending(Outcome::Promoted) if role == Role::Stable => 0,
            _ => return self.back_off(error, view),
        };
        // What Fleet has is then the stable version.
        if role == Role::Stable {
            self.record.stable = None;
        }
        let cause = Cause { step, why: format!("the pipeline was refused: {error}"), error: String::new() };
        self.change(|record| record.roll_back(cause, owner.object()));
    }

    fn take_marks(&mut self, ids: &[Text], op: &Op, answer: Result<(), FleetError>, view: &View<'_>) {
        let is_marking = op.value().is_some();
        let may_have_landed = answer.as_ref().err().is_none_or(|error| error.fault == Fault::Unknown);
        if may_have_landed {
            self.observer.note_move(view.now.instant);
        }
        match (is_marking, answer.is_ok()) {
            (true, has_landed) if may_have_landed => self.observer.canaries.add(ids, has_landed),
            (false, true) => self.observer.canaries.remove(ids),
            _ => {}
        }
        let Err(error) = answer else {
            self.attempts.forgive();
            self.traces.moves.succeeded(ids);
            // The ending may have begun while these were being marked.
            if is_marking {
                self.queue_unmarking();
            }
            return;
        };

        let sequel = self.traces.moves.failed(ids, &error);
        if sequel != Sequel::Smaller {
            self.back_off(&error, view);
        }
        // A list then tells who has the mark. In an ending that takes one call, and in a step it can take many.
        let is_ending = matches!(self.record.phase, Phase::Ending(_));
        if sequel == Sequel::ListAgain || (is_ending && sequel == Sequel::Smaller) {
            self.traces.moves.set([], Vec::new());
            self.trial.is_moving = false;
            self.trial.has_replaced = false;
        }
    }

    fn take_candidates(&mut self, page: Page, taken: &BTreeSet<Text>, view: &View<'_>) {
        let Some(sample) = self.observer.take_candidates(page) else { return };
        let canaries = &mut self.observer.canaries;
        if sample.was_filled && !canaries.are_certain() {
            return;
        }
        let count = canaries.count();
        let mut picked = None;
        if sample.was_filled {
            let idle = canaries.part_with_leavers();
            picked = sample.pick(canaries, self.traces.moves.refusing(), taken, view.now).map(|picks| (idle, picks));
        }
        self.trial.lacks_candidates = picked.is_none();
        let Some((idle, picks)) = picked else { return self.observer.postpone_sample(view.resync, view.now.instant) };

        let is_replacement = matches!(self.record.phase, Phase::Step { moved_at: Some(_), .. });
        let was_needed = count.left > 0 || !count.has_proof();
        self.trial.has_replaced = is_replacement && was_needed;
        self.trial.is_moving = true;
        // With no canary left that runs the new version, the hold so far has shown nothing.
        if let Phase::Step { moved_at, .. } = &mut self.record.phase
            && !count.has_proof()
        {
            *moved_at = None;
        }
        self.traces.moves.set(idle, picks);
        self.record.has_begun = true;
    }
}
