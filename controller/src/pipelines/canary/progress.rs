//! What status says of a rollout.

use fleet_shared::{
    resources::{RolloutPhase, RolloutStage, RolloutStatus, keys},
    text::clip,
};

use super::{
    method::{Method, Rewrites},
    record::{Cause, Outcome, Phase, Record},
};
use crate::{pipelines::rollout_config::approval, reason::Reason, rollout::Count, setback::Setback};

/// The parts are named by users' labels, and there may be thousands.
const MOST_DEFERRED: usize = 20;
const LONGEST_DEFERRED: usize = 200;

#[derive(Clone, Debug)]
pub(in crate::pipelines) struct Progress {
    /// Why the object is not Ready.
    pub(in crate::pipelines) setback: Setback,
    pub(in crate::pipelines) status: RolloutStatus,
}

/// What a rollout has to say beyond its phase.
#[derive(Clone, Debug, Default)]
pub(super) enum Note {
    #[default]
    Nothing,
    /// What it is doing, or waits for.
    Waiting(String),
    AwaitingApproval,
    /// Its calls are held back, or fail.
    Held(Setback),
}

/// What the words depend on beside the rollout.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub(super) generation: i64,
    /// Whether it may see collectors' errors, which can quote others' pipelines.
    pub(super) sees_errors: bool,
}

fn command(record: &Record, annotation: &str, value: &str) -> String {
    let key = record.key();
    format!("kubectl -n {} annotate --overwrite fmp/{} {annotation}={value}", key.namespace, key.name)
}

fn account(cause: &Cause, reader: Reader) -> String {
    let when = if cause.when.is_empty() { String::new() } else { format!(" {}", cause.when) };
    match reader.sees_errors && !cause.error.is_empty() {
        true => format!("{when}, because {}: {}", cause.why, cause.error),
        false => format!("{when}, because {}", cause.why),
    }
}

/// A value for a decision that no earlier attempt has used up. The mark's last digits are new with each.
fn fresh_value(record: &Record, reader: Reader) -> String {
    let mark = record.mark.key();
    format!("{}/{}", reader.generation, &mark[mark.floor_char_boundary(mark.len().saturating_sub(4))..])
}

/// What it is doing, before any note.
fn activity(record: &Record, reader: Reader) -> String {
    let step = record.phase.step_index().map_or(0, |index| index + 1);
    match &record.phase {
        Phase::Pending => "starting".into(),
        Phase::Trial { .. } => format!("the trial of step {step}"),
        Phase::BeforeTrialOnAll(_) | Phase::TrialOnAll(..) => "the trial on every collector".into(),
        Phase::Building(_) => "the switch".into(),
        Phase::Step { .. } => format!("step {step}"),
        Phase::BeforePromotion | Phase::Watching { .. } | Phase::Ending(Outcome::Promoted) => match record.method {
            Method::Fix => {
                "the new version is going to every collector at once, as most cannot load what they have".into()
            }
            Method::Revert => "the new version is going to every collector at once, as it was stable lately".into(),
            _ => "the new version is going to every collector".into(),
        },
        Phase::Ending(Outcome::RolledBack(cause)) => format!("rolling back{}", account(cause, reader)),
        Phase::Ending(_) => "clearing away the last rollout".into(),
        Phase::NotInjected => format!(
            "waiting, because Fleet does not pass remote attributes to pipelines, so no canary can run the new version \
             for the checks or the approval; remove those, or promote it with: {}",
            command(record, keys::ROLLOUT_PROMOTE, &fresh_value(record, reader))
        ),
        Phase::RolledBack(cause) => format!(
            "rolled back{}. Edit the spec, or retry with: {}",
            account(cause, reader),
            command(record, keys::ROLLOUT_RETRY, &fresh_value(record, reader))
        ),
    }
}

fn setback(record: &Record, note: &Note, shortage: Option<&str>, reader: Reader) -> Setback {
    let activity = activity(record, reader);
    let shortage = shortage.map(|why| format!(" ({why})")).unwrap_or_default();
    match (&record.phase, note) {
        (Phase::RolledBack(_), _) => Reason::RolledBack.stalled(activity),
        (_, Note::Held(held)) => held.clone(),
        (Phase::Step { step_index, .. }, Note::AwaitingApproval) => {
            let value = approval(&record.spent.approve, reader.generation, *step_index);
            let state = match record.method {
                Method::Fix => "has no canaries, as most collectors cannot load what they have",
                Method::Trials => "has passed its trial, and no canary runs the new version",
                _ => "has passed",
            };
            let approve = command(record, keys::ROLLOUT_APPROVE, &value);
            Reason::AwaitingApproval.waiting(format!("{activity} {state}{shortage}; approve it with: {approve}"))
        }
        (_, Note::Waiting(words)) => Reason::RollingOut.waiting(format!("{activity}: {words}{shortage}")),
        _ => Reason::RollingOut.waiting(activity),
    }
}

impl Progress {
    pub(super) fn of(
        record: &Record,
        note: &Note,
        shortage: Option<&str>,
        count: &Count,
        rewrites: Option<&Rewrites>,
        reader: Reader,
    ) -> Self {
        let step = record.phase.step_index().map_or(0, |index| index + 1);
        let (phase, stage, step) = match (&record.phase, note) {
            (Phase::Step { .. }, Note::AwaitingApproval) => {
                (RolloutPhase::AwaitingApproval, Some(RolloutStage::Canaries), step)
            }
            (Phase::Step { .. } | Phase::Building(_), _) => {
                (RolloutPhase::Progressing, Some(RolloutStage::Canaries), step)
            }
            (Phase::Trial { .. }, _) => (RolloutPhase::Progressing, Some(RolloutStage::Trial), step),
            (Phase::BeforeTrialOnAll(_) | Phase::TrialOnAll(..), _) => {
                (RolloutPhase::Progressing, Some(RolloutStage::Trial), 0)
            }
            (Phase::Pending | Phase::NotInjected, _) => (RolloutPhase::Progressing, None, 0),
            (Phase::BeforePromotion | Phase::Watching { .. } | Phase::Ending(Outcome::Promoted), _) => {
                (RolloutPhase::Promoting, None, 0)
            }
            (Phase::Ending(Outcome::RolledBack(cause)), _) => (RolloutPhase::RollingBack, None, cause.step),
            (Phase::Ending(Outcome::NotInjected | Outcome::Outage), _) => (RolloutPhase::Progressing, None, 0),
            (Phase::Ending(_), _) => (RolloutPhase::RollingBack, None, 0),
            (Phase::RolledBack(cause), _) => (RolloutPhase::RolledBack, None, cause.step),
        };
        let status = RolloutStatus {
            phase,
            stage,
            step: step as i32,
            canaries: count.all as i32,
            loaded: count.loaded as i32,
            failed: count.failures.failing as i32,
            mark: if record.has_begun { record.mark.key().to_string() } else { String::new() },
            deferred: rewrites
                .filter(|_| stage.is_some())
                .map(|rewrites| deferred(record.method, rewrites))
                .unwrap_or_default(),
        };
        Self { setback: setback(record, note, shortage, reader), status }
    }
}

fn deferred(method: Method, rewrites: &Rewrites) -> Vec<String> {
    match method {
        Method::Fix => vec!["contents (there are no healthy canaries)".into()],
        Method::Trials if rewrites.method == Method::Switch => vec!["contents (Fleet does not inject the mark)".into()],
        _ => {
            rewrites.deferred.iter().take(MOST_DEFERRED).map(|part| clip(part, LONGEST_DEFERRED).into_owned()).collect()
        }
    }
}
