//! What the commands print.

use fleet_shared::text::printable;

/// What a command prints, and its exit code.
pub(super) type Output = (String, u8);

/// Writes one line to standard error, which may be closed.
pub(super) fn tell(message: &str) {
    use std::io::Write;
    drop(writeln!(std::io::stderr(), "fleet-controller: {}", printable(message)));
}
