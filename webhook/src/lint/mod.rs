//! `fleet-webhook lint`: the server's verdicts on files, with no cluster.

mod destinations;
mod exported;
mod inputs;
mod locate;
mod names;
mod report;
mod selectors;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;
use exported::Inlined;
use fleet_shared::{
    budget::Budget,
    manifests,
    resources::{ConfigType, Kind},
    startup,
    text::{clip, field_path, printable},
    yaml::{self, Node, Position},
};
use inputs::Inputs;
use serde_json::Value;

use crate::{
    REVIEW_LIMIT,
    admission::{Spec, User},
    contents::{self, alloy},
    findings::{Finding, Findings, Severity},
    labels::Guard,
    rules::catalogue::Overrides,
};

/// The arguments of `lint`.
#[derive(Args, Debug)]
pub struct LintOptions {
    /// How to print the findings
    #[arg(long, default_value = "text")]
    format: report::Format,
    /// Judge each .alloy file as a collector's main configuration, and not as a pipeline
    #[arg(long)]
    whole_config: bool,
    /// Apply the TenantPolicies among the inputs, with this user as the author
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user's; repeatable
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// Manifests, .alloy files, folders, or - for manifests on standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl LintOptions {
    /// The user, with the groups that the API server would add.
    fn author(&self) -> Option<User> {
        let username = self.user.clone()?;
        let mut groups = self.groups.clone();
        groups.push("system:authenticated".into());
        let account = username.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
        if let Some((namespace, _)) = account {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
        }
        Some(User { username, groups, ..User::default() })
    }
}

struct File {
    name: String,
    text: String,
    /// The objects of a manifest. An Alloy file has none.
    objects: Vec<Node>,
    /// Why a manifest could not be read.
    broken: Option<yaml::Error>,
    inlined: Inlined,
}

impl File {
    fn new(name: String, text: String) -> Self {
        let parsed = if is_alloy(name.as_ref()) { Ok(Vec::new()) } else { manifests::objects(&text) };
        match parsed {
            Ok(mut objects) => {
                let inlined = Inlined::of(name.as_ref(), &mut objects);
                Self { name, text, objects, broken: None, inlined }
            }
            Err(error) => Self { name, text, objects: Vec::new(), broken: Some(error), inlined: Inlined::default() },
        }
    }

    /// Whether this is YAML that has no object in it, such as a chart's values. A folder may hold such files.
    fn is_other_data(&self) -> bool {
        let mut documents = self.objects.iter().flat_map(|document| document.items().iter().chain([document]));
        !self.objects.is_empty() && documents.all(|document| document.get("kind").is_none())
    }

    fn is_empty_manifest(&self) -> bool {
        self.objects.is_empty() && self.broken.is_none() && !is_alloy(self.name.as_ref())
    }
}

/// A finding, and where it is.
struct Located<'a> {
    file: &'a File,
    at: Position,
    object: Option<&'a Node>,
    finding: Finding,
}

fn is_alloy(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("alloy"))
}

/// Prints the findings. Exits 0 without errors, 1 with any, and 2 if an input could not be read.
pub fn run(options: &LintOptions, overrides: &Overrides, guard: &Guard) -> ExitCode {
    run_for(&alloy::Settings::default(), options, overrides, guard)
}

/// The same, for the Alloy that `settings` describes.
pub fn run_for(settings: &alloy::Settings, options: &LintOptions, overrides: &Overrides, guard: &Guard) -> ExitCode {
    let mut failures = Vec::new();
    let sources = manifests::read_where(&options.paths, |path| manifests::is_manifest(path) || is_alloy(path));
    if sources.is_empty() {
        failures.push("found no .yaml, .yml, .json or .alloy file".into());
    }
    let mut files = Vec::new();
    for source in sources {
        match source.text {
            Ok(text) => {
                let was_named = options.paths.iter().any(|path| *path == Path::new(&source.name));
                files.extend(Some(File::new(source.name, text)).filter(|file| was_named || !file.is_other_data()));
            }
            Err(error) => failures.push(format!("cannot read {}: {error}", source.name)),
        }
    }

    // As for kubectl, inputs with nothing in them are a mistake, such as a render that failed before a pipe.
    if files.iter().all(File::is_empty_manifest) {
        match files.first_mut() {
            Some(file) => {
                file.broken = Some(yaml::Error { at: Position::START, message: "the inputs hold no object".into() })
            }
            None if failures.is_empty() => failures.push("found no manifest and no .alloy file".into()),
            None => {}
        }
    }

    let cluster = Inputs::of(&files, *settings, options.author());
    if let Some(user) = cluster.unbound_author() {
        failures.push(format!("no TenantPolicy among the inputs names {user}; add its file, or the user's --as-group"));
    }
    let mut linter = Linter {
        cluster,
        alloy_files: files.iter().map(|file| file.name.as_str()).filter(|name| is_alloy(name.as_ref())).collect(),
        exporters: destinations::Exporters::of(&files),
        remote_keys: selectors::RemoteKeys::of(&files),
        names: names::Claims::default(),
        overrides,
        guard,
        found: Vec::new(),
        judged: 0,
    };
    for file in &files {
        if is_alloy(file.name.as_ref()) {
            linter.alloy_file(file, &alloy::Settings { whole_config: options.whole_config, ..*settings });
        } else {
            linter.manifest(file);
        }
    }

    if let Err(error) = startup::print(&report::render(options.format, &linter.found, linter.judged)) {
        failures.push(format!("cannot write the report: {error}"));
    }
    failures.iter().for_each(|failure| eprintln!("fleet-webhook: {}", printable(failure)));
    let has_errors = linter.found.iter().any(|located| located.finding.severity == Severity::Error);
    ExitCode::from(if failures.is_empty() { u8::from(has_errors) } else { 2 })
}

