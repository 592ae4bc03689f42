//! Reads the cluster's objects once, into the forms that the reconcilers plan from.

use anyhow::Result;
use fleet_shared::{
    conditions,
    matchers::{Matcher, Reading},
    resources::{
        ExternalAttributeSyncSpec, ExternalAttributeSyncStatus, Kind, RemoteAttributePolicySpec,
        RemoteAttributePolicyStatus,
    },
    watch::{Key, Stored},
};
use serde::Serialize;

use super::{overlay::Overlay, terminal::tell};
use crate::{
    attributes::{
        collector::CollectorObject,
        layers::{Policy, Sync},
        objects::Objects as AttributeObjects,
    },
    cluster::{Cluster, Document, Object},
    pipelines::{
        object::{Mode, PipelineObject},
        plan::Objects,
    },
    reason::Reason,
};

/// The kinds that have a say in attributes.
pub(super) const ATTRIBUTE_KINDS: [Kind; 3] =
    [Kind::Collector, Kind::RemoteAttributePolicy, Kind::ExternalAttributeSync];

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
                if cluster.covers(&key.namespace) {
                    inventory.add(kind, key, &object);
                } else {
                    inventory.notes.push(format!("the {kind} {key} is outside --watch-namespace"));
                }
            }
        }
        Ok(inventory)
    }

    fn add(&mut self, kind: Kind, key: Key, document: &impl Document) {
        let read = match kind {
            Kind::Pipeline => self.add_pipeline(&key, document),
            Kind::Collector => CollectorObject::read(key.clone(), document).and_then(|object| {
                let readable = object.readable;
                self.attributes.collectors.insert(key.clone(), Box::new(object));
                readable.then_some(None)
            }),
            Kind::RemoteAttributePolicy => self.add_policy(&key, document),
            _ => self.add_sync(&key, document),
        };
        let (reason, message) = match read {
            Some(None) => return,
            Some(Some(why)) => (Reason::ValidationError.name(), why),
            None => {
                if matches!(kind, Kind::RemoteAttributePolicy | Kind::ExternalAttributeSync) {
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
        let object =
            Object::<RemoteAttributePolicySpec, RemoteAttributePolicyStatus>::read(key.clone(), document).ok()?;
        let policy = Some(Policy::new(key, &object.spec)).filter(|_| object.meta.deleted.is_none());
        let fault = policy.as_ref().and_then(|policy| policy.selector.matchers.clone().err());
        self.attributes.layers_mut(key).set_policy(&key.name, policy);
        Some(fault)
    }

    fn add_sync(&mut self, key: &Key, document: &impl Document) -> Option<Option<String>> {
        let Object { meta, spec, status, .. } =
            Object::<ExternalAttributeSyncSpec, ExternalAttributeSyncStatus>::read(key.clone(), document).ok()?;
        if meta.deleted.is_some() {
            return Some(None);
        }
        let sync = Sync::new(key, &spec, &status);
        if sync.records.is_none() || !conditions::is_ready(&status.conditions, meta.generation) {
            self.notes.push(format!(
                "the sync {key} is not fetched here, and its status has no whole result for this spec; its keys may change"
            ));
        }
        let fault = sync.selector.matchers.clone().err();
        self.attributes.layers_mut(key).syncs.insert(key.name.clone(), sync);
        Some(fault)
    }
}
