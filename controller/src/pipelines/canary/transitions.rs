//! Every change of a rollout's phase.

use fleet_shared::{alloy::rewrite::is_injection_error, rollout::Schedule};

use super::{
    method::{Method, Rewrites},
    record::{Cause, Outcome, Phase, Reach, Record},
    version::Version,
};
use crate::{
    fleet::Mark,
    pipelines::{
        object::PipelineObject,
        rollout_config::{Decisions, RolloutConfig, is_asked},
    },
    rollout::{Baseline, Failure, StepState},
    settings::Options,
};

/// What has been found out in a phase.
#[derive(Debug)]
pub(super) enum Event {
    /// The method has been chosen.
    Began(Method),
    Passed,
    Counted(Baseline),
    /// Most collectors cannot load what they have.
    Outage,
    Failed(Failure),
}

/// What the way through the phases depends on.
pub(super) struct Inputs<'a> {
    pub(super) object: &'a PipelineObject,
    pub(super) config: &'a RolloutConfig,
    pub(super) schedule: &'a Schedule,
    pub(super) rewrites: &'a Rewrites,
    pub(super) new: &'a Version,
}

impl Phase {
    fn step(step_index: usize) -> Self {
        Self::Step { step_index, state: StepState::Loading }
    }

    /// The step that it is about, if any.
    pub(super) fn step_index(&self) -> Option<usize> {
        match self {
            Self::Trial { step_index } | Self::Step { step_index, .. } => Some(*step_index),
            _ => None,
        }
    }

    /// Whether it is this phase, however far that has come.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Step { .. }, Self::Step { .. }) => self.step_index() == other.step_index(),
            (Self::Watching { .. }, Self::Watching { .. }) => true,
            _ => self == other,
        }
    }

    fn cause(&self, Failure { why, error }: Failure) -> Cause {
        let step = self.step_index().map_or(0, |index| index + 1);
        let when = match self {
            Self::Trial { .. } => format!("in the trial of step {step}"),
            Self::Step { .. } => format!("in step {step}"),
            Self::TrialOnAll(Reach::New, _) => "in the trial on every collector".into(),
            Self::TrialOnAll(Reach::Stable, _) => {
                "in the trial for the old matchers, which a change of them alone would skip".into()
            }
            Self::Building(_) => "while every collector loaded the switch".into(),
            Self::Watching { .. } => "after the promotion".into(),
            _ => String::new(),
        };
        Cause { step, when, why, error }
    }
}

impl Record {
    pub(super) fn handle_event(&mut self, event: Event, inputs: &Inputs<'_>) {
        let rewrites = inputs.rewrites;
        self.phase = match (event, &self.phase) {
            (Event::Began(method), _) => {
                self.method = method;
                self.first_phase(rewrites)
            }
            (Event::Failed(failure), Phase::Trial { .. })
                if self.method == Method::Switch && is_injection_error(&failure.error) =>
            {
                Phase::Ending(Outcome::NotInjected)
            }
            (Event::Failed(failure), _) => return self.roll_back(failure, Some(inputs.object)),
            (Event::Outage, _) => Phase::Ending(Outcome::Outage),
            (Event::Counted(baseline), Phase::BeforeTrialOnAll(reach)) => {
                let is_about_the_stable_version = self.method != Method::OwnName && !rewrites.changes_matchers;
                match baseline.is_outage && is_about_the_stable_version {
                    true => Phase::Ending(Outcome::Outage),
                    false => Phase::TrialOnAll(*reach, baseline),
                }
            }
            (Event::Counted(baseline), _) => Phase::Watching { baseline, loaded_at: None },
            (Event::Passed, Phase::Watching { .. }) => return self.promote(inputs.new.clone()),
            (Event::Passed, _) => self.next_phase(inputs),
        };
    }

    fn first_phase(&self, rewrites: &Rewrites) -> Phase {
        match self.method {
            Method::Revert => Phase::BeforePromotion,
            Method::Fix => Phase::step(0),
            _ if rewrites.trials.is_some() => Phase::Trial { step_index: 0 },
            _ => Phase::step(0),
        }
    }

