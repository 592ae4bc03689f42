//! Reads the cluster's objects once, with the files laid over them.

use anyhow::Result;
use fleet_shared::{
    resources::Kind,
    watch::{Key, Stored},
};

use super::{overlay::Overlay, terminal::tell};
use crate::{cluster::Cluster, rehearsal::ClusterCopy};

/// Progress is shown after each so many objects.
const PROGRESS_EVERY: usize = 5000;

#[derive(Debug, Default)]
pub(super) struct Inventory {
    pub(super) objects: ClusterCopy,
    /// Those of the files that the controller would not see.
    pub(super) outside: Vec<(Kind, Key)>,
}

impl Inventory {
    /// The objects of `kinds`, as they would be after the overlay is applied.
    pub(super) async fn read(cluster: &Cluster, kinds: &[Kind], overlay: &mut Overlay) -> Result<Self> {
        let mut inventory = Self::default();
        for &kind in kinds {
            let mut count = 0;
            let mut outcome = Ok(());
            let visit = |stored: Stored| {
                count += 1;
                if count % PROGRESS_EVERY == 0 {
                    tell(&format!("read {count} {} so far", kind.plural()));
                }
                if let Err(error) = inventory.add(kind, stored, overlay) {
                    outcome = Err(error);
                }
            };
            cluster.each(kind, visit).await?;
            outcome?;
            for (key, object) in overlay.take_new(kind) {
                if !kind.is_namespaced() || cluster.covers(&key.namespace) {
                    inventory.objects.put(kind, &key, object);
                } else {
                    inventory.outside.push((kind, key));
                }
            }
        }
        Ok(inventory)
    }

    fn add(&mut self, kind: Kind, stored: Stored, overlay: &mut Overlay) -> Result<()> {
        let key = stored.key();
        if overlay.concerns(kind, &key) {
            let object = overlay.lay_over(kind, &key, stored.parse()?)?;
            self.objects.put(kind, &key, object);
        } else {
            self.objects.keep(kind, stored);
        }
        Ok(())
    }
}
