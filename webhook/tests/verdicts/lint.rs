use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

const HEAD: &str = "apiVersion: fleetmanagement.grafana.com/v1alpha1\nkind: Pipeline\nmetadata: {name: example}\nspec:\n  matchers: [env=prod]\n";

fn lint(files: &[(&str, &[u8])], arguments: &str) -> (i32, String, String) {
    run(files, &format!("lint {arguments}"))
}

/// Runs a command in a folder of these files, and gives the exit code and both outputs.
pub(crate) fn run(files: &[(&str, &[u8])], arguments: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().expect("a folder");
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).expect("a file"));
    let ran = Command::new(env!("CARGO_BIN_EXE_fleet-webhook"))
        .current_dir(&folder)
        .args(arguments.split(' '))
        .output()
        .expect("it runs");
    (
        ran.status.code().unwrap_or(-1),
        String::from_utf8_lossy(&ran.stdout).into(),
        String::from_utf8_lossy(&ran.stderr).into(),
    )
}

fn findings(text: &str) -> Value {
    serde_json::from_str::<Value>(&lint(&[("a.yaml", text.as_bytes())], "--format json a.yaml").1).expect("JSON")["findings"].take()
}

#[test]
fn a_position_points_into_the_file_in_every_style_of_scalar() {
    let json = json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": "Pipeline", "metadata": {"name": "example"},
        "spec": {"matchers": ["a=b"], "contents": "a \"é\" {\n\tb = loki.gone.x.y\n}"}});
    for text in [
        format!("{HEAD}  contents: | # note\n\n    a \"é\" {{\n      b = loki.gone.x.y\n    }}\n"),
        format!("\u{feff}# note\n---\n{HEAD}  contents: |-\n    a \"é\" {{\n      b = loki.gone.x.y\n    }}\n")
            .replace('\n', "\r\n"),
        format!("{HEAD}  contents: >\n    a \"é\"\n    {{ b = loki.gone.x.y }}\n"),
        format!("{HEAD}  contents: 'a {{ b = [\"''\", loki.gone.x.y] }}'\n"),
        format!("{HEAD}  contents: \"a \\\"\\u00e9\\\" {{\\n  b = \\\n    loki.gone.x.y\\n}}\"\n"),
        format!("{HEAD}  contents: a {{ b = loki.gone.x.y }}\n"),
        format!("{HEAD}  contents: &shared |2\n    a {{ b = loki.gone.x.y }}\n"),
        json!({"apiVersion": "v1", "kind": "List", "items": [json]}).to_string(),
    ] {
        let (line, source) = text.lines().enumerate().find(|(_, line)| line.contains("loki.gone")).unwrap();
        let column = source[..source.find("loki.gone").unwrap()].chars().count() + 1;

        let found = findings(&text);

        let found = found.as_array().unwrap().last().unwrap();
        assert_eq!(
            json!([found["rule"], found["line"], found["column"]]),
            json!(["alloy-reference", line + 1, column]),
            "{text}"
        );
    }
}

#[test]
fn the_json_has_the_documented_fields() {
    let expected = json!([{
        "file": "a.yaml", "line": 7, "column": 3, "kind": "Pipeline", "namespace": "", "name": "example",
        "field": "spec.enable", "rule": "schema", "severity": "error", "message": "unknown field; did you mean enabled?",
    }]);
    assert_eq!(findings(&format!("{HEAD}  contents: loki.echo \"a\" {{ }}\n  enable: true\n  source:\n")), expected);
}

#[test]
fn one_unreadable_file_does_not_hide_the_rest() {
    let bad = format!("apiVersion: v1\nkind: ConfigMap\n---\n{HEAD}  contents: a {{\n");
    let files: [(&str, &[u8]); 4] =
        [("values.yaml", b"a: b"), ("b.yaml", b"a: [\n"), ("c.yml", bad.as_bytes()), ("notes.txt", b"[")];

    let (code, out, errors) = lint(&files, ". missing.yaml");

    assert_eq!(code, 2);
    assert!(errors.contains("cannot read missing.yaml"), "{errors}");
    assert!(
        out.contains("error[manifest]")
            && out.contains("error[alloy-syntax]")
            && out.ends_with("1 object: 2 errors, 0 warnings\n"),
        "{out}"
    );
}

