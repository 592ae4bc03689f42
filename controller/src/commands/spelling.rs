//! Compares names as people type them.

use fleet_shared::resources::Join;

/// What is left of a value without all that people and spreadsheets vary.
pub(super) fn loose(value: &str) -> String {
    Join { attribute: String::new(), ignore_case: true, ignore_domain: true }.key(value)
}
