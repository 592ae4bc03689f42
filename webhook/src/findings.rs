//! What rules report.

use std::fmt;

use fleet_shared::{budget, text::clip, yaml::Position};
use serde::Serialize;

use crate::rules::catalogue::{self, Action, Overrides};

/// The most findings of one rule and severity for one object.
pub const MAX_PER_RULE: usize = 20;

/// What a finding does to the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Refuses it.
    Error,
    /// Reaches the author.
    Warning,
    /// Reaches only the audit log. `lint` shows it as a warning.
    #[serde(rename = "warning")]
    Audit,
}

impl Severity {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Audit => "audit",
        }
    }
}

/// One thing that a rule has to say about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// A built-in rule's ID, or an AdmissionRule's name.
    pub rule: String,
    /// What it does to the request.
    pub severity: Severity,
    /// The field, as in `spec.matchers[0]`.
    pub field: String,
    /// The place inside that field's text.
    pub position: Option<Position>,
    /// The cause and the way out.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.field)?;
        if let Some(Position { line, column }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {} [{}]", self.message, self.rule)
    }
}

/// Collects an object's findings, and gives each the severity that its rule has.
#[derive(Debug)]
pub struct Findings<'a> {
    overrides: &'a Overrides,
    list: Vec<Finding>,
    contents_are_stored: bool,
}

impl<'a> Findings<'a> {
    /// An empty collection.
    pub fn new(overrides: &'a Overrides) -> Self {
        Self { overrides, list: Vec::new(), contents_are_stored: false }
    }

    /// Says that the request leaves the contents as they are, so that the rules which spare those only warn.
    pub(crate) fn spare_stored_contents(&mut self) {
        self.contents_are_stored = true;
    }

    fn severity(&self, rule: &str, doubtful: bool) -> Option<Severity> {
        // What is found once the budget has run out may be an artefact of that.
        budget::check().ok()?;
        self.weigh(rule, doubtful)
    }

    fn weigh(&self, rule: &str, doubtful: bool) -> Option<Severity> {
        let built_in = catalogue::find(rule);
        let default = if doubtful { Action::Warn } else { built_in.map_or(Action::Deny, |rule| rule.action) };
        let is_spared = self.contents_are_stored && built_in.is_some_and(|rule| rule.spares_stored);
        let severity = match self.overrides.get(rule).copied().unwrap_or(default) {
            Action::Deny if is_spared => Severity::Warning,
            Action::Deny => Severity::Error,
            Action::Warn => Severity::Warning,
            Action::Off => return None,
        };
        let so_far = self.list.iter().filter(|found| found.rule == rule && found.severity == severity).count();
        (so_far < MAX_PER_RULE).then_some(severity)
    }

    /// Whether a finding of this rule would be kept.
    pub fn wants(&self, rule: &str) -> bool {
        self.severity(rule, false).is_some()
    }

    /// Reports a built-in rule on a field.
    pub fn report(&mut self, rule: &str, field: impl Into<String>, message: impl AsRef<str>) {
        if let Some(severity) = self.severity(rule, false) {
            self.push(rule, severity, field.into(), None, message.as_ref());
        }
    }

    /// Reports that the budget ran out, if it has, so that an object whose checks were cut short never passes for checked.
    pub(crate) fn report_overrun(&mut self) {
        if let (Err(overrun), Some(severity)) = (budget::check(), self.weigh("review-budget", false)) {
            let message = format!("checking this object ran over the review's {overrun}; make it smaller, or split it");
            self.push("review-budget", severity, "spec".into(), None, &message);
        }
    }

    /// Reports a built-in rule on a field. With `only_warn` it is a warning even where the rule denies.
    pub fn report_or_warn(&mut self, rule: &str, only_warn: bool, field: String, message: &str) {
        if let Some(severity) = self.severity(rule, false) {
            self.push(rule, if only_warn { Severity::Warning } else { severity }, field, None, message);
        }
    }

    /// Reports a built-in rule inside `spec.contents`. What is only `doubtful` is a warning by default.
    ///
    /// `describe` runs only for a finding that is kept, so a text with a million faults stays cheap.
    pub fn in_contents(&mut self, rule: &str, doubtful: bool, describe: impl FnOnce() -> (Position, String)) {
        if let Some(severity) = self.severity(rule, doubtful) {
            let (position, message) = describe();
            self.push(rule, severity, "spec.contents".into(), Some(position), &message);
        }
    }

    /// Adds a finding as it is.
    pub fn push(&mut self, rule: &str, severity: Severity, field: String, position: Option<Position>, message: &str) {
        // Users' text must not move a terminal's cursor, and the API server drops such warnings.
        let printable = |text: &str, limit| clip(text, limit).replace(char::is_control, " ");
        let (field, message) = (printable(&field, 300), printable(message, 600));
        self.list.push(Finding { rule: rule.into(), severity, field, position, message });
    }

    /// The findings, errors first.
    pub fn finish(mut self) -> Vec<Finding> {
        self.list.sort_by_key(|finding| finding.severity);
        self.list
    }
}
