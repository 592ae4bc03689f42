//! The policies and syncs of one namespace. The cluster-scoped ones are those of the namespace without a name.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use fleet_shared::{
    conditions,
    matchers::Operator,
    resources::{
        ExternalAttributeSyncSpec, ExternalAttributeSyncStatus, InForce, Join, Kind, OwnerKind,
        RemoteAttributePolicySpec,
    },
    watch::Key,
};

use super::selector::{Selector, Subject};
use crate::{
    interned::{Attributes, Text},
    reason::Reason,
    sources::{Record, Records},
};

/// A policy or a sync, by its kind and its `namespace/name`.
pub(crate) type Supplier = (OwnerKind, Text);

/// The name that the claims of the object `key` have.
pub(super) fn owner_name(key: &Key) -> Text {
    key.to_string().as_str().into()
}

/// A supplier that asks for something else now.
pub(super) struct Moved {
    pub(super) kind: OwnerKind,
    pub(super) key: Key,
    /// Its selector before, if that was another. The layers have its present one.
    pub(super) before: Option<Selector>,
}

/// Where a policy or a sync stands in its life. A namespaced one is always active.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has yet to get its finalizer and its first status, and only keeps its keys from changing.
    New,
    Active,
    /// It is deleted, but its keys have to stay for now, and newcomers get them too.
    Doomed,
    /// Its keys stay as they are, and it sets no more.
    Held,
    Withdrawing,
    /// It has been let go, and only others' finalizers keep it.
    Gone,
}

impl Stage {
    pub(super) fn has_a_say(self) -> bool {
        matches!(self, Self::New | Self::Active | Self::Doomed)
    }

    pub(super) fn sets_keys(self) -> bool {
        matches!(self, Self::Active | Self::Doomed)
    }
}

/// A RemoteAttributePolicy or a ClusterAttributePolicy.
#[derive(Debug)]
pub struct Policy {
    /// Its `namespace/name`.
    pub owner: Text,
    /// Its priority.
    pub priority: i32,
    /// Whom it reaches.
    pub selector: Selector,
    /// What it sets.
    pub attributes: Attributes,
    /// Whether it only gives defaults.
    pub overridable: bool,
}

impl Policy {
    /// Parses the policy `key`.
    pub fn new(key: &Key, spec: &RemoteAttributePolicySpec) -> Self {
        Self {
            owner: owner_name(key),
            priority: spec.priority,
            selector: Selector::of(key, &spec.selector),
            attributes: spec.attributes.iter().collect(),
            overridable: false,
        }
    }
}

/// An ExternalAttributeSync or a ClusterAttributeSync, and its last good result.
#[derive(Clone, Debug)]
pub struct Sync {
    /// Its `namespace/name`.
    pub owner: Text,
    /// Whom it may reach.
    pub selector: Selector,
    /// The keys that it maps.
    pub keys: Vec<Text>,
    /// The records; `None` while they are unknown.
    pub records: Option<Arc<Records>>,
    /// Whether they are the source's whole answer, and not just the part that status held.
    pub is_whole_answer: bool,
    /// Whether it only gives defaults.
    pub overridable: bool,
    /// How `records` find their collectors. Those from status go by ID.
    pub join: Option<Join>,
    /// How those of the next fetch will.
    pub next_join: Option<Join>,
}

fn record_key<'a>(join: Option<&Join>, subject: Subject<'a>) -> Cow<'a, str> {
    join.map_or(subject.id.into(), |join| join.key(subject.value(&join.attribute)).into())
}

/// What `records` have for one collector.
pub(crate) enum Lookup<'a> {
    /// Its record, and what that goes by.
    Found(&'a Text, &'a Record),
    /// Several hosts with different attributes share its key of the join, and none has the collector's full name.
    Ambiguous(&'a Record),
    Missing,
}

