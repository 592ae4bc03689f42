//! What the commands print.

use std::borrow::Cow;

/// What a command prints, and its exit code.
pub(super) type Output = (String, u8);

/// Writes one line to standard error, which may be closed.
pub(super) fn tell(message: &str) {
    use std::io::Write;
    drop(writeln!(std::io::stderr(), "fleet-controller: {}", printable(message)));
}

/// Others' text, unable to move a terminal's cursor or to pass for a line of ours.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\t';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}
