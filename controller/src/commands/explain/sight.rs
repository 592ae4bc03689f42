//! Reads as much of the cluster as the person who asks may see. A tenant may see one namespace only.

use anyhow::{Result, bail};
use fleet_shared::resources::Kind;

use crate::{
    cluster::{has_code, words},
    commands::{controller::Controller, inventory::Inventory, overlay::Overlay},
    rehearsal::ClusterCopy,
};

pub(super) struct Sight {
    pub(super) objects: ClusterCopy,
    /// The kinds that were read, and where.
    pub(super) kinds: Vec<Kind>,
    pub(super) namespaces: Vec<String>,
    /// Whether that is all that the controller acts on.
    pub(super) is_whole: bool,
    pub(super) notes: Vec<String>,
}

impl Sight {
    pub(super) async fn take(controller: &Controller<'_>) -> Result<Self> {
        let mut cluster = controller.cluster.clone();
        let mut is_whole = controller.is_seen_whole();
        let own = vec![controller.flags().own_namespace(&cluster)];
        if cluster.has_any(Kind::Collector).await.is_err_and(|error| has_code(&error, 403)) && cluster.namespaces != own
        {
            cluster.namespaces = own;
            is_whole = false;
        }
        let mut notes = Vec::new();
        if !is_whole {
            notes.push(format!("objects outside {} are not visible to you", cluster.namespaces.join(", ")));
        }

        let mut kinds = Vec::new();
        let mut hidden = Vec::new();
        for kind in Kind::WITH_ATTRIBUTES.into_iter().chain([Kind::Pipeline]).filter(|kind| !controller.has_off(*kind))
        {
            match cluster.has_any(kind).await {
                Ok(_) => kinds.push(kind),
                Err(error) if has_code(&error, 403) => hidden.push(kind.plural()),
                Err(error) if has_code(&error, 404) => {}
                Err(error) => bail!("cannot list {}: {}", kind.plural(), words(&error)),
            }
        }
        if !hidden.is_empty() {
            is_whole = false;
            notes.push(format!("{} are not visible to you", hidden.join(", ")));
        }
        if is_whole && controller.why_unknown().is_some() {
            notes.push(
                "pending changes of pipelines are not shown, because the controller's settings are not known".into(),
            );
        }
        let objects = Inventory::read(&cluster, &kinds, &mut Overlay::default()).await?.objects;
        Ok(Self { objects, kinds, namespaces: cluster.namespaces, is_whole, notes })
    }
}