    fn next_phase(&self, Inputs { schedule, rewrites, .. }: &Inputs<'_>) -> Phase {
        let next_step = self.phase.step_index().map(|index| index + 1).filter(|next| *next < schedule.steps.len());
        let is_switch = self.method == Method::Switch;
        match (&self.phase, next_step) {
            (Phase::Trial { .. }, Some(step_index)) => Phase::Trial { step_index },
            (Phase::Trial { .. }, None) => Phase::BeforeTrialOnAll(Reach::New),
            (Phase::TrialOnAll(Reach::New, _), _) if is_switch && rewrites.changes_matchers => {
                Phase::BeforeTrialOnAll(Reach::Stable)
            }
            (Phase::TrialOnAll(_, baseline), _) if is_switch => Phase::Building(*baseline),
            (Phase::Step { .. }, Some(step_index)) => Phase::step(step_index),
            (Phase::Step { .. }, None) => Phase::BeforePromotion,
            _ => Phase::step(0),
        }
    }

    /// Follows an edit or a decision. An ending is never cut short, so that at most one mark is about.
    pub(super) fn handle_object(&mut self, object: Option<&PipelineObject>, options: &Options) {
        if matches!(self.phase, Phase::Ending(_)) {
            return;
        }
        let object = object.filter(|object| object.attempt() == self.attempt);
        let Some((object, config)) = object.and_then(|object| Some((object, object.rollout.as_ref()?))) else {
            return self.supersede();
        };
        let asked = &config.decisions;
        let generation = object.meta.generation;
        // An abort only takes away, so it may name any generation of this attempt.
        let is_aborted = is_asked(&asked.abort, &self.spent.abort, self.first_generation..=generation);
        let is_promoted = is_asked(&asked.promote, &self.spent.promote, generation..=generation);
        let is_retried = is_asked(&asked.retry, &self.spent.retry, generation..=generation);
        match self.phase {
            Phase::RolledBack(_) if is_promoted || is_retried => {
                self.spent = Decisions { promote: self.spent.promote.clone(), ..asked.clone() };
                self.supersede();
            }
            Phase::RolledBack(_) => {}
            Phase::NotInjected if is_retried => {
                self.spent.retry.clone_from(&asked.retry);
                self.supersede();
            }
            _ if is_aborted => {
                self.roll_back(Failure { why: "it was aborted".into(), error: String::new() }, Some(object))
            }
            _ if is_promoted => self.promote(self.new_version(object, options)),
            _ => {}
        }
    }

    /// Ends this attempt with no verdict.
    pub(super) fn supersede(&mut self) {
        self.phase = match self.phase {
            Phase::Ending(_) => return,
            Phase::Watching { .. } => Phase::Ending(Outcome::Overtaken),
            _ => Phase::Ending(Outcome::Superseded),
        };
    }

    /// Notes the version that the object's own pipeline has in Fleet, if it has one for all.
    pub(super) fn handle_found(&mut self, found: Option<impl FnOnce() -> Version>) {
        // In these phases it is what this rollout has promoted.
        let is_promoted_here = matches!(self.phase, Phase::Watching { .. } | Phase::Ending(Outcome::RolledBack(_)))
            && self.method == Method::OwnName
            && self.has_begun;
        if self.phase == Phase::Ending(Outcome::Overtaken) {
            self.stable = found.map(|version| version()).or(self.stable.take());
            self.phase = Phase::Ending(Outcome::Superseded);
        } else if let Some(version) = found.filter(|_| self.stable.is_none() && !is_promoted_here) {
            // A list had hidden it, or someone has put it there.
            self.stable = Some(version());
            if !matches!(self.phase, Phase::Pending | Phase::RolledBack(_)) {
                self.supersede();
            }
        }
    }

    fn promote(&mut self, new: Version) {
        self.stable = Some(new);
        self.phase = Phase::Ending(Outcome::Promoted);
    }

    /// Only a decision that is made after this can undo it.
    pub(super) fn roll_back(&mut self, failure: Failure, object: Option<&PipelineObject>) {
        let object = object.filter(|object| object.attempt() == self.attempt);
        if let Some(config) = object.and_then(|object| object.rollout.as_ref()) {
            self.spent = config.decisions.clone();
        }
        self.phase = Phase::Ending(Outcome::RolledBack(self.phase.cause(failure)));
    }

