//! The ConfigMap that exists while a wave of deletions is held or being carried out, or a change is held that no
//! object can take the approval for.
//!
//! A person decides on a wave with an annotation. The controller moves each decision into the data, with the time up to
//! which it had shown deletions as held. So the annotation is free for the next wave, and covers none that nobody saw.

use fleet_shared::resources::keys::APPROVE_LOSS;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Approval, HeldChange, HeldChanges};

pub(crate) const WAVE: &str = "fleet-deletion-wave";
pub(crate) const DECISION: &str = "fleetmanagement.grafana.com/decision";

/// The ConfigMap must stay under its size limit.
const MOST_CHANGES_SHOWN: usize = 200;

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
    /// Each is an annotation that ends in its subject, and has the ceiling as its value.
    pub(super) approvals: Vec<Approval>,
    /// What it says of the deletions that are held.
    pub(super) note: String,
    /// What it says of the changes that are held.
    changes: String,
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
            Some(Approval {
                subject: name.strip_prefix(APPROVE_LOSS)?.strip_prefix('-')?.into(),
                ceiling: ceiling.as_str()?.parse().ok()?,
            })
        };
        Self {
            version: map["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
            is_held: is_unreadable || data("held") != Some("false"),
            shown_until,
            annotated: choice.map(|decision| Decision { decision, at: covered_until.unwrap_or_default() }),
            approvals: annotations.filter_map(approval).collect(),
            note: data("note").unwrap_or_default().into(),
            changes: data("changes").unwrap_or_default().into(),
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

    pub(super) fn create(note: &str, until: Timestamp) -> WaveWrite {
        let data = json!({"note": note, "held": "true", "shownUntil": until});
        WaveWrite::Create(json!({"metadata": {"name": WAVE}, "data": data}))
    }

    /// It is there only to take approvals of changes.
    pub(super) fn create_for(held: &[HeldChange]) -> WaveWrite {
        let data = json!({"held": "false", "changes": describe(held)});
        WaveWrite::Create(json!({"metadata": {"name": WAVE}, "data": data}))
    }

    /// Has it show the changes that are held. An approval of any other is spent, and must not cover a later one.
    pub(super) fn show(&self, held: &HeldChanges) -> Option<WaveWrite> {
        let is_wanted =
            |approval: &&Approval| held.on_configmap.iter().any(|one| one.approval.subject == approval.subject);
        // After a start, an approval is kept until the change that it may be for has been counted.
        let spent = self.approvals.iter().filter(|approval| held.is_complete && !is_wanted(approval));
        let spent: Map<_, _> =
            spent.map(|approval| (format!("{APPROVE_LOSS}-{}", approval.subject), Value::Null)).collect();
        let changes = describe(&held.on_configmap);
        let is_outdated = changes != self.changes && (held.is_complete || self.changes.is_empty());
        (is_outdated || !spent.is_empty()).then(|| {
            WaveWrite::Patch(json!({
                "metadata": {"resourceVersion": self.version, "annotations": spent},
                "data": {"changes": Some(changes).filter(|text| !text.is_empty())},
            }))
        })
    }

    /// Whether it still has anything to do with changes.
    pub(super) fn serves(&self, held: &HeldChanges) -> bool {
        let may_be_held = !self.approvals.is_empty() || !self.changes.is_empty();
        !held.on_configmap.is_empty() || (!held.is_complete && may_be_held)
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
    pub(super) fn clear(&self) -> WaveWrite {
        self.patch(json!({"note": null, "held": "false", "decisions": null, "shownUntil": null}))
    }

    fn patch(&self, data: Value) -> WaveWrite {
        WaveWrite::Patch(json!({"metadata": {"resourceVersion": self.version}, "data": data}))
    }

    pub(super) fn delete(&self) -> WaveWrite {
        WaveWrite::Delete { version: self.version.clone() }
    }
}

fn describe(held: &[HeldChange]) -> String {
    let line = |held: &HeldChange| format!("{} {}: {}\n", held.kind, held.key, held.setback().message);
    held.iter().take(MOST_CHANGES_SHOWN).map(line).collect()
}
