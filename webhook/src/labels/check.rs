//! The rule: volatile labels in selectors, and on resources whose labels end up in selectors.

use std::collections::HashSet;

use fleet_shared::text::{clip, field_path};
use serde_json::Value;

use super::{ANY_OPERATOR, Guard, RULE, at, follow, group_kind, is_custom, is_exempt};
use crate::findings::Findings;

const STUCK: &str = "a selector cannot change, so the next update will be refused";
const EMPTY: &str = "the selector will then match no running pod";

/// Where a built-in kind has selectors, and what a change does. `Service` has the flat form.
fn selectors(object: &Value) -> (&'static [&'static str], &'static str) {
    match group_kind(object) {
        ("", "Service" | "ReplicationController") | ("policy", "PodDisruptionBudget") => (&["spec.selector"], EMPTY),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            (&["spec.selector"], STUCK)
        }
        ("batch", "CronJob") => (&["spec.jobTemplate.spec.selector"], EMPTY),
        ("networking.k8s.io", "NetworkPolicy") => {
            (&["spec.podSelector", "spec.ingress.*.from.*.podSelector", "spec.egress.*.to.*.podSelector"], EMPTY)
        }
        _ => (&[], ""),
    }
}

/// Each label that a selector tests: the steps to it, its key and its value.
fn tested(selector: &Value) -> Vec<(Vec<String>, String, &Value)> {
    let plain = at(selector, "*").into_iter().filter(|(_, value)| !value.is_object() && !value.is_array());
    let labels = plain
        .chain(at(selector, "matchLabels.*"))
        .map(|(steps, value)| (steps.clone(), steps[steps.len() - 1].clone(), value));
    // Whether the label exists does not depend on its value.
    let expressions = at(selector, "matchExpressions.*").into_iter().filter(|(_, test)| test["values"].is_array());
    labels
        .chain(
            expressions
                .map(|(steps, test)| (steps, test["key"].as_str().unwrap_or_default().into(), &test["values"][0])),
        )
        .collect()
}

fn field(steps: &[String]) -> String {
    let step = |path: String, step: &String| match step.parse::<usize>() {
        Ok(index) => format!("{path}[{index}]"),
        Err(_) => field_path(&path, step),
    };
    steps.iter().fold(String::new(), step)
}

impl Guard {
    /// Judges any object; `old` is null for a new one. A label that does not change is never refused,
    /// because that would block an operator's own writes, and so deletion.
    pub fn check(&self, object: &Value, old: &Value, findings: &mut Findings<'_>) {
        if is_exempt(object) {
            return;
        }
        let (paths, effect) = selectors(object);
        let stored = paths.iter().flat_map(|path| at(old, path)).flat_map(|(_, old)| tested(old));
        let before: HashSet<_> = stored.map(|(_, key, value)| (key, value)).collect();
        for (place, selector) in paths.iter().flat_map(|path| at(object, path)) {
            for (steps, key, value) in tested(selector) {
                let Some(changes) = self.volatility(&key, value) else { continue };
                let message = format!("{key} changes {changes}, and {effect}; select on labels that stay the same");
                let unchanged = before.contains(&(key, value));
                findings.report_or_warn(RULE, unchanged, field(&[&place[..], &steps].concat()), &message);
            }
        }
        self.check_resource(object, old, findings);
    }

    fn check_resource(&self, object: &Value, old: &Value, findings: &mut Findings<'_>) {
        let known = self.operator(object);
        let Some(operator) = known.or_else(|| (self.custom_resources && is_custom(object)).then(|| &*ANY_OPERATOR))
        else {
            return;
        };
        let (kind, effect) = (clip(group_kind(object).1, 63), &operator.effect);
        let copies = if known.is_some() { "copies" } else { "may copy" };
        let cause = format!("the {kind} operator {copies} it into selectors");
        let labels = |of| operator.copies.iter().flat_map(move |path| at(of, &format!("{path}.*")));
        for (steps, value) in labels(object) {
            let (key, before) = (&steps[steps.len() - 1], follow(old, &steps));
            let message = match self.volatility(key, value) {
                _ if !operator.passes_on(key) => continue,
                Some(changes) if old.is_null() => format!(
                    "{key} changes {changes}, and {cause}; at the next change {effect}. Leave it off this object, as fleet-webhook strip-labels does"
                ),
                Some(changes) if before == value => format!(
                    "{key} changes {changes}, and {cause}; at the next change {effect}. Keep this value: removing the label moves the selectors too"
                ),
                None if old.is_null() || before == value || known.is_none() => continue,
                _ if before.is_null() => format!("{key} is new, and {cause}, so {effect}. Leave it off this object"),
                _ => format!("{key} has changed, and {cause}, so {effect}. Keep the value {before}"),
            };
            findings.report_or_warn(RULE, before == value, field(&steps), &message);
        }
        for (steps, _) in labels(old).filter(|(steps, _)| known.is_some() && follow(object, steps).is_null()) {
            let key = &steps[steps.len() - 1];
            if operator.passes_on(key) {
                let message = format!(
                    "{key} is removed, and {cause}; its workloads will refuse updates until they are made again"
                );
                findings.report_or_warn(RULE, true, field(&steps), &message);
            }
        }
    }
}
