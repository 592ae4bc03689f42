//! Gathers what collectors and checks say in the present phase, and turns it into the event that ends the phase.

use std::{collections::BTreeSet, ops::ControlFlow, time::Duration};

use fleet_shared::rollout::Schedule;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    View,
    method::Method,
    progress::Note,
    record::{Phase, Reach, Record},
    task::{FleetCall, Lookup, Round},
    transitions::{Event, Inputs},
    version::Version,
};
use crate::{
    clock::earliest,
    delivery::{HealthCount, HealthRequest, Urgency},
    fleet::{Audience, FleetError, MarkValue, Page, Stage, read_interval},
    interned::Text,
    pipelines::rollout_config::is_approved,
    rollout::{
        AfterFailure, Baseline, BaselineAnalysis, Canaries, Checks, Count, Failure, FleetAnalysis, Group, MarkChange,
        MarkSearch, MarkWrites, Observer, Sample, SearchProgress, Selection, Selector, StepAnalysis, StepInputs,
        StepState, Target, Verdict,
    },
    sources::{CheckVariables, Checked},
};

/// A step that has too few canaries looks for more this often.
const SELECT_EVERY: Duration = Duration::from_secs(60);
/// An ending waits no longer for canaries to let go of the copies. It is three times Alloy's default polling interval.
const LONGEST_DRAIN: Duration = Duration::from_secs(180);

/// What a rollout wants done next.
#[derive(Debug, Default)]
pub(super) struct Needs {
    pub(super) call: Option<FleetCall>,
    /// Whether that call is only the regular read of the canaries.
    pub(super) is_routine: bool,
    pub(super) lookup: Option<Lookup>,
    pub(super) round: Option<Round>,
    pub(super) wake: Option<Instant>,
    pub(super) note: Note,
}

/// What judging reads.
pub(super) struct Context<'a> {
    pub(super) inputs: &'a Inputs<'a>,
    /// When the pipeline that serves this phase was last written, by Fleet's clock.
    pub(super) written_at: Option<Timestamp>,
    pub(super) view: &'a View<'a>,
}

/// What is known in one phase. After a restart it is all found out again.
#[derive(Debug)]
struct PhaseEvidence {
    /// When the phase began, or a pipeline was last written in it.
    written_at: Instant,
    selector: Selector,
    next_sample: Instant,
    /// Why the step has fewer canaries than it asks for, or none.
    shortage: Option<String>,
    step: StepAnalysis,
    baseline: Option<BaselineAnalysis>,
    fleet: Option<FleetAnalysis>,
    /// Why the fleet or its state cannot be listed.
    obstacle: Option<String>,
    checks: Checks,
    has_seen_approval: bool,
}

impl PhaseEvidence {
    fn new(record: &Record, now: Instant) -> Self {
        let state = if let Phase::Step { state, .. } = record.phase { state } else { StepState::Loading };
        Self {
            written_at: now,
            selector: Selector::new(record.key().to_string(), record.mark.clone()),
            next_sample: now,
            shortage: None,
            step: StepAnalysis::resume(state),
            baseline: None,
            fleet: None,
            obstacle: None,
            checks: Checks::default(),
            has_seen_approval: false,
        }
    }
}

#[derive(Debug)]
pub(super) struct Evidence {
    observer: Observer,
    marks: MarkWrites,
    search: SearchProgress,
    phase: PhaseEvidence,
}

/// The mark of the canaries that a phase is about.
fn mark_value(phase: &Phase) -> MarkValue {
    let stage = match phase {
        Phase::Trial { .. } | Phase::BeforeTrialOnAll(_) | Phase::TrialOnAll(..) => Stage::Trial,
        _ => Stage::Canary,
    };
    MarkValue { stage, step_index: phase.step_index().unwrap_or_default() }
}

fn audience(version: &Version) -> Audience {
    Audience::of(&version.named(""))
}

/// Whom the present step is for, if it has canaries.
fn target(record: &Record, inputs: &Inputs<'_>) -> Option<Target> {
    let value = mark_value(&record.phase);
    let step = inputs.schedule.steps.get(record.phase.step_index()?)?.clone();
    let mut audiences = vec![audience(inputs.new)];
    match value.stage {
        Stage::Canary if !record.method.has_canaries() => return None,
        // A switch is in the stable pipeline, which has the stable matchers.
        Stage::Canary if record.method == Method::Switch => audiences.extend(record.stable.as_ref().map(audience)),
        _ => {}
    }
    // A change of matchers is tried where it makes a difference.
    let stable = record.stable.as_ref().filter(|_| inputs.rewrites.changes_matchers);
    Some(Target { value, audiences, last_choice: stable.map(audience), step })
}

