//! Judges one step by its canaries: they load, they hold, and they outlive the hold.

use std::time::Duration;

use fleet_shared::{rollout::Schedule, text::counted};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    canaries::{Canaries, Count, Group},
    observer::Observer,
    verdict::{Failure, Verdict},
};
use crate::{clock::Now, fleet::MarkValue};

/// A few hosts of another kind would drown among the earlier canaries, so each group is judged by itself.
const GROUPS: [Group; 3] = [Group::Added, Group::InStep, Group::All];

/// How far a step has come. It outlasts a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StepState {
    #[default]
    Loading,
    /// It had so many canaries, and they had loaded at this moment.
    Holding { canaries: usize, since: Timestamp },
    /// They have outlived the hold.
    Held { canaries: usize },
}

/// What a step is judged by, beside its canaries.
pub(crate) struct StepInputs<'a> {
    pub(crate) schedule: &'a Schedule,
    pub(crate) value: MarkValue,
    pub(crate) hold: Duration,
    pub(crate) now: Now,
}

#[derive(Debug, Default)]
pub(crate) struct StepAnalysis {
    /// How many canaries the step was given; `None` while they are being selected.
    given: Option<usize>,
    /// Canaries that leave are replaced once. More than that looks like the new version's doing.
    has_replaced: bool,
    is_replacing: bool,
    /// When the hold was first seen to be over, and whether the canaries have been read since.
    hold_ended: Option<(Instant, bool)>,
}

impl StepAnalysis {
    /// The analysis of a step that has come this far.
    pub(crate) fn resume(state: StepState) -> Self {
        let given = match state {
            StepState::Loading => None,
            StepState::Holding { canaries, .. } | StepState::Held { canaries } => Some(canaries),
        };
        Self { given, ..Self::default() }
    }

    /// The verdict if more canaries have failed than are tolerated.
    pub(crate) fn failure(inputs: &StepInputs<'_>, canaries: &Canaries) -> Option<Failure> {
        let mut counts = GROUPS.into_iter().map(|group| canaries.count(inputs.value, group));
        let count = counts.find(|count| count.failures.failing > inputs.schedule.tolerated(count.all))?;
        let commonest = count.failures.commonest_errors().into_iter().next().unwrap_or_default();
        let share = share(count.failures.failing, &count);
        Some(Failure {
            why: format!("{share} failed to load, such as {}", commonest.sample_id),
            error: commonest.message,
        })
    }

    /// Notes that the selection has ended with so many.
    pub(crate) fn handle_selection(&mut self, canaries: usize) {
        self.given = Some(canaries);
        self.is_replacing = false;
    }

    /// Notes that canaries are being added. If they replace others, the hold so far has shown too little.
    pub(crate) fn handle_new_canaries(&mut self, state: &mut StepState) {
        self.has_replaced |= self.is_replacing;
        self.restart_hold(state);
    }

    pub(crate) fn restart_hold(&mut self, state: &mut StepState) {
        self.hold_ended = None;
        *state = StepState::Loading;
    }

    /// `None` while the step needs canaries.
    pub(crate) fn judge(
        &mut self,
        inputs: &StepInputs<'_>,
        state: &mut StepState,
        observer: &mut Observer,
    ) -> Option<Verdict> {
        if let Some(failure) = Self::failure(inputs, &observer.canaries) {
            return Some(Verdict::Fail(failure));
        }
        let given = self.given?;
        if observer.read_at().is_none() {
            return Some(Verdict::wait(observer.blind().unwrap_or(LOADING)));
        }
        // Pods come and go, so a step goes on as long as half of its canaries stay.
        let staying = observer.canaries.serving(inputs.value, Group::InStep).count();
        if 2 * staying < given {
            if self.has_replaced {
                let is_certain = observer.canaries.are_certain() || observer.has_waited(inputs.schedule.deadline);
                return Some(if is_certain { Verdict::fail(LEFT) } else { Verdict::wait(LOADING) });
            }
            self.given = None;
            self.is_replacing = true;
            return None;
        }
        if !observer.canaries.are_certain() {
            return Some(Verdict::wait(LOADING));
        }
        Some(self.follow(inputs, given, state, observer))
    }

