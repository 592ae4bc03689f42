//! What a rollout of a Pipeline writes to Fleet, and when.
//!
//! While a Pipeline has a `record`, that and not its spec says what Fleet is to have. `method` chooses how canaries get
//! the new version, and `transitions` has every change of phase. `wanted` gives the pipelines of each phase, and `writes`
//! the order in which Fleet is changed. `evidence` asks `crate::rollout` for verdicts. `rollout` ties these together for
//! one Pipeline, and `registry` holds all of them.

mod earlier;
mod evidence;
mod executor;
mod member;
mod method;
mod owner;
mod progress;
mod record;
mod registry;
mod remains;
mod rollout;
mod saving;
mod task;
mod transitions;
mod version;
mod wanted;
mod writes;

pub(super) use executor::Executor;
pub(crate) use method::Preview;
pub(super) use record::Start;
pub(super) use registry::Rollouts;
pub(super) use remains::{has_remains, remains};
pub(crate) use task::{Done, Task};
#[cfg(test)]
pub(crate) use task::{FleetCall, Reply};

type View<'a> = crate::reconcile::View<'a, crate::fleet::RemotePipeline>;
