//! Admission for the Fleet Management operator. [`admission::decide`] gives every verdict; the
//! server and `lint` bring requests to it.

pub mod admission;
pub mod contents;
pub mod findings;
pub mod flags;
pub mod injection;
mod json;
pub mod labels;
pub mod lint;
pub mod rules;
pub mod server;
pub mod tenancy;

use std::time::Duration;

use fleet_shared::budget::Limit;

/// What one review may use in all. The API server waits five seconds, and two reviews of this size fit the pod.
pub const REVIEW_LIMIT: Limit = Limit { time: Duration::from_secs(2), bytes: 96 << 20 };

/// The stack of each thread that judges. The parsers' depth limits fit in it, in debug builds too.
pub const STACK_BYTES: usize = 32 << 20;