    fn follow(
        &mut self,
        inputs: &StepInputs<'_>,
        given: usize,
        state: &mut StepState,
        observer: &mut Observer,
    ) -> Verdict {
        if *state == StepState::Loading {
            if let Some(count) = lagging_group(inputs, &observer.canaries, |count| count.loaded) {
                let why = format!("{} had not reported by the deadline", share(count.all - count.loaded, &count));
                return wait_or_fail(inputs, observer, LOADING, why, count.silent_sample.as_deref());
            }
            *state = StepState::Holding { canaries: given, since: inputs.now.wall };
        }
        if let StepState::Holding { since, .. } = *state {
            let verdict = if inputs.hold.is_zero() { Verdict::Pass } else { self.judge_hold(inputs, since, observer) };
            if verdict != Verdict::Pass {
                return verdict;
            }
            *state = StepState::Held { canaries: given };
        }
        // An approval can take days, in which every pod moves several times.
        self.has_replaced = false;
        observer.reset_deadline();
        let count = observer.canaries.count(inputs.value, Group::All);
        match count.doubtful + count.failures.failing > inputs.schedule.tolerated(count.all) {
            true => Verdict::wait("a canary has reported a failure; waiting for its next check-in"),
            false => Verdict::Pass,
        }
    }

    /// A collector that dies keeps its last report in Fleet, so each has to check in after the hold.
    fn judge_hold(&mut self, inputs: &StepInputs<'_>, since: Timestamp, observer: &mut Observer) -> Verdict {
        let holding = Verdict::of_hold("its canaries", since, inputs.hold, inputs.now);
        if holding != Verdict::Pass {
            return holding;
        }
        let (ended_at, was_read) = self.hold_ended.get_or_insert((inputs.now.instant, false));
        if !*was_read {
            *was_read = observer.read_at() >= Some(*ended_at);
            observer.canaries.end_hold();
            observer.reset_deadline();
            return Verdict::wait(OUTLIVING);
        }
        let Some(count) = lagging_group(inputs, &observer.canaries, |count| count.outlived) else {
            return Verdict::Pass;
        };
        let why = format!("{} went silent after loading the new version", share(count.all - count.outlived, &count));
        wait_or_fail(inputs, observer, OUTLIVING, why, count.stopped_sample.or(count.silent_sample).as_deref())
    }
}

const LOADING: &str = "waiting for its canaries to load the new version";
const OUTLIVING: &str = "waiting for its canaries to check in after the hold";
const LEFT: &str = "most of its canaries have left Fleet, and so have those that replaced them";

/// A group in which more than the tolerated share are not `done`. However much is tolerated, one has to be.
fn lagging_group(inputs: &StepInputs<'_>, canaries: &Canaries, done: fn(&Count) -> usize) -> Option<Count> {
    let lags = |count: &Count| {
        count.all - done(count) > inputs.schedule.tolerated_with_noise(count.all) || (count.all > 0 && done(count) == 0)
    };
    GROUPS.into_iter().map(|group| canaries.count(inputs.value, group)).find(lags)
}

fn wait_or_fail(
    inputs: &StepInputs<'_>,
    observer: &Observer,
    waiting: &str,
    why: String,
    sample: Option<&str>,
) -> Verdict {
    match (observer.has_waited(inputs.schedule.deadline), sample) {
        (false, _) => Verdict::wait(waiting),
        (true, Some(sample)) => Verdict::fail(format!("{why}, such as {sample}")),
        (true, None) => Verdict::fail(why),
    }
}

fn share(part: usize, count: &Count) -> String {
    format!("{part} of {}", counted(count.all, "marked collector"))
}

#[cfg(test)]
mod tests {
    use super::{super::fixtures::*, *};
    use crate::fleet::Page;

