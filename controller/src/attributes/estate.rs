//! The first name of [`Objects`](super::objects::Objects).

/// The Collectors, policies and syncs of the cluster.
#[deprecated(note = "renamed to objects::Objects")]
pub type Estate = super::objects::Objects;
