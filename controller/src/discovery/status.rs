//! A discovery's status and events, as a function of how its poll went.

use fleet_shared::{
    conditions::{self, Conditions, stored_time},
    text::{clip, counted},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Vocabulary, compare::Conflict};
use crate::{
    cluster::{Meta, Notice},
    interned::Text,
    reason::Reason,
    setback::{Setback, summarise},
};

const MAX_CONFLICTS: usize = 100;
const MAX_STALE: usize = 1000;
const TRUNCATED: &str = "TruncatedConflicts";

/// The part of the stored status that the next one depends on.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Past {
    pub(super) last_sync_time: Option<Time>,
    pub(super) last_success_time: Option<Time>,
    pub(super) last_handled_reconcile_at: String,
    pub(super) conditions: Vec<Condition>,
}

impl Past {
    /// Whether this setback is stored already, for this generation.
    pub(super) fn says(&self, setback: &Setback, generation: i64) -> bool {
        self.conditions
            .iter()
            .any(|said| said.message == setback.message && said.observed_generation == Some(generation))
    }
}

/// What a poll that went through found and did.
#[derive(Debug, Default)]
pub(super) struct Summary {
    pub(super) observed: usize,
    pub(super) managed: usize,
    pub(super) imported: usize,
    pub(super) pruned: usize,
    /// Whether pruning was held back, because Fleet lists nothing at all.
    pub(super) held_back: bool,
    pub(super) stale: Vec<Text>,
    pub(super) conflicts: Vec<Conflict>,
}

impl Summary {
    fn message(&self, words: &Vocabulary) -> String {
        let held = if self.held_back { "; Fleet lists nothing at all, so nothing is pruned" } else { "" };
        let (objects, conflicts) =
            (counted(self.managed, words.imports.name()), counted(self.conflicts.len(), "conflict"));
        format!("{objects} imported, {} of them stale; {conflicts}{held}", self.stale.len())
    }
}

/// The next status, as a merge patch. After a setback, the counts and lists stay.
pub(super) fn patch(
    words: &Vocabulary,
    meta: &Meta,
    past: &Past,
    outcome: Result<&Summary, &Setback>,
    now: Timestamp,
) -> Value {
    let mut status = json!({
        "lastSyncTime": stored_time(now),
        "observedGeneration": meta.generation,
        "lastHandledReconcileAt": Some(&meta.request).filter(|request| !request.is_empty()),
    });
    let before = Conditions::after(&past.conditions, meta.generation, now);
    let summary = match outcome {
        Ok(summary) => summary,
        Err(setback) => {
            let kept = conditions::find(&past.conditions, TRUNCATED).cloned();
            status["conditions"] =
                json!([summarise(before, Err(setback)).build(), kept.into_iter().collect()].concat());
            return status;
        }
    };
    let [observed, managed, stale, item] = words.fields;
    let describe = |conflict: &Conflict| {
        let message = match conflict.refusal.as_str() {
            "" => format!("the {} {} is in the way", words.imports, conflict.object),
            refusal => clip(refusal, 500).into(),
        };
        json!({item: conflict.label, "crName": conflict.object.name, "reason": conflict.reason, "message": message})
    };
    let truncated = summary.conflicts.len() > MAX_CONFLICTS;
    let (reason, note) = match truncated {
        true => (words.truncated, "only the first 100 conflicts are listed"),
        false => (Reason::NoConflictsTruncated, "every conflict is listed"),
    };
    let conditions = summarise(before, Ok((Reason::Synced.name(), &summary.message(words)))).with(
        TRUNCATED,
        truncated,
        reason.name(),
        note,
    );
    let listed = |items: Vec<Value>| Some(items).filter(|items| !items.is_empty());
    status["lastSuccessTime"] = status["lastSyncTime"].clone();
    status["conditions"] = json!(conditions.build());
    status["conflicts"] = json!(listed(summary.conflicts.iter().take(MAX_CONFLICTS).map(describe).collect()));
    status[stale] = json!(listed(summary.stale.iter().take(MAX_STALE).map(|label| json!(label)).collect()));
    for (field, count) in
        [(observed, summary.observed), (managed, summary.managed), ("staleCount", summary.stale.len())]
    {
        status[field] = count.into();
    }
    status
}

/// One event for each kind of news. A poll that finds what the last one did says nothing.
pub(super) fn notices(words: &Vocabulary, past: &Past, outcome: Result<&Summary, &Setback>) -> Vec<Notice> {
    let [imported, pruned, conflict, failed] = words.events;
    let is_news = |message: &str| past.conditions.iter().all(|said| said.message != message);
    let summary = match outcome {
        Ok(summary) => summary,
        Err(setback) if is_news(&setback.message) => return vec![Notice::warning(failed, &setback.message)],
        Err(_) => return Vec::new(),
    };
    let mut notices = Vec::new();
    for (reason, verb, count) in [(imported, "created", summary.imported), (pruned, "deleted", summary.pruned)] {
        if count > 0 {
            notices.push(Notice::normal(reason, format!("{verb} {}", counted(count, words.imports.name()))));
        }
    }
    if !is_news(&summary.message(words)) {
        return notices;
    }
    notices.push(Notice::normal(Reason::Synced, summary.message(words)));
    let count = summary.conflicts.len();
    if let Some(first) = summary.conflicts.first() {
        notices.push(Notice::warning(conflict, format!("{count} not imported, such as {}; see status", first.label)));
    }
    if count > MAX_CONFLICTS {
        notices.push(Notice::warning(Reason::TruncatedConflicts, "only the first 100 conflicts are listed"));
    }
    notices
}
