//! What is known of the stable and the canary pipeline in Fleet, and the call that makes one of them right.

use std::sync::Arc;

use super::{record::Record, version::Version};
use crate::{
    fleet::{Mark, Provenance, RemotePipeline, Role},
    interned::Text,
    pipelines::{
        compare,
        index::Index,
        object::PipelineObject,
        request::{Answer, Request},
    },
    reconcile::{self, FRESH},
};

pub(super) type View<'a> = reconcile::View<'a, RemotePipeline>;

/// One of the two.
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
    ) -> Result<Option<&'a Arc<RemotePipeline>>, Box<Request>> {
        let read = match (&self.sight, index.named(name)) {
            (Sight::Found(id), _) => Request::Get(id.clone()),
            (Sight::Unsure, Some(listed)) => Request::Get(listed.id.clone()),
            (Sight::Unsure | Sight::Listed, None) => Request::Find(name.into()),
            (_, found) => return Ok(found),
        };
        Err(Box::new(read))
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

    pub(super) fn take(&mut self, request: &Request, answer: &Answer) {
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

impl Record {
    /// Whether the pipeline that has the stable one's name is the object's.
    pub(super) fn owns(&self, pipeline: &RemotePipeline, view: &View<'_>) -> bool {
        let cluster = &view.options.cluster_id;
        let is_anothers =
            pipeline.original_stamp().is_some() || pipeline.stamp().is_some_and(|stamp| stamp.cluster != cluster);
        pipeline.is_stamped_for(cluster, &self.key()) || (!is_anothers && self.id.as_ref() == Some(&pipeline.id))
    }

    /// The mark of an earlier rollout whose record is lost, and which the lists had hidden when this one began.
    pub(super) fn stray_mark(&self, object: &PipelineObject, index: &Index, view: &View<'_>) -> Option<Mark> {
        index.marked(object).into_iter().find_map(|(mark, pipeline)| {
            let is_of_the_pair = pipeline.name == self.pipeline || pipeline.name == mark.canary_name(&self.pipeline);
            (mark != self.mark && is_of_the_pair && self.owns(pipeline, view)).then_some(mark)
        })
    }

    pub(super) fn stable_pipeline(&self, version: &Version, excludes: bool, view: &View<'_>) -> RemotePipeline {
        let mut pipeline = self.stamped(version, &self.pipeline, Role::Stable, view);
        // Without matchers it reaches nobody, and with the exclusion alone it would reach nearly everyone.
        if excludes && !pipeline.matchers.is_empty() {
            pipeline.matchers.push(self.mark.exclusion());
        }
        pipeline
    }

    pub(super) fn canary_pipeline(&self, version: &Version, view: &View<'_>) -> RemotePipeline {
        let mut pipeline = self.stamped(version, &self.canary_name(), Role::Canary, view);
        pipeline.matchers.push(self.mark.selection());
        pipeline
    }

    fn stamped(&self, version: &Version, name: &str, role: Role, view: &View<'_>) -> RemotePipeline {
        let mut pipeline = version.named(name);
        let provenance = Provenance { uid: &self.uid, generation: version.generation, pipeline: name, role };
        pipeline.set_full_stamp(&view.options.cluster_id, &self.key(), provenance);
        pipeline
    }
}
