//! The loop: take in news, look again at the collectors that it touches, and send a batch whenever
//! the budget gives a turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use fleet_shared::{
    resources::{Kind, OwnerKind},
    startup::flags::ControllerSwitches,
    watch::Key,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::{sync::watch, task::JoinSet, time::Instant};

use super::{
    assess::View,
    calls::Done,
    collector::Assignment,
    estate::Estate,
    feeds::Feeds,
    journal::Journal,
    overview::Overview,
    queue::{FULL_BATCH, Queue},
    slot::Slot,
};
use crate::{
    cluster::{Events, Outbox},
    context::Context,
    controls,
    fleet::{
        RemoteCollector,
        budget::{Lane, Place},
        snapshot::{Listing, Snapshot},
    },
    interned::Text,
    setback::{backoff, until},
    sources::Sources,
};

const MAX_CALLS: usize = 4;
/// Deletions that never pause must not hold other changes back for longer than this.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

/// The state of the loop. Its methods are in the files beside this one, by job.
pub(super) struct Engine {
    pub(super) context: Context,
    pub(super) snapshot: Arc<Snapshot<RemoteCollector>>,
    pub(super) listing: watch::Receiver<Listing<RemoteCollector>>,
    pub(super) controls: watch::Receiver<controls::State>,
    pub(super) estate: Estate,
    pub(super) slots: HashMap<Text, Slot>,
    /// How many watches are still filling. Nothing is decided before they are full.
    pub(super) cold: usize,
    /// The IDs to look at again.
    pub(super) dirty: HashSet<Text>,
    has_looked: bool,
    timers: BTreeSet<(Instant, Text)>,
    doomed: BTreeMap<Text, Timestamp>,
    pub(super) queue: Queue,
    pub(super) calls: JoinSet<Done>,
    /// The largest batch that Fleet has taken.
    pub(super) largest_accepted: usize,
    pub(super) journal: Journal,
    /// The objects that wait for a status or a finalizer.
    pub(super) unreported: VecDeque<Key>,
    pub(super) outbox: Outbox,
    pub(super) events: Events,
    pub(super) feeds: Feeds,
    pub(super) overview: Overview,
}

/// Reconciles Collectors, policies and syncs, as far as they are switched on, for as long as it is polled.
pub async fn run(
    context: Context,
    snapshot: Arc<Snapshot<RemoteCollector>>,
    on: ControllerSwitches,
    sources: Sources,
    policy_writers: usize,
) {
    let kinds = [
        (Kind::Collector, on.enable_collector_controller),
        (Kind::RemoteAttributePolicy, on.enable_policy_controller),
        (Kind::ExternalAttributeSync, on.enable_external_sync_controller),
    ];
    let watched = kinds.iter().filter(|(kind, on)| *on || *kind == Kind::Collector);
    let mut changes =
        stream::select_all(watched.map(|&(kind, _)| context.cluster.watch(kind).map(move |batch| (kind, batch))));
    let mut engine = Engine {
        listing: snapshot.subscribe(),
        controls: context.controls.subscribe(),
        estate: Estate {
            switched_off: kinds.iter().filter(|(_, on)| !on).map(|(kind, _)| *kind).collect(),
            ..Estate::default()
        },
        slots: HashMap::new(),
        cold: changes.len(),
        dirty: HashSet::new(),
        has_looked: false,
        timers: BTreeSet::new(),
        doomed: BTreeMap::new(),
        queue: Queue::default(),
        calls: JoinSet::new(),
        largest_accepted: 0,
        journal: Journal::new(&context.cluster, &context.namespace),
        unreported: VecDeque::new(),
        outbox: Outbox::new(&context.cluster, Kind::Collector, 4),
        events: Events::new(&context.cluster, Kind::Collector),
        feeds: Feeds::new(&context, sources),
        overview: Overview::new(&context, policy_writers),
        context,
        snapshot,
    };
    engine.restore().await;

    let (mut place, mut granted, mut settling_since) = (Place::default(), None, None);
    loop {
        let (mut wake, settling) = (None, engine.controls.borrow().settling_until());
        if engine.cold == 0 {
            let settled = settling.is_none() && settling_since.take().is_some();
            if settled {
                engine.dirty.extend(engine.doomed.keys().cloned());
            }
            engine.look_again();
            // A policy that has just gone may be the first of a wave, so its keys stay for a moment.
            let settling = engine.controls.borrow().settling_until();
            let pausing =
                settling.is_some() && settling_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_SETTLING;
            if let Some(turn) = granted.take().filter(|_| !pausing) {
                engine.start(turn);
            }
            let lane = if engine.queue.collectors() <= 10 { Lane::Edit } else { Lane::Bulk };
            place.want(
                &engine.context.fleet.budget,
                (engine.queue.collectors() > 0 && engine.calls.len() < MAX_CALLS && !pausing).then_some(lane),
            );
            engine.report();
            wake = [engine.timers.first().map(|(at, _)| *at), settling, engine.survey()].into_iter().flatten().min();
        }
        tokio::select! {
            Some((kind, batch)) = changes.next() => batch.into_iter().for_each(|change| engine.take(kind, change)),
            Some(Ok(done)) = engine.calls.join_next() => engine.finish(done),
            Some(fetched) = engine.feeds.results.recv() => engine.take_result(fetched),
            turn = place.granted() => granted = Some(turn),
            again = engine.outbox.next() => engine.unreported.extend(again),
            () = engine.overview.written() => {}
            _ = engine.listing.changed() => engine.relisted(),
            _ = engine.controls.changed() => engine.touch_all(),
            () = until(wake) => {}
        }
    }
}

