//! Alloy's configuration: its syntax, what each release accepts, and the checks of one against the other.

mod check;
mod lexer;
mod parser;
mod settings;
mod table;
mod tree;
mod view;

pub use check::NAMESPACES;
pub use parser::{MAX_DEPTH, parse};
pub use settings::{Settings, Stability, Version};
pub use table::Table;
pub use tree::*;
pub use view::blocks_view;

use crate::findings::Findings;

/// Reports what is wrong with a pipeline whose syntax is right, for an Alloy of unknown version.
pub fn check(text: &str, body: &[Statement<'_>], findings: &mut Findings<'_>) {
    check::check(text, body, &Settings::default(), findings);
}

/// The same, for the Alloy that `settings` describes.
pub(crate) fn check_for(settings: &Settings, text: &str, body: &[Statement<'_>], findings: &mut Findings<'_>) {
    check::check(text, body, settings, findings);
}
