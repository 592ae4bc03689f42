//! Carries out one step of a plan.

use std::sync::Arc;

use super::plan::Step;
use crate::{
    fleet::{Fleet, FleetError, RemotePipeline, budget::Turn},
    interned::Text,
};

/// One call to Fleet.
#[derive(Debug)]
pub(super) enum Call {
    /// Reads a pipeline afresh. Someone may have added metadata, or taken it over, since the list.
    Get(Text),
    Create(RemotePipeline),
    Update(RemotePipeline),
    Delete(Arc<RemotePipeline>),
}

impl Step {
    /// The pipeline that the step replaces, follows or deletes.
    pub fn basis(&self) -> Option<&Arc<RemotePipeline>> {
        match self {
            Self::Create(basis) => basis.as_ref(),
            Self::Update(basis, _) | Self::Delete(basis) => Some(basis),
        }
    }
}

impl Call {
    /// Gives the ID of the pipeline concerned, and what Fleet now holds under it.
    pub(super) async fn make(&self, fleet: &Fleet, turn: Turn) -> Result<(Text, Option<RemotePipeline>), FleetError> {
        match self {
            Self::Get(id) => Ok((id.clone(), fleet.get_pipeline(turn, id).await?)),
            Self::Create(sent) => {
                fleet.create_pipeline(turn, sent).await.map(|stored| (stored.id.clone(), Some(complete(stored, sent))))
            }
            Self::Update(sent) => {
                Ok((sent.id.clone(), fleet.update_pipeline(turn, sent).await?.map(|stored| complete(stored, sent))))
            }
            Self::Delete(pipeline) => {
                fleet.delete_pipeline(turn, &pipeline.id).await.map(|()| (pipeline.id.clone(), None))
            }
        }
    }
}

/// An answer can leave fields out. Taking that for drift would repeat the write without end, so only
/// what Fleet alone knows is taken from it, and the next list checks the rest.
fn complete(stored: RemotePipeline, sent: &RemotePipeline) -> RemotePipeline {
    let RemotePipeline { id, contents, created_at, updated_at, .. } = stored;
    let contents = if contents.is_empty() { sent.contents.clone() } else { contents };
    RemotePipeline { id, contents, created_at, updated_at, digest: Default::default(), ..sent.clone() }
}
