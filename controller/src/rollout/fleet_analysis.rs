//! Judges a write that reaches every collector, by how many fail before it and after it.

use std::time::Duration;

use fleet_shared::{rollout::Schedule, text::counted};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::verdict::{Failure, Verdict};
use crate::{
    delivery::{Deadline, HealthCount, HealthRequest, Uptake},
    fleet::{Audience, Mark},
    interned::Text,
};

/// The number of collectors that fail for reasons of their own moves by about this share.
const NOISE_DIVISOR: usize = 10;
/// Fleet refuses some polls at any time, so up to one collector in so many may be unsure.
const UNSURE_DIVISOR: usize = 20;
/// A list can be empty by mistake.
const EMPTY_COUNTS_BELIEVED: u32 = 4;
/// The deadline is many polling intervals, so this share of it is still several.
const PATIENCE_DIVISOR: u32 = 5;

/// How long collectors are waited for once most others have checked in.
fn patience(schedule: &Schedule) -> Duration {
    schedule.deadline / PATIENCE_DIVISOR
}

/// The failures that are no fault of a write, because they were there before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Baseline {
    failing: usize,
    failing_in_other_rollouts: usize,
    unsure: usize,
    /// Whether most collectors fail, and have done so for two check-ins.
    pub(crate) is_outage: bool,
}

/// Finds the baseline. One count will do, unless it looks like an outage.
#[derive(Debug)]
pub(crate) struct BaselineAnalysis {
    uptake: Uptake,
    empty_counts: u32,
    baseline: Option<Baseline>,
}

impl BaselineAnalysis {
    pub(crate) fn new(audience: Audience, mark: &Mark) -> Self {
        Self { uptake: Uptake::new(audience, Some(mark.clone()), None), empty_counts: 0, baseline: None }
    }

    pub(crate) fn baseline(&self) -> Option<Baseline> {
        self.baseline
    }

    pub(crate) fn request(&self) -> HealthRequest {
        self.uptake.request()
    }

    pub(crate) fn handle_count(&mut self, count: &HealthCount, schedule: &Schedule) {
        self.uptake.handle_count(count, patience(schedule));
        let failing = count.failing - count.failing_canaries;
        let is_outage = 2 * failing > count.all;
        self.empty_counts = if count.all == 0 { self.empty_counts + 1 } else { 0 };
        let is_doubtful = (1..EMPTY_COUNTS_BELIEVED).contains(&self.empty_counts);
        if !is_doubtful && (!is_outage || self.uptake.is_complete()) {
            self.baseline = Some(Baseline {
                failing,
                failing_in_other_rollouts: count.failing_in_other_rollouts,
                unsure: count.unsure,
                is_outage,
            });
        }
    }
}

#[derive(Debug)]
pub(crate) struct FleetAnalysis {
    uptake: Uptake,
    baseline: Baseline,
    /// Whether the last count had too many failures. They count once they have lasted another check-in.
    is_suspicious: bool,
    deadline: Deadline,
    verdict: Verdict,
    sample: Vec<Text>,
}

const LOADING: &str = "waiting for the collectors to load it";

