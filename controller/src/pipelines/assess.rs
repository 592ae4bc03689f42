//! Where one Pipeline stands: the plan's verdict, weighed against what is known for sure and against the gate.

use std::sync::Arc;

use fleet_shared::{conditions, resources::keys::PIPELINE_FINALIZER};

use super::{
    history::History,
    object::{Mode, PipelineObject},
    ownership::Ownership,
    plan::{self, Step, Verdict},
};
use crate::{
    fleet::RemotePipeline,
    interned::Text,
    reason::Reason,
    reconcile::{Closed, Purpose, View, Wake},
    setback::Setback,
};

/// A call that an object needs.
#[derive(Clone, Debug)]
pub(super) enum Need {
    /// Ask whether this pipeline is really gone.
    Confirm(Text),
    /// Ask whether there is really no pipeline of its name.
    Find,
    Write(Step, Purpose),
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
}

impl Assessment {
    fn of(standing: Standing) -> Self {
        Self { standing, need: None, wake: Wake::Nothing }
    }

    fn waiting(setback: Option<Setback>, wake: Wake) -> Self {
        Self { standing: Standing::Waiting(setback), need: None, wake }
    }
}

/// One object, and all that its assessment reads.
pub(super) struct Case<'a> {
    pub(super) object: &'a PipelineObject,
    pub(super) history: &'a History,
    /// `None` before the first list.
    pub(super) ownership: Option<Ownership<'a>>,
    pub(super) is_calling: bool,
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
            Verdict::Write { step, drift } => {
                let change = if drift { Purpose::Repair } else { Purpose::Change };
                let purpose = deleted_since.map_or(change, Purpose::Deletion);
                self.call(Need::Write(step, purpose), purpose)
            }
        }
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
        if let Err(Closed { setback, until }) = self.view.gate(purpose, attempts) {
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
