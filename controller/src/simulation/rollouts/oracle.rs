//! What must hold after each write of a rollout, and once it is over. It shares no code with the controller.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleet_shared::resources::Kind;
use tokio::time::Instant;

use super::{
    reading::{MARK, Reading, mark_on, satisfies},
    specs::{BAD, HOLD_IN_SECONDS, LATE, LOSSY, MUTE, PICKY, ROLLED, Rolled},
};
use crate::{
    fleet::RemoteCollector,
    simulation::{
        cluster::reason,
        fleet::Stack,
        step::{self, Name, REFUSED},
        world::World,
    },
};

type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl ToString) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.to_string()) }
}

/// What the collectors without a mark get, and which those are.
#[derive(Clone, Debug, PartialEq)]
struct Offer {
    version: String,
    has_journal: bool,
    matcher: String,
}

impl Offer {
    fn of(reading: &Reading<'_>) -> Self {
        let matcher = reading.pipeline.matchers.iter().find(|matcher| !matcher.starts_with(MARK));
        let has_journal = reading.pipeline.contents.contains("journal");
        Self { version: reading.stable.into(), has_journal, matcher: matcher.cloned().unwrap_or_default() }
    }

    fn of_spec(name: Name, spec: &Rolled) -> Self {
        Self {
            version: spec.version.into(),
            has_journal: spec.text(name).contains("journal"),
            matcher: spec.matcher.into(),
        }
    }

    fn in_fleet(name: Name, stack: &Stack) -> Option<Self> {
        let own = stack.pipelines.get(name).map(Reading::of);
        own.filter(|own| !own.is_for_the_marked()).as_ref().map(Self::of)
    }
}

/// One mark, and the version that goes with it.
struct Attempt {
    version: String,
    /// When a collector first ran it.
    first_canary: Option<Instant>,
}

/// What is known of the Pipeline of one name.
#[derive(Default)]
pub(in crate::simulation) struct Tracked {
    name: Name,
    /// Its specs since the last calm, and the one before.
    specs: Vec<Rolled>,
    pub(super) is_deleted: bool,
    pub(super) has_lost_its_record: bool,
    stable: Option<Offer>,
    /// All that has ever been stable, and so may be returned to.
    earlier: Vec<Offer>,
    /// By mark.
    attempts: BTreeMap<String, Attempt>,
    /// The versions that a person has approved, and those that one has promoted.
    approved: BTreeSet<Name>,
    promoted: BTreeSet<Name>,
    was_aborted: bool,
    /// Whether it has been switched off or deleted since the last calm, which takes it from canaries too.
    was_withdrawn: bool,
    /// Whether someone has changed its pipelines in Fleet since the last calm.
    is_touched: bool,
    /// Whether its pipeline may rightly stay without it.
    may_be_orphaned: bool,
    /// The most collectors that its versions have reached together since the last calm.
    most_reached: usize,
}

#[derive(Default)]
pub(in crate::simulation) struct Oracle {
    pub(super) objects: BTreeMap<Name, Tracked>,
    pub(super) started: usize,
    /// Whether collectors may have failed or gone silent, which can roll back any version.
    pub(super) is_troubled: bool,
    /// Whether most of them may have failed, so that a version can go to all with no canary.
    pub(super) may_have_had_an_outage: bool,
    /// Whether collectors have changed their attributes or their switch, and so their part in a rollout.
    pub(in crate::simulation) have_collectors_changed: bool,
    /// The collectors on which Fleet has refused a write, and which may keep a mark.
    pub(super) refused: BTreeSet<String>,
}

/// What a judgement of one Pipeline depends on beside it.
#[derive(Clone, Copy)]
struct Context<'a> {
    stack: &'a Stack,
    is_injected: bool,
    may_have_had_an_outage: bool,
    have_collectors_changed: bool,
    refused: &'a BTreeSet<String>,
    now: Instant,
}

impl Tracked {
    pub(super) fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    pub(super) fn spec(&self) -> Option<Rolled> {
        self.specs.last().copied().filter(|_| !self.is_deleted)
    }

