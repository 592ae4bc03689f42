//! Decides which marks give a step its canaries.
//!
//! One call lists the whole fleet, but not its state, and the state can be read only by matchers. So a candidate is
//! first marked as picked, which gives it nothing. It moves up to the step's stage once a read has shown that it is fit.

use std::collections::{BTreeSet, VecDeque};

use fleet_shared::text::counted;
use jiff::Timestamp;

use super::{
    canaries::{Canaries, Group, Standby},
    marks::MarkChange,
    sampling::{Sample, rank},
    target::Target,
};
use crate::{
    fleet::{Mark, MarkValue, Stage},
    interned::Text,
};

/// Each round of picks is twice as large as the last, up to this many beyond what is needed.
const MOST_EXTRA_PICKS: usize = 1000;

/// What a step needs next to get its canaries.
#[derive(Debug)]
pub(crate) enum Selection {
    /// A list of the fleet.
    Sample(Box<Sample>),
    /// A current read of the marked collectors.
    Read,
    Write(Vec<(MarkChange, Vec<Text>)>),
    /// It has so many, and perhaps a reason why that is fewer than it asks for.
    Done(usize, Option<String>),
    /// It has too few, for this reason.
    Starved(String),
    /// The mark would affect no collector of the step.
    Nobody,
}

#[derive(Debug)]
struct Shortlist {
    size: usize,
    /// An empty list proves nothing.
    was_filled: bool,
    has_more: bool,
    ids: VecDeque<Text>,
}

#[derive(Debug)]
pub(crate) struct Selector {
    seed: String,
    mark: Mark,
    shortlist: Option<Shortlist>,
    /// The collectors that were unfit, or whose mark Fleet has refused.
    passed_over: BTreeSet<Text>,
    rounds: u32,
    /// Whether most of some round's picks could not load what they had already.
    has_met_failures: bool,
}

impl Selector {
    /// Selectors with the same `seed` pick the same collectors.
    pub(crate) fn new(seed: String, mark: Mark) -> Self {
        Self { seed, mark, shortlist: None, passed_over: BTreeSet::new(), rounds: 0, has_met_failures: false }
    }

    /// Gives every collector another chance.
    pub(crate) fn reset(&mut self) {
        self.shortlist = None;
        self.passed_over.clear();
        self.rounds = 0;
    }

    pub(crate) fn pass_over(&mut self, id: &Text) {
        self.passed_over.insert(id.clone());
    }

    /// Says once that most picks have been failing.
    pub(crate) fn poll_failures(&mut self) -> bool {
        std::mem::take(&mut self.has_met_failures)
    }

    /// The collectors that it is about to pick.
    pub(crate) fn favourites(&self) -> impl Iterator<Item = &Text> {
        self.shortlist.iter().flat_map(|shortlist| shortlist.ids.iter().take(shortlist.size))
    }

    pub(crate) fn handle_sample(&mut self, sample: Sample, canaries: &mut Canaries, taken: &BTreeSet<Text>) {
        if sample.was_filled {
            canaries.handle_marks(&sample.marked);
        }
        let size = sample.size();

        self.shortlist = Some(Shortlist {
            size,
            was_filled: sample.was_filled,
            has_more: sample.has_more,
            ids: sample.into_ranking(taken).into(),
        });
    }

    /// `is_current` says whether `canaries` have been read since the last write.
    pub(crate) fn poll(
        &mut self,
        target: &Target,
        canaries: &Canaries,
        is_current: bool,
        fleet_time: Option<Timestamp>,
    ) -> Selection {
        let Some(shortlist) = &self.shortlist else { return self.sample(target) };
        let size = shortlist.size;
        match size {
            0 if shortlist.was_filled => return Selection::Nobody,
            0 => return Selection::Starved(shortage(0, 0)),
            _ if !is_current && (canaries.ids().next().is_some() || !canaries.are_certain()) => return Selection::Read,
            _ if !canaries.are_certain() => return self.sample(target),
            _ => {}
        }

        let mut stale = canaries.stale(target.value, fleet_time);
        stale.retain(|id| !self.passed_over.contains(id));
        if !stale.is_empty() {
            self.passed_over.extend(stale.iter().cloned());
            return Selection::Write(vec![(MarkChange::Remove, stale)]);
        }
        let serving = canaries.serving(target.value, Group::InStep).count();
        let vacancies = size.saturating_sub(serving);
        let writes = self.sort_out(target, canaries, vacancies, fleet_time);
        if !writes.is_empty() {
            return Selection::Write(writes);
        }
        if vacancies == 0 {
            return Selection::Done(serving, None);
        }
        let picks = self.next_picks(vacancies, canaries);
        if !picks.is_empty() {
            let value = MarkValue { stage: Stage::Picked, ..target.value };
            return Selection::Write(vec![(MarkChange::Add(value), picks)]);
        }
        match self.shortlist.as_ref().is_some_and(|shortlist| shortlist.has_more) {
            true => self.sample(target),
            // With less than half, the step would be a smaller one than was asked for.
            false if 2 * serving >= size => Selection::Done(serving, Some(shortage(serving, size))),
            false => Selection::Starved(shortage(serving, size)),
        }
    }

    fn sample(&self, target: &Target) -> Selection {
        Selection::Sample(Box::new(Sample::new(&self.seed, &self.mark, target, self.passed_over.clone())))
    }

