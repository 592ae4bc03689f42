//! Holds an edit that would take a pipeline from too many collectors.
//!
//! Nothing is stored: the spec and the pipeline in Fleet give the same verdict after a restart.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use fleet_shared::{resources::Kind, watch::Key};
use tokio::time::Instant;

use super::{edit_risk::Risk, index::Index, object::PipelineObject};
use crate::{
    controls::{Approval, HeldChange, LossCount, LossLimit, RecentLosses},
    fleet::{Audience, Audiences, RemoteCollector, RemotePipeline},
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
struct Edit {
    id: EditId,
    /// Before it, and after.
    audiences: [Audience; 2],
    recent: RecentLosses,
    count: LossCount,
    /// Whether its status says that it is held.
    was_held: bool,
}

/// The edits that one list is read for.
#[derive(Debug)]
pub(super) struct EditsScan {
    edits: Vec<(Key, Edit)>,
    /// Two for each edit: before it, and after.
    audiences: Audiences,
    /// The places of the edits for which even a collector that lacks the pipeline can count.
    with_recent_losses: Vec<usize>,
    now: Instant,
}

impl EditsScan {
    pub(super) fn see(&mut self, collector: &RemoteCollector) {
        let included = self.audiences.including(collector);
        let having = included.ones().filter(|bit| bit % 2 == 0).map(|bit| bit / 2);
        let lacking = self.with_recent_losses.iter().copied().filter(|place| !included.contains(2 * place));
        for place in having.chain(lacking) {
            let (_, edit) = &mut self.edits[place];
            let had = included.contains(2 * place);
            let has = edit.id.risk == Risk::Narrows && included.contains(2 * place + 1);
            edit.count.see(&collector.id, [had, has], &edit.recent, self.now);
        }
    }
}

/// Why an edit may not be written yet.
#[derive(Debug)]
pub(super) struct Hold {
    /// Nothing, for a wait that is not worth a write.
    pub(super) setback: Option<Setback>,
    pub(super) until: Option<Instant>,
    /// What Fleet is to keep meanwhile, if that is the object's own.
    pub(super) kept: Option<Arc<RemotePipeline>>,
    held: Option<HeldChange>,
    /// The count that it waits for.
    to_count: Option<Box<Edit>>,
}

#[derive(Debug, Default)]
pub(super) struct EditHolds {
    to_count: BTreeMap<Key, Box<Edit>>,
    being_counted: BTreeSet<Key>,
    counted: BTreeMap<Key, (Edit, Instant)>,
    held: BTreeMap<Key, HeldChange>,
    ending_exports: BTreeSet<Key>,
    /// What Fleet had when each edit began to wait. Drift repair defends that.
    kept: BTreeMap<Key, Arc<RemotePipeline>>,
    recent: BTreeMap<Key, RecentLosses>,
    /// Why the last list has failed.
    error: Option<String>,
}

impl EditHolds {
    /// Says whether `object` may be written in place of what Fleet has for it, which is `stored`.
    pub(super) fn judge(
        &self,
        object: &PipelineObject,
        stored: Option<&Arc<RemotePipeline>>,
        index: &Index,
        view: &View<'_, RemotePipeline>,
    ) -> Result<(), Box<Hold>> {
        let key = &object.meta.key;
        let now = view.now.instant;
        let limit = view.controls.loss_limit();
        let Some(stored) = self.kept.get(key).or(stored).filter(|_| limit.is_on()) else { return Ok(()) };
        let in_fleet = index.pipelines().values().map(|pipeline| &**pipeline);
        let Some(risk) = Risk::of(object, stored, in_fleet) else { return Ok(()) };
        let id = EditId { digest: object.digest.clone(), stored_matchers: stored.matchers.clone(), risk };

        let counted = self.counted.get(key).filter(|(edit, _)| edit.id == id);
        let held = counted.and_then(|(edit, _)| held(object, stored, edit, limit));
        let until =
            counted.map(|(_, at)| *at + view.resync.clamp(FRESH, LONGEST_COUNT_LIFE)).filter(|until| now < *until);
        if until.is_some() && held.is_none() {
            return Ok(());
        }
        let to_count = until.is_none().then(|| {
            Box::new(Edit {
                id,
                audiences: [stored, &object.wanted].map(Audience::of),
                recent: self.recent.get(key).cloned().unwrap_or_default(),
                count: LossCount::default(),
                was_held: object.stored_reason() == Reason::ChangeHeld,
            })
        });
        let unlisted = |error| {
            let why = "the edit could take the pipeline from collectors, and waits until they can be counted";
            Reason::ListCollectorsFailed.failed(format!("{why}: {error}"))
        };
        let setback = held.as_ref().map(HeldChange::setback).or_else(|| self.error.as_ref().map(unlisted));
        let is_defended = !view.options.report_drift && stored.is_stamped_for(&view.options.cluster_id, key);
        Err(Box::new(Hold { setback, until, kept: is_defended.then(|| Arc::clone(stored)), held, to_count }))
    }

    /// Takes what an object waits for now.
    pub(super) fn set(&mut self, key: &Key, hold: Option<Box<Hold>>) {
        self.to_count.remove(key);
        self.held.remove(key);
        self.ending_exports.remove(key);
        let Some(hold) = hold else { return };
        if self.counted.get(key).is_some_and(|(edit, _)| matches!(edit.id.risk, Risk::EndsExport(_))) {
            self.ending_exports.insert(key.clone());
        }
        let to_count = hold.to_count.filter(|_| !self.being_counted.contains(key));
        self.to_count.extend(to_count.map(|edit| (key.clone(), edit)));
        self.held.extend(hold.held.map(|held| (key.clone(), held)));
        self.kept.extend(hold.kept.map(|kept| (key.clone(), kept)));
    }

    /// Notes that an object's spec is on its way to Fleet, or is there.
    pub(super) fn handle_passed(&mut self, key: &Key) {
        self.kept.remove(key);
    }

    /// Notes that Fleet has an object's spec, so that what its edit took adds to the next one's loss.
    pub(super) fn handle_synced(&mut self, object: &PipelineObject, limit: LossLimit, now: Instant) {
        let key = &object.meta.key;
        self.handle_passed(key);
        let Some((edit, _)) = self.counted.remove(key).filter(|(edit, _)| edit.id.digest == object.digest) else {
            return;
        };
        self.recent.entry(key.clone()).or_default().add(edit.count, limit, now);
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.set(key, None);
        self.counted.remove(key);
        self.kept.remove(key);
        self.recent.remove(key);
    }

    pub(super) fn held(&self) -> &BTreeMap<Key, HeldChange> {
        &self.held
    }

    /// The held edits that end an export. Any pipeline that changes may have been its last reader.
    pub(super) fn ending_exports(&self) -> &BTreeSet<Key> {
        &self.ending_exports
    }

    pub(super) fn wants_scan(&self) -> bool {
        !self.to_count.is_empty()
    }

    pub(super) fn poll_scan(&mut self, now: Instant) -> Option<EditsScan> {
        let waiting = std::iter::from_fn(|| self.to_count.pop_first()).take(EDITS_IN_ONE_LIST);
        let edits: Vec<(Key, Edit)> = waiting.map(|(key, edit)| (key, *edit)).collect();
        self.being_counted = edits.iter().map(|(key, _)| key.clone()).collect();
        let audiences = Audiences::new(edits.iter().flat_map(|(_, edit)| &edit.audiences));
        let with_recent_losses = (0..edits.len()).filter(|place| !edits[*place].1.recent.is_empty()).collect();
        (!edits.is_empty()).then_some(EditsScan { edits, audiences, with_recent_losses, now })
    }

    /// Takes counts that can be believed, or the `error` of a list. Gives the objects to look at again.
    pub(super) fn handle_scan(
        &mut self,
        scan: Option<EditsScan>,
        was_filled: bool,
        error: Option<String>,
        now: Instant,
    ) -> BTreeSet<Key> {
        self.error = error;
        // An empty list must not end a hold that a full one has begun.
        let believed = scan.into_iter().flat_map(|scan| scan.edits).filter(|(_, edit)| was_filled || !edit.was_held);
        self.counted.extend(believed.map(|(key, edit)| (key, (edit, now))));
        mem::take(&mut self.being_counted)
    }
}

fn held(object: &PipelineObject, stored: &RemotePipeline, edit: &Edit, limit: LossLimit) -> Option<HeldChange> {
    let loss = edit.count.loss();
    if !limit.holds(loss) || object.approves_loss_of(loss.lost) {
        return None;
    }
    let why = format!("the edit would take {} from {}, {}", stored.name, edit.count.describe(), edit.id.risk);
    Some(HeldChange::of_edit(Kind::Pipeline, &object.meta.key, why, Approval::offered(&object.digest, loss.lost)))
}
