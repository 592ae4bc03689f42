//! The two hand controls: a freeze of all writes, and a brake on waves of deletions and on large losses.
//!
//! Both are ConfigMaps in the controller's namespace, so they work without the webhook and outlast
//! a restart. `state`, `brake`, `loss`, `held` and `wave` decide, and `follow` does the watching and writing.

mod brake;
mod follow;
mod held;
mod loss;
mod state;
mod wave;

pub use brake::{BrakeFlags, Clearance};
pub(crate) use brake::{Harm, braked_kinds};
pub use follow::Controls;
pub(crate) use held::{Cause, HeldChange, HeldChanges};
pub use loss::LossLimit;
pub(crate) use loss::{Approval, LOSS_WINDOW, LossCount, RecentLosses};
pub use state::State;
pub(crate) use state::{Deletions, FREEZE, Seen};
#[cfg(test)]
pub(crate) use wave::{DECISION, WAVE, WaveWrite};
