//! A rollout's spec, parsed as admission and the controller must both read it.

use std::time::Duration;

use crate::{
    addresses, duration,
    manifests::is_name,
    matchers::{Matcher, Reading},
    resources::{RolloutCheck, RolloutSpec, RolloutStep},
};

/// One collector in so many is taken for noise.
const NOISE_DIVISOR: usize = 1000;

/// A field below `spec.rollout`, and what is wrong with it.
pub type Fault = (String, String);

/// A rollout that can be carried out.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// There is at least one.
    pub steps: Vec<Step>,
    /// How long a step waits for check-ins.
    pub deadline: Duration,
    max_failed_percent: usize,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its share of the collectors that it draws from.
    pub percent: usize,
    /// Which those are.
    pub matchers: Vec<Matcher>,
    /// The least time that it lasts.
    pub hold: Duration,
    /// Whether a person has the last word.
    pub needs_approval: bool,
}

impl Schedule {
    /// Parses a spec, or gives its first fault.
    pub fn parse(spec: &RolloutSpec) -> Result<Self, Fault> {
        if spec.steps.is_empty() {
            return Err(("steps".into(), "there must be at least one step".into()));
        }
        let mut steps: Vec<Step> = Vec::new();
        for (place, written) in spec.steps.iter().enumerate() {
            let step = Step::parse(written).map_err(|(field, why)| (format!("steps[{place}].{field}"), why))?;
            if steps.iter().any(|earlier| earlier.matchers == step.matchers && earlier.percent > step.percent) {
                let why = "canaries are only ever added, so it cannot be below that of an earlier step";
                return Err((format!("steps[{place}].percent"), why.into()));
            }
            steps.push(step);
        }
        for (place, check) in spec.checks.iter().enumerate() {
            judge_check(check).map_err(|(field, why)| (format!("checks[{place}].prometheus.{field}"), why))?;
        }
        let deadline = duration::parse(&spec.deadline).map_err(|why| ("deadline".into(), why))?;
        Ok(Self { steps, deadline, max_failed_percent: spec.max_failed_percent.clamp(0, 100) as usize })
    }

    /// How many of so many canaries may fail or stay silent.
    pub fn tolerated(&self, canaries: usize) -> usize {
        canaries * self.max_failed_percent / 100
    }

    /// The same where hosts die, or fail, for reasons of their own. Among thousands, a few always do.
    pub fn tolerated_with_noise(&self, collectors: usize) -> usize {
        self.tolerated(collectors).max(collectors / NOISE_DIVISOR)
    }
}

impl Step {
    fn parse(step: &RolloutStep) -> Result<Self, Fault> {
        if !(1..=100).contains(&step.percent) {
            return Err(("percent".into(), "it must be from 1 to 100".into()));
        }
        let matchers = Matcher::parse_all(&step.matchers, Reading::Fleet).map_err(|why| ("matchers".into(), why))?;
        let hold = match step.hold.trim() {
            "" | "0" | "0s" => Duration::ZERO,
            text => duration::parse(text).map_err(|why| ("hold".into(), why))?,
        };
        Ok(Self { percent: step.percent as usize, matchers, hold, needs_approval: step.approval })
    }

    /// How many canaries it has among so many collectors.
    pub fn size(&self, collectors: usize) -> usize {
        (collectors * self.percent / 100).max(1).min(collectors)
    }
}

fn judge_check(check: &RolloutCheck) -> Result<(), Fault> {
    let prometheus = &check.prometheus;
    let url = addresses::source_url(&prometheus.url).map_err(|why| ("url".into(), why))?;
    if prometheus.query.trim().is_empty() {
        return Err(("query".into(), "the query is blank".into()));
    }
    match &prometheus.secret_ref {
        Some(secret) if !is_name(&secret.name) => Err(("secretRef.name".into(), "this is no name of a Secret".into())),
        Some(_) if url.scheme() != "https" => Err(("url".into(), "a check with a secretRef needs https".into())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn parse(spec: Value) -> Result<Schedule, Fault> {
        Schedule::parse(&from_value(spec).unwrap())
    }

    #[test]
    fn a_share_is_rounded_down_but_is_at_least_one() {
        let schedule = parse(json!({"steps": [{"percent": 1}], "maxFailedPercent": 5})).unwrap();

        assert_eq!([0, 1, 199, 200, 30_000].map(|all| schedule.steps[0].size(all)), [0, 1, 1, 2, 300]);
        assert_eq!([19, 20, 39].map(|canaries| schedule.tolerated(canaries)), [0, 1, 1]);
        assert_eq!(schedule.deadline, Duration::from_secs(900));
    }

    #[test]
    fn a_fault_names_its_field_and_its_cause() {
        let one = json!([{"percent": 1}]);
        let checked = |prometheus| json!({"steps": one, "checks": [{"name": "c", "prometheus": prometheus}]});
        let secret = |name| json!({"name": name});
        for (spec, field, cause) in [
            (json!({"steps": []}), "steps", "at least one"),
            (json!({"steps": [{"percent": 0}]}), "steps[0].percent", "from 1 to 100"),
            (json!({"steps": [{"percent": 20}, {"percent": 5}]}), "steps[1].percent", "only ever added"),
            (json!({"steps": [{"percent": 1, "hold": "1d"}]}), "steps[0].hold", "not a duration"),
            (json!({"steps": [{"percent": 1, "matchers": ["eu"]}]}), "steps[0].matchers", "matcher eu"),
            (json!({"steps": one, "deadline": "0s"}), "deadline", "above zero"),
            (checked(json!({"url": "ftp://a", "query": "up"})), "url", "must start with"),
            (checked(json!({"url": "https://a", "query": " "})), "query", "blank"),
            (checked(json!({"url": "http://a", "query": "up", "secretRef": secret("s")})), "url", "needs https"),
            (checked(json!({"url": "https://a", "query": "up", "secretRef": secret("../s")})), "name", "no name"),
        ] {
            let (at, why) = parse(spec).unwrap_err();
            assert!(at.ends_with(field) && why.contains(cause), "{at}: {why}");
        }
    }
}
