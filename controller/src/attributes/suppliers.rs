//! The policies and syncs of both scopes. It keeps their layers current, and says whose collectors have to be looked at.

use std::{collections::BTreeMap, mem, sync::Arc};

use fleet_shared::{
    resources::{InForce, Kind, OwnerKind, RemoteAttributePolicySpec},
    watch::{Key, Stored},
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    assess::View,
    coverage::Coverage,
    holds::{Asked, Change, Counter, Inputs, SupplierEdits},
    layers::{Layers, Moved, Stage},
    objects::Objects,
    policies::{Policies, PolicyObject},
    reach::Survey,
    selector::Subject,
    stage::{Circumstances, Life, Lives, SupplierDeletion},
    syncs::{SyncObject, Syncs},
    task::Effects,
};
use crate::{
    claims::Claims, clock::earliest, cluster::Reporter, controls::HeldChange, interned::Text, metrics::Count,
    reason::Reason, sources::Fetched,
};

/// Whom a fetch concerns.
pub(super) enum Answered {
    /// It has failed, is held, or brings nothing new.
    Nobody,
    /// Only these, whose records differ from those of the last answer.
    For(Vec<Text>),
    All(Moved),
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
        layers: &mut Layers,
        edits: &mut SupplierEdits,
        effects: &mut Effects,
    ) -> (bool, Option<Moved>) {
        let owner_kind = match kind {
            Kind::RemoteAttributePolicy => OwnerKind::RemoteAttributePolicy,
            Kind::ClusterAttributePolicy => OwnerKind::ClusterAttributePolicy,
            Kind::ClusterAttributeSync => OwnerKind::ClusterAttributeSync,
            _ => OwnerKind::ExternalAttributeSync,
        };
        let before = layers.selector(owner_kind, &key.name).cloned();
        let is_policy = matches!(kind, Kind::RemoteAttributePolicy | Kind::ClusterAttributePolicy);
        let offering = |layers: &Layers| {
            let sync = layers.syncs.get(&key.name).filter(|_| !is_policy)?;
            Some((sync.keys.clone(), sync.records.as_ref().map(Arc::as_ptr)))
        };
        let offered = offering(layers);
        let (asked, is_edited) = match is_policy {
            true => self.take_policy(key, stored),
            false => self.take_sync(key, stored, layers, effects),
        };
        let is_readable = asked.is_some() || stored.is_none();
        // An edit moves nothing until it comes into force, but for the keys that a sync maps.
        let mut has_moved = before.is_none() || offering(layers) != offered;
        match asked {
            Some(asked) => {
                let in_force = edits.handle_object(owner_kind, asked, layers);
                if has_moved || (is_edited && !is_policy) {
                    layers.set_version(owner_kind, key, Some(&in_force));
                }
            }
            None if is_readable && !kind.is_fleet_wide() && before.is_some() => edits.handle_deletion(owner_kind, key),
            None => {
                edits.forget(owner_kind, key);
                layers.set_version(owner_kind, key, None);
                has_moved = true;
            }
        }
        // A new one is to do nothing until its stage has been worked out.
        if kind.is_fleet_wide() && (before.is_none() || layers.selector(owner_kind, &key.name).is_none()) {
            let stage = if stored.is_some() && is_readable { Stage::Held } else { Stage::Active };
            layers.set_stage((owner_kind, Text::from(&*key.name)), stage);
        }
        if is_edited {
            effects.reports.count(Count::Changed(kind));
        }
        (is_readable, has_moved.then(|| Moved { kind: owner_kind, key: key.clone(), before }))
    }

    /// Gives what it asks for if it can be read, and whether that is something else now.
    fn take_policy(&mut self, key: &Key, stored: Option<&Stored>) -> (Option<Asked>, bool) {
        let object = stored.and_then(|stored| PolicyObject::read(key.clone(), stored).ok());
        if key.namespace.is_empty() {
            let life = |PolicyObject { meta, spec, status, .. }| Life {
                meta,
                deletion_policy: spec.terms.deletion_policy,
                observed_generation: status.observed_generation,
                conditions: status.conditions,
            };
            self.policy_lives.take(key, object.clone().map(life));
        }
        let asked = object.as_ref().map(|object| {
            let RemoteAttributePolicySpec { selector, attributes, priority } = object.spec.policy.clone();
            let version =
                InForce { selector: Some(selector), attributes, priority, overridable: object.spec.terms.overridable };
            Asked::of(object, version, object.status.observed_generation, object.status.in_force.clone())
        });
        (asked, self.scope(&key.namespace).policies.take(key, object))
    }

    fn take_sync(
        &mut self,
        key: &Key,
        stored: Option<&Stored>,
        layers: &mut Layers,
        effects: &mut Effects,
    ) -> (Option<Asked>, bool) {
        let object = stored.and_then(|stored| SyncObject::read(key.clone(), stored).ok());
        if key.namespace.is_empty() {
            let life = |SyncObject { meta, spec, status, .. }| Life {
                meta,
                deletion_policy: spec.terms.deletion_policy,
                observed_generation: status.observed_generation,
                conditions: status.conditions,
            };
            self.sync_lives.take(key, object.clone().map(life));
        }
        let asked = object.as_ref().map(|object| {
            let selector = Some(object.spec.sync.selector.clone());
            let version = InForce { selector, overridable: object.spec.terms.overridable, ..InForce::default() };
            Asked::of(object, version, object.status.observed_generation, object.status.in_force.clone())
        });
        let is_edited = self.scope(&key.namespace).syncs.take(key, object, layers, effects);
        if is_edited {
            self.waiting.remove(key);
        }
        (asked, is_edited)
    }

    pub(super) fn take_fetch(&mut self, fetched: Fetched) {
        self.waiting.insert(fetched.key.clone(), fetched);
    }

    /// Takes in the fetches that can be judged. Until their losses can be counted, those are the ones that have failed.
    pub(super) fn judge_fetches(
        &mut self,
        objects: &mut Objects,
        counter: &mut Counter,
        inputs: &Inputs<'_>,
        are_due: bool,
        effects: &mut Effects,
    ) -> Vec<(Key, Answered)> {
        let mut judged = Vec::new();
        for (key, fetched) in mem::take(&mut self.waiting) {
            let kind = if key.namespace.is_empty() {
                OwnerKind::ClusterAttributeSync
            } else {
                OwnerKind::ExternalAttributeSync
            };
            let any_answer = Change::Answer(kind, &key, &Arc::default());
            if fetched.harvest.is_ok()
                && (!are_due || !inputs.can_see || counter.check(any_answer, objects, inputs).is_err())
            {
                self.waiting.insert(key, fetched);
                continue;
            }
            let records = self.scope(&key.namespace).syncs.take_fetch(fetched, objects, counter, inputs, effects);
            let sync = objects.layers_mut(&key).syncs.get_mut(&key.name);
            let (Some(records), Some(sync)) = (records, sync) else {
                judged.push((key, Answered::Nobody));
                continue;
            };
            let answered = if sync.has_answer(&records) {
                Answered::Nobody
            } else if sync.is_whole_answer && kind.is_fleet_wide() {
                let listed = inputs.view.listing.items.values();
                let differing = listed.filter(|remote| sync.differs_for(Subject::of(remote), &records));
                Answered::For(differing.map(|remote| remote.id.clone()).collect())
            } else {
                Answered::All(Moved { kind, key: key.clone(), before: None })
            };
            sync.take_records(records);
            judged.push((key, answered));
        }
        judged
    }

    /// Whether the cluster-scoped sync `key` has ever asked its source.
    pub(super) fn has_tried(&self, key: &Key) -> bool {
        self.fleet_wide.syncs.has_tried(key)
    }

    pub(super) fn has_unjudged_answer(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn held_answers(&self) -> Vec<HeldChange> {
        self.namespaced.syncs.held_answers().chain(self.fleet_wide.syncs.held_answers()).cloned().collect()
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
        let wait = &objects.deletion_wait;
        for (kind, name, stage) in self.policy_lives.stages(wait, view).chain(self.sync_lives.stages(wait, view)) {
            let Some(layers) = objects.layers.get_mut("").filter(|layers| layers.stage(kind, &name) != stage) else {
                continue;
            };
            moved.push(Moved { kind, key: Key::new("", &name), before: None });
            layers.set_stage((kind, name), stage);
        }
        moved
    }

    /// Since when each cluster-scoped supplier has been on its way out, and from how many collectors.
    pub(super) fn deletions(&self, claims: &Claims, view: &View<'_>) -> Vec<SupplierDeletion> {
        [self.policy_lives.deletions(claims, view), self.sync_lives.deletions(claims, view)].concat()
    }

    pub(super) fn take_survey(
        &mut self,
        namespace: &Arc<str>,
        mut survey: Survey,
        objects: &Objects,
        edits: &SupplierEdits,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        let Some(layers) = objects.layers.get(namespace) else { return };
        let scope = self.scope(namespace);
        scope.policies.take_survey(namespace, layers, &mut survey, edits, now);
        scope.syncs.take_survey(namespace, layers, &mut survey, edits, effects, now);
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
