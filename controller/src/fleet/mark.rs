//! The remote attribute that sends a collector to a canary pipeline, and away from the stable one.

use fleet_shared::{
    attributes::{MARK_DIGITS, MARK_PREFIX, is_mark},
    matchers::Matcher,
};
use serde::{Deserialize, Serialize};

use super::{Op, RemoteCollector, RemotePipeline, Role};
use crate::interned::{Attributes, Text};

const VALUE: &str = "canary";
/// With the suffix, a canary's name is then within the 100 characters that Fleet is sure to take.
const LONGEST_STEM: usize = 80;

/// Its key. Each attempt has a new one, so a mark that an earlier attempt has left selects nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark(Text);

impl Mark {
    pub(crate) fn random() -> Self {
        let number = fastrand::u64(..1 << (4 * MARK_DIGITS));
        Self(format!("{MARK_PREFIX}{number:0MARK_DIGITS$x}").as_str().into())
    }

    pub(crate) fn of_key(key: &str) -> Option<Self> {
        is_mark(key).then(|| Self(key.into()))
    }

    fn of_matcher(text: &str) -> Option<Self> {
        if !text.contains(MARK_PREFIX) {
            return None;
        }
        Self::of_key(text.parse::<Matcher>().ok()?.name())
    }

    pub(crate) fn key(&self) -> &Text {
        &self.0
    }

    /// The matcher of the canary pipeline.
    pub(crate) fn selection(&self) -> String {
        format!("{}=\"{VALUE}\"", self.0)
    }

    /// The matcher of the stable pipeline.
    pub(crate) fn exclusion(&self) -> String {
        format!("{}!=\"{VALUE}\"", self.0)
    }

    pub(crate) fn canary_name(&self, stable: &str) -> String {
        let stem = &stable[..stable.floor_char_boundary(LONGEST_STEM)];
        format!("{stem}_canary_{}", self.0.trim_start_matches(MARK_PREFIX))
    }

    pub(crate) fn is_on(&self, collector: &RemoteCollector) -> bool {
        collector.remote_attributes.get(&self.0).is_some()
    }

    pub(crate) fn setting(&self) -> Op {
        Op::Add(self.0.clone(), VALUE.into())
    }

    pub(crate) fn removal(&self) -> Op {
        Op::Remove(self.0.clone())
    }
}

impl RemotePipeline {
    pub(crate) fn is_canary(&self) -> bool {
        self.provenance().is_some_and(|provenance| provenance.role == Role::Canary && provenance.pipeline == self.name)
    }

    /// The mark that it selects or excludes.
    pub(crate) fn mark(&self) -> Option<Mark> {
        self.matchers.iter().find_map(|text| Mark::of_matcher(text))
    }

    /// The pipeline as it would be without a rollout.
    pub(crate) fn without_mark(&self) -> Self {
        let mut plain = self.clone();
        plain.matchers.retain(|text| Mark::of_matcher(text).is_none());
        plain
    }
}

impl RemoteCollector {
    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> {
        self.remote_attributes.iter().filter_map(|(key, _)| Mark::of_key(key))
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
