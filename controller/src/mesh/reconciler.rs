//! One pass over every Mesh whenever anything that concerns one changes.

use std::{collections::BTreeSet, time::Duration};

use fleet_shared::{
    conditions::Conditions,
    mesh::Layout,
    resources::{Kind, MeshSpec, MeshStatus, keys},
    text::clip,
    watch::Key,
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    blueprint,
    converge::{Converger, lacking, owner},
    kinds::{Of, text},
    sources, spire,
    stage::{COMPONENT, Wanted},
    views::Query,
    workloads::Workload,
};
use crate::{
    cluster::{Object, Outbox, Report, Write},
    context::Context,
    reason::Reason,
    setback::{Next, Setback, backoff, summarise, until},
};

/// Gathers a burst of changes into one pass, and slows a fight with another writer.
const PAUSE: Duration = Duration::from_millis(250);
const MAX_SKIPPED: usize = 20;

type Mesh = Object<MeshSpec, MeshStatus>;

/// What a pass over one Mesh has found.
#[derive(Default)]
struct Pass {
    wanted: BTreeSet<(Of, Key)>,
    /// What stands in the way, the most fundamental first.
    setbacks: Vec<Setback>,
    workloads: usize,
    skipped: Vec<String>,
    should_retry: bool,
}

struct Reconciler {
    context: Context,
    cluster: Converger,
    outbox: Outbox,
}

/// Reconciles Meshes for as long as it is polled.
pub async fn run(context: Context) {
    let cluster = Converger::new(context.cluster.client.clone());
    let outbox = Outbox::counting(&context.cluster, Kind::Mesh, 4, context.work());
    let mut reconciler = Reconciler { context, cluster, outbox };
    let mut failures = 0;
    loop {
        failures = if reconciler.pass().await.unwrap_or(true) { failures + 1 } else { 0 };
        reconciler.cluster.views.close_unused();
        let retry = (failures > 0).then(|| Instant::now() + backoff(failures, reconciler.context.longest_backoff()));
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            () = reconciler.cluster.views.changed() => {}
            () = until(retry) => {}
            _ = reconciler.outbox.next() => {}
        }
    }
}

fn layout(mesh: &Mesh) -> Layout {
    Layout { name: mesh.meta.key.name.to_string(), created: mesh.meta.created, spec: mesh.spec.clone() }
}

impl Reconciler {
    /// Says whether something is worth another try.
    async fn pass(&mut self) -> Result<bool, Setback> {
        let stored = self.cluster.views.get(Query::all(Of::MESH)).await?;
        let meshes: Vec<_> = stored.iter().flat_map(|(key, object)| Mesh::read(key.clone(), &**object)).collect();
        let (layouts, mut should_retry): (Vec<_>, _) = (meshes.iter().map(layout).collect(), false);
        for (mesh, layout) in meshes.iter().zip(&layouts).filter(|(mesh, _)| mesh.meta.deleted.is_none()) {
            let (mut pass, began) = (Pass::default(), Instant::now());
            let outcome = match self.objection(layout, &layouts) {
                Some(objection) => Err(objection),
                None => self.reconcile(layout, &mesh.meta.uid, &mut pass).await,
            };
            pass.setbacks.extend(outcome.err());
            should_retry |= pass.should_retry || pass.setbacks.iter().any(|setback| setback.next == Next::Retry);
            self.context.work().took(Kind::Mesh, began.elapsed());
            self.report(mesh, pass);
        }

        // The garbage collector takes what a Mesh owns. A Pipeline is its workload's, so it is left to us.
        for (key, pipeline) in self.cluster.views.get(Query::ours(Of::PIPELINE)).await?.iter() {
            let mesh = text(&pipeline["metadata"]["labels"][keys::MESH]);
            if !stored.contains_key(&Key::new("", mesh)) && is_workloads(pipeline) && is_live(pipeline) {
                self.cluster.delete(Of::PIPELINE, key, pipeline).await?;
            }
        }
        Ok(should_retry)
    }

    /// Admission refuses the same, but two Meshes can pass it at the same moment.
    fn objection(&self, mesh: &Layout, all: &[Layout]) -> Option<Setback> {
        if let Some((field, why)) = mesh.faults().first() {
            return Some(Reason::InvalidConfig.stalled(format!("{field}: {why}")));
        }
        if mesh.namespaces().any(|namespace| namespace == self.context.namespace) {
            let why = "a Mesh cannot use the controller's namespace, which holds a token that can write to Fleet";
            return Some(Reason::InvalidConfig.stalled(why));
        }
        all.iter().filter(|other| other.seniority() < mesh.seniority()).find_map(|older| {
            let why = format!("the Mesh {} uses the namespace {} too", older.name, mesh.shared_with(older)?);
            Some(Reason::Conflict.waiting(why))
        })
    }

