//! What must hold after each write of a rollout, and once it is over. It shares no code with the controller.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleet_shared::resources::Kind;
use tokio::time::Instant;

use super::{
    agents::{is_served, satisfies},
    steps::{BAD, HOLD_IN_SECONDS, LOSSY, MUTE, PERCENTS, ROLLED, Rolled},
};
use crate::{
    fleet::{RemoteCollector, RemotePipeline},
    simulation::{
        cluster::reason,
        fleet::{Stack, formatted},
        step::{self, Name, REFUSED},
        world::World,
    },
};

const MARK: &str = "fleet_rollout_";

type Verdict = Result<(), String>;

/// What a pipeline gives, and to whom.
#[derive(Clone, Debug, PartialEq)]
struct Offer {
    contents: String,
    matcher: String,
}

impl Offer {
    fn of(pipeline: &RemotePipeline) -> Self {
        let matcher = pipeline.matchers.iter().find(|matcher| !matcher.starts_with(MARK));
        Self { contents: pipeline.contents.to_string(), matcher: matcher.cloned().unwrap_or_default() }
    }

    fn of_spec(spec: &Rolled) -> Self {
        Self { contents: formatted(&spec.text()), matcher: spec.matcher.into() }
    }
}

/// One canary pipeline, and the collectors that were moved to it.
struct Trial {
    offer: Offer,
    first_move: Option<Instant>,
}

/// What is known of the Pipeline of one name.
#[derive(Default)]
pub(in crate::simulation) struct Tracked {
    /// Its specs since the last calm, and the one before.
    specs: Vec<Rolled>,
    pub(super) is_deleted: bool,
    pub(super) has_lost_its_record: bool,
    /// What unmarked collectors are to get.
    stable: Option<Offer>,
    /// By mark.
    trials: BTreeMap<String, Trial>,
    /// The specs that a person has approved, and those that one has promoted.
    approved: Vec<Offer>,
    promoted: Vec<Offer>,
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
pub(in crate::simulation) struct Judge {
    pub(super) objects: BTreeMap<Name, Tracked>,
    pub(super) started: usize,
    /// Whether collectors may have failed or gone silent, which can roll back any version.
    pub(super) is_troubled: bool,
    /// Whether collectors have changed their attributes or their switch, and so their part in a rollout.
    pub(in crate::simulation) have_collectors_changed: bool,
}

fn pipelines_of<'a>(name: &'a str, stack: &'a Stack) -> impl Iterator<Item = &'a RemotePipeline> {
    stack.pipelines.values().filter(move |pipeline| pipeline.name.split("_canary_").next() == Some(name))
}

impl Tracked {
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
        self.may_be_orphaned |= self.specs.last().is_some_and(|spec| spec.orphans);
    }

    pub(super) fn see_decision(&mut self, decision: Name) {
        let offer = self.specs.last().map(Offer::of_spec);
        match decision {
            "approve" => self.approved.extend(offer),
            "promote" => self.promoted.extend(offer),
            "abort" => self.was_aborted = true,
            _ => {}
        }
    }

