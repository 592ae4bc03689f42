//! One rollout: it brings Fleet to what its phase wants, and moves on when the evidence says so.

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use fleet_shared::alloy::rewrite::locate_error;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    View, earlier,
    evidence::{self, Evidence, Needs},
    member::{Member, Slot},
    method::{Method, Rewrites},
    owner::Owner,
    progress::{Note, Progress, Reader},
    record::{Outcome, Phase, Record},
    remains,
    task::{FleetCall, Lookup, Reply},
    transitions::{Event, Inputs},
    version::Version,
    writes::Writes,
};
use crate::{
    clock::earliest,
    delivery::{HealthCount, HealthRequest, Urgency},
    fleet::{Fault, FleetError, RemotePipeline, snapshot::LAG},
    interned::Text,
    pipelines::{
        edit_risk::Risk,
        object::PipelineObject,
        ownership::Ownership,
        request::{Answer, Request},
    },
    reason::Reason,
    reconcile::{Attempts, Closed, Purpose},
    rollout::Failure,
    setback::Setback,
    sources::Checked,
};

/// What a rollout reads beside its own state.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) owner: Owner<'a>,
    pub(super) ownership: Ownership<'a>,
    pub(super) view: &'a View<'a>,
    /// The record, as far as it is known to be stored.
    pub(super) saved: Option<&'a Record>,
    /// Whether the last try to store it has failed.
    pub(super) cannot_save: bool,
}

#[derive(Debug)]
pub(super) struct Rollout {
    record: Record,
    own: Member,
    companion: Member,
    /// Worked out once for each attempt.
    rewrites: Option<Arc<Rewrites>>,
    evidence: Evidence,
    /// When the pipeline that serves this phase was last written, by Fleet's clock.
    written_at: Option<Timestamp>,
    /// Since when the phase could end, but for a fresh read of that pipeline.
    passing_since: Option<Instant>,
    attempts: Attempts,
    note: Note,
    is_halted: bool,
    is_over: bool,
}