    /// An error means that what is wanted is not known, so nothing is pruned.
    async fn reconcile(&mut self, mesh: &Layout, uid: &str, pass: &mut Pass) -> Result<(), Setback> {
        let sources = sources::read(&mut self.cluster, mesh, &self.context.namespace).await?;
        // Trouble in one team's namespace is reported, and holds up nothing else.
        let mut local_trouble = Vec::new();
        for copy in blueprint::copies(mesh, uid, &sources) {
            local_trouble.extend(self.cluster.apply(&copy).await.err());
            pass.wanted.insert((copy.kind, copy.key));
        }
        self.install(&blueprint::installation(mesh, uid, &self.context.options.cluster_id, &sources), pass).await;
        self.serve_workloads(mesh, pass).await?;
        pass.setbacks.extend(local_trouble.into_iter().chain(sources.absent));
        self.prune(mesh, uid, pass).await
    }

    async fn install(&mut self, objects: &[Wanted], pass: &mut Pass) {
        for wanted in objects {
            pass.wanted.insert((wanted.kind, wanted.key.clone()));
            let setback = if pass.setbacks.is_empty() {
                self.cluster.apply(wanted).await.map_or_else(Some, |stored| {
                    let why = lacking(wanted.kind, &stored)?;
                    Some(Reason::Installing.waiting(format!("waiting for {}: {why}", wanted.title())))
                })
            } else {
                self.cluster.repair(wanted).await.err()
            };
            pass.setbacks.extend(setback);
        }
    }

    async fn serve_workloads(&mut self, mesh: &Layout, pass: &mut Pass) -> Result<(), Setback> {
        let is_ready = pass.setbacks.is_empty();
        let kinds = |namespace| [Of::DEPLOYMENT, Of::STATEFUL_SET].map(|kind| (kind, namespace));
        for (kind, namespace) in mesh.spec.watch_namespaces.iter().flat_map(kinds) {
            let outlines = self.cluster.views.get(Query::all(kind).within(namespace).outline()).await?;
            for (key, outline) in
                outlines.iter().filter(|(_, found)| found["port"].is_string() && found["deleted"] == false)
            {
                let workload = Workload { kind, key, outline };
                // A slip in an annotation leaves the last good Pipeline in place.
                pass.wanted.insert((Of::PIPELINE, workload.pipeline_key(mesh)));
                pass.workloads += 1;
                let outcome = match workload.pipeline(mesh, &self.context.options.cluster_id) {
                    Ok(pipeline) if is_ready => self.cluster.apply(&pipeline).await.map(drop),
                    Ok(pipeline) => self.cluster.repair(&pipeline).await,
                    Err(why) => Err(Reason::InvalidConfig.stalled(why)),
                };
                if let Err(Setback { next, message, .. }) = outcome {
                    pass.should_retry |= next == Next::Retry;
                    pass.skipped.push(clip(&format!("{} {key}: {message}", kind.name), 600).into());
                }
            }
        }
        Ok(())
    }

    async fn prune(&mut self, mesh: &Layout, uid: &str, pass: &Pass) -> Result<(), Setback> {
        for (place, object) in self.cluster.made().await? {
            let labels = &object["metadata"]["labels"];
            let is_ours = owner(&object)["uid"] == uid || (place.0 == Of::PIPELINE && is_workloads(&object));
            if labels[keys::MESH] != mesh.name || !is_ours || !is_live(&object) || pass.wanted.contains(&place) {
                continue;
            }
            // Without the CSI driver, a pod that has mounted SPIRE's socket cannot even terminate.
            if !mesh.spec.mtls.enabled && spire::COMPONENTS.contains(&text(&labels[COMPONENT])) {
                let holders = Query::all(Of::POD).labelled(&format!("{}={}", keys::IDENTITY, mesh.name)).outline();
                if let Some(pod) = self.cluster.views.get(holders).await?.keys().next() {
                    let why =
                        format!("SPIRE stays until no pod uses it; restart {pod} and the others that have an identity");
                    return Err(Reason::SpireInUse.waiting(why));
                }
            }
            self.cluster.delete(place.0, &place.1, &object).await?;
        }
        Ok(())
    }

    fn report(&mut self, mesh: &Mesh, mut pass: Pass) {
        let outcome = pass.setbacks.first().map_or(Ok(Reason::Installed), Err);
        let said = outcome.map(|reason| (reason.name(), "the gateway and the agents are ready"));
        let conditions = Conditions::after(&mesh.status.conditions, mesh.meta.generation, Timestamp::now());
        pass.skipped.truncate(MAX_SKIPPED);
        let status = MeshStatus {
            workloads: pass.workloads as i32,
            skipped_workloads: pass.skipped,
            observed_generation: mesh.meta.generation,
            conditions: summarise(conditions, said).build(),
        };
        if let Some(write) = Write::status_if_changed(&mesh.status, &status) {
            self.outbox.report(&mesh.meta, Report { write, outcome, notices: Vec::new() });
        }
    }
}

/// Whether we made this Pipeline for a workload. A label alone could have been copied.
fn is_workloads(pipeline: &Value) -> bool {
    owner(pipeline)["apiVersion"] == Of::DEPLOYMENT.api_version
}

fn is_live(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_null()
}
