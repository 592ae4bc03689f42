//! Keeps track of each collector ID: who owns it, what it needs, and what its objects have been told.

mod answers;
mod review;
mod state;

pub(super) use state::{Collectors, Surroundings};