impl<'a> Lookup<'a> {
    pub(super) fn of(subject: Subject<'_>, records: &'a Records, join: Option<&Join>) -> Self {
        let Some((key, record)) = records.get_key_value(&*record_key(join, subject)) else { return Self::Missing };
        let Some(join) = join.filter(|_| !record.namesakes.is_empty()) else { return Self::Found(key, record) };
        match record.place_of(subject.value(&join.attribute)).map(|place| &record.namesakes[place]) {
            Some((_, namesake)) if namesake.attributes.is_empty() => Self::Missing,
            Some((name, namesake)) => Self::Found(name, namesake),
            None => Self::Ambiguous(record),
        }
    }

    pub(super) fn found(self) -> Option<(&'a Text, &'a Record)> {
        match self {
            Self::Found(key, record) => Some((key, record)),
            Self::Ambiguous(..) | Self::Missing => None,
        }
    }
}

impl Sync {
    /// Parses the sync `key`, with the result that its status holds if that is whole.
    pub fn new(key: &Key, spec: &ExternalAttributeSyncSpec, status: &ExternalAttributeSyncStatus) -> Self {
        let has_result = status.last_success_time.is_some() || !status.owned_keys.is_empty();
        // A cluster-scoped sync has only a sample there.
        let whole = has_result && !Self::is_truncated(status) && !key.namespace.is_empty();
        let records = status
            .owned_keys
            .iter()
            .map(|owned| (owned.collector_id.as_str().into(), Record::of(owned.attributes.iter().collect())));
        Self {
            owner: owner_name(key),
            selector: Selector::of(key, &spec.selector),
            keys: spec.mapping.attribute_fields.keys().map(|key| key.as_str().into()).collect(),
            records: whole.then(|| Arc::new(records.collect())),
            is_whole_answer: false,
            overridable: false,
            join: None,
            next_join: spec.mapping.join.clone(),
        }
    }

    /// A collector's record, and what that goes by.
    pub(crate) fn record_for(&self, subject: Subject<'_>) -> Option<(&Text, &Record)> {
        self.look_up(subject).found()
    }

    pub(crate) fn look_up(&self, subject: Subject<'_>) -> Lookup<'_> {
        self.records.as_ref().map_or(Lookup::Missing, |records| Lookup::of(subject, records, self.join.as_ref()))
    }

    /// What a collector's record will go by in the next fetch.
    pub(super) fn next_key<'a>(&self, subject: Subject<'a>) -> Cow<'a, str> {
        record_key(self.next_join.as_ref(), subject)
    }

    /// Whether the next answer, which is `records`, has something else for a collector.
    pub(super) fn differs_for(&self, subject: Subject<'_>, records: &Records) -> bool {
        match (self.look_up(subject), Lookup::of(subject, records, self.next_join.as_ref())) {
            (Lookup::Found(_, before), Lookup::Found(_, after)) => before.attributes != after.attributes,
            (Lookup::Missing, Lookup::Missing) => false,
            _ => true,
        }
    }

    /// Whether it has just this answer already.
    pub(super) fn has_answer(&self, records: &Records) -> bool {
        self.is_whole_answer && self.join == self.next_join && self.records.as_deref() == Some(records)
    }

    /// Takes the whole answer of a fetch.
    pub(crate) fn take_records(&mut self, records: Arc<Records>) {
        self.records = Some(records);
        self.is_whole_answer = true;
        self.join.clone_from(&self.next_join);
    }

    /// Whether a status lists only some of the records that were in use.
    pub(super) fn is_truncated(status: &ExternalAttributeSyncStatus) -> bool {
        let truncated = conditions::find(&status.conditions, Reason::Truncated.name());
        truncated.is_some_and(|truncated| truncated.status == "True")
    }
}

/// What a namespace adds to its Collectors' own attributes.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// The syncs by name, which is their order of precedence.
    pub syncs: BTreeMap<Arc<str>, Sync>,
    /// The policies and syncs that cannot be read.
    pub unreadable: BTreeSet<(Kind, Arc<str>)>,
    policies: BTreeMap<Arc<str>, Arc<Policy>>,
    /// What the policies, and the selectors of the syncs, were made from.
    versions: BTreeMap<(OwnerKind, Arc<str>), Arc<InForce>>,
    /// Those whose version is not known.
    unknown: BTreeSet<Supplier>,
    /// Those that are not active.
    stages: BTreeMap<Supplier, Stage>,
    index: OnceLock<Index>,
}

