//! A sync's status and events, as a function of its fetches and its reach.

use fleet_shared::{
    conditions::{self, Conditions, READY, STALLED},
    resources::{ExternalAttributeSyncStatus, OwnedKeys},
    text::counted,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::reach::{STATUS_CAP, TRUNCATED};
use crate::{
    cluster::Notice,
    fleet::digest,
    interned::Text,
    reason::Reason,
    setback::{Setback, summarise},
    sources::Records,
};

/// etcd would refuse a status with a thousand large sets.
const ROOM_FOR_RECORDS: usize = 600_000;

/// Puts the records of the selected collectors into the status, as far as they fit.
///
/// Records that came from status have lost their counts, so the stored count stays while they are all in use.
pub(super) fn list_records(
    status: &mut ExternalAttributeSyncStatus,
    records: &Records,
    ids: &[Text],
    has_counts: bool,
) {
    let covered: Vec<_> = ids.iter().filter_map(|id| records.get_key_value(id)).collect();
    if has_counts || covered.len() != status.owned_keys.len() {
        status.records_applied = covered.iter().map(|(_, record)| record.count as i32).sum();
    }
    status.owned_count = covered.len() as i32;
    status.owned_keys.clear();
    let mut bytes = 0;
    for (id, record) in covered.into_iter().take(STATUS_CAP) {
        let owned = OwnedKeys { collector_id: id.to_string(), attributes: record.attributes.to_map() };
        bytes += serde_json::json!(owned).to_string().len();
        if bytes > ROOM_FOR_RECORDS {
            break;
        }
        status.owned_keys.push(owned);
    }
}

/// A digest of those of `ids` that have no record; empty if all have one.
pub(super) fn without_record(records: &Records, ids: &[Text]) -> String {
    let lacking: Vec<&Text> = ids.iter().filter(|id| !records.contains_key(*id)).collect();
    if lacking.is_empty() { String::new() } else { digest(&serde_json::to_string(&lacking).unwrap_or_default()) }
}

fn success(status: &ExternalAttributeSyncStatus) -> String {
    let mut message = String::from("Fleet has the attributes of the last fetch");
    if status.skipped_values > 0 {
        let values = counted(status.skipped_values as usize, "value");
        message += &format!(", but for {values} that Fleet would refuse, such as {}", status.first_skipped);
    }
    if status.clear_text {
        message += "; the connection to the database is in clear text";
    }
    message
}

/// The conditions that follow `before`, for a status whose other fields are set.
pub(super) fn conditions(
    status: &ExternalAttributeSyncStatus,
    before: &[Condition],
    setback: Option<&Setback>,
    is_truncated: bool,
    now: Timestamp,
) -> Vec<Condition> {
    let synced = Reason::Synced.name();
    let message = success(status);
    let conditions = Conditions::after(before, status.observed_generation, now);
    let conditions = conditions.with(STALLED, false, synced, "the sync is running");
    let conditions = summarise(conditions, setback.map_or(Ok((synced, &message)), Err));
    let (reason, note) = match is_truncated {
        true => (Reason::OwnedKeysExceeded, TRUNCATED),
        false => (Reason::NotTruncated, "every collector is listed"),
    };
    conditions.with(Reason::Truncated.name(), is_truncated, reason.name(), note).build()
}

/// The event, if `Ready` says something new.
pub(super) fn notice(
    status: &ExternalAttributeSyncStatus,
    before: &[Condition],
    setback: Option<&Setback>,
) -> Option<Notice> {
    let message = &conditions::find(&status.conditions, READY)?.message;
    if conditions::find(before, READY).is_some_and(|before| before.message == *message) {
        return None;
    }
    match setback {
        Some(setback) => Notice::of(setback),
        None if status.skipped_values > 0 => Some(Notice::warning(Reason::ValuesSkipped, message)),
        None => Some(Notice { is_warning: status.clear_text, ..Notice::normal(Reason::Synced, message) }),
    }
}
