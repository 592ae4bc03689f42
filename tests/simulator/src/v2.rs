//! `collector.v2.CollectorService`, as far as it has the collectors' state.

use std::{cmp::Reverse, ops::Bound};

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Collector, Report, Stack,
    connect::{Answer, Refusal, message, request, require},
    matching::Matcher,
};

const LARGEST_PAGE: usize = 500;
const DEFAULT_PAGE: usize = 50;
const HEALTHY_FOR: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct List {
    page_token: String,
    page_size: usize,
    filter: Filter,
    include_state: bool,
    sort_by: String,
    sort_descending: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Filter {
    matchers: Vec<String>,
    statuses: Vec<String>,
    id: String,
    activity_states: Vec<String>,
}

impl Stack {
    pub(crate) fn v2_call(&self, method: &str, body: &[u8]) -> Answer<String> {
        if method != "ListCollectors" || !self.settings.serves_v2 {
            return Err(Refusal("unimplemented", format!("version 2 has no {method} here")));
        }
        let List { page_token, page_size, filter, include_state, sort_by, sort_descending } = request(body)?;
        require(page_size <= LARGEST_PAGE, "the page is larger than 500")?;
        let matchers: Option<Vec<Matcher>> = filter.matchers.iter().map(|text| Matcher::parse(text)).collect();
        let matchers = matchers.ok_or(Refusal("invalid_argument", "bad matcher format".into()))?;
        let allows =
            |choices: &[String], value: &str| choices.is_empty() || choices.iter().any(|choice| choice == value);
        let passes = |collector: &&Collector| {
            matchers.iter().all(|matcher| matcher.accepts(collector))
                && (filter.id.is_empty() || collector.id.to_lowercase().contains(&filter.id.to_lowercase()))
                && allows(&filter.activity_states, collector.marked_inactive_at.map_or("active", |_| "inactive"))
                && allows(&filter.statuses, self.status(&collector.id))
        };

        let size = if page_size == 0 { DEFAULT_PAGE } else { page_size };
        let all = self.listed().1;
        let (page, next) = match (sort_by.as_str(), sort_descending) {
            ("" | "SORT_BY_ID", false) => {
                let rest = all.range::<str, _>((Bound::Excluded(page_token.as_str()), Bound::Unbounded));
                let page: Vec<&Collector> = rest.map(|(_, collector)| collector).filter(passes).take(size).collect();
                let next = page.last().map(|last| last.id.clone());
                (page, next)
            }
            ("SORT_BY_LAST_MODIFIED", true) => {
                let start = page_token.parse().unwrap_or(0);
                (last_changed(all.values().filter(passes).collect(), start, size), Some((start + size).to_string()))
            }
            _ => return Err(Refusal("unimplemented", "this order is not simulated".into())),
        };
        let next = next.filter(|_| page.len() == size);
        let with_state = |collector: &&Collector| {
            let mut fields = json!(collector);
            fields["state"] = if include_state { self.state(&collector.id) } else { Value::Null };
            message(fields)
        };
        let collectors: Vec<Value> = page.iter().map(with_state).collect();
        Ok(message(json!({"collectors": collectors, "nextPageToken": next})).to_string())
    }

    fn status(&self, id: &str) -> &'static str {
        let Some(agent) = self.agents.get(id) else { return "warning" };
        match agent.last_seen {
            _ if matches!(agent.report, Some(Report::Failed(_))) => "error",
            Some(seen) if self.clock().duration_since(seen) < HEALTHY_FOR => "healthy",
            _ => "warning",
        }
    }

    fn state(&self, id: &str) -> Value {
        let agent = self.agents.get(id);
        let config = agent.and_then(|agent| agent.report.as_ref()).map(|report| match report {
            Report::Applying => json!({"status": "RemoteConfigStatuses_APPLYING"}),
            Report::Applied => json!({"status": "RemoteConfigStatuses_APPLIED"}),
            Report::Failed(why) => json!({"status": "RemoteConfigStatuses_FAILED", "errorMessage": why}),
        });
        let last_seen = agent.and_then(|agent| agent.last_seen);
        message(json!({"status": self.status(id), "lastSeen": last_seen, "remoteConfigStatus": config}))
    }
}

/// A page of the collectors with the newest change first. Sorting no more than that keeps a large stack quick.
fn last_changed(mut all: Vec<&Collector>, start: usize, size: usize) -> Vec<&Collector> {
    let order = |collector: &&Collector| Reverse(collector.updated_at);
    if all.len() > start + size {
        all.select_nth_unstable_by_key(start + size, order);
        all.truncate(start + size);
    }
    all.sort_by_key(order);
    all.into_iter().skip(start).collect()
}
