//! What a Pipeline's finalizer, status and events should be.

use fleet_shared::{
    conditions::{self, DELIVERED, DEPENDENCIES_MET},
    resources::{Kind, PipelineStatus, keys::PIPELINE_FINALIZER},
};
use jiff::Timestamp;

use super::{
    assess::Standing,
    object::{Mode, PipelineObject},
    request::{Call, Request},
    status::{self, Beside},
};
use crate::{
    cluster::{Notice, Outcome, Report, Write},
    interned::Text,
    metrics::Count,
    reason::Reason,
    reconcile::Purpose,
};

/// The next write to an object.
pub(super) enum Due<'a> {
    /// It is counted as no outcome.
    Plain(Write, Vec<Notice>),
    Outcome(Report<'a>, Option<Count>),
}

/// What is to be written to the object, if anything.
pub(super) fn due<'a>(
    object: &PipelineObject,
    standing: &'a Standing,
    beside: Beside<'_>,
    now: Timestamp,
) -> Option<Due<'a>> {
    let meta = &object.meta;
    if object.mode == Mode::Unreadable {
        return None;
    }
    if meta.deleted.is_none() && !meta.has(PIPELINE_FINALIZER) {
        return Some(Due::Plain(Write::Hold(PIPELINE_FINALIZER), Vec::new()));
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
            let (reason, _) = status::success(object);
            let note = format!("Fleet has the pipeline {} with the ID {}", pipeline.name, pipeline.id);
            let replaced = Count::Replaced(Kind::Pipeline, object.status.updated_at.as_ref().map(|time| time.0));
            let next = status::next(object, Ok(pipeline), beside, now);
            of_status(&object.status, &next, Ok(reason), Some(Notice::normal(reason, note)), Some(replaced))
        }
        Standing::Waiting(setback) => {
            let setback = setback.as_ref()?;
            let notice = match setback.reason.parse() {
                Ok(Reason::ValidationError) => Some(Notice::warning(Reason::ValidationFailed, &setback.message)),
                Ok(reason @ (Reason::RollingOut | Reason::AwaitingApproval)) => {
                    Some(Notice::normal(reason, &setback.message))
                }
                _ => Notice::of(setback),
            };
            of_status(&object.status, &status::next(object, Err(setback), beside, now), Err(setback), notice, None)
        }
    }
}

/// A status in which only counts of collectors have moved is no new outcome.
fn of_status<'a>(
    stored: &PipelineStatus,
    next: &PipelineStatus,
    outcome: Outcome<'a>,
    notice: Option<Notice>,
    count: Option<Count>,
) -> Option<Due<'a>> {
    let write = Write::status_if_changed(stored, next)?;
    let failing = |status| {
        conditions::find(status, DELIVERED).filter(|delivered| delivered.reason.as_str() == Reason::LoadFailed)
    };
    let new_failure = failing(&next.conditions).filter(|_| failing(&stored.conditions).is_none());
    let mut notices = Vec::from_iter(new_failure.map(|failure| Notice::warning(Reason::LoadFailed, &failure.message)));
    let unmet = |status| conditions::find(status, DEPENDENCIES_MET).filter(|met| met.status == "False");
    let known = unmet(&stored.conditions).map(|known| &known.reason);
    if let Some(news) = unmet(&next.conditions).filter(|now| Some(&now.reason) != known) {
        notices.extend(news.reason.parse().map(|reason| Notice::warning(reason, &news.message)));
    }
    if without_counts(stored) == without_counts(next) {
        return Some(Due::Plain(write, notices));
    }
    notices.extend(notice);
    Some(Due::Outcome(Report { write, outcome, notices }, count))
}

fn without_counts(status: &PipelineStatus) -> PipelineStatus {
    let mut rest = PipelineStatus { delivery: None, rollout: None, ..status.clone() };
    rest.conditions.retain(|condition| ![DELIVERED, DEPENDENCIES_MET].contains(&condition.type_.as_str()));
    rest
}

/// The event of a write that has put the pipeline `id` into Fleet.
pub(super) fn notice(call: &Call, id: &Text) -> Notice {
    if let Some(heir) = &call.heir {
        return Notice::normal(
            Reason::HandedOver,
            format!("the pipeline with the ID {id} now belongs to {}", heir.key),
        );
    }
    let changed = if call.fields.is_empty() { "the owner's stamp".into() } else { call.fields.join(", ") };
    match (&call.request, call.purpose) {
        (Request::Create(_), Purpose::Repair) => {
            Notice::warning(Reason::Recreated, format!("the pipeline was gone from Fleet; it is back with the ID {id}"))
        }
        (Request::Create(_), _) => Notice::normal(Reason::Created, format!("created the pipeline with the ID {id}")),
        (_, Purpose::Repair) => {
            Notice::warning(Reason::DriftRepaired, format!("undid a change of {changed} that was made in Fleet"))
        }
        _ => Notice::normal(
            Reason::Updated,
            format!("updated {changed} of the pipeline with the ID {id}, to generation {}", call.object.generation),
        ),
    }
}