#[test]
fn rule_flags_change_the_exit_code() {
    let text = format!("{HEAD}  contents: discovery.consul \"a\" {{ token = \"hunter2\" }}\n");
    let run = |arguments| lint(&[("a.yaml", text.as_bytes())], arguments);

    assert_eq!((run(".").0, run("--rule literal-secret=deny .").0), (0, 1));
    assert!(run(".").1.contains("a.yaml:6:36") && !run(".").1.contains("hunter2"), "{}", run(".").1);
    assert_eq!(run("--rule literal-secret=off .").1, "1 object: 0 errors, 0 warnings\n");
    assert!(matches!(run("--rule secret=off ."), (2, _, errors) if errors.contains("there is no rule secret")));
}

#[test]
fn admission_rules_among_the_inputs_apply_and_sarif_names_them() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/samples");
    let scrape =
        ["prometheus.scrape \"s\" {", "targets = []", "forward_to = []", "scrape_interval = \"10s\" }"].join("\n    ");
    let text = format!("{HEAD}  contents: |\n    local.file \"f\" {{ filename = \"/f\" }}\n    {scrape}\n");

    let (code, out, _) =
        lint(&[("a b.yaml", text.as_bytes())], &format!("--format sarif . {0}/rules {0}/valid", samples.display()));

    let results = serde_json::from_str::<Value>(&out).unwrap()["runs"][0]["results"].take();
    let seen: Vec<_> = results.as_array().unwrap().iter().map(|result| [&result["ruleId"], &result["level"]]).collect();
    assert_eq!((code, json!(seen)), (1, json!([["no-host-files", "error"], ["scrape-interval", "warning"]])));
    assert_eq!(results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "a%20b.yaml");
}

#[test]
fn an_alloy_file_is_judged_as_a_pipeline_with_positions_in_it() {
    let text = "\u{feff}// note\r\nlogging { levl = \"info\" }\r\nloki.echo \"a\" {\r\n\tfoo = bar.baz\r\n}\r\n";
    let places = |arguments: &str| {
        let (code, out, _) = lint(&[("a.alloy", text.as_bytes())], &format!("--format json {arguments}"));
        let found = serde_json::from_str::<Value>(&out).unwrap()["findings"].take();
        let place =
            |found: &Value| format!("{}:{} {}", found["line"], found["column"], found["rule"].as_str().unwrap());
        (code, found.as_array().unwrap().iter().map(place).collect::<Vec<_>>().join(", "))
    };

    assert_eq!(places("."), (1, "2:1 alloy-module, 4:2 alloy-argument, 4:8 alloy-identifier".into()));
    assert_eq!(places("--whole-config a.alloy").1, "2:11 alloy-argument, 4:2 alloy-argument, 4:8 alloy-identifier");
    assert_eq!(places("--whole-config --alloy-version 1.99 a.alloy").0, 0);
    assert_eq!(lint(&[("a.alloy", b"loki.echo \"a\" { }")], "a.alloy").1, "1 object: 0 errors, 0 warnings\n");
    assert!(lint(&[("a.alloy", b"loki.echo {")], "a.alloy").1.contains("error[alloy-syntax]"));
}

#[test]
fn a_file_that_spends_the_budget_before_any_rule_has_been_looked_up_is_refused() {
    let text = format!("loki.echo \"a\" {{ b = {}1 }}", "1+".repeat(1_200_000));

    let (code, out, errors) = lint(&[("a.alloy", text.as_bytes())], "a.alloy");

    assert_eq!((code, errors.as_str()), (1, ""));
    assert!(out.contains("error[review-budget]"), "{out}");
}

#[test]
fn no_name_or_line_of_an_input_commands_a_ci_runner() {
    let head = HEAD.replace("example", "\"a\\n::error::name\"");
    let text = format!("{head}  contents: loki.echo \"a\" {{ }}\n  enable: true\n  enabld: true ##[error]line\n");

    let (_, out, errors) = lint(&[("a\n::error::path.yaml", text.as_bytes())], ". gone\n::error::argument");

    let printed = out + &errors;
    for harmless in [r"a\n::error::name", r"a\n::error::path.yaml:8:3", r"gone\n::error::argument"] {
        assert!(printed.contains(harmless), "{printed}");
    }
    assert!(!printed.contains("##[") && !printed.lines().any(|line| line.trim_start().starts_with("::")), "{printed}");
}

#[test]
fn no_name_makes_a_link_or_a_placeholder_in_sarif() {
    let text = format!("{HEAD}  contents: loki.echo \"a\" {{ }}\n").replace("Pipeline", "'[x](https://a.example){0}'");

    let (_, out, _) = lint(&[("a.yaml", text.as_bytes())], "--format sarif a.yaml");

    let report = serde_json::from_str::<Value>(&out).unwrap();
    let message = report["runs"][0]["results"][0]["message"]["text"].as_str().unwrap();
    assert!(message.contains(r"\[x\](https://a.example){{0}}"), "{message}");
}

