//! The I/O that rollouts ask for, and how it went.

use fleet_shared::{resources::RolloutCheck, watch::Key};

use super::member::Slot;
use crate::{
    cluster::maps::{MapWrite, Stored, Written},
    fleet::{Filter, FleetError, Mark, Page, RemoteCollector, RemotePipeline, Scan, budget::Turn},
    interned::Text,
    pipelines::request::Request,
    rollout::{MarkChange, MarkSearch, Sample},
    sources::{CheckVariables, Checked},
};

#[derive(Debug)]
pub(crate) enum Task {
    /// Read every record.
    Load,
    Save(Key, MapWrite),
    Call(Turn, Key, FleetCall),
    /// List the fleet once, for all these rollouts.
    List(Turn, Lookups),
    Check(Key, Round),
}

/// One call to Fleet for one rollout.
#[derive(Clone, Debug)]
pub(crate) enum FleetCall {
    Pipeline(Slot, Box<Request>),
    Marks(Mark, MarkChange, Vec<Text>),
    /// The page of marked collectors with this token.
    Page(Filter, String),
}

impl FleetCall {
    pub(crate) fn is_write(&self) -> bool {
        match self {
            Self::Pipeline(_, request) => !matches!(**request, Request::Get(_) | Request::Find(_)),
            Self::Marks(..) => true,
            Self::Page(..) => false,
        }
    }
}

/// What a rollout wants from a list of the whole fleet.
#[derive(Clone, Debug)]
pub(crate) enum Lookup {
    Sample(Box<Sample>),
    Search(MarkSearch),
}

#[derive(Clone, Debug)]
pub(crate) struct Lookups(pub(super) Vec<(Key, Lookup)>);

impl Scan for Lookups {
    fn see(&mut self, collector: &RemoteCollector) {
        for (_, lookup) in &mut self.0 {
            match lookup {
                Lookup::Sample(sample) => sample.see(collector),
                Lookup::Search(search) => search.see(collector),
            }
        }
    }
}

/// One run of a rollout's checks.
#[derive(Clone, Debug)]
pub(crate) struct Round {
    /// Tells its result from that of an earlier round.
    pub(crate) id: u64,
    pub(crate) checks: Vec<RolloutCheck>,
    pub(crate) variables: CheckVariables,
}

#[derive(Debug)]
pub(crate) enum Done {
    Loaded(Result<Vec<Stored>, String>),
    Saved(Key, Written),
    Replied(Key, Box<Reply>),
    Listed(Result<Lookups, FleetError>),
    Checked(Key, u64, Checked),
}

/// A call, and its answer.
#[derive(Debug)]
pub(crate) enum Reply {
    Pipeline(Slot, Request, Box<Result<Option<RemotePipeline>, FleetError>>),
    Marks(MarkChange, Vec<Text>, Result<(), FleetError>),
    Page(Result<Page, FleetError>),
}

impl Done {
    /// The ID of the pipeline that a call has shown, and what Fleet now holds under it.
    pub(in crate::pipelines) fn shown_pipeline(&self) -> Option<(&Text, Option<RemotePipeline>)> {
        let Self::Replied(_, reply) = self else { return None };
        let Reply::Pipeline(_, request, answer) = &**reply else { return None };
        Some((request.shown_id(answer)?, request.stored(answer)))
    }
}
