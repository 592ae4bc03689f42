//! What Fleet holds, from one list per resync and from our own writes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use super::{
    Fleet, FleetError, RemoteCollector, RemotePipeline,
    budget::{Lane, Turn},
};
use crate::{interned::Text, setback::backoff};

/// How far a list may lag behind a write that Fleet has acknowledged.
pub const LAG: Duration = Duration::from_secs(2);
/// The least time between lists, however often one is asked for.
const MIN_GAP: Duration = Duration::from_millis(500);

/// Something that Fleet lists.
pub trait Item: Sized + Send + Sync + 'static {
    /// Its ID.
    fn id(&self) -> &Text;
    /// Lists all of them.
    fn list(fleet: &Fleet, turn: Turn) -> impl Future<Output = Result<Vec<Self>, FleetError>> + Send;
    /// What is true, given what we wrote and what a list that may not have seen that shows.
    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>>;
}

impl Item for RemotePipeline {
    fn id(&self) -> &Text {
        &self.id
    }

    async fn list(fleet: &Fleet, turn: Turn) -> Result<Vec<Self>, FleetError> {
        fleet.list_pipelines(turn).await
    }

    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>> {
        listed
            .filter(|listed| written.updated_at.is_some() && listed.updated_at > written.updated_at)
            .or(Some(Arc::clone(written)))
    }
}

impl Item for RemoteCollector {
    fn id(&self) -> &Text {
        &self.id
    }

    async fn list(fleet: &Fleet, turn: Turn) -> Result<Vec<Self>, FleetError> {
        fleet.list_collectors(turn).await
    }

    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let Self { name, remote_attributes, enabled, .. } = Self::clone(written);
        listed.map(|listed| Arc::new(Self { name, remote_attributes, enabled, ..Self::clone(&listed) }))
    }
}

/// The items of one service, by ID.
pub type Items<T> = BTreeMap<Text, Arc<T>>;

/// What is known of one service.
#[derive(Debug)]
pub struct Listing<T> {
    /// The items. They mean nothing until `listed_at` is set.
    pub items: Items<T>,
    /// When the last good list began.
    pub listed_at: Option<Instant>,
    /// Why the latest list failed, if it did.
    pub error: Option<FleetError>,
    /// When we last learnt of an item other than from a list.
    learnt: HashMap<Text, Instant>,
}

impl<T: Item> Default for Listing<T> {
    fn default() -> Self {
        Self { items: Items::new(), listed_at: None, error: None, learnt: HashMap::new() }
    }
}

impl<T: Item> Listing<T> {
    /// Whether a list that began at `moment` or later has come in.
    pub fn covers(&self, moment: Instant) -> bool {
        self.listed_at.is_some_and(|listed| listed >= moment)
    }

    /// How old our knowledge of an item is.
    pub fn age_of(&self, id: &str) -> Duration {
        self.learnt.get(id).copied().max(self.listed_at).map_or(Duration::MAX, |known| known.elapsed())
    }

    /// Notes what a write or a single read showed; `None` if the item is gone.
    pub fn learn(&mut self, id: &Text, item: Option<T>) {
        self.learnt.insert(id.clone(), Instant::now());
        match item {
            Some(item) => self.items.insert(id.clone(), Arc::new(item)),
            None => self.items.remove(id),
        };
    }

    fn replace(&mut self, mut listed: Items<T>, began: Instant) {
        self.learnt.retain(|_, learnt| *learnt + LAG > began);
        self.learnt.shrink_to_fit();
        for id in self.learnt.keys() {
            let seen = listed.remove(id);
            listed
                .extend(self.items.get(id).and_then(|written| T::settle(written, seen)).map(|item| (id.clone(), item)));
        }
        (self.items, self.listed_at, self.error) = (listed, Some(began), None);
    }
}

/// A listing that keeps itself current, shared by everyone who needs it.
#[derive(Debug)]
pub struct Snapshot<T> {
    listing: watch::Sender<Listing<T>>,
    /// The latest moment that someone wants a list to cover.
    wanted: watch::Sender<Instant>,
}

impl<T: Item> Snapshot<T> {
    /// Lists in a moment, and then every `resync`.
    pub fn follow(fleet: Fleet, resync: Duration) -> Arc<Self> {
        let snapshot = Arc::new(Self { listing: watch::Sender::default(), wanted: watch::Sender::new(Instant::now()) });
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
        self.refresh_after(Duration::ZERO)
    }

    /// The same, for a list that will show a write of unknown outcome, even if lists lag.
    pub fn refresh_settled(&self) -> Instant {
        self.refresh_after(LAG)
    }

    fn refresh_after(&self, delay: Duration) -> Instant {
        let moment = Instant::now() + delay;
        self.wanted.send_modify(|wanted| *wanted = moment.max(*wanted));
        moment
    }

    async fn keep_current(self: Arc<Self>, fleet: Fleet, resync: Duration) {
        let (mut failures, mut wanted) = (0, self.wanted.subscribe());
        // The last leader may have written just now. A list without that write would have us forget that it is ours.
        tokio::time::sleep(LAG).await;
        loop {
            let turn = fleet.budget.turn(Lane::Edit).await;
            let began = Instant::now();
            match T::list(&fleet, turn).await {
                Ok(items) => {
                    failures = 0;
                    let items = items.into_iter().map(|item| (item.id().clone(), Arc::new(item))).collect();
                    self.listing.send_modify(|listing| listing.replace(items, began));
                    tokio::time::sleep(MIN_GAP.min(resync)).await;
                    let asked = async {
                        let moment = wanted.wait_for(|wanted| *wanted > began).await.map_or(began, |wanted| *wanted);
                        tokio::time::sleep_until(moment).await;
                    };
                    drop(tokio::time::timeout_at(began + resync, asked).await);
                }
                Err(error) => {
                    failures += 1;
                    tracing::error!(%error, "cannot list; nothing is removed on that account");
                    self.listing.send_modify(|listing| listing.error = Some(error));
                    tokio::time::sleep(backoff(failures, resync.min(Duration::from_secs(30)))).await;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_began_before_a_write_does_not_undo_it() {
        let pipeline = |id: &str| RemotePipeline { id: id.into(), ..Default::default() };
        let stale = || Items::from([("deleted".into(), Arc::new(pipeline("deleted")))]);
        let ids = |listing: &Listing<_>| listing.items.keys().map(ToString::to_string).collect::<Vec<_>>();
        let (mut listing, began) = (Listing::default(), Instant::now());
        listing.learn(&"created".into(), Some(pipeline("created")));
        listing.learn(&"deleted".into(), None);

        listing.replace(stale(), began);
        assert_eq!(ids(&listing), ["created"]);

        listing.replace(stale(), Instant::now() + LAG);
        assert_eq!(ids(&listing), ["deleted"], "a later list is believed");
    }
}
