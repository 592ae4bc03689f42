//! What a Pipeline with `spec.rollout` asks of its rollouts.

use std::collections::BTreeMap;

use fleet_shared::{
    resources::{RolloutCheck, RolloutSpec, keys},
    rollout::Schedule,
};
use serde::{Deserialize, Serialize};

use crate::fleet::digest;

/// A Pipeline's `spec.rollout`, and the annotations that go with it.
#[derive(Clone, Debug)]
pub struct RolloutWish {
    /// The error names the field and its fault.
    pub(crate) schedule: Result<Schedule, String>,
    pub(super) checks: Vec<RolloutCheck>,
    pub(super) decisions: Decisions,
    /// A digest of the pipeline and of the way to it. When that changes, the rollout starts again.
    pub(super) attempt: String,
}

impl RolloutWish {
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
}

/// The values of the annotations with which a person decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Decisions {
    pub(super) approve: String,
    pub(super) promote: String,
    pub(super) abort: String,
    pub(super) retry: String,
}

/// Whether an annotation names this generation and has not had its effect. What follows a slash only makes it new.
pub(super) fn is_asked(value: &str, spent: &str, generation: i64) -> bool {
    value != spent && value.split('/').next().is_some_and(|named| named.parse() == Ok(generation))
}

/// The same for an approval of the step at `place`.
pub(super) fn is_approved(value: &str, spent: &str, generation: i64, place: usize) -> bool {
    is_asked(value, spent, generation) && value.split('/').nth(1).is_some_and(|step| step.parse() == Ok(place + 1))
}

/// A value that would approve the step at `place`.
pub(super) fn approval(spent: &str, generation: i64, place: usize) -> String {
    let plain = format!("{generation}/{}", place + 1);
    if plain == spent { format!("{plain}/again") } else { plain }
}