/// Finds a collector's policies without trying each. Numbers are places in `ranked`.
#[derive(Clone, Debug, Default)]
struct Index {
    ranked: Vec<Arc<Policy>>,
    /// Policies by an attribute and the value that it must have.
    by_value: HashMap<String, HashMap<String, Vec<usize>>>,
    others: Vec<usize>,
}

impl Layers {
    /// Adds, replaces or removes a policy, and gives the one that was there.
    pub fn set_policy(&mut self, name: &Arc<str>, policy: Option<Policy>) -> Option<Arc<Policy>> {
        self.index.take();
        match policy {
            Some(policy) => self.policies.insert(Arc::clone(name), Arc::new(policy)),
            None => self.policies.remove(name),
        }
    }

    /// The version of a policy or a sync that is in force.
    pub(super) fn version(&self, kind: OwnerKind, name: &str) -> Option<&InForce> {
        self.versions.get(&(kind, name.into())).map(Arc::as_ref)
    }

    /// Brings a version into force, or with `None` takes the supplier out. A sync keeps its records.
    pub(super) fn set_version(&mut self, kind: OwnerKind, key: &Key, version: Option<&InForce>) {
        let is_policy = matches!(kind, OwnerKind::RemoteAttributePolicy | OwnerKind::ClusterAttributePolicy);
        let owner = owner_name(key);
        self.unknown.remove(&(kind, owner.clone()));
        let Some(version) = version else {
            self.versions.remove(&(kind, Arc::clone(&key.name)));
            match is_policy {
                true => _ = self.set_policy(&key.name, None),
                false => _ = self.syncs.remove(&key.name),
            }
            return;
        };

        self.versions.insert((kind, Arc::clone(&key.name)), Arc::new(version.clone()));
        self.unknown.extend(version.selector.is_none().then(|| (kind, owner.clone())));
        let selector = Selector::of(key, &version.selector.clone().unwrap_or_default());
        let InForce { priority, overridable, .. } = *version;
        if is_policy {
            let attributes = version.attributes.iter().collect();
            self.set_policy(&key.name, Some(Policy { owner, priority, selector, attributes, overridable }));
        } else if let Some(sync) = self.syncs.get_mut(&key.name) {
            sync.selector = selector;
            sync.overridable = overridable;
        }
    }

    /// Whether the keys that a supplier has won stay its own for now, with the values that they have.
    pub(super) fn keeps(&self, kind: OwnerKind, owner: &Text) -> bool {
        // A claim from a journal names no supplier, and may be any one's.
        let is_unknown = match owner.is_empty() {
            true => self.unknown.iter().any(|(unknown, _)| *unknown == kind),
            false => !self.unknown.is_empty() && self.unknown.contains(&(kind, owner.clone())),
        };
        match self.stage(kind, owner) {
            Stage::Doomed | Stage::Held => true,
            Stage::New | Stage::Active => is_unknown,
            Stage::Withdrawing | Stage::Gone => false,
        }
    }

    /// The keys that a policy sets, or a sync maps.
    pub(super) fn keys(&self, kind: OwnerKind, name: &str) -> Vec<Text> {
        match kind {
            OwnerKind::RemoteAttributePolicy | OwnerKind::ClusterAttributePolicy => {
                let attributes = self.policies.get(name).into_iter().flat_map(|policy| policy.attributes.iter());
                attributes.map(|(key, _)| key.clone()).collect()
            }
            _ => self.syncs.get(name).map(|sync| sync.keys.clone()).unwrap_or_default(),
        }
    }

    /// The policy of this name.
    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

