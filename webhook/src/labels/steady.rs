//! The mutating mode: volatile labels come off a new object, and a stored object's labels stay as they are.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{ANY_OPERATOR, Guard, at, follow, is_exempt};

impl Guard {
    /// The steps to each volatile label of an object that is chosen for stripping.
    pub(super) fn strippable(&self, object: &Value) -> Vec<Vec<String>> {
        let paths = self.operator(object).unwrap_or(&ANY_OPERATOR).copies.iter().filter(|_| !is_exempt(object));
        let labels = paths.flat_map(|path| at(object, &format!("{path}.*")));
        labels
            .filter(|(steps, value)| self.volatility(&steps[steps.len() - 1], value).is_some())
            .map(|(steps, _)| steps)
            .collect()
    }

    /// The JSON patch for an object, and a warning for each change of the author's that it undoes.
    pub fn steady(&self, object: &Value, old: &Value) -> (Vec<Value>, Vec<String>) {
        let pointer = |steps: &[String]| -> String {
            steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
        };
        let (mut patch, mut warnings) = (Vec::new(), Vec::new());
        if old.is_null() || is_exempt(object) {
            return (
                self.strippable(object).iter().map(|steps| json!({"op": "remove", "path": pointer(steps)})).collect(),
                warnings,
            );
        }
        let operator = self.operator(object).unwrap_or(&ANY_OPERATOR);
        let maps = operator.copies.iter().flat_map(|path| [at(object, path), at(old, path)].concat());
        for steps in maps.map(|(steps, _)| steps).collect::<BTreeSet<_>>() {
            let [sent, stored] = [object, old].map(|of| follow(of, &steps).as_object().cloned().unwrap_or_default());
            let free = sent.iter().filter(|(key, _)| !operator.passes_on(key));
            let kept: Map<_, _> = (stored.iter().filter(|(key, _)| operator.passes_on(key)).chain(free))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            if kept == sent || !follow(object, &steps[..steps.len() - 1]).is_object() {
                continue;
            }
            // A deploy tool sends its volatile labels every time, so only other changes are worth a word.
            let is_meant = |(key, value): &(&String, &Value)| {
                kept.get(*key) != sent.get(*key) && self.volatility(key, value).is_none()
            };
            let undone: BTreeSet<_> = sent.iter().chain(&stored).filter(is_meant).map(|(key, _)| key).collect();
            warnings.extend(undone.into_iter().take(20).map(|key| {
                format!(
                    "the change to the label {} is not applied, because it would move a selector [volatile-label]",
                    key.escape_default()
                )
            }));
            patch.push(json!({"op": "add", "path": pointer(&steps), "value": kept}));
        }
        (patch, warnings)
    }
}
