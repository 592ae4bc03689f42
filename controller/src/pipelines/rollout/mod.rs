//! Takes a change of a Pipeline to the fleet in steps, and undoes it if it goes wrong.
//!
//! While a Pipeline has a `record`, that and not its spec says what Fleet is to have. A promotion only swaps the stable
//! version in the record, so every way out of a rollout is the same. `course` moves the record on, `sample` picks
//! canaries, `observer` reads them, `step` judges them, and `writes` has the order in which Fleet is changed.

mod canaries;
mod course;
mod moves;
mod observer;
mod pair;
mod performer;
mod progress;
mod record;
mod rollouts;
mod sample;
mod saving;
mod single;
mod step;
mod sweep;
mod task;
mod version;
mod writes;

pub(super) use performer::Worker;
pub(super) use record::Start;
pub(super) use rollouts::Rollouts;
#[cfg(test)]
pub(crate) use task::{Ask, Reply};
pub(crate) use task::{Done, Task};
