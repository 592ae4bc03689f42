//! Keeps the syncs of one kind: when each fetches, how that has gone, and their statuses.

use std::{collections::BTreeMap, mem, sync::Arc};

use fleet_shared::{
    conditions::{self, stored_time},
    resources::{ClusterAttributeSyncSpec, ExternalAttributeSyncStatus, InForce, OwnerKind},
    schedule::Schedule,
    watch::Key,
};
use jiff::Timestamp;

use super::{
    answer_hold::AnswerHold,
    assess::View,
    harvest::Before,
    holds::{Change, Counter, Inputs, SupplierEdits},
    layers::{Layers, Stage, Sync},
    objects::Objects,
    reach::{Reach, Survey},
    sync_status,
    task::{Effects, Task},
};
use crate::{
    cluster::{Object, Report, Reporter, Write},
    controls::HeldChange,
    metrics::Count,
    reason::Reason,
    setback::Setback,
    sources::{Fetched, Records, Resume, Share},
};

/// A namespaced sync reads as a cluster-scoped one that leaves its own fields out.
pub(super) type SyncObject = Object<ClusterAttributeSyncSpec, ExternalAttributeSyncStatus>;

pub(super) struct Syncs {
    kind: OwnerKind,
    all: BTreeMap<Key, Tracked>,
    pub(super) reporter: Reporter,
}

struct Tracked {
    object: SyncObject,
    /// The status as far as fetches decide it.
    fetched: ExternalAttributeSyncStatus,
    /// How the last fetch of this spec went; `None` before the first.
    outcome: Option<Result<(), Setback>>,
    has_recalled: bool,
    /// Whether Fleet has yet to be seen to have the last answer.
    is_spreading: bool,
    /// The room that its records take of the budget.
    share: Option<Share>,
    hold: AnswerHold,
}

impl Syncs {
    pub(super) fn new(kind: OwnerKind) -> Self {
        Self { kind, all: BTreeMap::new(), reporter: Reporter::new(kind.kind(), usize::MAX) }
    }

    /// Whether each has records, or has failed to get them.
    pub(super) fn have_all_tried(&self) -> bool {
        self.all.values().all(|tracked| tracked.outcome.is_some())
    }

    pub(super) fn has_tried(&self, key: &Key) -> bool {
        self.all
            .get(key)
            .is_some_and(|tracked| tracked.object.status.last_sync_time.is_some() || tracked.outcome.is_some())
    }

    pub(super) fn held_answers(&self) -> impl Iterator<Item = &HeldChange> {
        self.all.values().filter_map(|tracked| tracked.hold.held.as_ref())
    }

    pub(super) fn fetch_approved(&mut self, effects: &mut Effects, view: &View<'_>) {
        for (key, tracked) in &mut self.all {
            let spec = &tracked.object.spec.sync;
            if tracked.hold.poll_approval(view.controls)
                && let Ok(schedule) = spec.schedule.parse()
            {
                effects.tasks.push(Task::Poll {
                    key: key.clone(),
                    spec: Box::new(spec.clone()),
                    schedule,
                    resume: None,
                });
            }
        }
    }

    /// Takes a version of an object, or its end, into `layers`. Says whether it asks for something else now.
    pub(super) fn take(
        &mut self,
        key: &Key,
        object: Option<SyncObject>,
        layers: &mut Layers,
        effects: &mut Effects,
    ) -> bool {
        self.reporter.echoed(key);
        let before = self.all.remove(key);
        let Some(object) = object else {
            effects.tasks.push(Task::StopPolling(key.clone()));
            effects.reports.count(Count::SyncReach(key.clone(), None));
            return true;
        };
        let before = before.filter(|before| before.object.meta.uid == object.meta.uid);
        let mut sync =
            Sync { overridable: object.spec.terms.overridable, ..Sync::new(key, &object.spec.sync, &object.status) };
        let mut fetched = object.status.clone();
        let mut share = None;
        let mut hold = AnswerHold::default();
        if let (Some(before), Some(old)) = (before, layers.syncs.get(&key.name)) {
            if before.object.meta.asks_the_same_as(&object.meta) {
                self.all.insert(key.clone(), Tracked { object, ..before });
                return false;
            }
            sync.records = old.records.clone();
            sync.is_whole_answer = old.is_whole_answer;
            sync.join.clone_from(&old.join);
            fetched = before.fetched;
            share = before.share;
            hold = before.hold;
            // The source is asked anew, which may end the hold.
            hold.held = None;
        }

        let mut tracked =
            Tracked { object, fetched, outcome: None, has_recalled: false, is_spreading: true, share, hold };
        if let Err(setback) = tracked.start_polling(&sync, effects) {
            tracked.outcome = Some(Err(setback));
            effects.tasks.push(Task::StopPolling(key.clone()));
        }
        layers.syncs.insert(key.name.clone(), sync);
        self.all.insert(key.clone(), tracked);
        true
    }

