//! When a rollout's checks are run, and what they have come to.

use std::ops::ControlFlow;

use tokio::time::Instant;

use super::verdict::Verdict;
use crate::sources::Checked;

#[derive(Debug, Default)]
pub(crate) enum Checks {
    #[default]
    Due,
    /// With the round's ID, and why the round before could not be asked, if so.
    Running(u64, Option<String>),
    /// With when to try again.
    Unknown(String, Instant),
    Passed,
    Failed(String),
}

impl Checks {
    /// Their verdict, or the ID of a round that is to be run now.
    pub(crate) fn poll(&mut self, now: Instant) -> ControlFlow<u64, Verdict> {
        let last_obstacle = match self {
            Self::Passed => return ControlFlow::Continue(Verdict::Pass),
            Self::Failed(why) => return ControlFlow::Continue(Verdict::fail(why.as_str())),
            Self::Running(_, why) => {
                return ControlFlow::Continue(Verdict::wait(why.as_deref().unwrap_or("running its checks")));
            }
            Self::Unknown(why, retry_at) if now < *retry_at => {
                return ControlFlow::Continue(Verdict::Wait(why.clone(), Some(*retry_at)));
            }
            Self::Unknown(why, _) => Some(why.clone()),
            Self::Due => None,
        };
        let round = fastrand::u64(..);
        *self = Self::Running(round, last_obstacle);
        ControlFlow::Break(round)
    }

    /// A pass counts only for the moment that it comes in.
    pub(crate) fn expire(&mut self) {
        if matches!(self, Self::Passed) {
            *self = Self::Due;
        }
    }

    pub(crate) fn handle_result(&mut self, round: u64, checked: Checked, retry_at: Instant) {
        if matches!(self, Self::Running(running, _) if *running == round) {
            *self = match checked {
                Checked::Passed => Self::Passed,
                Checked::Failed(why) => Self::Failed(why),
                Checked::Unknown(why) => Self::Unknown(why, retry_at),
            };
        }
    }
}
