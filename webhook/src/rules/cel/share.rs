//! One rule's share of a review's budget.

use std::time::Duration;

use cel_interpreter::ExecutionError;
use fleet_shared::budget::{self, Limit, Overrun};

/// A rule that runs away fails alone, and leaves the other rules their part.
const SHARE: Limit = Limit { time: Duration::from_millis(250), bytes: 32 << 20 };

/// Runs `work` under one rule's share.
pub fn with_budget<T>(work: impl FnOnce() -> T) -> T {
    budget::share(SHARE, work)
}

/// Why an expression was stopped.
pub(super) fn explain(overrun: Overrun) -> String {
    format!("{} ran over its {overrun}", if budget::is_spent() { "the review" } else { "it" })
}

/// Stops the interpreter.
pub(super) fn stop(overrun: Overrun) -> ExecutionError {
    ExecutionError::function_error("budget", overrun)
}
