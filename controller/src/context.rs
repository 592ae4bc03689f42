//! What every reconciler works with.

use std::time::Duration;

use fleet_shared::startup::metrics::Metrics;

use crate::{
    cluster::Cluster,
    controls::Controls,
    fleet::Fleet,
    metrics::WorkMetrics,
    settings::{self, Options},
};

/// The connections, controls and settings of a leader.
#[derive(Clone)]
pub struct Context {
    /// The cluster.
    pub cluster: Cluster,
    /// Fleet.
    pub fleet: Fleet,
    /// The freeze and the brake.
    pub controls: Controls,
    /// The settings that plans depend on.
    pub options: Options,
    /// The time between lists.
    pub resync: Duration,
    /// The controller's own namespace.
    pub namespace: String,
    /// Where to register metrics.
    pub metrics: Metrics,
    /// The metrics that all reconcilers share.
    pub tally: WorkMetrics,
}

impl Context {
    /// The longest wait before a failed write is tried again.
    pub fn longest_backoff(&self) -> Duration {
        settings::longest_backoff(self.resync)
    }

    /// The field keeps its first name, because it is public.
    pub(crate) fn work(&self) -> &WorkMetrics {
        &self.tally
    }
}