    pub(super) fn see_edit(&mut self, spec: Rolled, is_new: bool) {
        self.is_deleted &= !is_new;
        self.was_withdrawn |= spec.is_off;
        self.specs.push(spec);
    }

    pub(super) fn see_deletion(&mut self) {
        self.is_deleted = true;
        self.was_withdrawn = true;
        self.may_be_orphaned |= self.specs.last().is_some_and(|spec| spec.orphans || spec.is_paused);
    }

    pub(super) fn see_decision(&mut self, decision: Name) {
        let version = self.specs.last().map(|spec| spec.version);
        match decision {
            "approve" => self.approved.extend(version),
            "promote" => self.promoted.extend(version),
            "abort" => self.was_aborted = true,
            _ => {}
        }
    }

    fn specs_of<'a>(&'a self, version: &'a str) -> impl Iterator<Item = &'a Rolled> + Clone {
        self.specs.iter().filter(move |spec| spec.version == version)
    }

    fn follow_reach(&mut self, stack: &Stack) {
        let matchers: BTreeSet<&str> = self.specs.iter().map(|spec| spec.matcher).collect();
        let is_reached = |collector: &&RemoteCollector| {
            collector.marked_inactive_at.is_none() && matchers.iter().any(|matcher| satisfies(collector, matcher))
        };
        self.most_reached = self.most_reached.max(stack.collectors.values().filter(is_reached).count());
    }

    fn is_approved(&self, version: &str) -> bool {
        self.approved.contains(version) || self.specs_of(version).any(|spec| !spec.needs_approval)
    }

    /// Whether the canaries of an attempt can rightly have got it past its first step by now.
    fn may_have_passed(&self, attempt: &Attempt, now: Instant) -> bool {
        let version = attempt.version.as_str();
        let is_unchecked = self.specs_of(version).any(|spec| !spec.has_check);
        let is_sound = ![BAD, MUTE, LATE].contains(&version) && (version != LOSSY || is_unchecked);
        let has_held = attempt.first_canary.is_some_and(|since| now >= since + Duration::from_secs(HOLD_IN_SECONDS));
        (is_sound || self.is_touched) && has_held && self.is_approved(version)
    }

    /// Whether all collectors may be given `offer` now.
    fn may_become_stable(&self, offer: &Offer, ctx: Context<'_>) -> bool {
        let version = offer.version.as_str();
        let mut specs = self.specs.iter().filter(|spec| Offer::of_spec(self.name, spec) == *offer);
        let mut attempts = self.attempts.values().filter(|attempt| attempt.version == version);
        // No canary can run what differs only in a source or in matchers, or whose mark is not injected.
        let is_unswitchable = self.name == ROLLED[0]
            && ![BAD, MUTE].contains(&version)
            && self.stable.as_ref().is_some_and(|stable| {
                stable.version == version
                    || stable.version == "by hand"
                    || stable.matcher != offer.matcher
                    || !ctx.is_injected
            });
        let is_earned = attempts.clone().any(|attempt| self.may_have_passed(attempt, ctx.now))
            || (is_unswitchable && attempts.next().is_some() && self.is_approved(version))
            || (ctx.may_have_had_an_outage && self.is_approved(version));
        self.earlier.contains(offer)
            || specs.any(|spec| spec.steps.is_empty() || self.promoted.contains(version) || is_earned)
    }

    /// Takes in what Fleet has after a write, and says what is wrong with that.
    fn see_stack(&mut self, ctx: Context<'_>) -> Verdict {
        self.follow_reach(ctx.stack);
        let readings = Reading::all_of(self.name, ctx.stack.pipelines.values());
        for reading in readings.iter().filter(|one| one.is_trial || one.has_picks || one.is_for_the_marked()) {
            let version = reading.new;
            require(self.specs_of(version).next().is_some() || self.is_touched, format!("no spec asks for {version}"))?;
            self.attempts
                .entry(reading.mark.clone().unwrap())
                .or_insert(Attempt { version: version.into(), first_canary: None });
        }
        self.see_stable(ctx)?;
        self.see_marks(ctx)?;
        if self.is_touched {
            return Ok(());
        }
        ctx.stack.collectors.values().try_for_each(|collector| self.check_served(collector, &readings, ctx))
    }

