use serde_json::{Value, json};

use crate::{assert_only, judge, mutate};

const GOOD: &str = "receivers: {otlp: }
processors: {batch: }
exporters: {debug: }
connectors: {forward: }
extensions: {health_check: }
service:
  extensions: [health_check]
  pipelines:
    logs/in: {receivers: [otlp], processors: [batch], exporters: [forward]}
    logs/out: {receivers: [forward], exporters: [debug]}
";

fn findings(contents: &str) -> Vec<String> {
    judge(json!({"contents": contents, "configType": "OpenTelemetryCollector"}), Value::Null)
}

#[test]
fn a_whole_graph_passes_and_variables_stay_opaque() {
    assert_eq!(findings(GOOD), [""; 0]);
    assert_eq!(findings(&GOOD.replace("[debug]", "['${env:EXPORTER}']")), [""; 0]);
    assert_eq!(findings(&GOOD.replace("{debug: }", "${file:exporters.yaml}")), [""; 0]);
    assert_eq!(findings(&GOOD.replace("{otlp: }", "{otlp: {1: .inf, on: 0755, no: ~}}")), [""; 0]);
}

#[test]
fn what_another_pipeline_might_supply_is_a_warning() {
    assert_only(
        &findings(&GOOD.replace("[debug]", "[debgu]")),
        &["Warning", ":10:50:", "did you mean debug?", "[otel-graph]"],
    );
    assert_only(
        &findings(&GOOD.replace("[health_check]", "[pprof]")),
        &["Warning", "pprof is not defined under extensions"],
    );
    assert_only(
        &findings(&GOOD.replace("receivers: [forward]", "receivers: [otlp]")),
        &["Warning", "connector forward"],
    );
}

#[test]
fn what_no_merge_can_mend_is_an_error() {
    for (from, to, reason) in [
        ("[batch]", "[batch, batch]", "listed twice"),
        ("[debug]", "[debug, forward]", "form a loop"),
        ("logs/in", "log/in", "must be named traces"),
        ("[otlp]", "{otlp: }", "must be a list"),
        ("{debug: }", "{debug: , forward: }", "both a connector"),
        ("service:", "---\nservice:", "second YAML document"),
    ] {
        assert_only(&findings(&GOOD.replace(from, to)), &["Error", reason]);
    }
    assert_only(&findings("receivers: {}"), &["Error", "no service key"]);
    assert_only(&findings("loki.write \"a\" { }"), &["Error", "set configType: Alloy"]);
}

#[test]
fn bombs_and_depth_are_refused() {
    let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    assert_only(&findings(&format!("a0: &a0 x\n{bomb}")), &["aliases expand past the limit", "[otel-syntax]"]);
    assert_only(&findings(&"- ".repeat(100_000)), &["Error", "[otel-syntax]"]);
}

#[test]
fn damaged_contents_never_panic_or_show_a_secret() {
    let pieces =
        ["", ": ", "- ", "[", "{", "}", "&a ", "*a", "<<: ", "\n", "\t", "'", "\"", "|", "é", "!x ", "---\n", "${"];
    let (text, mut random) =
        (GOOD.replace("{debug: }", "\n  debug:\n    password: hunter2"), fastrand::Rng::with_seed(5));
    assert_only(&findings(&text), &["[literal-secret]"]);
    for _ in 0..1500 {
        let damaged = mutate(&text, &pieces, &mut random);
        let found = findings(&damaged);
        assert!(
            !damaged.contains("password: hunter2\n") || found.iter().all(|finding| !finding.contains("hunter2")),
            "{found:?}"
        );
    }
}
