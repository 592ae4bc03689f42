//! Everything that belongs to one Fleet stack: its client and budget, its listings, its claims, and their tasks.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use fleet_shared::{resources::Kind, startup::metrics::Metrics};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::{mpsc, watch};

use crate::{
    attributes::{self, Link},
    cluster::Cluster,
    context::Context,
    controls::{Controls, braked_kinds},
    delivery::Counting,
    discovery,
    flags::Flags,
    fleet::{
        Consent, Fleet, Readers, RemoteCollector, RemotePipeline,
        snapshot::{Item, Snapshot},
    },
    mesh,
    metrics::WorkMetrics,
    pipelines,
    published::{self, Settings},
    sources::Sources,
    supervisor::Supervisor,
    tenants,
};

/// Reads of canaries take at most one call in this many.
const CALLS_FOR_EACH_READ: f64 = 3.0;

/// Dropping it stops every task.
pub(crate) struct Stack {
    context: Context,
    /// It still writes under a freeze with exceptions, where the gate alone tells those from the rest.
    pipelines_fleet: Fleet,
    supervisor: Supervisor,
}

impl Stack {
    /// Starts whatever the flags switch on. Fleet is written only while `leads` says so.
    pub(crate) async fn start(
        flags: &Flags,
        cluster: Cluster,
        fleet: Fleet,
        leads: impl Fn() -> bool + Send + Sync + 'static,
        metrics: Metrics,
    ) -> Result<Self> {
        let mut supervisor = Supervisor::new();
        let namespace = flags.own_namespace(&cluster);
        let options = flags.options(&cluster).await?;
        tracing::info!(cluster_id = options.cluster_id, namespace, "reconciling");

        let mut settings = flags.settings();
        settings.insert("cluster-id".into(), options.cluster_id.clone());
        let maps = Api::namespaced(cluster.client.clone(), &namespace);
        supervisor.spawn("the publisher of the settings", publisher(maps, settings, fleet.clone()).await);

        let braked = braked_kinds(|kind| flags.controllers.is_on(kind));
        let (controls, keeper) = Controls::read(&cluster, &namespace, flags.brake, braked, &metrics).await;
        supervisor.spawn("the keeper of the controls", keeper.run());
        let leads = Arc::new(leads);
        let (still_leads, freeze) = (Arc::clone(&leads), controls.clone());
        let may_write_pipelines = move || still_leads() && (!freeze.is_frozen() || freeze.has_exceptions());
        let pipelines_fleet = fleet.clone().writing_while(may_write_pipelines);
        let freeze = controls.clone();
        let context = Context {
            fleet: fleet.writing_while(move || leads() && !freeze.is_frozen()),
            resync: flags.resync_interval,
            tally: WorkMetrics::new(&metrics),
            cluster,
            controls,
            options,
            namespace,
            metrics,
        };

        let mut stack = Self { context, pipelines_fleet, supervisor };
        let fetchers = flags.workers.controller_sync_max_concurrent;
        let sources = Sources::new(&stack.context.cluster.client, &flags.sources, fetchers)
            .in_namespace(&stack.context.namespace);
        let readers = watch::Sender::default();
        let consent = watch::Sender::default();
        let pipelines = stack.follow_pipelines(flags);
        let link = Link { readers: readers.subscribe(), consent: consent.clone(), pipelines: Arc::clone(&pipelines) };
        let collectors = stack.start_attributes(flags, &sources, link);
        stack.start_pipelines(flags, &sources, (pipelines, collectors), (readers, consent.subscribe()));
        stack.start_the_rest(flags);
        Ok(stack)
    }

    /// Waits until a task has died.
    pub(crate) async fn failure(mut self) -> anyhow::Error {
        self.supervisor.failure().await
    }

    fn follow<T: Item>(&mut self) -> Arc<Snapshot<T>> {
        let snapshot = Snapshot::new();
        let lister = Arc::clone(&snapshot).keep_current(self.context.fleet.clone(), self.context.resync);
        self.supervisor.spawn("a lister of Fleet", lister);
        snapshot
    }

    /// The brake counts what a change of attributes takes from anyone's pipelines, so it needs them too.
    fn follow_pipelines(&mut self, flags: &Flags) -> Arc<Snapshot<RemotePipeline>> {
        let on = &flags.controllers;
        let has_attributes = Kind::WITH_ATTRIBUTES.into_iter().any(|kind| on.is_on(kind));
        let counts_losses = has_attributes && flags.brake.loss.is_on();
        let is_needed = on.enable_pipeline_controller || on.enable_pipeline_discovery_controller || counts_losses;
        if is_needed { self.follow() } else { Snapshot::new() }
    }

