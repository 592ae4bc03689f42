//! Connect's errors, and proto3's JSON.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// An error, with its Connect code.
#[derive(Debug)]
pub(crate) struct Refusal(pub(crate) &'static str, pub(crate) String);

pub(crate) type Answer<T = Value> = Result<T, Refusal>;

impl Refusal {
    pub(crate) fn status(&self) -> u16 {
        match self.0 {
            "invalid_argument" | "failed_precondition" | "out_of_range" => 400,
            "unauthenticated" => 401,
            "permission_denied" => 403,
            "not_found" => 404,
            "already_exists" | "aborted" => 409,
            "resource_exhausted" => 429,
            "unimplemented" => 501,
            "unavailable" => 503,
            "deadline_exceeded" => 504,
            _ => 500,
        }
    }
}

pub(crate) fn require(holds: bool, otherwise: impl ToString) -> Answer<()> {
    if holds { Ok(()) } else { Err(Refusal("invalid_argument", otherwise.to_string())) }
}

/// Request types deny unknown fields.
pub(crate) fn request<T: DeserializeOwned>(body: &[u8]) -> Answer<T> {
    serde_json::from_slice(body).map_err(|error| Refusal("invalid_argument", format!("unmarshal message: {error}")))
}

/// Leaves out the fields of a message that are null or empty, as proto3 does.
pub(crate) fn message(mut fields: Value) -> Value {
    let is_empty = |field: &Value| match field {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        other => other.is_null(),
    };
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, field| !is_empty(field));
    }
    fields
}
