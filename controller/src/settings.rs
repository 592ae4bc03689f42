//! The settings that decisions depend on.

use std::time::Duration;

use fleet_shared::resources::DeletionPolicy;

/// The settings that planning depends on.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// This cluster's name in stamps.
    pub cluster_id: String,
    /// Whether any object may take over a namesake.
    pub adopt_existing: bool,
    /// The policy of objects that set none.
    pub deletion_policy: DeletionPolicy,
    /// Whether drift is only reported.
    pub report_drift: bool,
    /// The watched namespaces; none means all.
    pub namespaces: Vec<String>,
}

impl Options {
    /// Whether we would know of an object in this namespace.
    pub fn sees(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }

    /// Whether deleting an object with this policy of its own leaves Fleet as it is.
    pub(crate) fn orphans(&self, own: Option<DeletionPolicy>) -> bool {
        own.unwrap_or(self.deletion_policy) == DeletionPolicy::Orphan
    }
}

/// The longest wait before a failed write is tried again, given the time between lists.
pub(crate) fn longest_backoff(resync: Duration) -> Duration {
    resync.clamp(Duration::from_secs(2), Duration::from_secs(60))
}
