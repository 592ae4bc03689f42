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

        assert_eq!(
            json!([found[0]["rule"], found[0]["line"], found[0]["column"]]),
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
    assert_eq!(findings(&format!("{HEAD}  contents: a {{ }}\n  enable: true\n  source:\n")), expected);
}

#[test]
fn one_unreadable_file_does_not_hide_the_rest() {
    let bad = format!("kind: ConfigMap\n---\n{HEAD}  contents: a {{\n");
    let files: [(&str, &[u8]); 4] =
        [("a.yaml", b"\xc3\x28"), ("b.yaml", b"a: [\n"), ("c.yml", bad.as_bytes()), ("notes.txt", b"[")];

    let (code, out, errors) = lint(&files, ". missing.yaml");

    assert_eq!(code, 2);
    assert!(errors.contains("cannot read ./a.yaml") && errors.contains("cannot read missing.yaml"), "{errors}");
    assert!(
        out.contains("error[manifest]")
            && out.contains("error[alloy-syntax]")
            && out.ends_with("1 object: 2 errors, 0 warnings\n"),
        "{out}"
    );
}

#[test]
fn rule_flags_change_the_exit_code() {
    let text = format!("{HEAD}  contents: a {{ token = \"hunter2\" }}\n");
    let run = |arguments| lint(&[("a.yaml", text.as_bytes())], arguments);

    assert_eq!((run(".").0, run("--rule literal-secret=deny .").0), (0, 1));
    assert!(run(".").1.contains("a.yaml:6:17") && !run(".").1.contains("hunter2"), "{}", run(".").1);
    assert_eq!(run("--rule literal-secret=off .").1, "1 object: 0 errors, 0 warnings\n");
    assert!(matches!(run("--rule secret=off ."), (2, _, errors) if errors.contains("there is no rule secret")));
}

#[test]
fn admission_rules_among_the_inputs_apply_and_sarif_names_them() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/samples");
    let text = format!("{HEAD}  contents: local.file \"f\" {{ scrape_interval = \"1s\" }}\n");

    let (code, out, _) =
        lint(&[("a b.yaml", text.as_bytes())], &format!("--format sarif . {0}/rules {0}/valid", samples.display()));

    let results = serde_json::from_str::<Value>(&out).unwrap()["runs"][0]["results"].take();
    let seen: Vec<_> = results.as_array().unwrap().iter().map(|result| [&result["ruleId"], &result["level"]]).collect();
    assert_eq!((code, json!(seen)), (1, json!([["no-host-files", "error"], ["scrape-interval", "warning"]])));
    assert_eq!(results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "a%20b.yaml");
}
