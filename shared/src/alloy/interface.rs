//! What a pipeline exports, and what it reads of other pipelines' exports and of a collector's attributes.

use std::collections::BTreeMap;

use super::{Block, Expression, Operation, Signal, Statement, blocks, parse, parser::UNCHECKED_CONTENTS};
use crate::{
    budget,
    resources::ConfigType,
    text::{clip, closest},
};

/// Names are users' text, and go into messages.
const LONGEST_NAME: usize = 100;

/// All that ties a pipeline to what is outside it.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// Its `export` blocks, each with its signal if it is known to be a receiver.
    pub exports: BTreeMap<String, Option<Signal>>,
    /// Its uses of `argument.pipeline_exports` that spell a pipeline's name out.
    pub imports: Vec<Import>,
    /// Its uses of `argument.attributes`.
    pub injections: Vec<Injection>,
}

/// One use of another pipeline's export.
#[derive(Clone, Debug)]
pub struct Import {
    /// The exporter's name in Fleet.
    pub pipeline: String,
    /// The export; `None` if it is computed.
    pub export: Option<String>,
    /// What is sent to it, if it is used as a receiver.
    pub sends: Option<Signal>,
    /// Where it is written, in bytes.
    pub offset: usize,
}

/// One use of a collector's attribute.
#[derive(Clone, Debug)]
pub struct Injection {
    /// The key; `None` if it is computed, or if all attributes are passed on.
    pub key: Option<String>,
    /// Whether `coalesce` stands ready for a collector that lacks it.
    pub has_default: bool,
}

/// Why an exporter cannot serve an import, in words that follow "this pipeline".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// It has no such export.
    NoExport(String),
    /// The export takes another signal.
    WrongSignal(String),
}

impl Interface {
    /// Reads a pipeline's contents; `None` if they do not parse.
    pub fn of(contents: &str) -> Option<Self> {
        if !["export", "attributes"].iter().any(|word| contents.contains(word)) {
            return Some(Self::default());
        }
        let body = budget::ensure(UNCHECKED_CONTENTS, || parse(contents)).ok()?;
        let mut interface = Self::default();
        for block in blocks(&body).filter(|block| block.name == "export") {
            let signal = block.attribute("value").and_then(|value| received(&value.value));
            interface.exports.insert(block.label.to_string(), signal);
        }
        interface.read_components(&body);
        Some(interface)
    }

    /// The same for contents in any language, or in one that is not known. Only Alloy's have ties.
    pub fn of_pipeline(language: Option<ConfigType>, contents: &str) -> Option<Self> {
        if language == Some(ConfigType::Alloy) { Self::of(contents) } else { Some(Self::default()) }
    }

    /// Whether contents can read anything from outside. It spares most of them a parse.
    pub fn may_read(contents: &str) -> bool {
        contents.contains("argument") && ["pipeline_exports", "attributes"].iter().any(|name| contents.contains(name))
    }

    /// Why this pipeline cannot serve `import`, if it cannot.
    pub fn mismatch(&self, import: &Import) -> Option<Mismatch> {
        let export = import.export.as_deref()?;
        let shown = clip(export, LONGEST_NAME);
        let exporter = import.exporter();
        let Some(takes) = self.exports.get(export) else {
            let meant = closest(export, self.exports.keys().map(String::as_str));
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            return Some(Mismatch::NoExport(format!("reads the export {shown} of {exporter}, which has none{hint}")));
        };
        let (sends, takes) = import.sends.zip(*takes).filter(|(sends, takes)| sends != takes)?;
        Some(Mismatch::WrongSignal(format!("sends {sends} to the export {shown} of {exporter}, which takes {takes}")))
    }

    /// Inside a `declare`, `argument` stands for that block's own arguments.
    fn read_components(&mut self, body: &[Statement<'_>]) {
        for block in blocks(body).filter(|block| block.name != "declare") {
            self.read_body(block, "", &block.body);
        }
    }

    /// `path` names the blocks between the component and `body`, each followed by a dot.
    fn read_body(&mut self, component: &Block<'_>, path: &str, body: &[Statement<'_>]) {
        for statement in body {
            match statement {
                Statement::Block(template) if component.name == "foreach" => self.read_components(&template.body),
                Statement::Block(inner) => self.read_body(component, &format!("{path}{}.", inner.name), &inner.body),
                Statement::Attribute(attribute) => {
                    let sends = Signal::sent_by(&component.name, &format!("{path}{}", attribute.name));
                    self.read_value(&attribute.value, sends, false);
                }
            }
        }
    }

    fn read_value(&mut self, value: &Expression<'_>, sends: Option<Signal>, has_default: bool) {
        match value {
            Expression::Reference(path, offset) => self.read_reference(path, *offset, &[], sends, has_default),
            Expression::List(items) => {
                for item in items {
                    self.read_value(item, sends, has_default);
                }
            }
            Expression::Object(fields) => {
                for (_, field) in fields {
                    self.read_value(field, None, has_default);
                }
            }
            Expression::Computed(steps) => self.read_steps(steps, sends, has_default),
            _ => {}
        }
    }

