//! Picks the canaries of a step from the collectors that either version reaches.

use std::{collections::BTreeSet, time::Duration};

use fleet_shared::{attributes::MAX_PER_COLLECTOR, matchers::Matcher, rollout::Step, watch::Key};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{
    canaries::{Canaries, Sighting},
    record::Record,
    version::Version,
};
use crate::{
    clock::Now,
    fleet::{Audience, Filter, Health, Load, Mark},
    interned::Text,
};

/// A collector whose last check-in is this far behind the latest of any is no candidate.
const RECENT: Duration = Duration::from_secs(600);

#[derive(Debug)]
struct Candidate {
    id: Text,
    rank: u64,
    last_seen: Timestamp,
    gets_new: bool,
    has_other_mark: bool,
}

/// The collectors of one step, as far as they have been read.
#[derive(Debug)]
pub(super) struct Sample {
    pub(super) filter: Filter,
    pub(super) token: String,
    pub(super) sightings: Vec<Sighting>,
    pub(super) was_filled: bool,
    began: Instant,
    key: Key,
    mark: Mark,
    step: Step,
    stable: Option<Audience>,
    new: Audience,
    population: usize,
    /// The canaries of earlier steps that are no part of this one's population.
    outsiders: BTreeSet<Text>,
    candidates: Vec<Candidate>,
    /// Stands in for Fleet's clock, which is not ours.
    latest_check_in: Option<Timestamp>,
}

/// The matchers that every collector of either version satisfies.
fn in_common(stable: Option<&Version>, new: &Version) -> Vec<String> {
    let Some(stable) = stable.filter(|stable| stable.enabled) else { return new.matchers.clone() };
    let of_stable: Vec<Matcher> = stable.matchers.iter().filter_map(|text| text.parse().ok()).collect();
    let is_shared = |text: &&String| text.parse().is_ok_and(|matcher| of_stable.contains(&matcher));
    new.matchers.iter().filter(is_shared).cloned().collect()
}

/// The same for each rollout of a Pipeline, and another for each Pipeline.
fn rank(key: &Key, id: &str) -> u64 {
    let digest = Sha256::digest(format!("{key}/{id}"));
    digest.iter().take(8).fold(0, |rank, byte| rank << 8 | u64::from(*byte))
}

impl Sample {
    pub(super) fn new(record: &Record, new: &Version, step: &Step, now: Instant) -> Self {
        Self {
            filter: Filter::Matching(in_common(record.stable.as_ref(), new)),
            token: String::new(),
            sightings: Vec::new(),
            was_filled: false,
            began: now,
            key: record.key(),
            mark: record.mark.clone(),
            step: step.clone(),
            stable: record.stable.as_ref().map(|stable| Audience::of(&stable.named(""))),
            new: Audience::of(&new.named("")),
            population: 0,
            outsiders: BTreeSet::new(),
            candidates: Vec::new(),
            latest_check_in: None,
        }
    }

    pub(super) fn see(&mut self, health: &Health) {
        let collector = &health.collector;
        let is_marked = self.mark.is_on(collector);
        self.was_filled = true;
        if health.is_healthy {
            self.latest_check_in = self.latest_check_in.max(health.last_seen);
        }
        if is_marked {
            self.sightings.push(Sighting::of(health, &self.new));
        }
        let gets_new = self.new.includes(collector);
        let is_reached = gets_new || self.stable.as_ref().is_some_and(|stable| stable.includes(collector));
        if !is_reached || collector.marked_inactive_at.is_some() || !collector.satisfies(&self.step.matchers) {
            // One that has failed and then stopped still takes up a place.
            let is_outsider = is_marked && !collector.satisfies(&self.step.matchers);
            self.outsiders.extend(is_outsider.then(|| collector.id.clone()));
            return;
        }

        self.population += 1;
        let id = collector.id.clone();
        let has_room = collector.remote_attributes.iter().len() < MAX_PER_COLLECTOR;
        let is_fit = !is_marked && has_room && health.load == Load::Applied;
        if let Some(last_seen) = health.last_seen.filter(|_| is_fit) {
            let has_other_mark = collector.marks().next().is_some();
            self.candidates.push(Candidate { rank: rank(&self.key, &id), id, last_seen, gets_new, has_other_mark });
        }
    }

    /// The collectors to mark; `None` if the step has none that could try the new version.
    ///
    /// Those that are `taken` by other rollouts come last, and those that are `refusing` marks not at all.
    pub(super) fn pick(
        mut self,
        canaries: &Canaries,
        refusing: &BTreeSet<Text>,
        taken: &BTreeSet<Text>,
        now: Now,
    ) -> Option<Vec<Text>> {
        let window = RECENT + (now.instant - self.began);
        let recent_since = self.latest_check_in.unwrap_or(now.wall).checked_sub(window).unwrap_or(Timestamp::MIN);
        let staying: BTreeSet<&Text> = canaries.staying().collect();
        let is_free = |id: &Text| !refusing.contains(id) && !staying.contains(id);
        self.candidates.retain(|candidate| candidate.last_seen >= recent_since && is_free(&candidate.id));
        self.candidates
            .sort_by_key(|candidate| (candidate.has_other_mark || taken.contains(&candidate.id), candidate.rank));

        let inside = staying.iter().filter(|id| !self.outsiders.contains(**id)).count();
        let mut room = self.step.size(self.population).saturating_sub(inside);
        if !canaries.does_any_get_new() {
            let first = self.candidates.iter().position(|candidate| candidate.gets_new)?;
            self.candidates[..=first].rotate_right(1);
            room = room.max(1);
        }
        self.candidates.truncate(room);
        let has_any = inside > 0 || !self.candidates.is_empty();
        has_any.then(|| self.candidates.into_iter().map(|candidate| candidate.id).collect())
    }
}
