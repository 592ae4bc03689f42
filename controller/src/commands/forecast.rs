//! Runs the reconcilers' own planners against a copy of Fleet, until nothing is left to do.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::resources::{DeletionPolicy, Kind, LastWrite};

use super::inventory::Obstacle;
use crate::{
    attributes::{
        collector::CollectorObject,
        estate::Estate,
        queue::{Job, Queue},
        resolve::{resolve, withdrawal},
    },
    fleet::{RemoteCollector, RemotePipeline, snapshot::Items},
    interned::Text,
    pipelines::plan::{self, Objects, Options, Step, Verdict},
};

/// What Fleet would hold, and how many calls it would take.
#[derive(Debug)]
pub(super) struct Forecast<T> {
    /// An item that does not change is the same allocation as before.
    pub(super) items: Items<T>,
    pub(super) calls: usize,
    pub(super) obstacles: Vec<Obstacle>,
}

/// Objects whose deletion would end are taken out of `objects`.
pub(super) fn pipelines(
    objects: &mut Objects,
    now: &Items<RemotePipeline>,
    options: &Options,
) -> Forecast<RemotePipeline> {
    let mut forecast = Forecast { items: now.clone(), calls: 0, obstacles: Vec::new() };
    // A chain of renames frees one name in each round of two steps. The bound only guards against a cycle.
    for _ in 0..2 * objects.len() + 4 {
        let (verdicts, before) = (plan::plan(objects, Some(&forecast.items), options), (forecast.calls, objects.len()));
        let mut verdicts = verdicts.into_iter();
        forecast.obstacles.clear();
        objects.retain(|key, object| {
            match verdicts.next() {
                Some(Verdict::Release(_)) => return false,
                Some(Verdict::Blocked(setback)) => forecast.obstacles.push(Obstacle {
                    kind: Kind::Pipeline,
                    object: key.to_string(),
                    reason: setback.reason,
                    message: setback.message,
                }),
                Some(Verdict::Write { step: Step::Delete(pipeline), .. }) => {
                    forecast.calls += 1;
                    forecast.items.remove(&pipeline.id);
                }
                Some(Verdict::Write { step, .. }) => {
                    forecast.calls += 1;
                    let id = match &step {
                        Step::Update(basis, _) => basis.id.clone(),
                        _ => format!("new-{}", forecast.calls).as_str().into(),
                    };
                    let mut stored = RemotePipeline {
                        id: id.clone(),
                        ..plan::outgoing(object, step.basis().map(Arc::as_ref), options)
                    };
                    // Fleet would format unchanged contents as it did before.
                    if let Step::Update(basis, fields) = &step
                        && !fields.contains(&"contents")
                    {
                        (stored.contents, stored.digest) = (basis.contents.clone(), basis.digest.clone());
                    }
                    object.last_write =
                        Some(LastWrite { sent: object.digest.clone(), stored: stored.contents_digest().into() });
                    forecast.items.insert(id, Arc::new(stored));
                }
                _ => {}
            }
            true
        });
        if before == (forecast.calls, objects.len()) {
            break;
        }
    }
    forecast
}

/// The objects of each collector ID, the owner first.
pub(super) fn claimants(estate: &Estate) -> BTreeMap<&Text, Vec<&CollectorObject>> {
    let mut by_id = BTreeMap::<_, Vec<_>>::new();
    estate.collectors.values().for_each(|object| by_id.entry(&object.id).or_default().push(&**object));
    by_id.values_mut().for_each(|line| line.sort_by_key(|object| object.seniority()));
    by_id
}

pub(super) fn collectors(
    estate: &Estate,
    now: &Items<RemoteCollector>,
    options: &Options,
) -> Forecast<RemoteCollector> {
    let mut forecast = Forecast { items: now.clone(), calls: 0, obstacles: Vec::new() };
    let (mut withdrawals, mut writes) = (Queue::default(), Queue::default());
    for (id, line) in claimants(estate) {
        let mut staying = line.iter().filter(|object| object.meta.deleted.is_none());
        let (first, heir) = (line[0], staying.next());
        let mut object = |object: &CollectorObject, reason, message| {
            let object = object.meta.key.to_string();
            forecast.obstacles.push(Obstacle { kind: Kind::Collector, object, reason, message });
        };
        for (rival, owner) in staying.zip(heir.into_iter().cycle()) {
            object(rival, "Conflict", format!("the ID {id} belongs to the Collector {}", owner.meta.key));
        }
        let Some(remote) = forecast.items.get_mut(id).filter(|_| first.readable) else { continue };
        if first.meta.deleted.is_some()
            && first.deletion_policy.unwrap_or(options.deletion_policy) == DeletionPolicy::Delete
        {
            let ops = withdrawal(first.owners.iter(), remote);
            if !ops.is_empty() {
                *remote = Arc::new(remote.after(&ops));
                withdrawals.set(id, Some(Job { ops, whole: false, cohort: 0 }));
            }
        }
        let Some(owner) = heir.filter(|heir| heir.readable) else { continue };
        let resolution = resolve(estate, owner, remote, &owner.owners, options.report_drift);
        for (skipped, why) in &resolution.skipped {
            object(owner, "ValidationError", format!("{} of {} is not set, because {why}", skipped.key, skipped.owner));
        }
        if let Some(key) = resolution.drifted.first().filter(|_| options.report_drift) {
            object(owner, "Drifted", format!("{key} was changed in Fleet, and --drift=report leaves it so"));
        }
        if resolution.needs_write() {
            let mut after = remote.after(&resolution.ops);
            if resolution.profile_differs {
                (after.name, after.enabled) =
                    (owner.name.clone().unwrap_or(after.name), owner.wanted_switch().or(after.enabled));
            }
            *remote = Arc::new(after);
            writes.set(id, Some(Job { ops: resolution.ops, whole: resolution.profile_differs, cohort: 0 }));
        }
    }
    Forecast { calls: withdrawals.calls() + writes.calls(), ..forecast }
}