    /// Takes the outcome of a fetch, and gives its records if they are to be used.
    pub(super) fn take_fetch(
        &mut self,
        Fetched { key, at, scheduled, secret_version, harvest, .. }: Fetched,
        objects: &mut Objects,
        counter: &mut Counter,
        inputs: &Inputs<'_>,
        effects: &mut Effects,
    ) -> Option<Arc<Records>> {
        let Inputs { claims, view, .. } = *inputs;
        let Tracked { object, fetched: status, outcome, is_spreading, share, hold, .. } = self.all.get_mut(&key)?;
        let sync = &objects.layers.get(&key.namespace)?.syncs.get(&key.name)?.clone();
        let guarded = harvest.map_err(|why| Reason::SourceFailed.failed(why)).and_then(|mut harvest| {
            status.records_seen = harvest.seen as i32;
            status.clear_text = harvest.clear_text;
            status.missing_fields.clone_from(&harvest.missing_fields);
            let usable: u32 = harvest.records.values().map(|record| record.count).sum();
            status.records_unusable = harvest.seen as i32 - usable as i32;
            let allows_empty = object.spec.sync.allow_empty_results;
            let mapping = &object.spec.sync.mapping;
            let before = Before { key: &key, sync, status, mapping, allows_empty, objects, claims, view };
            before.guard(&mut harvest)?;
            let of_keys = before.losses(&harvest, &hold.recent);
            let records = Arc::new(mem::take(&mut harvest.records));
            if !sync.has_answer(&records) {
                let of_pipelines = counter.count(Change::Answer(self.kind, &key, &records), objects, inputs);
                // The fetch has waited until it could be counted.
                let of_pipelines = of_pipelines.unwrap_or_default();
                let is_approved =
                    hold.handle_answer(of_keys, &of_pipelines, (self.kind.kind(), &object.meta, status), view)?;
                counter.accept(of_pipelines, is_approved, view);
            }
            hold.held = None;
            Ok((harvest, records))
        });
        if scheduled || guarded.is_err() {
            status.last_sync_time = Some(stored_time(at));
        }
        status.secret_version = secret_version;
        *outcome = Some(guarded.as_ref().map(drop).map_err(Setback::clone));

        let (harvest, records) = guarded.ok()?;
        *is_spreading = true;
        *share = harvest.share;
        effects.reports.count(Count::Replaced(self.kind.kind(), status.last_success_time.as_ref().map(|time| time.0)));
        status.last_success_time = status.last_sync_time.clone();
        status.skipped_values = harvest.skipped.len() as i32;
        status.first_skipped =
            harvest.skipped.first().map(|(id, key, why)| format!("{key} of {id}: {why}")).unwrap_or_default();
        Some(records)
    }

    /// Works out and writes the status of each sync of a namespace.
    pub(super) fn take_survey(
        &mut self,
        namespace: &Arc<str>,
        layers: &Layers,
        survey: &mut Survey,
        edits: &SupplierEdits,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        for (name, sync) in
            layers.syncs.iter().filter(|(_, sync)| layers.stage(self.kind, &sync.owner) == Stage::Active)
        {
            let key = Key { namespace: Arc::clone(namespace), name: Arc::clone(name) };
            if let Some(tracked) = self.all.get_mut(&key) {
                let reach = survey.take(self.kind, &sync.owner);
                match edits.wait(self.kind, &key) {
                    None => tracked.report(sync, reach, &mut self.reporter, effects, now),
                    Some(None) => {}
                    Some(Some(setback)) => {
                        let in_force = layers.version(self.kind, name).cloned();
                        tracked.write_status(sync, (Err(&setback), in_force), &mut self.reporter, effects, now);
                    }
                }
            }
        }
    }
}