impl FleetAnalysis {
    /// `written_at` is by Fleet's clock.
    pub(crate) fn new(audience: Audience, mark: &Mark, written_at: Option<Timestamp>, baseline: Baseline) -> Self {
        Self {
            uptake: Uptake::new(audience, Some(mark.clone()), written_at),
            baseline,
            is_suspicious: false,
            deadline: Deadline::default(),
            verdict: Verdict::wait(LOADING),
            sample: Vec::new(),
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.verdict.clone()
    }

    /// Some of the collectors that have loaded it.
    pub(crate) fn sample(&self) -> &[Text] {
        &self.sample
    }

    pub(crate) fn request(&self) -> HealthRequest {
        self.uptake.request()
    }

    /// Nothing passes, and no deadline runs, until the next count.
    pub(crate) fn pause(&mut self) {
        self.deadline.pause();
        if self.verdict == Verdict::Pass {
            self.verdict = Verdict::wait(LOADING);
        }
    }

    pub(crate) fn handle_count(&mut self, count: &HealthCount, schedule: &Schedule, now: Instant) {
        self.deadline.handle_read(now);
        self.verdict = self.judge(count, schedule);
        self.sample.clone_from(&count.sample);
    }

    fn judge(&mut self, count: &HealthCount, schedule: &Schedule) -> Verdict {
        let allowed = |before: usize| before + before / NOISE_DIVISOR + schedule.tolerated_with_noise(count.all);
        let is_late = self.deadline.has_passed(schedule.deadline);
        let has_lasted = self.is_suspicious && count.failing_since > allowed(self.baseline.failing);
        if has_lasted {
            return self.failure(count.failing, count);
        }
        let was_suspicious = std::mem::replace(&mut self.is_suspicious, count.failing > allowed(self.baseline.failing));
        // By the deadline, those that have not checked in again are judged as silent.
        if self.is_suspicious && !(was_suspicious && is_late) {
            self.uptake.hold_back(count, !was_suspicious);
            return Verdict::wait("more collectors fail than before; waiting for their next check-in");
        }

        self.uptake.handle_count(count, patience(schedule));
        let share = |part: usize| format!("{part} of {}", counted(count.all, "collector"));
        let wait_until_late = |why: String| if is_late { Verdict::fail(why) } else { Verdict::wait(why) };
        // The other rollout will undo its change if that is the cause.
        if count.failing_in_other_rollouts > allowed(self.baseline.failing_in_other_rollouts) {
            return wait_until_late(format!(
                "{} fail that another rollout has marked too",
                share(count.failing_in_other_rollouts)
            ));
        }
        if count.unsure > allowed(self.baseline.failing + self.baseline.unsure) + count.all / UNSURE_DIVISOR {
            return wait_until_late(format!(
                "{} report only a failed poll, which may hide a failed load",
                share(count.unsure)
            ));
        }
        match () {
            // One list may be empty by mistake, but not all of them until the deadline.
            () if count.all == 0 && is_late => Verdict::Pass,
            () if !self.uptake.is_complete() && is_late && 2 * count.heard < count.all => {
                Verdict::fail(format!("only {} have checked in", share(count.heard)))
            }
            () if !self.uptake.is_complete() => Verdict::wait(LOADING),
            () if 2 * count.failing > count.all => {
                wait_until_late("most collectors still cannot load their configuration".into())
            }
            () => {
                self.deadline = Deadline::default();
                Verdict::Pass
            }
        }
    }

    fn failure(&self, failing: usize, count: &HealthCount) -> Verdict {
        let commonest = count.errors.commonest_errors().into_iter().next().unwrap_or_default();
        let share = format!("{failing} of {}", counted(count.all, "collector"));
        let why =
            format!("{share} fail to load, against {} before, such as {}", self.baseline.failing, commonest.sample_id);
        Verdict::Fail(Failure { why, error: commonest.message })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::{super::fixtures::*, *};
    use crate::fleet::Load;

    fn everyone() -> Audience {
        Audience::of(&from_value(json!({"matchers": ["os=linux"]})).unwrap())
    }

    /// Each 10 s, a letter for each collector: `a` has loaded, `f` fails, `o` fails for another rollout, `p` has
    /// had a poll refused, and `-` is silent.
    fn counted(request: HealthRequest, second: i64, row: &str) -> HealthCount {
        let mut count = request.count;
        for (id, letter) in row.chars().enumerate() {
            let said = if "fo".contains(letter) { Said::Failed } else { Said::Applied };
            let mut health = host(&format!("linux-{id}"), "", if letter == '-' { 0 } else { second }, said);
            if letter == 'p' {
                health.load = Load::PollFailed;
            }
            if letter == 'o' {
                health.collector.remote_attributes =
                    [(Text::from("fleet_rollout_ffffffffffff"), Text::from("trial-1"))].into_iter().collect();
            }
            count.see(&health);
        }
        count
    }

    #[test]
    fn a_write_to_all_is_undone_only_by_more_failures_than_before_that_last() {
        let cases: [(usize, &[&str], &str); 12] = [
            (0, &["aapp", "aapp"], "Wait(\"2 of 4 collectors report only a failed poll"),
            (0, &["aapp"; 7], "Fail(Failure { why: \"2 of 4 collectors report only"),
            (0, &["aapp", "aaaa"], "Pass"),
            (0, &["aaaa"], "Wait"),
            (0, &["aaaa", "aaaa"], "Pass"),
            (0, &["aaaf", "aaaf"], "1 of 4 collectors fail to load, against 0 before, such as linux-3"),
            (0, &["aaaf", "aaaa", "aaaa"], "Pass"),
            (1, &["aaaf", "aaaf"], "Pass"),
            (0, &["aaao", "aaao", "aaao"], "another rollout"),
            (0, &["aaa-"; 4], "Pass"),
            (0, &["a---"; 7], "only 1 of 4 collectors have checked in"),
            (4, &["ffff"; 7], "Fail(Failure { why: \"most collectors still cannot load"),
        ];
        for (failing, rows, expected) in cases {
            let baseline = Baseline { failing, ..Baseline::default() };
            let mut analysis = FleetAnalysis::new(everyone(), &mark(), Timestamp::from_second(1).ok(), baseline);
            let start = Instant::now();
            for (row, second) in rows.iter().zip((10..).step_by(10)) {
                let count = counted(analysis.request(), second, row);
                analysis.handle_count(&count, &schedule(0), start + Duration::from_secs(second as u64));
            }

            assert!(format!("{:?}", analysis.verdict()).contains(expected), "{rows:?}: {:?}", analysis.verdict());
        }
    }

    #[test]
    fn an_outage_is_believed_only_once_it_has_lasted_two_check_ins() {
        let cases: [(&[&str], Option<bool>); 5] = [
            (&["aaff"], Some(false)),
            (&["afff", "afff"], None),
            (&["afff", "afff", "afff"], Some(true)),
            (&["afff", "aaaa"], Some(false)),
            (&["aooo"], Some(false)),
        ];
        for (rows, expected) in cases {
            let mut analysis = BaselineAnalysis::new(everyone(), &mark());
            for (row, second) in rows.iter().zip((10..).step_by(10)) {
                analysis.handle_count(&counted(analysis.request(), second, row), &schedule(0));
            }

            assert_eq!(analysis.baseline().map(|baseline| baseline.is_outage), expected, "{rows:?}");
        }
    }
}
