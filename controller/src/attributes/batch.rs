//! One call about collectors, and its answer.

use std::sync::Arc;

use tokio::time::Instant;

use super::{history::Values, queue::Job};
use crate::{
    fleet::{FleetError, RemoteCollector, snapshot::Listing},
    interned::Text,
    reconcile::Purpose,
};

#[derive(Debug)]
pub(crate) enum Request {
    Get(Text),
    /// Applies the batch's operations to these collectors.
    Bulk(Vec<Text>),
    /// Replaces a collector's name, its switch and all its attributes.
    Replace(RemoteCollector),
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) request: Request,
    pub(crate) job: Arc<Job>,
    pub(super) members: Vec<Member>,
    /// The rest of a cohort of which only a sample is sent. They share its fate.
    pub(super) parked: Vec<Text>,
    /// Whether any of its collectors will need more.
    pub(super) is_partial: bool,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) id: Text,
    /// What is ours once the batch is in.
    pub(super) ours: Values,
    pub(super) purpose: Purpose,
}

/// The collector that a read has found, if any.
pub(super) type Answer = Result<Option<RemoteCollector>, FleetError>;

impl Batch {
    /// Every collector that waits for its answer.
    pub(super) fn ids(&self) -> impl Iterator<Item = &Text> {
        self.members.iter().map(|member| &member.id).chain(&self.parked)
    }

    /// Puts what the answer shows into the listing.
    pub(super) fn teach(&self, answer: &Answer, listing: &mut Listing<RemoteCollector>, now: Instant) {
        let Ok(found) = answer else { return };
        match &self.request {
            Request::Get(id) => listing.learn_at(id, found.clone(), now),
            Request::Replace(sent) => listing.learn_at(&sent.id, Some(sent.clone()), now),
            Request::Bulk(ids) => {
                for id in ids {
                    if let Some(after) = listing.items.get(id).map(|before| before.after(&self.job.ops)) {
                        listing.learn_at(id, Some(after), now);
                    }
                }
            }
        }
    }
}
