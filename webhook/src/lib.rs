//! Admission for the Fleet Management operator. [`admission::decide`] gives every verdict; the
//! server and `lint` bring requests to it.

pub mod admission;
pub mod contents;
pub mod findings;
pub mod flags;
pub mod injection;
pub mod labels;
pub mod lint;
pub mod rules;
pub mod server;
pub mod tenancy;

/// The stack of each thread that judges. The parsers' depth limits fit in it, in debug builds too.
pub const STACK_BYTES: usize = 32 << 20;