impl Evidence {
    pub(super) fn new(record: &Record, now: Instant) -> Self {
        let canaries = if record.has_begun { Canaries::unknown() } else { Canaries::default() };
        Self {
            observer: Observer::new(canaries, now),
            marks: MarkWrites::default(),
            search: SearchProgress::default(),
            phase: PhaseEvidence::new(record, now),
        }
    }

    pub(super) fn count(&self, phase: &Phase) -> Count {
        self.observer.canaries.count(mark_value(phase), Group::All)
    }

    pub(super) fn shortage(&self) -> Option<&str> {
        self.phase.shortage.as_deref()
    }

    /// The collectors that it has marked, or is about to.
    pub(super) fn collectors(&self) -> impl Iterator<Item = &Text> {
        self.observer.canaries.ids().chain(self.marks.queued()).chain(self.phase.selector.favourites())
    }

    pub(super) fn health_request(&self, now: Instant) -> Option<(HealthRequest, Urgency)> {
        let of_baseline = self.phase.baseline.as_ref().map(|analysis| (analysis.request(), Urgency::High));
        let of_fleet = self.phase.fleet.as_ref().map(|analysis| {
            (analysis.request(), if analysis.verdict() == Verdict::Pass { Urgency::Low(now) } else { Urgency::High })
        });
        of_baseline.or(of_fleet)
    }

    /// Starts afresh whatever belongs to a phase.
    pub(super) fn handle_new_phase(&mut self, record: &Record, now: Instant) {
        self.phase = PhaseEvidence::new(record, now);
        self.observer.require_read();
        // The marks that are known need not wait for a list.
        let is_ending = matches!(record.phase, Phase::Ending(_));
        self.marks.remove_all(self.observer.canaries.ids().filter(|_| is_ending).cloned());
    }

    /// What has been reported so far was about another text than the pipelines have now.
    pub(super) fn handle_pipeline_write(&mut self, record: &mut Record, now: Instant) {
        self.observer.canaries.reset_reports();
        self.observer.handle_write(now);
        self.phase.written_at = now;
        self.phase.fleet = None;
        self.phase.checks = Checks::default();
        match &mut record.phase {
            Phase::Step { state, .. } => self.phase.step.restart_hold(state),
            Phase::Watching { loaded_at, .. } => *loaded_at = None,
            _ => {}
        }
    }

    /// Nothing passes, and no deadline runs, until the collectors are read again.
    pub(super) fn pause(&mut self) {
        self.observer.pause();
        self.pause_deadline();
    }

    /// The same, but a read that has begun goes on, as it may still show a failure.
    pub(super) fn pause_deadline(&mut self) {
        self.observer.pause_deadline();
        self.phase.checks.expire();
        if let Some(analysis) = &mut self.phase.fleet {
            analysis.pause();
        }
    }

    pub(super) fn handle_page(&mut self, page: Result<Page, FleetError>, view: &View<'_>) {
        self.observer.handle_page(page, view.resync, view.now.instant);
    }

    pub(super) fn handle_checks(&mut self, round: u64, checked: Checked, view: &View<'_>) {
        self.phase.checks.handle_result(round, checked, view.now.instant + read_interval(view.resync));
    }

    pub(super) fn handle_count(&mut self, count: Result<HealthCount, String>, schedule: &Schedule, now: Instant) {
        self.phase.obstacle = count.as_ref().err().cloned();
        match (count, &mut self.phase.baseline, &mut self.phase.fleet) {
            (Ok(count), Some(baseline), _) => baseline.handle_count(&count, schedule),
            (Ok(count), _, Some(fleet)) => fleet.handle_count(&count, schedule, now),
            (Err(_), _, Some(fleet)) => fleet.pause(),
            _ => {}
        }
    }

    /// Collectors that other rollouts have are `taken`.
    pub(super) fn handle_lookup(
        &mut self,
        lookup: Result<Lookup, &FleetError>,
        taken: &BTreeSet<Text>,
        view: &View<'_>,
    ) {
        let interval = read_interval(view.resync);
        self.phase.obstacle =
            lookup.as_ref().err().map(|error| format!("the collectors cannot be listed: Fleet answers {}", error.code));
        match lookup {
            Ok(Lookup::Sample(sample)) => self.handle_sample(*sample, taken, view),
            Ok(Lookup::Search(mut search)) => {
                search.marked.retain(|id| !self.marks.has_given_up_on(id));
                self.search.handle_search(&search, interval, view.now.instant);
                self.marks.remove_all(search.marked.into_iter());
            }
            Err(_) => self.phase.next_sample = view.now.instant + interval,
        }
    }

