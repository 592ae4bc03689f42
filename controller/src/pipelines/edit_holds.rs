//! Holds an edit that would take a pipeline from too many collectors. One list counts for all the edits that wait.
//!
//! Nothing is stored: the spec and the pipeline in Fleet give the same verdict after a restart.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use fleet_shared::{resources::keys::APPROVE_LOSS, watch::Key};
use tokio::time::Instant;

use super::{
    edit_risk::{EditScan, Risk},
    index::Index,
    list_retry::ListRetry,
    object::PipelineObject,
};
use crate::{
    controls::{Approval, LossLimit, RecentLosses},
    fleet::{FleetError, RemoteCollector, RemotePipeline, Scan},
    reason::Reason,
    reconcile::{FRESH, View},
    setback::Setback,
};

/// A count is made again after a resync, or after this long, so that a hold ends when collectors come to match.
const LONGEST_COUNT_LIFE: Duration = Duration::from_secs(60);
/// Each remembers the collectors that would lose, so this bounds memory.
const EDITS_IN_ONE_LIST: usize = 100;

/// One spec in place of one pipeline. A count holds for this alone.
#[derive(Clone, Debug, PartialEq, Eq)]
struct EditId {
    digest: String,
    stored_matchers: Vec<String>,
    risk: Risk,
}

/// An edit, and the count of its loss.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    id: EditId,
    scan: EditScan,
    /// Whether its status says that it is held.
    was_held: bool,
}

/// The edits that one list is read for.
#[derive(Debug)]
pub(crate) struct LossScan {
    edits: BTreeMap<Key, Edit>,
    was_filled: bool,
}

impl Scan for LossScan {
    fn see(&mut self, collector: &RemoteCollector) {
        self.was_filled = true;
        for edit in self.edits.values_mut() {
            edit.scan.see(collector);
        }
    }
}

/// Why an edit may not be written yet.
#[derive(Debug)]
pub(super) struct Hold {
    /// Nothing, for a wait that is not worth a write.
    pub(super) setback: Option<Setback>,
    /// The count that it waits for.
    pub(super) to_count: Option<Box<Edit>>,
    pub(super) until: Option<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct EditHolds {
    to_count: BTreeMap<Key, Box<Edit>>,
    being_counted: BTreeSet<Key>,
    counted: BTreeMap<Key, (Edit, Instant)>,
    held: BTreeSet<Key>,
    recent: BTreeMap<Key, RecentLosses>,
    retry: ListRetry,
}

impl EditHolds {
    /// Says whether `object` may be written in place of `stored`.
    pub(super) fn judge(
        &self,
        object: &PipelineObject,
        stored: &RemotePipeline,
        index: &Index,
        view: &View<'_, RemotePipeline>,
    ) -> Result<(), Hold> {
        let now = view.now.instant;
        let limit = view.controls.loss_limit();
        let in_fleet = index.pipelines().values().map(|pipeline| &**pipeline);
        let Some(risk) = limit.is_on().then(|| Risk::of(object, stored, in_fleet)).flatten() else { return Ok(()) };
        let id = EditId { digest: object.digest.clone(), stored_matchers: stored.matchers.clone(), risk: risk.clone() };

        let counted = self.counted.get(&object.meta.key).filter(|(edit, _)| edit.id == id);
        let held = counted.and_then(|(edit, _)| held(object, stored, &edit.scan, limit));
        let fresh_until =
            counted.map(|(_, at)| *at + view.resync.clamp(FRESH, LONGEST_COUNT_LIFE)).filter(|until| now < *until);
        match (fresh_until, held) {
            (Some(_), None) => Ok(()),
            (Some(until), setback) => Err(Hold { setback, to_count: None, until: Some(until) }),
            (None, held) => {
                let recent = self.recent.get(&object.meta.key).cloned().unwrap_or_default();
                let scan = EditScan::new(risk, [stored, &object.wanted], recent, now);
                let unlisted = |error| {
                    let why = "the edit could take the pipeline from collectors, and waits until they can be counted";
                    Reason::ListCollectorsFailed.failed(format!("{why}: {error}"))
                };
                let setback = held.or_else(|| self.retry.error.as_ref().map(unlisted));
                let was_held = object.stored_reason() == Reason::ChangeHeld;
                Err(Hold { setback, to_count: Some(Box::new(Edit { id, scan, was_held })), until: None })
            }
        }
    }

    /// Takes what an object waits for now.
    pub(super) fn set(&mut self, key: &Key, to_count: Option<Box<Edit>>, is_held: bool) {
        match to_count.filter(|_| !self.being_counted.contains(key)) {
            Some(edit) => self.to_count.insert(key.clone(), edit),
            None => self.to_count.remove(key),
        };
        if is_held {
            self.held.insert(key.clone());
        } else {
            self.held.remove(key);
        }
    }

    /// Notes that Fleet has an object's spec, so that what its edit took adds to the next one's loss.
    pub(super) fn handle_synced(&mut self, object: &PipelineObject, limit: LossLimit, now: Instant) {
        let key = &object.meta.key;
        let Some((edit, _)) = self.counted.remove(key).filter(|(edit, _)| edit.id.digest == object.digest) else {
            return;
        };
        self.recent.entry(key.clone()).or_default().add(edit.scan.count, limit, now);
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.set(key, None, false);
        self.counted.remove(key);
        self.recent.remove(key);
    }

    pub(super) fn held(&self) -> &BTreeSet<Key> {
        &self.held
    }

    /// When it next wants a call, if at all.
    pub(super) fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        let wants_list = !self.to_count.is_empty() && self.being_counted.is_empty();
        wants_list.then(|| self.retry.due(now))
    }

    pub(super) fn poll_scan(&mut self, now: Instant) -> Option<LossScan> {
        self.poll_timeout(now).filter(|due| *due == now)?;
        let waiting = std::iter::from_fn(|| self.to_count.pop_first()).take(EDITS_IN_ONE_LIST);
        let edits: BTreeMap<Key, Edit> = waiting.map(|(key, edit)| (key, *edit)).collect();
        self.being_counted = edits.keys().cloned().collect();
        Some(LossScan { edits, was_filled: false })
    }

    /// Gives the objects to look at again.
    pub(super) fn handle_scan(&mut self, scan: Result<LossScan, FleetError>, now: Instant) -> BTreeSet<Key> {
        let is_believed = self.retry.handle_list(scan.as_ref().map(|scan| scan.was_filled), now);
        if let Some(scan) = scan.ok().filter(|_| is_believed) {
            // An empty list must not end a hold that a full one has begun.
            let believed = scan.edits.into_iter().filter(|(_, edit)| scan.was_filled || !edit.was_held);
            self.counted.extend(believed.map(|(key, edit)| (key, (edit, now))));
        }
        mem::take(&mut self.being_counted)
    }
}

fn held(object: &PipelineObject, stored: &RemotePipeline, scan: &EditScan, limit: LossLimit) -> Option<Setback> {
    let loss = scan.count.loss();
    if !limit.holds(loss) || object.approves_loss_of(loss.lost) {
        return None;
    }
    let Key { namespace, name } = &object.meta.key;
    let approval = Approval::offered(&object.digest, loss.lost);
    Some(Reason::ChangeHeld.waiting(format!(
        "{}, so Fleet keeps what it has. Revert it, or approve it with: \
         kubectl -n {namespace} annotate --overwrite fmp/{name} {APPROVE_LOSS}={approval}",
        scan.describe(&stored.name)
    )))
}
