//! Lists collectors with only the local attributes that anything reads. The rest, such as names and addresses, differ on
//! each host and would take most of the memory.

use std::sync::Arc;

use tokio::sync::watch::Receiver;

use super::{
    Fleet, FleetError, RemoteCollector, Scan,
    budget::Turn,
    listing::{Listing, LocalKeys},
};

struct Lean {
    keys: LocalKeys,
    before: Receiver<Listing<RemoteCollector>>,
    items: Vec<Arc<RemoteCollector>>,
}

impl Scan for Lean {
    fn see(&mut self, collector: &RemoteCollector) {
        let kept = collector.local_attributes.iter().filter(|(key, _)| self.keys.contains(key));
        let local_attributes = kept.cloned().collect();
        let lean =
            RemoteCollector { local_attributes, name: Default::default(), updated_at: None, ..collector.clone() };
        // One that has not changed takes no memory beside the listing's.
        let same = self.before.borrow().items.get(&lean.id).filter(|before| ***before == lean).cloned();
        self.items.push(same.unwrap_or_else(|| Arc::new(lean)));
    }
}

pub(super) async fn list(
    fleet: &Fleet,
    turn: Turn,
    keys: LocalKeys,
    before: Receiver<Listing<RemoteCollector>>,
) -> Result<Vec<Arc<RemoteCollector>>, FleetError> {
    Ok(fleet.scan_collectors(turn, Lean { keys, before, items: Vec::new() }).await?.items)
}
