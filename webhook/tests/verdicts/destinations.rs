//! Pipelines that share a destination, and the sample rule on where telemetry may go.

use fleet_shared::alloy::Signal;
use serde_json::{Value, json};

use crate::{assert_only, judge, lint::run};

const SINK: &str = "loki.echo \"all\" { }\nexport \"logs\" { value = loki.echo.all.receiver }\n";

fn pipeline(name: &str, matchers: &[&str], contents: &str) -> Value {
    let spec = json!({"matchers": matchers, "contents": contents});
    json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": "Pipeline", "metadata": {"name": name}, "spec": spec})
}

fn reading(component: &str, exporter: &str, export: &str) -> String {
    format!(
        "{component} \"a\" {{\n  forward_to = [argument.pipeline_exports.value[\"{exporter}\"][\"{export}\"]]\n}}\n"
    )
}

/// The findings of `lint` on a reader, beside an exporter with these matchers.
fn findings(of_exporter: &[&str], of_reader: &[&str], reader: &str) -> Vec<String> {
    let text = format!("{}\n{}", pipeline("reader", of_reader, reader), pipeline("sink", of_exporter, SINK));
    let (_, out, _) = run(&[("a.json", text.as_bytes())], "lint --format json a.json");
    let found = serde_json::from_str::<Value>(&out).expect("lint prints JSON")["findings"].take();
    let line =
        |found: &Value| ["severity", "rule", "message"].map(|field| found[field].as_str().expect("a string")).join(" ");
    found.as_array().expect("a list").iter().map(line).collect()
}

#[test]
fn lint_holds_a_reader_against_its_exporter() {
    let good = reading("loki.process", "sink", "logs");
    let same = |reader: &str| findings(&["env=prod"], &["env=prod"], reader);

    assert_eq!(same(&good), [""; 0]);
    assert_only(&same(&reading("loki.process", "sink", "log")), &["error export-missing", "did you mean logs?"]);
    assert_only(&same(&reading("prometheus.relabel", "sink", "logs")), &["error export-signal", "takes Loki logs"]);
    assert_only(&same(&reading("loki.process", "snk", "logs")), &["warning exporter-absent", "did you mean sink?"]);
    assert_only(&findings(&["env=prod"], &["env=dev"], &good), &["error exporter-reach", "because of env=\"prod\""]);
    assert_only(&findings(&["env=prod"], &["team=a"], &good), &["warning exporter-reach", "add that matcher"]);
    for wider in ["env=~\"prod|dev\"", "env!=test", "collector.os=~\".+\"", "team=~\".+\""] {
        assert_eq!(findings(&[wider], &["env=prod", "team=~\"a|b\""], &good), [""; 0], "{wider}");
    }
}

#[test]
fn alloy_files_are_readers_and_exporters_by_their_names() {
    let reader = reading("loki.process", "log_sink", "log");

    let (code, out, _) = run(&[("a.alloy", reader.as_bytes()), ("log-sink.alloy", SINK.as_bytes())], "lint .");

    assert!(code == 1 && out.contains("error[export-missing]") && out.contains("a.alloy:2:17"), "{out}");
}

#[test]
fn admission_does_not_refuse_a_reader_whose_exporter_is_yet_to_come() {
    assert_eq!(judge(json!({"contents": reading("loki.process", "sink", "logs")}), Value::Null), [""; 0]);
}

/// Each argument or export below a body that takes receivers, by its path.
fn receivers(table: &Value, body: &Value, prefix: &str, found: &mut Vec<(String, Signal)>) {
    let members = body.as_str().and_then(|body| table["bodies"][body].as_object());
    for (name, history) in members.into_iter().flatten() {
        for member in history.as_array().expect("a list") {
            let signal = match member["type"].as_str().and_then(|name| name.split("capsule:").nth(1)) {
                Some(name) if name.starts_with("storage.Appendable") => Some(Signal::Prometheus),
                Some(name) if name.starts_with("loki.LogsReceiver") => Some(Signal::Loki),
                Some(name) if name.starts_with("pyroscope.Appendable") => Some(Signal::Pyroscope),
                Some(name) if name.starts_with("otelcol.Consumer") => Some(Signal::OpenTelemetry),
                _ => None,
            };
            found.extend(signal.map(|signal| (format!("{prefix}{name}"), signal)));
            if prefix.is_empty() {
                receivers(table, &member["block"], &format!("{name}."), found);
            }
        }
    }
}

