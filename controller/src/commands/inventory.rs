//! Reads the cluster's objects once, into the forms that the reconcilers plan from.

use anyhow::{Result, anyhow};
use fleet_shared::{
    conditions,
    matchers::{Matcher, Reading},
    resources::{
        ClusterAttributePolicySpec, ClusterAttributeSyncSpec, ClusterTerms, DeletionPolicy, ExternalAttributeSyncSpec,
        ExternalAttributeSyncStatus, Kind, OwnerKind, RemoteAttributePolicyStatus,
    },
    watch::{Key, Stored},
};
use serde::Serialize;

use super::{overlay::Overlay, terminal::tell};
use crate::{
    attributes::{
        collector::{Assignment, CollectorObject},
        layers::{Policy, Supplier, Sync},
        objects::Objects as AttributeObjects,
        resolve::{Offer, Say, offers_for},
        selector::Subject,
    },
    cluster::{Cluster, Document, Meta, Object},
    fleet::RemoteCollector,
    pipelines::{
        object::{Mode, PipelineObject},
        plan::Objects,
    },
    reason::Reason,
    settings::Options,
    sources::Sources,
};

/// The kinds that have a say in attributes.
pub(super) const ATTRIBUTE_KINDS: [Kind; 5] = [
    Kind::Collector,
    Kind::RemoteAttributePolicy,
    Kind::ExternalAttributeSync,
    Kind::ClusterAttributePolicy,
    Kind::ClusterAttributeSync,
];

/// An object that cannot have its way.
#[derive(Debug, Serialize)]
pub(super) struct Obstacle {
    pub(super) kind: Kind,
    pub(super) object: String,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

#[derive(Debug, Default)]
pub(super) struct Inventory {
    pub(super) pipelines: Objects,
    pub(super) attributes: AttributeObjects,
    /// The cluster-scoped policies and syncs as they are stored. What they ask for is taken to be theirs in Fleet.
    pub(super) stored: AttributeObjects,
    /// Those of them that are being deleted, each with its own deletion policy.
    pub(super) leaving: Vec<(Supplier, Option<DeletionPolicy>)>,
    /// The syncs whose status has no whole result for their spec.
    pub(super) unfetched: Vec<(Key, ExternalAttributeSyncSpec)>,
    pub(super) obstacles: Vec<Obstacle>,
    /// What there is no telling about.
    pub(super) notes: Vec<String>,
}

impl Inventory {
    /// The objects of `kinds`, as they would be after the overlay is applied.
    pub(super) async fn read(cluster: &Cluster, kinds: &[Kind], overlay: &mut Overlay) -> Result<Self> {
        let mut inventory = Self::default();
        inventory.attributes.switched_off = ATTRIBUTE_KINDS.into_iter().filter(|kind| !kinds.contains(kind)).collect();
        for &kind in kinds {
            let (mut count, mut outcome) = (0, Ok(()));
            let visit = |stored: Stored| {
                let key = stored.key();
                count += 1;
                if count % 5000 == 0 {
                    tell(&format!("read {count} {} so far", kind.plural()));
                }
                inventory.add_stored(kind, &key, &stored);
                if !overlay.concerns(kind, &key) {
                    return inventory.add(kind, key, &stored);
                }
                match overlay.lay_over(kind, &key, stored.parse().unwrap_or_default()) {
                    Ok(object) => inventory.add(kind, key, &object),
                    Err(error) => outcome = Err(error),
                }
            };
            cluster.each(kind, visit).await?;
            outcome?;
            for (key, object) in overlay.take_new(kind) {
                if !kind.is_namespaced() || cluster.covers(&key.namespace) {
                    inventory.add(kind, key, &object);
                } else {
                    inventory.notes.push(format!("the {kind} {key} is outside --watch-namespace"));
                }
            }
        }
        Ok(inventory)
    }

    /// Gives the syncs that lack them their records.
    pub(super) async fn fetch(&mut self, sources: &Sources) -> Result<()> {
        for (key, spec) in std::mem::take(&mut self.unfetched) {
            let harvest =
                sources.fetch_once(&key, &spec, None).await.map_err(|why| anyhow!("the sync {key}: {why}"))?;
            if let Some(sync) = self.attributes.layers_mut(&key).syncs.get_mut(&key.name) {
                sync.take_records(harvest.records);
            }
        }
        Ok(())
    }

    fn add_stored(&mut self, kind: Kind, key: &Key, document: &impl Document) {
        if kind == Kind::ClusterAttributePolicy
            && let Some((_, _, policy)) = read_policy(key, document)
        {
            self.stored.layers_mut(key).set_policy(&key.name, Some(policy));
        }
        if kind == Kind::ClusterAttributeSync
            && let Some((.., sync)) = read_sync(key, document)
        {
            self.stored.layers_mut(key).syncs.insert(key.name.clone(), sync);
        }
    }

