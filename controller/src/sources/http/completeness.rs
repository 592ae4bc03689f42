//! What an answer says of itself: that it has failed, or is only a part. To take a part for the whole would withdraw
//! the attributes of all the rest. Messages name the field, and never quote it.

use reqwest::header::HeaderMap;
use serde_json::value::RawValue;

use super::json::{Envelope, Object, nested};

const ERRORS: [&str; 3] = ["error", "errors", "exception"];
const FAILED_STATUSES: [&str; 5] = ["error", "fail", "failed", "failure", "partial"];
const TRUE_IF_WELL: [&str; 2] = ["success", "ok"];
const TRUE_IF_PARTIAL: [&str; 7] =
    ["partial", "isPartial", "truncated", "timed_out", "timedOut", "incomplete", "incomplete_results"];
/// Flags and cursors that are set while more pages follow.
const SET_IF_MORE: [&str; 21] = [
    "has_more",
    "hasMore",
    "more",
    "has_next",
    "hasNext",
    "hasNextPage",
    "pageInfo.hasNextPage",
    "IsTruncated",
    "nextPageToken",
    "next_page_token",
    "nextToken",
    "NextToken",
    "next_token",
    "nextCursor",
    "next_cursor",
    "next_page",
    "nextPage",
    "nextRecordsUrl",
    "$skipToken",
    "metadata.continue",
    "response_metadata.next_cursor",
];
const TOTALS: [&str; 13] = [
    "count",
    "total",
    "totalCount",
    "total_count",
    "totalResults",
    "totalRecords",
    "totalElements",
    "totalSize",
    "@odata.count",
    "meta.total",
    "meta.total_count",
    "pagination.total",
    "total.value",
];
const TOTAL_HEADER: &str = "X-Total-Count";

/// Whether a value says anything, as null, false, zero and whatever is empty do not.
fn is_set(value: &RawValue) -> bool {
    let compact: String = value.get().chars().filter(|letter| !letter.is_whitespace()).take(8).collect();
    !["null", "false", "0", "\"\"", "\"0\"", "\"false\"", "[]", "{}"].contains(&compact.as_str())
}

/// The field by which an object says that the source has failed.
pub(super) fn failure(fields: &Object<'_>) -> Option<&'static str> {
    let text = |name: &str| fields.get(name).map(|value| value.get());
    // Some sources always send an error, whose code is 0 if there was none.
    let has_harmless_code = |name: &str| nested(fields, &format!("{name}.code")).is_some_and(|code| code.get() == "0");
    let is_error = |name: &&str| fields.get(*name).is_some_and(|value| is_set(value)) && !has_harmless_code(name);
    let status = text("status").unwrap_or_default().trim_matches('"').to_lowercase();

    let by_error = ERRORS.into_iter().find(is_error);
    let by_status = FAILED_STATUSES.contains(&status.as_str()).then_some("status");
    let by_success = TRUE_IF_WELL.into_iter().find(|name| text(name) == Some("false"));
    let by_flag = TRUE_IF_PARTIAL.into_iter().find(|name| text(name) == Some("true"));
    by_error.or(by_status).or(by_success).or(by_flag)
}

pub(super) fn has_failed(field: &str) -> String {
    format!("the answer's field {field:?} says that the source has failed, or has sent only a part")
}

/// Refuses a last page which says that more follow, or that there are more records than the `seen` of all pages.
pub(super) fn check_last_page(envelope: &Envelope<'_>, seen: usize) -> Result<(), String> {
    for fields in &envelope.levels {
        if let Some(name) = SET_IF_MORE.into_iter().find(|name| nested(fields, name).is_some_and(is_set)) {
            return Err(format!(
                "the answer's field {name:?} says that more pages follow; ask for all records at once, or if the answer \
                 has the next page's URL, set paging: Body and nextField"
            ));
        }
        // Beside several lists, a total may be of them all.
        if envelope.has_other_records {
            continue;
        }
        for name in TOTALS {
            check_total(name, nested(fields, name).map(RawValue::get), seen)?;
        }
    }
    Ok(())
}

/// Only for a source without paging: ServiceNow, which pages, counts the records that the account may not read.
pub(super) fn check_headers(headers: &HeaderMap, seen: usize) -> Result<(), String> {
    check_total(TOTAL_HEADER, headers.get(TOTAL_HEADER).and_then(|value| value.to_str().ok()), seen)
}

fn check_total(name: &str, text: Option<&str>, seen: usize) -> Result<(), String> {
    match text.and_then(|text| text.trim_matches('"').parse::<usize>().ok()) {
        Some(total) if total > seen => {
            Err(format!("the answer's {name:?} says that there are {total} records, and the source has sent {seen}"))
        }
        _ => Ok(()),
    }
}
