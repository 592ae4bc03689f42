//! The marked collectors, and what each has reported since it was moved.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    delivery::Figures,
    fleet::{Audience, Health, Load},
    interned::Text,
};

/// The first check-in after a move fetches the new configuration, so only the second can say how that went.
const CHECK_INS: u8 = 2;
/// No collector is missing from this many lists in a row that have others.
pub(super) const SURE_LISTS: u8 = 2;

/// A marked collector, as one list shows it.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    id: Text,
    last_seen: Option<Timestamp>,
    load: Load,
    is_running: bool,
    gets_new: bool,
}

impl Sighting {
    pub(super) fn of(Health { collector, last_seen, load, .. }: &Health, new: &Audience) -> Self {
        Self {
            id: collector.id.clone(),
            last_seen: *last_seen,
            load: load.clone(),
            is_running: collector.marked_inactive_at.is_none() && collector.enabled != Some(false),
            gets_new: new.includes(collector),
        }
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

#[derive(Debug, Default)]
struct Canary {
    presence: Presence,
    gets_new: bool,
    /// Its latest check-in. The first that is read after the move is the baseline.
    last_seen: Option<Timestamp>,
    check_ins: u8,
    load: Load,
}

impl Canary {
    fn hear(&mut self, sighting: &Sighting) {
        if sighting.last_seen > self.last_seen {
            self.check_ins = self.check_ins.saturating_add(self.last_seen.is_some().into());
            self.last_seen = sighting.last_seen;
        }
        let is_current = sighting.last_seen == self.last_seen;
        if self.check_ins >= CHECK_INS && is_current && sighting.load != Load::Unknown {
            self.load = sighting.load.clone();
        }
    }

    /// One that has failed stays counted, because a bad version may be why it left.
    fn has_left(&self) -> bool {
        self.presence != Presence::Running && !matches!(self.load, Load::Failed(_))
    }
}

/// How the canaries stand.
#[derive(Debug, Default)]
pub(super) struct Count {
    pub(super) all: usize,
    pub(super) loaded: usize,
    /// The latest check-in, by Fleet's clock, of one that is still running and has loaded the new version.
    pub(super) last_proof: Option<Timestamp>,
    pub(super) failures: Figures,
    /// Those that are running and have not reported.
    pub(super) awaited: usize,
    pub(super) left: usize,
    /// Those that left before they had reported.
    pub(super) left_unheard: usize,
    /// One that has not reported.
    pub(super) silent_sample: Option<Text>,
}

impl Count {
    /// Whether one that is still running has loaded the new version.
    pub(super) fn has_proof(&self) -> bool {
        self.last_proof.is_some()
    }
}

#[derive(Debug, Default)]
pub(super) struct Canaries {
    all: BTreeMap<Text, Canary>,
    /// How many more lists it takes until every mark is known.
    lists_needed: u8,
}

impl Canaries {
    /// After a restart, only Fleet knows them.
    pub(super) fn unknown() -> Self {
        Self { lists_needed: SURE_LISTS, ..Self::default() }
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &Text> {
        self.all.keys()
    }

    /// Notes marks that were sent. Whether they have landed, the next lists will show.
    pub(super) fn add(&mut self, ids: &[Text], has_landed: bool) {
        let presence = if has_landed { Presence::Running } else { Presence::Missing(0) };
        for id in ids {
            self.all.insert(id.clone(), Canary { presence, ..Canary::default() });
        }
    }

    pub(super) fn remove(&mut self, ids: &[Text]) {
        for id in ids {
            self.all.remove(id);
        }
    }

    /// What they have reported so far was about another configuration.
    pub(super) fn forget_reports(&mut self) {
        for canary in self.all.values_mut() {
            *canary = Canary { presence: canary.presence, gets_new: canary.gets_new, ..Canary::default() };
        }
    }

    /// Takes in a list of all that have the mark, which began after the last move had settled.
    pub(super) fn take_all(&mut self, sightings: &[Sighting]) {
        for canary in self.all.values_mut().filter(|canary| !matches!(canary.presence, Presence::Missing(_))) {
            canary.presence = Presence::Missing(0);
        }
        self.take_some(sightings, !sightings.is_empty());
        for sighting in sightings {
            self.all.entry(sighting.id.clone()).or_default().hear(sighting);
        }
    }

    /// Takes in a list that other matchers have narrowed, and that `was_filled` if it had any collector.
    /// It can only confirm that a canary is missing.
    pub(super) fn take_some(&mut self, sightings: &[Sighting], was_filled: bool) {
        for canary in self.all.values_mut() {
            if let Presence::Missing(lists) = &mut canary.presence {
                *lists = lists.saturating_add(was_filled.into());
            }
        }
        for sighting in sightings {
            let canary = self.all.entry(sighting.id.clone()).or_default();
            // What it has reported was about a configuration with the other version.
            if canary.gets_new != sighting.gets_new {
                *canary = Canary::default();
            }
            canary.presence = if sighting.is_running { Presence::Running } else { Presence::Idle };
            canary.gets_new = sighting.gets_new;
        }
        self.lists_needed = self.lists_needed.saturating_sub(was_filled.into());
    }

    pub(super) fn keep_only(&mut self, ids: &[Text]) {
        let kept: BTreeSet<&Text> = ids.iter().collect();
        self.all.retain(|id, _| kept.contains(id));
    }

    /// Whether it is beyond doubt who has the mark.
    pub(super) fn are_certain(&self) -> bool {
        let is_doubtful = |canary: &Canary| matches!(canary.presence, Presence::Missing(lists) if lists < SURE_LISTS);
        self.lists_needed == 0 && !self.all.values().any(is_doubtful)
    }

    /// Forgets those that are gone, and gives the idle ones, whose marks have to come off before others take their places.
    pub(super) fn part_with_leavers(&mut self) -> Vec<Text> {
        self.all.retain(|_, canary| !canary.has_left() || canary.presence == Presence::Idle);
        self.all.iter().filter(|(_, canary)| canary.has_left()).map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn staying(&self) -> impl Iterator<Item = &Text> {
        self.all.iter().filter(|(_, canary)| !canary.has_left()).map(|(id, _)| id)
    }

    pub(super) fn does_any_get_new(&self) -> bool {
        self.all.values().any(|canary| canary.gets_new && !canary.has_left())
    }

    pub(super) fn count(&self) -> Count {
        let mut count = Count { all: self.all.len(), ..Count::default() };
        for (id, canary) in &self.all {
            count.left += usize::from(canary.has_left());
            match &canary.load {
                Load::Applied => {
                    count.loaded += 1;
                    if canary.gets_new && !canary.has_left() {
                        count.last_proof = count.last_proof.max(canary.last_seen);
                    }
                }
                Load::Failed(error) => count.failures.add_failure(id, error),
                Load::Unknown => {
                    count.awaited += usize::from(!canary.has_left());
                    count.left_unheard += usize::from(canary.has_left());
                    count.silent_sample.get_or_insert_with(|| id.clone());
                }
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(canaries: &mut Canaries, second: i64, load: Load) -> (usize, usize) {
        let last_seen = Timestamp::from_second(second).ok();
        let sightings = [Sighting { id: "a".into(), last_seen, load, is_running: true, gets_new: true }];
        canaries.take_all(&sightings);
        (canaries.count().loaded, canaries.count().failures.failing)
    }

    #[test]
    fn a_report_is_believed_from_the_second_check_in_after_the_baseline() {
        let canaries = &mut Canaries::default();
        let failed = || Load::Failed("no".into());

        assert_eq!(read(canaries, 10, Load::Applied), (0, 0), "the baseline");
        assert_eq!(read(canaries, 10, Load::Applied), (0, 0), "no new check-in");
        assert_eq!(read(canaries, 20, failed()), (0, 0), "it is about the old configuration");
        assert_eq!(read(canaries, 15, Load::Applied), (0, 0), "a list that lags");
        assert_eq!(read(canaries, 30, Load::Applied), (1, 0));
        assert_eq!(read(canaries, 40, failed()), (0, 1), "a later failure counts");
        assert_eq!(read(canaries, 30, Load::Applied), (0, 1), "and a list that lags does not undo it");
    }
}