    pub(crate) fn stage(&self, kind: OwnerKind, owner: &Text) -> Stage {
        if self.stages.is_empty() {
            return Stage::Active;
        }
        self.stages.get(&(kind, owner.clone())).copied().unwrap_or(Stage::Active)
    }

    pub(crate) fn set_stage(&mut self, supplier: Supplier, stage: Stage) {
        match stage {
            Stage::Active => self.stages.remove(&supplier),
            _ => self.stages.insert(supplier, stage),
        };
    }

    /// The selector of the policy or sync of this name.
    pub(super) fn selector(&self, kind: OwnerKind, name: &str) -> Option<&Selector> {
        match kind {
            OwnerKind::RemoteAttributePolicy | OwnerKind::ClusterAttributePolicy => {
                Some(&self.policies.get(name)?.selector)
            }
            _ => Some(&self.syncs.get(name)?.selector),
        }
    }

    /// All of them, as objects of these two kinds, each with its selector.
    pub(super) fn suppliers(&self, policy: OwnerKind, sync: OwnerKind) -> impl Iterator<Item = (Supplier, &Selector)> {
        let policies = self.policies.values().map(move |of| ((policy, of.owner.clone()), &of.selector));
        policies.chain(self.syncs.values().map(move |of| ((sync, of.owner.clone()), &of.selector)))
    }

    /// The local attributes that their selectors and joins read.
    pub(super) fn local_keys(&self) -> BTreeSet<Text> {
        let mut keys: Vec<&str> = self.policies.values().flat_map(|policy| policy.selector.keys()).collect();
        for sync in self.syncs.values() {
            keys.extend(sync.selector.keys());
            keys.extend(sync.join.iter().chain(&sync.next_join).map(|join| join.attribute.as_str()));
        }
        keys.into_iter().map(Text::from).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.syncs.is_empty() && self.unreadable.is_empty()
    }

    /// The policies that select the collector, strongest first. With `false`, there is no telling.
    pub fn policies_for(&self, subject: Subject<'_>) -> Vec<(&Policy, bool)> {
        let index = self.index.get_or_init(|| Index::of(self.policies.values().cloned().collect()));
        let by_value = index.by_value.iter().filter_map(|(name, values)| values.get(subject.value(name))).flatten();
        let mut places: Vec<usize> = by_value.chain(&index.others).copied().collect();
        places.sort_unstable();
        places.dedup();
        let judged =
            places.into_iter().map(|place| (&*index.ranked[place], index.ranked[place].selector.selects(subject)));
        judged
            .filter(|(_, selects)| *selects != Some(false))
            .map(|(policy, selects)| (policy, selects.is_some()))
            .collect()
    }
}

impl Index {
    fn of(mut ranked: Vec<Arc<Policy>>) -> Self {
        ranked.sort_by_key(|policy| Reverse(policy.priority));
        fn equalities(policy: &Policy) -> impl Iterator<Item = (&str, &str)> {
            let matchers = policy.selector.matchers.iter().flatten();
            matchers
                .filter(|matcher| matcher.operator() == Operator::Equal)
                .map(|matcher| (matcher.name(), matcher.value()))
        }
        let mut uses: HashMap<_, usize> = HashMap::new();
        ranked.iter().flat_map(|policy| equalities(policy)).for_each(|pair| *uses.entry(pair).or_default() += 1);

        let mut index = Self::default();
        for (place, policy) in ranked.iter().enumerate() {
            // If every policy says env=prod, that pair narrows nothing, so the rarest is taken.
            let rarest = equalities(policy).min_by_key(|pair| uses[pair]);
            for (name, value) in policy.selector.ids.iter().map(|id| ("collector.id", &**id)).chain(rarest) {
                index.by_value.entry(name.into()).or_default().entry(value.into()).or_default().push(place);
            }
            if rarest.is_none() && !policy.selector.matchers.as_ref().is_ok_and(Vec::is_empty) {
                index.others.push(place);
            }
        }
        Self { ranked, ..index }
    }
}
