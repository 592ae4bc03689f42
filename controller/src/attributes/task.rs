//! The I/O that the attributes' core asks for, and how it went.

use fleet_shared::{resources::ExternalAttributeSyncSpec, schedule::Schedule, watch::Key};
use tokio::time::Instant;

use super::batch::{Answer, Batch};
use crate::{
    claims::{Errand, Outcome},
    fleet::{Consent, Readers, RemoteCollector, budget::Turn, snapshot::PipelineList},
    reconcile,
    sources::{Fetched, Resume},
};

pub(super) type Effects = reconcile::Effects<Task>;

pub(crate) enum Task {
    Call(Turn, Batch),
    Claims(Errand),
    /// Fetch for this version of a sync's spec. Nothing more comes of an earlier one.
    Poll {
        key: Key,
        spec: Box<ExternalAttributeSyncSpec>,
        schedule: Schedule,
        resume: Option<Resume>,
    },
    /// Fetch ahead of the schedule, unless there has been a fetch already.
    Recall(Key),
    StopPolling(Key),
    /// Whether to look for newcomers between lists.
    FollowNewcomers(bool),
    /// Have the pipelines listed again.
    ListPipelines,
    /// Tell the Pipelines' core.
    Consent(Consent),
}

pub(crate) enum Done {
    Call(Batch, Answer),
    Claims(Outcome),
    Fetched(Fetched),
    /// The collectors that have changed last, and when they were asked for.
    Latest(Instant, Vec<RemoteCollector>),
    Readers(Readers),
    /// It comes unasked, whenever they may have changed.
    Pipelines(PipelineList),
}
