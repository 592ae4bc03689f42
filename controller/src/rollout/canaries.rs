//! The marked collectors, and what each has reported since its mark last changed.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::target::Target;
use crate::{
    delivery::{CHECK_INS, Figures, RECENT},
    fleet::{Health, Load, Mark, MarkValue, Stage},
    interned::Text,
};

/// No collector is missing from this many lists in a row that have others.
pub(super) const SURE_LISTS: u8 = 2;
/// A collector that polls as often as by default is alive if it has checked in this lately.
const SURELY_RECENT: Duration = Duration::from_secs(90);

/// Up to one in so many canaries may have died between two steps for reasons of their own.
const STALE_DIVISOR: usize = 10;

/// A marked collector, as one list shows it.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    id: Text,
    value: MarkValue,
    last_seen: Option<Timestamp>,
    load: Load,
    is_running: bool,
    is_affected: bool,
    is_in_step: bool,
}

impl Sighting {
    pub(super) fn of(health: &Health, mark: &Mark, target: Option<&Target>) -> Option<Self> {
        let collector = &health.collector;
        Some(Self {
            id: collector.id.clone(),
            value: mark.value_on(collector)?,
            last_seen: health.last_seen,
            load: health.strict_load(),
            is_running: collector.marked_inactive_at.is_none() && collector.enabled != Some(false),
            is_affected: target.is_none_or(|target| target.affects(collector)),
            is_in_step: target.is_none_or(|target| target.is_in_step(collector)),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Presence {
    #[default]
    Running,
    /// It has shut down or is disabled, but could come back with its mark.
    Idle,
    /// The last list lacked it, and so many in a row did that had others.
    Missing(u8),
}

/// What one collector has said since it was last given something new.
#[derive(Debug, Default)]
struct Reports {
    /// Its latest check-in. The first that is read is the baseline.
    last_seen: Option<Timestamp>,
    check_ins: u8,
    /// At how many check-ins in a row it has reported a failure.
    failures: u8,
    load: Load,
    has_outlived_hold: bool,
}

impl Reports {
    fn hear(&mut self, sighting: &Sighting) {
        if sighting.last_seen < self.last_seen {
            return;
        }
        let is_new = sighting.last_seen > self.last_seen;
        if is_new && self.last_seen.is_some() {
            self.check_ins = self.check_ins.saturating_add(1);
            self.has_outlived_hold = true;
        }
        self.last_seen = sighting.last_seen;
        match sighting.load {
            Load::Failed(_) => self.failures = self.failures.saturating_add(is_new.into()).max(1),
            Load::Applied => self.failures = 0,
            // A refused poll hides what it had said, and does not take that back.
            Load::Unknown | Load::PollFailed => return,
        }
        self.load = sighting.load.clone();
    }

    fn has_loaded(&self) -> bool {
        self.check_ins >= CHECK_INS && self.load == Load::Applied
    }

    fn lasting_error(&self) -> Option<&Text> {
        match &self.load {
            Load::Failed(error) if self.failures >= CHECK_INS && self.check_ins >= CHECK_INS => Some(error),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
struct Canary {
    value: MarkValue,
    presence: Presence,
    is_affected: bool,
    is_in_step: bool,
    reports: Reports,
}

impl Canary {
    /// One that has failed stays counted, because a bad version may be why it left.
    fn has_left(&self) -> bool {
        let has_failed = self.value.stage > Stage::Picked && matches!(self.reports.load, Load::Failed(_));
        !self.is_affected || (self.presence != Presence::Running && !has_failed)
    }
}

/// Some of the collectors that are at a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Group {
    All,
    /// Those that the step's matchers select.
    InStep,
    /// Those that the step has added.
    Added,
}

/// How a group stands.
#[derive(Debug, Default)]
pub(crate) struct Count {
    /// Without those that have left.
    pub(crate) all: usize,
    pub(crate) loaded: usize,
    /// Those that have loaded, and have checked in since the hold ended.
    pub(super) outlived: usize,
    pub(crate) failures: Figures,
    /// Those whose last report was a failure that has yet to last.
    pub(super) doubtful: usize,
    /// Those that have checked in twice, whatever they have said.
    pub(crate) heard: usize,
    /// One that has not loaded, and one that has not checked in since the hold.
    pub(super) silent_sample: Option<Text>,
    pub(super) stopped_sample: Option<Text>,
}

/// A marked collector below the step's stage.
#[derive(Debug)]
pub(super) struct Standby<'a> {
    pub(super) id: &'a Text,
    pub(super) value: MarkValue,
    pub(super) is_fit: bool,
    pub(super) is_failing: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Canaries {
    all: BTreeMap<Text, Canary>,
    /// How many more lists it takes until every mark is known.
    lists_needed: u8,
}

impl Canaries {
    /// After a restart, only Fleet knows them.
    pub(crate) fn unknown() -> Self {
        Self { lists_needed: SURE_LISTS, ..Self::default() }
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &Text> {
        self.all.keys()
    }

    pub(super) fn contains(&self, id: &Text) -> bool {
        self.all.contains_key(id)
    }

    /// Notes that these collectors have this mark now, or none.
    pub(crate) fn set(&mut self, ids: &[Text], value: Option<MarkValue>) {
        for id in ids {
            let Some(value) = value else {
                self.all.remove(id);
                continue;
            };
            let canary = self.all.entry(id.clone()).or_default();
            canary.value = value;
            canary.reports = Reports::default();
        }
    }

    /// What they have reported so far was about another configuration.
    pub(crate) fn reset_reports(&mut self) {
        for canary in self.all.values_mut() {
            canary.reports = Reports::default();
        }
    }

    /// Only a later check-in than the last that was read shows that a canary has outlived the hold.
    pub(super) fn end_hold(&mut self) {
        for canary in self.all.values_mut() {
            canary.reports.has_outlived_hold = false;
        }
    }

    /// Takes in a list of all that have the mark, which began after the last write had settled.
    pub(super) fn handle_sightings(&mut self, sightings: &[Sighting]) {
        for canary in self.all.values_mut().filter(|canary| !matches!(canary.presence, Presence::Missing(_))) {
            canary.presence = Presence::Missing(0);
        }
        self.count_list(!sightings.is_empty());
        for sighting in sightings {
            let canary = self.all.entry(sighting.id.clone()).or_default();
            if canary.value != sighting.value || canary.is_affected != sighting.is_affected {
                canary.reports = Reports::default();
            }
            canary.value = sighting.value;
            canary.presence = if sighting.is_running { Presence::Running } else { Presence::Idle };
            canary.is_affected = sighting.is_affected;
            canary.is_in_step = sighting.is_in_step;
            canary.reports.hear(sighting);
        }
    }

    /// Takes in the marks of a list of the whole fleet. Unlike an empty list of canaries, it can show that there are none.
    pub(super) fn handle_marks(&mut self, marked: &[(Text, MarkValue)]) {
        self.count_list(true);
        for (id, value) in marked {
            let unread = || Canary { value: *value, presence: Presence::Missing(0), ..Canary::default() };
            if let Presence::Missing(lists) = &mut self.all.entry(id.clone()).or_insert_with(unread).presence {
                *lists = 0;
            }
        }
    }

    fn count_list(&mut self, was_filled: bool) {
        for canary in self.all.values_mut() {
            if let Presence::Missing(lists) = &mut canary.presence {
                *lists = lists.saturating_add(was_filled.into());
            }
        }
        self.lists_needed = self.lists_needed.saturating_sub(was_filled.into());
    }

    /// Whether it is beyond doubt who has the mark.
    pub(crate) fn are_certain(&self) -> bool {
        let is_doubtful = |canary: &Canary| matches!(canary.presence, Presence::Missing(lists) if lists < SURE_LISTS);
        self.lists_needed == 0 && !self.all.values().any(is_doubtful)
    }

    /// Those at `stage` that have left but could come back. Their marks come off before others take their places.
    pub(super) fn leavers(&self, stage: Stage) -> impl Iterator<Item = &Text> {
        self.listed().filter(move |(_, canary)| canary.value.stage == stage && canary.has_left()).map(|(id, _)| id)
    }

    /// The canaries of earlier steps that have died since, as some hosts do in a long wait. If many have, none is excused.
    pub(super) fn stale(&self, value: MarkValue, fleet_time: Option<Timestamp>) -> Vec<Text> {
        let alive_since = self.alive_since(fleet_time);
        let earlier = || self.members(value, Group::All).filter(|(_, canary)| canary.value != value);
        let has_died = |canary: &Canary| canary.reports.load == Load::Applied && canary.reports.last_seen < alive_since;
        let stale: Vec<Text> = earlier().filter(|(_, canary)| has_died(canary)).map(|(id, _)| id.clone()).collect();
        if stale.len() * STALE_DIVISOR <= earlier().count() { stale } else { Vec::new() }
    }

    fn listed(&self) -> impl Iterator<Item = (&Text, &Canary)> {
        self.all.iter().filter(|(_, canary)| !matches!(canary.presence, Presence::Missing(_)))
    }

    /// Those below `stage`. `fleet_time` is a recent moment by Fleet's clock, which is not ours.
    pub(super) fn standby(&self, stage: Stage, fleet_time: Option<Timestamp>) -> Vec<Standby<'_>> {
        let alive_since = self.alive_since(fleet_time);
        let below = self.listed().filter(|(_, canary)| canary.value.stage < stage);
        let describe = |(id, canary): (_, &Canary)| Standby {
            id,
            value: canary.value,
            is_fit: !canary.has_left()
                && canary.is_in_step
                && canary.reports.load == Load::Applied
                && canary.reports.last_seen >= alive_since,
            is_failing: matches!(canary.reports.load, Load::Failed(_)),
        };
        below.map(describe).collect()
    }

    /// Half of the collectors have checked in within half a polling interval, so three times that spares all that poll.
    fn alive_since(&self, fleet_time: Option<Timestamp>) -> Option<Timestamp> {
        let mut check_ins: Vec<Timestamp> = self.all.values().filter_map(|canary| canary.reports.last_seen).collect();
        check_ins.sort_unstable();
        let now = check_ins.last().copied().max(fleet_time)?;
        let median_age = now.duration_since(*check_ins.get(check_ins.len() / 2)?).unsigned_abs();
        now.checked_sub((3 * median_age).clamp(SURELY_RECENT, RECENT)).ok()
    }

    /// The collectors at the stage of `value` that have not left.
    pub(crate) fn serving(&self, value: MarkValue, group: Group) -> impl Iterator<Item = &Text> {
        self.members(value, group).map(|(id, _)| id)
    }

    fn members(&self, value: MarkValue, group: Group) -> impl Iterator<Item = (&Text, &Canary)> {
        self.all.iter().filter(move |(_, canary)| {
            let is_member = match group {
                Group::All => true,
                Group::InStep => canary.is_in_step,
                Group::Added => canary.value == value,
            };
            is_member && canary.value.stage == value.stage && !canary.has_left()
        })
    }

    pub(crate) fn count(&self, value: MarkValue, group: Group) -> Count {
        let mut count = Count::default();
        for (id, Canary { reports, presence, .. }) in self.members(value, group) {
            count.all += 1;
            count.heard += usize::from(reports.check_ins >= CHECK_INS || *presence != Presence::Running);
            if let Some(error) = reports.lasting_error() {
                count.failures.add_failure(id, error);
            } else if !reports.has_loaded() {
                count.doubtful += usize::from(reports.failures > 0);
                count.silent_sample.get_or_insert_with(|| id.clone());
            } else if reports.has_outlived_hold {
                count.outlived += 1;
            } else {
                count.stopped_sample.get_or_insert_with(|| id.clone());
            }
            count.loaded += usize::from(reports.has_loaded());
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::{super::fixtures::*, *};

    #[test]
    fn a_load_counts_from_the_second_check_in_and_a_failure_once_it_has_lasted_two() {
        use Said::{Applied, Failed, Nothing};
        let cases: [(&str, &[(i64, Said)], _); 9] = [
            ("the baseline is no check-in", &[(10, Applied), (10, Applied), (20, Applied)], (0, 0)),
            ("two check-ins", &[(10, Applied), (20, Applied), (30, Applied)], (1, 0)),
            ("one failure", &[(10, Applied), (20, Applied), (30, Failed), (30, Failed)], (0, 0)),
            ("a failure that passes", &[(10, Applied), (20, Failed), (30, Applied), (40, Failed)], (0, 0)),
            ("a lasting failure", &[(10, Applied), (20, Failed), (30, Failed)], (0, 1)),
            ("a failure of what it had before", &[(10, Failed), (20, Failed)], (0, 0)),
            ("a list that lags", &[(10, Applied), (20, Failed), (30, Failed), (10, Applied)], (0, 1)),
            ("a refused poll", &[(10, Applied), (20, Applied), (30, Applied), (40, Nothing), (50, Nothing)], (1, 0)),
            ("a collector that never reports", &[(10, Nothing), (20, Nothing), (30, Nothing)], (0, 0)),
        ];
        for (case, reads, expected) in cases {
            let mut canaries = Canaries::default();
            for (second, said) in reads {
                canaries.handle_sightings(&sightings(&[host("a", "canary-1", *second, *said)], &target(0, 10, &[])));
            }

            let count = canaries.count(CANARY, Group::All);
            assert_eq!((count.loaded, count.failures.failing), expected, "{case}");
        }
    }

    #[test]
    fn a_few_canaries_that_died_between_steps_are_excused_and_many_are_not() {
        for (dead, excused) in [(0, 0), (2, 2), (3, 0)] {
            let second = |id| if id < dead { 10 } else { 1000 };
            let hosts: Vec<_> =
                (0..20).map(|id| host(&id.to_string(), "canary-1", second(id), Said::Applied)).collect();
            let target = target(1, 10, &[]);
            let mut canaries = Canaries::default();
            canaries.handle_sightings(&sightings(&hosts, &target));

            assert_eq!(canaries.stale(target.value, None).len(), excused);
        }
    }

    #[test]
    fn a_collector_that_has_not_checked_in_as_lately_as_the_others_is_not_fit() {
        let seen = [("a", 1000), ("b", 980), ("c", 950), ("dead", 880)];
        let hosts = seen.map(|(id, second)| host(id, "picked-1", second, Said::Applied));
        let mut canaries = Canaries::default();
        canaries.handle_sightings(&sightings(&hosts, &target(0, 10, &[])));
        let fit = |now: i64| -> Vec<String> {
            let standby = canaries.standby(Stage::Canary, Timestamp::from_second(now).ok());
            standby.iter().filter(|one| one.is_fit).map(|one| one.id.to_string()).collect()
        };

        assert_eq!(fit(0), ["a", "b", "c"]);
        assert_eq!(fit(2000), [""; 0]);
    }
}
