//! The selector of a policy or a sync.

use std::collections::BTreeSet;

use fleet_shared::{
    matchers::{Matcher, Reading},
    resources::CollectorSelector,
    watch::Key,
};

use crate::{
    fleet::{RemoteCollector, snapshot::Items},
    interned::{Attributes, Text},
};

/// What a selector can see of a collector. Remote attributes are not part of it, so that no policy
/// can feed its own selector.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// Its ID.
    pub id: &'a str,
    /// Its local attributes; `None` if it has not registered.
    pub local: Option<&'a Attributes>,
}

impl<'a> Subject<'a> {
    pub(crate) fn of(remote: &'a RemoteCollector) -> Self {
        Self { id: &remote.id, local: Some(&remote.local_attributes) }
    }

    /// The collector `id`, whether or not it is listed.
    pub(super) fn among(listed: &'a Items<RemoteCollector>, id: &'a str) -> Self {
        Self { id, local: listed.get(id).map(|remote| &remote.local_attributes) }
    }

    /// The value of an attribute; empty if it is missing.
    pub fn value(&self, name: &str) -> &'a str {
        if name == "collector.id" || name == "collector.ID" {
            self.id
        } else {
            self.local.and_then(|local| local.get(name)).map_or("", |value| value)
        }
    }
}

/// A parsed selector.
#[derive(Clone, Debug)]
pub struct Selector {
    /// The IDs that are selected in any case.
    pub ids: BTreeSet<Text>,
    /// The matchers, or why they do not parse.
    pub matchers: Result<Vec<Matcher>, String>,
}

impl From<&CollectorSelector> for Selector {
    fn from(spec: &CollectorSelector) -> Self {
        let ids = spec.collector_ids.iter().map(|id| id.as_str().into()).collect();
        Self { ids, matchers: Matcher::parse_all(&spec.matchers, Reading::of_selector(spec.anchored)) }
    }
}

impl Selector {
    /// The selector of the object `key`. A cluster-scoped one is always read as Fleet would.
    pub(super) fn of(key: &Key, spec: &CollectorSelector) -> Self {
        Self::from(&CollectorSelector { anchored: spec.anchored || key.namespace.is_empty(), ..spec.clone() })
    }

    /// Whether it can select nobody.
    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.matchers.as_ref().is_ok_and(Vec::is_empty)
    }

    /// The attributes that it reads.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.matchers.iter().flatten().map(Matcher::name)
    }

    /// An attribute that it cannot do without, and that is among those that are `only_remote`.
    pub(super) fn remote_key(&self, only_remote: &BTreeSet<&Text>) -> Option<Text> {
        let required = self.matchers.iter().flatten().filter(|matcher| !matcher.accepts(""));
        required.map(|matcher| Text::from(matcher.name())).find(|key| only_remote.contains(key))
    }

    /// Whether it selects the collector; `None` if there is no telling.
    pub fn selects(&self, subject: Subject<'_>) -> Option<bool> {
        if self.ids.contains(subject.id) {
            return Some(true);
        }
        let matchers = self.matchers.as_ref().ok()?;
        Some(!matchers.is_empty() && matchers.iter().all(|matcher| matcher.accepts(subject.value(matcher.name()))))
    }
}
