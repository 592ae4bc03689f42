//! Judges one step: by its canaries, its hold, its checks and its approval, in that order.

use std::time::Duration;

use fleet_shared::{rollout::Schedule, text::counted};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{canaries::Count, observer::Observer, record::Cause};
use crate::{clock::Now, sources::Checked};

/// What a step calls for.
#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    /// It needs canaries, or others in place of those that have left.
    Pick,
    /// It waits for this, and perhaps until then.
    Wait(String, Option<Instant>),
    /// Its checks are to be run, as the round with this ID.
    Check(u64),
    AwaitApproval,
    Pass,
    Fail(Cause),
}

/// What a step is judged by, beside its canaries.
pub(super) struct Terms<'a> {
    pub(super) schedule: &'a Schedule,
    pub(super) place: usize,
    pub(super) moved_at: Option<Timestamp>,
    pub(super) has_checks: bool,
    pub(super) is_approved: bool,
}

#[derive(Debug, Default)]
enum Checks {
    #[default]
    Due,
    /// With why the round before could not be asked, if so.
    Running(u64, Option<String>),
    /// With when to try again.
    Unknown(String, Instant),
    Passed,
    Failed(String),
}

/// What is remembered of the present step. After a restart it is all found out again.
#[derive(Debug, Default)]
pub(super) struct Trial {
    /// Whether canaries have been picked, and their marks are still to be written.
    pub(super) is_moving: bool,
    pub(super) lacks_candidates: bool,
    /// Those that leave are replaced once. More than that looks like the new version's doing.
    pub(super) has_replaced: bool,
    /// The last check-in with the new version that was seen during the hold.
    seen_in_hold: Option<Timestamp>,
    checks: Checks,
    has_seen_approval: bool,
}

fn fail(terms: &Terms<'_>, why: String, error: String) -> Finding {
    Finding::Fail(Cause { step: terms.place + 1, why, error })
}

impl Trial {
    pub(super) fn judge(&mut self, terms: &Terms<'_>, observer: &mut Observer, now: Now) -> Finding {
        if let Checks::Failed(name) = &self.checks {
            return fail(terms, format!("the check {name} had no result"), String::new());
        }
        match self.judge_canaries(terms, observer).or_else(|| self.judge_hold(terms, observer, now)) {
            Some(finding) => {
                self.doubt_checks();
                finding
            }
            None => self.conclude(terms, now.instant),
        }
    }

    /// `None` if they have loaded.
    fn judge_canaries(&self, terms: &Terms<'_>, observer: &Observer) -> Option<Finding> {
        let count = observer.canaries.count();
        let tolerated = terms.schedule.tolerated(count.all);
        let failed = count.failures.failing;
        if failed > tolerated {
            return Some(failure(terms, &count));
        }
        if self.is_moving {
            return Some(Finding::Wait("moving its canaries".into(), None));
        }
        if terms.moved_at.is_none() {
            return Some(Finding::Pick);
        }
        let awaiting = || Finding::Wait("waiting for its canaries to load the new version".into(), None);
        let Some(waited) = observer.waited() else {
            return Some(observer.blind().map_or_else(awaiting, |why| Finding::Wait(why.into(), None)));
        };

        let has_vacancy = count.left > 0 || (!count.has_proof() && count.awaited == 0);
        if has_vacancy && !self.has_replaced && failed + count.awaited <= tolerated {
            return Some(Finding::Pick);
        }
        let silent = count.awaited + count.left_unheard;
        if count.has_proof() && failed + silent <= tolerated {
            return None;
        }
        Some(if waited < terms.schedule.deadline { awaiting() } else { silence(terms, &count) })
    }

    /// `None` once the hold is over and a canary has outlived it. One that dies keeps its last report in Fleet.
    fn judge_hold(&mut self, terms: &Terms<'_>, observer: &mut Observer, now: Now) -> Option<Finding> {
        let last_proof = observer.canaries.count().last_proof;
        if let Some(holding) = hold(terms, now) {
            self.seen_in_hold = last_proof;
            observer.restart_deadline();
            return Some(holding);
        }
        if last_proof > self.seen_in_hold {
            self.seen_in_hold = None;
            observer.restart_deadline();
            return None;
        }
        if observer.waited() < Some(terms.schedule.deadline) {
            return Some(Finding::Wait("waiting for a canary to check in after the hold".into(), None));
        }
        Some(fail(terms, "its canaries loaded the new version, and then all went silent".into(), String::new()))
    }

    fn conclude(&mut self, terms: &Terms<'_>, now: Instant) -> Finding {
        // An approval can come hours after the checks.
        if terms.is_approved && !self.has_seen_approval {
            self.has_seen_approval = true;
            self.doubt_checks();
        }
        match &self.checks {
            Checks::Running(_, why) => return Finding::Wait(why.clone().unwrap_or("running its checks".into()), None),
            Checks::Unknown(why, retry_at) if now < *retry_at => return Finding::Wait(why.clone(), Some(*retry_at)),
            Checks::Unknown(why, _) => return self.begin_round(Some(why.clone())),
            Checks::Due if terms.has_checks => return self.begin_round(None),
            _ => {}
        }
        let needs_approval = terms.schedule.steps[terms.place].needs_approval;
        if needs_approval && !terms.is_approved { Finding::AwaitApproval } else { Finding::Pass }
    }

    fn begin_round(&mut self, last_trouble: Option<String>) -> Finding {
        let id = fastrand::u64(..);
        self.checks = Checks::Running(id, last_trouble);
        Finding::Check(id)
    }

    /// A pass counts only for the moment that it comes in.
    pub(super) fn doubt_checks(&mut self) {
        if matches!(self.checks, Checks::Passed) {
            self.checks = Checks::Due;
        }
    }

    pub(super) fn take_checks(&mut self, round: u64, checked: Checked, retry_at: Instant) {
        if matches!(self.checks, Checks::Running(id, _) if id == round) {
            self.checks = match checked {
                Checked::Passed => Checks::Passed,
                Checked::Failed(name) => Checks::Failed(name),
                Checked::Unknown(why) => Checks::Unknown(why, retry_at),
            };
        }
    }
}

fn hold(terms: &Terms<'_>, now: Now) -> Option<Finding> {
    let end = terms.moved_at?.checked_add(terms.schedule.steps[terms.place].hold).unwrap_or(Timestamp::MAX);
    let left = Duration::try_from(end.duration_since(now.wall)).ok().filter(|left| !left.is_zero())?;
    Some(Finding::Wait(format!("its canaries have loaded; holding until {end:.0}"), Some(now.instant + left)))
}

fn failure(terms: &Terms<'_>, count: &Count) -> Finding {
    let commonest = count.failures.commonest_errors().into_iter().next().unwrap_or_default();
    let share = format!("{} of {}", count.failures.failing, counted(count.all, "marked collector"));
    fail(terms, format!("{share} failed to load, such as {}", commonest.sample_id), commonest.message)
}

fn silence(terms: &Terms<'_>, count: &Count) -> Finding {
    let Some(sample) = &count.silent_sample else {
        return fail(terms, "no running collector had the new version by the deadline".into(), String::new());
    };
    let share = format!("{} of {}", count.awaited + count.left_unheard, counted(count.all, "marked collector"));
    fail(terms, format!("{share} had not reported by the deadline, such as {sample}"), String::new())
}
