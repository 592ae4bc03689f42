//! Keeps the ConfigMap of one record up to date.

use std::time::Duration;

use tokio::time::Instant;

use super::record::Record;
use crate::{
    clock::backoff,
    cluster::maps::{MapWrite, Written},
};

pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Saving {
    version: Option<String>,
    /// The last record that is known to have been stored.
    saved: Option<Record>,
    is_deleted: bool,
    /// What the write under way has; the inner `None` is a deletion.
    sending: Option<Option<Record>>,
    failures: u32,
    failure: Option<(String, Instant)>,
}

impl Saving {
    pub(super) fn loaded(record: &Record, version: String) -> Self {
        Self { version: Some(version), saved: Some(record.clone()), ..Self::default() }
    }

    pub(super) fn saved(&self) -> Option<&Record> {
        self.saved.as_ref()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.is_deleted
    }

    /// The write to start now, if any. A record that `is_over` is deleted.
    pub(super) fn poll_write(&mut self, record: &Record, is_over: bool, now: Instant) -> Option<MapWrite> {
        let is_current = !is_over && self.failure.is_none() && self.saved() == Some(record);
        if is_current || self.sending.is_some() || self.retry_at().is_some_and(|moment| moment > now) {
            return None;
        }
        let wanted = Some(record).filter(|_| !is_over);
        self.sending = Some(wanted.cloned());
        Some(MapWrite { name: record.map_name(), version: self.version.clone(), data: wanted.map(Record::encode) })
    }

    pub(super) fn handle_result(&mut self, Written { name, version, failure }: Written, now: Instant) {
        if let Some(why) = &failure {
            tracing::warn!(name, why, "cannot write the ConfigMap of a rollout; trying again");
        }
        if let Some(sent) = self.sending.take().filter(|_| failure.is_none()) {
            self.is_deleted = sent.is_none();
            self.saved = sent;
        }
        self.version = version;
        self.failures = if failure.is_some() { self.failures + 1 } else { 0 };
        self.failure = failure.map(|why| (why, now + backoff(self.failures, LONGEST_BACKOFF)));
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(why, _)| why.as_str())
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        self.failure.as_ref().filter(|_| self.sending.is_none()).map(|(_, moment)| *moment)
    }
}
