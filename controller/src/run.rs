//! Starts the reconcilers, under the Lease if one is asked for.

use anyhow::{Result, anyhow};
use fleet_shared::{
    resources::Kind,
    startup::{self, metrics::Metrics, probes},
};
use prometheus_client::metrics::gauge::Gauge;
use tokio::task::JoinSet;

use crate::{
    attributes,
    cluster::Cluster,
    context::Context,
    controls::Controls,
    discovery,
    flags::Flags,
    fleet::{Fleet, snapshot::Snapshot},
    leader::Elector,
    mesh, pipelines,
    sources::Sources,
    tally::Tally,
    tenants,
    traces::Traces,
};

/// Reconciles until SIGTERM, or until the Lease is lost.
pub async fn run(flags: &Flags) -> Result<()> {
    flags.check()?;
    let _traces = Traces::start()?;
    let (shutdown, metrics) = (startup::shutdown_signal()?, Metrics::default());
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
    let (on, namespace, resync) = (&flags.controllers, flags.own_namespace(&cluster), flags.resync_interval);
    let options = flags.options(&cluster).await?;
    tracing::info!(cluster_id = options.cluster_id, namespace, "reconciling");
    let braked = [(Kind::Pipeline, on.enable_pipeline_controller), (Kind::Collector, on.enable_collector_controller)];
    let braked = braked.into_iter().filter_map(|(kind, on)| on.then_some(kind)).collect();
    let controls = Controls::follow(&cluster, &namespace, flags.brake, braked, &metrics).await;
    let freeze = controls.clone();
    let fleet = fleet.writing_while(move || leads() && !freeze.is_frozen());
    let context =
        Context { cluster, fleet, controls, options, resync, namespace, tally: Tally::new(&metrics), metrics };

    let mut reconcilers = JoinSet::new();
    // TenantPolicies are cluster-scoped, and a controller that is confined to namespaces may have only Roles.
    if context.cluster.namespaces.is_empty() || on.enable_tenant_policy_enforcement {
        reconcilers.spawn(tenants::run(context.cluster.clone()));
    }
    if on.enable_pipeline_controller || on.enable_pipeline_discovery_controller {
        let snapshot = Snapshot::follow(context.fleet.clone(), resync);
        if on.enable_pipeline_controller {
            reconcilers.spawn(pipelines::run(context.clone(), snapshot.clone()));
        }
        if on.enable_pipeline_discovery_controller {
            let at_once = flags.workers.controller_pipeline_discovery_max_concurrent;
            reconcilers.spawn(discovery::run(context.clone(), snapshot, at_once));
        }
    }
    if on.enable_collector_controller || on.enable_policy_controller || on.enable_external_sync_controller {
        let (snapshot, workers) = (Snapshot::follow(context.fleet.clone(), resync), flags.workers);
        let sources = Sources::new(&context.cluster.client, &flags.sources, workers.controller_sync_max_concurrent);
        reconcilers.spawn(attributes::run(
            context.clone(),
            snapshot.clone(),
            on.clone(),
            sources,
            workers.controller_policy_max_concurrent,
        ));
        if on.enable_collector_discovery_controller {
            reconcilers.spawn(discovery::run(context.clone(), snapshot, workers.controller_discovery_max_concurrent));
        }
    }
    if on.enable_mesh_controller {
        reconcilers.spawn(mesh::run(context.clone()));
    }
    Err(anyhow!("a reconciler stopped: {:?}", reconcilers.join_next().await))
}
