//! One call about a pipeline, and its answer.

use fleet_shared::resources::LastWrite;

use crate::{
    cluster::Meta,
    fleet::{Fleet, FleetError, RemotePipeline, budget::Turn},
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
    /// The fields that an update changes.
    pub(crate) fields: Vec<&'static str>,
    /// The object that the pipeline is handed to.
    pub(crate) heir: Option<Meta>,
    /// Whether it sends what Fleet had before an edit that is held, and not the spec.
    pub(super) restores: bool,
    pub(super) purpose: Purpose,
}

/// What Fleet now holds under the ID concerned.
pub(crate) type Answer = Result<Option<RemotePipeline>, FleetError>;

impl Request {
    /// Fills in the contents that a write lacks.
    pub(crate) fn set_contents(&mut self, contents: Text) {
        if let Self::Create(pipeline) | Self::Update(pipeline) = self {
            pipeline.contents = contents;
        }
    }

    pub(super) async fn send(&self, fleet: &Fleet, turn: Turn) -> Answer {
        match self {
            Self::Get(id) => fleet.get_pipeline(turn, id).await,
            Self::Find(name) => fleet.find_pipeline(turn, name).await,
            Self::Create(pipeline) => fleet.create_pipeline(turn, pipeline).await.map(Some),
            Self::Update(pipeline) => fleet.update_pipeline(turn, pipeline).await,
            Self::Delete(id) => fleet.delete_pipeline(turn, id).await.map(|()| None),
        }
    }

    /// The ID of the pipeline concerned, if the call went through and has shown that pipeline.
    pub(super) fn shown_id<'a>(&'a self, answer: &'a Answer) -> Option<&'a Text> {
        let stored = answer.as_ref().ok()?;
        match self {
            Self::Get(id) | Self::Delete(id) => Some(id),
            Self::Update(sent) => Some(&sent.id),
            Self::Find(_) => None,
            Self::Create(_) => stored.as_ref().map(|stored| &stored.id),
        }
    }

    /// What Fleet now holds.
    ///
    /// The answer to a write can leave fields out. Taking that for drift would repeat the write without end, so only
    /// what Fleet alone knows is taken from it, and the next list checks the rest.
    pub(super) fn stored(&self, answer: &Answer) -> Option<RemotePipeline> {
        let answered = answer.as_ref().ok()?.as_ref()?;
        let (Self::Create(sent) | Self::Update(sent)) = self else { return Some(answered.clone()) };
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
}

#[derive(Debug)]
pub(crate) struct Answered {
    pub(crate) call: Call,
    pub(crate) answer: Answer,
}

impl Answered {
    pub(super) fn id(&self) -> Option<&Text> {
        self.call.request.shown_id(&self.answer)
    }

    pub(super) fn stored(&self) -> Option<RemotePipeline> {
        self.call.request.stored(&self.answer)
    }

    /// The record of this call, if it has put the object's spec into Fleet.
    pub(super) fn last_write(&self) -> Option<LastWrite> {
        let Call { request, object, digest, heir, restores, .. } = &self.call;
        if heir.is_some() || *restores || !matches!(request, Request::Create(_) | Request::Update(_)) {
            return None;
        }
        let stored = self.stored()?.contents_digest().into();
        Some(LastWrite { sent: digest.clone(), stored, generation: object.generation })
    }
}
