//! `fleet-controller plan`: the reconciler without its last step.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use anyhow::Result;
use fleet_shared::{resources::Kind, startup::metrics::Metrics};

use super::{
    forecast,
    inventory::Inventory,
    listing::list,
    overlay::Overlay,
    reach::{self, Pairs},
    report::{self, AttributeChange, AttributeGroup, PipelineChange, Report, Stray},
    rollouts,
    terminal::Output,
};
use crate::{
    flags::{Flags, Format, PlanOptions},
    fleet::{Fleet, Readers, Reads, RemoteCollector, RemotePipeline, snapshot::Items},
    interned::Text,
    pipelines::{
        compare,
        plan::{Objects, strays},
    },
    sources::Sources,
};

pub(super) async fn run(arguments: &PlanOptions, flags: &Flags, fleet: &Fleet) -> Result<Output> {
    anyhow::ensure!(!arguments.prune || !arguments.files.is_empty(), "--prune needs -f");
    let (cluster, on) = (flags.cluster(&Metrics::default()).await?, &flags.controllers);
    let mut overlay = Overlay::read(&arguments.files, &flags.own_namespace(&cluster), arguments.prune)?;
    let kinds = [
        (Kind::Pipeline, on.enable_pipeline_controller),
        (Kind::Collector, on.enable_collector_controller),
        (Kind::RemoteAttributePolicy, on.enable_collector_controller && on.enable_policy_controller),
        (Kind::ExternalAttributeSync, on.enable_collector_controller && on.enable_external_sync_controller),
        (Kind::ClusterAttributePolicy, on.enable_cluster_attributes),
        (Kind::ClusterAttributeSync, on.enable_cluster_attributes),
    ];
    let kinds: Vec<_> = kinds.into_iter().filter_map(|(kind, on)| on.then_some(kind)).collect();
    let (options, mut inventory, pipelines, collectors) = tokio::try_join!(
        flags.options(&cluster),
        Inventory::read(&cluster, &kinds, &mut overlay),
        list::<RemotePipeline>(fleet),
        list::<RemoteCollector>(fleet),
    )?;
    if arguments.fetch {
        let sources = Sources::new(&cluster.client, &flags.sources, 1).in_namespace(&flags.own_namespace(&cluster));
        inventory.fetch(&sources).await?;
    }
    let mut objects = mem::take(&mut inventory.pipelines);
    let mut obstacles = mem::take(&mut inventory.obstacles);
    let mut notes = mem::take(&mut inventory.notes);
    for (key, _) in &inventory.unfetched {
        notes.push(format!(
            "the sync {key} is not fetched here, and its status has no whole result for this spec; \
             its keys may change, which --fetch would show"
        ));
    }
    let of_objects = objects.values().filter_map(|object| object.reads.clone());
    let all = of_objects.chain(pipelines.values().filter_map(|pipeline| Reads::of(pipeline))).collect();
    let readers = on.enable_pipeline_controller.then_some(Readers { revision: 0, all });
    for canary in pipelines.values().filter(|pipeline| pipeline.is_canary()) {
        notes.push(format!("a rollout of {} is under way; the plan starts from its stable version", owner(canary)));
    }
    let pipelines = rollouts::at_rest(pipelines);
    if !on.enable_collector_controller && !on.enable_cluster_attributes {
        notes.push(
            "attributes are not planned without --enable-collector-controller or --enable-cluster-attributes".into(),
        );
    }
    for kind in overlay.unused().filter(|kind| kind.is_namespaced() || kind.is_fleet_wide()) {
        notes.push(match kind {
            Kind::CollectorDiscovery | Kind::PipelineDiscovery => format!("what a {kind} would import is not planned"),
            _ => format!("the files have a {kind}, which the --enable-* flags leave out"),
        });
    }

    for id in other_cluster_ids(&objects, &pipelines, &options.cluster_id) {
        notes.push(format!(
            "this cluster's pipelines are stamped {id}; if that is its controller's ID, add --cluster-id {id}"
        ));
    }

    let strays = strays(&objects, &pipelines, &options).into_iter().filter(|_| on.enable_pipeline_controller);
    let strays =
        strays.map(|stray| Stray { name: stray.name.clone(), id: stray.id.clone(), object: owner(stray) }).collect();
    let (next_pipelines, next_collectors) = (
        forecast::pipelines(&mut objects, &pipelines, &options),
        forecast::collectors(&inventory, &collectors, readers.as_ref(), &options),
    );
    let pairs = reach::pair([&pipelines, &next_pipelines.items]);
    let changes = pipeline_changes(&pairs);
    let changed: BTreeSet<&str> = changes.iter().map(|change| change.name.as_str()).collect();
    let reach = reach::reach(&pairs, |name| changed.contains(name), [&collectors, &next_collectors.items]);
    let groups = attribute_groups(&collectors, &next_collectors.items);
    let calls = next_pipelines.calls + next_collectors.calls;
    obstacles.extend(next_pipelines.obstacles.into_iter().chain(next_collectors.obstacles));

    let report = Report {
        changes: !changes.is_empty() || !groups.is_empty(),
        pipelines: changes,
        attributes: groups,
        reach,
        rollouts: rollouts::planned(&objects, &pairs, &next_collectors.items),
        conflicts: obstacles,
        strays,
        notes,
        calls,
        seconds: (calls as f64 / flags.fleet.rate()).ceil() as u64,
    };
    let text = match arguments.format {
        Format::Text => report.to_string(),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    Ok((text, report.changes.into()))
}

/// A forgotten `--cluster-id` shows in pipelines whose stamp names their object, but another cluster.
fn other_cluster_ids<'a>(objects: &Objects, pipelines: &'a Items<RemotePipeline>, ours: &str) -> BTreeSet<&'a str> {
    let stamps = objects.iter().filter(|(_, object)| object.last_write.is_some()).filter_map(|(key, object)| {
        pipelines.get(object.status.id.as_str())?.stamp().filter(|stamp| stamp.key() == *key)
    });
    stamps.map(|stamp| stamp.cluster).filter(|id| *id != ours).collect()
}

