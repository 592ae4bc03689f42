//! Where one Pipeline stands: the plan's verdict, weighed against what is known for sure and against the gate.

use std::sync::Arc;

use fleet_shared::{conditions, resources::keys::PIPELINE_FINALIZER};

use super::{
    canary::{self, Rollouts, Start},
    compare::{fields, same_contents},
    edit_holds::{EditHolds, Hold},
    history::History,
    object::{Mode, PipelineObject},
    ownership::Ownership,
    plan::{self, Step, Verdict},
    readings::Readings,
    start::{self, Instead},
};
use crate::{
    fleet::RemotePipeline,
    interned::Text,
    reason::Reason,
    reconcile::{Closed, Purpose, View, Wake},
    setback::Setback,
};

/// What an object needs.
#[derive(Clone, Debug)]
pub(super) enum Need {
    /// Ask whether this pipeline is really gone.
    Confirm(Text),
    /// Ask whether there is really no pipeline of its name.
    Find,
    Write(Step, Purpose),
    /// Put the first back while an edit is held. The second is what someone else has made of it, unless it is gone.
    Restore(Arc<RemotePipeline>, Option<Arc<RemotePipeline>>),
    /// No call, but a record.
    Rollout(Start),
}

impl Need {
    /// The pipeline that it replaces, follows or deletes.
    pub(super) fn basis(&self) -> Option<&Arc<RemotePipeline>> {
        match self {
            Self::Write(step, _) => step.basis(),
            Self::Restore(_, stored) => stored.as_ref(),
            Self::Confirm(_) | Self::Find | Self::Rollout(_) => None,
        }
    }
}

#[derive(Debug)]
pub(super) enum Standing {
    /// Fleet has this pipeline for it.
    Ready(Arc<RemotePipeline>),
    /// Its finalizer may go. The note says why the pipeline stays, if it does.
    Released(Option<&'static str>),
    /// It is neither, for this reason if one is worth a write.
    Waiting(Option<Setback>),
}

#[derive(Debug)]
pub(super) struct Assessment {
    pub(super) standing: Standing,
    /// The call that may be made now.
    pub(super) need: Option<Need>,
    pub(super) wake: Wake,
    pub(super) hold: Option<Box<Hold>>,
}

impl Assessment {
    fn of(standing: Standing) -> Self {
        Self { standing, need: None, wake: Wake::Nothing, hold: None }
    }

    fn waiting(setback: Option<Setback>, wake: Wake) -> Self {
        Self { standing: Standing::Waiting(setback), need: None, wake, hold: None }
    }
}

/// One object, and all that its assessment reads.
pub(super) struct Case<'a> {
    pub(super) object: &'a PipelineObject,
    pub(super) history: &'a History,
    /// `None` before the first list.
    pub(super) ownership: Option<Ownership<'a>>,
    pub(super) is_calling: bool,
    /// Whether another object that wants its name has a call under way.
    pub(super) is_rival_calling: bool,
    pub(super) rollouts: &'a Rollouts,
    pub(super) readings: &'a Readings,
    pub(super) holds: &'a EditHolds,
    pub(super) view: &'a View<'a, RemotePipeline>,
}

