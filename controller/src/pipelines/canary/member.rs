//! What is known of one of a rollout's two pipelines in Fleet, and the call that makes it right.

use std::{ops::ControlFlow, sync::Arc};

use super::View;
use crate::{
    fleet::RemotePipeline,
    interned::Text,
    pipelines::{
        compare,
        index::Index,
        request::{Answer, Request},
    },
    reconcile::FRESH,
};

/// Which of the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    /// The one with the object's own name.
    Own,
    /// The trial, or the canary pipeline.
    Companion,
}

#[derive(Debug, Default)]
pub(super) struct Member {
    sight: Sight,
    /// The contents that we last sent, and what Fleet made of them.
    formatted: Option<(Text, Text)>,
}

#[derive(Debug, Default, PartialEq)]
enum Sight {
    /// The listing is believed if it has the pipeline. A list that lacks it proves nothing.
    #[default]
    Listed,
    /// A write may or may not have landed.
    Unsure,
    /// Fleet has given this ID for its name.
    Found(Text),
    Absent,
}

impl Member {
    /// One whose name has only just been made up.
    pub(super) fn absent() -> Self {
        Self { sight: Sight::Absent, formatted: None }
    }

    /// The pipeline of this name, `None` if there is surely none, or the read that will tell.
    pub(super) fn find<'a>(
        &self,
        name: &str,
        index: &'a Index,
    ) -> ControlFlow<Request, Option<&'a Arc<RemotePipeline>>> {
        let read = match (&self.sight, index.named(name)) {
            (Sight::Found(id), _) => Request::Get(id.clone()),
            (Sight::Unsure, Some(listed)) => Request::Get(listed.id.clone()),
            (Sight::Unsure | Sight::Listed, None) => Request::Find(name.into()),
            (_, found) => return ControlFlow::Continue(found),
        };
        ControlFlow::Break(read)
    }

    /// The call that takes Fleet from `found` to `wanted`, if any is needed.
    pub(super) fn change(
        &self,
        found: Option<&RemotePipeline>,
        wanted: Option<RemotePipeline>,
        view: &View<'_>,
    ) -> Option<Request> {
        let Some(found) = found else { return wanted.map(Request::Create) };
        match wanted {
            Some(wanted) if self.has(found, &wanted) => None,
            _ if view.listing.age_at(&found.id, view.now.instant) > FRESH => Some(Request::Get(found.id.clone())),
            None => Some(Request::Delete(found.id.clone())),
            Some(mut wanted) => {
                let mut metadata = found.metadata.clone().unwrap_or_default();
                metadata.extend(wanted.metadata.take().into_iter().flatten());
                Some(Request::Update(RemotePipeline { id: found.id.clone(), metadata: Some(metadata), ..wanted }))
            }
        }
    }

    fn has(&self, found: &RemotePipeline, wanted: &RemotePipeline) -> bool {
        let is_as_stored = |(sent, stored): &(Text, Text)| *sent == wanted.contents && *stored == found.contents;
        let has_contents = self.formatted.as_ref().is_some_and(is_as_stored) || compare::same_contents(wanted, found);
        compare::fields(wanted, found, has_contents).is_empty()
    }

    pub(super) fn handle_answer(&mut self, request: &Request, answer: &Answer) {
        if let (Request::Create(sent) | Request::Update(sent), Some(stored)) = (request, request.stored(answer)) {
            self.formatted = Some((sent.contents.clone(), stored.contents));
        }
        self.sight = match (request, answer) {
            (Request::Find(_), Ok(Some(found))) => Sight::Found(found.id.clone()),
            (Request::Find(_), Ok(None)) => Sight::Absent,
            (_, Ok(_)) => Sight::Listed,
            (Request::Find(_) | Request::Get(_), Err(_)) => return,
            (_, Err(_)) => Sight::Unsure,
        };
    }
}
