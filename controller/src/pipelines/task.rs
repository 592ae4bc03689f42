//! The I/O that the Pipelines' core asks for, and how it went.

use super::{
    request::{Answered, Call},
    rollout,
};
use crate::{
    delivery::Census,
    fleet::{Consent, Readers, budget::Turn},
};

pub(crate) enum Task {
    Call(Turn, Box<Call>),
    Rollout(rollout::Task),
    /// Tell the attributes' core.
    Readers(Readers),
}

pub(crate) enum Done {
    Call(Box<Answered>),
    Rollout(rollout::Done),
    /// It comes unasked, once each resync. The error says why there is none.
    Counted(Box<Result<Census, String>>),
    Consent(Consent),
}