/// Runs `$body` with a [`View`]. It is a macro so that the body can change the engine's other fields.
macro_rules! with_view {
    ($engine:expr, $view:ident => $body:expr) => {{
        let (listing, controls) = ($engine.listing.borrow(), $engine.controls.borrow());
        let (options, resync) = (&$engine.context.options, $engine.context.resync);
        let $view = View { estate: &$engine.estate, listing: &listing, controls: &controls, options, resync };
        $body
    }};
}
pub(super) use with_view;

impl Engine {
    /// A new leader knows every claim before it writes or removes anything.
    async fn restore(&mut self) {
        let mut failures = 0;
        let entries = loop {
            match self.journal.load().await {
                Ok(entries) => break entries,
                Err(error) => tracing::error!("cannot read the journal, so attributes are left alone: {error:#}"),
            }
            failures += 1;
            tokio::time::sleep(backoff(failures, Duration::from_secs(30))).await;
        };
        for (name, claims) in entries {
            for claim in claims {
                for (id, namespace, object) in claim.collectors {
                    // Out of sight is not gone.
                    if !self.context.cluster.covers(&namespace) {
                        self.journal.hold(&name);
                        continue;
                    }
                    self.claim(&id, &name, &claim.keys, claim.orphan);
                    self.slots.entry(id).or_default().owner = Some(Key { namespace, name: object });
                }
            }
        }
    }

    pub(super) fn claim(&mut self, id: &Text, entry: &Text, keys: &BTreeMap<Text, OwnerKind>, orphan: bool) {
        let journaled = self.slots.entry(id.clone()).or_default().journaled.get_or_insert_default();
        journaled.keys.retain(|claimed| !keys.contains_key(&claimed.key));
        // No value equals this one, so a claim that was never written cannot pass for drift.
        let unknown = Text::from("\0");
        journaled.keys.reserve_exact(keys.len());
        journaled.keys.extend(keys.iter().map(|(key, kind)| Assignment {
            key: key.clone(),
            value: unknown.clone(),
            kind: *kind,
            owner: Text::default(),
        }));
        journaled.entries.reserve_exact(1);
        journaled.entries.push(entry.clone());
        journaled.orphan = orphan;
        self.journal.hold(entry);
    }

