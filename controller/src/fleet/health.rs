//! Whether collectors have loaded their configuration, which only version 2 of Fleet's API tells.

use std::time::Duration;

use fleet_shared::{resources::CollectorType, text::clip};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Fault, Fleet, FleetError, RemoteCollector, budget::Turn, calls::Complaint, error::is_code, lenient};
use crate::interned::Text;

/// The most that Fleet gives.
const PAGE_SIZE: usize = 500;
/// An error can quote any pipeline's text.
const LONGEST_ERROR: usize = 200;
const READ_EVERY: Duration = Duration::from_secs(10);

/// The time between two reads of collectors whose reports are awaited.
pub(crate) fn read_interval(resync: Duration) -> Duration {
    READ_EVERY.min(resync)
}

/// What a collector last said of its whole configuration. It names no version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Load {
    /// It is still at it, or has never said.
    #[default]
    Unknown,
    Applied,
    /// A poll has failed. That hides how loading went until the next poll, and for good if it had failed.
    PollFailed,
    /// With the start of its error.
    Failed(Text),
}

/// A collector, and how it is doing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Health {
    pub(crate) collector: RemoteCollector,
    /// Whether Fleet finds fault with it beyond its configuration, as when it crashes in a loop.
    pub(crate) is_unwell: bool,
    /// By Fleet's clock.
    pub(crate) last_seen: Option<Timestamp>,
    pub(crate) load: Load,
}

#[derive(Deserialize)]
struct Wire {
    #[serde(flatten)]
    collector: RemoteCollector,
    state: Option<State>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    status: Option<String>,
    last_seen: Option<Timestamp>,
    remote_config_status: Option<ConfigStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigStatus {
    #[serde(deserialize_with = "lenient::config_status")]
    status: Option<String>,
    error_message: Option<String>,
}

impl From<Wire> for Health {
    fn from(Wire { collector, state }: Wire) -> Self {
        let state = state.unwrap_or_default();
        let config = state.remote_config_status.unwrap_or_default();
        let error = config.error_message.unwrap_or_default();
        let load = match config.status.as_deref() {
            Some("RemoteConfigStatuses_APPLIED") => Load::Applied,
            Some("RemoteConfigStatuses_FAILED") if is_about_a_poll(&error) => Load::PollFailed,
            Some("RemoteConfigStatuses_FAILED") => Load::Failed(Text::from(&*clip(error.trim(), LONGEST_ERROR))),
            _ => Load::Unknown,
        };
        // A Supervisor checks in, and says that all is applied, while its Collector is down.
        let is_unwell = match state.status.as_deref() {
            Some("warning") => collector.program() == CollectorType::OpenTelemetryCollector,
            status => status == Some("error"),
        };
        Self { collector, is_unwell, last_seen: state.last_seen, load }
    }
}

/// Alloy reports a failed poll as a failed configuration. The error then starts with a Connect code, and not a line.
fn is_about_a_poll(error: &str) -> bool {
    error.split(':').next().is_some_and(is_code)
}

impl Health {
    /// Its load, where a collector that is unwell counts as one that has failed.
    pub(crate) fn strict_load(&self) -> Load {
        match self.load {
            Load::Applied if self.is_unwell => Load::Failed("it has loaded, but Fleet calls it unhealthy".into()),
            _ => self.load.clone(),
        }
    }
}

/// Which collectors to list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Matching(Vec<String>),
    /// Those whose ID has this in it.
    Id(String),
    /// Those that are active, and that Fleet does not call healthy.
    Unhealthy,
    /// All, with the one that has changed last in front, and without their state.
    LastChanged,
}

#[derive(Debug, Default)]
pub(crate) struct Page {
    pub(crate) collectors: Vec<Health>,
    /// The token of the next page, if there is one.
    pub(crate) next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    collectors: Option<Vec<Health>>,
    next_page_token: Option<String>,
    #[serde(flatten)]
    complaint: Complaint,
}

impl Fleet {
    /// One page of collectors with their state. An empty token gives the first.
    pub(crate) async fn list_health(&self, turn: Turn, filter: &Filter, token: &str) -> Result<Page, FleetError> {
        let is_by_change = *filter == Filter::LastChanged;
        let filter = match filter {
            Filter::LastChanged => json!({}),
            Filter::Matching(matchers) => json!({"matchers": matchers}),
            Filter::Id(part) => json!({"id": part}),
            Filter::Unhealthy => json!({"statuses": ["warning", "error"], "activityStates": ["active"]}),
        };
        let mut request =
            json!({"pageSize": PAGE_SIZE, "pageToken": token, "filter": filter, "includeState": !is_by_change});
        if is_by_change {
            request["sortBy"] = json!("SORT_BY_LAST_MODIFIED");
            request["sortDescending"] = json!(true);
        }
        let reply: Reply = self.read(turn, "/collector.v2.CollectorService/ListCollectors", &request).await?;
        reply.complaint.check(reply.collectors.is_some())?;
        let next = reply.next_page_token.filter(|next| !next.is_empty());
        if next.as_deref() == Some(token) {
            return Err(FleetError::garbled("a page that names itself as the next"));
        }
        Ok(Page { collectors: reply.collectors.unwrap_or_default(), next })
    }
}

impl FleetError {
    /// Whether this is how a stack answers that does not serve version 2.
    pub(crate) fn lacks_v2(&self) -> bool {
        self.code == "unimplemented" || self.fault == Fault::NotFound
    }

    /// Why collectors' state cannot be read, in words that stay the same from one try to the next.
    pub(crate) fn why_health_is_unknown(&self) -> String {
        match self.lacks_v2() {
            true => "this stack does not serve version 2 of Fleet's API, which has the collectors' state".into(),
            false => format!("the collectors' state cannot be read: Fleet answers {}", self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_report_counts_as_one_and_its_error_is_cut_short() {
        let load = |state| serde_json::from_value::<Health>(json!({"id": "a", "state": state})).unwrap().load;
        let reported = |status, error: &str| json!({"remoteConfigStatus": {"status": status, "errorMessage": error}});

        assert_eq!(load(json!(null)), Load::Unknown);
        assert_eq!(load(json!({"status": "healthy"})), Load::Unknown);
        assert_eq!(load(reported(json!("RemoteConfigStatuses_APPLYING"), "")), Load::Unknown);
        assert_eq!(load(reported(json!(1), "")), Load::Applied);
        assert_eq!(load(reported(json!(3), "unavailable: 503 Service Unavailable")), Load::PollFailed);
        let cut = "x".repeat(197) + "...";
        assert_eq!(load(reported(json!(3), &"x".repeat(5000))), Load::Failed(cut.as_str().into()));
    }

    #[test]
    fn a_collector_that_crashes_under_its_supervisor_has_not_loaded() {
        for (program, status, has_loaded) in [
            ("OTEL", "healthy", true),
            ("OTEL", "warning", false),
            ("ALLOY", "warning", true),
            ("ALLOY", "error", false),
        ] {
            let state = json!({"status": status, "remoteConfigStatus": {"status": 1}});
            let fields = json!({"id": "a", "collectorType": format!("COLLECTOR_TYPE_{program}"), "state": state});

            let load = serde_json::from_value::<Health>(fields).unwrap().strict_load();

            assert_eq!(load == Load::Applied, has_loaded, "{program} {status}");
        }
    }
}
