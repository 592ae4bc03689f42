//! The policies and syncs of both scopes. It keeps their layers current, and says whose collectors have to be looked at.

use std::{collections::BTreeMap, mem, sync::Arc};

use fleet_shared::{
    resources::{Kind, OwnerKind},
    watch::{Key, Stored},
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    assess::View,
    coverage::Coverage,
    layers::Stage,
    objects::Objects,
    policies::{Policies, PolicyObject},
    reach::Survey,
    selector::Selector,
    stage::{Circumstances, Life, Lives},
    syncs::{SyncObject, Syncs},
    task::Effects,
};
use crate::{
    claims::Claims, clock::earliest, cluster::Reporter, interned::Text, metrics::Count, reason::Reason,
    sources::Fetched,
};

/// A supplier that asks for something else now.
pub(super) struct Moved {
    pub(super) kind: OwnerKind,
    pub(super) key: Key,
    /// Its selector before, if that was another. The layers have its present one.
    pub(super) before: Option<Selector>,
}

/// The two kinds of one scope.
struct Scope {
    policies: Policies,
    syncs: Syncs,
}

pub(super) struct Suppliers {
    namespaced: Scope,
    fleet_wide: Scope,
    policy_lives: Lives,
    sync_lives: Lives,
    /// Fetches that cannot be judged until the collectors are known.
    waiting: BTreeMap<Key, Fetched>,
}

impl Suppliers {
    pub(super) fn new(policy_writers: usize) -> Self {
        let scope = |policy, sync| Scope { policies: Policies::new(policy, policy_writers), syncs: Syncs::new(sync) };
        Self {
            namespaced: scope(OwnerKind::RemoteAttributePolicy, OwnerKind::ExternalAttributeSync),
            fleet_wide: scope(OwnerKind::ClusterAttributePolicy, OwnerKind::ClusterAttributeSync),
            policy_lives: Lives::new(OwnerKind::ClusterAttributePolicy),
            sync_lives: Lives::new(OwnerKind::ClusterAttributeSync),
            waiting: BTreeMap::new(),
        }
    }

    fn scope(&mut self, namespace: &str) -> &mut Scope {
        if namespace.is_empty() { &mut self.fleet_wide } else { &mut self.namespaced }
    }

    fn reporters(&mut self) -> [&mut Reporter; 4] {
        let Self { namespaced, fleet_wide, .. } = self;
        [
            &mut namespaced.policies.reporter,
            &mut namespaced.syncs.reporter,
            &mut fleet_wide.policies.reporter,
            &mut fleet_wide.syncs.reporter,
        ]
    }

    /// Takes a version of an object, or its end. Gives whether it could be read, and what has moved.
    pub(super) fn take(
        &mut self,
        kind: Kind,
        key: &Key,
        stored: Option<&Stored>,
        objects: &mut Objects,
        effects: &mut Effects,
    ) -> (bool, Option<Moved>) {
        let owner_kind = match kind {
            Kind::RemoteAttributePolicy => OwnerKind::RemoteAttributePolicy,
            Kind::ClusterAttributePolicy => OwnerKind::ClusterAttributePolicy,
            Kind::ClusterAttributeSync => OwnerKind::ClusterAttributeSync,
            _ => OwnerKind::ExternalAttributeSync,
        };
        let before = objects.layers_mut(key).selector(owner_kind, &key.name).cloned();
        let (is_readable, has_moved) = match kind {
            Kind::RemoteAttributePolicy | Kind::ClusterAttributePolicy => self.take_policy(key, stored, objects),
            _ => self.take_sync(key, stored, objects, effects),
        };
        let layers = objects.layers_mut(key);
        // A new one is to do nothing until its stage has been worked out.
        if kind.is_fleet_wide() && (before.is_none() || layers.selector(owner_kind, &key.name).is_none()) {
            let stage = if stored.is_some() && is_readable { Stage::Held } else { Stage::Active };
            layers.set_stage((owner_kind, Text::from(&*key.name)), stage);
        }
        if has_moved {
            effects.reports.count(Count::Changed(kind));
        }
        (is_readable, has_moved.then(|| Moved { kind: owner_kind, key: key.clone(), before }))
    }

    fn take_policy(&mut self, key: &Key, stored: Option<&Stored>, objects: &mut Objects) -> (bool, bool) {
        let read = stored.map(|stored| PolicyObject::read(key.clone(), stored)).transpose();
        let is_readable = read.is_ok();
        let object = read.ok().flatten();
        if key.namespace.is_empty() {
            let life = |PolicyObject { meta, spec, status, .. }| Life {
                meta,
                deletion_policy: spec.terms.deletion_policy,
                observed_generation: status.observed_generation,
                conditions: status.conditions,
            };
            self.policy_lives.take(key, object.clone().map(life));
        }
        let policies = &mut self.scope(&key.namespace).policies;
        let has_moved = policies.take(key, object);
        if has_moved {
            objects.layers_mut(key).set_policy(&key.name, policies.layer(key));
        }
        (is_readable, has_moved)
    }

    fn take_sync(
        &mut self,
        key: &Key,
        stored: Option<&Stored>,
        objects: &mut Objects,
        effects: &mut Effects,
    ) -> (bool, bool) {
        let read = stored.map(|stored| SyncObject::read(key.clone(), stored)).transpose();
        let is_readable = read.is_ok();
        let object = read.ok().flatten();
        if key.namespace.is_empty() {
            let life = |SyncObject { meta, spec, status, .. }| Life {
                meta,
                deletion_policy: spec.terms.deletion_policy,
                observed_generation: status.observed_generation,
                conditions: status.conditions,
            };
            self.sync_lives.take(key, object.clone().map(life));
        }
        let has_moved = self.scope(&key.namespace).syncs.take(key, object, objects.layers_mut(key), effects);
        if has_moved {
            self.waiting.remove(key);
        }
        (is_readable, has_moved)
    }