    fn follow_lean(&mut self) -> Arc<Snapshot<RemoteCollector>> {
        let snapshot = Snapshot::new();
        let lister = Arc::clone(&snapshot).keep_lean(self.context.fleet.clone(), self.context.resync);
        self.supervisor.spawn("a lister of Fleet", lister);
        snapshot
    }

    fn start_pipelines(
        &mut self,
        flags: &Flags,
        sources: &Sources,
        (snapshot, collectors): (Arc<Snapshot<RemotePipeline>>, Option<Arc<Snapshot<RemoteCollector>>>),
        (readers, consent): (watch::Sender<Readers>, watch::Receiver<Consent>),
    ) {
        let on = &flags.controllers;
        if on.enable_pipeline_controller {
            let (results, censuses) = mpsc::channel(1);
            if flags.delivery_status {
                let counting = Counting {
                    fleet: self.context.fleet.clone(),
                    resync: self.context.resync,
                    pipelines: snapshot.subscribe(),
                    collectors: collectors.clone(),
                };
                self.supervisor.spawn("the census of collectors", counting.run(results));
            }
            let settings = pipelines::Settings {
                shows_delivery: flags.delivery_status,
                shows_errors: !on.enable_tenant_policy_enforcement,
                read_gap: Duration::from_secs_f64(CALLS_FOR_EACH_READ / flags.fleet.rate().max(0.001)),
                has_attributes: collectors.is_some(),
            };
            let helpers = pipelines::Helpers { checker: sources.checker(), censuses, readers, consent };
            let context = Context { fleet: self.pipelines_fleet.clone(), ..self.context.clone() };
            let reconciler = pipelines::run_with(context, Arc::clone(&snapshot), settings, helpers);
            self.supervisor.spawn("the reconciler of Pipelines", reconciler);
        }
        if on.enable_pipeline_discovery_controller {
            let at_once = flags.workers.controller_pipeline_discovery_max_concurrent;
            self.supervisor
                .spawn("the discovery of pipelines", discovery::run(self.context.clone(), snapshot, at_once));
        }
    }

    /// Gives the listing of collectors, if attributes need one.
    fn start_attributes(
        &mut self,
        flags: &Flags,
        sources: &Sources,
        link: Link,
    ) -> Option<Arc<Snapshot<RemoteCollector>>> {
        let on = &flags.controllers;
        let has_namespaced =
            on.enable_collector_controller || on.enable_policy_controller || on.enable_external_sync_controller;
        if !has_namespaced && !on.enable_cluster_attributes {
            return None;
        }
        // A Collector's status shows all that Fleet has of it.
        let snapshot = if has_namespaced { self.follow() } else { self.follow_lean() };
        let writers = flags.workers.controller_policy_max_concurrent;
        let reconciler =
            attributes::run(self.context.clone(), Arc::clone(&snapshot), on.clone(), sources.clone(), writers, link);
        self.supervisor.spawn("the reconciler of attributes", reconciler);
        if on.enable_collector_discovery_controller {
            let at_once = flags.workers.controller_discovery_max_concurrent;
            self.supervisor.spawn(
                "the discovery of collectors",
                discovery::run(self.context.clone(), Arc::clone(&snapshot), at_once),
            );
        }
        Some(snapshot)
    }

    fn start_the_rest(&mut self, flags: &Flags) {
        let on = &flags.controllers;
        // TenantPolicies are cluster-scoped, and a controller that is confined to namespaces may have only Roles.
        if self.context.cluster.namespaces.is_empty() || on.enable_tenant_policy_enforcement {
            self.supervisor.spawn("the reconciler of TenantPolicies", tenants::run(self.context.cluster.clone()));
        }
        if on.enable_mesh_controller {
            self.supervisor.spawn("the reconciler of Meshes", mesh::run(self.context.clone()));
        }
    }
}

/// Publishes the settings now, so that they are there before any status, and gives the task that keeps them so.
async fn publisher(maps: Api<ConfigMap>, mut settings: Settings, fleet: Fleet) -> impl Future<Output = ()> {
    settings.insert(published::STACK.into(), fleet.stack_digest());
    let mut pause = published::publish(&maps, &settings).await;
    async move {
        loop {
            tokio::time::sleep(pause).await;
            // Credentials can change without a restart.
            settings.insert(published::STACK.into(), fleet.stack_digest());
            pause = published::publish(&maps, &settings).await;
        }
    }
}
