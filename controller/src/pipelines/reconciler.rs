//! The loop: take in news, plan, write status, and make one call whenever the budget gives a turn.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fleet_shared::{
    resources::{Kind, LastWrite, keys::PIPELINE_FINALIZER},
    watch::{Change, Key},
};
use futures::StreamExt;
use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{task::JoinSet, time::Instant};

use super::{
    object::{Mode, PipelineObject},
    plan::{self, Objects, Step},
    progress::Progress,
    review::{Due, Review},
    status,
    steps::Call,
};
use crate::{
    cluster::{Events, Outbox, Write},
    context::Context,
    fleet::{
        Fault, FleetError, RemotePipeline,
        budget::{Lane, Place, Turn},
        snapshot::Snapshot,
    },
    interned::Text,
    setback::{Next, until},
};

const KIND: Kind = Kind::Pipeline;
/// A pipeline is read again before it is replaced or deleted, unless it was seen this recently.
const FRESH: Duration = Duration::from_secs(10);
/// Calls that hang must leave room for others. The edit lane has as many again.
const MAX_CALLS: usize = 8;

/// Reconciles Pipelines for as long as it is polled.
pub async fn run(context: Context, snapshot: Arc<Snapshot<RemotePipeline>>) {
    let (mut changes, mut listing, mut controls) =
        (context.cluster.watch(KIND), snapshot.subscribe(), context.controls.subscribe());
    let mut reconciler = Reconciler::new(context, snapshot);
    let (mut edit, mut bulk, mut granted) = (Place::default(), Place::default(), None);
    loop {
        let mut agenda = reconciler.review();
        if let Some((lane, turn)) = granted.take() {
            reconciler.start(&mut agenda, lane, turn);
        }
        let calls = reconciler.calls.len();
        let budget = &reconciler.context.fleet.budget;
        let edits = agenda.steps.iter().filter(|(key, ..)| reconciler.progress[key].edited.is_some()).count();
        edit.want(budget, (edits > 0 && calls < 2 * MAX_CALLS).then_some(Lane::Edit));
        bulk.want(budget, (agenda.steps.len() > edits.min(1) && calls < MAX_CALLS).then_some(Lane::Bulk));
        tokio::select! {
            Some(batch) = changes.next() => batch.into_iter().for_each(|change| reconciler.take(change)),
            Some(Ok(done)) = reconciler.calls.join_next() => reconciler.finish(done),
            turn = edit.granted() => granted = Some((Lane::Edit, turn)),
            turn = bulk.granted() => granted = Some((Lane::Bulk, turn)),
            _ = reconciler.outbox.next() => {}
            _ = listing.changed() => reconciler.count_strays(),
            _ = controls.changed() => {}
            () = until(agenda.again) => {}
        }
    }
}

struct Reconciler {
    context: Context,
    snapshot: Arc<Snapshot<RemotePipeline>>,
    objects: Objects,
    progress: HashMap<Key, Progress>,
    /// Nothing is planned from a cache that is still filling.
    warm: bool,
    calls: JoinSet<Done>,
    outbox: Outbox,
    events: Events,
    strays: Gauge,
}

/// The writes that may be made now, and when to plan again if nothing else happens.
#[derive(Default)]
struct Agenda {
    steps: Vec<(Key, Step, bool)>,
    again: Option<Instant>,
}

struct Done {
    /// The object as it was when the call began.
    object: PipelineObject,
    call: Call,
    drift: bool,
    answer: Result<(Text, Option<RemotePipeline>), FleetError>,
}

impl Reconciler {
    fn new(context: Context, snapshot: Arc<Snapshot<RemotePipeline>>) -> Self {
        Self {
            outbox: Outbox::new(&context.cluster, KIND, 8),
            events: Events::new(&context.cluster, KIND),
            strays: context.metrics.add(
                "fleet_pipelines_without_object",
                "Pipelines with this cluster's stamp and no object",
                Gauge::default(),
            ),
            objects: Objects::new(),
            progress: HashMap::new(),
            warm: false,
            calls: JoinSet::new(),
            context,
            snapshot,
        }
    }

    fn take(&mut self, change: Change) {
        match change {
            Change::Warm => self.warm = true,
            Change::Removed(key) => {
                self.outbox.echoed(&key);
                self.objects.remove(&key);
                self.progress.remove(&key);
            }
            Change::Applied(key, stored) => {
                PipelineObject::read(key, &stored).into_iter().for_each(|object| self.apply(object))
            }
        }
    }

