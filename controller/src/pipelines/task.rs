//! The I/O that the Pipelines' core asks for, and how it went.

use super::{
    canary,
    loss_scan::LossScan,
    request::{Answered, Call},
};
use crate::{
    delivery::Census,
    fleet::{Consent, Filter, FleetError, Page, Readers, budget::Turn},
};

pub(crate) enum Task {
    Call(Turn, Box<Call>),
    Rollout(canary::Task),
    /// Read the page of collectors' state with this token.
    Health(Turn, Filter, String),
    /// Show it every collector.
    CountLosses(Turn, Box<LossScan>),
    /// Tell the attributes' core.
    Readers(Readers),
}

pub(crate) enum Done {
    Call(Box<Answered>),
    Rollout(canary::Done),
    Health(Result<Page, FleetError>),
    /// It comes unasked, once each resync. The error says why there is none.
    Counted(Box<Result<Census, String>>),
    Consent(Consent),
    Losses(Result<Box<LossScan>, FleetError>),
}
