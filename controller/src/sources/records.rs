//! A sync's records, and which of them is a collector's.

use fleet_shared::resources::Join;
use foldhash::{HashMap, HashMapExt};

use crate::interned::{Attributes, Text};

/// What a source has under one ID, or one key of a join.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The attributes of its last usable row.
    pub attributes: Attributes,
    /// How many usable rows it had.
    pub count: u32,
    /// Where a join gives hosts with different attributes this one key: each of them, by its full name.
    pub namesakes: Box<[(Text, Record)]>,
}

/// Records by collector ID, or by the key of their join. Every collector is looked up in every sync, so the hash is a quick one.
pub type Records = HashMap<Text, Record>;

impl Record {
    /// The record of one row.
    pub fn of(attributes: Attributes) -> Self {
        Self { attributes, count: 1, namesakes: Box::default() }
    }

    /// The place of the namesake that has this name exactly, or else of the only one that has it in another case.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let names = || self.namesakes.iter().map(|(known, _)| &**known);
        names().position(|known| known == name).or_else(|| {
            let folded = name.to_lowercase();
            let mut alike = names().enumerate().filter(|(_, known)| known.to_lowercase() == folded);
            let (place, _) = alike.next()?;
            alike.next().is_none().then_some(place)
        })
    }
}

/// Files records that go by full names under the keys of `join`.
pub(super) fn join(by_name: Records, join: &Join) -> Records {
    let mut keyed: Vec<(Text, Text, Record)> = Vec::with_capacity(by_name.len());
    for (name, record) in by_name {
        keyed.push((join.key(&name).as_str().into(), name, record));
    }
    keyed.sort_unstable_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));

    let mut records = Records::with_capacity(keyed.len());
    for hosts in keyed.chunk_by(|a, b| a.0 == b.0) {
        let (key, _, first) = &hosts[0];
        let count = hosts.iter().map(|(_, _, record)| record.count).sum();
        let mut record = Record { count, ..Record::default() };
        if hosts.iter().all(|(_, _, other)| other.attributes == first.attributes) {
            record.attributes = first.attributes.clone();
        } else {
            record.namesakes = hosts.iter().map(|(_, name, record)| (name.clone(), record.clone())).collect();
        }
        records.insert(key.clone(), record);
    }
    records
}