impl Case<'_> {
    pub(super) fn assess(&self) -> Assessment {
        let Self { object, history, view, .. } = self;
        let verdict = plan::verdict(object, self.ownership, view.options);
        let deleted_since = object.meta.deleted.and(view.controls.doomed_since(&object.meta));
        match verdict {
            Verdict::Idle => return Assessment::waiting(None, Wake::Nothing),
            Verdict::Release(Some(why)) => return Assessment::of(Standing::Released(Some(why))),
            _ if deleted_since.is_some_and(|since| view.is_orphaned(since)) => {
                return Assessment::of(Standing::Released(Some("its wave of deletions was orphaned")));
            }
            // While a call is under way or its outcome is unknown, the listing may be behind it.
            _ if self.is_calling => return Assessment::waiting(None, Wake::Nothing),
            Verdict::Unknown => return self.await_list(Wake::NextList),
            _ if history.attempts.is_in_doubt(view) => return self.await_list(Wake::NextList),
            _ => {}
        }
        if let Some(assessment) = self.of_rollout() {
            return assessment;
        }

        let unlisted = self.ownership.and_then(|ownership| history.unlisted(ownership.index));
        if let Some(id) = unlisted.filter(|_| object.mode == Mode::Managed) {
            return self.call(Need::Confirm(id.clone()), Purpose::Read);
        }
        let unsure_since = history.unsure_since.filter(|since| !view.listing.proves_absence(*since));
        match verdict {
            Verdict::Release(_) if unsure_since.is_some_and(|since| view.listing.covers_twice(since)) => {
                self.call(Need::Find, Purpose::Read)
            }
            Verdict::Release(_) if unsure_since.is_some() => self.await_list(Wake::ListAt(view.now.instant)),
            Verdict::Release(why) => Assessment::of(Standing::Released(why)),
            Verdict::Synced(pipeline) | Verdict::Mirror(pipeline) => Assessment::of(Standing::Ready(pipeline)),
            Verdict::Blocked(setback) => Assessment::waiting(Some(setback), Wake::Nothing),
            Verdict::Idle | Verdict::Unknown => Assessment::waiting(None, Wake::Nothing),
            // The answer may show that the rival has taken the pipeline.
            Verdict::Write { .. } if self.is_rival_calling => Assessment::waiting(None, Wake::Nothing),
            Verdict::Write { step, drift } => {
                let change = if drift { Purpose::Repair } else { Purpose::Change };
                let purpose = deleted_since.map_or(change, Purpose::Deletion);
                self.write(step, purpose)
            }
        }
    }

    /// While a rollout lasts, it alone writes the object's pipelines.
    fn of_rollout(&self) -> Option<Assessment> {
        let object = self.object;
        if let Some(progress) = self.rollouts.progress(object) {
            return Some(Assessment::waiting(Some(progress.setback), Wake::Nothing));
        }
        let remains = canary::remains(object, self.ownership?).filter(|_| object.mode == Mode::Managed);
        let may_have_record = remains.is_some() || object.rollout.is_some() || object.status.rollout.is_some();
        if let Some(why) = self.rollouts.obstacle().filter(|_| may_have_record) {
            let setback = Reason::SyncFailed.failed(format!("cannot read the records of rollouts: {why}"));
            return Some(Assessment::waiting(Some(setback), Wake::Nothing));
        }
        remains.map(|remains| self.call(Need::Rollout(remains), Purpose::Change))
    }

    fn write(&self, step: Step, purpose: Purpose) -> Assessment {
        let name = &self.object.wanted.name;
        if let (Step::Create(_) | Step::Update(..), Some(other)) = (&step, self.rollouts.holder_of(name)) {
            let why = format!("the name {name} in Fleet is held by a rollout of the Pipeline {other}");
            return Assessment::waiting(Some(Reason::Conflict.waiting(why)), Wake::Nothing);
        }
        // The freeze says more than this wait does.
        if let (Step::Create(_) | Step::Update(..), Some(ownership)) = (&step, self.ownership)
            && !self.view.controls.is_frozen()
            && let Err(setback) = self.readings.allows(self.object, ownership.index)
        {
            return Assessment::waiting(setback, Wake::Nothing);
        }
        let ownership = self.ownership.filter(|_| purpose == Purpose::Change);
        if let (Step::Create(_) | Step::Update(..), Some(ownership)) = (&step, ownership)
            && let Err(hold) = self.holds.judge(self.object, step.basis(), ownership.index, self.view)
        {
            return self.held(hold, step.basis());
        }
        let need = match ownership.and_then(|ownership| start::instead_of(&step, self.object, ownership)) {
            Some(Instead::Start(start)) => Need::Rollout(start),
            Some(Instead::Prepare(first)) => Need::Write(first, purpose),
            None => Need::Write(step, purpose),
        };
        self.call(need, purpose)
    }

    /// While an edit waits, the only write is one that undoes someone else's change.
    fn held(&self, hold: Box<Hold>, stored: Option<&Arc<RemotePipeline>>) -> Assessment {
        let has_drifted = |kept: &&Arc<RemotePipeline>| {
            stored.is_none_or(|stored| {
                stored.name == kept.name && !fields(kept, stored, same_contents(kept, stored)).is_empty()
            })
        };
        let drifted = hold.kept.as_ref().filter(has_drifted);
        let repair = drifted.map(|kept| self.call(Need::Restore(Arc::clone(kept), stored.cloned()), Purpose::Repair));
        let (need, wake) = repair.map_or((None, Wake::Nothing), |repair| (repair.need, repair.wake));
        let setback = hold.setback.clone().or_else(|| self.view.freeze_of(&self.object.meta.key));
        let wake = wake.or(hold.until.map_or(Wake::Nothing, Wake::At));
        Assessment { need, hold: Some(hold), ..Assessment::waiting(setback, wake) }
    }

    fn await_list(&self, wake: Wake) -> Assessment {
        let own_failure = self.history.attempts.failure().cloned();
        let setback = match self.object.meta.deleted {
            Some(_) => self.list_failure().or(own_failure),
            None => own_failure.or_else(|| self.list_failure()),
        };
        Assessment::waiting(setback, wake)
    }

    /// An object that Fleet is known to have stays Ready while Fleet cannot be listed.
    fn list_failure(&self) -> Option<Setback> {
        let object = self.object;
        let error = self.view.listing.error.as_ref()?;
        let is_settled = conditions::is_ready(&object.status.conditions, object.meta.generation)
            && object.has_only_read() == (object.mode == Mode::ReadOnly)
            && *object.meta.request == object.status.last_handled_reconcile_at;
        match object.mode {
            _ if object.meta.deleted.is_some() => Some(Setback::deletion_failed(error)),
            _ if is_settled => None,
            Mode::ReadOnly => Some(Reason::ReadOnly.failed(error)),
            _ => Some(Reason::SyncFailed.failed(error)),
        }
    }

    fn call(&self, need: Need, purpose: Purpose) -> Assessment {
        let attempts = &self.history.attempts;
        if let Err(Closed { setback, until }) = self.view.gate_pipeline(&self.object.meta.key, purpose, attempts) {
            return Assessment::waiting(setback, until.map_or(Wake::Nothing, Wake::At));
        }
        let need = Some(need).filter(|need| self.has_finalizer_for(need));
        Assessment { need, ..Assessment::waiting(attempts.failure().cloned(), Wake::Nothing) }
    }

    /// The finalizer comes first, so that no pipeline can outlive its object unnoticed.
    fn has_finalizer_for(&self, need: &Need) -> bool {
        let owner = match need {
            Need::Write(Step::HandOver(_, heir), _) => self.ownership.and_then(|ownership| ownership.objects.get(heir)),
            _ => Some(self.object),
        };
        owner.is_some_and(|owner| owner.meta.has(PIPELINE_FINALIZER))
    }
}
