//! Status conditions that `kubectl wait` and kstatus can read.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::text::clip;

/// Fleet has what the object asks for.
pub const READY: &str = "Ready";
/// The last attempt succeeded.
pub const SYNCED: &str = "Synced";
/// Present and True while the controller is still trying.
pub const RECONCILING: &str = "Reconciling";
/// True when trying again will not help.
pub const STALLED: &str = "Stalled";
/// False while a collector that gets the pipeline fails to load its configuration.
pub const DELIVERED: &str = "Delivered";
/// False while a pipeline reads an export or an attribute that its collectors do not have.
pub const DEPENDENCIES_MET: &str = "DependenciesMet";

/// The most bytes of a message that are stored.
pub const MAX_MESSAGE: usize = 1000;

/// A time as the API server stores it, in whole seconds, so that it equals itself when read back.
pub fn stored_time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

/// The condition of this type, if there is one.
pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// Whether `Ready` is True for this generation.
pub fn is_ready(conditions: &[Condition], generation: i64) -> bool {
    find(conditions, READY).is_some_and(|ready| ready.status == "True" && ready.observed_generation == Some(generation))
}

/// Builds the next list of conditions. One whose status stays keeps its transition time.
#[derive(Debug)]
pub struct Conditions<'a> {
    before: &'a [Condition],
    generation: i64,
    now: Timestamp,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    /// Starts an empty list that follows `before`.
    pub fn after(before: &'a [Condition], generation: i64, now: Timestamp) -> Self {
        Self { before, generation, now, list: Vec::new() }
    }

    /// Sets one condition.
    pub fn with(self, kind: &str, holds: bool, reason: &str, message: &str) -> Self {
        self.with_status(kind, if holds { "True" } else { "False" }, reason, message)
    }

    /// The same for a status that can also be `Unknown`.
    pub fn with_status(mut self, kind: &str, status: &str, reason: &str, message: &str) -> Self {
        let unchanged = find(self.before, kind).filter(|before| before.status == status);
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: clip(message, MAX_MESSAGE).into_owned(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged.map_or(stored_time(self.now), |before| before.last_transition_time.clone()),
        };
        match self.list.iter_mut().find(|set| set.type_ == kind) {
            Some(set) => *set = condition,
            None => self.list.push(condition),
        }
        self
    }

    /// The finished list.
    pub fn build(self) -> Vec<Condition> {
        self.list
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let first = Conditions::after(&[], 1, at(10)).with(READY, false, "A", "").build();
        let same = Conditions::after(&first, 2, at(20)).with(READY, false, "B", "").build();
        let flipped = Conditions::after(&same, 2, at(30)).with(READY, true, "C", "").build();

        assert_eq!(same[0].last_transition_time.0, at(10));
        assert_eq!(flipped[0].last_transition_time.0, at(30));
        assert!(is_ready(&flipped, 2) && !is_ready(&flipped, 3));
    }
}
