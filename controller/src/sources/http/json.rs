//! Records from JSON and NDJSON. Values stay as their text, so that numbers keep their digits.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::completeness;
use crate::sources::mapping::{Field, Mapper};

pub(super) type Object<'a> = HashMap<String, &'a RawValue>;

fn object(node: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(node.get()).ok()
}

/// The value at a path with dots. A name can have dots itself, as ServiceNow's do, and the longest is tried first.
pub(super) fn nested<'a>(fields: &Object<'a>, path: &str) -> Option<&'a RawValue> {
    if let Some(value) = fields.get(path) {
        return Some(value);
    }
    let (head, rest) =
        path.rmatch_indices('.').find_map(|(at, _)| Some((*fields.get(&path[..at])?, &path[at + 1..])))?;
    match head.get().as_bytes().first() {
        Some(b'{') => nested(&object(head)?, rest),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(head.get()).ok()?;
            nested(&items.into_iter().enumerate().map(|(place, item)| (place.to_string(), item)).collect(), rest)
        }
        // What is below a null is null.
        Some(b'n') => Some(head),
        _ => None,
    }
}

pub(super) fn field(value: Option<&RawValue>) -> Field<'_> {
    match value.map(RawValue::get) {
        None => Field::Absent,
        Some(text) if text.starts_with(['n', '[', '{']) => Field::Unusable,
        Some(text) if text.starts_with('"') => {
            serde_json::from_str::<String>(text).map_or(Field::Unusable, |text| Field::Value(text.into()))
        }
        Some(text) => Field::Value(text.into()),
    }
}

fn map_record(record: &Object<'_>, mapper: &mut Mapper<'_>) -> Result<(), String> {
    let is_nested = mapper.mapping.nested_fields;
    let value = |name: &str| if is_nested { nested(record, name) } else { record.get(name).copied() };
    // A source that streams can only say that it has failed in place of a record.
    let has_id = value(&mapper.mapping.collector_id_field).is_some();
    if !has_id && let Some(name) = completeness::failure(record) {
        return Err(completeness::has_failed(name));
    }
    mapper.add(|name| field(value(name)))
}

/// What stands around the records.
#[derive(Default)]
pub(super) struct Envelope<'a> {
    /// The objects on the way to them, the outermost first.
    pub(super) levels: Vec<Object<'a>>,
    /// Whether another list of objects stands beside them.
    pub(super) has_other_records: bool,
}

pub(super) fn map_document<'a>(text: &'a str, path: &str, mapper: &mut Mapper<'_>) -> Result<Envelope<'a>, String> {
    let mut node: &RawValue = serde_json::from_str(text).map_err(|error| not_json(text, &error))?;
    let mut envelope = Envelope::default();
    for step in path.split('.').filter(|_| !path.is_empty()) {
        let fields = object(node).unwrap_or_default();
        if let Some(name) = completeness::failure(&fields) {
            return Err(completeness::has_failed(name));
        }
        node = fields.get(step).ok_or_else(|| format!("the source's answer has no {step:?} on the recordsPath"))?;
        envelope.has_other_records = fields.iter().any(|(name, value)| name != step && is_list_of_objects(value));
        envelope.levels.push(fields);
    }
    let items: Vec<&RawValue> =
        serde_json::from_str(node.get()).map_err(|_| "recordsPath does not lead to an array in the source's answer")?;
    for (item, number) in items.into_iter().zip(1..) {
        let record: Option<Object<'_>> = serde_json::from_str(item.get())
            .map_err(|_| format!("record {number} of the source's answer is not a JSON object"))?;
        map_record(&record.unwrap_or_default(), mapper)?;
    }
    Ok(envelope)
}

fn is_list_of_objects(value: &RawValue) -> bool {
    value.get().strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
}

fn not_json(text: &str, error: &serde_json::Error) -> String {
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let hint = if serde_json::from_str::<Object<'_>>(first_line).is_ok() {
        "; if it has one object on each line, set format: NDJSON"
    } else if !first_line.starts_with(['[', '{']) && first_line.contains([',', ';', '\t']) {
        "; if it is a table, set format: CSV"
    } else {
        ""
    };
    format!("the source's answer is not JSON (line {}, column {}){hint}", error.line(), error.column())
}

pub(super) fn map_lines(text: &str, mapper: &mut Mapper<'_>) -> Result<(), String> {
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let record = serde_json::from_str(line);
        map_record(
            &record.map_err(|_| format!("line {number} of the source's answer is not one JSON object"))?,
            mapper,
        )?;
    }
    Ok(())
}
