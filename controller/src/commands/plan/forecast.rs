//! Runs a rehearsal, and makes a report of what has come of it.

use std::{collections::BTreeSet, mem, sync::Arc};

use anyhow::{Result, anyhow};
use fleet_shared::{resources::Kind, watch::Key};

use super::{
    changes, holds,
    inputs::Inputs,
    reach,
    report::{Dependency, Gap, Report, Stray},
    verdicts,
};
use crate::{
    commands::rollouts,
    delivery::Census,
    fleet::{Audience, RemoteCollector, RemotePipeline, Scan, snapshot::Items},
    pipelines::{
        object::{Mode, PipelineObject},
        plan::{Objects, strays},
    },
    reason::Reason,
    rehearsal::{FleetCopy, Rehearsal, without_rollouts},
    sources::Sources,
};

/// Syncs are fetched only if there are `sources`.
pub(super) async fn report(inputs: Inputs, sources: Option<&Sources>) -> Result<Report> {
    let Inputs { mut scene, edits, decided, gaps, notes, rate } = inputs;
    let mut report = Report { unplanned: gaps, notes, ..Report::default() };
    for key in decided {
        let why = format!("the files decide on the rollout of {key}, and what comes of that is not planned");
        report.unplanned.push(Gap::new("a decision on a rollout", why));
    }
    let in_rollouts: Vec<_> =
        scene.fleet.pipelines.values().filter(|pipeline| pipeline.mark().is_some()).cloned().collect();
    scene.fleet.pipelines = without_rollouts(mem::take(&mut scene.fleet.pipelines));
    let before = scene.fleet.clone();
    let read = |(key, stored): (&Key, _)| Some((key.clone(), PipelineObject::read(key.clone(), stored)?));
    let objects: Objects = scene.cluster.of_kind(Kind::Pipeline).filter_map(read).collect();
    for id in other_cluster_ids(&objects, &before.pipelines, &scene.options.cluster_id) {
        let advice = format!("if that is its controller's ID, add --cluster-id {id}");
        report
            .unplanned
            .push(Gap::new("the cluster ID", format!("this cluster's pipelines are stamped {id}; {advice}")));
    }
    if scene.kinds.contains(&Kind::Pipeline) {
        let stray =
            |of: &RemotePipeline| Stray { name: of.name.clone(), id: of.id.clone(), object: changes::owner(of) };
        report.strays = strays(&objects, &before.pipelines, &scene.options).into_iter().map(stray).collect();
    }

    let mut rehearsal = Rehearsal::start(scene);
    let mut unfetched = rehearse(&mut rehearsal, sources, &mut report).await?;
    let approved = holds::find(&rehearsal, &objects, &before.pipelines, &mut report);
    if !report.held.is_empty() || rehearsal.held_wave().is_some() {
        rehearsal.release_brake();
        unfetched.extend(rehearse(&mut rehearsal, sources, &mut report).await?);
    }
    verdicts::of_syncs(&unfetched, &rehearsal.cluster, &edits, &mut report);
    verdicts::of_objects(&rehearsal.cluster, &objects, &edits, &mut report);

    let after = rehearsal.fleet;
    let pairs = changes::pair([&before.pipelines, &after.pipelines]);
    report.pipelines = changes::of_pipelines(&pairs);
    report.attributes = changes::of_attributes(&before.collectors, &after.collectors);
    report.rollouts = rollouts::planned(&objects, &pairs, &after.collectors);
    reach::count(&pairs, [&before.collectors, &after.collectors], &approved, &mut report);
    add_rollouts_under_way(&in_rollouts, &objects, &before, &mut report);
    for moved in report.pipelines.iter().filter(|change| change.fields.contains(&changes::ID)) {
        report.notes.push(format!("{} is deleted and made again, and collectors lack it in between", moved.name));
    }
    report.changes = !report.pipelines.is_empty() || !report.attributes.is_empty();
    report.dependencies = dependencies(&after, &report);
    report.calls = after.calls;
    report.seconds = (after.calls as f64 / rate).ceil() as u64;
    Ok(report)
}

