//! The ConfigMap that exists while a wave of deletions is held or being carried out.
//!
//! A person decides with an annotation. The controller moves each decision into the data, with its time, so that the
//! annotation is free for the next wave and cannot change what was decided for the last.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const WAVE: &str = "fleet-deletion-wave";
pub(crate) const DECISION: &str = "fleetmanagement.grafana.com/decision";

/// A word of the annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Choice {
    Approve,
    Orphan,
}

/// It covers the deletions that began up to `at`, and that no earlier one covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Decision {
    decision: Choice,
    at: Timestamp,
}

/// What the ConfigMap says.
#[derive(Clone, Debug)]
pub(super) struct Wave {
    version: String,
    /// The oldest first.
    decisions: Vec<Decision>,
    /// Whether deletions that no decision covers are held, however few they have become.
    pub(super) is_held: bool,
    /// What the annotation says, and since when if the ConfigMap is of the first form.
    annotated: Option<(Choice, Option<Timestamp>)>,
}

/// A change to the ConfigMap. Each but the first holds only for the version that it was made from.
#[derive(Debug)]
pub(crate) enum WaveWrite {
    Create(Value),
    Patch(Value),
    Delete { version: String },
}

impl Wave {
    /// Whatever cannot be read leaves the wave held.
    pub(super) fn read(map: &Value) -> Self {
        let data = |name: &str| map["data"][name].as_str();
        let decisions: Vec<Decision> =
            data("decisions").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let choice = Choice::deserialize(&map["metadata"]["annotations"][DECISION]).ok();
        let decided_at = data("decidedAt").and_then(|text| text.parse().ok());
        Self {
            version: map["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
            is_held: decisions.is_empty() || data("held") != Some("false"),
            annotated: choice.map(|choice| (choice, decided_at)),
            decisions,
        }
    }

    /// The stored decision on a deletion that began at `since`.
    pub(super) fn choice_for(&self, since: Timestamp) -> Option<Choice> {
        self.decisions.iter().find(|decided| since <= decided.at).map(|decided| decided.decision)
    }

    pub(super) fn create(note: &str) -> WaveWrite {
        WaveWrite::Create(json!({"metadata": {"name": WAVE}, "data": {"note": note, "held": "true"}}))
    }

    /// Moves the annotation's decision into the data, if it has one.
    pub(super) fn store_decision(&self, now: Timestamp) -> Option<WaveWrite> {
        let (decision, decided_at) = self.annotated?;
        let mut decisions = self.decisions.clone();
        decisions.push(Decision { decision, at: decided_at.unwrap_or(now) });
        Some(WaveWrite::Patch(json!({
            "metadata": {"resourceVersion": self.version, "annotations": {DECISION: null}},
            "data": {"decisions": json!(decisions).to_string(), "held": "false", "decidedAt": null},
        })))
    }

    pub(super) fn hold(&self) -> WaveWrite {
        WaveWrite::Patch(json!({"metadata": {"resourceVersion": self.version}, "data": {"held": "true"}}))
    }

    pub(super) fn delete(&self) -> WaveWrite {
        WaveWrite::Delete { version: self.version.clone() }
    }
}
