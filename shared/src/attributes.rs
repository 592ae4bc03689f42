//! What Fleet accepts as a remote attribute.

/// The most remote attributes on one collector.
pub const MAX_PER_COLLECTOR: usize = 100;
/// The longest key, in characters.
pub const MAX_KEY: usize = 100;
/// The longest value, in characters.
pub const MAX_VALUE: usize = 150;
/// Keys with this prefix are Fleet's own.
pub const RESERVED_PREFIX: &str = "collector.";
/// The key with which a rollout marks its canaries is this, and `MARK_DIGITS` hexadecimal digits.
pub const MARK_PREFIX: &str = "fleet_rollout_";
/// How many digits follow.
pub const MARK_DIGITS: usize = 12;

/// Whether a key is the mark of a rollout, which no object may set.
pub fn is_mark(key: &str) -> bool {
    let digits = key.strip_prefix(MARK_PREFIX).filter(|digits| digits.len() == MARK_DIGITS);
    digits.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Why Fleet would refuse this attribute, or no object may set it. The answer never quotes the value.
pub fn objection(key: &str, value: &str) -> Option<&'static str> {
    if key.is_empty() {
        Some("the key is empty")
    } else if key.starts_with(RESERVED_PREFIX) {
        Some("keys that start with collector. are reserved")
    } else if is_mark(key) {
        Some("the key is reserved for marking the canaries of a rollout")
    } else if key.len() > MAX_KEY && key.chars().count() > MAX_KEY {
        Some("the key is over 100 characters")
    } else if value.len() > MAX_VALUE && value.chars().count() > MAX_VALUE {
        Some("the value is over 150 characters")
    } else {
        None
    }
}
