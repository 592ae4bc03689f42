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

#[test]
fn a_variable_that_the_collector_cannot_fill_in_is_refused() {
    let with = |value: &str| findings(&GOOD.replace("{otlp: }", &format!("{{otlp: {{list: ['{value}']}}}}")));
    for (value, reason) in [
        ("${1}_${2}", "write $${1}"),
        ("a $$${1}", "write $${1}"),
        ("${env:1}", "environment variable"),
        ("${}", "no name of one"),
        ("${HOST}:${a.b}", "no name of one"),
        ("${HOST:-x}", "${env:NAME:-default}"),
        ("${x:y}", "no scheme"),
        ("${a$b}", "no $ inside"),
    ] {
        assert_only(&with(value), &["Error", ":1:27:", reason, "[otel-variable]"]);
    }
    for value in ["$${1}", "$1", "${HOST}", "${env:HOST:-a:b}", "${env:${NAME}}", "${file:/a}", "${1", "{1}"] {
        assert_eq!(with(value), [""; 0], "{value}");
    }
}

#[test]
fn an_extension_that_a_running_component_would_not_find_is_reported() {
    let exporting = |settings: &str| GOOD.replace("{debug: }", &format!("{{debug: {settings}}}"));
    let with_login = |text: String| text.replace("{health_check: }", "{health_check: , basicauth/a: }");
    let login = exporting("{auth: {authenticator: basicauth/a}}");

    assert_only(&findings(&login), &["Warning", "authenticator basicauth/a is not defined", "[otel-extension]"]);
    assert_only(&findings(&with_login(login.clone())), &["Warning", "is not in service.extensions"]);
    assert_only(
        &findings(&exporting("{sending_queue: {storage: file_storage}}")),
        &["storage file_storage is not defined"],
    );
    assert_only(&findings(&GOOD.replace("{otlp: }", "{otlp: {storage: disk}}")), &["storage disk is not defined"]);
    for fine in [
        with_login(login).replace("[health_check]", "[basicauth/a]"),
        exporting("{sending_queue: {enabled: false, storage: file_storage}}"),
        exporting(", debug/unused: {auth: {authenticator: nobody}}"),
    ] {
        assert_eq!(findings(&fine), [""; 0], "{fine}");
    }
}

#[test]
fn removed_and_misspelt_component_types_are_reported_and_unknown_ones_are_not() {
    assert_only(
        &findings(&GOOD.replace("debug", "logging")),
        &["Warning", "was removed", "use debug", "[otel-component]"],
    );
    assert_only(&findings(&GOOD.replace("batch", "bacth/2")), &["Warning", ":2:14:", "did you mean batch?"]);
    assert_eq!(findings(&GOOD.replace("batch", "our_own")), [""; 0]);
}

#[test]
fn what_the_collectors_own_yaml_library_reads_is_admitted() {
    let flat = "receivers::otlp:\nexporters: {debug: }\nservice::pipelines::logs: {receivers: [otlp]}\nservice::pipelines::logs::exporters: [debug]";
    assert_eq!(findings(flat), [""; 0]);
    assert_only(&findings(&flat.replace("[debug]", "[debgu]")), &[":4:39:", "did you mean debug?"]);
    assert_eq!(findings(&GOOD.replace("[health_check]", "[health_check]#, pprof]")), [""; 0]);
    assert_eq!(findings(&GOOD.replace("{otlp: }", r#"{otlp: {a: "\\/"}}"#)), [""; 0]);
    assert_only(&findings(&GOOD.replace("{otlp: }", r#"{otlp: {a: "\/"}}"#)), &["Error", "does not know the escape"]);
}
