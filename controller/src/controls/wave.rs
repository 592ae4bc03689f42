//! The ConfigMap that exists while a wave of deletions is held or being carried out, or a sync's answer is held.
//!
//! A person decides on a wave with an annotation. The controller moves each decision into the data, with the time up to
//! which it had shown deletions as held. So the annotation is free for the next wave, and covers none that nobody saw.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::loss::Approval;

pub(crate) const WAVE: &str = "fleet-deletion-wave";
pub(crate) const DECISION: &str = "fleetmanagement.grafana.com/decision";
/// With an approval's subject, it makes the annotation that approves one answer. Its value is the ceiling.
pub(super) const ANSWER: &str = "fleetmanagement.grafana.com/approve-answer-";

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
    /// When the last deletion began that has been shown as held.
    pub(super) shown_until: Option<Timestamp>,
    /// What the annotation says, and up to when.
    annotated: Option<Decision>,
    pub(super) approved_answers: Vec<Approval>,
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
        let time = |text: Option<&str>| text?.parse::<Timestamp>().ok();
        let shown_until = time(data("shownUntil"));
        // The first form has the time of the decision. The second has neither, and showed what it was made for.
        let covered_until =
            time(data("decidedAt")).or(shown_until).or(time(map["metadata"]["creationTimestamp"].as_str()));
        let is_unreadable = data("decisions").is_some() && decisions.is_empty();
        let annotations = map["metadata"]["annotations"].as_object().into_iter().flatten();
        let approval = |(name, ceiling): (&String, &Value)| {
            Some(Approval { subject: name.strip_prefix(ANSWER)?.into(), ceiling: ceiling.as_str()?.parse().ok()? })
        };
        Self {
            version: map["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
            is_held: is_unreadable || data("held") != Some("false"),
            shown_until,
            annotated: choice.map(|decision| Decision { decision, at: covered_until.unwrap_or_default() }),
            approved_answers: annotations.filter_map(approval).collect(),
            decisions,
        }
    }

    /// Whether it says anything of deletions.
    pub(super) fn has_deletions(&self) -> bool {
        self.is_held || !self.decisions.is_empty()
    }

    /// The stored decision on a deletion that began at `since`.
    pub(super) fn choice_for(&self, since: Timestamp) -> Option<Choice> {
        self.decisions.iter().find(|decided| since <= decided.at).map(|decided| decided.decision)
    }

    /// Without `held_until`, it is there only to take approvals of answers.
    pub(super) fn create(note: &str, held_until: Option<Timestamp>) -> WaveWrite {
        let mut data = json!({"note": note, "held": held_until.is_some().to_string()});
        if let Some(until) = held_until {
            data["shownUntil"] = json!(until);
        }
        WaveWrite::Create(json!({"metadata": {"name": WAVE}, "data": data}))
    }

    /// Moves the annotation's decision into the data, if it has one. The hold goes on if `may_be_pending_after` says so
    /// of the time that the decision covers: the tail of a wave that is orphaned must not be deleted for being short.
    pub(super) fn store_decision(&self, may_be_pending_after: impl Fn(Timestamp) -> bool) -> Option<WaveWrite> {
        let decided = self.annotated?;
        let mut decisions = self.decisions.clone();
        decisions.push(decided);
        let is_held = self.is_held && may_be_pending_after(decided.at);
        Some(WaveWrite::Patch(json!({
            "metadata": {"resourceVersion": self.version, "annotations": {DECISION: null}},
            "data": {"decisions": json!(decisions).to_string(), "held": is_held.to_string(), "decidedAt": null},
        })))
    }

    pub(super) fn hold(&self, note: &str, until: Timestamp) -> WaveWrite {
        self.patch(json!({"note": note, "held": "true", "shownUntil": until}))
    }

    /// Takes out all that it says of deletions.
    pub(super) fn clear(&self, note: &str) -> WaveWrite {
        self.patch(json!({"note": note, "held": "false", "decisions": null, "shownUntil": null}))
    }

    fn patch(&self, data: Value) -> WaveWrite {
        WaveWrite::Patch(json!({"metadata": {"resourceVersion": self.version}, "data": data}))
    }

    pub(super) fn delete(&self) -> WaveWrite {
        WaveWrite::Delete { version: self.version.clone() }
    }
}
