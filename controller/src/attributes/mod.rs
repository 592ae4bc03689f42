//! Makes collectors' remote attributes match Collectors, policies and syncs.
//!
//! `estate` holds the objects, `resolve` says what one collector should have, `queue` groups equal
//! changes into batches, and `engine` drives them.

mod assess;
mod calls;
pub mod collector;
mod engine;
pub mod estate;
mod feeds;
mod intake;
mod journal;
pub mod layers;
mod overview;
pub mod queue;
mod reporting;
pub mod resolve;
pub mod selector;
mod slot;
mod status;

pub use engine::run;
