//! Runs the reconcilers' own planners against a copy of Fleet, until nothing is left to do.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    resources::{Kind, LastWrite},
    watch::Key,
};

use super::inventory::Obstacle;
use crate::{
    attributes::{
        collector::CollectorObject,
        objects::Objects as AttributeObjects,
        queue::{Job, Queue},
        resolve::{resolve, withdrawal},
    },
    fleet::{RemoteCollector, RemotePipeline, snapshot::Items},
    interned::Text,
    pipelines::plan::{self, Objects, Options, Step, Verdict},
    reason::Reason,
    setback::Setback,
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
        let before = (forecast.calls, objects.len());
        let keys: Vec<Key> = objects.keys().cloned().collect();
        forecast.obstacles.clear();
        for (key, verdict) in keys.iter().zip(plan::plan(objects, Some(&forecast.items), options)) {
            match verdict {
                Verdict::Release(_) => _ = objects.remove(key),
                Verdict::Blocked(Setback { reason, message, .. }) => {
                    forecast.obstacles.push(Obstacle {
                        kind: Kind::Pipeline,
                        object: key.to_string(),
                        reason,
                        message,
                    });
                }
                Verdict::Write { step, .. } => forecast.take(&step, key, objects, options),
                _ => {}
            }
        }
        if before == (forecast.calls, objects.len()) {
            break;
        }
    }
    forecast
}

impl Forecast<RemotePipeline> {
    fn take(&mut self, step: &Step, key: &Key, objects: &mut Objects, options: &Options) {
        self.calls += 1;
        let object = &objects[key];
        let mut stored = plan::outgoing(object, step.basis().map(Arc::as_ref), options);
        match step {
            Step::Delete(pipeline) => {
                self.items.remove(&pipeline.id);
                return;
            }
            Step::HandOver(pipeline, heir) => {
                self.items
                    .insert(pipeline.id.clone(), plan::handed_over(pipeline, object, &objects[heir], options).into());
                return;
            }
            Step::Create(_) => stored.id = format!("new-{}", self.calls).as_str().into(),
            Step::Update(basis, fields) => {
                stored.id = basis.id.clone();
                // Fleet would format unchanged contents as it did before.
                if !fields.contains(&"contents") {
                    stored.contents = basis.contents.clone();
                }
            }
        }
        let generation = object.meta.generation;
        let write = LastWrite { sent: object.digest.clone(), stored: stored.contents_digest().into(), generation };
        objects.entry(key.clone()).and_modify(|object| object.last_write = Some(write));
        self.items.insert(stored.id.clone(), Arc::new(stored));
    }
}

/// The objects of each collector ID, the owner first.
pub(super) fn claimants(objects: &AttributeObjects) -> BTreeMap<&Text, Vec<&CollectorObject>> {
    let mut by_id = BTreeMap::<_, Vec<_>>::new();
    objects.collectors.values().for_each(|object| by_id.entry(&object.id).or_default().push(&**object));
    by_id.values_mut().for_each(|line| line.sort_by_key(|object| object.seniority()));
    by_id
}

pub(super) fn collectors(
    objects: &AttributeObjects,
    now: &Items<RemoteCollector>,
    options: &Options,
) -> Forecast<RemoteCollector> {
    let mut forecast = Forecast { items: now.clone(), calls: 0, obstacles: Vec::new() };
    let (mut withdrawals, mut writes) = (Queue::default(), Queue::default());
    for (id, line) in claimants(objects) {
        let mut staying = line.iter().filter(|object| object.meta.deleted.is_none());
        let (first, heir) = (line[0], staying.next());
        let mut object = |object: &CollectorObject, reason: Reason, message| {
            let object = object.meta.key.to_string();
            forecast.obstacles.push(Obstacle { kind: Kind::Collector, object, reason: reason.name(), message });
        };
        for (rival, owner) in staying.zip(heir.into_iter().cycle()) {
            object(rival, Reason::Conflict, format!("the ID {id} belongs to the Collector {}", owner.meta.key));
        }
        let Some(remote) = forecast.items.get_mut(id).filter(|_| first.readable) else { continue };
        if first.meta.deleted.is_some() && !options.orphans(first.deletion_policy) {
            let ops = withdrawal(first.owners.iter(), remote);
            if !ops.is_empty() {
                *remote = Arc::new(remote.after(&ops));
                withdrawals.set(id, Some(Job { ops, whole: false, cohort: 0 }));
            }
        }
        let Some(owner) = heir.filter(|heir| heir.readable) else { continue };
        let resolution = resolve(objects, owner, remote, &owner.owners, options.report_drift);
        for (skipped, why) in &resolution.skipped {
            object(
                owner,
                Reason::ValidationError,
                format!("{} of {} is not set, because {why}", skipped.key, skipped.owner),
            );
        }
        if let Some(key) = resolution.drifted.first().filter(|_| options.report_drift) {
            object(owner, Reason::Drifted, format!("{key} was changed in Fleet, and --drift=report leaves it so"));
        }
        if resolution.needs_write() {
            *remote = Arc::new(resolution.applied_to(remote, owner));
            writes.set(id, Some(Job { ops: resolution.ops, whole: resolution.profile_differs, cohort: 0 }));
        }
    }
    Forecast { calls: withdrawals.calls() + writes.calls(), ..forecast }
}
