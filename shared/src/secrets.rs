//! Recognises settings that hold credentials.

/// Whether a setting of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "password",
        "token",
        "secret",
        "api_key",
        "api-key",
        "apikey",
        "secret_key",
        "access_key",
        "credentials",
        "authorization",
    ];
    let ends_with = |ending: &&str| {
        name.len()
            .checked_sub(ending.len())
            .is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    ENDINGS.iter().any(ends_with)
}

/// Whether a line of a file may show a credential, and so must not be printed.
pub fn may_reveal(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    words.any(is_secret_name) || (line.contains("://") && line.contains(['@', '?']))
}
