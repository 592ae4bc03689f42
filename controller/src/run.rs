//! Starts the reconcilers, under the Lease if one is asked for.

use anyhow::Result;
use fleet_shared::startup::{self, metrics::Metrics, probes};
use prometheus_client::metrics::gauge::Gauge;

use crate::{cluster::Cluster, flags::Flags, fleet::Fleet, leader::Elector, stack::Stack, traces::Traces};

/// Reconciles until SIGTERM, or until the Lease is lost.
pub async fn run(flags: &Flags) -> Result<()> {
    flags.check()?;
    let _traces = Traces::start()?;
    let shutdown = startup::shutdown_signal()?;
    let metrics = Metrics::default();
    let fleet = Fleet::new(&flags.fleet, &metrics)?;
    let cluster = flags.cluster(&metrics).await?;
    // A standby is ready too, or a rolling update would wait for a Lease that the old pod holds.
    probes::serve(&flags.server, &metrics, &cluster.client, || Ok(()))?;
    let leading = metrics.add("fleet_controller_leader", "1 while this replica reconciles", <Gauge>::default());

    if !flags.leader.leader_elect {
        leading.set(1);
        return shutdown.run_until_cancelled(lead(flags, cluster, fleet, || true, metrics)).await.unwrap_or(Ok(()));
    }
    let mut elector = Elector::new(&cluster.client, &flags.own_namespace(&cluster), &flags.leader)?;
    let term = async {
        elector.acquire().await;
        leading.set(1);
        let fence = elector.fence();
        tokio::select! {
            lost = elector.hold() => lost,
            ended = lead(flags, cluster, fleet, fence, metrics) => ended,
        }
    };
    let ended = shutdown.run_until_cancelled(term).await.unwrap_or(Ok(()));
    elector.release().await;
    ended
}

/// Returns only on failure. Dropping the future stops every reconciler.
async fn lead(
    flags: &Flags,
    cluster: Cluster,
    fleet: Fleet,
    leads: impl Fn() -> bool + Send + Sync + 'static,
    metrics: Metrics,
) -> Result<()> {
    let stack = Stack::start(flags, cluster, fleet, leads, metrics).await?;
    Err(stack.failure().await)
}
