//! One rollout, and what it needs next.

mod answers;

use fleet_shared::rollout::Schedule;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    canaries::Canaries,
    course::Owner,
    observer::Observer,
    pair::{Member, View},
    progress::{Note, Progress, Reader},
    record::{Outcome, Phase, Record},
    sample::Sample,
    step::{Finding, Terms, Trial},
    task::{Ask, Round},
    version::Version,
    writes::{Settled, Traces, Writes},
};
use crate::{
    clock::earliest,
    interned::Text,
    pipelines::{
        index::Index,
        object::PipelineObject,
        wish::{RolloutWish, is_approved},
    },
    reason::Reason,
    reconcile::{Attempts, Closed, Purpose},
};

/// What a look at a rollout comes to.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) call: Option<(Ask, Purpose)>,
    pub(super) round: Option<Round>,
    pub(super) wake: Option<Instant>,
    /// Whether its record is needed no more.
    pub(super) is_over: bool,
}

/// What a look reads.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) owner: Owner<'a>,
    pub(super) index: &'a Index,
    pub(super) view: &'a View<'a>,
    pub(super) is_calling: bool,
    /// The record, as far as it is known to be stored.
    pub(super) saved: Option<&'a Record>,
    /// Whether the last try to store it has failed.
    pub(super) cannot_save: bool,
}

#[derive(Debug)]
pub(super) struct Rollout {
    record: Record,
    traces: Traces,
    observer: Observer,
    trial: Trial,
    attempts: Attempts,
    note: Note,
}