    fn apply(&mut self, mut object: PipelineObject) {
        let key = object.meta.key.clone();
        self.outbox.echoed(&key);
        let before = self.objects.remove(&key).filter(|before| before.meta.uid == object.meta.uid);
        let progress = self.progress.entry(key.clone()).or_default();
        let steering = |object: &PipelineObject| {
            (object.meta.generation, object.mode, object.adopts, object.named_id.clone(), object.meta.request.clone())
        };
        match &before {
            None if !self.warm => *progress = Progress::restored(&object),
            Some(before) if steering(before) == steering(&object) => {}
            _ => {
                self.context.tally.changed(KIND);
                progress.edit();
                let asks = *object.meta.request != object.status.last_handled_reconcile_at;
                // What a new object mirrors or adopts may be younger than the last list.
                let names_unlisted = object
                    .named_id
                    .as_ref()
                    .is_some_and(|id| !self.snapshot.subscribe().borrow().items.contains_key(id.as_str()));
                if asks || (names_unlisted && object.last_write.is_none()) {
                    progress.needs_list = progress.needs_list.max(Some(self.snapshot.refresh()));
                }
            }
        }
        if let Some(before) = before.filter(|_| object.mode != Mode::ReadOnly) {
            object.last_write = before.last_write.or(object.last_write);
        }
        self.objects.insert(key, object);
    }

    fn review(&mut self) -> Agenda {
        let mut agenda = Agenda::default();
        if !self.warm {
            return agenda;
        }
        let (listing, controls, options) =
            (self.snapshot.subscribe(), self.context.controls.subscribe(), &self.context.options);
        let doomed = {
            let controls = controls.borrow();
            let deletes = self.objects.values().filter(|object| {
                object.meta.has(PIPELINE_FINALIZER) && plan::reason_to_keep(object, options).is_none()
            });
            deletes.filter_map(|object| controls.doomed_since(&object.meta)).collect()
        };
        self.context.controls.report(KIND, doomed);

        let mut dues: Vec<_> = {
            let (listing, controls) = (listing.borrow(), controls.borrow());
            agenda.again = controls.settling_until();
            let verdicts = plan::plan(&self.objects, listing.listed_at.map(|_| &listing.items), options);
            let review = Review { listing: &listing, controls: &controls, resync: self.context.resync };
            self.objects
                .iter()
                .zip(verdicts)
                .map(|((key, object), verdict)| (key.clone(), review.weigh(object, &self.progress[key], verdict)))
                .collect()
        };
        // The outbox has few places, and the latest edit gets one first.
        dues.sort_by_cached_key(|(key, _)| std::cmp::Reverse(self.progress[key].edited));
        for (key, mut due) in dues {
            agenda.again = agenda.again.into_iter().chain(due.again).min();
            agenda.steps.extend(due.step.take().map(|(step, drift)| (key.clone(), step, drift)));
            self.report(&key, due);
        }
        self.context.tally.backlog(KIND, agenda.steps.len());
        let conflicts = self.objects.values().filter(|object| object.stored_reason() == "Conflict");
        self.context.tally.conflicts(KIND, conflicts.count());
        agenda
    }

    /// Writes the finalizer or the status, and the event that goes with it.
    fn report(&mut self, key: &Key, due: Due) {
        let (Some(object), Some(progress)) = (self.objects.get_mut(key), self.progress.get_mut(key)) else { return };
        if let Some(Ok(pipeline)) = &due.outcome {
            progress.succeed();
            if object.mode == Mode::Managed && object.last_write.as_ref().is_none_or(|last| last.sent != object.digest)
            {
                object.last_write =
                    Some(LastWrite { sent: object.digest.clone(), stored: pipeline.contents_digest().into() });
            }
        }
        let meta = &object.meta;
        if !self.outbox.has_room() || !self.outbox.is_fresh(meta) || object.mode == Mode::Unreadable {
            return;
        }
        if let Some(stays) = due.release {
            self.outbox.send(meta, Write::Release(PIPELINE_FINALIZER));
            self.context.tally.outcome(KIND, Ok("Deleted"));
            match stays {
                Some(why) => {
                    self.events.normal(meta, "Orphaned", &format!("the pipeline remains in Fleet, because {why}"))
                }
                None => self.events.normal(meta, "Deleted", "Fleet has no pipeline of this object any more"),
            }
        } else if meta.deleted.is_none() && !meta.has(PIPELINE_FINALIZER) {
            self.outbox.send(meta, Write::Hold(PIPELINE_FINALIZER));
        } else if let Some(outcome) = &due.outcome
            && let Some(write) = Write::status_if_changed(
                &object.status,
                &status::next(object, outcome.as_deref(), &meta.request, Timestamp::now()),
            )
        {
            self.outbox.send(meta, write);
            let reason = if object.mode == Mode::ReadOnly { "ReadOnly" } else { "Synced" };
            self.context.tally.outcome(KIND, outcome.as_ref().map(|_| reason));
            match outcome {
                Ok(pipeline) => {
                    self.context.tally.replaced(KIND, object.status.updated_at.as_ref().map(|time| time.0));
                    self.events.normal(
                        meta,
                        reason,
                        &format!("Fleet has the pipeline {} with the ID {}", pipeline.name, pipeline.id),
                    );
                }
                Err(setback) if setback.next == Next::Edit => {
                    self.events.warning(meta, "ValidationFailed", &setback.message)
                }
                Err(setback) => self.events.warning(meta, setback.reason, &setback.message),
            }
        }
    }

