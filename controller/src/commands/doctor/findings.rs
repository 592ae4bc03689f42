//! What the checks have found.

use std::fmt::Write;

use fleet_shared::text::printable;

/// One line for each check.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) text: String,
    pub(super) failed: bool,
}

impl Findings {
    fn line(&mut self, verdict: &str, what: &str, detail: &str) {
        writeln!(self.text, "{verdict:<5} {what}: {}", printable(detail)).expect("a String takes any text");
    }

    /// Records a check. An error is the cause and the way out. Says whether it passed.
    pub(super) fn check(&mut self, what: &str, outcome: Result<String, String>) -> bool {
        self.line(if outcome.is_ok() { "ok" } else { "FAIL" }, what, outcome.as_ref().unwrap_or_else(|why| why));
        self.failed |= outcome.is_err();
        outcome.is_ok()
    }

    /// Records something that is neither right nor wrong.
    pub(super) fn note(&mut self, what: &str, detail: &str) {
        self.line("note", what, detail);
    }
}
