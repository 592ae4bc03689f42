use std::path::Path;

use fleet_shared::yaml::Position;
use fleet_webhook::contents::alloy::{self, blocks};
use serde_json::{Value, json};

use crate::{assert_only, judge, mutate, public_cases};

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

/// The samples always run. Public configurations may join them.
#[test]
fn working_configurations_raise_no_false_alarm() {
    let sample = std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/samples/valid/alloy-pipeline.yaml"),
    )
    .unwrap();
    let sample: Value = serde_saphyr::from_str(&sample).unwrap();
    assert_eq!(findings(sample["spec"]["contents"].as_str().unwrap()), [""; 0]);

    for (contents, case) in cases(&public_cases("alloy-public.jsonl")) {
        assert_eq!(json!(error_line(&contents)), case["line"], "{}", case["name"]);
        let Ok(body) = alloy::parse(&contents) else { continue };
        let listed: Vec<_> =
            blocks(&body).map(|block| format!("{} {}", block.name, block.label).trim().to_owned()).collect();
        assert_eq!(json!(listed), case["blocks"], "{}", case["name"]);
        let alarms: Vec<_> = findings(&contents)
            .into_iter()
            .filter(|found| found.starts_with("Error") && !found.contains("[alloy-module]"))
            // One public file scrapes every 5 s with the default timeout of 10 s, which Alloy does refuse.
            .filter(|found| case["name"] != "log-to-metrics_config.alloy" || !found.contains("above scrape_interval"))
            .collect();
        assert_eq!(alarms, [""; 0], "{}", case["name"]);
    }
}

#[test]
fn a_misspelt_reference_gets_its_place_and_a_suggestion() {
    let contents = "loki.echo \"cloud\" { }\nloki.process \"p\" {\n  forward_to = [loki.echo.clod.receiver]\n}\n";

    let expected = "Error spec.contents:3:17: loki.echo.clod is not defined in this pipeline; did you mean loki.echo.cloud? [alloy-reference]";
    assert_eq!(findings(contents), [expected]);
    assert_eq!(findings(&format!("\u{feff}{}", contents.replace('\n', "\r\n"))), [expected]);
}

#[test]
fn references_follow_alloys_scopes() {
    let writer = "loki.echo \"w\" { }\n";
    let user = |more: &str| format!("loki.process \"p\" {{ forward_to = [loki.echo.w.receiver, {more}] }}");
    let template = user("local.port, argument.attributes.value[\"x\"], module_path");
    let looped = format!("{writer}foreach \"f\" {{\ncollection = []\nvar = \"local\"\ntemplate {{ {template} }}\n}}");
    assert_only(&findings(&looped), &["Warning", "foreach is experimental"]);

    let (user, unused) = (user(""), format!("{writer}declare \"d\" {{ {} }}", user("")));
    assert_only(&findings(&unused), &["Warning", "outside this declare", "[alloy-reference]"]);
    assert_only(
        &findings(&format!("{unused}\nd \"x\" {{ }}")),
        &["Error", "outside this declare", "[alloy-identifier]"],
    );
    assert_only(&findings(&format!("declare \"d\" {{ {writer} }}\n{user}")), &["Error", "loki.echo.w is not defined"]);
}

#[test]
fn what_a_module_may_not_hold_is_refused() {
    assert_only(&findings("declare \"d\" { tracing { } }"), &["1:15", "tracing is not allowed", "[alloy-module]"]);
    assert_only(&findings("loki.echo \"b\" { }\nlevel = 1"), &["2:1", "outside any block", "[alloy-module]"]);
    assert_only(&findings("export \"b\" {\nvalue = 1\nvalue = 2\n}"), &["3:1", "value is set twice"]);
    assert_only(&findings("loki.echo \"b\" { }\nloki.echo \"b\" { }"), &["2:1", "already defined on line 1"]);
    assert_eq!(findings("declare \"http\" { }\nhttp \"mine\" { }"), [""; 0]);
}

#[test]
fn doubtful_contents_get_warnings_that_show_no_secret() {
    let login = |password: &str| findings(&format!("discovery.consul \"b\" {{\n  password = {password}\n}}"));
    assert_only(&login("\"hunter2\""), &["Warning", "2:3", "[literal-secret]"]);
    assert_only(&login("hunter2"), &["Error", "2:14", "text needs quotes"]);
    for password in ["\"hunter2\"", "hunter2", "my hunter2", "[\"hunter2\"]"] {
        assert!(!login(password).concat().contains("hunter2"), "{password}");
    }
    assert_only(&findings("// nothing yet"), &["Warning", "[alloy-empty]"]);
    assert_only(&findings("receivers:\n  otlp:\n"), &["[alloy-syntax]", "set configType: OpenTelemetryCollector"]);
}

#[test]
fn input_past_the_limits_is_refused_and_floods_are_bounded() {
    let exporting = |value: &str| findings(&format!("export \"a\" {{ value = {value} }}"));
    for opener in ["[", "(", "{a=", "f(", "a["] {
        assert_only(&exporting(&opener.repeat(100_000)), &["deeper than the limit of 128"]);
    }
    assert_only(&findings(&"a {".repeat(100_000)), &["deeper than the limit of 128"]);
    assert_eq!(exporting(&format!("{}1{}", "-".repeat(20_000), " + coalesce().x".repeat(20_000))), [""; 0]);
    assert_only(&findings(&"a".repeat(4 << 20)), &["[contents-size]"]);
    assert_eq!(exporting(&format!("[{}]", "loki.x.y.z,".repeat(50_000))).len(), 20);
}

#[test]
fn damaged_contents_never_panic_and_line_endings_never_matter() {
    let pieces = [
        "", "\"", "\\", "`", "{", "}", "[", "(", "/*", "*/", "//", "\n", ",", ".", "=", "é", "1e", "\\u12", "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let samples = cases(include_str!("alloy-syntax.jsonl")).chain(cases(include_str!("alloy-loads.jsonl")).step_by(6));
    for (contents, _) in samples.filter(|(contents, _)| !contents.contains('\r')) {
        for _ in 0..20 {
            let damaged = mutate(&contents, &pieces, &mut random);
            let line = |text: &str| alloy::parse(text).err().map(|error| Position::of_offset(text, error.offset).line);
            assert_eq!(line(&damaged), line(&damaged.replace('\n', "\r\n")), "{damaged:?}");
            assert!(findings(&damaged).iter().all(|finding| finding.len() < 1000));
        }
    }
}
