//! Manifests are read as the real kubectl reads them.

use std::fs;

use fleet_harness::{
    process::run,
    tools::{binary, tool},
};
use fleet_shared::manifests;

use crate::prelude::*;

const HEAD: &str = "apiVersion: fleetmanagement.grafana.com/v1alpha1\nkind: Collector\n";

fn named(name: &str) -> String {
    format!("{HEAD}metadata:\n  name: {name}\nspec:\n  id: {name}\n")
}

fn with_attributes(yaml: &str) -> String {
    format!("{}  remoteAttributes: {yaml}", named("a"))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn files() -> Vec<(&'static str, Vec<u8>)> {
    let (a, b) = (named("a"), named("b"));
    let [json_a, json_b] = ["a", "b"].map(|name| format!("{:#}", collector(name)));
    let texts = [
        ("two documents", format!("---\n{a}--- # next\n\n---\n{b}...\n")),
        ("CRLF", format!("{a}---\n{b}").replace('\n', "\r\n")),
        ("CR", a.replace('\n', "\r")),
        ("joined files with byte order marks", format!("\u{feff}# a\n{a}---\n\u{feff}# b\n{b}")),
        ("a stream of JSON", format!("{json_a}{json_b}\n{}", collector("c"))),
        ("JSON and then YAML", format!("{json_a}\n---\n{b}")),
        (
            "JSON with tabs and a surrogate pair",
            json_a.replace("  ", "\t").replace("\"id\": \"a", "\"id\": \"\\ud83d\\ude00"),
        ),
        ("a List", json!({"apiVersion": "v1", "kind": "List", "items": [collector("a"), collector("b")]}).to_string()),
        ("a JSON array", format!("[{json_a}]")),
        ("text after the separator", format!("{a}--- x\n{b}")),
        ("a misspelt group", a.replace("fleetmanagement", "fleetmanagment")),
        ("no apiVersion", a.replace("apiVersion", "# ")),
        ("no kind beside a good one", format!("{a}---\napiVersion: v1\nmetadata: {{name: b}}\n")),
        ("an invalid label", a.replace("metadata:", "metadata:\n  labels: {team: a b}")),
        ("an invalid key", a.replace("metadata:", "metadata:\n  annotations: {a/b/c: d}")),
        ("an empty label", a.replace("metadata:", "metadata:\n  labels: {example.com/team: ''}")),
        ("nothing", String::new()),
        ("only comments", "# a\n---\n".into()),
        ("a repeated key", format!("{a}  id: last\n")),
        (
            "a repeated key in another's object",
            format!("{a}---\napiVersion: v1\nkind: Secret\ntype: a\ntype: b\nmetadata: {{name: s}}\n"),
        ),
        ("a touching comment", with_attributes("{k: 'v'}#, l: w}\n")),
        ("a block without a last line break", with_attributes("\n    k: |\n      v")),
        ("merges", with_attributes("{early: x, <<: [&m {early: e, late: l, k: m}, {k: o, p: q}, *m], late: x}")),
        ("keys that are no strings", with_attributes("{1: a, 0x10: b, yes: c, 1.5: d}")),
        ("a tab for indentation", with_attributes("\n\tk: v")),
        ("an unknown alias", with_attributes("*nothing")),
    ];
    let bytes = [
        ("UTF-16", utf16(&format!("{a}---\n{b}").replace('\n', "\r\n"))),
        ("Latin-1 in a comment", [b"# caf\xe9\n", a.as_bytes()].concat()),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(bytes).collect()
}

/// The names and specs of the Collectors among some objects, without the defaults that the API server adds.
fn collectors(objects: impl Iterator<Item = Value>) -> Vec<Value> {
    let ours = objects.filter(|object| object["kind"] == "Collector");
    ours.map(|found| json!([found["metadata"]["name"], found["spec"]["id"], found["spec"]["remoteAttributes"]]))
        .collect()
}

#[tokio::test]
async fn lint_takes_and_reads_the_files_that_kubectl_applies() {
    let world = Setup::quick().start_without_controller().await;
    let mut differences = Vec::new();
    for (index, (name, bytes)) in files().into_iter().enumerate() {
        let path = world.cluster.path(&format!("{index}.yaml"));
        fs::write(&path, bytes).unwrap();
        let applied = world.cluster.kubectl(&format!("apply --dry-run=server -o json -f {}", path.display()), "").await;
        let mut lint = world.cluster.command(binary("fleet-webhook"));
        lint.arg("lint").arg(&path);
        let linted = run(lint, "").await;
        if applied.code != linted.code {
            differences.push(format!("{name}: {applied:?} {linted:?}"));
        } else if applied.code == 0 {
            let read = |text: &str| collectors(manifests::objects(text).unwrap().iter().map(|node| node.to_json()));
            let (ours, theirs) = (read(&manifests::read_text(&path).unwrap()), read(&applied.stdout));
            differences.extend((ours != theirs).then(|| format!("{name}: {ours:?} {theirs:?}")));
        }
    }
    assert_eq!(differences, [""; 0]);
}

#[tokio::test]
async fn plain_scalars_have_the_values_that_kubectl_gives_them() {
    let scalars = "1234e567|1234e5|1.0|-1.50|.5|+1|1_000|0755|089|0o17|0x1F|0b11|-0x1|0x|1e|1.|1:30|1.2.3|2026-01-02|\
        9223372036854775807|y|N|Yes|oN|off|TRUE|tRue|~|Null|nULL|inf|+inf|NaN|=|!!str 1|!!int '7'|!!binary aGk=|!other 1";
    let list: String = scalars.split('|').map(|text| format!("- {text}\n")).collect();
    let text = format!("apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: a}}\nvalues:\n{list}");

    let printed = crate::rendering::program(tool("kubectl"), "label --local -o json -f - a=b", &text).await.ok();

    let theirs: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(manifests::objects(&text).unwrap()[0].to_json()["values"], theirs["values"]);
}
