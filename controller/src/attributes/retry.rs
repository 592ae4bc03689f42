//! What the members of a batch that has failed do next, so that one collector cannot hold back the rest.

use tokio::time::Instant;

use super::{
    assess::{View, has_odd_key},
    batch::{Batch, Request},
    batches::FEW,
    history::Trouble,
};
use crate::{
    fleet::{Fault, FleetError, snapshot::LAG},
    setback::Setback,
};

/// A single hiccup of a large batch is not worth a thousand writes of status, so so many are borne in silence.
const SILENT_FAILURES: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// It has nothing to do with the batch.
    Everyones,
    /// Fleet broke down, which may have to do with one member or with none.
    Breakdown,
    /// Fleet objects to something in the batch.
    Refusal,
}

pub(super) struct Retry<'a> {
    batch: &'a Batch,
    error: &'a FleetError,
    cause: Cause,
    size: usize,
    failures: u32,
    breakdowns: u32,
    cohort: u64,
    retry_at: Instant,
    /// The moment that a list has to cover first, if one has to.
    pub(super) needs_list: Option<Instant>,
}

impl<'a> Retry<'a> {
    /// `before` is the trouble of any one member.
    pub(super) fn new(batch: &'a Batch, error: &'a FleetError, before: &Trouble, view: &View<'_>) -> Self {
        let is_read = matches!(batch.request, Request::Get(_));
        let cause = match error.fault {
            _ if is_read || error.code == "unavailable" => Cause::Everyones,
            Fault::RateLimited | Fault::Barred => Cause::Everyones,
            Fault::Unknown => Cause::Breakdown,
            _ => Cause::Refusal,
        };
        let size = batch.ids().count();
        let may_explain = batch.job.cohort == 0 || size == 1;
        let needs_list = match error.fault {
            Fault::Unknown if !is_read => Some(view.now.instant + LAG),
            Fault::NotFound if cause == Cause::Refusal => {
                let believed_from = batch.ids().filter_map(|id| view.listing.believes_lists_from(id));
                believed_from.chain([view.now.instant]).max()
            }
            _ => (cause == Cause::Refusal && may_explain).then_some(view.now.instant),
        };
        let failures = before.attempts.failures() + 1;
        Self {
            batch,
            error,
            cause,
            size,
            failures,
            breakdowns: before.breakdowns + 1,
            cohort: fastrand::u64(1..u64::MAX),
            retry_at: view.retry_at(failures),
            needs_list,
        }
    }

    /// Notes it for the member at `place`.
    pub(super) fn apply(&self, trouble: &mut Trouble, place: usize, is_deleting: bool) {
        trouble.read_at = None;
        if let Some(moment) = self.needs_list {
            trouble.attempts.doubt(moment);
        }
        // The list may explain a first refusal, so only a second one splits the batch or is held against a collector.
        let is_repeated = self.batch.job.cohort != 0;
        match self.cause {
            Cause::Everyones => {}
            Cause::Breakdown => {
                trouble.cohort = self.cohort;
                trouble.breakdowns = self.breakdowns;
            }
            Cause::Refusal => {
                let is_second_half = is_repeated && self.size > 1 && place >= self.size / 2;
                trouble.cohort = self.cohort + u64::from(is_second_half);
                trouble.breakdowns = 0;
                if self.size > 1 || !is_repeated {
                    return;
                }
                trouble.needs_whole |= self.error.fault == Fault::Invalid && has_odd_key(&self.batch.job.ops);
            }
        }
        let is_told = self.size <= FEW || self.failures > SILENT_FAILURES;
        let failure = is_told.then(|| Setback::of_call(self.error, is_deleting));
        trouble.attempts.fail(self.failures, failure, Some(self.retry_at));
    }
}