impl Rollout {
    pub(super) fn new(record: Record, now: Instant) -> Self {
        Self {
            own: Member::default(),
            companion: if record.has_begun { Member::default() } else { Member::absent() },
            rewrites: None,
            evidence: Evidence::new(&record, now),
            written_at: None,
            passing_since: None,
            attempts: Attempts::default(),
            note: Note::Nothing,
            is_halted: false,
            is_over: false,
            record,
        }
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    /// Whether its record is needed no more.
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    pub(super) fn progress(&self, reader: Reader) -> Progress {
        let count = self.evidence.count(&self.record.phase);
        Progress::of(&self.record, &self.note, self.evidence.shortage(), &count, self.rewrites.as_deref(), reader)
    }

    /// The collectors that it has marked, or is about to.
    pub(super) fn collectors(&self) -> impl Iterator<Item = &Text> {
        self.evidence.collectors()
    }

    pub(super) fn health_request(&self, now: Instant) -> Option<(HealthRequest, Urgency)> {
        self.evidence.health_request(now).filter(|_| !self.is_halted && !self.is_over)
    }

    /// Follows its object. While a call is under way, that is all.
    pub(super) fn reconcile(&mut self, is_calling: bool, ctx: Context<'_>) -> Needs {
        self.is_halted = false;
        if let Some(needs) = self.halt(ctx) {
            self.is_halted = true;
            self.evidence.pause();
            self.passing_since = None;
            return needs;
        }
        loop {
            self.follow_object(ctx);
            if is_calling {
                return Needs::default();
            }
            self.make_way_for_remains(ctx);
            if !self.holds_its_name(ctx) {
                self.is_over = matches!(self.record.phase, Phase::RolledBack(_));
                self.change(ctx, Record::supersede);
            }
            let needs = match (self.record.phase.clone(), ctx.owner.object()) {
                _ if self.is_over => Some(Needs::default()),
                (Phase::Ending(outcome), _) => self.end(&outcome, ctx),
                (Phase::RolledBack(_) | Phase::NotInjected, Some(object)) => Some(self.defend(object, ctx)),
                (_, Some(object)) => self.advance(object, ctx),
                (_, None) => None,
            };
            // Without needs, the phase has moved on.
            if let Some(mut needs) = needs {
                self.note = std::mem::take(&mut needs.note);
                return needs;
            }
        }
    }

    /// What a call is for in the present phase.
    pub(super) fn purpose(&self, call: &FleetCall, owner: Owner<'_>) -> Purpose {
        match (&self.record.phase, owner) {
            _ if !call.is_write() => Purpose::Read,
            (_, Owner::Deleted { since, .. }) => Purpose::Deletion(since),
            (Phase::RolledBack(_) | Phase::NotInjected, _) => Purpose::Repair,
            _ => Purpose::Change,
        }
    }

    /// Stops everything for a pause, the brake or the freeze.
    fn halt(&mut self, ctx: Context<'_>) -> Option<Needs> {
        let purpose = match ctx.owner {
            Owner::Silent => return Some(Needs::default()),
            Owner::Deleted { since, .. } => Purpose::Deletion(since),
            _ => Purpose::Change,
        };
        let Closed { setback, until } =
            ctx.view.gate_pipeline(&self.record.key(), purpose, &Attempts::default()).err()?;
        if matches!(self.record.phase, Phase::RolledBack(_)) {
            self.follow_object(ctx);
        }
        self.note = setback.map_or(Note::Nothing, Note::Held);
        Some(Needs { wake: until, ..Needs::default() })
    }

    fn follow_object(&mut self, ctx: Context<'_>) {
        self.change(ctx, |record| record.handle_object(ctx.owner.object(), ctx.view.options));
    }

    /// Changes the record, and starts afresh whatever belongs to a phase.
    fn change(&mut self, ctx: Context<'_>, change: impl FnOnce(&mut Record)) {
        let before = self.record.phase.clone();
        change(&mut self.record);
        if self.record.phase.is_same(&before) {
            return;
        }
        self.evidence.handle_new_phase(&self.record, ctx.view.now.instant);
        self.note = Note::Nothing;
        self.written_at = None;
        self.passing_since = None;
        self.attempts.forgive();
    }

    /// With two marks about, a collector could get both versions. So this one ends, and then takes the other on to end it.
    fn make_way_for_remains(&mut self, ctx: Context<'_>) {
        let Some(object) = ctx.owner.object().filter(|_| !matches!(self.record.phase, Phase::Ending(_))) else {
            return;
        };
        let mut all = remains::on(&self.record.pipeline, object, ctx.ownership).into_iter();
        let Some(remains) = all.find(|remains| remains.mark != self.record.mark) else { return };
        match self.record.has_begun {
            true => self.change(ctx, Record::supersede),
            false => self.start_over(self.record.clearing(remains), ctx),
        }
    }

    /// Only what is known of the object's own pipeline carries over.
    fn start_over(&mut self, record: Record, ctx: Context<'_>) {
        let own = std::mem::take(&mut self.own);
        *self = Self { own, ..Self::new(record, ctx.view.now.instant) };
    }

    /// Whether no other has a pipeline of the stable one's name.
    fn holds_its_name(&mut self, ctx: Context<'_>) -> bool {
        let Continue(found) = self.own.find(&self.record.pipeline, ctx.ownership.index) else { return true };
        let ours = found.filter(|found| self.record.owns(found, &ctx.view.options.cluster_id));
        if let Some(ours) = ours {
            self.record.id = Some(ours.id.clone());
        }
        let for_all = ours.filter(|ours| !ours.is_temporary());
        self.change(ctx, |record| record.handle_found(for_all.map(|found| || version_of(found, ctx.owner))));
        ours.is_some() == found.is_some()
    }

    fn writes<'a>(&'a self, ctx: Context<'a>) -> Writes<'a> {
        let Self { record, own, companion, .. } = self;
        Writes { record, own, companion, owner: ctx.owner, index: ctx.ownership.index, view: ctx.view }
    }

    /// Passes a call through the gate. A write waits until a restart would go on from it.
    fn needs_for(&self, call: FleetCall, ctx: Context<'_>) -> Needs {
        let note = self.attempts.failure().cloned().map_or_else(|| self.note.clone(), Note::Held);
        if let Err(Closed { until, .. }) =
            ctx.view.gate_pipeline(&self.record.key(), self.purpose(&call, ctx.owner), &self.attempts)
        {
            return Needs { wake: until, note, ..Needs::default() };
        }
        let is_covered = ctx.saved.is_some_and(|saved| saved.covers(&self.record));
        let may_call = !call.is_write() || is_covered || self.is_emergency(ctx);
        Needs { call: may_call.then_some(call), note, ..Needs::default() }
    }

    /// Switching off and deleting are how people stop harm, so a record that cannot be stored does not hold them up.
    fn is_emergency(&self, ctx: Context<'_>) -> bool {
        let is_withdrawn = ctx.owner.takes_all() || ctx.owner.is_switched_off();
        ctx.cannot_save && is_withdrawn && self.record.phase != Phase::Ending(Outcome::Promoted)
    }

    fn defend(&self, object: &PipelineObject, ctx: Context<'_>) -> Needs {
        match self.writes(ctx).forward(&self.record.new_version(object, ctx.view.options), None) {
            Break(call) if !ctx.view.options.report_drift => self.needs_for(call, ctx),
            _ => Needs::default(),
        }
    }

    fn end(&mut self, outcome: &Outcome, ctx: Context<'_>) -> Option<Needs> {
        let now = ctx.view.now.instant;
        let marks = self.evidence.next_marks(&self.record);
        // Under a second name, the marks alone take a bad version from the canaries, and nothing may hold that up.
        let are_marks_urgent = self.record.method == Method::SecondName && matches!(outcome, Outcome::RolledBack(_));
        if let Some(call) = marks.clone().filter(|_| are_marks_urgent) {
            return Some(self.needs_for(call, ctx));
        }
        // The copies can only be found drained once the wires have been turned away from them.
        let has_turned = self.writes(ctx).withdraw(outcome, false).is_continue();
        let are_copies_drained = has_turned && self.evidence.are_copies_drained(&self.record.phase, now);
        match self.writes(ctx).withdraw(outcome, are_copies_drained) {
            Break(call) => return Some(self.needs_for(call, ctx)),
            Continue(true) => {
                let mut needs = Needs::default();
                self.evidence.watch(&self.record, None, &mut needs, now);
                return Some(needs);
            }
            Continue(false) => {}
        }
        if let Some(call) = marks {
            return Some(self.needs_for(call, ctx));
        }
        if let Some(needs) = self.evidence.poll_search(&self.record, now) {
            return Some(needs);
        }
        // Once a canary pipeline is gone, the stable one is found to have an exclusion too many.
        if let Break(call) = self.writes(ctx).set_companion(None) {
            return Some(self.needs_for(call, ctx));
        }

        let object = ctx.owner.object().filter(|object| self.holds_its_name(ctx) && !self.needs_the_brake(object, ctx));
        let next = object.and_then(|object| {
            self.record.after_ending(outcome, object, &self.record.new_version(object, ctx.view.options))
        });
        match next {
            Some(next) => self.start_over(next, ctx),
            None => self.is_over = true,
        }
        self.is_over.then(Needs::default)
    }

    /// Whether `object` is a new edit that could take the pipeline from collectors. It starts afresh, and so is judged.
    fn needs_the_brake(&self, object: &PipelineObject, ctx: Context<'_>) -> bool {
        let is_judged = object.attempt() != self.record.attempt && ctx.view.controls.loss_limit().is_on();
        let in_fleet = || ctx.ownership.index.pipelines().values().map(|pipeline| &**pipeline);
        let owned = ctx.ownership.owned_by(object);
        is_judged && owned.iter().any(|stored| Risk::of(object, stored, in_fleet()).is_some())
    }

    /// Any phase between the start and the ending.
    fn advance(&mut self, object: &PipelineObject, ctx: Context<'_>) -> Option<Needs> {
        let new = self.record.new_version(object, ctx.view.options);
        let config = object.rollout.as_deref()?;
        // A list may have hidden the stable version, and everything depends on that.
        if let Break(read) = self.writes(ctx).find(Slot::Own) {
            return Some(self.needs_for(read, ctx));
        }
        let schedule = match config.usable_schedule(&object.wanted, self.record.phase.step_index()) {
            Ok(schedule) if object.wanted.enabled => schedule,
            unusable => {
                let pending = self.writes(ctx).forward(&new, None).break_value();
                let needs = pending.map(|call| self.needs_for(call, ctx)).unwrap_or_default();
                let invalid = unusable.err().map(|why| Note::Held(Reason::InvalidConfig.stalled(why)));
                let note = invalid.unwrap_or(Note::Waiting("waiting, because spec.enabled is false".into()));
                return Some(Needs { note, ..needs });
            }
        };
        let needs_mark = matches!(self.record.phase, Phase::Pending) || self.record.method == Method::Switch;
        let rewrite = || Arc::new(Rewrites::new(self.record.stable.as_ref(), &new, &self.record.mark, needs_mark));
        let rewrites = Arc::clone(self.rewrites.get_or_insert_with(rewrite));
        let inputs = Inputs { object, config, schedule, rewrites: &rewrites, new: &new };

        let mut needs = Needs::default();
        let Some(mut event) = self.poll_event(&inputs, &mut needs, ctx) else {
            self.evidence.watch(&self.record, Some(&inputs), &mut needs, ctx.view.now.instant);
            return Some(needs);
        };
        if let Event::Failed(failure) = &mut event {
            failure.error = locate_error(&failure.error, &new.contents);
        }
        self.change(ctx, |record| record.handle_event(event, &inputs));
        None
    }

    fn poll_event(&mut self, inputs: &Inputs<'_>, needs: &mut Needs, ctx: Context<'_>) -> Option<Event> {
        if self.record.phase == Phase::Pending {
            return Some(self.begin(inputs, ctx));
        }
        if let Some(failure) = self.evidence.failure(&self.record, inputs.schedule, ctx.view) {
            return Some(Event::Failed(failure));
        }
        let serving = self.write_forward(inputs, needs, ctx)?;
        let passing_since = self.passing_since.take().unwrap_or(ctx.view.now.instant);
        let judging = evidence::Context { inputs, written_at: self.written_at, view: ctx.view };
        let event = self.evidence.judge(&mut self.record, &judging, needs);
        // What canaries have loaded is the new version only if nobody has changed its pipeline since the last list.
        let is_stale =
            |id: &Text| ctx.view.listing.age_at(id, ctx.view.now.instant) > ctx.view.now.instant - passing_since;
        if let (Some(Event::Passed), Some((slot, id))) = (&event, serving.filter(|(_, id)| is_stale(id))) {
            self.passing_since = Some(passing_since);
            *needs = self.needs_for(FleetCall::Pipeline(slot, Box::new(Request::Get(id))), ctx);
            return None;
        }
        // The evidence may have called for the first marks, and those for pipelines.
        if event.is_none() && self.evidence.next_marks(&self.record).is_some() {
            self.note = needs.note.clone();
            self.write_forward(inputs, needs, ctx);
        }
        event
    }

    fn begin(&self, inputs: &Inputs<'_>, ctx: Context<'_>) -> Event {
        let found = ctx.ownership.index.named(&self.record.pipeline);
        match &inputs.rewrites.trials {
            _ if found.is_some_and(|found| earlier::has(found, inputs.new, ctx.view.now.wall)) => {
                Event::Began(Method::Revert)
            }
            Some(Err(why)) => {
                Event::Failed(Failure { why: format!("its contents do not parse: {why}"), error: String::new() })
            }
            _ => Event::Began(inputs.rewrites.method),
        }
    }

    /// `None` while Fleet lacks a pipeline or a mark of this phase. Then it gives the pipeline that serves it, if any does.
    fn write_forward(
        &mut self,
        inputs: &Inputs<'_>,
        needs: &mut Needs,
        ctx: Context<'_>,
    ) -> Option<Option<(Slot, Text)>> {
        let forward = self.writes(ctx).forward(inputs.new, Some(inputs.rewrites));
        let serving =
            forward.map_continue(|serving| serving.map(|(slot, found)| (slot, found.id.clone(), found.updated_at)));
        let call = match (serving, self.evidence.next_marks(&self.record)) {
            (Break(call), _) | (_, Some(call)) => call,
            (Continue(serving), None) => {
                self.attempts.forgive();
                let updated_at = serving.as_ref().and_then(|(.., updated_at)| *updated_at);
                // Someone has written it, and perhaps put it back.
                if self.written_at.is_some_and(|known| updated_at > Some(known)) {
                    self.evidence.handle_pipeline_write(&mut self.record, ctx.view.now.instant);
                }
                self.written_at = self.written_at.max(updated_at);
                return Some(serving.map(|(slot, id, _)| (slot, id)));
            }
        };
        // What canaries report while a pipeline is wrong lets no deadline run.
        self.evidence.pause_deadline();
        let wake = needs.wake;
        *needs = self.needs_for(call, ctx);
        needs.wake = earliest([needs.wake, wake]);
        None
    }

    pub(super) fn handle_checks(&mut self, round: u64, checked: Checked, view: &View<'_>) {
        self.evidence.handle_checks(round, checked, view);
    }

    pub(super) fn handle_count(&mut self, count: Result<HealthCount, String>, owner: Owner<'_>, now: Instant) {
        let schedule = owner.object().and_then(|object| object.rollout.as_ref()?.schedule.as_ref().ok());
        if let Some(schedule) = schedule {
            self.evidence.handle_count(count, schedule, now);
        }
    }

    pub(super) fn handle_lookup(
        &mut self,
        lookup: Result<Lookup, &FleetError>,
        taken: &BTreeSet<Text>,
        view: &View<'_>,
    ) {
        // An ending may have begun while the list was read.
        let is_for_an_ending = matches!(lookup, Ok(Lookup::Search(_)));
        if lookup.is_err() || is_for_an_ending == matches!(self.record.phase, Phase::Ending(_)) {
            self.evidence.handle_lookup(lookup, taken, view);
        }
    }

    pub(super) fn handle_reply(&mut self, reply: Reply, purpose: Purpose, ctx: Context<'_>) {
        match reply {
            Reply::Pipeline(slot, request, answer) => self.handle_pipeline(slot, &request, &answer, purpose, ctx),
            Reply::Page(page) => self.evidence.handle_page(page, ctx.view),
            Reply::Marks(change, ids, answer) => {
                let answer = answer.as_ref().copied();
                let must_back_off =
                    self.evidence.handle_marks(&self.record, change, &ids, answer, ctx.view.now.instant);
                match answer {
                    Err(error) if must_back_off => self.back_off(error, ctx.view),
                    Err(_) => {}
                    Ok(()) => self.attempts.forgive(),
                }
            }
        }
    }

    fn handle_pipeline(&mut self, slot: Slot, request: &Request, answer: &Answer, purpose: Purpose, ctx: Context<'_>) {
        match slot {
            Slot::Own => self.own.handle_answer(request, answer),
            Slot::Companion => self.companion.handle_answer(request, answer),
        }
        let may_have_landed = answer.as_ref().err().is_none_or(|error| error.fault == Fault::Unknown);
        if purpose != Purpose::Read && may_have_landed {
            self.evidence.handle_pipeline_write(&mut self.record, ctx.view.now.instant);
            self.written_at = None;
        }
        match answer {
            Ok(_) if purpose == Purpose::Read => {}
            Ok(_) => {
                self.attempts.forgive();
                if purpose == Purpose::Repair {
                    self.attempts.note_repair(ctx.view);
                }
            }
            Err(error) if error.fault == Fault::Invalid && purpose == Purpose::Change => {
                self.handle_refusal(slot, error, ctx)
            }
            Err(error) => self.back_off(error, ctx.view),
        }
    }

    fn handle_refusal(&mut self, slot: Slot, error: &FleetError, ctx: Context<'_>) {
        match self.record.phase {
            // What Fleet has is then the stable version.
            Phase::Ending(Outcome::Promoted) if slot == Slot::Own => {
                let found = ctx.ownership.index.named(&self.record.pipeline).filter(|found| !found.is_temporary());
                self.record.stable = found.map(|found| version_of(found, ctx.owner));
            }
            Phase::Ending(_) | Phase::RolledBack(_) => return self.back_off(error, ctx.view),
            _ => {}
        }
        let failure = Failure { why: format!("the pipeline was refused: {error}"), error: String::new() };
        self.change(ctx, |record| record.roll_back(failure, ctx.owner.object()));
    }

    fn back_off(&mut self, error: &FleetError, view: &View<'_>) {
        let failures = self.attempts.failures() + 1;
        // A write of unknown outcome may still be on its way.
        let settled_at = view.now.instant + LAG * u32::from(error.fault == Fault::Unknown);
        let retry_at = view.retry_at(failures).max(settled_at);
        self.attempts.fail(failures, Some(Setback::of_call(error, false)), Some(retry_at));
    }
}

fn version_of(found: &RemotePipeline, owner: Owner<'_>) -> Version {
    Version::of(found).or_of_type(owner.object().and_then(|object| object.wanted.config_type.as_ref()))
}