#[test]
fn a_newer_table_is_read_from_a_file() {
    let table =
        include_str!("../../src/contents/alloy/table/components.json").replace("\"loki.echo\"", "\"loki.echoo\"");
    let files =
        [("a.alloy", b"loki.echoo \"a\" { }".as_slice()), ("table", table.as_bytes()), ("new", b"{\"format\": 2}")];

    assert_eq!((lint(&files, "a.alloy").0, lint(&files, "--alloy-components table a.alloy").0), (1, 0));
    for (file, reason) in
        [("a.alloy", "no table of Alloy's components"), ("new", "has format 2"), ("gone", "No such file")]
    {
        let (code, _, errors) = lint(&files, &format!("--alloy-components {file} a.alloy"));
        assert!(code == 2 && errors.contains(reason), "{errors}");
    }
}

#[test]
fn two_pipelines_that_want_one_name_get_a_warning() {
    let named = |name: &str, more: &str| {
        format!("{}  contents: loki.echo \"a\" {{ }}\n{more}---\n", HEAD.replace("example", name))
    };

    let found = findings(&[named("a", ""), named("b", "  name: a\n")].concat());

    assert_eq!(
        json!([found[0]["rule"], found[0]["severity"], found[0]["line"]]),
        json!(["duplicate-name", "warning", 14])
    );
    assert!(found[0]["message"].as_str().unwrap().contains("the Pipeline a at a.yaml:1 also wants the name a"));
    assert_eq!(findings(&[named("a", ""), named("a", ""), named("b", "")].concat()), json!([]));
}

#[test]
fn a_repeated_key_in_our_object_is_a_warning_and_a_document_that_kubectl_would_ignore_an_error() {
    let good = format!("{HEAD}  contents: loki.echo \"a\" {{ }}\n");
    let summary = |found: Value| format!("{} {} {}", found[0]["severity"], found[0]["line"], found[0]["message"]);

    assert!(
        summary(findings(&format!("{good}  matchers: [a=b]\n"))).starts_with("\"warning\" 7 \"this key is repeated")
    );
    let old_mac = format!("{good}---\n{good}").replace('\n', "\r");
    assert!(summary(findings(&old_mac)).starts_with("\"error\" 8 \"kubectl would ignore this document"));
}

#[test]
fn each_finding_of_a_list_on_one_line_has_its_own_column() {
    let item = |index| {
        let spec = json!({"matchers": ["a=b"], "contents": "loki.ecoh \"a\" { }"});
        json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": "Pipeline", "metadata": {"name": format!("p{index}")}, "spec": spec})
    };
    let text = json!({"apiVersion": "v1", "kind": "List", "items": (0..2000).map(item).collect::<Value>()}).to_string();

    let found = findings(&text);

    let columns: Vec<_> = found.as_array().unwrap().iter().map(|found| found["column"].clone()).collect();
    assert_eq!(columns, text.match_indices("loki.ecoh").map(|(offset, _)| json!(offset + 1)).collect::<Vec<_>>());
}

#[test]
fn an_exported_folder_is_judged_as_kustomize_renders_it_and_a_placeholder_alone_is_refused() {
    let alloy = format!("{HEAD}  name: a\n  contents: // kustomize puts a.alloy here\n");
    let otel = format!("{HEAD}  configType: OpenTelemetryCollector\n  contents: '# kustomize puts b.otel.yaml here'\n");
    let objects = format!("{alloy}---\n{}", otel.replace("example", "b"));
    let folder = |a: &str, b: &str| {
        let kustomization = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
        let files =
            [("objects.yaml", &*objects), ("kustomization.yaml", kustomization), ("a.alloy", a), ("b.otel.yaml", b)];
        lint(&files.map(|(name, text)| (name, text.as_bytes())), ".")
    };
    let collector = "receivers: {nop: {}}\nexporters: {nop: {}}\nservice: {pipelines: {logs: {receivers: [nop], exporters: [nop]}}}\n";

    let (code, report, _) = folder("loki.echo \"all\" { }\n", collector);
    assert!(code == 0 && !report.contains("warning:"), "{report}");

    let (code, report, _) = folder("loki.ecko \"all\" { }\n", &collector.replace("logs:", "lgos:"));
    assert_eq!((code, report.matches("[alloy-component]").count()), (1, 1), "{report}");
    assert!(report.contains("b.otel.yaml:3:") && report.contains("[otel-graph]"), "{report}");

    let (code, report, _) = lint(&[("objects.yaml", objects.as_bytes())], "objects.yaml");
    assert_eq!((code, report.matches("error[contents-placeholder]").count()), (1, 2), "{report}");
}