struct Linter<'a> {
    cluster: Inputs,
    alloy_files: HashSet<&'a str>,
    exporters: destinations::Exporters,
    remote_keys: selectors::RemoteKeys,
    names: names::Claims<'a>,
    overrides: &'a Overrides,
    guard: &'a Guard,
    found: Vec<Located<'a>>,
    /// How many objects and Alloy files were judged.
    judged: usize,
}

impl<'a> Linter<'a> {
    fn alloy_file(&mut self, file: &'a File, settings: &alloy::Settings) {
        let mut findings = Findings::new(self.overrides);
        Budget::new(REVIEW_LIMIT).run(|| {
            contents::check_for(settings, &file.text, ConfigType::Alloy, &mut findings);
            findings.report_overrun();
        });
        self.exporters.check_file(file, &mut findings);
        if file.text.trim().is_empty() {
            findings.report("contents-blank", "", "the file is blank");
        }
        let start = self.found.len();
        for finding in findings.finish() {
            let at = finding.position.unwrap_or(Position::START);
            self.found.push(Located { file, at, object: None, finding: Finding { field: String::new(), ..finding } });
        }
        self.found[start..].sort_by_key(|located| located.at);
        self.judged += 1;
    }

    fn manifest(&mut self, file: &'a File) {
        if let Some(error) = &file.broken {
            let mut findings = Findings::new(self.overrides);
            findings.report("manifest", "", &error.message);
            let place = |finding| Located { file, at: error.at, object: None, finding };
            self.found.extend(findings.finish().into_iter().map(place));
        }
        for object in &file.objects {
            let Some(findings) = self.object(file, object) else { continue };
            let start = self.found.len();
            for finding in findings {
                let Some(finding) = file.inlined.place(object, finding, |name| self.alloy_files.contains(name)) else {
                    continue;
                };
                let at = locate::locate(&file.text, object, &finding);
                self.found.push(Located { file, at, object: Some(object), finding });
            }
            self.found[start..].sort_by_key(|located| located.at);
            self.judged += 1;
        }
    }

    /// `None` for someone else's object that passes through.
    fn object(&mut self, file: &'a File, object: &'a Node) -> Option<Vec<Finding>> {
        let mut more = Findings::new(self.overrides);
        let Some(mut findings) = self.cluster.judge(object, self.overrides) else {
            match manifests::objection(object) {
                Some(why) => more.report("manifest", "", why),
                None => self.guard.check(&object.to_json(), &Value::Null, &mut more),
            }
            return Some(more.finish()).filter(|found| !found.is_empty());
        };
        self.names.check(file, object, &mut more);
        self.exporters.check_object(object, &mut more);
        self.remote_keys.check(object, &mut more);
        repeated_keys(object, "", &mut more);
        findings.extend(more.finish());
        Some(findings)
    }
}

/// kubectl keeps the last of two keys and says nothing, so half of a manifest can vanish.
fn repeated_keys(node: &Node, path: &str, findings: &mut Findings<'_>) {
    let mut seen = HashSet::new();
    for entry in node.entries() {
        let field = field_path(path, &clip(&entry.key, 100));
        if !seen.insert(&entry.key) {
            findings.report_or_warn(
                "manifest",
                true,
                field.clone(),
                "this key is repeated, and kubectl keeps only the last",
            );
        }
        repeated_keys(&entry.value, &field, findings);
    }
    for (index, item) in node.items().iter().enumerate() {
        repeated_keys(item, &format!("{path}[{index}]"), findings);
    }
}

/// The spec of an object of one of these kinds, with its defaults.
fn spec_of(object: &Node, kinds: &[Kind]) -> Option<Spec> {
    let kind = manifests::kind_of(object).ok()?.filter(|kind| kinds.contains(kind))?;
    let mut json = object.to_json();
    manifests::conform(kind, &mut json);
    Spec::of(kind, &json).ok()
}

fn metadata<'a>(object: &'a Node, field: &str) -> &'a str {
    object.get("metadata").and_then(|metadata| metadata.get(field)?.as_str()).unwrap_or_default()
}
