//! Turns records into attributes.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
};

use fleet_shared::{attributes::objection, resources::AttributeMapping, text::clip};

use super::{
    budget::{Share, Size},
    records::{self, Records},
};
use crate::interned::{Attributes, Text};

/// Beside its own bytes, a shared text or list takes a count, a header and a slot in the table of all.
const SHARED_BYTES: usize = 64;
/// A record's slot in its table, which can be half empty.
const RECORD_BYTES: usize = 64;
/// A key and a value in a list of attributes.
const PAIR_BYTES: usize = 16;
/// The budget is asked each time that an answer has grown by this much.
const STEP_BYTES: usize = 64 << 10;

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
    /// The room that the records take, to be kept as long as they are.
    pub share: Option<Share>,
}

/// One field of a record.
pub(super) enum Field<'a> {
    Absent,
    /// SQL's NULL, or an empty cell. The record lacks it, but the source does not.
    Null,
    /// There, but nothing that can be an attribute: null, a list or an object.
    Unusable,
    /// Bytes of a binary column that are no text.
    Binary,
    Value(Cow<'a, str>),
}

pub(super) struct Mapper<'a> {
    pub(super) mapping: &'a AttributeMapping,
    keys: Vec<(Text, &'a str)>,
    /// The fields that no record has had so far.
    unseen: BTreeSet<&'a str>,
    /// Until the end, its records go by their full names, and some have no attributes.
    harvest: Harvest,
    /// Equal values and lists are stored once, so they are counted once.
    counted_values: HashSet<Text>,
    counted_lists: HashSet<Attributes>,
    size: Size,
    granted_bytes: usize,
    share: Share,
}

impl<'a> Mapper<'a> {
    pub(super) fn new(mapping: &'a AttributeMapping, share: Share) -> Self {
        let keys = mapping.attribute_fields.iter().map(|(key, field)| (key.as_str().into(), field.as_str())).collect();
        let named =
            mapping.attribute_fields.values().chain(&mapping.required_keys).chain([&mapping.collector_id_field]);
        Self {
            mapping,
            keys,
            unseen: named.map(String::as_str).collect(),
            harvest: Harvest::default(),
            counted_values: HashSet::new(),
            counted_lists: HashSet::new(),
            size: Size::default(),
            granted_bytes: 0,
            share,
        }
    }

    /// How many records it has been given.
    pub(super) fn seen(&self) -> usize {
        self.harvest.seen
    }

    /// Adds a record, whose fields `field` gives by name.
    pub(super) fn add<'r>(&mut self, field: impl Fn(&str) -> Field<'r>) -> Result<(), String> {
        self.harvest.seen += 1;
        self.unseen.retain(|name| matches!(field(name), Field::Absent));
        let Some(id) = text(&field, &self.mapping.collector_id_field)? else { return Ok(()) };
        let name = if self.mapping.join.is_some() { id.trim() } else { &id };
        let join_key = self.mapping.join.as_ref().map(|join| join.key(name));
        let record_key = join_key.as_deref().unwrap_or(name);
        let is_lacking = |name: &String| matches!(field(name), Field::Absent | Field::Null);
        if record_key.is_empty() || self.mapping.required_keys.iter().any(is_lacking) {
            return Ok(());
        }

        let mut pairs = Vec::new();
        for (key, field_name) in &self.keys {
            let Some(value) = text(&field, field_name)? else { continue };
            self.size.cells += 1;
            match refusal(key, &value) {
                Some(why) => {
                    self.harvest.skipped.push((Text::from(&*clip(record_key, 300)), key.clone(), why));
                    self.size.bytes += RECORD_BYTES;
                }
                None => pairs.push((key.clone(), Text::from(&*value))),
            }
        }
        self.keep(name, pairs.into_iter().collect());
        if self.size.bytes >= self.granted_bytes + STEP_BYTES {
            self.share.grow_to(self.size)?;
            self.granted_bytes = self.size.bytes;
        }
        Ok(())
    }

    /// A host with no attributes is kept too, lest a join give it those of a namesake.
    fn keep(&mut self, name: &str, attributes: Attributes) {
        let known = self.harvest.records.len();
        let record = self.harvest.records.entry(name.into()).or_default();
        if !attributes.is_empty() {
            self.size.cells += usize::from(record.count == 0);
            record.count += 1;
            record.attributes = attributes.clone();
        }
        if self.harvest.records.len() > known {
            self.size.bytes += RECORD_BYTES + SHARED_BYTES + name.len();
        }
        if !self.counted_lists.insert(attributes.clone()) {
            return;
        }
        self.size.bytes += SHARED_BYTES;
        for (_, value) in attributes.iter() {
            self.size.bytes += PAIR_BYTES;
            if self.counted_values.insert(value.clone()) {
                self.size.bytes += SHARED_BYTES + value.len();
            }
        }
    }

    pub(super) fn finish(self) -> Result<Harvest, String> {
        let Self { mapping, unseen, mut harvest, size, share, counted_values, counted_lists, .. } = self;
        drop((counted_values, counted_lists));
        share.grow_to(size)?;
        harvest.share = Some(share);
        if let Some(join) = mapping.join.as_ref().filter(|join| join.ignore_case || join.ignore_domain) {
            harvest.records = records::join(harvest.records, join);
        }
        harvest.records.retain(|_, record| record.count > 0);
        // Rows come in no set order, and the status must not change with it.
        harvest.skipped.sort_unstable();
        if harvest.seen > 0 {
            harvest.missing_fields = unseen.into_iter().map(String::from).collect();
        }
        Ok(harvest)
    }
}

/// The text of a field, unless it has none or an empty one.
fn text<'r>(field: impl Fn(&str) -> Field<'r>, name: &str) -> Result<Option<Cow<'r, str>>, String> {
    match field(name) {
        Field::Value(text) if !text.is_empty() => Ok(Some(text)),
        Field::Binary => Err(format!(
            "the column {name} holds bytes that are no text; select HEX({name}) in MySQL, or encode({name}, 'hex') in \
             PostgreSQL"
        )),
        _ => Ok(None),
    }
}

fn refusal(key: &str, value: &str) -> Option<&'static str> {
    let has_control = value.contains(char::is_control);
    objection(key, value).or(has_control.then_some("the value has a line break or another control character"))
}