    fn handle_sample(&mut self, sample: Sample, taken: &BTreeSet<Text>, view: &View<'_>) {
        self.phase.next_sample = view.now.instant + read_interval(view.resync);
        self.phase.selector.handle_sample(sample, &mut self.observer.canaries, taken);
    }

    /// Says whether the next call has to back off.
    pub(super) fn handle_marks(
        &mut self,
        record: &Record,
        change: MarkChange,
        ids: &[Text],
        answer: Result<(), &FleetError>,
        now: Instant,
    ) -> bool {
        let Err(error) = answer else {
            self.marks.handle_success(change, ids);
            self.observer.canaries.set(ids, change.value());
            self.observer.handle_write(now);
            return false;
        };
        let after = self.marks.handle_failure(change, ids, error);
        match after {
            // In an ending, one list tells who has the mark, where halving takes many calls.
            AfterFailure::Smaller if matches!(record.phase, Phase::Ending(_)) && !self.search.has_begun() => {
                self.marks.set(Vec::new());
            }
            AfterFailure::Refused => {
                self.phase.selector.pass_over(&ids[0]);
                self.observer.require_read();
                if self.marks.has_given_up_on(&ids[0]) {
                    tracing::warn!(key = %record.key(), collector = %ids[0], "Fleet keeps refusing to change a mark");
                }
            }
            AfterFailure::Unknown => self.observer.handle_write(now),
            AfterFailure::Smaller | AfterFailure::Same => {}
        }
        after != AfterFailure::Smaller
    }

    pub(super) fn next_marks(&self, record: &Record) -> Option<FleetCall> {
        let (change, ids) = self.marks.next_batch()?;
        Some(FleetCall::Marks(record.mark.clone(), change, ids))
    }

    /// The verdict if canaries have failed. It holds whatever else a rollout waits for.
    pub(super) fn failure(&self, record: &Record, schedule: &Schedule, view: &View<'_>) -> Option<Failure> {
        let inputs = StepInputs { schedule, value: mark_value(&record.phase), hold: Duration::ZERO, now: view.now };
        let has_canaries = record.phase.step_index().is_some();
        has_canaries.then(|| StepAnalysis::failure(&inputs, &self.observer.canaries)).flatten()
    }

    /// Adds the regular read of the canaries, unless there is another call to make.
    pub(super) fn watch(&mut self, record: &Record, inputs: Option<&Inputs<'_>>, needs: &mut Needs, now: Instant) {
        let target = inputs.and_then(|inputs| target(record, inputs));
        let is_switching = matches!(record.phase, Phase::Watching { .. } | Phase::Ending(_));
        let has_canaries = target.is_some() || (is_switching && record.method.has_canaries());
        if !has_canaries || !record.has_begun || needs.call.is_some() || needs.lookup.is_some() {
            return;
        }
        match self.observer.poll_read(&record.mark, target.as_ref(), now) {
            ControlFlow::Continue((filter, token)) => needs.call = Some(FleetCall::Page(filter, token)),
            ControlFlow::Break(moment) => needs.wake = earliest([needs.wake, Some(moment)]),
        }
        // The first read after a write decides who is fit, or gives the baselines.
        needs.is_routine = self.observer.read_at().is_some() || self.observer.blind().is_some();
    }

    /// Whether no canary sends to a switch's copies any more, as far as that is worth waiting for.
    pub(super) fn are_copies_drained(&self, phase: &Phase, now: Instant) -> bool {
        let count = self.count(phase);
        let have_all_let_go = self.observer.canaries.are_certain() && count.heard == count.all;
        have_all_let_go || now >= self.phase.written_at + LONGEST_DRAIN
    }

    /// What it takes to be sure that no mark is left; `None` once that is so.
    pub(super) fn poll_search(&self, record: &Record, now: Instant) -> Option<Needs> {
        if !record.has_begun || self.search.is_done() {
            return None;
        }
        let due = self.search.not_before().unwrap_or(now).max(self.observer.settled_at()).max(self.phase.next_sample);
        let note = self.phase.obstacle.clone().map_or(Note::Nothing, Note::Waiting);
        Some(match due > now {
            true => Needs { wake: Some(due), note, ..Needs::default() },
            false => Needs { lookup: Some(Lookup::Search(MarkSearch::new(&record.mark))), note, ..Needs::default() },
        })
    }