    /// What follows once Fleet has nothing temporary; `None` if no record is needed any more.
    pub(super) fn after_ending(&self, outcome: &Outcome, object: &PipelineObject, new: &Version) -> Option<Self> {
        let config = object.rollout.as_ref()?;
        let clean = Self { has_begun: false, ..self.clone() };
        let again = Self { mark: Mark::random(), phase: Phase::Pending, ..clean.clone() };
        let is_same_attempt = object.attempt() == self.attempt;
        match outcome {
            _ if !is_same_attempt => {}
            Outcome::Promoted => return None,
            Outcome::RolledBack(cause) => return Some(Self { phase: Phase::RolledBack(cause.clone()), ..clean }),
            Outcome::NotInjected if config.needs_canaries() => {
                return Some(Self { phase: Phase::NotInjected, ..clean });
            }
            Outcome::NotInjected => {
                return Some(Self { method: Method::Trials, phase: Phase::Trial { step_index: 0 }, ..again });
            }
            Outcome::Outage => return Some(Self { method: Method::Fix, phase: Phase::step(0), ..again }),
            Outcome::Superseded | Outcome::Overtaken => {}
        }
        let needs_rollout = match &self.stable {
            Some(stable) => !stable.is_like(new),
            None => object.wanted.name == self.pipeline,
        };
        let first_generation = if is_same_attempt { self.first_generation } else { object.meta.generation };
        needs_rollout.then(|| Self { attempt: object.attempt().into(), first_generation, ..again })
    }
}

#[cfg(test)]
mod tests {
    use fleet_shared::watch::Key;
    use serde_json::{Value, json};

    use super::{super::record::Start, *};

    fn object(generation: i64, abort: &str) -> PipelineObject {
        let stored: Value = json!({
            "metadata": {"uid": "u", "generation": generation, "creationTimestamp": "2026-01-01T00:00:00Z",
                "resourceVersion": "1", "annotations": {"fleetmanagement.grafana.com/rollout-abort": abort}},
            "spec": {"contents": "", "matchers": ["a=b"], "rollout": {"steps": [{"percent": 1}, {"percent": 2}]}},
        });
        PipelineObject::read(Key::new("default", "a"), &stored).unwrap()
    }

    /// The phases of a rollout in which everything passes.
    fn phases(method: Method, has_trials: bool, changes_matchers: bool) -> String {
        let object = object(1, "");
        let trials = has_trials.then(|| Ok(Default::default()));
        let rewrites = Rewrites { method, trials, switch: None, changes_matchers, deferred: Vec::new() };
        let config = object.rollout.as_ref().unwrap();
        let schedule = config.schedule.as_ref().unwrap();
        let inputs =
            Inputs { object: &object, config, schedule, rewrites: &rewrites, new: &Version::of(&object.wanted) };
        let mut record = Record::new(&object, Start::Change(None));
        let mut words = Vec::new();
        loop {
            let (word, event) = match record.phase {
                Phase::Pending => ("", Event::Began(method)),
                Phase::BeforeTrialOnAll(_) | Phase::BeforePromotion => ("", Event::Counted(Baseline::default())),
                Phase::Trial { .. } => ("trial ", Event::Passed),
                Phase::TrialOnAll(..) => ("all ", Event::Passed),
                Phase::Building(_) => ("build ", Event::Passed),
                Phase::Step { .. } => ("step ", Event::Passed),
                Phase::Watching { .. } => ("watch", Event::Passed),
                _ => return words.concat(),
            };
            words.push(word);
            record.handle_event(event, &inputs);
        }
    }

    #[test]
    fn each_method_goes_through_its_phases_and_ends_with_the_watch() {
        assert_eq!(phases(Method::Switch, true, false), "trial trial all build step step watch");
        assert_eq!(phases(Method::Switch, true, true), "trial trial all all build step step watch");
        assert_eq!(phases(Method::Trials, true, true), "trial trial all step step watch");
        assert_eq!(phases(Method::SecondName, false, false), "step step watch");
        assert_eq!(phases(Method::Fix, true, false), "step step watch");
        assert_eq!(phases(Method::Revert, true, false), "watch");
    }

    #[test]
    fn an_abort_counts_for_every_generation_of_its_attempt_and_for_no_other() {
        for (named, is_aborted) in [("2", false), ("3", true), ("4", true), ("5/again", true), ("6", false)] {
            let mut record = Record::new(&object(3, ""), Start::Change(None));

            record.handle_object(Some(&object(5, named)), &Options::default());

            assert_eq!(matches!(record.phase, Phase::Ending(Outcome::RolledBack(_))), is_aborted, "{named}");
        }
    }
}
