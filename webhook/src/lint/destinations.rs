//! Holds each pipeline's imports against the exporters among the inputs. Admission cannot, as objects come in any order.

use std::{collections::HashMap, path::Path};

use fleet_shared::{
    alloy::{Import, Interface, Mismatch},
    attributes::RESERVED_PREFIX,
    matchers::{Matcher, Operator, Reading},
    resources::{ConfigType, Kind, PipelineSpec},
    text::closest,
    yaml::{Node, Position},
};

use super::{File, is_alloy, metadata, spec_of};
use crate::{
    admission::{Spec, is_mirror},
    findings::Findings,
};

/// The pipelines among the inputs, by their names in Fleet. A base and its overlay give two of one name.
pub(super) struct Exporters(HashMap<String, Vec<Exporter>>);

struct Exporter {
    /// `None` if the contents do not parse.
    interface: Option<Interface>,
    /// `None` for a bare Alloy file. One that is switched off has none in the list.
    matchers: Option<Vec<Matcher>>,
}

/// A rule, whether the finding is only a doubt, and words that follow "this pipeline".
type Fault = (&'static str, bool, String);

fn pipeline(object: &Node) -> Option<PipelineSpec> {
    let Spec::Pipeline(spec) = spec_of(object, &[Kind::Pipeline])? else { return None };
    Some(spec)
}

fn matchers(spec: &PipelineSpec) -> Option<Vec<Matcher>> {
    Matcher::parse_all(if spec.enabled { &spec.matchers } else { &[] }, Reading::Fleet).ok()
}

impl Exporters {
    pub(super) fn of(files: &[File]) -> Self {
        let mut all = HashMap::<String, Vec<Exporter>>::new();
        for file in files.iter().filter(|file| is_alloy(file.name.as_ref())) {
            // `export --output-dir` names a file after its object, and an object's name has no underscore.
            let stem = Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy();
            let exporter = Exporter { interface: Interface::of(&file.text), matchers: None };
            all.entry(stem.replace('-', "_")).or_default().push(exporter);
        }
        for object in files.iter().flat_map(|file| &file.objects) {
            let Some(spec) = pipeline(object) else { continue };
            let name = if spec.name.is_empty() { metadata(object, "name") } else { &spec.name };
            let interface = Interface::of_pipeline(Some(spec.config_type), &spec.contents);
            all.entry(name.into()).or_default().push(Exporter { interface, matchers: matchers(&spec) });
        }
        Self(all)
    }

    pub(super) fn check_file(&self, file: &File, findings: &mut Findings<'_>) {
        self.check(&file.text, &[], findings);
    }

    pub(super) fn check_object(&self, object: &Node, findings: &mut Findings<'_>) {
        let is_reader = |spec: &PipelineSpec| spec.config_type == ConfigType::Alloy && spec.enabled;
        if let Some(spec) = pipeline(object).filter(is_reader)
            && !is_mirror(Kind::Pipeline, &object.to_json())
        {
            self.check(&spec.contents, &matchers(&spec).unwrap_or_default(), findings);
        }
    }

    fn check(&self, contents: &str, matchers: &[Matcher], findings: &mut Findings<'_>) {
        let interface = Some(contents).filter(|contents| Interface::may_read(contents)).and_then(Interface::of);
        for import in interface.iter().flat_map(|interface| &interface.imports) {
            if let Some((rule, is_doubtful, why)) = self.fault(import, matchers) {
                let place = || Position::of_offset(contents, import.offset);
                findings.in_contents(rule, is_doubtful, || (place(), format!("this pipeline {why}")));
            }
        }
    }

    /// Of several versions of an exporter, one that serves is enough.
    fn fault(&self, import: &Import, matchers: &[Matcher]) -> Option<Fault> {
        let Some(versions) = self.0.get(&import.pipeline) else {
            let meant = closest(&import.pipeline, self.0.keys().map(String::as_str));
            let hint = meant.map_or("plan checks it against Fleet".into(), |meant| format!("did you mean {meant}?"));
            let why = format!("reads from {}, which is not among the inputs; {hint}", import.exporter());
            return Some(("exporter-absent", false, why));
        };
        let faults: Option<Vec<Fault>> = versions.iter().map(|version| version.fault(import, matchers)).collect();
        faults?.into_iter().next()
    }
}

impl Exporter {
    fn fault(&self, import: &Import, of_reader: &[Matcher]) -> Option<Fault> {
        match self.interface.as_ref()?.mismatch(import) {
            Some(Mismatch::NoExport(why)) => return Some(("export-missing", false, why)),
            Some(Mismatch::WrongSignal(why)) => return Some(("export-signal", false, why)),
            None => {}
        }
        let name = import.exporter();
        let own = self.matchers.as_ref().filter(|_| !of_reader.is_empty())?;
        if own.is_empty() {
            let why = format!("reads from {name}, which no collector gets, as it is disabled or has no matchers");
            return Some(("exporter-reach", false, why));
        }
        if let Some(matcher) = own.iter().find(|matcher| follows(matcher, of_reader) == Some(false)) {
            let why = format!("reads from {name}, which none of its collectors gets, because of {matcher}");
            return Some(("exporter-reach", false, why));
        }
        let open = own.iter().find(|matcher| follows(matcher, of_reader).is_none())?;
        let why = format!("reads from {name}, which only collectors with {open} get; add that matcher here");
        Some(("exporter-reach", true, why))
    }
}

/// Whether `matcher` holds on every collector that satisfies `given`, or on none; `None` if that depends on the fleet.
fn follows(matcher: &Matcher, given: &[Matcher]) -> Option<bool> {
    let mut on_key = given.iter().filter(|other| other.name() == matcher.name());
    if let Some(pinned) = on_key.clone().find(|other| other.operator() == Operator::Equal) {
        return Some(matcher.accepts(pinned.value()));
    }
    let is_always_set = matcher.name().starts_with(RESERVED_PREFIX) || on_key.any(|other| !other.accepts(""));
    let takes_all =
        matcher.operator().symbol() == "=~" && (matcher.value() == ".*" || (matcher.value() == ".+" && is_always_set));
    (takes_all || given.contains(matcher)).then_some(true)
}