    /// Moves the best of the fit up, and lets the other picks go. Marks come off first, so there are never too many.
    fn sort_out(
        &mut self,
        target: &Target,
        canaries: &Canaries,
        vacancies: usize,
        fleet_time: Option<Timestamp>,
    ) -> Vec<(MarkChange, Vec<Text>)> {
        let mut standby = canaries.standby(target.value.stage, fleet_time);
        standby.retain(|one| !self.passed_over.contains(one.id));
        let is_pick = |one: &&Standby<'_>| one.value.stage == Stage::Picked;
        let failing = standby.iter().filter(is_pick).filter(|one| one.is_failing).count();
        self.has_met_failures |= 2 * failing > standby.iter().filter(is_pick).count();

        // Those that were first to load the trial are first to run the new version.
        standby.sort_by_cached_key(|one| (!one.is_fit, is_pick(&one), one.value.step_index, rank(&self.seed, one.id)));
        let chosen = standby.iter().take(vacancies).take_while(|one| one.is_fit).count();
        let (raised, others) = standby.split_at(chosen);
        let raised: Vec<Text> = raised.iter().map(|one| one.id.clone()).collect();
        let mut released: Vec<Text> = others.iter().filter(is_pick).map(|one| one.id.clone()).collect();
        let leavers = canaries.leavers(target.value.stage).filter(|id| !self.passed_over.contains(*id));
        released.extend(leavers.cloned());
        self.passed_over.extend(released.iter().cloned());

        let writes = [(MarkChange::Remove, released), (MarkChange::Raise(target.value), raised)];
        writes.into_iter().filter(|(_, ids)| !ids.is_empty()).collect()
    }

    fn next_picks(&mut self, vacancies: usize, canaries: &Canaries) -> Vec<Text> {
        let Some(Shortlist { ids, .. }) = &mut self.shortlist else { return Vec::new() };
        ids.retain(|id| !canaries.contains(id) && !self.passed_over.contains(id));
        let wanted = vacancies.saturating_mul(2_usize.saturating_pow(self.rounds)).min(vacancies + MOST_EXTRA_PICKS);
        self.rounds += 1;
        ids.iter().take(wanted).cloned().collect()
    }
}

fn shortage(serving: usize, size: usize) -> String {
    let fit = "is enabled, has lately reported a loaded configuration, and has room for an attribute";
    match serving {
        0 => format!("no collector that would get the new version {fit}"),
        _ => format!("it has {serving} of the {} that it asks for, as no other {fit}", counted(size, "collector")),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{super::fixtures::*, *};
    use crate::fleet::Scan;

    /// Runs a selector to its end on collectors with these marks and reports, and counts the marks by their values.
    fn select(target: &Target, groups: &[(usize, &str, Said)]) -> (String, BTreeMap<String, usize>, bool) {
        let all = groups.iter().flat_map(|(count, mark, said)| vec![(mark.to_string(), *said); *count]);
        let mut fleet: BTreeMap<String, (String, Said)> = (0..).map(|id| format!("linux-{id}")).zip(all).collect();
        let mut selector = Selector::new("seed".into(), mark());
        let mut canaries = Canaries::default();
        let end = loop {
            let hosts: Vec<_> = fleet.iter().map(|(id, (mark, said))| host(id, mark, 10, *said)).collect();
            canaries.handle_sightings(&sightings(&hosts, target));
            match selector.poll(target, &canaries, true, None) {
                Selection::Sample(mut sample) => {
                    hosts.iter().for_each(|host| sample.see(&host.collector));
                    selector.handle_sample(*sample, &mut canaries, &BTreeSet::new());
                }
                Selection::Write(writes) => {
                    for (change, ids) in writes {
                        canaries.set(&ids, change.value());
                        for id in ids {
                            fleet.get_mut(&*id).unwrap().0 =
                                change.value().map_or(String::new(), |value| value.text().to_string());
                        }
                    }
                }
                end => break format!("{end:?}"),
            }
        };
        let mut marks = BTreeMap::new();
        for (mark, _) in fleet.into_values().filter(|(mark, _)| !mark.is_empty()) {
            *marks.entry(mark).or_default() += 1;
        }
        (end, marks, selector.poll_failures())
    }

    #[test]
    fn a_step_gets_the_number_that_it_asks_for_or_says_why_it_has_fewer() {
        use Said::{Applied, Failed, Nothing};
        type Case<'a> = (&'a [(usize, &'a str, Said)], &'a str, &'a [(&'a str, usize)]);
        let cases: [Case<'_>; 7] = [
            (&[(100, "", Applied)], "Done(20, None)", &[("canary-2", 20)]),
            (&[(5, "canary-1", Applied), (95, "", Applied)], "Done(20", &[("canary-1", 5), ("canary-2", 15)]),
            (&[(30, "trial-2", Applied), (70, "", Applied)], "Done(20", &[("canary-2", 20), ("trial-2", 10)]),
            (&[(200, "", Applied), (800, "", Nothing)], "Done(200, None)", &[("canary-2", 200)]),
            (&[(12, "", Applied), (88, "", Nothing)], "Done(12, Some(\"it has 12 of the 20", &[("canary-2", 12)]),
            (&[(1, "canary-1", Applied), (99, "", Nothing)], "Starved(\"it has 1 of the 20", &[("canary-1", 1)]),
            (&[(100, "", Failed)], "Starved(\"no collector that would", &[]),
        ];
        for (groups, expected, expected_marks) in cases {
            let (end, marks, has_met_failures) = select(&target(1, 20, &[]), groups);

            assert!(end.starts_with(expected), "{end}");
            assert!(
                marks.iter().map(|(mark, count)| (mark.as_str(), *count)).eq(expected_marks.iter().copied()),
                "{marks:?}"
            );
            assert_eq!(has_met_failures, expected_marks.is_empty());
        }
    }
}