impl Tracked {
    fn start_polling(&mut self, sync: &Sync, effects: &mut Effects) -> Result<(), Setback> {
        let SyncObject { meta, spec, status, .. } = &self.object;
        let spec = &spec.sync;
        let schedule: Schedule = spec.schedule.parse().map_err(|why| Reason::InvalidSchedule.stalled(why))?;
        sync.selector.matchers.as_ref().map_err(|why| Reason::InvalidSelector.stalled(why))?;

        let is_at_rest = conditions::is_ready(&status.conditions, meta.generation)
            && *meta.request == status.last_handled_reconcile_at;
        let last_fetch = status.last_sync_time.as_ref().filter(|_| is_at_rest);
        let resume = last_fetch.map(|last| Resume { last: last.0, secret_version: status.secret_version.clone() });
        if resume.is_some() && sync.records.is_some() {
            self.outcome = Some(Ok(()));
        }
        effects.tasks.push(Task::Poll { key: meta.key.clone(), spec: Box::new(spec.clone()), schedule, resume });
        if sync.records.is_none() {
            self.recall(effects);
        }
        Ok(())
    }

    fn recall(&mut self, effects: &mut Effects) {
        if !self.has_recalled {
            self.has_recalled = true;
            effects.tasks.push(Task::Recall(self.object.meta.key.clone()));
        }
    }

    /// Status holds only the records that were in use, so after a restart any other has to come from the source again.
    fn follow_lacking(&mut self, sync: &Sync, reach: &Reach, effects: &mut Effects) {
        let without_record = sync_status::without_record(&reach.lacking);
        if sync.is_whole_answer || without_record.is_empty() {
            self.fetched.without_record = without_record;
        } else if reach.has_lost_a_record || without_record != self.fetched.without_record {
            self.recall(effects);
        }
    }

    fn report(
        &mut self,
        sync: &Sync,
        reach: Result<Reach, Option<Setback>>,
        reporter: &mut Reporter,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        let is_fleet_wide = self.object.meta.key.namespace.is_empty();
        // In a large fleet some newcomer is always on its way, so once Fleet has had the answer, that does not count.
        let counts = |shortfall: &Setback| !is_fleet_wide || self.is_spreading || shortfall.reason != Reason::Applying;
        let setback = match (&self.outcome, &reach) {
            (Some(Err(setback)), _) => Some(setback.clone()),
            (Some(Ok(())), Ok(reach)) => reach.shortfall.clone().filter(counts),
            (Some(Ok(())), Err(Some(setback))) if sync.is_whole_answer => Some(setback.clone()),
            _ => return,
        };
        self.is_spreading = setback.is_some();
        if let (Some(_), Ok(reach), Ok(_)) = (&sync.records, &reach, &sync.selector.matchers) {
            sync_status::list_records(&mut self.fetched, &reach.usage, sync.is_whole_answer);
            let count = self.fetched.owned_count as usize;
            effects.reports.count(Count::SyncReach(self.object.meta.key.clone(), Some(count)));
            self.follow_lacking(sync, reach, effects);
        }

        let blind_spot = reach.as_ref().ok().and_then(Reach::blind_spot);
        let outcome = setback.as_ref().map_or(Ok(blind_spot.as_deref()), Err);
        self.write_status(sync, (outcome, None), reporter, effects, now);
    }

    /// A success may come with the reason for which the selector never matches.
    fn write_status(
        &self,
        sync: &Sync,
        (outcome, in_force): (Result<Option<&str>, &Setback>, Option<InForce>),
        reporter: &mut Reporter,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        let SyncObject { meta, status: stored, .. } = &self.object;
        let is_fleet_wide = meta.key.namespace.is_empty();
        let mut status = ExternalAttributeSyncStatus { in_force, ..self.fetched.clone() };
        status.observed_generation = meta.generation;
        status.last_handled_reconcile_at = meta.request.to_string();
        let is_truncated = match sync.records {
            Some(_) => status.owned_count as usize > status.owned_keys.len(),
            None => Sync::is_truncated(stored),
        };
        let is_truncated = (!is_fleet_wide).then_some(is_truncated);
        status.conditions = sync_status::conditions(&status, &stored.conditions, outcome, is_truncated, now);
        let Some(write) = Write::status_if_changed(stored, &status) else { return };
        let notices = Vec::from_iter(sync_status::notice(&status, stored, outcome.err()));
        let outcome = outcome.map(|_| Reason::Synced);
        reporter.report(meta, Report { write, outcome, notices }, &mut effects.reports);
    }
}