    pub(super) fn take_fetch(&mut self, fetched: Fetched) {
        self.waiting.insert(fetched.key.clone(), fetched);
    }

    /// Takes in the fetches that can be judged. Until the collectors `are_known`, those are the ones that have failed.
    pub(super) fn judge_fetches(
        &mut self,
        are_known: bool,
        objects: &mut Objects,
        claims: &Claims,
        effects: &mut Effects,
        view: &View<'_>,
    ) -> Vec<(Key, Option<Moved>)> {
        let mut judged = Vec::new();
        for (key, fetched) in mem::take(&mut self.waiting) {
            if !are_known && fetched.harvest.is_ok() {
                self.waiting.insert(key, fetched);
                continue;
            }
            let kind = if key.namespace.is_empty() {
                OwnerKind::ClusterAttributeSync
            } else {
                OwnerKind::ExternalAttributeSync
            };
            let records = self.scope(&key.namespace).syncs.take_fetch(fetched, objects, claims, effects, view);
            let mut moved = None;
            if let (Some(records), Some(sync)) = (records, objects.layers_mut(&key).syncs.get_mut(&key.name)) {
                let is_same =
                    sync.is_whole_answer && sync.join == sync.next_join && sync.records.as_deref() == Some(&records);
                sync.take_records(records);
                moved = (!is_same).then(|| Moved { kind, key: key.clone(), before: None });
            }
            judged.push((key, moved));
        }
        judged
    }

    pub(super) fn held_answers(&self) -> usize {
        self.namespaced.syncs.held_answers() + self.fleet_wide.syncs.held_answers()
    }

    /// Asks the sources again whose held answers have been approved.
    pub(super) fn fetch_approved(&mut self, effects: &mut Effects, view: &View<'_>) {
        self.namespaced.syncs.fetch_approved(effects, view);
        self.fleet_wide.syncs.fetch_approved(effects, view);
    }

    pub(super) fn have_all_fetched(&self) -> bool {
        self.namespaced.syncs.have_all_tried() && self.fleet_wide.syncs.have_all_tried()
    }

    /// Brings the stages in the layers up to date.
    pub(super) fn follow_stages(&self, objects: &mut Objects, view: &View<'_>) -> Vec<Moved> {
        let mut moved = Vec::new();
        for (kind, name, stage) in self.policy_lives.stages(view).chain(self.sync_lives.stages(view)) {
            let Some(layers) = objects.layers.get_mut("").filter(|layers| layers.stage(kind, &name) != stage) else {
                continue;
            };
            moved.push(Moved { kind, key: Key::new("", &name), before: None });
            layers.set_stage((kind, name), stage);
        }
        moved
    }

    /// Since when each cluster-scoped supplier has been on its way out, and from how many collectors.
    pub(super) fn deletions(&self, claims: &Claims, view: &View<'_>) -> Vec<(Timestamp, usize)> {
        [self.policy_lives.deletions(claims, view), self.sync_lives.deletions(claims, view)].concat()
    }

    pub(super) fn take_survey(
        &mut self,
        namespace: &Arc<str>,
        mut survey: Survey,
        objects: &Objects,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        let Some(layers) = objects.layers.get(namespace) else { return };
        let scope = self.scope(namespace);
        scope.policies.take_survey(namespace, layers, &mut survey, now);
        scope.syncs.take_survey(namespace, layers, &mut survey, effects, now);
    }

    /// Writes finalizers and statuses, as far as there is room.
    pub(super) fn report(&mut self, circumstances: &Circumstances<'_>, coverage: &Coverage, effects: &mut Effects) {
        let reports = &mut effects.reports;
        let Scope { policies, syncs } = &mut self.fleet_wide;
        for (kind, lives, reporter) in [
            (OwnerKind::ClusterAttributePolicy, &self.policy_lives, &mut policies.reporter),
            (OwnerKind::ClusterAttributeSync, &self.sync_lives, &mut syncs.reporter),
        ] {
            let hindrance = |name: &Text| {
                coverage.shortfall(&(kind, name.clone())).filter(|setback| setback.reason != Reason::Applying).cloned()
            };
            lives.report(circumstances, hindrance, reporter, reports);
        }
        policies.report(reports);
        self.namespaced.policies.report(reports);
    }

    pub(super) fn written(&mut self, kind: Kind, key: &Key, now: Instant) {
        let scope = self.scope(&key.namespace);
        match kind {
            Kind::RemoteAttributePolicy | Kind::ClusterAttributePolicy => scope.policies.reporter.written(key, now),
            _ => scope.syncs.reporter.written(key, now),
        }
    }

    /// Takes the objects whose writes have had no echo in time.
    pub(super) fn overdue(&mut self, now: Instant) -> Vec<Key> {
        self.reporters().into_iter().flat_map(|reporter| reporter.overdue(now)).collect()
    }

    pub(super) fn wake_at(&mut self, view: &View<'_>) -> Option<Instant> {
        let of_writes = earliest(self.reporters().map(|reporter| reporter.wake_at()));
        earliest([of_writes, self.policy_lives.wake_at(view), self.sync_lives.wake_at(view)])
    }
}
