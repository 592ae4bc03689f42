//! Prints findings as text, JSON or SARIF.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use clap::ValueEnum;
use fleet_shared::{
    text::{counted, printable},
    yaml::{self, Node},
};
use serde_json::{Value, json};

use super::{Located, metadata};
use crate::{contents::secrets::may_reveal, findings::Severity, rules::catalogue};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Sarif,
}

pub(super) fn render(format: Format, found: &[Located<'_>], objects: usize) -> String {
    match format {
        Format::Text => {
            let errors = found.iter().filter(|located| located.finding.severity == Severity::Error).count();
            let summary = [(objects, "object"), (errors, "error"), (found.len() - errors, "warning")]
                .map(|(count, noun)| counted(count, noun));
            let mut text = String::new();
            for same_file in found.chunk_by(|a, b| std::ptr::eq(a.file, b.file)) {
                let lines: Vec<&str> = yaml::lines(&same_file[0].file.text).collect();
                text.extend(same_file.iter().map(|located| excerpt(located, &lines) + "\n\n"));
            }
            format!("{text}{}: {}, {}\n", summary[0], summary[1], summary[2])
        }
        Format::Json => format!("{:#}\n", json!({"findings": found.iter().map(entry).collect::<Value>()})),
        Format::Sarif => format!("{:#}\n", sarif(found)),
    }
}

impl Located<'_> {
    fn kind(&self) -> &str {
        self.object.and_then(|object| object.get("kind")).and_then(Node::as_str).unwrap_or_default()
    }

    fn metadata(&self, field: &str) -> &str {
        self.object.map(|object| metadata(object, field)).unwrap_or_default()
    }
}

fn excerpt(located: &Located<'_>, lines: &[&str]) -> String {
    let Located { file, at, finding, .. } = located;
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(printable(&finding.message)).id(printable(&finding.rule));
    let label = located.object.map(|_| format!("{} of {} {}", finding.field, located.kind(), located.metadata("name")));
    let label = label.as_deref().map(printable);
    let path = printable(&file.name);
    // CI logs are read more widely than the files are.
    let can_show = |line: &str| line.len() < 10_000 && !may_reveal(line) && printable(line) == line;
    let group = match lines.get(at.line - 1).filter(|line| can_show(line)) {
        Some(line) => {
            let start = line.char_indices().nth(at.column - 1).map_or(line.len(), |(offset, _)| offset);
            let word =
                line[start..].find(|c: char| c.is_whitespace() || ",:])".contains(c)).unwrap_or(line.len() - start);
            let mark = AnnotationKind::Primary.span(start..start + word).label(label);
            title.element(Snippet::source(*line).path(path).line_start(at.line).annotation(mark))
        }
        None => title.element(Origin::path(path).line(at.line).char_column(at.column)),
    };
    Renderer::styled().render(&[group])
}

fn entry(located: &Located<'_>) -> Value {
    let Located { file, at, finding, .. } = located;
    json!({
        "file": file.name,
        "line": at.line,
        "column": at.column,
        "kind": located.kind(),
        "namespace": located.metadata("namespace"),
        "name": located.metadata("name"),
        "field": finding.field,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
    })
}

/// In a message of SARIF, brackets make a link and braces a placeholder.
fn sarif_text(message: &str) -> String {
    let unlinked = message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    unlinked.replace('{', "{{").replace('}', "}}")
}

fn sarif(found: &[Located<'_>]) -> Value {
    let ids: BTreeSet<&str> = found.iter().map(|located| located.finding.rule.as_str()).collect();
    let rule = |id| json!({"id": id, "shortDescription": {"text": catalogue::find(id).map_or("An AdmissionRule.", |rule| &rule.about)}});
    let result = |Located { file, at, finding, .. }: &Located<'_>| {
        let segment =
            |name: &str| url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20");
        let uri = file.name.trim_start_matches("./").split('/').map(segment).collect::<Vec<_>>().join("/");
        let place =
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": at.line, "startColumn": at.column}});
        json!({"ruleId": finding.rule, "level": finding.severity, "message": {"text": sarif_text(&finding.message)}, "locations": [{"physicalLocation": place}]})
    };
    let driver = json!({"name": "fleet-webhook", "version": env!("CARGO_PKG_VERSION"), "rules": ids.into_iter().map(rule).collect::<Value>()});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": found.iter().map(result).collect::<Value>()}],
    })
}
