//! A plan as data, which is its JSON, and what it comes to.

use std::{collections::BTreeSet, fmt};

use fleet_shared::{resources::Kind, text::counted};
use serde::Serialize;

use crate::{commands::rollouts::PlannedRollout, interned::Text};

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    pub(super) changes: bool,
    pub(super) pipelines: Vec<PipelineChange>,
    pub(super) attributes: Vec<AttributeGroup>,
    pub(super) reach: Vec<Reach>,
    /// The collectors whose attributes or configuration change, and those of them that lose a pipeline.
    pub(super) collectors: usize,
    pub(super) losing: usize,
    pub(super) rollouts: Vec<PlannedRollout>,
    pub(super) held: Vec<HeldChange>,
    pub(super) conflicts: Vec<Obstacle>,
    pub(super) unplanned: Vec<Gap>,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) strays: Vec<Stray>,
    pub(super) notes: Vec<String>,
    pub(super) calls: usize,
    pub(super) seconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) check: Option<Check>,
}

#[derive(Debug, Serialize)]
pub(super) struct PipelineChange {
    pub(super) name: String,
    pub(super) action: &'static str,
    pub(super) object: String,
    pub(super) fields: Vec<&'static str>,
    pub(super) diff: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct AttributeGroup {
    pub(super) count: usize,
    pub(super) collectors: Vec<Text>,
    pub(super) changes: Vec<AttributeChange>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct AttributeChange {
    /// `attribute`, or `collector` for the display name and the switch.
    pub(super) of: &'static str,
    pub(super) key: Text,
    pub(super) from: Option<Text>,
    pub(super) to: Option<Text>,
}

#[derive(Debug, Serialize)]
pub(super) struct Stray {
    pub(super) name: String,
    pub(super) id: Text,
    pub(super) object: String,
}

/// How many collectors get one pipeline.
#[derive(Debug, Default, Serialize)]
pub(super) struct Reach {
    pub(super) pipeline: String,
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) gain: usize,
    pub(super) lose: usize,
    /// Those that keep it, with other contents.
    pub(super) updated: usize,
}

/// A change that the brake would hold. The rest of the plan shows it as if it were approved.
#[derive(Debug, Serialize)]
pub(super) struct HeldChange {
    pub(super) kind: Kind,
    pub(super) object: String,
    pub(super) message: String,
    /// The line of YAML that approves an edit. Any other change is approved once it is held.
    pub(super) annotation: Option<String>,
}

/// An object that cannot have its way.
#[derive(Debug, Serialize)]
pub(super) struct Obstacle {
    pub(super) kind: Kind,
    pub(super) object: String,
    pub(super) reason: String,
    pub(super) message: String,
}

/// Something that could change Fleet, and that the plan cannot show.
#[derive(Debug, Serialize)]
pub(super) struct Gap {
    /// A kind, or a few words of ours. It goes into the headline, so it is never a user's text.
    pub(super) subject: String,
    pub(super) message: String,
}

/// An export or an attribute that a pipeline would read and not find.
#[derive(Debug, Serialize)]
pub(super) struct Dependency {
    pub(super) reader: String,
    pub(super) needs: String,
    pub(super) reason: &'static str,
    pub(super) message: String,
    /// False for what is only a warning.
    pub(super) broken: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    pub(super) passed: bool,
    pub(super) failures: Vec<String>,
}

impl Gap {
    pub(super) fn new(subject: impl ToString, message: impl Into<String>) -> Self {
        Self { subject: subject.to_string(), message: message.into() }
    }
}

impl Report {
    /// What keeps the changes from being the whole story, in our own words.
    fn reservations(&self) -> Vec<String> {
        let mut reservations = Vec::new();
        if !self.held.is_empty() {
            reservations.push(counted(self.held.len(), "held change"));
        }
        if !self.conflicts.is_empty() {
            reservations.push(counted(self.conflicts.len(), "conflict"));
        }
        match self.dependencies.iter().filter(|dependency| dependency.broken).count() {
            0 => {}
            1 => reservations.push("1 broken dependency".into()),
            count => reservations.push(format!("{count} broken dependencies")),
        }
        let subjects: BTreeSet<&str> = self.unplanned.iter().map(|gap| gap.subject.as_str()).collect();
        if !subjects.is_empty() {
            reservations.push(format!("not planned: {}", Vec::from_iter(subjects).join(", ")));
        }
        reservations
    }

    pub(super) fn checked(&self, max_lose: usize) -> Check {
        let mut failures = self.reservations();
        if self.losing > max_lose {
            let collectors = counted(self.losing, "collector");
            failures.push(format!("{collectors} would lose a pipeline, and --max-lose is {max_lose}"));
        }
        Check { passed: failures.is_empty(), failures }
    }

    /// The plan in one line: what it comes to, and the rest. It has no user's text.
    pub(super) fn headline(&self) -> (String, String) {
        let reservations = self.reservations();
        let calls = counted(self.calls, "call");
        let (lead, mut rest) = if self.changes {
            let pipelines = counted(self.pipelines.len(), "pipeline");
            let collectors = counted(self.collectors, "collector");
            let time = jiff::SignedDuration::from_secs(self.seconds as i64);
            (format!("{pipelines} and {collectors} would change:"), format!(" {calls}, about {time:#}."))
        } else {
            let lead = if reservations.is_empty() { "No changes." } else { "This plan is not clean." };
            let stamping = (self.calls > 0).then(|| format!(" Stamping ownership takes {calls}."));
            (lead.into(), stamping.unwrap_or_default())
        };
        if !reservations.is_empty() {
            rest += &format!(" Look at: {}.", reservations.join("; "));
        }
        (lead, rest)
    }
}

impl fmt::Display for AttributeChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { of, key, from, to } = self;
        match (from, to) {
            (Some(from), Some(to)) if *of == "collector" => {
                write!(f, "~ the collector's field {key}: {from:?} -> {to:?}")
            }
            (Some(from), Some(to)) => write!(f, "~ {key}: {from:?} -> {to:?}"),
            (_, Some(to)) => write!(f, "+ {key}: {to:?}"),
            (from, None) => write!(f, "- {key}: {:?}", from.clone().unwrap_or_default()),
        }
    }
}
