//! Protobuf's JSON allows null for any field and a number for an enum. One such field must not fail a whole list.

use serde::{Deserialize, Deserializer};

use crate::interned::Text;

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

pub(super) fn yes() -> bool {
    true
}

pub(super) fn or_yes<'de, D: Deserializer<'de>>(field: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or(true))
}

/// The name of an enum's value, given all that we know from 0 on. An unknown number stays a number.
fn name<'de, D: Deserializer<'de>>(field: D, prefix: &str, names: &[&str]) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Written {
        Name(String),
        Number(i64),
    }
    let spell = |written| match written {
        Written::Name(name) => name,
        Written::Number(number) => {
            let known = usize::try_from(number).ok().and_then(|place| names.get(place));
            known.map_or(number.to_string(), |name| format!("{prefix}_{name}"))
        }
    };
    Ok(Option::deserialize(field)?.map(spell))
}

const PROGRAMS: [&str; 3] = ["UNSPECIFIED", "ALLOY", "OTEL"];

pub(super) fn config_type<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    name(field, "CONFIG_TYPE", &PROGRAMS)
}

pub(super) fn collector_type<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Text>, D::Error> {
    Ok(name(field, "COLLECTOR_TYPE", &PROGRAMS)?.as_deref().map(Text::from))
}

pub(super) fn source_type<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    Ok(name(field, "SOURCE_TYPE", &["UNSPECIFIED", "GIT", "TERRAFORM", "GRAFANA"])?.unwrap_or_default())
}

pub(super) fn config_status<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    name(field, "RemoteConfigStatuses", &["UNSET", "APPLIED", "APPLYING", "FAILED"])
}