    /// So many canaries with this ID's start and mark, which say this from one second to another and then go silent.
    type Hosts<'a> = (usize, &'a str, &'a str, Said, std::ops::Range<i64>);

    /// The second of the first verdict that is no wait, and that verdict. Canaries poll, and are read, every `gap`.
    fn judge(hosts: &[Hosts<'_>], tolerance: usize, hold: u64, gap: i64) -> (i64, String) {
        let target = target(1, 10, &[]);
        let schedule = schedule(tolerance);
        let start = Now { instant: Instant::now(), wall: Timestamp::UNIX_EPOCH };
        let mut observer = Observer::new(Canaries::default(), start.instant);
        let mut analysis = StepAnalysis::default();
        analysis.handle_selection(hosts.iter().map(|hosts| hosts.0).sum());
        let mut state = StepState::Loading;
        for second in (0..1000).step_by(gap as usize) {
            let now = start.after(Duration::from_secs(second as u64));
            let mut collectors = Vec::new();
            for (count, name, mark, said, polling) in hosts {
                let seen = if polling.contains(&second) {
                    second
                } else if second < polling.start {
                    0
                } else {
                    polling.end - gap
                };
                let said = if seen == 0 { Said::Applied } else { *said };
                collectors.extend((0..*count).map(|id| host(&format!("{name}-{id}"), mark, seen, said)));
            }
            assert!(observer.poll_read(&mark(), Some(&target), now.instant).is_continue());
            observer.handle_page(Ok(Page { collectors, next: None }), Duration::from_secs(60), now.instant);
            let inputs = StepInputs { schedule: &schedule, value: target.value, hold: Duration::from_secs(hold), now };
            match analysis.judge(&inputs, &mut state, &mut observer).unwrap() {
                Verdict::Wait(..) => {}
                Verdict::Pass => return (second, "pass".into()),
                Verdict::Fail(failure) => return (second, failure.why),
            }
        }
        panic!("there is no verdict");
    }

    #[test]
    fn a_step_passes_only_if_each_group_of_its_canaries_loads_and_outlives_the_hold() {
        use Said::{Applied, Failed};
        let earlier = (200, "linux", "canary-1", Applied, 0..1000);
        let added = |count, said, polling| (count, "windows", "canary-2", said, polling);
        let other = |count, polling| (count, "linux", "canary-2", Applied, polling);
        let cases: [(&[Hosts<'_>], usize, u64, _); 9] = [
            (&[other(999, 0..1000), added(1, Applied, 0..10)], 0, 0, (20, "pass")),
            (&[added(10, Applied, 0..1000)], 0, 0, (20, "pass")),
            (&[earlier.clone(), added(10, Failed, 0..1000)], 5, 0, (20, "10 of 10 marked collectors failed to load")),
            (&[other(99, 0..1000), added(1, Failed, 0..1000)], 5, 0, (20, "pass")),
            (&[added(10, Applied, 0..1000)], 0, 30, (60, "pass")),
            // The hold begins when they have loaded.
            (&[added(10, Applied, 40..1000)], 0, 30, (90, "pass")),
            (&[other(1, 0..1000), added(99, Applied, 0..40)], 5, 30, (120, "99 of 100 marked collectors went silent")),
            (&[other(99, 0..1000), added(1, Applied, 0..40)], 5, 30, (60, "pass")),
            (&[added(2, Applied, 0..10)], 100, 0, (60, "2 of 2 marked collectors had not reported")),
        ];
        for (hosts, tolerance, hold, (expected_second, expected)) in cases {
            let (second, verdict) = judge(hosts, tolerance, hold, 10);

            assert!(verdict.starts_with(expected) && second == expected_second, "{expected}: {second} {verdict}");
        }
    }

    #[test]
    fn a_deadline_does_not_run_out_on_our_own_queue_of_reads() {
        let hosts = [(10, "linux", "canary-2", Said::Applied, 0..1000)];

        assert_eq!(judge(&hosts, 0, 0, 100), (200, "pass".into()));
    }
}