    fn read_steps(&mut self, steps: &[Expression<'_>], sends: Option<Signal>, has_default: bool) {
        let is_coalesce = |step: &Expression<'_>| matches!(step, Expression::Reference(name, _) if name == "coalesce");
        let has_default = has_default || steps.iter().any(is_coalesce);
        for (place, step) in steps.iter().enumerate() {
            match step {
                // Only the first operand can be the whole value, and so be what is sent to.
                Expression::Reference(path, offset) => {
                    let sends = sends.filter(|_| place == 0);
                    self.read_reference(path, *offset, &steps[place + 1..], sends, has_default);
                }
                other => self.read_value(other, sends, has_default),
            }
        }
    }

    fn read_reference(
        &mut self,
        path: &str,
        offset: usize,
        after: &[Expression<'_>],
        sends: Option<Signal>,
        has_default: bool,
    ) {
        if path.split('.').next() != Some("argument") {
            return;
        }
        let (names, is_whole) = selection(path, after);
        match names[1..] {
            ["attributes", "value", key, ..] => self.injections.push(Injection { key: Some(key.into()), has_default }),
            [] | ["attributes", ..] => self.injections.push(Injection { key: None, has_default }),
            ["pipeline_exports", "value", pipeline, ref rest @ ..] => self.imports.push(Import {
                pipeline: pipeline.into(),
                export: rest.first().map(ToString::to_string),
                sends: sends.filter(|_| is_whole && rest.len() == 1),
                offset,
            }),
            _ => {}
        }
    }
}

impl Import {
    /// The exporter's name, cut to fit a message.
    pub fn exporter(&self) -> String {
        clip(&self.pipeline, LONGEST_NAME).into()
    }
}

/// The names in a reference and in the fields and literal indexes after it, and whether no other step follows.
fn selection<'e>(path: &'e str, mut steps: &'e [Expression<'_>]) -> (Vec<&'e str>, bool) {
    let mut names: Vec<&str> = path.split('.').collect();
    loop {
        match steps {
            [Expression::Text(name), Expression::Operation(Operation::Index, _), rest @ ..] => {
                names.push(name);
                steps = rest;
            }
            [Expression::Operation(Operation::Field(name), _), rest @ ..] => {
                names.push(name);
                steps = rest;
            }
            _ => return (names, steps.is_empty()),
        }
    }
}

/// The signal of a receiver, or of a list that starts with one.
fn received(value: &Expression<'_>) -> Option<Signal> {
    match value {
        Expression::List(items) => received(items.first()?),
        Expression::Reference(path, _) => {
            let (block, field) = path.rsplit_once('.')?;
            let (component, _label) = block.rsplit_once('.')?;
            Signal::received_by(component, field)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::MAX_DEPTH, *};

    fn imports(contents: &str) -> Vec<String> {
        let describe = |import: &Import| format!("{} {:?} {:?}", import.pipeline, import.export, import.sends);
        Interface::of(contents).unwrap().imports.iter().map(describe).collect()
    }

    #[test]
    fn every_spelling_of_an_import_is_found() {
        for spelling in [
            r#"argument.pipeline_exports.value["sink"]["logs"]"#,
            r#"argument.pipeline_exports.value.sink.logs"#,
            r#"argument.pipeline_exports.value[`sink`].logs"#,
            r#"argument["pipeline_exports"]["value"] [ "sink" ] /* why */ ["logs"]"#,
        ] {
            let direct = format!("loki.process \"a\" {{ forward_to = [{spelling}] }}");
            let joined = format!("loki.process \"a\" {{ forward_to = array.concat([], [{spelling}]) }}");
            let repeated = format!("foreach \"f\" {{ template {{\n{direct}\n}} }}");
            for contents in [direct, joined, repeated] {
                assert_eq!(imports(&contents), [r#"sink Some("logs") Some(Loki)"#], "{contents}");
            }
        }
    }

    #[test]
    fn what_only_looks_like_an_import_is_none_and_what_is_computed_stays_open() {
        let import = r#"argument.pipeline_exports.value["sink"]"#;

        assert_eq!(imports(&format!("// {import}\na {{ b = `{import}` }}")), [""; 0]);
        assert_eq!(imports(&format!("declare \"d\" {{\na {{ b = {import} }}\n}}")), [""; 0]);
        assert_eq!(imports(&format!("a {{ b = {import}[sys.env(\"X\")] }}")), ["sink None None"]);
        let inner = format!("loki.process \"a\" {{ forward_to = [{import}[\"all\"][0]] }}");
        assert_eq!(imports(&inner), [r#"sink Some("all") None"#]);
    }

    #[test]
    fn the_deepest_contents_fit_the_stack_of_an_ordinary_thread() {
        let nested = |depth| format!("export \"a\" {{ value = {}1{} }}", "f([".repeat(depth), "])".repeat(depth));

        assert!(Interface::of(&nested(MAX_DEPTH / 2 - 1)).is_some());
        assert!(Interface::of(&nested(100_000)).is_none());
    }
}
