//! A reporter with a writer of its own, for a reconciler that does its own I/O.

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use super::{Cluster, Meta, Report, Reporter, Reports, Write, Writer};
use crate::{clock::until, metrics::WorkMetrics};

/// The writes of one reconciler.
pub struct Outbox {
    reporter: Reporter,
    writer: Writer,
}

impl Outbox {
    /// An outbox that has at most `width` writes under way.
    pub fn new(cluster: &Cluster, kind: Kind, width: usize) -> Self {
        Self { reporter: Reporter::new(kind, width), writer: Writer::new(cluster, None) }
    }

    /// The same, for outcomes that are counted.
    pub(crate) fn counting(cluster: &Cluster, kind: Kind, width: usize, metrics: &WorkMetrics) -> Self {
        Self { reporter: Reporter::new(kind, width), writer: Writer::new(cluster, Some(metrics)) }
    }

    /// Whether another write can start.
    pub fn has_room(&self) -> bool {
        self.reporter.has_room()
    }

    /// Whether this version of the object has not been written from yet.
    pub fn is_fresh(&self, meta: &Meta) -> bool {
        self.reporter.is_fresh(meta)
    }

    /// Starts a write if it can, and says whether it did.
    pub fn send(&mut self, meta: &Meta, write: Write) -> bool {
        let mut reports = Reports::default();
        let has_started = self.reporter.write(meta, write, &mut reports);
        self.writer.send(reports);
        has_started
    }

    pub(crate) fn report(&mut self, meta: &Meta, report: Report<'_>) {
        let mut reports = Reports::default();
        self.reporter.report(meta, report, &mut reports);
        self.writer.send(reports);
    }

    /// Notes that the watch has brought a newer version of the object, or its end.
    pub fn echoed(&mut self, key: &Key) {
        self.reporter.echoed(key);
    }

    /// Waits until there is room again, or until an object should be considered again.
    pub async fn next(&mut self) -> Option<Key> {
        if let Some(key) = self.reporter.next_in_line() {
            return Some(key);
        }
        tokio::select! {
            Some((_, key)) = self.writer.written() => self.reporter.written(&key, Instant::now()),
            () = until(self.reporter.wake_at()) => {
                for key in self.reporter.overdue(Instant::now()) {
                    self.reporter.join_line(&key);
                }
            }
        }
        self.reporter.next_in_line()
    }
}