    /// The event that ends the present phase, if it has come. Fleet has the pipelines of that phase.
    pub(super) fn judge(&mut self, record: &mut Record, ctx: &Context<'_>, needs: &mut Needs) -> Option<Event> {
        let verdict = match record.phase {
            Phase::BeforeTrialOnAll(_) | Phase::BeforePromotion => match self.baseline(reach(record, ctx), record) {
                Some(baseline) => return Some(Event::Counted(baseline)),
                None => self.waiting("counting the collectors that fail already"),
            },
            Phase::TrialOnAll(_, baseline) | Phase::Building(baseline) => self.judge_fleet(record, baseline, ctx),
            Phase::Watching { baseline, .. } => self.judge_promotion(record, baseline, ctx, needs),

            _ if self.has_found_an_outage(record) => return Some(Event::Outage),
            _ => self.judge_step(record, ctx, needs),
        };
        match verdict {
            Verdict::Pass => Some(Event::Passed),
            Verdict::Fail(failure) => Some(Event::Failed(failure)),
            Verdict::Wait(why, until) => {
                if matches!(needs.note, Note::Nothing) {
                    needs.note = Note::Waiting(why);
                }
                needs.wake = earliest([needs.wake, until]);
                None
            }
        }
    }

    fn waiting(&self, otherwise: &str) -> Verdict {
        Verdict::wait(self.phase.obstacle.as_deref().unwrap_or(otherwise))
    }

    fn baseline(&mut self, version: &Version, record: &Record) -> Option<Baseline> {
        self.phase.baseline.get_or_insert_with(|| BaselineAnalysis::new(audience(version), &record.mark)).baseline()
    }

    /// Where most picks fail on the stable version, the fleet is counted while the selection goes on.
    fn has_found_an_outage(&mut self, record: &Record) -> bool {
        // Once canaries run the new version, an outage could be this rollout's own doing.
        let is_untouched = match record.phase {
            Phase::Step { step_index, .. } => record.method == Method::SecondName && step_index == 0,
            _ => true,
        };
        let is_suspected = is_untouched && (self.phase.selector.poll_failures() || self.phase.baseline.is_some());
        let Some(stable) = record.stable.as_ref().filter(|stable| stable.enabled && is_suspected) else { return false };
        let Some(baseline) = self.baseline(stable, record) else { return false };
        self.phase.baseline = None;
        baseline.is_outage
    }

    fn judge_fleet(&mut self, record: &Record, baseline: Baseline, ctx: &Context<'_>) -> Verdict {
        let begin = || FleetAnalysis::new(audience(reach(record, ctx)), &record.mark, ctx.written_at, baseline);
        match self.phase.fleet.get_or_insert_with(begin).verdict() {
            Verdict::Wait(why, _) => self.waiting(&why),
            verdict => verdict,
        }
    }

    fn judge_promotion(
        &mut self,
        record: &mut Record,
        baseline: Baseline,
        ctx: &Context<'_>,
        needs: &mut Needs,
    ) -> Verdict {
        let verdict = self.judge_fleet(record, baseline, ctx);
        let has_collectors = self.phase.fleet.as_ref().is_some_and(|analysis| !analysis.sample().is_empty());
        let has_checks = has_collectors && !ctx.inputs.config.checks.is_empty();
        let (Verdict::Pass, Phase::Watching { loaded_at, .. }, true) = (&verdict, &mut record.phase, has_checks) else {
            self.phase.checks.expire();
            return verdict;
        };
        // A query would still see the old version's samples, as it would in the first step.
        let since = *loaded_at.get_or_insert(ctx.view.now.wall);
        match Verdict::of_hold("the collectors", since, ctx.inputs.schedule.steps[0].hold, ctx.view.now) {
            Verdict::Pass => self.check(record, ctx, needs),
            holding => holding,
        }
    }

