//! The Pipelines that roll out, and their versions.

use serde_json::{Value, json};

use crate::simulation::step::Name;

/// The first is Alloy's, and the second an OpenTelemetry Collector's.
pub(in crate::simulation) const ROLLED: [Name; 2] = ["r", "s"];

/// Collectors cannot load this version.
pub(super) const BAD: Name = "bad";
/// Those on Windows cannot.
pub(super) const PICKY: Name = "picky";
/// Its trial loads, and it fails only where it runs.
pub(super) const LATE: Name = "late";
/// A collector that has fetched this one stops polling.
pub(super) const MUTE: Name = "mute";
/// This one loads, and fails the check.
pub(super) const LOSSY: Name = "lossy";

pub(super) const HOLD_IN_SECONDS: u64 = 30;

/// Each step's percent and matcher. The first has the hold, and any approval.
pub(super) type Steps = &'static [(usize, Option<Name>)];
pub(super) const TWO_STEPS: Steps = &[(10, None), (40, None)];
pub(super) const BY_SYSTEM: Steps = &[(50, Some("os=linux")), (50, Some("os=windows"))];
pub(super) const ALL_AT_ONCE: Steps = &[(100, None)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) struct Rolled {
    pub(super) version: Name,
    /// Whether the version is in the name of a block, so that a switch needs a copy, or in an argument.
    pub(super) is_in_a_block: bool,
    /// Whether it has a second source, which no switch can add or remove.
    pub(super) has_journal: bool,
    pub(super) matcher: Name,
    pub(super) is_off: bool,
    pub(super) is_paused: bool,
    pub(super) orphans: bool,
    /// Without any, it has no `spec.rollout`.
    pub(super) steps: Steps,
    pub(super) needs_approval: bool,
    pub(super) has_check: bool,
    pub(super) max_failed_percent: usize,
}

impl Rolled {
    pub(super) fn of(version: Name) -> Self {
        Self {
            version,
            is_in_a_block: false,
            has_journal: false,
            matcher: "env=prod",
            is_off: false,
            is_paused: false,
            orphans: false,
            steps: TWO_STEPS,
            needs_approval: false,
            has_check: true,
            max_failed_percent: 0,
        }
    }

    pub(super) fn text(&self, name: Name) -> String {
        let version = format!("version_{}", self.version);
        if name == ROLLED[1] {
            return format!("receivers: {version}");
        }
        let stage = if self.is_in_a_block {
            format!("stage.{version} {{ }}")
        } else {
            format!("stage.a {{ b = \"{version}\" }}")
        };
        let journal = if self.has_journal { "\nloki.source.journal \"j\" { forward_to = [] }" } else { "" };
        format!(
            "loki.source.file \"f\" {{ forward_to = [loki.process.p.receiver] }}\nloki.process \"p\" {{ {stage} }}{journal}"
        )
    }

    pub(super) fn to_json(self, name: Name) -> Value {
        let step = |(place, (percent, matcher)): (usize, &(usize, Option<Name>))| {
            let hold = if place == 0 { HOLD_IN_SECONDS } else { 0 };
            let approval = place == 0 && self.needs_approval;
            json!({"percent": percent, "matchers": Vec::from_iter(*matcher), "hold": format!("{hold}s"), "approval": approval})
        };
        let check = json!({"name": "flow", "prometheus": {"url": "https://prometheus.example.com", "query": "up"}});
        let rollout = json!({
            "steps": self.steps.iter().enumerate().map(step).collect::<Value>(),
            "deadline": "60s",
            "maxFailedPercent": self.max_failed_percent,
            "checks": Vec::from_iter(self.has_check.then_some(check)),
        });
        json!({
            "contents": self.text(name),
            "configType": if name == ROLLED[1] { "OpenTelemetryCollector" } else { "Alloy" },
            "matchers": [self.matcher],
            "enabled": !self.is_off,
            "paused": self.is_paused,
            "deletionPolicy": if self.orphans { "Orphan" } else { "Delete" },
            "rollout": (!self.steps.is_empty()).then_some(rollout),
        })
    }
}
