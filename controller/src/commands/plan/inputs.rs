//! Gathers what a plan starts from, and notes what it will have to leave out.

use anyhow::Result;
use fleet_shared::{resources::Kind, watch::Key};
use serde_json::Value;

use super::report::Gap;
use crate::{
    cluster::{has_code, maps::Stored, words},
    commands::{
        controller::{Controller, switch},
        inventory::Inventory,
        listing::list,
        overlay::{Edit, Overlay},
    },
    flags::PlanOptions,
    fleet::{Fleet, RemoteCollector, RemotePipeline},
    rehearsal::{ClusterCopy, FleetCopy, Scene},
};

/// They make other objects, which no core does.
const MAKERS: [Kind; 3] = [Kind::CollectorDiscovery, Kind::PipelineDiscovery, Kind::Mesh];

pub(super) struct Inputs {
    pub(super) scene: Scene,
    /// What the files change in the cluster.
    pub(super) edits: Vec<Edit>,
    pub(super) decided: Vec<Key>,
    pub(super) gaps: Vec<Gap>,
    pub(super) notes: Vec<String>,
    /// Calls a second.
    pub(super) rate: f64,
}

impl Inputs {
    pub(super) async fn gather(arguments: &PlanOptions, controller: &Controller<'_>, fleet: &Fleet) -> Result<Self> {
        let flags = controller.flags();
        let cluster = &controller.cluster;
        let mut overlay = Overlay::read(&arguments.files, &flags.own_namespace(cluster))?;
        if arguments.prune {
            overlay.prune(cluster.namespaces.is_empty());
        }
        let (kinds, left_out): (Vec<Kind>, Vec<Kind>) = [Kind::Pipeline]
            .into_iter()
            .chain(Kind::WITH_ATTRIBUTES)
            .partition(|kind| lacking(controller, *kind).is_none());
        let (options, Inventory { objects, outside }, pipelines, collectors) = tokio::try_join!(
            flags.options(cluster),
            Inventory::read(cluster, &kinds, &mut overlay),
            list::<RemotePipeline>(fleet),
            list::<RemoteCollector>(fleet),
        )?;

        let mut gaps = Vec::from_iter(controller.other_stack(fleet).map(|why| Gap::new("the stack", why)));
        for (kind, key) in outside {
            gaps.push(Gap::new(kind, format!("the {kind} {key} is outside --watch-namespace")));
        }
        for kind in left_out {
            gaps.extend(gap_of_switch(controller, kind, &overlay).await);
        }
        for kind in MAKERS {
            gaps.extend(gaps_of_maker(controller, kind, &mut overlay).await);
        }
        let claims = claims(controller, &kinds, &objects, &mut gaps).await;

        let mut notes = controller.warnings.clone();
        notes.extend(controller.why_unknown());
        notes.extend(controller.freeze().await);
        let fleet = FleetCopy { pipelines, collectors, calls: 0 };
        let namespace = controller.namespace().map_or_else(|| flags.own_namespace(cluster), Into::into);
        let scene = Scene { options, kinds, brake: flags.brake, namespace, cluster: objects, claims, fleet };
        Ok(Self { scene, edits: overlay.edits, decided: overlay.decided, gaps, notes, rate: flags.fleet.rate() })
    }
}

/// The kind whose switch keeps this one from reaching Fleet, if any does.
fn lacking(controller: &Controller<'_>, kind: Kind) -> Option<Kind> {
    let needs_collectors = matches!(kind, Kind::RemoteAttributePolicy | Kind::ExternalAttributeSync);
    let mut needed = [kind].into_iter().chain(needs_collectors.then_some(Kind::Collector));
    needed.find(|needed| !controller.flags().controllers.is_on(*needed))
}

/// A kind that is off is a gap if the files have it, or if the real controller may act on stored objects of it.
async fn gap_of_switch(controller: &Controller<'_>, kind: Kind, overlay: &Overlay) -> Option<Gap> {
    let off = lacking(controller, kind)?;
    let flag = switch(off);
    if controller.has_off(off) {
        let why = format!("the files have a {kind}, but the controller runs without --{flag}");
        return overlay.has(kind).then(|| Gap::new(kind, why));
    }
    let what = match controller.cluster.has_any(kind).await {
        _ if overlay.has(kind) => format!("the files have a {kind}"),
        Ok(true) => format!("the cluster has {}", kind.plural()),
        Err(error) if !has_code(&error, 404) => format!("the cluster may have {} ({})", kind.plural(), words(&error)),
        _ => return None,
    };
    Some(Gap::new(kind, format!("{what}, which the plan leaves out without --{flag}")))
}

/// One that is as the cluster has it changes nothing, and so is no gap.
async fn gaps_of_maker(controller: &Controller<'_>, kind: Kind, overlay: &mut Overlay) -> Vec<Gap> {
    // Deleting a discovery leaves its objects, and deleting a Mesh does not.
    let may_be_pruned = kind == Kind::Mesh && overlay.prunes(kind) && !controller.has_off(kind);
    let is_undefined = async || controller.cluster.has_any(kind).await.is_err_and(|error| has_code(&error, 404));
    if !overlay.has(kind) && (!may_be_pruned || is_undefined().await) {
        return Vec::new();
    }
    if let Err(error) = Inventory::read(&controller.cluster, &[kind], overlay).await {
        return vec![Gap::new(kind, format!("there is no telling whether a {kind} changes: {error:#}"))];
    }
    let edits = overlay.edits.iter().filter(|edit| edit.kind == kind && (kind == Kind::Mesh || !edit.is_deletion));
    edits
        .map(|edit| Gap::new(kind, format!("the {kind} {} changes, and what it makes is not planned", edit.key)))
        .collect()
}

/// A Collector's status has a copy of its claims, so only the cluster-scoped kinds cannot do without them.
async fn claims(
    controller: &Controller<'_>,
    kinds: &[Kind],
    objects: &ClusterCopy,
    gaps: &mut Vec<Gap>,
) -> Vec<Stored> {
    if kinds.iter().all(|kind| *kind == Kind::Pipeline) {
        return Vec::new();
    }
    controller.claims().await.unwrap_or_else(|why| {
        let suppliers = objects.all().filter(|(kind, ..)| kind.is_fleet_wide());
        let mut suppliers = suppliers.filter_map(|(.., stored)| stored.parse::<Value>().ok());
        // One that has no finalizer yet has written nothing.
        if suppliers.any(|supplier| supplier["metadata"]["finalizers"].is_array()) {
            let what = "the removal of cluster-scoped attributes";
            gaps.push(Gap::new(what, format!("{what} is not planned, because the claims cannot be read: {why}")));
        }
        Vec::new()
    })
}
