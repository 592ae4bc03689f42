//! What each object has to say about a collector's keys, in the order of their precedence.

use fleet_shared::resources::OwnerKind;

use super::{
    collector::{Assignment, CollectorObject},
    layers::{Layers, Lookup, Stage, Sync},
    objects::Objects,
    selector::Subject,
};
use crate::{
    fleet::RemoteCollector,
    interned::{Attributes, Text},
};

/// What one object has to say about one key.
#[derive(Clone, Debug)]
pub enum Offer {
    /// Set it.
    Value(Assignment),
    /// Its supplier cannot be known now, so whatever Fleet has stays.
    Hold(Text),
}

impl Offer {
    /// The key.
    pub fn key(&self) -> &Text {
        let (Self::Value(Assignment { key, .. }) | Self::Hold(key)) = self;
        key
    }

    pub(super) fn value(&self) -> Option<&Assignment> {
        if let Self::Value(wanted) = self { Some(wanted) } else { None }
    }
}

/// The part that the namespaced kinds have in a collector.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Say<'a> {
    /// This object and the layers of its namespace supply it.
    Of(&'a CollectorObject),
    /// What they have set is to come off.
    Leaving,
    /// What they have set, if anything, stays as it is.
    Silent,
}

impl<'a> Say<'a> {
    pub(super) fn object(self) -> Option<&'a CollectorObject> {
        if let Self::Of(collector) = self { Some(collector) } else { None }
    }
}

/// Which moment the offers are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Horizon {
    /// A sync that has no answer yet holds all the keys that it maps.
    #[default]
    Now,
    /// It holds only those that it has won, so a count sees what waits behind it.
    AfterAnswers,
}

/// Collects the offers for one collector.
struct Offers<'a> {
    list: Vec<Offer>,
    objects: &'a Objects,
    subject: Subject<'a>,
    owned: &'a [Assignment],
    horizon: Horizon,
}

impl Offers<'_> {
    fn values(&mut self, attributes: &Attributes, kind: OwnerKind, owner: &Text) {
        for (key, value) in attributes.iter().cloned() {
            self.list.push(Offer::Value(Assignment { key, value, kind, owner: owner.clone() }));
        }
    }

    fn hold_owned(&mut self, is_held: impl Fn(&Assignment) -> bool) {
        self.list.extend(self.owned.iter().filter(|ours| is_held(ours)).map(|ours| Offer::Hold(ours.key.clone())));
    }

    /// The Go operator's ownerName can be wrong, so an unknown object holds all the keys of its kind.
    fn hold_if_unknown(&mut self, kind: OwnerKind, layers: Option<&Layers>) {
        if !self.objects.knows(kind, layers) {
            self.hold_owned(|ours| ours.kind == kind);
        }
    }

    fn sync(&mut self, sync: &Sync, kind: OwnerKind, stage: Stage) {
        match (sync.selector.selects(self.subject), &sync.records) {
            (Some(false), _) => {}
            (Some(true), Some(_)) if stage.sets_keys() => match sync.look_up(self.subject) {
                Lookup::Found(_, record) => self.values(&record.attributes, kind, &sync.owner),
                Lookup::Missing if sync.is_whole_answer => {}
                // Status may have lost the record, and only the source can tell. An ambiguous one sets nothing.
                Lookup::Missing | Lookup::Ambiguous(..) => {
                    self.hold_owned(|ours| ours.kind == kind && ours.owner == sync.owner)
                }
            },
            _ if self.horizon == Horizon::AfterAnswers => {
                self.hold_owned(|ours| ours.kind == kind && ours.owner == sync.owner)
            }
            _ => self.list.extend(sync.keys.iter().cloned().map(Offer::Hold)),
        }
    }

    fn syncs(&mut self, layers: &Layers, kind: OwnerKind, overridable: bool) {
        for sync in layers.syncs.values().filter(|sync| sync.overridable == overridable) {
            let stage = layers.stage(kind, &sync.owner);
            if stage.has_a_say() {
                self.sync(sync, kind, stage);
            }
        }
    }

    fn policies(&mut self, layers: &Layers, kind: OwnerKind, overridable: bool) {
        let mut last_resort = Vec::new();
        let selecting = layers.policies_for(self.subject).into_iter();
        for (policy, is_certain) in selecting.filter(|(policy, _)| policy.overridable == overridable) {
            let held = policy.attributes.iter().map(|(key, _)| Offer::Hold(key.clone()));
            match layers.stage(kind, &policy.owner) {
                Stage::Active | Stage::Doomed if is_certain => self.values(&policy.attributes, kind, &policy.owner),
                Stage::Active | Stage::Doomed => {
                    self.hold_owned(|ours| ours.owner == policy.owner);
                    last_resort.extend(held);
                }
                Stage::New => self.list.extend(held),
                _ => {}
            }
        }
        self.list.extend(last_resort);
    }

    fn fleet_wide(&mut self, overridable: bool) {
        let Some(layers) = self.objects.fleet_wide() else { return };
        self.syncs(layers, OwnerKind::ClusterAttributeSync, overridable);
        self.policies(layers, OwnerKind::ClusterAttributePolicy, overridable);
    }

    fn namespaced(&mut self, collector: &CollectorObject) {
        let layers = self.objects.layers.get(&collector.meta.key.namespace);
        self.hold_if_unknown(OwnerKind::ExternalAttributeSync, layers);
        if let Some(layers) = layers {
            self.syncs(layers, OwnerKind::ExternalAttributeSync, false);
        }
        if !collector.judgement.is_accepted() {
            self.hold_owned(|ours| ours.kind == OwnerKind::Collector);
            self.list.extend(collector.attributes.iter().map(|(key, _)| Offer::Hold(key.clone())));
        } else if !collector.attributes.is_empty() {
            let itself = Text::from(collector.meta.key.to_string().as_str());
            self.values(&collector.attributes, OwnerKind::Collector, &itself);
        }
        self.hold_if_unknown(OwnerKind::RemoteAttributePolicy, layers);
        if let Some(layers) = layers {
            self.policies(layers, OwnerKind::RemoteAttributePolicy, false);
        }
    }
}

/// Every offer for a collector, strongest first: cluster-scoped syncs and policies, then syncs by name, its own spec and
/// policies, and last the cluster-scoped ones that are overridable.
pub(crate) fn offers_for(
    objects: &Objects,
    say: Say<'_>,
    remote: &RemoteCollector,
    owned: &[Assignment],
    horizon: Horizon,
) -> Vec<Offer> {
    let mut offers = Offers { list: Vec::with_capacity(8), objects, subject: Subject::of(remote), owned, horizon };
    // What one that is unknown or held back has won stays its own, whatever its rank.
    let layers = objects.fleet_wide();
    offers.hold_if_unknown(OwnerKind::ClusterAttributeSync, layers);
    offers.hold_if_unknown(OwnerKind::ClusterAttributePolicy, layers);
    offers.hold_owned(|ours| ours.kind != OwnerKind::Collector && objects.keeps(ours, say.object()));
    offers.fleet_wide(false);
    match say {
        Say::Of(collector) => offers.namespaced(collector),
        Say::Silent => offers.hold_owned(|ours| !ours.kind.is_fleet_wide()),
        Say::Leaving => {}
    }
    offers.fleet_wide(true);
    offers.list
}
