//! The remote attribute that gives a collector its part in a rollout, and the pipelines that depend on it.

use fleet_shared::{
    alloy::rewrite::{self, CANARY_STAGE, TRIAL_STAGE},
    attributes::{MARK_DIGITS, MARK_PREFIX, is_mark},
    matchers::{Matcher, Operator},
    resources::ConfigType,
};
use serde::{Deserialize, Serialize};

use super::{RemoteCollector, RemotePipeline, Role};
use crate::interned::{Attributes, Text};

/// With the suffix, a temporary pipeline's name is then within the 100 characters that Fleet is sure to take.
const LONGEST_STEM: usize = 80;

/// Its key. Each attempt has a new one, so a mark that an earlier attempt has left selects nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark(Text);

/// How far a marked collector has come. It only ever moves up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// It gets nothing new. The mark only lets its state be read.
    #[default]
    Picked,
    /// It loads the trial.
    Trial,
    /// It runs the new version.
    Canary,
}

/// A mark's value, such as `canary-2`. Only Fleet knows the canaries after a restart, so it has their steps too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MarkValue {
    pub(crate) stage: Stage,
    /// The step that brought it to this stage.
    pub(crate) step_index: usize,
}

impl Stage {
    fn word(self) -> &'static str {
        match self {
            Self::Picked => "picked",
            Self::Trial => TRIAL_STAGE,
            Self::Canary => CANARY_STAGE,
        }
    }
}

impl MarkValue {
    fn read(text: &str) -> Self {
        let (word, step) = text.split_once('-').unwrap_or((text, "1"));
        let stage = [Stage::Trial, Stage::Canary].into_iter().find(|stage| stage.word() == word);
        Self { stage: stage.unwrap_or_default(), step_index: step.parse::<usize>().unwrap_or(1).saturating_sub(1) }
    }

    pub(crate) fn text(self) -> Text {
        format!("{}-{}", self.stage.word(), self.step_index + 1).as_str().into()
    }
}

impl Mark {
    pub(crate) fn random() -> Self {
        let number = fastrand::u64(..1 << (4 * MARK_DIGITS));
        Self(format!("{MARK_PREFIX}{number:0MARK_DIGITS$x}").as_str().into())
    }

    pub(crate) fn of_key(key: &str) -> Option<Self> {
        is_mark(key).then(|| Self(key.into()))
    }

    pub(crate) fn key(&self) -> &Text {
        &self.0
    }

    /// The matcher for all collectors that have it.
    pub(crate) fn presence(&self) -> String {
        format!("{}=~\".+\"", self.0)
    }

    /// The matcher for those at one stage.
    pub(crate) fn selection(&self, stage: Stage) -> String {
        format!("{}=~\"{}.*\"", self.0, stage.word())
    }

    /// The matcher for all but the canaries.
    pub(crate) fn exclusion(&self) -> String {
        format!("{}!~\"{CANARY_STAGE}.*\"", self.0)
    }

    /// The name of the trial, or of the canary pipeline, beside the pipeline `stable`.
    pub(crate) fn companion_name(&self, stable: &str, role: Role) -> String {
        format!("{}{}", companion_prefix(stable, role), self.0.trim_start_matches(MARK_PREFIX))
    }

    /// Whether a collector runs the new version.
    pub(crate) fn is_canary(&self, collector: &RemoteCollector) -> bool {
        self.value_on(collector).is_some_and(|value| value.stage == Stage::Canary)
    }

    pub(crate) fn value_on(&self, collector: &RemoteCollector) -> Option<MarkValue> {
        collector.remote_attributes.get(&self.0).map(|value| MarkValue::read(value))
    }
}

/// How the names of a pipeline's trials, or of its canary pipelines, begin.
pub(crate) fn companion_prefix(stable: &str, role: Role) -> String {
    let stem = &stable[..stable.floor_char_boundary(LONGEST_STEM)];
    format!("{stem}_{}_", if role == Role::Trial { TRIAL_STAGE } else { CANARY_STAGE })
}

fn mark_matcher(text: &str) -> Option<(Mark, Operator)> {
    if !text.contains(MARK_PREFIX) {
        return None;
    }
    let matcher: Matcher = text.parse().ok()?;
    Some((Mark::of_key(matcher.name())?, matcher.operator()))
}

impl RemotePipeline {
    pub(crate) fn role(&self) -> Role {
        let provenance = self.provenance().filter(|provenance| provenance.pipeline == self.name);
        let mut operators = self.matchers.iter().filter_map(|text| Some(mark_matcher(text)?.1));
        match provenance.map(|provenance| provenance.role) {
            Some(Role::Trial) => Role::Trial,
            // An edit in Fleet's UI may have cost it its stamp.
            _ if operators.any(|operator| matches!(operator, Operator::Equal | Operator::Matches)) => Role::Canary,
            _ => Role::Stable,
        }
    }

    /// Whether it is there only for a rollout.
    pub(crate) fn is_temporary(&self) -> bool {
        self.role() != Role::Stable
    }

    /// Whether its text has two versions in it.
    pub(crate) fn is_switch(&self) -> bool {
        !self.is_temporary() && self.alloy_contents().is_some_and(rewrite::has_picks)
    }

    /// The mark that its matchers, its switch or its name as a trial has.
    pub(crate) fn mark(&self) -> Option<Mark> {
        if let Some((mark, _)) = self.matchers.iter().find_map(|text| mark_matcher(text)) {
            return Some(mark);
        }
        if self.role() == Role::Trial {
            return Mark::of_key(&format!("{MARK_PREFIX}{}", self.name.rsplit('_').next()?));
        }
        Mark::of_key(&rewrite::mark_of_switch(self.alloy_contents()?)?)
    }

    /// The pipeline as it would be without a rollout.
    pub(crate) fn without_mark(&self) -> Self {
        let mut plain = self.clone();
        plain.matchers.retain(|text| mark_matcher(text).is_none());
        if let Some(stable) = self.alloy_contents().and_then(rewrite::stable_version) {
            plain.contents = stable.as_str().into();
            plain.digest = Default::default();
        }
        plain
    }

    fn alloy_contents(&self) -> Option<&str> {
        (self.language() == ConfigType::Alloy).then_some(&self.contents)
    }
}

impl RemoteCollector {
    pub(crate) fn marks(&self) -> impl Iterator<Item = (Mark, MarkValue)> {
        self.remote_attributes.iter().filter_map(|(key, value)| Some((Mark::of_key(key)?, MarkValue::read(value))))
    }

    pub(crate) fn attributes_without_marks(&self) -> Attributes {
        self.remote_attributes.iter().filter(|(key, _)| !is_mark(key)).cloned().collect()
    }

    /// The collector with the marks that `other` has, and none of its own.
    pub(crate) fn marked_as(&self, other: &Self) -> Self {
        let own = self.remote_attributes.iter().filter(|(key, _)| !is_mark(key));
        let marks = other.remote_attributes.iter().filter(|(key, _)| is_mark(key));
        Self { remote_attributes: own.chain(marks).cloned().collect(), ..self.clone() }
    }
}
