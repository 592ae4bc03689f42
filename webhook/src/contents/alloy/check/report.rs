//! Decides how much a fault weighs, from the releases that it stops and what is known of the collectors.

use fleet_shared::yaml::Position;

use crate::{
    contents::alloy::{Table, Version, table::Releases},
    findings::{Findings, MAX_PER_RULE},
};

/// How the fleet's version stands to the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Knowledge {
    /// The table describes it.
    Exact,
    /// Nobody has said. It may be any release of the table, or a newer one.
    Unstated,
    /// It is newer or older than the table.
    Beyond(Version),
}

/// A fault that stops the newest release, but not every one.
struct Partial {
    rule: &'static str,
    offset: usize,
    fails: Releases,
    message: String,
}

pub(super) struct Report<'c, 'o> {
    pub(super) text: &'c str,
    table: &'static Table,
    findings: &'c mut Findings<'o>,
    pub(super) knowledge: Knowledge,
    /// The releases that the collectors may run.
    pub(super) releases: Releases,
    /// Whether the pass is inside a `declare` that nothing uses, and which Alloy therefore does not evaluate.
    pub(super) dormant: bool,
    /// The releases that some fault has ruled out, without ruling out all.
    ruled_out: Releases,
    partial: Vec<Partial>,
    /// The fault that needs the newest release: the last one that it stops, and where it is.
    needs_newer: Option<(usize, usize)>,
}

impl<'c, 'o> Report<'c, 'o> {
    pub(super) fn new(
        text: &'c str,
        table: &'static Table,
        version: Option<Version>,
        findings: &'c mut Findings<'o>,
    ) -> Self {
        let (knowledge, releases) = match version.map(|version| (version, table.releases.binary_search(&version))) {
            None => (Knowledge::Unstated, table.all_releases()),
            Some((_, Ok(index))) => (Knowledge::Exact, Releases::only(index)),
            // The nearest release is the best guide there is.
            Some((version, Err(after))) => (Knowledge::Beyond(version), Releases::only(after.saturating_sub(1))),
        };
        let ruled_out = Releases::NONE;
        Self {
            text,
            table,
            findings,
            knowledge,
            releases,
            dormant: false,
            ruled_out,
            partial: vec![],
            needs_newer: None,
        }
    }

    pub(super) fn line_of(text: &str, offset: usize) -> usize {
        Position::of_offset(text, offset).line
    }

    /// Where a piece of the text starts. `None` for a string that had to be unescaped, and so is a copy.
    pub(super) fn offset_of(&self, piece: &str) -> Option<usize> {
        let offset = piece.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        (offset <= self.text.len()).then_some(offset)
    }

    /// Whether a finding of this rule would still be kept, so that it is worth looking into.
    pub(super) fn wants(&self, rule: &str) -> bool {
        self.findings.wants(rule)
    }

    fn add(&mut self, rule: &str, offset: usize, doubtful: bool, message: impl FnOnce() -> String) {
        let text = self.text;
        self.findings.in_contents(rule, doubtful, || (Position::of_offset(text, offset), message()));
    }

    /// Reports with the rule's own severity, wherever the pass is.
    pub(super) fn always(&mut self, rule: &str, offset: usize, message: impl FnOnce() -> String) {
        self.add(rule, offset, false, message);
    }

    /// Reports something that may load.
    pub(super) fn doubt(&mut self, rule: &str, offset: usize, message: impl FnOnce() -> String) {
        self.add(rule, offset, true, message);
    }

    /// Reports something that no release loads.
    pub(super) fn fault(&mut self, rule: &str, offset: usize, message: impl FnOnce() -> String) {
        if self.dormant {
            self.doubt(rule, offset, || format!("{}; this fails once the declare around it is used", message()));
        } else {
            self.always(rule, offset, message);
        }
    }

    /// Reports something that stops `fails`, at a place that only the releases `within` get as far as.
    pub(super) fn fault_in(
        &mut self,
        fails: Releases,
        within: Releases,
        rule: &'static str,
        offset: usize,
        message: impl FnOnce() -> String,
    ) {
        let fails = fails & within;
        if fails.is_empty() {
            return;
        }
        if fails == within {
            return self.fault(rule, offset, message);
        }
        if self.dormant {
            return;
        }
        self.ruled_out = self.ruled_out | fails;
        if fails.newest() != within.newest() {
            self.needs_newer = self.needs_newer.max(fails.newest().map(|last| (last, offset)));
        } else if self.partial.len() < MAX_PER_RULE {
            self.partial.push(Partial { rule, offset, fails, message: message() });
        }
    }

    /// A fault of some releases is a warning while another release loads the whole pipeline.
    pub(super) fn finish(mut self) {
        let some_release_loads = !self.ruled_out.covers(self.releases);
        let (text, needs_newer) = (self.text, self.needs_newer);
        for Partial { rule, offset, fails, message } in std::mem::take(&mut self.partial) {
            let span = self.table.span(fails);
            self.add(rule, offset, some_release_loads, || match needs_newer.filter(|_| !some_release_loads) {
                Some((_, other)) => {
                    let line = Self::line_of(text, other);
                    format!("{message}; this stops Alloy {span}, and line {line} stops the releases before")
                }
                None => format!("{message}; this stops Alloy {span}"),
            });
        }
    }
}
