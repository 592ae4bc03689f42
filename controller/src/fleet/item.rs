//! What pipelines and collectors have in common as things that Fleet lists.

use std::sync::Arc;

use super::{Fleet, FleetError, RemoteCollector, RemotePipeline, budget::Turn};
use crate::interned::Text;

/// Something that Fleet lists.
pub trait Item: Sized + Send + Sync + 'static {
    /// Its ID.
    fn id(&self) -> &Text;
    /// Lists all of them.
    fn list(fleet: &Fleet, turn: Turn) -> impl Future<Output = Result<Vec<Self>, FleetError>> + Send;
    /// What is true, given what we wrote and what a list that may not have seen that shows.
    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>>;
    /// Whether Fleet has made it anew, under the same ID, since `before`.
    fn is_successor_of(&self, _before: &Self) -> bool {
        false
    }
    /// Whether nothing that a reconciler acts on has changed since `before`.
    fn is_like(&self, _before: &Self) -> bool {
        false
    }
}

impl Item for RemotePipeline {
    fn id(&self) -> &Text {
        &self.id
    }

    async fn list(fleet: &Fleet, turn: Turn) -> Result<Vec<Self>, FleetError> {
        fleet.list_pipelines(turn).await
    }

    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let newer = listed.filter(|listed| written.updated_at.is_some() && listed.updated_at > written.updated_at);
        newer.or(Some(Arc::clone(written)))
    }

    fn is_like(&self, before: &Self) -> bool {
        self.name == before.name
            && self.contents == before.contents
            && self.matchers == before.matchers
            && self.enabled == before.enabled
            && self.config_type == before.config_type
            && self.source == before.source
            && self.metadata == before.metadata
            && self.created_at == before.created_at
            && self.updated_at == before.updated_at
    }
}

impl Item for RemoteCollector {
    fn id(&self) -> &Text {
        &self.id
    }

    async fn list(fleet: &Fleet, turn: Turn) -> Result<Vec<Self>, FleetError> {
        fleet.list_collectors(turn).await
    }

    fn settle(written: &Arc<Self>, listed: Option<Arc<Self>>) -> Option<Arc<Self>> {
        // Fleet has just shown that it has the collector. If that has left since, the next list says so too.
        let Some(listed) = listed else { return Some(Arc::clone(written)) };
        // A record that Fleet has made anew has nothing of what we wrote on the old one.
        if listed.is_successor_of(written) {
            return Some(listed);
        }
        let Self { name, remote_attributes, enabled, .. } = Self::clone(written);
        Some(Arc::new(Self { name, remote_attributes, enabled, ..Self::clone(&listed) }))
    }

    fn is_successor_of(&self, before: &Self) -> bool {
        self.created_at > before.created_at
    }

    /// A heartbeat moves `updated_at`, and is no change.
    fn is_like(&self, before: &Self) -> bool {
        *before == Self { updated_at: before.updated_at, ..self.clone() }
    }
}
