//! The two hand controls: a freeze of all writes, and a brake on waves of deletions and on large losses.
//!
//! Both are ConfigMaps in the controller's namespace, so they work without the webhook and outlast
//! a restart. `state`, `brake`, `loss` and `wave` decide, and `follow` does the watching and writing.

mod brake;
mod follow;
mod loss;
mod state;
mod wave;

pub use brake::{BrakeFlags, Clearance};
pub(crate) use brake::{Harm, braked_kinds};
pub use follow::Controls;
pub use loss::LossLimit;
pub(crate) use loss::{Approval, LossCount, RecentLosses};
pub use state::State;
pub(crate) use state::{Deletions, FREEZE, HeldChanges, Seen};
#[cfg(test)]
pub(crate) use wave::{DECISION, WAVE, WaveWrite};
