//! What Fleet accepts as a remote attribute.

/// The most remote attributes on one collector.
pub const MAX_PER_COLLECTOR: usize = 100;
/// The longest key, in characters.
pub const MAX_KEY: usize = 100;
/// The longest value, in characters.
pub const MAX_VALUE: usize = 150;
/// Keys with this prefix are Fleet's own.
pub const RESERVED_PREFIX: &str = "collector.";

/// Why Fleet would refuse this attribute. The answer never quotes the value.
pub fn objection(key: &str, value: &str) -> Option<&'static str> {
    if key.is_empty() {
        Some("the key is empty")
    } else if key.starts_with(RESERVED_PREFIX) {
        Some("keys that start with collector. are reserved")
    } else if key.len() > MAX_KEY && key.chars().count() > MAX_KEY {
        Some("the key is over 100 characters")
    } else if value.len() > MAX_VALUE && value.chars().count() > MAX_VALUE {
        Some("the value is over 150 characters")
    } else {
        None
    }
}
