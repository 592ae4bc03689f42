//! Decides when the objects of one kind are written: a few at a time, and once for each version.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::Duration,
};

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use super::{Meta, Notice, Outcome, Reports, Write};

/// When a write that failed, or that the watch has not echoed, is considered again.
const AGAIN_AFTER: Duration = Duration::from_secs(3);

/// A write, the outcome that it stores, and the events that go with it.
pub(crate) struct Report<'a> {
    pub(crate) write: Write,
    pub(crate) outcome: Outcome<'a>,
    pub(crate) notices: Vec<Notice>,
}

/// Each write names the version that it was computed from. So a stale one is refused, and the watch brings the newer
/// object.
#[derive(Debug)]
pub(crate) struct Reporter {
    kind: Kind,
    /// How many more writes may start.
    room: usize,
    unechoed: BTreeMap<Key, Sent>,
    /// Served round and round in the order of the keys, which is fair and needs no queue beside the set.
    line: BTreeSet<Key>,
    last_served: Option<Key>,
    /// Those in line that go first, the last one foremost.
    urgent: Vec<Key>,
}

#[derive(Debug)]
struct Sent {
    version: Box<str>,
    /// `None` while it is under way.
    again: Option<Instant>,
}

impl Reporter {
    /// A reporter that has at most `width` writes under way.
    pub(crate) fn new(kind: Kind, width: usize) -> Self {
        Self {
            kind,
            room: width,
            unechoed: BTreeMap::new(),
            line: BTreeSet::new(),
            last_served: None,
            urgent: Vec::new(),
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.room > 0
    }

    /// Whether this version of the object has not been written from yet.
    pub(crate) fn is_fresh(&self, meta: &Meta) -> bool {
        self.unechoed.get(&meta.key).is_none_or(|sent| sent.version != meta.version)
    }

    /// Puts an object in line. What to write is worked out when its turn comes.
    pub(crate) fn join_line(&mut self, key: &Key) {
        self.line.insert(key.clone());
    }

    /// The same, at the front, for an object that someone is waiting for.
    pub(crate) fn jump_line(&mut self, key: &Key) {
        self.line.insert(key.clone());
        self.urgent.push(key.clone());
    }

    /// How many objects are in line.
    pub(crate) fn backlog(&self) -> usize {
        self.line.len()
    }

    /// The object whose turn it is, if there is room.
    pub(crate) fn next_in_line(&mut self) -> Option<Key> {
        if !self.has_room() {
            return None;
        }
        while let Some(key) = self.urgent.pop() {
            if self.line.remove(&key) {
                return Some(key);
            }
        }
        let after = self.last_served.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let key = self.line.range((after, Bound::Unbounded)).next().or(self.line.first())?.clone();
        self.line.remove(&key);
        self.last_served = Some(key.clone());
        Some(key)
    }

    /// Starts a write if it can, and says whether it did.
    pub(crate) fn write(&mut self, meta: &Meta, write: Write, reports: &mut Reports) -> bool {
        if !self.has_room() || !self.is_fresh(meta) {
            return false;
        }
        self.room -= 1;
        self.unechoed.insert(meta.key.clone(), Sent { version: meta.version.clone(), again: None });
        reports.writes.push((self.kind, meta.clone(), write));
        true
    }

    /// The same for an outcome, which is counted and announced only if its write starts.
    pub(crate) fn report(&mut self, meta: &Meta, report: Report<'_>, reports: &mut Reports) -> bool {
        if !self.write(meta, report.write, reports) {
            return false;
        }
        reports.outcome(self.kind, report.outcome);
        for notice in report.notices {
            reports.announce(self.kind, meta, notice);
        }
        true
    }

    /// Notes that a write has ended, well or not.
    pub(crate) fn written(&mut self, key: &Key, now: Instant) {
        self.room += 1;
        if let Some(sent) = self.unechoed.get_mut(key) {
            sent.again = Some(now + AGAIN_AFTER);
        }
    }

    /// Notes that the watch has brought a newer version of the object, or its end.
    pub(crate) fn echoed(&mut self, key: &Key) {
        self.unechoed.remove(key);
    }

    /// Takes the objects whose writes have had no echo in time, and which are to be considered again.
    pub(crate) fn overdue(&mut self, now: Instant) -> Vec<Key> {
        let is_overdue = |_: &Key, sent: &mut Sent| sent.again.is_some_and(|again| again <= now);
        self.unechoed.extract_if(.., is_overdue).map(|(key, _)| key).collect()
    }

    /// When the next write is overdue.
    pub(crate) fn wake_at(&self) -> Option<Instant> {
        self.unechoed.values().filter_map(|sent| sent.again).min()
    }
}
