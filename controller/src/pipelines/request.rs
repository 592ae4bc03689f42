//! One call about a pipeline, and its answer.

use fleet_shared::resources::LastWrite;

use crate::{
    cluster::Meta,
    fleet::{FleetError, RemotePipeline, budget::Turn},
    interned::Text,
    reconcile::Purpose,
};

#[derive(Clone, Debug)]
pub(crate) enum Request {
    /// Reads a pipeline afresh. Someone may have added metadata, or taken it over, since the list.
    Get(Text),
    /// Asks for the ID of the pipeline with this name, and gets nothing else.
    Find(String),
    Create(RemotePipeline),
    Update(RemotePipeline),
    Delete(Text),
}

/// A request, and what it is made for.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) request: Request,
    /// The object as it was when the call began.
    pub(crate) object: Meta,
    /// The digest of that object's spec.
    pub(crate) digest: String,
    /// Whether the request lacks its contents, which are to be read from the object with that digest.
    pub(crate) lacks_contents: bool,
    /// The object that the pipeline is handed to.
    pub(crate) heir: Option<Meta>,
    pub(super) purpose: Purpose,
}

pub(super) type Task = (Turn, Call);

#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) call: Call,
    /// What Fleet now holds under the ID concerned.
    pub(crate) answer: Result<Option<RemotePipeline>, FleetError>,
}

impl Done {
    /// The ID of the pipeline concerned, if the call went through and has shown that pipeline.
    pub(super) fn id(&self) -> Option<&Text> {
        let stored = self.answer.as_ref().ok()?;
        match &self.call.request {
            Request::Get(id) | Request::Delete(id) => Some(id),
            Request::Update(sent) => Some(&sent.id),
            Request::Find(_) => None,
            Request::Create(_) => stored.as_ref().map(|stored| &stored.id),
        }
    }

    /// What Fleet now holds.
    ///
    /// The answer to a write can leave fields out. Taking that for drift would repeat the write without end, so only
    /// what Fleet alone knows is taken from it, and the next list checks the rest.
    pub(super) fn stored(&self) -> Option<RemotePipeline> {
        let answered = self.answer.as_ref().ok()?.as_ref()?;
        let (Request::Create(sent) | Request::Update(sent)) = &self.call.request else { return Some(answered.clone()) };
        let contents = if answered.contents.is_empty() { &sent.contents } else { &answered.contents };
        Some(RemotePipeline {
            id: answered.id.clone(),
            contents: contents.clone(),
            created_at: answered.created_at,
            updated_at: answered.updated_at,
            digest: Default::default(),
            ..sent.clone()
        })
    }

    /// The record of this call, if it has put the object's spec into Fleet.
    pub(super) fn last_write(&self) -> Option<LastWrite> {
        let Call { request, object, digest, heir, .. } = &self.call;
        if heir.is_some() || !matches!(request, Request::Create(_) | Request::Update(_)) {
            return None;
        }
        let stored = self.stored()?.contents_digest().into();
        Some(LastWrite { sent: digest.clone(), stored, generation: object.generation })
    }
}