impl Rollout {
    pub(super) fn new(record: Record, now: Instant) -> Self {
        let (canary, canaries) = match record.has_begun {
            true => (Member::default(), Canaries::unknown()),
            false => (Member::absent(), Canaries::default()),
        };
        Self {
            record,
            traces: Traces { canary, ..Traces::default() },
            observer: Observer::new(canaries, now),
            trial: Trial::default(),
            attempts: Attempts::default(),
            note: Note::Nothing,
        }
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn progress(&self, reader: Reader) -> Progress {
        Progress::of(&self.record, &self.note, &self.observer.canaries.count(), reader)
    }

    /// The collectors that it has marked, or is about to.
    pub(super) fn collectors(&self) -> impl Iterator<Item = &Text> {
        self.observer.canaries.ids().chain(self.traces.moves.to_mark())
    }

    pub(super) fn look(&mut self, case: Case<'_>) -> Plan {
        if let Some(plan) = self.halt(case) {
            self.observer.pause();
            self.trial.doubt_checks();
            return plan;
        }
        loop {
            self.change(|record| record.steer(case.owner, case.view));
            if case.is_calling {
                return Plan::default();
            }
            self.make_way_for_remains(case);
            if !self.holds_its_name(case) {
                match self.record.phase {
                    Phase::Step { .. } => self.change(|record| record.phase = Phase::Ending(Outcome::Superseded)),
                    Phase::RolledBack(_) => return Plan { is_over: true, ..Plan::default() },
                    Phase::Ending(_) => {}
                }
            }
            let plan = match (self.record.phase.clone(), case.owner.object()) {
                (Phase::Ending(outcome), _) => self.end(&outcome, case),
                (Phase::Step { place, moved_at }, Some(object)) => self.step(place, moved_at, object, case),
                (Phase::RolledBack(_), Some(object)) => Some(self.defend(object, case)),
                (_, None) => None,
            };
            // Without a plan, the phase has moved on.
            if let Some(plan) = plan {
                return plan;
            }
        }
    }

    /// Stops everything for a pause, the brake or the freeze.
    fn halt(&mut self, case: Case<'_>) -> Option<Plan> {
        let purpose = match case.owner {
            Owner::Silent => return Some(Plan::default()),
            Owner::Deleted { since, .. } => Purpose::Deletion(since),
            _ => Purpose::Change,
        };
        let Closed { setback, until } = case.view.gate(purpose, &Attempts::default()).err()?;
        if matches!(self.record.phase, Phase::RolledBack(_)) {
            self.change(|record| record.steer(case.owner, case.view));
        }
        self.note = setback.map_or(Note::Nothing, Note::Held);
        Some(Plan { wake: until, ..Plan::default() })
    }

    /// Changes the record, and starts afresh whatever belongs to a phase.
    fn change(&mut self, change: impl FnOnce(&mut Record)) {
        let before = self.record.phase.clone();
        change(&mut self.record);
        if self.record.phase == before {
            return;
        }
        self.trial = Trial::default();
        self.note = Note::Nothing;
        self.attempts.forgive();
        self.observer.drop_sample();
        self.queue_unmarking();
    }

    /// At an ending, the marks that are known need not wait for a list.
    fn queue_unmarking(&mut self) {
        if matches!(self.record.phase, Phase::Ending(_)) {
            self.traces.moves.set(self.observer.canaries.ids().cloned(), Vec::new());
        }
    }

    /// With two marks about, a collector could get both versions. So this one ends, and then takes the other on to end it.
    fn make_way_for_remains(&mut self, case: Case<'_>) {
        let object = case.owner.object().filter(|_| !matches!(self.record.phase, Phase::Ending(_)));
        let Some(mark) = object.and_then(|object| self.record.stray_mark(object, case.index, case.view)) else {
            return;
        };
        let phase = Phase::Ending(Outcome::Superseded);
        if self.record.has_begun {
            return self.change(|record| record.phase = phase);
        }
        self.start_over(Record { mark, has_begun: true, phase, ..self.record.clone() }, case.view);
    }

    /// Only what is known of the stable pipeline carries over.
    fn start_over(&mut self, record: Record, view: &View<'_>) {
        let stable = std::mem::take(&mut self.traces.stable);
        *self = Self::new(record, view.now.instant);
        self.traces.stable = stable;
    }

    /// Whether no other has a pipeline of the stable one's name. One of ours that a list had hidden becomes the stable version.
    fn holds_its_name(&mut self, case: Case<'_>) -> bool {
        let Ok(Some(found)) = self.traces.stable.find(&self.record.pipeline, case.index) else { return true };
        let is_ours = self.record.owns(found, case.view);
        if is_ours {
            let config_type = case.owner.object().and_then(|object| object.wanted.config_type.as_ref());
            self.record.stable.get_or_insert_with(|| Version::of(found).or_of_type(config_type));
            self.record.id = Some(found.id.clone());
        }
        is_ours
    }

    fn writes<'a>(&'a self, case: Case<'a>) -> Writes<'a> {
        Writes { record: &self.record, traces: &self.traces, owner: case.owner, index: case.index, view: case.view }
    }

    /// Passes a call through the gate. A write waits until a restart would go on from it.
    fn plan_for(&mut self, ask: Ask, purpose: Purpose, case: Case<'_>) -> Plan {
        let purpose = if ask.is_write() { purpose } else { Purpose::Read };
        if let Some(failure) = self.attempts.failure() {
            self.note = Note::Held(failure.clone());
        }
        if let Err(Closed { until, .. }) = case.view.gate(purpose, &self.attempts) {
            return Plan { wake: until, ..Plan::default() };
        }
        let is_covered = case.saved.is_some_and(|saved| saved.covers(&self.record));
        if ask.is_write() && !is_covered && !self.is_emergency(case) {
            return Plan::default();
        }
        Plan { call: Some((ask, purpose)), ..Plan::default() }
    }

    /// Switching off and deleting are how people stop harm, so a record that cannot be stored does not hold them up.
    fn is_emergency(&self, case: Case<'_>) -> bool {
        let is_withdrawn = case.owner.takes_all() || case.owner.is_switched_off();
        case.cannot_save && is_withdrawn && self.record.phase != Phase::Ending(Outcome::Promoted)
    }

    fn defend(&mut self, object: &PipelineObject, case: Case<'_>) -> Plan {
        match self.writes(case).forward(&self.record.new_version(object, case.view)) {
            Err(ask) if !case.view.options.report_drift => self.plan_for(ask, Purpose::Repair, case),
            _ => Plan::default(),
        }
    }

    fn end(&mut self, outcome: &Outcome, case: Case<'_>) -> Option<Plan> {
        self.note = Note::Nothing;
        let settled: Settled = self.writes(case).back(outcome);
        let Err(ask) = settled else {
            let next = self.record.after_ending(outcome, case.owner, case.view);
            let Some(next) = next.filter(|_| self.holds_its_name(case)) else {
                return Some(Plan { is_over: true, ..Plan::default() });
            };
            self.start_over(next, case.view);
            return None;
        };
        let searchable_at = self.traces.sweep.not_before().max(Some(self.observer.settled_at()));
        if matches!(ask, Ask::Search(_)) && searchable_at > Some(case.view.now.instant) {
            return Some(Plan { wake: searchable_at, ..Plan::default() });
        }
        let purpose =
            if let Owner::Deleted { since, .. } = case.owner { Purpose::Deletion(since) } else { Purpose::Change };
        Some(self.plan_for(ask, purpose, case))
    }

    fn step(
        &mut self,
        place: usize,
        moved_at: Option<Timestamp>,
        object: &PipelineObject,
        case: Case<'_>,
    ) -> Option<Plan> {
        let now = case.view.now;
        let new = self.record.new_version(object, case.view);
        let pending = self.writes(case).forward(&new).err();
        let (wish, schedule) = match usable_schedule(object, place) {
            Ok(usable) => usable,
            Err(note) => {
                self.note = note;
                return Some(pending.map(|ask| self.plan_for(ask, Purpose::Change, case)).unwrap_or_default());
            }
        };
        if pending.is_none() && self.trial.is_moving {
            self.trial.is_moving = false;
            self.record.phase = Phase::Step { place, moved_at: moved_at.or(Some(now.wall)) };
            return None;
        }
        // What canaries report while either pipeline is wrong says nothing about the new version.
        if pending.is_some() {
            self.observer.stop_clock();
        }

        let spent = &self.record.spent.approve;
        let is_approved = is_approved(&wish.decisions.approve, spent, object.meta.generation, place);
        let terms = Terms { schedule, place, moved_at, has_checks: !wish.checks.is_empty(), is_approved };
        let finding = self.trial.judge(&terms, &mut self.observer, now);
        let needs_canaries = finding == Finding::Pick;
        let mut plan = self.follow(finding, &terms, object, wish, case)?;

        match pending {
            Some(ask) => plan.add(self.plan_for(ask, Purpose::Change, case)),
            None => self.attempts.forgive(),
        }
        if self.record.has_begun && plan.call.is_none() {
            plan.add_read(self.observer.watch(&self.record.mark, &new, now.instant));
        }
        if !needs_canaries {
            self.observer.drop_sample();
        } else if plan.call.is_none() {
            let begin = || Sample::new(&self.record, &new, &schedule.steps[place], now.instant);
            plan.add_read(self.observer.sample(begin, now.instant));
        }
        Some(plan)
    }

    /// `None` if the finding ends the step.
    fn follow(
        &mut self,
        finding: Finding,
        terms: &Terms<'_>,
        object: &PipelineObject,
        wish: &RolloutWish,
        case: Case<'_>,
    ) -> Option<Plan> {
        let mut plan = Plan::default();
        match finding {
            Finding::Pick => self.note = Note::Step(self.why_picking().into()),
            Finding::AwaitApproval => self.note = Note::AwaitingApproval,
            Finding::Wait(why, until) => {
                self.note = Note::Step(why);
                plan.wake = until;
            }
            Finding::Check(id) => {
                let canaries = self.observer.canaries.ids().cloned().collect();
                plan.round = Some(Round { id, checks: wish.checks.clone(), canaries });
            }
            Finding::Fail(cause) => {
                self.change(|record| record.roll_back(cause, Some(object)));
                return None;
            }
            Finding::Pass => {
                let next = terms.place + 1;
                match next < terms.schedule.steps.len() {
                    true => self.change(|record| record.phase = Phase::step(next)),
                    false => self.change(|record| record.promote(object, case.view)),
                }
                return None;
            }
        }
        Some(plan)
    }

    fn why_picking(&self) -> &str {
        match self.observer.blind() {
            Some(why) => why,
            None if self.trial.lacks_candidates => {
                "no collector that would get the new version is enabled, has lately reported a loaded configuration, \
                 and has room for an attribute"
            }
            None => "picking its canaries",
        }
    }
}

impl Plan {
    fn add(&mut self, other: Self) {
        self.call = other.call;
        self.wake = earliest([self.wake, other.wake]);
    }

    fn add_read(&mut self, read: Result<Ask, Instant>) {
        match read {
            Ok(ask) => self.call = Some((ask, Purpose::Read)),
            Err(moment) => self.wake = earliest([self.wake, Some(moment)]),
        }
    }
}

/// The schedule to follow, or why no collector may be moved.
fn usable_schedule(object: &PipelineObject, place: usize) -> Result<(&RolloutWish, &Schedule), Note> {
    let invalid = |why: &str| Note::Held(Reason::InvalidConfig.stalled(why));
    let wish = object.rollout.as_deref().ok_or(Note::Nothing)?;
    match &wish.schedule {
        _ if !object.wanted.enabled => Err(Note::Step("waiting, because spec.enabled is false".into())),
        _ if object.wanted.matchers.is_empty() => Err(invalid("a Pipeline with spec.rollout needs a matcher")),
        Ok(schedule) if place < schedule.steps.len() => Ok((wish, schedule)),
        Ok(_) => Err(invalid("the rollout's record names a step that the spec does not have")),
        Err(why) => Err(invalid(why)),
    }
}
