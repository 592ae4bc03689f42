//! Alloy's configuration syntax.

mod lexer;
mod module;
mod parser;
mod references;
mod tree;
mod view;

use fleet_shared::yaml::Position;
pub use parser::{MAX_DEPTH, parse};
pub use references::NAMESPACES;
pub use tree::*;
pub use view::blocks_view;

use super::secrets::is_secret_name;
use crate::findings::Findings;

/// Reports what is wrong with a pipeline whose syntax is right.
pub fn check(text: &str, body: &[Statement<'_>], findings: &mut Findings<'_>) {
    let mut report = Report { text, findings };
    if blocks(body).next().is_none() {
        report.at(0, "alloy-empty", false, || "the contents have no block, so this pipeline does nothing".into());
    }
    module::check(body, &mut report);
    references::check(body, &mut report);
    literal_secrets(body, &mut report);
}

struct Report<'a, 'b> {
    text: &'a str,
    findings: &'a mut Findings<'b>,
}

impl Report<'_, '_> {
    fn at(&mut self, offset: usize, rule: &str, doubtful: bool, message: impl FnOnce() -> String) {
        self.findings.in_contents(rule, doubtful, || (Position::of_offset(self.text, offset), message()));
    }
}

fn literal_secrets(body: &[Statement<'_>], report: &mut Report<'_, '_>) {
    for statement in body {
        match statement {
            Statement::Block(block) => literal_secrets(&block.body, report),
            Statement::Attribute(attribute) => {
                literal_secret(attribute.name, &attribute.value, attribute.offset, report)
            }
        }
    }
}

fn literal_secret(name: &str, value: &Expression<'_>, offset: usize, report: &mut Report<'_, '_>) {
    match value {
        Expression::Text(text) if !text.is_empty() && is_secret_name(name) => report.at(offset, "literal-secret", false, || {
            format!("{name} is written out, and every reader of the pipeline sees it; use sys.env or a component that reads it")
        }),
        Expression::Object(fields) => fields.iter().for_each(|(key, value)| literal_secret(key, value, offset, report)),
        _ => {}
    }
}
