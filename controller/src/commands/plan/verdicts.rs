//! Sorts what the cores have said of each object into conflicts, gaps and notes.

use std::collections::BTreeSet;

use fleet_shared::{
    resources::{self, Kind},
    watch::{Key, Stored},
};
use serde_json::Value;

use super::report::{Gap, Obstacle, Report};
use crate::{
    commands::overlay::{Edit, attribute_keys},
    pipelines::{object::Mode, plan::Objects},
    reason::Reason,
    rehearsal::{ClusterCopy, Standing},
};

const SYNCS: [Kind; 2] = [Kind::ExternalAttributeSync, Kind::ClusterAttributeSync];

/// A sync that is not fetched holds its keys. That hides something only if it, or something about those keys, changes.
pub(super) fn of_syncs(unfetched: &[Key], cluster: &ClusterCopy, edits: &[Edit], report: &mut Report) {
    for key in unfetched {
        let kind = SYNCS[usize::from(key.namespace.is_empty())];
        let Some(Ok(sync)) = cluster.get(kind, key).map(Stored::parse::<Value>) else { continue };
        if sync["metadata"]["deletionTimestamp"].is_string() {
            continue;
        }
        let keys = attribute_keys(&sync);
        let status = &sync["status"];
        let is_pending =
            status["observedGeneration"] != sync["metadata"]["generation"] || status["lastSuccessTime"].is_null();
        let meets_it = |edit: &Edit| {
            let is_newcomer = edit.kind == Kind::Collector && edit.is_new && edit.key.namespace == key.namespace;
            is_newcomer || !edit.attribute_keys.is_disjoint(&keys)
        };
        if is_pending || edits.iter().any(meets_it) {
            let why = format!("what the {kind} {key} would set is not known without --fetch");
            report.unplanned.push(Gap::new(kind, why));
        } else {
            report.notes.push(format!("the {kind} {key} is not fetched, and its keys are taken to stay as they are"));
        }
    }
}

/// `pipelines` are the Pipeline objects before the rehearsal.
pub(super) fn of_objects(cluster: &ClusterCopy, pipelines: &Objects, edits: &[Edit], report: &mut Report) {
    let edited: BTreeSet<(Kind, &Key)> = edits.iter().map(|edit| (edit.kind, &edit.key)).collect();
    for (kind, key, stored) in cluster.all() {
        let is_edited = edited.contains(&(kind, key));
        let standing = Standing::of(key, stored);
        let mut conflict = |reason: &str, message: String| {
            report.conflicts.push(Obstacle { kind, object: key.to_string(), reason: reason.into(), message });
        };
        // Reading each of many thousands again would be slow, and a core that cannot read one gives it no status.
        let needs_reading = kind != Kind::Collector || !matches!(standing, Standing::Ready);
        if needs_reading && !is_readable(kind, stored) {
            conflict("Unreadable", "it does not have the shape of its kind, so what it owns is left alone".into());
            continue;
        }
        let pipeline = pipelines.get(key).filter(|_| kind == Kind::Pipeline);
        if let Some(pipeline) = pipeline.filter(|pipeline| pipeline.meta.deleted.is_none()) {
            if pipeline.is_rolled_back() {
                report.notes.push(format!("the Pipeline {key} was rolled back, and Fleet keeps its stable version"));
                continue;
            }
            if is_edited && matches!(pipeline.mode, Mode::Paused | Mode::ReadOnly) {
                report
                    .notes
                    .push(format!("the Pipeline {key} is paused or read-only, so its edit does not reach Fleet"));
            }
            if pipeline.mode == Mode::Paused {
                continue;
            }
        }

        let why = match standing {
            Standing::Ready => continue,
            // `of_syncs` has spoken of those.
            Standing::Silent if SYNCS.contains(&kind) => continue,
            Standing::Silent => "the controller would say nothing of it yet".into(),
            Standing::Leaving => "its deletion would not end".into(),
            Standing::Unready(reason, message) => match reason.parse() {
                Ok(reason) if is_conflict(reason) => {
                    conflict(reason.name(), message);
                    continue;
                }
                // Either may be meant, and come right when a collector registers.
                Ok(Reason::NoMatch | Reason::NotRegistered) => {
                    report.notes.extend(is_edited.then(|| format!("the {kind} {key}: {reason}: {message}")));
                    continue;
                }
                _ if SYNCS.contains(&kind) || !is_edited => {
                    report.notes.push(format!("the {kind} {key}: {reason}: {message}"));
                    continue;
                }
                _ => format!("{reason}: {message}"),
            },
        };
        report.unplanned.push(Gap::new(kind, format!("the {kind} {key}: {why}")));
    }
}

/// Whether an object with this reason cannot have its way until someone acts.
fn is_conflict(reason: Reason) -> bool {
    use Reason::*;
    matches!(reason, Conflict | Drifted | InvalidSchedule | InvalidSelector | ReadOnly | Stalled | ValidationError)
}

fn is_readable(kind: Kind, stored: &Stored) -> bool {
    match kind {
        Kind::Pipeline => stored.parse::<resources::Pipeline>().is_ok(),
        Kind::Collector => stored.parse::<resources::Collector>().is_ok(),
        Kind::RemoteAttributePolicy | Kind::ClusterAttributePolicy => {
            stored.parse::<resources::ClusterAttributePolicy>().is_ok()
        }
        _ => stored.parse::<resources::ClusterAttributeSync>().is_ok(),
    }
}
