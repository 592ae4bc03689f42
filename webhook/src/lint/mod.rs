//! `fleet-webhook lint`: the server's verdicts on files, with no cluster.

mod locate;
mod report;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode, sync::Arc};

use clap::Args;
use fleet_shared::{
    manifests,
    mesh::Layout,
    resources::Kind,
    startup,
    yaml::{Node, Position},
};
use serde_json::Value;

use crate::{
    admission::{self, Facts, Request, Spec},
    findings::{Finding, Findings, Severity},
    labels::Guard,
    rules::{catalogue::Overrides, custom::CustomRule},
};

/// The arguments of `lint`.
#[derive(Args, Debug)]
pub struct LintOptions {
    /// How to print the findings
    #[arg(long, default_value = "text")]
    format: report::Format,
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

struct File {
    name: String,
    text: String,
    objects: Vec<Node>,
}

/// A finding, and where it is.
struct Located<'a> {
    file: &'a File,
    at: Position,
    object: Option<&'a Node>,
    finding: Finding,
}

/// Prints the findings. Exits 0 without errors, 1 with any, and 2 if an input could not be read.
pub fn run(options: &LintOptions, overrides: &Overrides, guard: &Guard) -> ExitCode {
    let (mut files, mut broken, mut failed) = (Vec::new(), Vec::new(), false);
    let mut fail = |message: String| {
        eprintln!("fleet-webhook: {message}");
        failed = true;
    };
    let sources = manifests::read(&options.paths);
    if sources.is_empty() {
        fail("found no .yaml, .yml or .json file".into());
    }
    for source in sources {
        match source.text {
            Err(error) => fail(format!("cannot read {}: {error}", source.name)),
            Ok(text) => {
                let objects =
                    manifests::objects(&text).map_err(|error| broken.push((files.len(), error))).unwrap_or_default();
                files.push(File { name: source.name, text, objects });
            }
        }
    }

    let cluster = Inputs::of(&files);
    let (mut found, mut judged) = (Vec::new(), 0);
    for (index, file) in files.iter().enumerate() {
        for (_, error) in broken.iter().filter(|(broken, _)| *broken == index) {
            let mut findings = Findings::new(overrides);
            findings.report("manifest", "", &error.message);
            found.extend(findings.finish().into_iter().map(|finding| Located {
                file,
                at: error.at,
                object: None,
                finding,
            }));
        }
        let lines: Vec<&str> = file.text.lines().collect();
        for object in &file.objects {
            let Some(findings) = cluster.judge(object, overrides).or_else(|| judge_labels(object, guard, overrides))
            else {
                continue;
            };
            let (start, place) = (found.len(), |finding| Located {
                file,
                at: locate::locate(&lines, object, &finding),
                object: Some(object),
                finding,
            });
            found.extend(findings.into_iter().map(place));
            found[start..].sort_by_key(|located| located.at);
            judged += 1;
        }
    }

    if let Err(error) = startup::print(&report::render(options.format, &found, judged)) {
        fail(format!("cannot write the report: {error}"));
    }
    ExitCode::from(if failed {
        2
    } else {
        u8::from(found.iter().any(|located| located.finding.severity == Severity::Error))
    })
}

/// The findings on someone else's object; `None` if it passes through.
fn judge_labels(object: &Node, guard: &Guard, overrides: &Overrides) -> Option<Vec<Finding>> {
    let mut findings = Findings::new(overrides);
    guard.check(&object.to_json(), &Value::Null, &mut findings);
    Some(findings.finish()).filter(|found| !found.is_empty())
}

fn metadata<'a>(object: &'a Node, field: &str) -> &'a str {
    object.get("metadata").and_then(|metadata| metadata.get(field)?.as_str()).unwrap_or_default()
}

/// What stands in for the cluster: the AdmissionRules, Namespaces and Meshes among the inputs.
#[derive(Default)]
struct Inputs {
    rules: BTreeMap<String, Arc<CustomRule>>,
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
    meshes: Vec<Arc<Layout>>,
}

impl Inputs {
    fn of(files: &[File]) -> Self {
        let mut inputs = Self::default();
        for object in files.iter().flat_map(|file| &file.objects) {
            let name = metadata(object, "name");
            if object.get("kind").and_then(Node::as_str) == Some("Namespace") {
                let labels = object
                    .get("metadata")
                    .and_then(|metadata| metadata.get("labels"))
                    .map(Node::entries)
                    .unwrap_or_default();
                inputs.namespaces.insert(
                    name.into(),
                    labels.iter().filter_map(|label| Some((label.key.clone(), label.value.as_str()?.into()))).collect(),
                );
            } else if manifests::kind_of(object) == Ok(Some(Kind::Mesh)) {
                let mut json = object.to_json();
                manifests::conform(Kind::Mesh, &mut json);
                if let Ok(Spec::Mesh(spec)) = Spec::of(Kind::Mesh, &json) {
                    inputs.meshes.push(Arc::new(Layout {
                        name: name.into(),
                        created: Default::default(),
                        spec: *spec,
                    }));
                }
            } else if manifests::kind_of(object) == Ok(Some(Kind::AdmissionRule)) {
                // A rule that the server would refuse never comes into force.
                let refused = Self::default()
                    .judge(object, &Overrides::new())
                    .iter()
                    .flatten()
                    .any(|found| found.severity == Severity::Error);
                let mut json = object.to_json();
                manifests::conform(Kind::AdmissionRule, &mut json);
                if let (false, Ok(Spec::AdmissionRule(spec))) = (refused, Spec::of(Kind::AdmissionRule, &json)) {
                    inputs.rules.insert(name.into(), Arc::new(CustomRule::new(name, &spec)));
                }
            }
        }
        inputs
    }

    /// `None` for an object that is not ours.
    fn judge(&self, object: &Node, overrides: &Overrides) -> Option<Vec<Finding>> {
        let mut findings = Findings::new(overrides);
        let kind = match manifests::kind_of(object) {
            Ok(kind) => kind?,
            Err(why) => {
                findings.report("schema", if why.starts_with("apiVersion") { "apiVersion" } else { "kind" }, why);
                return Some(findings.finish());
            }
        };
        let mut json = object.to_json();
        let violations = manifests::conform(kind, &mut json);
        for violation in &violations {
            findings.report("schema", &violation.field, &violation.message);
        }
        let mut found = findings.finish();
        if Spec::of(kind, &json).is_err() || !json["metadata"].is_object() {
            return Some(found);
        }

        let namespace = if kind.is_namespaced() { metadata(object, "namespace") } else { "" };
        let assumed = if namespace.is_empty() { "default" } else { namespace };
        let mut labels = self.namespaces.get(assumed).cloned().unwrap_or_default();
        if kind.is_namespaced() {
            labels.insert("kubernetes.io/metadata.name".into(), assumed.into());
            json["metadata"]["namespace"] = Value::from(assumed);
        }
        let facts = Facts {
            rules: self.rules.values().cloned().collect(),
            namespace_labels: Ok(Arc::new(labels)),
            meshes: self.meshes.clone(),
            ..Facts::default()
        };
        let verdict = admission::decide(&Request::create(kind, namespace, json), &facts, overrides);
        found.extend(
            verdict.into_iter().filter(|finding| violations.iter().all(|violation| violation.field != finding.field)),
        );
        Some(found)
    }
}