    fn see_stable(&mut self, ctx: Context<'_>) -> Verdict {
        let found = Offer::in_fleet(self.name, ctx.stack);
        let is_right = match &found {
            _ if found == self.stable || self.is_touched => true,
            // A first promotion is undone by deleting the pipeline.
            None => {
                self.was_withdrawn
                    || self
                        .attempts
                        .values()
                        .any(|attempt| Some(&attempt.version) == self.stable.as_ref().map(|stable| &stable.version))
            }
            Some(offer) => self.may_become_stable(offer, ctx),
        };
        let complaint = format!("its stable version goes from {:?} to {found:?}", self.stable);
        self.earlier.extend(self.stable.take().filter(|stable| !self.earlier.contains(stable)));
        self.stable = found;
        require(is_right, complaint)
    }

    /// Never beyond the step.
    fn see_marks(&mut self, ctx: Context<'_>) -> Verdict {
        let marks = |mark: &str| ctx.stack.collectors.values().filter_map(|one| mark_on(one, mark)).collect::<Vec<_>>();
        for (mark, attempt) in &mut self.attempts {
            if attempt.first_canary.is_none() && marks(mark).iter().any(|(stage, _)| *stage == "canary") {
                attempt.first_canary = Some(ctx.now);
            }
        }
        for (mark, attempt) in &self.attempts {
            let version = attempt.version.as_str();
            let marks = marks(mark);
            let may_load = ![BAD, MUTE].contains(&version) || self.is_touched;
            for (stage, may_be_past_the_first) in
                [("trial", may_load), ("canary", self.may_have_passed(attempt, ctx.now))]
            {
                let steps = if may_be_past_the_first || ctx.have_collectors_changed { usize::MAX } else { 1 };
                let size = |(percent, _): &(usize, _)| (self.most_reached * percent / 100).max(1);
                let of_spec = |spec: &Rolled| match spec.steps.iter().any(|(_, matcher)| matcher.is_some()) {
                    true => spec.steps.iter().take(steps).map(size).sum(),
                    false => spec.steps.iter().take(steps).map(size).max().unwrap_or(0),
                };
                let allowed = self.specs_of(version).map(of_spec).max().unwrap_or(usize::MAX - 1);
                let count = marks.iter().filter(|(found, _)| *found == stage).count();
                let complaint = format!("{count} collectors are at {stage}, where its step allows {allowed}");
                require(count <= allowed + usize::from(ctx.have_collectors_changed), complaint)?;
            }
        }
        Ok(())
    }

