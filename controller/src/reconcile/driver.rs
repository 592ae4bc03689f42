//! Does the watching, calling and sleeping for a core.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::{sync::watch::Receiver, time::Instant};

use super::{Core, Event, View};
use crate::{
    clock::{Now, until},
    cluster::Writer,
    context::Context,
    controls,
    fleet::{
        budget::{Lane, Place},
        snapshot::{Listing, Snapshot},
    },
};

/// Carries out the tasks of one core.
pub(crate) trait Performer<C: Core> {
    fn start(&mut self, task: C::Task);

    /// Waits until a task has ended; `None` if there is none. Nothing is lost if the wait is dropped.
    fn done(&mut self) -> impl Future<Output = Option<C::Done>> + Send;
}

/// What a view is made of.
struct Sight<T> {
    context: Context,
    listing: Receiver<Listing<T>>,
    controls: Receiver<controls::State>,
}

impl<T> Sight<T> {
    fn look<R>(&self, decide: impl FnOnce(&View<'_, T>) -> R) -> R {
        let listing = self.listing.borrow();
        let controls = self.controls.borrow();
        let options = &self.context.options;
        decide(&View { now: Now::read(), options, resync: self.context.resync, listing: &listing, controls: &controls })
    }
}

/// Runs a core for as long as it is polled.
pub(crate) async fn drive<C: Core>(
    mut core: C,
    mut performer: impl Performer<C>,
    context: Context,
    snapshot: Arc<Snapshot<C::Item>>,
) {
    let watch = |kind| context.cluster.watch(kind).map(move |changes| (kind, changes));
    let mut watches = stream::select_all(core.watched().into_iter().map(watch));
    let mut writer = Writer::new(&context.cluster, Some(context.work()));
    let mut sight =
        Sight { listing: snapshot.subscribe(), controls: context.controls.subscribe(), context: context.clone() };
    let mut edit = Place::default();
    let mut bulk = Place::default();
    let mut turn = None;
    loop {
        let began = Instant::now();
        let deletions = sight.look(|view| core.deletions(view));
        context.controls.count(C::KIND, deletions);
        let effects = sight.look(|view| core.advance(turn.take(), view));
        if !effects.tasks.is_empty() || !effects.reports.writes.is_empty() {
            context.work().took(C::KIND, began.elapsed());
        }

        writer.send(effects.reports);
        for task in effects.tasks {
            performer.start(task);
        }
        if !effects.local_keys.is_empty() {
            snapshot.keep(effects.local_keys);
        }
        for moment in effects.lists {
            snapshot.refresh_at(moment);
        }
        for (place, lane) in [(&mut edit, Lane::Edit), (&mut bulk, Lane::Bulk)] {
            place.want(&context.fleet.budget, effects.lanes.contains(&lane).then_some(lane));
        }

        // A core that works through a large fleet a slice at a time must let others run in between.
        if effects.wake_at.is_some_and(|moment| moment <= Instant::now()) {
            tokio::task::yield_now().await;
        }
        let mut events = Vec::new();
        tokio::select! {
            Some((kind, changes)) = watches.next() => {
                events.extend(changes.into_iter().map(|change| Event::Changed(kind, change)));
            }
            Some((kind, key)) = writer.written() => events.push(Event::Written(kind, key)),
            Some(done) = performer.done() => {
                snapshot.amend(|listing| C::learn(&done, listing, Instant::now()));
                events.push(Event::Done(done));
            }
            granted = edit.granted() => turn = Some((Lane::Edit, granted)),
            granted = bulk.granted() => turn = Some((Lane::Bulk, granted)),
            _ = sight.listing.changed() => {}
            _ = sight.controls.changed() => {}
            () = until(effects.wake_at) => {}
        }
        for event in events {
            sight.look(|view| core.take(event, view));
        }
    }
}
