//! Stories about the brake on losses, in a fleet that is large enough for its limit to matter.
//!
//! `estate` is what is applied, `steps` what people do to it, and `oracle` judges each write by who really loses what.

mod estate;
mod oracle;
mod scenarios;
mod steps;

pub(super) use self::{
    oracle::LossOracle,
    steps::{LossStep, story, story_of_mistakes},
};