#[test]
fn the_signals_that_names_give_are_those_of_the_table() {
    let table: Value = include_str!("../../src/contents/alloy/table/components.json").parse().unwrap();
    let mut checked = 0;
    for (component, history) in table["components"].as_object().unwrap() {
        for release in history.as_array().unwrap() {
            let sides = [("arguments", Signal::sent_by as fn(&str, &str) -> _), ("exports", Signal::received_by)];
            for (side, by_name) in sides {
                let mut found = Vec::new();
                receivers(&table, &release[side], "", &mut found);
                for (path, signal) in found {
                    let named = by_name(component, &path);
                    assert!(named.is_none_or(|named| named == signal), "{component} {path}: {named:?}");
                    checked += usize::from(named.is_some());
                }
            }
        }
    }
    assert!(checked > 200, "only {checked} receivers have a signal");
}

#[test]
fn the_sample_rule_holds_for_every_kind_of_exporter() {
    let rule = include_bytes!("../../../deploy/samples/rules/approved-destinations.yaml");
    let is_refused = |language: &str, contents: &str| {
        let mut object = pipeline("a", &["env=prod"], contents);
        object["spec"]["configType"] = language.into();
        let (_, out, _) = run(&[("rule.yaml", rule), ("a.json", object.to_string().as_bytes())], "lint .");
        assert!(!out.contains("could not be evaluated") && !out.contains("-syntax]"), "{contents}\n{out}");
        out.contains("error[approved-destinations]")
    };
    let otel = |exporter: &str| format!("exporters:\n  {exporter}\nservice: {{}}");

    for (language, template) in [
        ("Alloy", "loki.write \"a\" {\nendpoint { url = \"https://HOST/push\" }\n}".to_owned()),
        ("Alloy", "pyroscope.write \"a\" {\nendpoint { url = \"https://HOST\" }\n}".into()),
        ("Alloy", "otelcol.exporter.otlp \"a\" {\nclient { endpoint = \"HOST:4317\" }\n}".into()),
        ("Alloy", "otelcol.exporter.otlphttp \"a\" {\nlogs_endpoint = \"https://HOST/\"\nclient { endpoint = \"https://a.example.com\" }\n}".into()),
        ("OpenTelemetryCollector", otel("otlp/a: {endpoint: 'HOST:4317'}")),
        ("OpenTelemetryCollector", otel("otlphttp: {endpoint: 'https://a.example.com', traces_endpoint: 'https://HOST'}")),
        ("OpenTelemetryCollector", "exporters::otlp::endpoint: HOST:4317\nservice: {}".into()),
    ] {
        assert!(!is_refused(language, &template.replace("HOST", "otlp.example.com")), "{template}");
        for host in ["evil.test", "a.example.com.evil.test", "a.example.com:1@evil.test"] {
            assert!(is_refused(language, &template.replace("HOST", host)), "{template} with {host}");
        }
    }
    for (language, contents) in [
        ("Alloy", "otelcol.exporter.otlp \"a\" {\nclient { endpoint = sys.env(\"X\") }\n}".to_owned()),
        (
            "Alloy",
            "loki.write \"a\" {\nendpoint {\nurl = \"https://a.example.com\"\nproxy_from_environment = true\n}\n}"
                .into(),
        ),
        ("Alloy", "otelcol.exporter.kafka \"a\" { }".into()),
        ("Alloy", "import.http \"a\" { url = \"https://a.example.com\" }".into()),
        ("OpenTelemetryCollector", otel("otlp: {endpoint: '${env:X}'}")),
        ("OpenTelemetryCollector", otel("kafka: {}")),
    ] {
        assert!(is_refused(language, &contents), "{contents}");
    }
}
