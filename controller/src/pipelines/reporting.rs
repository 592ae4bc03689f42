//! What a Pipeline's finalizer, status and events should be.

use fleet_shared::resources::{Kind, keys::PIPELINE_FINALIZER};
use jiff::Timestamp;

use super::{
    assess::Standing,
    object::{Mode, PipelineObject},
    request::{Call, Request},
    status,
};
use crate::{
    cluster::{Notice, Report, Write},
    interned::Text,
    metrics::Count,
    reason::Reason,
    reconcile::Purpose,
    setback::Next,
};

/// The next write to an object.
pub(super) enum Due<'a> {
    Finalizer(Write),
    Outcome(Report<'a>, Option<Count>),
}

/// What is to be written to the object, if anything.
pub(super) fn due<'a>(object: &PipelineObject, standing: &'a Standing, now: Timestamp) -> Option<Due<'a>> {
    let meta = &object.meta;
    if object.mode == Mode::Unreadable {
        return None;
    }
    if meta.deleted.is_none() && !meta.has(PIPELINE_FINALIZER) {
        return Some(Due::Finalizer(Write::Hold(PIPELINE_FINALIZER)));
    }
    match standing {
        Standing::Released(stays) => {
            let notice = match stays {
                Some(why) => Notice::normal(Reason::Orphaned, format!("the pipeline remains in Fleet, because {why}")),
                None => Notice::normal(Reason::Deleted, "Fleet has no pipeline of this object any more"),
            };
            let write = Write::Release(PIPELINE_FINALIZER);
            Some(Due::Outcome(Report { write, outcome: Ok(Reason::Deleted), notices: vec![notice] }, None))
        }
        Standing::Ready(pipeline) => {
            let write = Write::status_if_changed(&object.status, &status::next(object, Ok(pipeline), now))?;
            let (reason, _) = status::success(object);
            let note = format!("Fleet has the pipeline {} with the ID {}", pipeline.name, pipeline.id);
            let report = Report { write, outcome: Ok(reason), notices: vec![Notice::normal(reason, note)] };
            let replaced = Count::Replaced(Kind::Pipeline, object.status.updated_at.as_ref().map(|time| time.0));
            Some(Due::Outcome(report, Some(replaced)))
        }
        Standing::Waiting(setback) => {
            let setback = setback.as_ref()?;
            let write = Write::status_if_changed(&object.status, &status::next(object, Err(setback), now))?;
            let notice = match setback.next {
                Next::Edit => Some(Notice::warning(Reason::ValidationFailed, &setback.message)),
                _ => Notice::of(setback),
            };
            Some(Due::Outcome(Report { write, outcome: Err(setback), notices: Vec::from_iter(notice) }, None))
        }
    }
}

/// The event of a write that has put the pipeline `id` into Fleet.
pub(super) fn notice(call: &Call, id: &Text) -> Notice {
    if let Some(heir) = &call.heir {
        return Notice::normal(
            Reason::HandedOver,
            format!("the pipeline with the ID {id} now belongs to {}", heir.key),
        );
    }
    match (&call.request, call.purpose) {
        (Request::Create(_), Purpose::Repair) => {
            Notice::warning(Reason::Recreated, format!("the pipeline was gone from Fleet; it is back with the ID {id}"))
        }
        (Request::Create(_), _) => Notice::normal(Reason::Created, format!("created the pipeline with the ID {id}")),
        (_, Purpose::Repair) => Notice::warning(Reason::DriftRepaired, "undid a change that was made in Fleet"),
        _ => Notice::normal(Reason::Updated, format!("updated the pipeline with the ID {id}")),
    }
}