    /// A step is judged by its canaries, its checks and its approval, in that order. A trial has only the first.
    fn judge_step(&mut self, record: &mut Record, ctx: &Context<'_>, needs: &mut Needs) -> Verdict {
        let of_canaries =
            target(record, ctx.inputs).and_then(|target| self.judge_canaries(record, &target, ctx, needs));
        let has_canaries = of_canaries.is_some();
        let verdict = of_canaries.unwrap_or(Verdict::Pass);
        let (Verdict::Pass, Phase::Step { step_index, .. }) = (&verdict, &record.phase) else {
            self.phase.checks.expire();
            return verdict;
        };

        let Inputs { object, config, schedule, .. } = ctx.inputs;
        let is_approved =
            is_approved(&config.decisions.approve, &record.spent.approve, object.meta.generation, *step_index);
        // An approval can come hours after the checks.
        if is_approved && !std::mem::replace(&mut self.phase.has_seen_approval, true) {
            self.phase.checks.expire();
        }
        let needs_approval = schedule.steps[*step_index].needs_approval && !is_approved;
        let verdict = if has_canaries && !config.checks.is_empty() { self.check(record, ctx, needs) } else { verdict };
        if verdict == Verdict::Pass && needs_approval {
            needs.note = Note::AwaitingApproval;
            return Verdict::wait("");
        }
        verdict
    }

    /// `None` if no collector could run the new version before the promotion.
    fn judge_canaries(
        &mut self,
        record: &mut Record,
        target: &Target,
        ctx: &Context<'_>,
        needs: &mut Needs,
    ) -> Option<Verdict> {
        let now = ctx.view.now;
        let mut of_trial = StepState::Loading;
        let (state, hold) = match &mut record.phase {
            Phase::Step { state, .. } => (state, target.step.hold),
            _ => (&mut of_trial, Duration::ZERO),
        };
        let inputs = StepInputs { schedule: ctx.inputs.schedule, value: target.value, hold, now };
        loop {
            if let Some(verdict) = self.phase.step.judge(&inputs, state, &mut self.observer) {
                return Some(verdict);
            }
            let is_current = self.observer.read_at().is_some();
            let starved = match self.phase.selector.poll(target, &self.observer.canaries, is_current, ctx.written_at) {
                Selection::Done(canaries, shortage) => {
                    self.phase.step.handle_selection(canaries);
                    self.phase.selector.reset();
                    self.phase.shortage = shortage;
                    continue;
                }
                Selection::Sample(sample) => {
                    let due = self.phase.next_sample.max(self.observer.settled_at());
                    needs.lookup = (due <= now.instant).then_some(Lookup::Sample(sample));
                    needs.wake = Some(due).filter(|due| *due > now.instant);
                    None
                }
                Selection::Read => None,
                Selection::Write(writes) => {
                    if writes.iter().any(|(change, _)| matches!(change, MarkChange::Raise(_))) {
                        self.phase.step.handle_new_canaries(state);
                    }
                    self.marks.set(writes);
                    record.has_begun = true;
                    None
                }
                Selection::Nobody if target.audiences.len() > 1 && ctx.inputs.rewrites.changes_matchers => return None,
                Selection::Nobody => {
                    Some("no collector that would get the new version is active and fits the step's matchers".into())
                }
                Selection::Starved(why) => Some(why),
            };
            if let Some(why) = starved {
                self.phase.shortage = Some(why);
                self.phase.selector.reset();
                self.phase.next_sample = now.instant + SELECT_EVERY.min(ctx.view.resync);
                needs.wake = Some(self.phase.next_sample);
            }
            return Some(self.waiting(self.observer.blind().unwrap_or("picking its canaries")));
        }
    }

    fn check(&mut self, record: &Record, ctx: &Context<'_>, needs: &mut Needs) -> Verdict {
        let id = match self.phase.checks.poll(ctx.view.now.instant) {
            ControlFlow::Continue(verdict) => return verdict,
            ControlFlow::Break(id) => id,
        };
        let mut canaries: Vec<Text> =
            self.observer.canaries.serving(mark_value(&record.phase), Group::All).cloned().collect();
        if let Some(analysis) = self.phase.fleet.as_ref().filter(|_| canaries.is_empty()) {
            canaries = analysis.sample().to_vec();
        }
        let variables = CheckVariables { canaries, pipeline: record.pipeline.clone() };
        needs.round = Some(Round { id, checks: ctx.inputs.config.checks.clone(), variables });
        self.check(record, ctx, needs)
    }
}

/// The version whose matchers say who is counted.
fn reach<'a>(record: &'a Record, ctx: &'a Context<'_>) -> &'a Version {
    match (&record.phase, &record.stable) {
        (
            Phase::BeforeTrialOnAll(Reach::Stable) | Phase::TrialOnAll(Reach::Stable, _) | Phase::Building(_),
            Some(stable),
        ) => stable,
        _ => ctx.inputs.new,
    }
}
