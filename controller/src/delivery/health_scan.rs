//! Pages through the collectors' state for all who ask, so that thirty of them cost no more calls than one.

use std::{collections::BTreeMap, time::Duration};

use fleet_shared::matchers::Matcher;
use tokio::time::Instant;

use super::uptake::{HealthCount, HealthRequest};
use crate::fleet::{Filter, FleetError, Page};

/// Scans take at most half of the time, and a fifth without an urgent request.
const PAUSE_FOR_EACH_SECOND: u32 = 4;

const RETRIES: u32 = 3;

/// When a count is wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Urgency {
    /// A rollout waits for it.
    High,
    /// Only a status does, and not before this moment.
    Low(Instant),
}

#[derive(Debug)]
struct Pass<K> {
    began: Instant,
    filter: Filter,
    token: String,
    /// How often in a row the page with that token has failed.
    failures: u32,
    requests: BTreeMap<K, HealthRequest>,
}

#[derive(Debug)]
pub(crate) struct HealthScan<K> {
    waiting: BTreeMap<K, (HealthRequest, Urgency)>,
    pass: Option<Pass<K>>,
    is_calling: bool,
    had_last_turn: bool,
    /// When the next pass may begin, at each urgency.
    next_urgent: Option<Instant>,
    next_other: Option<Instant>,
}

impl<K: Ord + Clone> HealthScan<K> {
    pub(crate) fn new() -> Self {
        Self {
            waiting: BTreeMap::new(),
            pass: None,
            is_calling: false,
            had_last_turn: false,
            next_urgent: None,
            next_other: None,
        }
    }

    /// Notes what `key` wants now. A count for anything else that it had wanted is dropped.
    pub(crate) fn set(&mut self, key: K, wanted: Option<(HealthRequest, Urgency)>) {
        if let Some(pass) = &mut self.pass {
            let counting = pass.requests.get(&key).map(|request| request.id);
            if counting.is_some() && counting == wanted.as_ref().map(|(request, _)| request.id) {
                return;
            }
            pass.requests.remove(&key);
        }
        self.pass.take_if(|pass| pass.requests.is_empty() && !self.is_calling);
        match wanted {
            Some(wanted) => self.waiting.insert(key, wanted),
            None => self.waiting.remove(&key),
        };
    }

    /// When it next has a call to make.
    pub(crate) fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        let due = |(_, urgency): &(HealthRequest, Urgency)| match urgency {
            Urgency::High => self.next_urgent.unwrap_or(now),
            Urgency::Low(moment) => self.next_other.unwrap_or(now).max(*moment),
        };
        match &self.pass {
            _ if self.is_calling => None,
            Some(_) => Some(now),
            None => self.waiting.values().map(due).min(),
        }
    }

    pub(crate) fn wants_call(&self, now: Instant) -> bool {
        self.poll_timeout(now).is_some_and(|moment| moment <= now)
    }

    /// Whether a turn goes to it. Where other calls wait too, it gets every second one.
    pub(crate) fn claim_turn(&mut self, is_contended: bool, now: Instant) -> bool {
        self.had_last_turn = self.wants_call(now) && !(is_contended && self.had_last_turn);
        self.had_last_turn
    }

    /// The filter and the token of the page to read now.
    pub(crate) fn poll_call(&mut self, now: Instant) -> (Filter, String) {
        self.is_calling = true;
        let pass = self.pass.get_or_insert_with(|| {
            let is_due = |_: &K, (_, urgency): &mut (HealthRequest, Urgency)| !matches!(urgency, Urgency::Low(moment) if *moment > now);
            let due = self.waiting.extract_if(.., is_due);
            let requests: BTreeMap<K, HealthRequest> = due.map(|(key, (request, _))| (key, request)).collect();
            Pass { began: now, filter: common_filter(requests.values()), token: String::new(), failures: 0, requests }
        });
        (pass.filter.clone(), pass.token.clone())
    }

    /// Gives the counts once the last page is in, or why there are none. `interval` is the least time between two passes.
    pub(crate) fn handle_page(
        &mut self,
        page: Result<Page, FleetError>,
        interval: Duration,
        now: Instant,
    ) -> Vec<(K, Result<HealthCount, String>)> {
        self.is_calling = false;
        let Some(mut pass) = self.pass.take() else { return Vec::new() };
        // Hundreds of pages would seldom all succeed at the first try.
        if page.is_err() && !pass.token.is_empty() && pass.failures < RETRIES {
            self.pass = Some(Pass { failures: pass.failures + 1, ..pass });
            return Vec::new();
        }
        if let Ok(page) = &page {
            for request in pass.requests.values_mut() {
                page.collectors.iter().for_each(|health| request.count.see(health));
            }
            if let Some(token) = page.next.clone().filter(|_| !pass.requests.is_empty()) {
                self.pass = Some(Pass { token, failures: 0, ..pass });
                return Vec::new();
            }
        }
        let duration = now - pass.began;
        self.next_urgent = Some((pass.began + interval).max(now + duration));
        self.next_other = Some(now + interval.max(PAUSE_FOR_EACH_SECOND * duration));
        let failure = page.err().map(|error| error.why_health_is_unknown());
        let result = |request: HealthRequest| failure.clone().map_or(Ok(request.count), Err);
        pass.requests.into_iter().map(|(key, request)| (key, result(request))).collect()
    }
}

/// The matchers that all of them have.
fn common_filter<'a>(requests: impl Iterator<Item = &'a HealthRequest>) -> Filter {
    let mut lists = requests.map(|request| request.count.audience().matchers.as_deref().unwrap_or_default());
    let mut common: Vec<&Matcher> = lists.next().unwrap_or_default().iter().collect();
    for list in lists {
        common.retain(|matcher| list.contains(matcher));
    }
    Filter::Matching(common.iter().map(ToString::to_string).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::{super::Uptake, *};
    use crate::fleet::Audience;

    #[test]
    fn one_pass_serves_all_who_wait_with_their_common_matchers_and_outlasts_a_failed_page() {
        let now = Instant::now();
        let mut scan = HealthScan::new();
        for team in ["a", "b"] {
            let audience =
                Audience::of(&from_value(json!({"matchers": ["env=prod", format!("team={team}")]})).unwrap());
            scan.set(team, Some((Uptake::new(audience, None, None).request(), Urgency::High)));
        }
        let page = |team: &str, next: Option<&str>| {
            let fields = json!({"localAttributes": {"env": "prod", "team": team}, "state": {"lastSeen": "2026-01-01T00:00:00Z"}});
            Ok(Page { collectors: vec![from_value(fields).unwrap()], next: next.map(String::from) })
        };
        let answers =
            [page("a", Some("2")), Err(FleetError::of_answer(503, "", "")), page("a", Some("3")), page("b", None)];

        let mut tokens = Vec::new();
        let mut counts = Vec::new();
        for answer in answers {
            let (filter, token) = scan.poll_call(now);
            assert_eq!(filter, Filter::Matching(vec!["env=\"prod\"".into()]));
            tokens.push(token);
            counts.extend(
                scan.handle_page(answer, Duration::ZERO, now).into_iter().map(|(key, count)| (key, count.unwrap().all)),
            );
        }

        assert_eq!(tokens, ["", "2", "2", "3"]);
        assert_eq!((counts, scan.wants_call(now)), (vec![("a", 2), ("b", 1)], false));
    }
}
