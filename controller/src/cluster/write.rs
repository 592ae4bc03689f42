//! The changes that a reconciler makes to its own objects.

use serde::Serialize;
use serde_json::{Value, json};

/// A change to one object.
#[derive(Debug)]
pub enum Write {
    /// Replaces the status.
    Status(Value),
    /// Sets some fields of the status; a null removes one.
    StatusFields(Value),
    /// Adds a finalizer.
    Hold(&'static str),
    /// Removes a finalizer.
    Release(&'static str),
}

impl Write {
    /// Replaces the status, unless it is `stored` already.
    pub fn status_if_changed<S: Serialize + PartialEq>(stored: &S, next: &S) -> Option<Self> {
        (stored != next).then(|| Self::Status(json!(next)))
    }
}
