//! Tells the brake whether the Pipelines that are being deleted would take pipelines from too many collectors.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use fleet_shared::{text::counted, watch::Key};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    controls::{Harm, LossLimit},
    fleet::{Audience, Audiences, RemoteCollector},
};

/// To delete fewer than this says what it means.
const JUDGED_TOGETHER: usize = 3;
/// For so long, a deletion that has been carried out still counts towards the next.
const WINDOW: Duration = Duration::from_secs(600);

/// A deletion that would take a pipeline out of Fleet, and on which no person has decided.
#[derive(Clone, Debug)]
pub(super) struct Doomed {
    pub(super) since: Timestamp,
    pub(super) audience: Audience,
    pub(super) goes_with_namespace: bool,
    /// Whether a pipeline that stays reads its exports.
    pub(super) has_readers: bool,
}

/// Counts the collectors that some deletions take a pipeline from.
#[derive(Debug)]
pub(super) struct DeletionScan {
    doomed: BTreeMap<Key, Doomed>,
    /// Theirs, and then those of the deletions that have been carried out lately.
    audiences: Audiences,
    /// The places of those whose exports are read.
    exporters: Vec<usize>,
    losing: usize,
    /// Whether any would lose it by the deletions that wait, and any an exporter that others read.
    takes_anything: bool,
    takes_exporter: bool,
}

impl DeletionScan {
    pub(super) fn see(&mut self, collector: &RemoteCollector) {
        let lost = self.audiences.including(collector);
        self.takes_anything |= lost.minimum().is_some_and(|place| place < self.doomed.len());
        self.takes_exporter |= self.exporters.iter().any(|place| lost.contains(*place));
        self.losing += usize::from(!lost.is_clear());
    }
}

#[derive(Debug, Default)]
pub(super) struct DeletionHarm {
    doomed: BTreeMap<Key, Doomed>,
    carried_out: Vec<(Instant, Audience)>,
    /// The deletions of the last count, and its verdict. That holds for any part of them.
    counted: BTreeSet<Key>,
    verdict: Harm,
    /// Why the last list has failed.
    error: Option<String>,
}

impl DeletionHarm {
    /// Takes the deletions that wait now. One that no longer does has been carried out, unless it `is_decided`.
    pub(super) fn handle_doomed(
        &mut self,
        doomed: BTreeMap<Key, Doomed>,
        is_decided: impl Fn(Timestamp) -> bool,
        now: Instant,
    ) {
        self.carried_out.retain(|(at, _)| now < *at + WINDOW);
        for (key, before) in mem::replace(&mut self.doomed, doomed) {
            if self.doomed.contains_key(&key) {
                continue;
            }
            self.counted.remove(&key);
            if is_decided(before.since) {
                self.carried_out.clear();
            } else {
                self.carried_out.push((now, before.audience));
            }
        }
    }

    fn is_group(&self, doomed: &BTreeMap<Key, Doomed>) -> bool {
        doomed.len() + self.carried_out.len() >= JUDGED_TOGETHER || doomed.values().any(|one| one.goes_with_namespace)
    }

    pub(super) fn harm(&self) -> Harm {
        let needs_count = self.is_group(&self.doomed) || self.doomed.values().any(|doomed| doomed.has_readers);
        if self.doomed.is_empty() || !needs_count {
            Harm::Small
        } else if self.doomed.keys().all(|key| self.counted.contains(key)) {
            self.verdict.clone()
        } else {
            Harm::Uncounted(self.error.clone())
        }
    }

    pub(super) fn wants_scan(&self) -> bool {
        matches!(self.harm(), Harm::Uncounted(_))
    }

    pub(super) fn poll_scan(&self) -> Option<DeletionScan> {
        let waiting = self.doomed.values().map(|doomed| &doomed.audience);
        let earlier = self.carried_out.iter().map(|(_, audience)| audience);
        let exporters = self.doomed.values().enumerate().filter(|(_, doomed)| doomed.has_readers);
        self.wants_scan().then(|| DeletionScan {
            doomed: self.doomed.clone(),
            audiences: Audiences::new(waiting.chain(earlier)),
            exporters: exporters.map(|(place, _)| place).collect(),
            losing: 0,
            takes_anything: false,
            takes_exporter: false,
        })
    }

    /// Takes a count that can be believed, or the `error` of a list.
    pub(super) fn handle_scan(&mut self, scan: Option<DeletionScan>, error: Option<String>, limit: LossLimit) {
        self.error = error;
        let Some(scan) = scan else { return };
        let takes_many = self.is_group(&scan.doomed) && scan.takes_anything && scan.losing > limit.max_loss_collectors;
        let latest = scan.doomed.values().map(|doomed| doomed.since).max();
        self.verdict = match latest.filter(|_| takes_many || scan.takes_exporter) {
            Some(until) => {
                Harm::Large { until, takings: format!("pipelines from {}", counted(scan.losing, "collector")) }
            }
            None => Harm::Small,
        };
        self.counted = scan.doomed.into_keys().filter(|key| self.doomed.contains_key(key)).collect();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const LIMIT: LossLimit = LossLimit { max_loss_percent: 10, max_loss_collectors: 10 };

    fn plain() -> Doomed {
        let pipeline = from_value(json!({"matchers": ["env=prod"], "enabled": true})).unwrap();
        let audience = Audience::of(&pipeline);
        Doomed { since: Timestamp::UNIX_EPOCH, audience, goes_with_namespace: false, has_readers: false }
    }

    fn is_held(harm: &mut DeletionHarm, doomed: Vec<Doomed>, collectors: usize, now: Instant) -> bool {
        let keyed = doomed.into_iter().map(|one| (Key::new("default", &fastrand::u64(..).to_string()), one));
        harm.handle_doomed(keyed.collect(), |_| false, now);
        if let Some(mut scan) = harm.poll_scan() {
            assert_eq!(harm.harm(), Harm::Uncounted(None));
            for number in 0..collectors {
                scan.see(&from_value(json!({"id": format!("h{number}"), "localAttributes": {"env": "prod"}})).unwrap());
            }
            harm.handle_scan(Some(scan), None, LIMIT);
        }
        matches!(harm.harm(), Harm::Large { .. })
    }

    #[test]
    fn three_deletions_or_a_namespace_are_held_above_the_limit_and_an_exporter_that_is_read_always() {
        let cases = [
            (vec![plain(); 2], 1000, false),
            (vec![plain(); 3], 10, false),
            (vec![plain(); 3], 11, true),
            (vec![Doomed { goes_with_namespace: true, ..plain() }], 11, true),
            (vec![Doomed { has_readers: true, ..plain() }], 1, true),
        ];
        for (number, (doomed, collectors, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                is_held(&mut DeletionHarm::default(), doomed, collectors, Instant::now()),
                expected,
                "case {number}"
            );
        }
    }

    #[test]
    fn deletions_that_trickle_in_add_up_for_ten_minutes() {
        for (pause, expected) in [(WINDOW / 2, true), (WINDOW, false)] {
            let start = Instant::now();
            let mut harm = DeletionHarm::default();
            assert!(!is_held(&mut harm, vec![plain(); 2], 11, start));
            assert!(!is_held(&mut harm, Vec::new(), 11, start));

            assert_eq!(is_held(&mut harm, vec![plain()], 11, start + pause), expected);
        }
    }
}
