//! Which remote attributes are ours, by collector ID.
//!
//! Fleet does not say who set an attribute, so a key is claimed here before it is written, and only a claimed key is ever
//! removed. `store` decides, `page` and `journal` are the stored forms, and `configmaps` does the I/O.

mod configmaps;
mod errand;
mod journal;
mod page;
mod reach;
mod record;
mod store;

pub(crate) use configmaps::{perform, read_pages};
pub(crate) use errand::{Errand, Outcome};
pub(crate) use record::{Claim, Holder, Record};
pub(crate) use store::{Claims, Urgency};
