//! Every example in the manual passes `lint` without a warning.

use std::{fs, path::Path};

use crate::lint::run;

/// The manifests of a page: its YAML blocks, and the here-documents of its commands.
fn manifests(page: &str) -> Vec<&str> {
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
    let documents = page.split("<<'EOF'\n").skip(1).filter_map(|rest| Some(rest.split_once("EOF\n")?.0));
    blocks.chain(documents).filter(|text| text.contains("apiVersion: fleetmanagement.grafana.com")).collect()
}

#[test]
fn every_example_of_the_manual_passes_lint() {
    let mut examples = 0;
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let page = fs::read_to_string(&path).unwrap();
        let manifests = manifests(&page);
        if !manifests.is_empty() {
            let (code, out, _) = run(&[("a.yaml", manifests.join("---\n").as_bytes())], "lint a.yaml");
            assert!(code == 0 && out.ends_with("0 errors, 0 warnings\n"), "{path:?}\n{out}");
        }
        examples += manifests.len();
    }
    assert!(examples >= 12, "found only {examples} examples");
}

#[test]
fn the_completion_script_knows_the_commands_and_their_flags() {
    let (code, script, _) = run(&[], "completion bash");

    assert!(code == 0 && script.contains("strip-labels") && script.contains("--as-group"), "{script}");
}
