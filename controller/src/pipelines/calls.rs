//! Turns a step of the plan into a call to Fleet, and takes in the answer.

use std::{sync::Arc, time::Duration};

use fleet_shared::resources::LastWrite;
use tokio::time::Instant;

use super::{
    object::PipelineObject,
    plan::{self, Step},
    progress::Progress,
    reconciler::{Agenda, KIND, Reconciler},
};
use crate::{
    fleet::{
        Fault, Fleet, FleetError, RemotePipeline,
        budget::{Lane, Turn},
    },
    interned::Text,
};

/// A pipeline is read again before it is replaced or deleted, unless it was seen this recently.
const FRESH: Duration = Duration::from_secs(10);

/// One call to Fleet.
#[derive(Debug)]
enum Call {
    /// Reads a pipeline afresh. Someone may have added metadata, or taken it over, since the list.
    Get(Text),
    Create(RemotePipeline),
    Update(RemotePipeline),
    Delete(Arc<RemotePipeline>),
}

pub(super) struct Done {
    /// The object as it was when the call began.
    object: PipelineObject,
    call: Call,
    drift: bool,
    answer: Result<(Text, Option<RemotePipeline>), FleetError>,
}

impl Reconciler {
    /// Uses a turn: the edit lane for the latest edit, the bulk lane for what has waited longest.
    pub(super) fn start(&mut self, agenda: &mut Agenda, lane: Lane, turn: Turn) {
        let waiting = agenda.steps.iter().map(|(key, ..)| &self.progress[key]).enumerate();
        let chosen = match lane {
            Lane::Edit => waiting.max_by_key(|(_, progress)| progress.edited),
            Lane::Bulk => {
                waiting.min_by_key(|(_, progress)| (progress.failure.as_ref().and(progress.attempted), progress.edited))
            }
        };
        let Some((key, step, drift)) = chosen.map(|(index, _)| index).map(|index| agenda.steps.swap_remove(index))
        else {
            return;
        };
        let (object, options) = (self.objects[&key].clone(), &self.context.options);
        let stale = step
            .basis()
            .filter(|basis| self.snapshot.subscribe().borrow().age_of(&basis.id) > FRESH)
            .map(|basis| basis.id.clone());
        let call = match (stale, step) {
            (Some(id), _) => {
                // For a backlog, one list is cheaper than a read for each.
                if agenda.steps.len() > 10 {
                    self.snapshot.refresh();
                }
                Call::Get(id)
            }
            (_, Step::Create(basis)) => Call::Create(plan::outgoing(&object, basis.as_deref(), options)),
            (_, Step::Update(basis, _)) => {
                Call::Update(RemotePipeline { id: basis.id.clone(), ..plan::outgoing(&object, Some(&basis), options) })
            }
            (_, Step::Delete(pipeline)) => Call::Delete(pipeline),
        };
        self.progress
            .entry(key)
            .and_modify(|progress| (progress.calling, progress.attempted) = (true, Some(Instant::now())));
        let (fleet, tally) = (self.context.fleet.clone(), self.context.tally.clone());
        self.calls.spawn(async move {
            let (began, answer) = (Instant::now(), call.make(&fleet, turn).await);
            tally.took(KIND, began.elapsed());
            Done { object, call, drift, answer }
        });
    }

    pub(super) fn finish(&mut self, Done { object: sent, call, drift, answer }: Done) {
        let (key, mut forgotten) = (&sent.meta.key, Progress::default());
        let progress = self.progress.get_mut(key).unwrap_or(&mut forgotten);
        let current = self.objects.get_mut(key).filter(|object| object.meta.uid == sent.meta.uid);
        progress.calling = false;
        let (id, stored) = match answer {
            Ok(answer) => answer,
            Err(error) => {
                match (error.fault, &call) {
                    (_, Call::Get(_)) => {}
                    (Fault::Unknown, _) => progress.needs_list = Some(self.snapshot.refresh_settled()),
                    (Fault::AlreadyExists, _) => progress.needs_list = Some(self.snapshot.refresh()),
                    (Fault::RateLimited, _) => self.events.warning(&sent.meta, "RateLimited", &error.message),
                    _ => {}
                }
                // The refusal of an earlier spec says nothing about the present one.
                if current.is_some_and(|object| object.meta.generation == sent.meta.generation) {
                    let deleting = sent.meta.deleted.is_some() || matches!(call, Call::Delete(_));
                    self.context
                        .tally
                        .outcome(KIND, Err(progress.fail(&error, deleting, self.context.longest_backoff())));
                }
                return;
            }
        };
        if let (Call::Create(_) | Call::Update(_), Some(stored), Some(object)) = (&call, &stored, current) {
            object.last_write = Some(LastWrite { sent: sent.digest.clone(), stored: stored.contents_digest().into() });
            progress.succeed();
            self.context.tally.repaired(KIND, drift.into());
            if drift {
                progress.repairs.record(self.context.resync);
            }
            tracing::info!(%key, %id, drift, "wrote a pipeline");
            match (&call, drift) {
                (Call::Create(_), true) => self.events.warning(
                    &sent.meta,
                    "Recreated",
                    &format!("the pipeline was gone from Fleet; it is back with the ID {id}"),
                ),
                (Call::Create(_), false) => {
                    self.events.normal(&sent.meta, "Created", &format!("created the pipeline with the ID {id}"))
                }
                (_, true) => self.events.warning(&sent.meta, "DriftRepaired", "undid a change that was made in Fleet"),
                (_, false) => {
                    self.events.normal(&sent.meta, "Updated", &format!("updated the pipeline with the ID {id}"))
                }
            }
        } else if matches!(call, Call::Delete(_)) {
            progress.succeed();
            tracing::info!(%key, %id, "deleted a pipeline");
        }
        self.snapshot.amend(|listing| listing.learn(&id, stored));
    }
}

impl Call {
    /// Gives the ID of the pipeline concerned, and what Fleet now holds under it.
    async fn make(&self, fleet: &Fleet, turn: Turn) -> Result<(Text, Option<RemotePipeline>), FleetError> {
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
