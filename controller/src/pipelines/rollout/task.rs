//! The I/O that rollouts ask for, and how it went.

use fleet_shared::{resources::RolloutCheck, watch::Key};

use crate::{
    cluster::maps::{MapWrite, Stored, Written},
    fleet::{Filter, FleetError, Mark, Op, Page, RemoteCollector, RemotePipeline, Role, Scan, budget::Turn},
    interned::Text,
    pipelines::request::Request,
    sources::Checked,
};

#[derive(Debug)]
pub(crate) enum Task {
    /// Read every record.
    Load,
    Save(Key, MapWrite),
    Call(Turn, Key, Ask),
    Check(Key, Round),
}

/// One call to Fleet.
#[derive(Clone, Debug)]
pub(crate) enum Ask {
    Pipeline(Role, Box<Request>),
    Marks(Vec<Text>, Op),
    /// The page with this token.
    Page(Reading, Filter, String),
    Search(Search),
}

impl Ask {
    pub(crate) fn is_write(&self) -> bool {
        match self {
            Self::Pipeline(_, request) => !matches!(**request, Request::Get(_) | Request::Find(_)),
            Self::Marks(..) => true,
            Self::Page(..) | Self::Search(_) => false,
        }
    }
}

/// What collectors' state is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Canaries,
    Candidates,
}

/// One run of a step's checks.
#[derive(Clone, Debug)]
pub(crate) struct Round {
    /// Tells its result from that of an earlier round.
    pub(crate) id: u64,
    pub(crate) checks: Vec<RolloutCheck>,
    pub(crate) canaries: Vec<Text>,
}

/// Finds the collectors that have a mark, with version 1 of the API alone.
#[derive(Clone, Debug)]
pub(crate) struct Search {
    mark: Mark,
    pub(super) marked: Vec<Text>,
    /// Whether the list had any collector at all.
    pub(super) was_filled: bool,
}

impl Search {
    pub(super) fn new(mark: &Mark) -> Self {
        Self { mark: mark.clone(), marked: Vec::new(), was_filled: false }
    }
}

impl Scan for Search {
    fn see(&mut self, collector: &RemoteCollector) {
        self.was_filled = true;
        if self.mark.is_on(collector) {
            self.marked.push(collector.id.clone());
        }
    }
}

#[derive(Debug)]
pub(crate) enum Done {
    Loaded(Result<Vec<Stored>, String>),
    Saved(Key, Written),
    Replied(Key, Box<Reply>),
    Checked(Key, u64, Checked),
}

/// A call, and its answer.
#[derive(Debug)]
pub(crate) enum Reply {
    Pipeline(Role, Request, Box<Result<Option<RemotePipeline>, FleetError>>),
    Marks(Vec<Text>, Op, Result<(), FleetError>),
    Page(Reading, Result<Page, FleetError>),
    Search(Result<Search, FleetError>),
}

impl Done {
    /// The ID of the pipeline that a call has shown, and what Fleet now holds under it.
    pub(in crate::pipelines) fn lesson(&self) -> Option<(&Text, Option<RemotePipeline>)> {
        let Self::Replied(_, reply) = self else { return None };
        let Reply::Pipeline(_, request, answer) = &**reply else { return None };
        Some((request.shown_id(answer)?, request.stored(answer)))
    }
}
