//! The two hand controls: a freeze of all writes, and a brake on waves of deletions.
//!
//! Both are ConfigMaps in the controller's namespace, so they work without the webhook and outlast
//! a restart.

mod brake;
mod follow;

use std::{collections::BTreeMap, sync::Arc};

pub use brake::{BrakeFlags, Clearance};
use fleet_shared::resources::Kind;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{cluster::Meta, setback::Setback};

/// While a ConfigMap of this name exists, nothing is written to Fleet.
const FREEZE: &str = "fleet-freeze";

/// Where the controls stand.
#[derive(Debug)]
pub struct State {
    namespace: String,
    frozen: bool,
    brake: brake::Brake,
    /// The namespaces that are being deleted, and since when.
    terminating: BTreeMap<Arc<str>, Timestamp>,
}

impl State {
    /// Why no write may be made, if so.
    pub fn freeze(&self) -> Option<Setback> {
        let resume = || {
            format!("writes to Fleet are frozen; resume with: kubectl -n {} delete configmap {FREEZE}", self.namespace)
        };
        self.frozen.then(|| Setback::waiting("Frozen", resume()))
    }

    /// Since when an object has been on its way out. In a namespace that is being deleted all are,
    /// whichever the namespace controller gets to first.
    pub fn doomed_since(&self, meta: &Meta) -> Option<Timestamp> {
        self.terminating.get(&meta.key.namespace).copied().into_iter().chain(meta.deleted).min()
    }

    /// The namespaces that are being deleted.
    pub fn terminating(&self) -> impl Iterator<Item = &Arc<str>> {
        self.terminating.keys()
    }

    /// What may happen to a deletion that began at `since`.
    pub fn clearance(&self, since: Timestamp) -> Clearance {
        self.brake.clearance(since, &self.namespace)
    }

    /// Until when more deletions are expected, if they are.
    pub fn settling_until(&self) -> Option<tokio::time::Instant> {
        self.brake.settling_until()
    }
}

/// A shared handle on the controls.
#[derive(Clone, Debug)]
pub struct Controls(Arc<watch::Sender<State>>);

impl Controls {
    /// A handle that reads the controls, and wakes when they move.
    pub fn subscribe(&self) -> watch::Receiver<State> {
        self.0.subscribe()
    }

    /// Whether writes are frozen.
    pub fn is_frozen(&self) -> bool {
        self.0.borrow().frozen
    }

    /// Tells the brake when each pending deletion of a kind began.
    pub fn report(&self, kind: Kind, deletions: Vec<Timestamp>) {
        self.0.send_if_modified(|state| state.brake.report(kind, deletions));
    }

    /// Tells the brake that a policy or a sync is gone, which is how a wave can begin.
    pub fn note_removal(&self) {
        self.0.send_if_modified(|state| {
            state.brake.stir();
            false
        });
    }
}