    /// Uses a turn: the edit lane for the latest edit, the bulk lane for what has waited longest.
    fn start(&mut self, agenda: &mut Agenda, lane: Lane, turn: Turn) {
        let waiting = agenda.steps.iter().map(|(key, ..)| &self.progress[key]).enumerate();
        let chosen = match lane {
            Lane::Edit => waiting.max_by_key(|(_, progress)| progress.edited),
            Lane::Bulk => {
                waiting.min_by_key(|(_, progress)| (progress.failure.as_ref().and(progress.attempted), progress.edited))
            }
        };
        let Some((key, step, drift)) = chosen.map(|(index, _)| index).map(|index| agenda.steps.swap_remove(index))
        else {
            return;
        };
        let (object, options) = (self.objects[&key].clone(), &self.context.options);
        let stale = step
            .basis()
            .filter(|basis| self.snapshot.subscribe().borrow().age_of(&basis.id) > FRESH)
            .map(|basis| basis.id.clone());
        let call = match (stale, step) {
            (Some(id), _) => {
                // For a backlog, one list is cheaper than a read for each.
                if agenda.steps.len() > 10 {
                    self.snapshot.refresh();
                }
                Call::Get(id)
            }
            (_, Step::Create(basis)) => Call::Create(plan::outgoing(&object, basis.as_deref(), options)),
            (_, Step::Update(basis, _)) => {
                Call::Update(RemotePipeline { id: basis.id.clone(), ..plan::outgoing(&object, Some(&basis), options) })
            }
            (_, Step::Delete(pipeline)) => Call::Delete(pipeline),
        };
        self.progress
            .entry(key)
            .and_modify(|progress| (progress.calling, progress.attempted) = (true, Some(Instant::now())));
        let (fleet, tally) = (self.context.fleet.clone(), self.context.tally.clone());
        self.calls.spawn(async move {
            let (began, answer) = (Instant::now(), call.make(&fleet, turn).await);
            tally.took(KIND, began.elapsed());
            Done { object, call, drift, answer }
        });
    }

    fn finish(&mut self, Done { object: sent, call, drift, answer }: Done) {
        let (key, mut forgotten) = (&sent.meta.key, Progress::default());
        let progress = self.progress.get_mut(key).unwrap_or(&mut forgotten);
        let current = self.objects.get_mut(key).filter(|object| object.meta.uid == sent.meta.uid);
        progress.calling = false;
        let (id, stored) = match answer {
            Ok(answer) => answer,
            Err(error) => {
                match (error.fault, &call) {
                    (_, Call::Get(_)) => {}
                    (Fault::Unknown, _) => progress.needs_list = Some(self.snapshot.refresh_settled()),
                    (Fault::AlreadyExists, _) => progress.needs_list = Some(self.snapshot.refresh()),
                    (Fault::RateLimited, _) => self.events.warning(&sent.meta, "RateLimited", &error.message),
                    _ => {}
                }
                // The refusal of an earlier spec says nothing about the present one.
                if current.is_some_and(|object| object.meta.generation == sent.meta.generation) {
                    let deleting = sent.meta.deleted.is_some() || matches!(call, Call::Delete(_));
                    self.context
                        .tally
                        .outcome(KIND, Err(progress.fail(&error, deleting, self.context.longest_backoff())));
                }
                return;
            }
        };
        if let (Call::Create(_) | Call::Update(_), Some(stored), Some(object)) = (&call, &stored, current) {
            object.last_write = Some(LastWrite { sent: sent.digest.clone(), stored: stored.contents_digest().into() });
            progress.succeed();
            self.context.tally.repaired(KIND, drift.into());
            if drift {
                progress.repairs.record(self.context.resync);
            }
            tracing::info!(%key, %id, drift, "wrote a pipeline");
            match (&call, drift) {
                (Call::Create(_), true) => self.events.warning(
                    &sent.meta,
                    "Recreated",
                    &format!("the pipeline was gone from Fleet; it is back with the ID {id}"),
                ),
                (Call::Create(_), false) => {
                    self.events.normal(&sent.meta, "Created", &format!("created the pipeline with the ID {id}"))
                }
                (_, true) => self.events.warning(&sent.meta, "DriftRepaired", "undid a change that was made in Fleet"),
                (_, false) => {
                    self.events.normal(&sent.meta, "Updated", &format!("updated the pipeline with the ID {id}"))
                }
            }
        } else if matches!(call, Call::Delete(_)) {
            progress.succeed();
            tracing::info!(%key, %id, "deleted a pipeline");
        }
        self.snapshot.amend(|listing| listing.learn(&id, stored));
    }

    fn count_strays(&self) {
        let listing = self.snapshot.subscribe();
        let listing = listing.borrow();
        let strays =
            if self.warm { plan::strays(&self.objects, &listing.items, &self.context.options) } else { Vec::new() };
        if self.strays.set(strays.len() as i64) != strays.len() as i64 && !strays.is_empty() {
            let names: Vec<_> = strays.iter().take(20).map(|pipeline| &pipeline.name).collect();
            tracing::warn!(
                count = strays.len(),
                ?names,
                "pipelines have this cluster's stamp but no object; they are left alone"
            );
        }
    }
}
