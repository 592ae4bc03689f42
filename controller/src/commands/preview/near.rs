//! Finds the collector that a record without a match was most likely meant for.

use std::collections::HashMap;

use fleet_shared::resources::Join;

use crate::{
    attributes::{layers::Sync, selector::Subject},
    commands::spelling::loose,
    fleet::{RemoteCollector, snapshot::Items},
    interned::Text,
};

const ID: &str = "collector.id";

pub(super) struct Near {
    /// By the record's ID or join key. A lower rank is a better explanation.
    found: HashMap<Text, (u8, String)>,
}

impl Near {
    pub(super) fn of<'a>(
        names: impl Iterator<Item = &'a Text>,
        sync: &Sync,
        in_scope: &Items<RemoteCollector>,
        collectors: &Items<RemoteCollector>,
    ) -> Self {
        let mut wanted: HashMap<String, Vec<&Text>> = HashMap::new();
        for name in names {
            wanted.entry(loose(name)).or_default().push(name);
        }
        let mut found: HashMap<Text, (u8, String)> = HashMap::new();
        for collector in collectors.values() {
            let local = collector.local_attributes.iter().filter(|(key, _)| **key != *"collector.ID");
            for (attribute, value) in [(ID, &collector.id)].into_iter().chain(local.map(|(key, value)| (&**key, value)))
            {
                for name in wanted.get(&loose(value)).into_iter().flatten() {
                    let why = explain(name, (attribute, value), collector, sync, in_scope.contains_key(&collector.id));
                    if found.get(*name).is_none_or(|known| why.0 < known.0) {
                        found.insert((*name).clone(), why);
                    }
                }
            }
        }
        Self { found }
    }

    pub(super) fn explain(&self, name: &Text) -> &str {
        self.found.get(name).map_or("Fleet lists no collector with this or a similar value", |(_, why)| why)
    }
}

fn explain(
    name: &Text,
    (attribute, value): (&str, &str),
    collector: &RemoteCollector,
    sync: &Sync,
    is_in_scope: bool,
) -> (u8, String) {
    let id = &collector.id;
    if sync.record_for(Subject::of(collector)).is_some_and(|(key, _)| key == name) {
        let why = if is_in_scope { "the selector leaves it out" } else { "it has no Collector in this namespace" };
        return (0, format!("it is the record of {id}, but {why}"));
    }
    let rank = if sync.join.as_ref().map_or(ID, |join| &join.attribute) == attribute { 1 } else { 2 };
    let lead = if attribute == ID {
        format!("a collector has the ID {id}")
    } else {
        format!("{id} has {attribute}={value:?}")
    };
    if name.trim().strip_suffix(".0") == Some(value) {
        return (rank, format!("{lead}; have the source send a whole number"));
    }
    let join = |ignore_case, ignore_domain| Join { attribute: attribute.into(), ignore_case, ignore_domain };
    let fits = |join: Join| join.key(name) == join.key(value);
    let options = if fits(join(false, false)) {
        ""
    } else if fits(join(true, false)) {
        ", ignoreCase: true"
    } else if fits(join(false, true)) {
        ", ignoreDomain: true"
    } else {
        ", ignoreCase: true, ignoreDomain: true"
    };
    (rank, format!("{lead}; set mapping.join: {{attribute: {attribute}{options}}}"))
}
