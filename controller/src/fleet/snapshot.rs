//! Keeps a listing current, for everyone who needs it.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

pub(crate) use super::listing::News;
use super::{Fleet, budget::Lane, list_timer::ListTimer};
pub use super::{
    item::Item,
    listing::{Items, LAG, Listing},
};

/// A listing that keeps itself current, shared by everyone who needs it.
#[derive(Debug)]
pub struct Snapshot<T> {
    listing: watch::Sender<Listing<T>>,
    timer: watch::Sender<ListTimer>,
}

impl<T: Item> Snapshot<T> {
    /// One that is empty until `keep_current` runs.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { listing: watch::Sender::default(), timer: watch::Sender::new(ListTimer::new(Instant::now())) })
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

    /// Changes the listing after a call. Nobody is woken; the caller knows.
    pub fn amend(&self, change: impl FnOnce(&mut Listing<T>)) {
        self.listing.send_if_modified(|listing| {
            change(listing);
            false
        });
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

    pub(crate) async fn keep_current(self: Arc<Self>, fleet: Fleet, resync: Duration) {
        let mut timer = self.timer.subscribe();
        loop {
            let due = timer.borrow_and_update().due();
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(due) => self.list(&fleet, resync).await,
                _ = timer.changed() => {}
            }
        }
    }

    async fn list(&self, fleet: &Fleet, resync: Duration) {
        let turn = fleet.budget.turn(Lane::Edit).await;
        let began = Instant::now();
        let answer = T::list(fleet, turn).await;
        match &answer {
            Ok(_) => self.timer.send_modify(|timer| timer.succeeded(began, Instant::now(), resync)),
            Err(error) => {
                tracing::error!(%error, "cannot list; nothing is removed on that account");
                self.timer.send_modify(|timer| timer.failed(Instant::now(), resync));
            }
        }
        self.listing.send_modify(|listing| listing.take_list(answer, began));
    }
}
