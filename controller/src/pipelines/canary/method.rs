//! How canaries get a new version, and the texts that this takes.

use fleet_shared::{
    alloy::rewrite::{self, Deferred},
    resources::ConfigType,
};
use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::{
    fleet::{Mark, RemotePipeline, Role},
    interned::Text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Method {
    /// Trials, and then the stable pipeline's text holds both versions.
    Switch,
    /// Trials alone. No canary runs the new version.
    Trials,
    /// Nobody runs the pipeline yet, so it has the mark among its matchers. Alloy's has trials first.
    OwnName,
    /// Canaries get another pipeline in place of the stable one. An OpenTelemetry Collector restarts either way.
    SecondName,
    /// There are no healthy canaries to be had, so only approvals come before the write to all.
    Fix,
    /// The version was stable lately, so nothing comes before it.
    Revert,
}

impl Method {
    pub(super) fn companion_role(self) -> Role {
        if self == Self::SecondName { Role::Canary } else { Role::Trial }
    }

    /// Whether any canary runs the new version.
    pub(super) fn has_canaries(self) -> bool {
        matches!(self, Self::Switch | Self::OwnName | Self::SecondName)
    }
}

/// What follows from the two versions of one attempt.
#[derive(Clone, Debug)]
pub(super) struct Rewrites {
    /// The method, unless collectors or history call for another.
    pub(super) method: Method,
    /// The trial for canaries, and that for all; `None` outside Alloy. The error says why there can be none.
    pub(super) trials: Option<Result<[Text; 2], String>>,
    pub(super) switch: Option<Text>,

    pub(super) changes_matchers: bool,
    /// The parts that arrive with the promotion.
    pub(super) deferred: Vec<String>,
}

impl Rewrites {
    /// `needs_mark` says whether the first trial is to prove that the mark is injected, if a switch needs that.
    pub(super) fn new(stable: Option<&Version>, new: &Version, mark: &Mark, needs_mark: bool) -> Self {
        let running = stable.filter(|stable| stable.enabled);
        let is_alloy = |version: &Version| version.language() == ConfigType::Alloy;
        let changes_matchers = running.is_some_and(|stable| !stable.has_matchers_of(new));
        let both_alloy = running.filter(|stable| is_alloy(stable) && is_alloy(new));
        let switch = both_alloy.map(|stable| rewrite::switch(&stable.contents, &new.contents, mark.key()));
        let (contents, mut deferred) = switch.map(|switch| (switch.contents, switch.deferred)).unwrap_or_default();
        let method = match (running, both_alloy, &contents) {
            (None, ..) => Method::OwnName,
            (_, None, _) => Method::SecondName,
            (.., Some(_)) => Method::Switch,
            (.., None) => Method::Trials,
        };
        if changes_matchers {
            let why = if method == Method::SecondName { "no collector loses it before" } else { "it is one pipeline" };
            deferred.push(Deferred { part: "matchers".into(), why });
        }

        // Collectors that gain the pipeline have none of it yet.
        let known = both_alloy.filter(|_| !changes_matchers).map(|stable| &*stable.contents);
        let probe = (needs_mark && method == Method::Switch).then_some(&**mark.key());
        let has_trials = is_alloy(new) && method != Method::SecondName;
        Self {
            method,
            trials: has_trials.then(|| Ok([trial(known, new, probe)?, trial(known, new, None)?])),

            switch: contents.map(|contents| contents.as_str().into()),
            changes_matchers,
            deferred: deferred.iter().map(Deferred::to_string).collect(),
        }
    }
}

fn trial(stable: Option<&str>, new: &Version, probe: Option<&str>) -> Result<Text, String> {
    match rewrite::trial(stable, &new.contents, probe) {
        Ok(text) => Ok(text.as_str().into()),
        Err(error) => {
            let line = new.contents[..new.contents.floor_char_boundary(error.offset)].matches('\n').count() + 1;
            Err(format!("spec.contents:{line}: {}", error.message))
        }
    }
}

/// What `plan` can tell of a rollout before it begins.
pub(crate) struct Preview {
    /// Whether the new version was stable lately, and so skips the steps.
    pub(crate) is_revert: bool,
    /// The parts that no canary runs.
    pub(crate) deferred: Vec<String>,
}

impl Preview {
    pub(crate) fn of(stable: Option<&RemotePipeline>, new: &RemotePipeline, now: jiff::Timestamp) -> Self {
        let new = Version::of(new);
        let is_revert = stable.is_some_and(|stable| super::earlier::has(stable, &new, now));
        let rewrites = Rewrites::new(stable.map(Version::of).as_ref(), &new, &Mark::random(), false);
        Self { is_revert, deferred: if is_revert { Vec::new() } else { rewrites.deferred } }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn version(changes: Value) -> Version {
        let mut fields = json!({"contents": "loki.write \"a\" { b = 1 }", "matchers": ["env=prod"]});
        json_patch::merge(&mut fields, &changes);
        Version::of(&from_value(fields).unwrap())
    }

    #[test]
    fn the_method_follows_from_what_collectors_run_and_what_can_be_switched() {
        let edited = json!({"contents": "loki.write \"a\" { b = 2 }"});
        let otel = json!({"configType": "CONFIG_TYPE_OTEL"});
        let cases = [
            (Some(json!({})), edited.clone(), (Method::Switch, true, 0)),
            (Some(json!({})), json!({"contents": "loki.write \"a\" { c { } }"}), (Method::Trials, true, 1)),
            (Some(json!({})), json!({"matchers": ["env=dev"]}), (Method::Trials, true, 1)),
            (Some(json!({"enabled": false})), edited.clone(), (Method::OwnName, true, 0)),
            (None, edited, (Method::OwnName, true, 0)),
            (None, otel.clone(), (Method::OwnName, false, 0)),
            (Some(otel.clone()), otel, (Method::SecondName, false, 0)),
        ];
        for (stable, new, expected) in cases {
            let found = Rewrites::new(stable.map(version).as_ref(), &version(new), &Mark::random(), true);

            assert_eq!((found.method, found.trials.is_some(), found.deferred.len()), expected);
            let has_probe = found.trials.is_some_and(|trials| trials.unwrap()[0].contains("probe"));
            assert_eq!(has_probe, found.method == Method::Switch);
        }
    }
}
