//! Runs the controller's own cores against copies of the cluster and of Fleet, until they come to rest.
//!
//! Every call succeeds and takes no time. Nothing is frozen, the brake lets go, and a rollout goes to its end at once.

mod cluster;
mod fleet;
mod running;

pub(crate) use cluster::{ClusterCopy, Standing};
pub(crate) use fleet::{FleetCopy, without_rollouts};
pub(crate) use running::{NO_BRAKE, Rehearsal, Scene};
