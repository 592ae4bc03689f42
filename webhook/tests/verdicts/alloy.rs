use std::path::Path;

use fleet_shared::yaml::Position;
use fleet_webhook::contents::alloy::{self, blocks};
use serde_json::{Value, json};

use crate::{assert_only, judge, mutate};

fn findings(contents: &str) -> Vec<String> {
    judge(json!({"contents": contents}), Value::Null)
}

fn cases(lines: &str) -> impl Iterator<Item = (String, Value)> {
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).expect("a case is JSON"))
        .map(|case| (case["contents"].as_str().expect("a case has contents").into(), case))
}

fn error_line(contents: &str) -> Option<usize> {
    alloy::parse(contents).err().map(|error| Position::of_offset(contents, error.offset).line)
}

#[test]
fn every_verdict_of_alloys_own_parser_agrees() {
    for (contents, case) in cases(include_str!("alloy-syntax.jsonl")) {
        assert_eq!(json!(error_line(&contents)), case["line"], "{}", case["name"]);
    }
}

/// The samples always run. `ALLOY_CORPUS` adds a file of public configurations, which are not ours to ship.
#[test]
fn working_configurations_raise_no_false_alarm() {
    let sample = std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/samples/valid/alloy-pipeline.yaml"),
    )
    .unwrap();
    let sample: Value = serde_saphyr::from_str(&sample).unwrap();
    assert_eq!(findings(sample["spec"]["contents"].as_str().unwrap()), [""; 0]);

    let corpus =
        std::env::var_os("ALLOY_CORPUS").map(|path| std::fs::read_to_string(path).unwrap()).unwrap_or_default();
    for (contents, case) in cases(&corpus) {
        assert_eq!(json!(error_line(&contents)), case["line"], "{}", case["name"]);
        let Ok(body) = alloy::parse(&contents) else { continue };
        let listed: Vec<_> =
            blocks(&body).map(|block| format!("{} {}", block.name, block.label).trim().to_owned()).collect();
        assert_eq!(json!(listed), case["blocks"], "{}", case["name"]);
        let alarms: Vec<_> = findings(&contents)
            .into_iter()
            .filter(|found| found.contains("[alloy-reference]") || found.contains("[alloy-duplicate]"))
            .collect();
        assert_eq!(alarms, [""; 0], "{}", case["name"]);
    }
}

#[test]
fn a_misspelt_reference_gets_its_place_and_a_suggestion() {
    let contents = "loki.write \"cloud\" { }\nloki.process \"p\" {\n  forward_to = [loki.write.clod.receiver]\n}\n";

    let expected = "Error spec.contents:3:17: loki.write.clod is not defined in this pipeline; did you mean loki.write.cloud? [alloy-reference]";
    assert_eq!(findings(contents), [expected]);
    assert_eq!(findings(&format!("\u{feff}{}", contents.replace('\n', "\r\n"))), [expected]);
}

#[test]
fn references_follow_alloys_scopes() {
    let writer = "loki.write \"w\" { }\n";
    let user = "loki.process \"p\" { forward_to = [loki.write.w.receiver, local.port, argument.x.value] }";

    assert_eq!(findings(&format!("{writer}foreach \"f\" {{\nvar = \"local\"\ntemplate {{ {user} }}\n}}")), [""; 0]);
    let user = user.replace("local.port, ", "");
    assert_only(&findings(&format!("{writer}declare \"d\" {{ {user} }}")), &["Warning", "outside this declare"]);
    assert_only(&findings(&format!("declare \"d\" {{ {writer} }}\n{user}")), &["Error", "loki.write.w is not defined"]);
}

#[test]
fn what_a_module_may_not_hold_is_refused() {
    assert_only(&findings("declare \"d\" { tracing { } }"), &["1:15", "tracing is not allowed", "[alloy-module]"]);
    assert_only(&findings("a \"b\" { }\nlevel = 1"), &["2:1", "outside any block", "[alloy-module]"]);
    assert_only(&findings("a \"b\" {\nc = 1\nc = 2\n}"), &["3:1", "c is set twice"]);
    assert_eq!(findings("declare \"http\" { }\nhttp \"mine\" { }"), [""; 0]);
}

#[test]
fn doubtful_contents_get_warnings_that_show_no_secret() {
    let found = findings("a \"b\" {\n  password = \"hunter2\"\n}");
    assert_only(&found, &["Warning", "2:3", "[literal-secret]"]);
    assert!(!found[0].contains("hunter2") && !findings("a \"b\" { password = my hunter2 }")[0].contains("hunter2"));
    assert_only(&findings("// nothing yet"), &["Warning", "[alloy-empty]"]);
    assert_only(&findings("receivers:\n  otlp:\n"), &["[alloy-syntax]", "set configType: OpenTelemetryCollector"]);
}

#[test]
fn input_past_the_limits_is_refused_and_floods_are_bounded() {
    for opener in ["[", "(", "{a=", "f(", "a["] {
        assert_only(&findings(&format!("a {{ b = {}", opener.repeat(100_000))), &["deeper than the limit of 128"]);
    }
    assert_only(&findings(&"a {".repeat(100_000)), &["deeper than the limit of 128"]);
    assert_eq!(findings(&format!("a {{ b = {}1{} }}", "-".repeat(100_000), " + f().x".repeat(100_000))), [""; 0]);
    assert_only(&findings(&"a".repeat(4 << 20)), &["[contents-size]"]);
    assert_eq!(findings(&format!("a {{ b = [{}] }}", "loki.x.y.z,".repeat(50_000))).len(), 20);
}

#[test]
fn damaged_contents_never_panic_and_line_endings_never_matter() {
    let pieces = [
        "", "\"", "\\", "`", "{", "}", "[", "(", "/*", "*/", "//", "\n", ",", ".", "=", "é", "1e", "\\u12", "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for (contents, _) in cases(include_str!("alloy-syntax.jsonl")).filter(|(contents, _)| !contents.contains('\r')) {
        for _ in 0..20 {
            let damaged = mutate(&contents, &pieces, &mut random);
            let line = |text: &str| alloy::parse(text).err().map(|error| Position::of_offset(text, error.offset).line);
            assert_eq!(line(&damaged), line(&damaged.replace('\n', "\r\n")), "{damaged:?}");
            assert!(findings(&damaged).iter().all(|finding| finding.len() < 1000));
        }
    }
}
