//! Turns records into attributes.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use fleet_shared::{attributes::objection, resources::AttributeMapping, text::clip};

use super::cells::over_budget;
use crate::interned::{Attributes, Text};

/// What a source has for one collector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The attributes of its last usable record.
    pub attributes: Attributes,
    /// How many usable records it had.
    pub count: u32,
}

/// Records by collector ID, or by the key of their join.
pub type Records = HashMap<Text, Record>;

/// The result of a fetch.
#[derive(Debug, Default)]
pub struct Harvest {
    /// The usable records, selected or not.
    pub records: Records,
    /// How many records there were.
    pub seen: usize,
    /// The values that Fleet would refuse: collector, key and why.
    pub skipped: Vec<(Text, Text, &'static str)>,
    /// Whether a database sent them without TLS.
    pub clear_text: bool,
    /// The fields that the mapping names, and that no record has.
    pub missing_fields: Vec<String>,
    /// How many IDs and values were mapped.
    pub cells: usize,
}

/// One field of a record.
pub(super) enum Field<'a> {
    Absent,
    /// SQL's NULL, or an empty cell. The record lacks it, but the source does not.
    Null,
    /// There, but nothing that can be an attribute: null, a list or an object.
    Unusable,
    Value(Cow<'a, str>),
}

pub(super) struct Mapper<'a> {
    pub(super) mapping: &'a AttributeMapping,
    keys: Vec<(Text, &'a str)>,
    /// The fields that no record has had so far.
    unseen: BTreeSet<&'a str>,
    most_cells: usize,
    harvest: Harvest,
}

impl<'a> Mapper<'a> {
    pub(super) fn new(mapping: &'a AttributeMapping, most_cells: usize) -> Self {
        let keys = mapping.attribute_fields.iter().map(|(key, field)| (key.as_str().into(), field.as_str())).collect();
        let named =
            mapping.attribute_fields.values().chain(&mapping.required_keys).chain([&mapping.collector_id_field]);
        Self { mapping, keys, unseen: named.map(String::as_str).collect(), most_cells, harvest: Harvest::default() }
    }

    /// Adds a record, whose fields `field` gives by name.
    pub(super) fn add<'r>(&mut self, field: impl Fn(&str) -> Field<'r>) -> Result<(), String> {
        self.harvest.seen += 1;
        self.unseen.retain(|name| matches!(field(name), Field::Absent));
        let Field::Value(mut id) = field(&self.mapping.collector_id_field) else { return Ok(()) };
        if let Some(join) = &self.mapping.join {
            id = join.key(&id).into();
        }
        let is_lacking = |name: &String| matches!(field(name), Field::Absent | Field::Null);
        if id.is_empty() || self.mapping.required_keys.iter().any(is_lacking) {
            return Ok(());
        }
        let mut attributes = Vec::new();
        for (key, name) in &self.keys {
            let Field::Value(value) = field(name) else { continue };
            self.harvest.cells += 1;
            match objection(key, &value) {
                Some(why) => self.harvest.skipped.push((Text::from(&*clip(&id, 300)), key.clone(), why)),
                None => attributes.push((key.clone(), Text::from(&*value))),
            }
        }
        if !attributes.is_empty() {
            let record = self.harvest.records.entry(Text::from(&*id)).or_default();
            // An ID takes more memory than a value, which others often share.
            self.harvest.cells += usize::from(record.count == 0);
            *record = Record { attributes: attributes.into_iter().collect(), count: record.count + 1 };
        }
        if self.harvest.cells > self.most_cells {
            return Err(over_budget(self.most_cells));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Harvest {
        // Rows come in no set order, and the status must not change with it.
        self.harvest.skipped.sort_unstable();
        if self.harvest.seen > 0 {
            self.harvest.missing_fields = self.unseen.into_iter().map(String::from).collect();
        }
        self.harvest
    }
}
