//! Takes a census once each resync.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch::Receiver},
    time::{Instant, MissedTickBehavior},
};

use super::{Census, interfaces::Interfaces};
use crate::fleet::{
    Filter, Fleet, FleetError, Page, RemoteCollector, RemotePipeline, Scan,
    budget::Lane,
    snapshot::{Listing, Snapshot},
};
use crate::interned::Text;

const MOST_PAGES: usize = 10;
/// One failed call is no reason to rewrite the status of every Pipeline.
const FAILURES_BORNE: u32 = 2;
/// A stack without version 2 is asked again after this many resyncs.
const RESYNCS_WITHOUT_V2: u32 = 10;

/// What a census is made from.
pub(crate) struct Counting {
    pub(crate) fleet: Fleet,
    pub(crate) resync: Duration,
    pub(crate) pipelines: Receiver<Listing<RemotePipeline>>,
    /// The listing that the attributes keep, if they do. It saves a call.
    pub(crate) collectors: Option<Arc<Snapshot<RemoteCollector>>>,
}

impl Counting {
    /// Sends each census, or why there has been none for a while.
    pub(crate) async fn run(mut self, results: mpsc::Sender<Result<Census, String>>) {
        drop(self.pipelines.wait_for(|listing| listing.listed_at.is_some()).await);
        if let Some(collectors) = &self.collectors {
            drop(
                collectors.subscribe().wait_for(|listing| listing.listed_at.is_some() || listing.error.is_some()).await,
            );
        }
        let mut resyncs = tokio::time::interval(self.resync);
        resyncs.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut failures = 0;
        let mut without_v2 = None;
        let mut interfaces = Interfaces::default();
        loop {
            resyncs.tick().await;
            let result = match self.take_census(&mut interfaces, &mut without_v2).await {
                Ok(census) => {
                    failures = 0;
                    Ok(census)
                }
                Err(_) if failures < FAILURES_BORNE => {
                    failures += 1;
                    continue;
                }
                Err(error) => Err(error.why_health_is_unknown()),
            };
            if results.send(result).await.is_err() {
                return;
            }
        }
    }

    async fn take_census(
        &self,
        interfaces: &mut Interfaces,
        without_v2: &mut Option<(Instant, String)>,
    ) -> Result<Census, FleetError> {
        let pipelines: Vec<_> = self.pipelines.borrow().items.values().cloned().collect();
        let census = Census::remembering(pipelines.iter().map(Arc::as_ref), interfaces);
        if pipelines.is_empty() {
            return Ok(census);
        }
        drop(pipelines);
        let mut census = self.count_reach(census).await?;

        without_v2.take_if(|(since, _)| since.elapsed() > self.resync * RESYNCS_WITHOUT_V2);
        if without_v2.is_none() {
            let read = async |token: String| {
                let turn = self.fleet.budget.turn(Lane::Bulk).await;
                self.fleet.list_health(turn, &Filter::Unhealthy, &token).await
            };
            match count_failures(&mut census, read).await {
                Err(error) if error.lacks_v2() => *without_v2 = Some((Instant::now(), error.why_health_is_unknown())),
                other => other?,
            }
        }
        if let Some((_, why)) = without_v2 {
            census.blind_spot = Some(why.clone());
        }
        Ok(census)
    }

    async fn count_reach(&self, mut census: Census) -> Result<Census, FleetError> {
        let listing = self.collectors.as_ref().map(|snapshot| {
            snapshot.keep(census.keys().map(Text::from));
            snapshot.subscribe()
        });
        let Some(listing) = listing.filter(|listing| census.keys().all(|key| listing.borrow().shows(key))) else {
            return self.fleet.scan_collectors(self.fleet.budget.turn(Lane::Bulk).await, census).await;
        };
        let collectors: Vec<_> = {
            let listing = listing.borrow();
            listing.error.clone().map_or(Ok(()), Err)?;
            listing.items.values().cloned().collect()
        };
        let count = move || {
            for collector in collectors {
                census.see(&collector);
            }
            census
        };
        tokio::task::spawn_blocking(count).await.map_err(|error| FleetError::not_sent(error.to_string()))
    }
}

/// Shows the census the unhealthy collectors, of which `read` gives the page with a token.
pub(crate) async fn count_failures<F>(census: &mut Census, read: impl Fn(String) -> F) -> Result<(), FleetError>
where
    F: Future<Output = Result<Page, FleetError>>,
{
    let mut token = String::new();
    for _ in 0..MOST_PAGES {
        let page = read(token).await?;
        for health in &page.collectors {
            census.see_health(health);
        }
        let Some(next) = page.next else { return Ok(()) };
        token = next;
    }
    census.blind_spot =
        Some(format!("the stack has more unhealthy collectors than the {MOST_PAGES} pages that are read"));
    Ok(())
}