    fn mark_on<'a>(&'a self, collector: &RemoteCollector) -> Option<&'a Trial> {
        self.trials.iter().find(|(mark, _)| collector.remote_attributes.get(mark).is_some()).map(|(_, trial)| trial)
    }

    fn follow_reach(&mut self, stack: &Stack) {
        let matchers =
            self.specs.iter().map(|spec| spec.matcher).chain(self.stable.iter().map(|stable| &*stable.matcher));
        let matchers: BTreeSet<&str> = matchers.collect();
        let is_reached = |collector: &&RemoteCollector| {
            collector.marked_inactive_at.is_none() && matchers.iter().any(|matcher| satisfies(collector, matcher))
        };
        self.most_reached = self.most_reached.max(stack.collectors.values().filter(is_reached).count());
    }

    /// Whether a trial can rightly have got past its first step by now.
    fn may_have_passed(&self, trial: &Trial, now: Instant) -> bool {
        let is_sound = ![BAD, MUTE, LOSSY].iter().any(|version| trial.offer.contents.starts_with(version));
        let is_held = trial.first_move.is_none_or(|moved| now < moved + Duration::from_secs(HOLD_IN_SECONDS));
        let is_free = self.specs.iter().any(|spec| Offer::of_spec(spec) == trial.offer && !spec.needs_approval);
        (is_sound || self.is_touched) && !is_held && (is_free || self.approved.contains(&trial.offer))
    }

    /// Takes in what Fleet has after a write, and says what is wrong with that.
    fn see_stack(&mut self, name: Name, stack: &Stack, slack: usize, now: Instant) -> Verdict {
        self.follow_reach(stack);
        for canary in pipelines_of(name, stack).filter(|pipeline| pipeline.name != name) {
            let mark = format!("{MARK}{}", canary.name.rsplit('_').next().unwrap());
            let offer = Offer::of(canary);
            if !self.specs.iter().any(|spec| Offer::of_spec(spec) == offer) {
                return Err(format!("its canary has {offer:?}, which no spec asks for"));
            }
            self.trials.entry(mark).or_insert(Trial { offer, first_move: None });
        }
        self.see_stable(stack.pipelines.get(name).map(Offer::of), now)?;
        self.see_marks(stack, slack, now)?;
        if self.is_touched {
            return Ok(());
        }
        stack.collectors.values().try_for_each(|collector| self.check_served(name, collector, stack))
    }

    fn see_stable(&mut self, found: Option<Offer>, now: Instant) -> Verdict {
        let is_right = match &found {
            _ if found == self.stable || self.is_touched => true,
            None => self.was_withdrawn && self.specs.iter().any(|spec| !spec.orphans),
            Some(offer) => {
                self.promoted.contains(offer)
                    || self.specs.iter().any(|spec| !spec.has_steps && Offer::of_spec(spec) == *offer)
                    || self.trials.values().any(|trial| trial.offer == *offer && self.may_have_passed(trial, now))
            }
        };
        let complaint = format!("its stable version goes from {:?} to {found:?}", self.stable);
        self.stable = found;
        if is_right { Ok(()) } else { Err(complaint) }
    }

    /// Never beyond the step.
    fn see_marks(&mut self, stack: &Stack, slack: usize, now: Instant) -> Verdict {
        let count =
            |mark: &str| stack.collectors.values().filter(|one| one.remote_attributes.get(mark).is_some()).count();
        for (mark, trial) in &mut self.trials {
            if trial.first_move.is_none() && count(mark) > 0 {
                trial.first_move = Some(now);
            }
        }
        for (mark, trial) in &self.trials {
            let percent = PERCENTS[usize::from(slack > 0 || self.may_have_passed(trial, now))];
            let allowed = (self.most_reached * percent / 100).max(1) + slack;
            if count(mark) > allowed {
                return Err(format!("{} collectors are marked, where its step allows {allowed}", count(mark)));
            }
        }
        Ok(())
    }

    /// Never both versions, and no gap.
    fn check_served(&self, name: Name, collector: &RemoteCollector, stack: &Stack) -> Verdict {
        let served: Vec<_> = pipelines_of(name, stack).filter(|pipeline| is_served(pipeline, collector)).collect();
        let served: Vec<&str> = served.iter().map(|pipeline| &*pipeline.contents).collect();
        let (offer, may_be_off) = match self.mark_on(collector) {
            Some(trial) => (Some(&trial.offer), self.was_withdrawn),
            None => (self.stable.as_ref(), stack.pipelines.get(name).is_some_and(|stable| !stable.enabled)),
        };
        let due = offer.filter(|offer| collector.enabled != Some(false) && satisfies(collector, &offer.matcher));
        let due = Vec::from_iter(due.map(|offer| offer.contents.as_str()));
        if served == due || (may_be_off && served.is_empty()) {
            return Ok(());
        }
        Err(format!("the collector {} gets {served:?}, and not {due:?}", collector.id))
    }

    /// Nothing temporary is left.
    fn check_clean(&self, name: Name, stack: &Stack) -> Verdict {
        let is_temporary =
            |pipeline: &&RemotePipeline| pipeline.matchers.iter().any(|matcher| matcher.starts_with(MARK));
        if let Some(pipeline) = pipelines_of(name, stack).find(is_temporary) {
            return Err(format!("leaves {} with {:?}", pipeline.name, pipeline.matchers));
        }
        // Without its record and its pipelines, nothing shows whose a mark was.
        let marked = stack.collectors.values().find(|collector| self.mark_on(collector).is_some());
        marked.map_or(Ok(()), |collector| Err(format!("leaves a mark on {}", collector.id)))
    }
}