    fn add(&mut self, kind: Kind, key: Key, document: &impl Document) {
        let read = match kind {
            Kind::Pipeline => self.add_pipeline(&key, document),
            Kind::Collector => CollectorObject::read(key.clone(), document).and_then(|object| {
                let readable = object.readable;
                self.attributes.collectors.insert(key.clone(), Box::new(object));
                readable.then_some(None)
            }),
            Kind::RemoteAttributePolicy | Kind::ClusterAttributePolicy => self.add_policy(&key, document),
            _ => self.add_sync(&key, document),
        };
        let (reason, message) = match read {
            Some(None) => return,
            Some(Some(why)) => (Reason::ValidationError.name(), why),
            None => {
                if !matches!(kind, Kind::Pipeline | Kind::Collector) {
                    self.attributes.layers_mut(&key).unreadable.insert((kind, key.name.clone()));
                }
                ("Unreadable", "it does not have the shape of its kind, so what it owns is left alone".into())
            }
        };
        self.obstacles.push(Obstacle { kind, object: key.to_string(), reason, message });
    }

    /// Like the other two, it gives `None` for an unreadable object, and else what is wrong with its matchers.
    fn add_pipeline(&mut self, key: &Key, document: &impl Document) -> Option<Option<String>> {
        let object = PipelineObject::read(key.clone(), document)?;
        let (mode, fault) = (object.mode, Matcher::parse_all(&object.wanted.matchers, Reading::Fleet).err());
        self.pipelines.insert(key.clone(), object);
        (mode != Mode::Unreadable).then_some(fault.filter(|_| mode == Mode::Managed))
    }

    fn add_policy(&mut self, key: &Key, document: &impl Document) -> Option<Option<String>> {
        let (meta, terms, policy) = read_policy(key, document)?;
        if meta.deleted.is_some() {
            self.leaving.push(((OwnerKind::ClusterAttributePolicy, policy.owner), terms.deletion_policy));
            return Some(None);
        }
        let fault = policy.selector.matchers.clone().err();
        self.attributes.layers_mut(key).set_policy(&key.name, Some(policy));
        Some(fault)
    }

    fn add_sync(&mut self, key: &Key, document: &impl Document) -> Option<Option<String>> {
        let (Object { meta, spec, status, .. }, sync) = read_sync(key, document)?;
        if meta.deleted.is_some() {
            self.leaving.push(((OwnerKind::ClusterAttributeSync, sync.owner), spec.terms.deletion_policy));
            return Some(None);
        }
        if sync.records.is_none() || !conditions::is_ready(&status.conditions, meta.generation) {
            self.unfetched.push((key.clone(), spec.sync));
        }
        let fault = sync.selector.matchers.clone().err();
        self.attributes.layers_mut(key).syncs.insert(key.name.clone(), sync);
        Some(fault)
    }

    /// What is ours on a collector, as far as that shows without the claims, which few may read.
    pub(super) fn owned(
        &self,
        object: Option<&CollectorObject>,
        remote: &RemoteCollector,
        options: &Options,
    ) -> Vec<Assignment> {
        let mut owned = object.map_or(Vec::new(), |object| object.owners.to_vec());
        let mut add = |ours: Assignment| {
            if remote.remote_attributes.get(&ours.key).is_some() && owned.iter().all(|known| known.key != ours.key) {
                owned.push(ours);
            }
        };
        let subject = Subject::of(remote);
        let syncs = self.stored.fleet_wide().into_iter().flat_map(|layers| layers.syncs.values());
        for sync in syncs.filter(|sync| sync.selector.selects(subject) == Some(true)) {
            for (key, value) in remote.remote_attributes.iter().filter(|(key, _)| sync.keys.contains(key)).cloned() {
                add(Assignment { key, value, kind: OwnerKind::ClusterAttributeSync, owner: sync.owner.clone() });
            }
        }
        for offer in offers_for(&self.stored, Say::Silent, remote, &[]) {
            if let Offer::Value(ours) = offer {
                add(ours);
            }
        }
        let is_orphaned = |ours: &Assignment| {
            self.leaving
                .iter()
                .any(|((kind, owner), policy)| (kind, owner) == (&ours.kind, &ours.owner) && options.orphans(*policy))
        };
        owned.retain(|ours| !is_orphaned(ours));
        owned
    }
}

/// Like a sync, a namespaced policy reads as a cluster-scoped one that leaves its own fields out.
fn read_policy(key: &Key, document: &impl Document) -> Option<(Meta, ClusterTerms, Policy)> {
    let Object { meta, spec, .. } =
        Object::<ClusterAttributePolicySpec, RemoteAttributePolicyStatus>::read(key.clone(), document).ok()?;
    Some((meta, spec.terms, Policy { overridable: spec.terms.overridable, ..Policy::new(key, &spec.policy) }))
}

fn read_sync(
    key: &Key,
    document: &impl Document,
) -> Option<(Object<ClusterAttributeSyncSpec, ExternalAttributeSyncStatus>, Sync)> {
    let object = Object::<ClusterAttributeSyncSpec, ExternalAttributeSyncStatus>::read(key.clone(), document).ok()?;
    let sync = Sync { overridable: object.spec.terms.overridable, ..Sync::new(key, &object.spec.sync, &object.status) };
    Some((object, sync))
}
