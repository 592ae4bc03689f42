//! Turns records into attributes.

use std::{borrow::Cow, collections::HashMap};

use fleet_shared::{attributes::objection, resources::AttributeMapping, text::clip};

use crate::interned::{Attributes, Text};

/// What a source has for one collector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The attributes of its last usable record.
    pub attributes: Attributes,
    /// How many usable records it had.
    pub count: u32,
}

/// Records by collector ID.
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
}

/// One field of a record.
pub(super) enum Field<'a> {
    Absent,
    /// There, but nothing that can be an attribute: null, a list or an object.
    Unusable,
    Value(Cow<'a, str>),
}

pub(super) struct Mapper<'a> {
    mapping: &'a AttributeMapping,
    keys: Vec<(Text, &'a str)>,
    harvest: Harvest,
}

impl<'a> Mapper<'a> {
    pub(super) fn new(mapping: &'a AttributeMapping) -> Self {
        let keys = mapping.attribute_fields.iter().map(|(key, field)| (key.as_str().into(), field.as_str())).collect();
        Self { mapping, keys, harvest: Harvest::default() }
    }

    /// Adds a record, whose fields `field` gives by name.
    pub(super) fn add<'r>(&mut self, field: impl Fn(&str) -> Field<'r>) {
        self.harvest.seen += 1;
        let Field::Value(id) = field(&self.mapping.collector_id_field) else { return };
        if id.is_empty() || self.mapping.required_keys.iter().any(|name| matches!(field(name), Field::Absent)) {
            return;
        }
        let mut attributes = Vec::new();
        for (key, name) in &self.keys {
            let Field::Value(value) = field(name) else { continue };
            match objection(key, &value) {
                Some(why) => self.harvest.skipped.push((Text::from(&*clip(&id, 300)), key.clone(), why)),
                None => attributes.push((key.clone(), Text::from(&*value))),
            }
        }
        if !attributes.is_empty() {
            let record = self.harvest.records.entry(Text::from(&*id)).or_default();
            *record = Record { attributes: attributes.into_iter().collect(), count: record.count + 1 };
        }
    }

    pub(super) fn finish(mut self) -> Harvest {
        // Rows come in no set order, and the status must not change with it.
        self.harvest.skipped.sort_unstable();
        self.harvest
    }
}
