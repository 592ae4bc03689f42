//! The custom resources of `fleetmanagement.grafana.com/v1alpha1`.
//!
//! Doc comments on fields become the descriptions that `kubectl explain` shows.

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod admission_rule;
mod cluster_attributes;
mod collector;
pub mod crds;
mod discovery;
pub mod keys;
mod kind;
mod mesh;
mod pipeline;
mod policy;
mod rollout;
mod sync;
mod tenant_policy;

pub use admission_rule::*;
pub use cluster_attributes::*;
pub use collector::*;
pub use discovery::*;
pub use kind::*;
pub use mesh::*;
pub use pipeline::*;
pub use policy::*;
pub use rollout::*;
pub use sync::*;
pub use tenant_policy::*;

/// Stored objects leave out zero, `false` and empty values.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