    /// One version with no gap, one name for Alloy, and nothing that cannot load beyond the canaries.
    fn check_served(&self, collector: &RemoteCollector, readings: &[Reading<'_>], ctx: Context<'_>) -> Verdict {
        let id = &collector.id;
        let running =
            readings.iter().filter_map(|one| Some((one.running_on(collector, ctx.is_injected)?, &one.pipeline.name)));
        let (versions, names): (Vec<&str>, Vec<&String>) = running.unzip();
        require(
            self.name != ROLLED[0] || names.iter().all(|name| *name == self.name),
            format!("{id} runs it as {names:?}"),
        )?;

        let stable = self.stable.as_ref();
        let due = stable.filter(|stable| collector.enabled != Some(false) && satisfies(collector, &stable.matcher));
        let is_off = ctx.stack.pipelines.get(self.name).is_some_and(|own| !own.enabled) || self.was_withdrawn;
        let marks: Vec<_> =
            self.attempts.iter().filter_map(|(mark, attempt)| Some((mark_on(collector, mark)?.0, attempt))).collect();
        let may_run =
            |version: &str| marks.iter().any(|(stage, attempt)| *stage == "canary" && attempt.version == version);
        let is_right = match versions[..] {
            [] => {
                due.is_none()
                    || is_off
                    || ctx.refused.contains(&**id)
                    || (ctx.have_collectors_changed && !marks.is_empty())
            }
            [version] => due.is_some_and(|due| due.version == version) || may_run(version),
            _ => false,
        };
        require(is_right, format!("the collector {id} runs {versions:?}, and the stable version is {stable:?}"))?;

        let mut built = readings.iter().flat_map(|one| one.built_on(collector, ctx.is_injected));
        let is_stable = |version: &str| self.earlier.iter().chain(stable).any(|stable| stable.version == version);
        let untried = built.find(|version| [BAD, MUTE].contains(version) && !is_stable(version));
        let is_canary = marks.iter().any(|(stage, _)| *stage != "picked");
        require(untried.is_none() || is_canary, format!("{id} is no canary, and builds {untried:?}"))
    }

    /// Nothing temporary is left.
    fn check_clean(&self, stack: &Stack, refused: &BTreeSet<String>) -> Verdict {
        let readings = Reading::all_of(self.name, stack.pipelines.values());
        if let Some(reading) = readings.iter().find(|reading| reading.mark.is_some()) {
            return Err(format!("leaves {} with {:?}", reading.pipeline.name, reading.pipeline.matchers));
        }
        // Without its record and its pipelines, nothing shows whose a mark was.
        let mut collectors =
            stack.collectors.iter().filter(|(id, _)| !self.has_lost_its_record && !refused.contains(*id));
        let marked =
            collectors.find(|(_, collector)| self.attempts.keys().any(|mark| mark_on(collector, mark).is_some()));
        marked.map_or(Ok(()), |(id, _)| Err(format!("leaves a mark on {id}")))
    }
}

impl Oracle {
    pub(super) fn tracked(&mut self, name: &str) -> &mut Tracked {
        self.objects.get_mut(name).unwrap()
    }

    pub(in crate::simulation) fn touch(&mut self, name: &str) {
        if let Some(tracked) = self.objects.get_mut(name) {
            tracked.is_touched = true;
        }
    }

    pub(in crate::simulation) fn follow(&mut self, stack: &Stack) {
        for tracked in self.objects.values_mut() {
            tracked.follow_reach(stack);
        }
    }
}

impl World {
    /// Judges Fleet after a write for the Pipeline `name`.
    pub(in crate::simulation) fn judge_rolled(&mut self, name: &str) {
        let stack = self.fleet.stack();
        let fails_widely = |name: &Name| {
            Offer::in_fleet(name, stack).is_some_and(|offer| [BAD, LATE, PICKY].contains(&&*offer.version))
        };
        self.oracle.may_have_had_an_outage |= ROLLED.iter().any(fails_widely);
        let ctx = Context {
            stack,
            is_injected: !self.agents.lacks_injection,
            may_have_had_an_outage: self.oracle.may_have_had_an_outage,
            have_collectors_changed: self.oracle.have_collectors_changed,
            refused: &self.oracle.refused,
            now: self.now.instant,
        };
        if let Err(why) = self.oracle.objects.get_mut(name).unwrap().see_stack(ctx) {
            self.ledger.object(format!("the Pipeline {name}: {why}"));
        }
    }

    pub(super) fn state_of(&self, name: Name) -> &str {
        self.cluster.get(Kind::Pipeline, &step::key(name)).map_or("gone", reason)
    }

    pub(super) fn message_of(&self, name: Name) -> &str {
        let object = self.cluster.get(Kind::Pipeline, &step::key(name));
        object.and_then(|object| object["status"]["conditions"][0]["message"].as_str()).unwrap_or_default()
    }

    pub(in crate::simulation) fn approve_rollouts(&mut self) {
        for name in ROLLED {
            if self.state_of(name) == "AwaitingApproval" {
                self.decide_on(name, "approve");
            }
        }
    }

    pub(in crate::simulation) fn check_rollouts(&self) -> Verdict {
        for (name, tracked) in &self.oracle.objects {
            let checked = self.check_rolled(tracked, self.state_of(name));
            checked.map_err(|why| format!("the Pipeline {name} says {:?}, and {why}", self.message_of(name)))?;
        }
        Ok(())
    }

