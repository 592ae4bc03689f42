//! What an analysis comes to.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::clock::Now;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// It waits for this, and perhaps until then.
    Wait(String, Option<Instant>),
    Pass,
    Fail(Failure),
}

/// Why a change is to be undone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Failure {
    /// With counts and IDs only.
    pub(crate) why: String,
    /// The collectors' commonest error, which can quote any of their configuration.
    pub(crate) error: String,
}

impl Verdict {
    pub(crate) fn wait(why: impl Into<String>) -> Self {
        Self::Wait(why.into(), None)
    }

    pub(crate) fn fail(why: impl Into<String>) -> Self {
        Self::Fail(Failure { why: why.into(), error: String::new() })
    }

    /// Waits until `hold` has passed since `start`, and then passes.
    pub(crate) fn of_hold(who: &str, start: Timestamp, hold: Duration, now: Now) -> Self {
        let end = start.checked_add(hold).unwrap_or(Timestamp::MAX);
        match Duration::try_from(end.duration_since(now.wall)) {
            Ok(left) if !left.is_zero() => {
                Self::Wait(format!("{who} have loaded; holding until {end:.0}"), now.instant.checked_add(left))
            }
            _ => Self::Pass,
        }
    }
}