impl Judge {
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
        let name = ROLLED.into_iter().find(|rolled| *rolled == name).unwrap();
        let slack = usize::from(self.judge.have_collectors_changed);
        if let Err(why) = self.judge.tracked(name).see_stack(name, self.fleet.stack(), slack, self.now.instant) {
            self.ledger.object(format!("the Pipeline {name}: {why}"));
        }
    }

    fn state_of(&self, name: Name) -> &str {
        self.cluster.get(Kind::Pipeline, &step::key(name)).map_or("gone", reason)
    }

    pub(in crate::simulation) fn approve_rollouts(&mut self) {
        for name in ROLLED {
            if self.state_of(name) == "AwaitingApproval" {
                self.decide_on(name, "approve");
            }
        }
    }

    pub(in crate::simulation) fn check_rollouts(&self) -> Verdict {
        for (name, tracked) in &self.judge.objects {
            let state = self.state_of(name);
            self.check_rolled(name, tracked, state)
                .map_err(|why| format!("the Pipeline {name} is {state}, and {why}"))?;
        }
        Ok(())
    }

    fn check_rolled(&self, name: Name, tracked: &Tracked, state: &str) -> Verdict {
        let stack = self.fleet.stack();
        let found = stack.pipelines.get(name);
        let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
        let Some(spec) = tracked.spec() else {
            require(state == "gone" && self.record_of(name).is_none(), "its deletion does not end")?;
            require(
                found.is_none() || tracked.may_be_orphaned || self.ledger.has_orphaned_a_wave,
                "its pipeline stays",
            )?;
            return if tracked.has_lost_its_record { Ok(()) } else { tracked.check_clean(name, stack) };
        };
        let is_drifted = ["Drifted", "Contested"].contains(&state) && self.ledger.touched.contains(name);
        let is_refused = state == "ValidationError" && spec.version == REFUSED && !spec.has_steps;
        let is_on = pipelines_of(name, stack).any(|pipeline| pipeline.enabled);
        require(!(spec.is_off && is_on) || is_drifted || is_refused, "is still served")?;
        match state {
            "RollingOut" if spec.is_off => {}
            "RollingOut" => {
                let could_try = |collector: &RemoteCollector| {
                    let is_running = collector.marked_inactive_at.is_none() && collector.enabled != Some(false);
                    is_running && satisfies(collector, spec.matcher) && self.agents.is_well(&collector.id)
                };
                let is_picking = self
                    .cluster
                    .get(Kind::Pipeline, &step::key(name))
                    .unwrap()
                    .to_string()
                    .contains("no collector that");
                return require(is_picking && !stack.collectors.values().any(could_try), "does not end");
            }
            "RolledBack" => {
                let has_cause = [BAD, MUTE, LOSSY, REFUSED].contains(&spec.version) || tracked.was_aborted;
                require(
                    has_cause || self.judge.is_troubled || self.judge.have_collectors_changed,
                    "has no cause to be",
                )?;
            }
            "Synced" => {
                let has_spec = found
                    .is_some_and(|found| Offer::of(found) == Offer::of_spec(&spec) && found.enabled != spec.is_off);
                require(has_spec && self.record_of(name).is_none(), "Fleet or the record says otherwise")?;
            }
            _ => require(is_drifted || is_refused, "that is not so")?,
        }
        if tracked.has_lost_its_record { Ok(()) } else { tracked.check_clean(name, stack) }
    }

    pub(in crate::simulation) fn note_calm_of_rollouts(&mut self) {
        let stack = self.fleet.stack();
        for name in ROLLED {
            let state = self.state_of(name).to_owned();
            let Some(tracked) = self.judge.objects.get_mut(name) else { return };
            tracked.may_be_orphaned |= self.ledger.has_orphaned_a_wave;
            // A rollout that waits goes on by itself, and a repair may be put off.
            if state == "RollingOut" || (tracked.is_touched && !["Synced", "gone"].contains(&state.as_str())) {
                self.ledger.has_cause = true;
                continue;
            }
            tracked.stable = stack.pipelines.get(name).map(Offer::of);
            tracked.specs = Vec::from_iter(tracked.specs.pop());
            tracked.trials.clear();
            tracked.is_touched = false;
            tracked.was_withdrawn = tracked.spec().is_none_or(|spec| spec.is_off);
            tracked.most_reached = 0;
        }
    }
}