    pub(super) fn touch_all(&mut self) {
        self.dirty.extend(self.slots.keys().cloned());
    }

    fn relisted(&mut self) {
        if self.queue.collectors() == 0 && self.calls.is_empty() {
            self.queue.limit = self.queue.limit.saturating_mul(2).min(FULL_BATCH);
        }
        self.overview.disturb();
        self.touch_all();
    }

    /// Brings the queue, the journal and the line for status up to date with the dirty IDs.
    fn look_again(&mut self) {
        while self.timers.first().is_some_and(|(at, _)| *at <= Instant::now()) {
            self.dirty.extend(self.timers.pop_first().map(|(_, id)| id));
        }
        let (dirty, began) = (std::mem::take(&mut self.dirty), Instant::now());
        let mut doom_changed = !std::mem::replace(&mut self.has_looked, true);
        for id in &dirty {
            self.elect(id);
            let Some(slot) = self.slots.get_mut(id) else { continue };
            with_view!(self, view => {
                let mut found = view.assess(id, slot);
                self.queue.set(id, found.job.take());
                self.timers.extend(found.again.map(|at| (at, id.clone())));
                doom_changed |= found.doomed != match found.doomed {
                    Some(since) => self.doomed.insert(id.clone(), since),
                    None => self.doomed.remove(id),
                };
                if found.done {
                    slot.forgive();
                }
                if let (true, Some(owner), Some(resolution)) = (found.done, found.owner, &found.resolution) {
                    slot.written = (*owner.owners != *resolution.assignments).then(|| resolution.assignments[..].into());
                }
                let settled = found.done && found.resolution.as_ref().is_none_or(|all| all.skipped.is_empty() && all.drifted.is_empty());
                if !std::mem::replace(&mut slot.settled, settled) || !settled {
                    self.overview.disturb();
                }

                let unreported = found.finalizer_change().is_some() || found.report().is_some_and(|report| !report.is_stored());
                if unreported && !std::mem::replace(&mut slot.reporting, true) {
                    let join = if std::mem::take(&mut slot.urgent) { VecDeque::push_front } else { VecDeque::push_back };
                    slot.owner.iter().for_each(|owner| join(&mut self.unreported, owner.clone()));
                }
                self.unreported.extend(slot.rivals().iter().cloned());
                let leaving = found.owner.is_none_or(|owner| owner.meta.deleted.is_some());
                if found.done && (leaving || (!unreported && found.resolution.is_some())) {
                    slot.journaled.take().iter().flat_map(|journaled| &journaled.entries).for_each(|entry| self.journal.release(entry));
                }
            });
            if slot.owner.is_none() && slot.journaled.is_none() && !slot.calling {
                self.slots.remove(id);
            }
        }
        if doom_changed && !self.estate.switched_off.contains(&Kind::Collector) {
            self.context.controls.report(Kind::Collector, self.doomed.values().copied().collect());
        }
        if !dirty.is_empty() {
            self.context.tally.took(Kind::Collector, began.elapsed());
        }
    }

    /// Gives an ID to the most senior of its objects, unless it has an owner already.
    fn elect(&mut self, id: &Text) {
        let Some(slot) = self.slots.get_mut(id) else { return };
        let object = |key: &Key| self.estate.collectors.get(key).filter(|object| object.id == *id);
        slot.owner.take_if(|owner| object(owner).is_none());
        if let Some(rare) = &mut slot.rare {
            rare.rivals.retain(|rival| object(rival).is_some());
            slot.owner = slot.owner.take().or_else(|| {
                rare.rivals
                    .iter()
                    .filter_map(object)
                    .min_by_key(|rival| rival.seniority())
                    .map(|rival| rival.meta.key.clone())
            });
            rare.rivals.retain(|rival| Some(rival) != slot.owner.as_ref());
        }
        if let Some(journaled) = &mut slot.journaled {
            journaled.abandoned = slot.owner.is_none().then(|| journaled.abandoned.unwrap_or_else(Timestamp::now));
        }
    }
}
