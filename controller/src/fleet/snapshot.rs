//! Keeps a listing current, for everyone who needs it.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

pub(crate) use super::listing::{News, PipelineList};
use super::{
    Fleet, FleetError, RemoteCollector,
    budget::{Lane, Turn},
    lean,
    list_timer::ListTimer,
    listing::{self, Listed, LocalKeys},
};
pub use super::{
    item::Item,
    listing::{Items, LAG, Listing},
};
use crate::interned::Text;

/// A listing that keeps itself current, shared by everyone who needs it.
#[derive(Debug)]
pub struct Snapshot<T> {
    listing: watch::Sender<Listing<T>>,
    /// Moves with the listing, whether by a list or by a call.
    changes: watch::Sender<()>,
    timer: watch::Sender<ListTimer>,
    /// The local attributes that lean lists are to keep.
    wanted: watch::Sender<LocalKeys>,
}

impl<T: Item> Snapshot<T> {
    /// One that is empty until `keep_current` runs.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            listing: watch::Sender::default(),
            changes: watch::Sender::default(),
            timer: watch::Sender::new(ListTimer::new(Instant::now())),
            wanted: watch::Sender::default(),
        })
    }

    /// Lists in a moment, and then every `resync`, in a task that nobody owns.
    pub fn follow(fleet: Fleet, resync: Duration) -> Arc<Self> {
        let snapshot = Self::new();
        tokio::spawn(Arc::clone(&snapshot).keep_current(fleet, resync));
        snapshot
    }

    /// A handle that reads the listing, and wakes after each list.
    pub fn subscribe(&self) -> watch::Receiver<Listing<T>> {
        self.listing.subscribe()
    }

    /// A handle that wakes after each list, and after each call too.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Changes the listing after a call. Those that wait for lists are not woken.
    pub fn amend(&self, change: impl FnOnce(&mut Listing<T>)) {
        self.listing.send_if_modified(|listing| {
            change(listing);
            false
        });
        self.changes.send_replace(());
    }

    /// Asks for a list soon, and gives the moment that it will cover.
    pub fn refresh(&self) -> Instant {
        self.refresh_at(Instant::now())
    }

    /// The same, for a list that will show a write of unknown outcome, even if lists lag.
    pub fn refresh_settled(&self) -> Instant {
        self.refresh_at(Instant::now() + LAG)
    }

    pub(crate) fn refresh_at(&self, moment: Instant) -> Instant {
        self.timer.send_modify(|timer| timer.ask(moment));
        moment
    }

    /// Has later lists keep these local attributes, if they are lean.
    pub(crate) fn keep(&self, keys: impl IntoIterator<Item = Text>) {
        self.wanted.send_modify(|wanted| wanted.extend(keys));
    }

    pub(crate) async fn keep_current(self: Arc<Self>, fleet: Fleet, resync: Duration) {
        loop {
            let turn = self.next_turn(&fleet).await;
            let began = Instant::now();
            self.take(T::list(&fleet, turn).await, None, began, resync);
        }
    }

    /// Waits until a list is due, and may be made.
    async fn next_turn(&self, fleet: &Fleet) -> Turn {
        let mut timer = self.timer.subscribe();
        loop {
            let due = timer.borrow_and_update().due();
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(due) => return fleet.budget.turn(Lane::Edit).await,
                _ = timer.changed() => {}
            }
        }
    }

    fn take<I: Listed<T>>(
        &self,
        mut answer: Result<Vec<I>, FleetError>,
        kept: Option<LocalKeys>,
        began: Instant,
        resync: Duration,
    ) {
        match &mut answer {
            Ok(items) => {
                // Readers wait while the listing is written, so this is done before.
                listing::sort(items);
                self.timer.send_modify(|timer| timer.succeeded(began, Instant::now(), resync));
            }
            Err(error) => {
                tracing::error!(%error, "cannot list; nothing is removed on that account");
                self.timer.send_modify(|timer| timer.failed(Instant::now(), resync));
            }
        }
        self.listing.send_modify(|listing| {
            if answer.is_ok() {
                listing.kept = kept;
            }
            listing.take_list(answer, began);
        });
        self.changes.send_replace(());
    }
}

impl Snapshot<RemoteCollector> {
    /// The same as `keep_current`, with no names and only the local attributes that have been asked for.
    pub(crate) async fn keep_lean(self: Arc<Self>, fleet: Fleet, resync: Duration) {
        loop {
            let turn = self.next_turn(&fleet).await;
            let began = Instant::now();
            let keys = self.wanted.borrow().clone();
            let answer = lean::list(&fleet, turn, keys.clone(), self.subscribe()).await;
            self.take(answer, Some(keys), began, resync);
        }
    }
}