fn owner(pipeline: &RemotePipeline) -> String {
    pipeline.stamp().map(|stamp| stamp.key().to_string()).unwrap_or_default()
}

/// A write that only adds our stamp is no change.
fn pipeline_changes(pairs: &Pairs<'_>) -> Vec<PipelineChange> {
    let change = |(name, [old, new]): (&&str, &[Option<&Arc<RemotePipeline>>; 2])| {
        let (action, fields) = match (old, new) {
            (Some(old), Some(new)) => {
                let fields = compare::fields(new, old, new.contents == old.contents);
                ("update", Some(fields).filter(|fields| !fields.is_empty())?)
            }
            (None, _) => ("create", Vec::new()),
            (_, None) => ("delete", Vec::new()),
        };
        let diff = report::diff(old.map(Arc::as_ref), new.map(Arc::as_ref));
        Some(PipelineChange { name: (*name).into(), action, object: owner(new.or(*old)?), fields, diff })
    };
    pairs.iter().filter_map(change).collect()
}

/// Collectors that get the same new values, the largest group first.
fn attribute_groups(before: &Items<RemoteCollector>, after: &Items<RemoteCollector>) -> Vec<AttributeGroup> {
    let mut groups = BTreeMap::<Vec<AttributeChange>, Vec<Text>>::new();
    for (old, new) in before.values().zip(after.values()).filter(|(old, new)| !Arc::ptr_eq(old, new)) {
        let (had, has) = (&old.remote_attributes, &new.remote_attributes);
        let keys: BTreeSet<&Text> = had.iter().chain(has.iter()).map(|(key, _)| key).collect();
        let switch = |collector: &RemoteCollector| {
            Some(Text::from(if collector.enabled == Some(false) { "false" } else { "true" }))
        };
        let profile = [("name", Some(old.name.clone()), Some(new.name.clone())), ("enabled", switch(old), switch(new))];
        let changes =
            (keys.into_iter().map(|key| ("attribute", key.clone(), had.get(key).cloned(), has.get(key).cloned())))
                .chain(profile.map(|(field, from, to)| ("collector", field.into(), from, to)))
                .filter(|(.., from, to)| from != to)
                .map(|(of, key, from, to)| AttributeChange { of, key, from, to });
        groups.entry(changes.collect()).or_default().push(old.id.clone());
    }
    let mut groups: Vec<_> = (groups.into_iter().filter(|(changes, _)| !changes.is_empty()))
        .map(|(changes, collectors)| AttributeGroup { count: collectors.len(), collectors, changes })
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    groups
}
