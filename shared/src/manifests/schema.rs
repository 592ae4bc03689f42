//! Does to a manifest what the API server does before admission: defaults, then the schema.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    resources::{Kind, crds},
    text::{clip, closest, field_path},
};

/// A place where an object breaks its schema.
#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    /// The field, as in `spec.matchers[0]`.
    pub field: String,
    /// What is wrong. It quotes no value.
    pub message: String,
}

/// More would help nobody, and each costs a suggestion.
const MAX_VIOLATIONS: usize = 100;

static SCHEMAS: LazyLock<BTreeMap<Kind, Value>> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let mut metadata = json!({"type": "object", "properties": {
        "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
        "finalizers": {"type": "array", "items": text},
    }});
    let set_by_the_server = "uid resourceVersion generation creationTimestamp deletionTimestamp \
        deletionGracePeriodSeconds managedFields ownerReferences selfLink";
    set_by_the_server.split_whitespace().for_each(|name| metadata["properties"][name] = json!({}));
    let whole = |kind| {
        let mut schema = crds::schema(kind);
        for (name, field) in [("apiVersion", &text), ("kind", &text), ("metadata", &metadata), ("status", &json!({}))] {
            schema["properties"][name] = field.clone();
        }
        (kind, schema)
    };
    Kind::ALL.map(whole).into()
});

/// Drops nulls, fills in defaults, and lists what breaks the schema. The schema's CEL is not run.
pub fn conform(kind: Kind, object: &mut Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    walk(&SCHEMAS[&kind], object, "", &mut violations);
    let name = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    let mut refuse =
        |field: &str, message: &str| violations.push(Violation { field: field.into(), message: message.into() });
    if name("name").is_empty() && name("generateName").is_empty() {
        refuse("metadata.name", "this field is required");
    } else if !name("name").is_empty() && !super::is_name(name("name")) {
        refuse("metadata.name", "a name is lower-case letters, digits, - and ., and at most 253 of them");
    }
    if !name("namespace").is_empty() && !super::is_namespace_name(name("namespace")) {
        refuse("metadata.namespace", "a namespace is lower-case letters, digits and -, and at most 63 of them");
    }
    for field in ["labels", "annotations"] {
        for (key, value) in object["metadata"][field].as_object().into_iter().flatten() {
            let path = field_path(&format!("metadata.{field}"), &clip(key, 320));
            // The prefix of an annotation may have capitals.
            if !is_key(&if field == "labels" { key.clone() } else { key.to_lowercase() }) {
                refuse(&path, &format!("a key is an optional domain and /, and then {LABEL_WORD}"));
            } else if field == "labels" && value.as_str().is_some_and(|text| !text.is_empty() && !is_label_word(text)) {
                refuse(&path, &format!("a label's value is {LABEL_WORD}"));
            }
        }
    }
    violations
}

const LABEL_WORD: &str = "at most 63 letters, digits, -, _ and ., with a letter or digit at each end";

fn is_key(key: &str) -> bool {
    key.split_once('/').map_or(is_label_word(key), |(prefix, name)| super::is_name(prefix) && is_label_word(name))
}

fn is_label_word(word: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    let is_inside = |c: char| is_end(c) || "-_.".contains(c);
    word.len() <= 63 && word.starts_with(is_end) && word.ends_with(is_end) && word.chars().all(is_inside)
}

pub(super) fn is_dns_part(part: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !part.is_empty() && !part.starts_with('-') && !part.ends_with('-') && part.bytes().all(allowed)
}

fn walk(schema: &Value, value: &mut Value, path: &str, violations: &mut Vec<Violation>) {
    let Some(expected) = schema["type"].as_str().filter(|_| violations.len() < MAX_VIOLATIONS) else { return };
    if let Value::Object(fields) = value {
        fields.retain(|name, field| {
            !field.is_null() || (schema["properties"].is_object() && schema["properties"][name].is_null())
        });
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if let Some(default) = field.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
    }
    if let Some(message) = objection(schema, expected, value) {
        return violations.push(Violation { field: path.into(), message });
    }
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(&schema["items"], item, &format!("{path}[{index}]"), violations);
            }
        }
        Value::Object(fields) => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for name in required.filter(|name| !fields.contains_key(*name)) {
                violations.push(Violation { field: field_path(path, name), message: "this field is required".into() });
            }
            for (name, field) in fields {
                if violations.len() >= MAX_VIOLATIONS {
                    break;
                }
                let path = field_path(path, &clip(name, 253));
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(inner) => walk(inner, field, &path, violations),
                    None => {
                        let known =
                            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
                        let hint =
                            closest(name, known).map(|name| format!("; did you mean {name}?")).unwrap_or_default();
                        violations.push(Violation { field: path, message: format!("unknown field{hint}") });
                    }
                }
            }
        }
        _ => {}
    }
}

fn objection(schema: &Value, expected: &str, value: &Value) -> Option<String> {
    let (size, keyword, unit) = match (expected, value) {
        ("string", Value::String(text)) => (text.chars().count(), "Length", "characters"),
        ("array", Value::Array(items)) => (items.len(), "Items", "items"),
        ("object", Value::Object(fields)) => (fields.len(), "Properties", "entries"),
        ("boolean", Value::Bool(_)) => return None,
        ("integer", Value::Number(number)) if number.is_i64() => {
            let fits = schema["format"] != "int32" || number.as_i64().is_some_and(|n| i32::try_from(n).is_ok());
            let least = schema["minimum"].as_f64().filter(|least| number.as_f64() < Some(*least));
            let most = schema["maximum"].as_f64().filter(|most| number.as_f64() > Some(*most));
            return (!fits)
                .then(|| "must fit in 32 bits".into())
                .or(least.map(|least| format!("must be at least {least}")))
                .or(most.map(|most| format!("must be at most {most}")));
        }
        ("string", Value::Bool(_) | Value::Number(_)) => return Some("must be a string; put it in quotes".into()),
        _ => return Some(format!("must be of type {expected}")),
    };
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        return Some(format!(
            "must be one of {}",
            choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        ));
    }
    let bound = |side: &str| schema[format!("{side}{keyword}")].as_u64().map(|bound| bound as usize);
    match (bound("min"), bound("max")) {
        (Some(1), _) if size == 0 => Some("must not be empty".into()),
        (_, Some(most)) if size > most => Some(format!("must have at most {most} {unit}")),
        _ => None,
    }
}
