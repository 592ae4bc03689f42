//! A sync's status and events, as a function of its fetches and its reach.

use fleet_shared::{
    conditions::{self, Conditions, READY, STALLED},
    resources::{ExternalAttributeSyncStatus, OwnedKeys},
    text::counted,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{reach::TRUNCATED, usage::Usage};
use crate::{
    cluster::Notice,
    fleet::digest,
    interned::Text,
    reason::Reason,
    setback::{Setback, summarise},
};

/// etcd would refuse a status with a thousand large sets.
const ROOM_FOR_RECORDS: usize = 600_000;

/// Puts the records of the selected collectors into the status, as far as they fit.
///
/// Records that came from status have lost their counts, so the stored count stays while they are all in use.
pub(super) fn list_records(status: &mut ExternalAttributeSyncStatus, usage: &Usage, has_counts: bool) {
    if has_counts || usage.collectors != status.owned_keys.len() {
        status.records_applied = usage.applied as i32;
    }
    if has_counts {
        status.records_unmatched = usage.unmatched as i32;
        status.ambiguous_count = usage.ambiguous as i32;
    }
    status.owned_count = usage.collectors as i32;
    status.owned_keys.clear();
    let mut bytes = 0;
    for (id, attributes) in &usage.listed {
        let owned = OwnedKeys { collector_id: id.to_string(), attributes: attributes.to_map() };
        bytes += serde_json::json!(owned).to_string().len();
        if bytes > ROOM_FOR_RECORDS {
            break;
        }
        status.owned_keys.push(owned);
    }
}

/// A digest of the selected IDs that have no record; empty if all have one.
pub(super) fn without_record(lacking: &[Text]) -> String {
    if lacking.is_empty() { String::new() } else { digest(&serde_json::to_string(lacking).unwrap_or_default()) }
}

fn has_unused(status: &ExternalAttributeSyncStatus) -> bool {
    status.records_unmatched > 0
        || status.records_unusable > 0
        || status.ambiguous_count > 0
        || !status.missing_fields.is_empty()
}

fn success(status: &ExternalAttributeSyncStatus) -> String {
    let mut message = String::from("Fleet has the attributes of the last fetch");
    if status.skipped_values > 0 {
        let values = counted(status.skipped_values as usize, "value");
        message += &format!(", but for {values} that Fleet would refuse, such as {}", status.first_skipped);
    }
    let of_all = |count: i32| format!("{count} of {}", counted(status.records_seen as usize, "record"));
    if status.records_unmatched > 0 {
        message += &format!("; {} matched no selected collector", of_all(status.records_unmatched));
    }
    if status.ambiguous_count > 0 {
        let collectors = counted(status.ambiguous_count as usize, "collector");
        message += &format!("; nothing is set on {collectors} that several records fit");
    }
    if status.records_unusable > 0 {
        message += &format!("; {} lacked the ID or a field", of_all(status.records_unusable));
    }
    if !status.missing_fields.is_empty() {
        message += &format!("; no record has the field {}", status.missing_fields.join(", nor "));
    }
    if has_unused(status) {
        message += " (fleet-controller preview shows why)";
    }
    if status.clear_text {
        message += "; the connection to the database is in clear text";
    }
    message
}

/// The conditions that follow `before`, for a status whose other fields are set. A sample is not called truncated.
///
/// A success may come with the reason for which the selector never matches.
pub(super) fn conditions(
    status: &ExternalAttributeSyncStatus,
    before: &[Condition],
    outcome: Result<Option<&str>, &Setback>,
    is_truncated: Option<bool>,
    now: Timestamp,
) -> Vec<Condition> {
    let synced = Reason::Synced.name();
    let mut message = success(status);
    if let Ok(Some(why)) = outcome {
        message += &format!("; {why}");
    }
    let conditions = Conditions::after(before, status.observed_generation, now);
    let conditions = conditions.with(STALLED, false, synced, "the sync is running");
    let conditions = summarise(conditions, outcome.map(|_| (synced, message.as_str())));
    let Some(is_truncated) = is_truncated else { return conditions.build() };
    let (reason, note) = match is_truncated {
        true => (Reason::OwnedKeysExceeded, TRUNCATED),
        false => (Reason::NotTruncated, "every collector is listed"),
    };
    conditions.with(Reason::Truncated.name(), is_truncated, reason.name(), note).build()
}

/// The event, if `Ready` says something new.
pub(super) fn notice(
    status: &ExternalAttributeSyncStatus,
    stored: &ExternalAttributeSyncStatus,
    setback: Option<&Setback>,
) -> Option<Notice> {
    let message = &conditions::find(&status.conditions, READY)?.message;
    let before = conditions::find(&stored.conditions, READY);
    // Collectors come and go, so another count of records without one is no news.
    let is_recounted = before.is_some_and(|before| before.status == "True")
        && setback.is_none()
        && status.records_unmatched.min(stored.records_unmatched) > 0
        && (&status.missing_fields, status.skipped_values) == (&stored.missing_fields, stored.skipped_values);
    if is_recounted || before.is_some_and(|before| before.message == *message) {
        return None;
    }
    match setback {
        Some(setback) => Notice::of(setback),
        None if status.skipped_values > 0 => Some(Notice::warning(Reason::ValuesSkipped, message)),
        None if has_unused(status) => Some(Notice::warning(Reason::RecordsUnused, message)),
        None => Some(Notice { is_warning: status.clear_text, ..Notice::normal(Reason::Synced, message) }),
    }
}
