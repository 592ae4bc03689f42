//! Finds collectors that have registered since the last list. It is only a short cut: the next list has them all.

use std::time::Duration;

use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior},
};

use super::task::Done;
use crate::fleet::{Filter, Fleet, FleetError, RemoteCollector, budget::Lane};

const EVERY: Duration = Duration::from_secs(10);
const MOST_PAGES: usize = 2;
/// A stack without version 2 is asked again after this long.
const WITHOUT_V2: Duration = Duration::from_secs(600);

/// Sends the collectors that have changed last, again and again.
pub(super) async fn follow(fleet: Fleet, results: mpsc::Sender<Done>) {
    let mut ticks = tokio::time::interval(EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.tick().await;
    let mut newest = None;
    loop {
        ticks.tick().await;
        let began = Instant::now();
        match latest(&fleet, newest).await {
            Ok(collectors) => {
                newest = collectors.first().and_then(|first| first.updated_at);
                drop(results.send(Done::Latest(began, collectors)).await);
            }
            Err(error) if error.lacks_v2() => tokio::time::sleep(WITHOUT_V2).await,
            Err(_) => {}
        }
    }
}

/// A page that reaches back to `seen`, the newest change of the last time, is the last.
async fn latest(fleet: &Fleet, seen: Option<jiff::Timestamp>) -> Result<Vec<RemoteCollector>, FleetError> {
    let mut collectors = Vec::new();
    let mut token = String::new();
    for _ in 0..MOST_PAGES {
        let page = fleet.list_health(fleet.budget.turn(Lane::Edit).await, &Filter::LastChanged, &token).await?;
        collectors.extend(page.collectors.into_iter().map(|health| health.collector));
        let has_caught_up = seen.is_some() && collectors.last().is_some_and(|last| last.updated_at <= seen);
        let Some(next) = page.next.filter(|_| !has_caught_up) else { break };
        token = next;
    }
    Ok(collectors)
}