/// A rollout whose spec has gone back to the stable version changes nothing but what its canaries run.
fn add_rollouts_under_way(marked: &[Arc<RemotePipeline>], objects: &Objects, fleet: &FleetCopy, report: &mut Report) {
    // The stable pipeline beside a canary pipeline has only the exclusion.
    let has_new_version = |pipeline: &&Arc<RemotePipeline>| pipeline.is_temporary() || pipeline.is_switch();
    for pipeline in marked.iter().filter(has_new_version) {
        let owner = changes::owner(pipeline);
        report.notes.push(format!("a rollout of {owner} is under way; the plan starts from its stable version"));
        let object = pipeline.stamp().and_then(|stamp| objects.get(&stamp.key()));
        let is_paused = object.is_some_and(|object| object.mode == Mode::Paused && object.meta.deleted.is_none());
        if is_paused || report.pipelines.iter().any(|change| change.object == owner) {
            continue;
        }
        let audience = Audience::of(pipeline);
        let mark = pipeline.mark();
        let loses_it = |collector: &&Arc<RemoteCollector>| {
            audience.includes(collector)
                && (pipeline.is_temporary() || mark.as_ref().is_some_and(|mark| mark.is_canary(collector)))
        };
        report.collectors += fleet.collectors.values().filter(loses_it).count();
        let stable = pipeline.is_switch().then(|| pipeline.without_mark());
        report.pipelines.extend(changes::of_pipeline(&pipeline.name, Some(pipeline), stable.as_ref()));
    }
}

/// Gives the syncs that wanted a fetch and had none.
async fn rehearse(rehearsal: &mut Rehearsal, sources: Option<&Sources>, report: &mut Report) -> Result<Vec<Key>> {
    let mut unfetched = Vec::new();
    loop {
        for (key, spec) in rehearsal.take_fetches() {
            let Some(sources) = sources else {
                unfetched.push(key);
                continue;
            };
            let harvest =
                sources.fetch_once(&key, &spec, None).await.map_err(|why| anyhow!("the sync {key}: {why}"))?;
            rehearsal.take_harvest(key, harvest);
        }
        if !rehearsal.run() {
            report.unplanned.push(Gap::new("the end", "the controller would not come to rest on these objects"));
            return Ok(unfetched);
        }
        if !rehearsal.wants_fetch() {
            return Ok(unfetched);
        }
    }
}

/// A forgotten `--cluster-id` shows in pipelines whose stamp names their object, but another cluster.
fn other_cluster_ids<'a>(objects: &Objects, pipelines: &'a Items<RemotePipeline>, ours: &str) -> BTreeSet<&'a str> {
    let stamps = objects.iter().filter(|(_, object)| object.last_write.is_some()).filter_map(|(key, object)| {
        pipelines.get(object.status.id.as_str())?.stamp().filter(|stamp| stamp.key() == *key)
    });
    stamps.map(|stamp| stamp.cluster).filter(|id| *id != ours).collect()
}

/// What any pipeline in Fleet would read and not find, whoever has made it.
fn dependencies(after: &FleetCopy, report: &Report) -> Vec<Dependency> {
    let mut census = Census::of(after.pipelines.values().map(|pipeline| &**pipeline));
    if !census.has_needs() {
        return Vec::new();
    }
    for collector in after.collectors.values() {
        census.see(collector);
    }
    let mut dependencies = Vec::new();
    for reader in after.pipelines.values() {
        for unmet in census.unmet(&reader.id) {
            let is_deleted = report.pipelines.iter().any(|of| of.name == unmet.needed && of.action == "delete");
            let is_narrowed = report.reach.iter().any(|of| of.pipeline == unmet.needed && of.lose > 0);
            let cause = match unmet.reason {
                Reason::ExporterMissing if is_deleted => "; this change deletes it",
                Reason::ExporterOutOfReach if is_narrowed => "; this change narrows it",
                _ => "",
            };
            dependencies.push(Dependency {
                reader: reader.name.clone(),
                broken: unmet.is_fatal(),
                reason: unmet.reason.name(),
                message: unmet.message + cause,
                needs: unmet.needed,
            });
        }
    }
    dependencies.sort_by(|a, b| (!a.broken, &a.reader).cmp(&(!b.broken, &b.reader)));
    dependencies
}
