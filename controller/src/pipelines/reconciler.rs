//! The loop: take in news, plan, write status, and make one call whenever the budget gives a turn.

use std::{collections::HashMap, sync::Arc};

use fleet_shared::{
    resources::{Kind, keys::PIPELINE_FINALIZER},
    watch::Key,
};
use futures::StreamExt;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{task::JoinSet, time::Instant};

use super::{
    calls::Done,
    plan::{self, Objects, Step},
    progress::Progress,
    review::Review,
};
use crate::{
    cluster::{Events, Outbox},
    context::Context,
    fleet::{
        RemotePipeline,
        budget::{Lane, Place},
        snapshot::Snapshot,
    },
    setback::until,
};

pub(super) const KIND: Kind = Kind::Pipeline;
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

/// The state of the loop. Its methods are in the files beside this one, by job.
pub(super) struct Reconciler {
    pub(super) context: Context,
    pub(super) snapshot: Arc<Snapshot<RemotePipeline>>,
    pub(super) objects: Objects,
    pub(super) progress: HashMap<Key, Progress>,
    /// Nothing is planned from a cache that is still filling.
    pub(super) warm: bool,
    pub(super) calls: JoinSet<Done>,
    pub(super) outbox: Outbox,
    pub(super) events: Events,
    pub(super) strays: Gauge,
}

/// The writes that may be made now, and when to plan again if nothing else happens.
#[derive(Default)]
pub(super) struct Agenda {
    pub(super) steps: Vec<(Key, Step, bool)>,
    again: Option<Instant>,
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
}
