//! What a rollout writes to Fleet passes our own checks, for every case that Alloy loads.

use std::collections::BTreeMap;

use fleet_shared::alloy::{self, rewrite};
use serde_json::{Value, json};

use crate::{judge, mutate, public_cases};

const MARK: &str = "fleet_rollout_0123456789ab";

/// Each case that loads, beside the case that it is a change of, or beside itself.
fn edits() -> Vec<(String, String)> {
    let text = include_str!("alloy-loads.jsonl").to_owned() + &public_cases("alloy-public-loads.jsonl");
    let cases = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).expect("a line of JSON"))
        .filter(|case| case["loads"] == true);
    let field = |case: &Value, name: &str| case[name].as_str().expect("a text field").to_owned();
    let cases: BTreeMap<String, String> = cases.map(|case| (field(&case, "name"), field(&case, "contents"))).collect();
    let original = |name: &str| cases.get(name.split('/').next().unwrap_or(name));
    cases.iter().map(|(name, contents)| (original(name).unwrap_or(contents).clone(), contents.clone())).collect()
}

#[track_caller]
fn assert_admitted(contents: &str) {
    let mut findings = judge(json!({"contents": contents}), Value::Null);
    findings.retain(|finding| finding.starts_with("Error"));
    assert_eq!(findings, [""; 0], "{contents}");
}

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn every_trial_and_every_switch_is_admitted_and_a_switch_gives_its_stable_version_back() {
    let mut switches = 0;
    for (original, changed) in edits() {
        assert_admitted(&rewrite::trial(None, &changed, Some(MARK)).unwrap());
        for (stable, new) in [(&original, &changed), (&changed, &original)] {
            let Some(both) = rewrite::switch(stable, new, MARK).contents else { continue };

            assert_admitted(&both);
            assert_admitted(&(new.clone() + &rewrite::copies(&both)));
            assert_eq!(words(&rewrite::stable_version(&both).unwrap()), words(stable));
            switches += 1;
        }
    }
    assert!(switches >= 50, "only {switches} edits were switched");
}

#[test]
fn the_rewriting_of_any_text_that_parses_parses_too() {
    let pieces = ["\"", "{", "}", "\n", ",", " ", "é", "// a\n", "/* b */", ".", "(", ")", "[0]", "a { }\n", "_"];
    let random = &mut fastrand::Rng::with_seed(7);
    let mut parsed = 0;
    for (stable, _) in edits().iter().cycle().take(3000) {
        let new = mutate(stable, &pieces, random);
        let Ok(trial) = rewrite::trial(Some(stable), &new, Some(MARK)) else { continue };
        parsed += 1;

        assert!(alloy::parse(&trial).is_ok(), "{new}\n---\n{trial}");
        if let Some(both) = rewrite::switch(&new, stable, MARK).contents {
            assert_eq!(words(&rewrite::stable_version(&both).unwrap()), words(&new));
        }
    }
    assert!(parsed > 100, "only {parsed} parsed");
}