    fn check_rolled(&self, tracked: &Tracked, state: &str) -> Verdict {
        let name = tracked.name;
        let stack = self.fleet.stack();
        let Some(spec) = tracked.spec() else {
            require(state == "gone" && self.record_of(name).is_none(), "its deletion does not end")?;
            let may_stay = tracked.may_be_orphaned || self.ledger.has_orphaned_a_wave;
            require(!stack.pipelines.contains_key(name) || may_stay, "its pipeline stays")?;
            return if tracked.has_lost_its_record { Ok(()) } else { tracked.check_clean(stack, &self.oracle.refused) };
        };
        require(!spec.is_paused, "is paused")?;
        let is_drifted = ["Drifted", "Contested"].contains(&state) && self.ledger.touched.contains(name);
        let is_refused = state == "ValidationError" && spec.version == REFUSED && spec.steps.is_empty();
        let is_on = Reading::all_of(name, stack.pipelines.values()).iter().any(|one| one.pipeline.enabled);
        require(!(spec.is_off && is_on) || is_drifted || is_refused, "is still served")?;
        match state {
            "RollingOut" if spec.is_off => {}
            "RollingOut" => return require(self.has_reason_to_wait(name, spec), "does not end"),
            "RolledBack" => {
                let has_cause = [LOSSY, REFUSED].contains(&spec.version) || tracked.was_aborted;
                require(
                    has_cause || self.oracle.is_troubled || self.oracle.have_collectors_changed,
                    "has no cause to be",
                )?;
            }
            "Synced" => {
                let is_served = stack.pipelines.get(name).is_some_and(|own| own.enabled != spec.is_off);
                let has_spec = Offer::in_fleet(name, stack) == Some(Offer::of_spec(name, &spec)) && is_served;
                require(has_spec && self.record_of(name).is_none(), "Fleet or the record says otherwise")?;
            }
            _ => require(is_drifted || is_refused, "that is not so")?,
        }
        if tracked.has_lost_its_record { Ok(()) } else { tracked.check_clean(stack, &self.oracle.refused) }
    }

    /// Whether what a rollout says that it waits for is so.
    fn has_reason_to_wait(&self, name: Name, spec: Rolled) -> bool {
        let is_mostly_unwell = |matcher: Option<Name>| {
            let is_member = |collector: &&RemoteCollector| {
                let is_running = collector.marked_inactive_at.is_none() && collector.enabled != Some(false);
                is_running && matcher.into_iter().chain([spec.matcher]).all(|matcher| satisfies(collector, matcher))
            };
            let members: Vec<_> = self.fleet.stack().collectors.values().filter(is_member).collect();
            2 * members.iter().filter(|collector| self.agents.is_well(&collector.id)).count() <= members.len()
        };
        let says = |words| self.message_of(name).contains(words);
        match () {
            () if says("does not pass remote attributes") => self.agents.lacks_injection,

            () if says("no collector that") || says("as no other") => {
                spec.steps.iter().any(|(_, matcher)| is_mostly_unwell(*matcher))
            }
            () => false,
        }
    }

    pub(in crate::simulation) fn note_calm_of_rollouts(&mut self) {
        let stack = self.fleet.stack();
        for name in ROLLED {
            let state = self.state_of(name).to_owned();
            let Some(tracked) = self.oracle.objects.get_mut(name) else { return };
            tracked.may_be_orphaned |= self.ledger.has_orphaned_a_wave;
            // A rollout that waits goes on by itself, and a repair may be put off.
            if state == "RollingOut" || (tracked.is_touched && !["Synced", "gone"].contains(&state.as_str())) {
                self.ledger.has_cause = true;
                continue;
            }
            tracked.stable = Offer::in_fleet(name, stack);
            tracked.specs = Vec::from_iter(tracked.specs.pop());
            tracked.attempts.clear();
            tracked.is_touched = false;
            tracked.was_withdrawn = tracked.spec().is_none_or(|spec| spec.is_off);
            tracked.most_reached = 0;
        }
    }
}
