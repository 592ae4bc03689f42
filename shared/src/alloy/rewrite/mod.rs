//! Rewrites a pipeline's text for a rollout. Every function here is pure.
//!
//! A [`trial`] is an inert copy of the new version, which proves that it loads. A [`switch`] is the stable text with the
//! new version beside it, where a collector's mark picks one. [`stable_version`] and [`copies`] take a switch apart.

mod catalog;
mod changes;
mod edits;
mod errors;
mod module;
mod pick;
mod restore;
mod switch;
mod treatments;
mod trial;

pub use errors::locate_error;
pub use pick::{CANARY_STAGE, TRIAL_STAGE};
pub use restore::{copies, has_picks, mark_of_switch, stable_version};
pub use switch::{Switch, switch};
pub use treatments::Deferred;
pub use trial::{is_injection_error, trial};

#[cfg(test)]
mod tests;
