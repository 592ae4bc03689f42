//! What each release of Alloy accepts, and the checks of a configuration against that.

mod check;
mod settings;
mod table;
mod view;

pub use check::NAMESPACES;
pub use fleet_shared::alloy::{
    Attribute, Block, Expression, MAX_DEPTH, Operation, Statement, SyntaxError, blocks, is_identifier, parse,
};
pub use settings::{Settings, Stability, Version};
pub use table::Table;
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
