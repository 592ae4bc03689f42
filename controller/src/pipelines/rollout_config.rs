//! What a Pipeline with `spec.rollout` asks of its rollouts.

use std::{collections::BTreeMap, ops::RangeInclusive};

use fleet_shared::{
    resources::{RolloutCheck, RolloutSpec, keys},
    rollout::Schedule,
};
use serde::{Deserialize, Serialize};

use crate::fleet::{RemotePipeline, digest};

/// A Pipeline's `spec.rollout`, and the annotations that go with it.
#[derive(Clone, Debug)]
pub struct RolloutConfig {
    /// The error names the field and its fault.
    pub(crate) schedule: Result<Schedule, String>,
    pub(super) checks: Vec<RolloutCheck>,
    pub(super) decisions: Decisions,
    /// A digest of the pipeline and of the way to it. When that changes, the rollout starts again.
    pub(super) attempt: String,
}

impl RolloutConfig {
    pub(super) fn new(spec: RolloutSpec, pipeline_digest: &str, annotations: &BTreeMap<String, String>) -> Self {
        let value = |key: &str| annotations.get(key).map_or("", |value| value.trim()).to_owned();
        Self {
            schedule: Schedule::parse(&spec).map_err(|(field, why)| format!("spec.rollout.{field}: {why}")),
            // It is stored in the record, so its input must stay the same in every release.
            attempt: digest(&serde_json::json!([pipeline_digest, spec]).to_string()),
            checks: spec.checks,
            decisions: Decisions {
                approve: value(keys::ROLLOUT_APPROVE),
                promote: value(keys::ROLLOUT_PROMOTE),
                abort: value(keys::ROLLOUT_ABORT),
                retry: value(keys::ROLLOUT_RETRY),
            },
        }
    }

    /// The schedule to follow at this step, or why no collector may be marked.
    pub(super) fn usable_schedule(
        &self,
        wanted: &RemotePipeline,
        step_index: Option<usize>,
    ) -> Result<&Schedule, &str> {
        match &self.schedule {
            _ if wanted.matchers.is_empty() => Err("a Pipeline with spec.rollout needs a matcher"),
            Ok(schedule) if step_index < Some(schedule.steps.len()) => Ok(schedule),
            Ok(_) => Err("the rollout's record names a step that the spec does not have"),
            Err(why) => Err(why),
        }
    }

    /// Whether a check or a person is to judge what canaries do with real data.
    pub(super) fn needs_canaries(&self) -> bool {
        let mut steps = self.schedule.iter().flat_map(|schedule| &schedule.steps);
        !self.checks.is_empty() || steps.any(|step| step.needs_approval)
    }
}

/// The values of the annotations with which a person decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Decisions {
    pub(super) approve: String,
    pub(super) promote: String,
    pub(super) abort: String,
    pub(super) retry: String,
}

/// Whether an annotation names one of these generations and has not had its effect. What follows a slash only makes it new.
pub(super) fn is_asked(value: &str, spent: &str, generations: RangeInclusive<i64>) -> bool {
    let named = value.split('/').next().and_then(|named| named.parse().ok());
    value != spent && named.is_some_and(|named| generations.contains(&named))
}

/// The same for an approval of one step.
pub(super) fn is_approved(value: &str, spent: &str, generation: i64, step_index: usize) -> bool {
    let names_the_step = value.split('/').nth(1).is_some_and(|step| step.parse() == Ok(step_index + 1));
    is_asked(value, spent, generation..=generation) && names_the_step
}

/// A value that would approve that step.
pub(super) fn approval(spent: &str, generation: i64, step_index: usize) -> String {
    let plain = format!("{generation}/{}", step_index + 1);
    if plain == spent { format!("{plain}/again") } else { plain }
}
