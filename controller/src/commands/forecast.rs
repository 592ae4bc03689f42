//! Runs the reconcilers' own planners against a copy of Fleet, until nothing is left to do.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    resources::{Kind, LastWrite},
    watch::Key,
};

use super::inventory::{Inventory, Obstacle};
use crate::{
    attributes::{
        collector::{Assignment, CollectorObject},
        objects::Objects as AttributeObjects,
        queue::{Job, Queue},
        resolve::{Basis, Resolution, Say, resolve, resolve_from},
    },
    fleet::{Readers, RemoteCollector, RemotePipeline, snapshot::Items},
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

/// Without `readers`, nothing is sent key by key.
pub(super) fn collectors(
    inventory: &Inventory,
    now: &Items<RemoteCollector>,
    readers: Option<&Readers>,
    options: &Options,
) -> Forecast<RemoteCollector> {
    let objects = &inventory.attributes;
    let mut forecast = Forecast { items: now.clone(), calls: 0, obstacles: Vec::new() };
    let mut withdrawals = Queue::default();
    let mut writes = Queue::default();
    let claimants = claimants(objects);
    for (id, line) in &claimants {
        let mut staying = line.iter().filter(|object| object.meta.deleted.is_none());
        let heir = staying.next();
        for (rival, owner) in staying.zip(heir.into_iter().cycle()) {
            let why = format!("the ID {id} belongs to the Collector {}", owner.meta.key);
            forecast.obstacles.push(obstacle(Kind::Collector, &rival.meta.key, Reason::Conflict, why));
        }
    }
    for (id, remote) in &mut forecast.items {
        let line = claimants.get(id).map_or(&[][..], Vec::as_slice);
        let first = line.first().copied();
        let heir = line.iter().copied().find(|object| object.meta.deleted.is_none());
        let without_object = |say, object, remote: &RemoteCollector| {
            let owned = inventory.owned(object, remote, options);
            resolve_from(objects, say, remote, Basis { owned: &owned, ..Basis::default() }, options.report_drift)
        };
        let withdraws = |first: &&CollectorObject| {
            first.readable && first.meta.deleted.is_some() && !options.orphans(first.deletion_policy)
        };
        if let Some(leaving) = first.filter(withdraws) {
            let ops = without_object(Say::Leaving, Some(leaving), remote).ops;
            if !ops.is_empty() {
                *remote = Arc::new(remote.after(&ops));
                withdrawals.set(id, Some(Job { ops, whole: false, cohort: 0 }));
            }
        }
        let owner = heir.filter(|heir| heir.readable && first.is_some_and(|first| first.readable));
        let resolution = match owner {
            Some(owner) => {
                resolve(objects, owner, remote, &inventory.owned(Some(owner), remote, options), options.report_drift)
            }
            None => without_object(Say::Silent, None, remote),
        };
        forecast.obstacles.extend(shortfalls(id, owner, &resolution, options));
        if resolution.needs_write() {
            *remote = Arc::new(
                owner.map_or_else(|| remote.after(&resolution.ops), |owner| resolution.applied_to(remote, owner)),
            );
            writes.set(id, Some(Job { ops: resolution.ops, whole: resolution.profile_differs, cohort: 0 }));
        }
    }
    Forecast { calls: withdrawals.count_calls(readers) + writes.count_calls(readers), ..forecast }
}

fn obstacle(kind: Kind, object: &impl ToString, reason: Reason, message: String) -> Obstacle {
    Obstacle { kind, object: object.to_string(), reason: reason.name(), message }
}

/// Each is the Collector's, or where there is none, the supplier's.
fn shortfalls(id: &Text, owner: Option<&CollectorObject>, resolution: &Resolution, options: &Options) -> Vec<Obstacle> {
    let of = |ours: Option<&Assignment>, reason, message: String| match (owner, ours) {
        (Some(owner), _) => Some(obstacle(Kind::Collector, &owner.meta.key, reason, message)),
        (None, ours) => ours.map(|ours| obstacle(ours.kind.kind(), &ours.owner, reason, format!("on {id}: {message}"))),
    };
    let mut obstacles = Vec::new();
    for (skipped, why) in &resolution.skipped {
        let why = format!("{} of {} is not set, because {why}", skipped.key, skipped.owner);
        obstacles.extend(of(Some(skipped), Reason::ValidationError, why));
    }
    if let Some(key) = resolution.drifted.first().filter(|_| options.report_drift) {
        let ours = resolution.assignments.iter().find(|ours| ours.key == *key);
        obstacles.extend(of(
            ours,
            Reason::Drifted,
            format!("{key} was changed in Fleet, and --drift=report leaves it so"),
        ));
    }
    obstacles
}
