//! What status says of a rollout.

use fleet_shared::resources::{RolloutPhase, RolloutStatus, keys};

use super::{
    canaries::Count,
    record::{Cause, Outcome, Phase, Record},
};
use crate::{pipelines::wish::approval, reason::Reason, setback::Setback};

#[derive(Clone, Debug)]
pub(in crate::pipelines) struct Progress {
    /// Why the object is not Ready.
    pub(in crate::pipelines) setback: Setback,
    pub(in crate::pipelines) status: RolloutStatus,
}

/// What the last look at a rollout had to say beyond its phase.
#[derive(Clone, Debug, Default)]
pub(super) enum Note {
    #[default]
    Nothing,
    /// What its step is doing, or waits for.
    Step(String),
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
    let place = if cause.step > 0 { format!(" in step {}", cause.step) } else { String::new() };
    match reader.sees_errors && !cause.error.is_empty() {
        true => format!("{place}, because {}: {}", cause.why, cause.error),
        false => format!("{place}, because {}", cause.why),
    }
}

fn rolled_back(record: &Record, cause: &Cause, reader: Reader) -> Setback {
    // The mark's last digits are new with each attempt.
    let mark = record.mark.key();
    let value = format!("{}/{}", reader.generation, &mark[mark.floor_char_boundary(mark.len().saturating_sub(4))..]);
    let retry = command(record, keys::ROLLOUT_RETRY, &value);
    Reason::RolledBack.stalled(format!("rolled back{}. Edit the spec, or retry with: {retry}", account(cause, reader)))
}

impl Progress {
    pub(super) fn of(record: &Record, note: &Note, count: &Count, reader: Reader) -> Self {
        let rolling = |words: String| Reason::RollingOut.waiting(words);
        let (phase, step, setback) = match (&record.phase, note) {
            (Phase::Step { place, .. }, Note::AwaitingApproval) => {
                let value = approval(&record.spent.approve, reader.generation, *place);
                let approve = command(record, keys::ROLLOUT_APPROVE, &value);
                let words = format!("step {} has passed; approve it with: {approve}", place + 1);
                (RolloutPhase::AwaitingApproval, place + 1, Reason::AwaitingApproval.waiting(words))
            }
            (Phase::Step { place, .. }, Note::Step(words)) => {
                (RolloutPhase::Progressing, place + 1, rolling(format!("step {}: {words}", place + 1)))
            }
            (Phase::Step { place, .. }, _) => {
                (RolloutPhase::Progressing, place + 1, rolling(format!("step {}", place + 1)))
            }
            (Phase::Ending(Outcome::Promoted), _) => {
                (RolloutPhase::Promoting, 0, rolling("the new version is going to every collector".into()))
            }
            (Phase::Ending(Outcome::Superseded), _) => {
                (RolloutPhase::RollingBack, 0, rolling("clearing away the last rollout".into()))
            }
            (Phase::Ending(Outcome::RolledBack(cause)), _) => {
                (RolloutPhase::RollingBack, cause.step, rolling(format!("rolling back{}", account(cause, reader))))
            }
            (Phase::RolledBack(cause), _) => (RolloutPhase::RolledBack, cause.step, rolled_back(record, cause, reader)),
        };
        let setback = match note {
            Note::Held(held) if phase != RolloutPhase::RolledBack => held.clone(),
            _ => setback,
        };
        let status = RolloutStatus {
            phase,
            step: step as i32,
            canaries: count.all as i32,
            loaded: count.loaded as i32,
            failed: count.failures.failing as i32,
            mark: if record.has_begun { record.mark.key().to_string() } else { String::new() },
        };
        Self { setback, status }
    }
}
