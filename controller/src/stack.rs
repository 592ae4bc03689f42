//! Everything that belongs to one Fleet stack: its client and budget, its listings, its claims, and their tasks.

use std::sync::Arc;

use anyhow::Result;
use fleet_shared::{resources::Kind, startup::metrics::Metrics};

use crate::{
    attributes,
    cluster::Cluster,
    context::Context,
    controls::Controls,
    discovery,
    flags::Flags,
    fleet::{
        Fleet,
        snapshot::{Item, Snapshot},
    },
    mesh,
    metrics::WorkMetrics,
    pipelines,
    sources::Sources,
    supervisor::Supervisor,
    tenants,
};

/// Dropping it stops every task.
pub(crate) struct Stack {
    context: Context,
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

        let (controls, keeper) = Controls::read(&cluster, &namespace, flags.brake, braked_kinds(flags), &metrics).await;
        supervisor.spawn("the keeper of the controls", keeper.run());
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

        let mut stack = Self { context, supervisor };
        stack.start_pipelines(flags);
        stack.start_attributes(flags);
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

    fn start_pipelines(&mut self, flags: &Flags) {
        let on = &flags.controllers;
        if !on.enable_pipeline_controller && !on.enable_pipeline_discovery_controller {
            return;
        }
        let snapshot = self.follow();
        if on.enable_pipeline_controller {
            let reconciler = pipelines::run(self.context.clone(), Arc::clone(&snapshot));
            self.supervisor.spawn("the reconciler of Pipelines", reconciler);
        }
        if on.enable_pipeline_discovery_controller {
            let at_once = flags.workers.controller_pipeline_discovery_max_concurrent;
            self.supervisor
                .spawn("the discovery of pipelines", discovery::run(self.context.clone(), snapshot, at_once));
        }
    }

    fn start_attributes(&mut self, flags: &Flags) {
        let on = &flags.controllers;
        if !on.enable_collector_controller && !on.enable_policy_controller && !on.enable_external_sync_controller {
            return;
        }
        let snapshot = self.follow();
        let fetchers = flags.workers.controller_sync_max_concurrent;
        let writers = flags.workers.controller_policy_max_concurrent;
        let sources = Sources::new(&self.context.cluster.client, &flags.sources, fetchers);
        let reconciler = attributes::run(self.context.clone(), Arc::clone(&snapshot), on.clone(), sources, writers);
        self.supervisor.spawn("the reconciler of attributes", reconciler);
        if on.enable_collector_discovery_controller {
            let at_once = flags.workers.controller_discovery_max_concurrent;
            self.supervisor
                .spawn("the discovery of collectors", discovery::run(self.context.clone(), snapshot, at_once));
        }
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

/// The kinds whose deletions the brake counts.
fn braked_kinds(flags: &Flags) -> Vec<Kind> {
    let mut kinds = Vec::new();
    if flags.controllers.enable_pipeline_controller {
        kinds.push(Kind::Pipeline);
    }
    if flags.controllers.enable_collector_controller {
        kinds.push(Kind::Collector);
    }
    kinds
}
