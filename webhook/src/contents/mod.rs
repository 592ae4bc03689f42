//! Parses a pipeline's contents, and checks what can be known without running them.

pub mod alloy;
pub mod otel;

pub use fleet_shared::secrets;
use fleet_shared::{
    resources::ConfigType,
    yaml::{self, Dialect, Node, Position},
};

use crate::findings::Findings;

/// The largest contents that are parsed. etcd stores no object over 1.5 MiB unless it is told to.
pub const MAX_BYTES: usize = 3 << 20;

/// Contents as a tree.
#[derive(Debug, Default)]
pub enum Contents<'a> {
    /// Alloy statements.
    Alloy(Vec<alloy::Statement<'a>>),
    /// An OpenTelemetry Collector document.
    Otel(Node),
    /// There are none, or they do not parse.
    #[default]
    Unknown,
}

/// Parses `text` and reports what is wrong with it, for an Alloy of unknown version.
pub fn check<'a>(text: &'a str, language: ConfigType, findings: &mut Findings<'_>) -> Contents<'a> {
    check_for(&alloy::Settings::default(), text, language, findings)
}

/// The same, for the Alloy that `settings` describes.
pub(crate) fn check_for<'a>(
    settings: &alloy::Settings,
    text: &'a str,
    language: ConfigType,
    findings: &mut Findings<'_>,
) -> Contents<'a> {
    if text.len() > MAX_BYTES {
        findings.report(
            "contents-size",
            "spec.contents",
            "the contents are over the limit of 3 MiB; split the pipeline",
        );
        return Contents::Unknown;
    }
    if text.trim().is_empty() {
        return Contents::Unknown;
    }
    match language {
        ConfigType::Alloy => match alloy::parse(text) {
            Ok(body) => {
                alloy::check_for(settings, text, &body, findings);
                return Contents::Alloy(body);
            }
            Err(error) => findings.in_contents("alloy-syntax", false, || {
                let hint = if is_otel(text) {
                    "; this is Collector YAML, so set configType: OpenTelemetryCollector"
                } else {
                    ""
                };
                (Position::of_offset(text, error.offset), format!("{}{hint}", error.message))
            }),
        },
        ConfigType::OpenTelemetryCollector => match otel::parse(text) {
            Ok(document) => {
                otel::check(&document, findings);
                return Contents::Otel(document);
            }
            Err(error) => findings.in_contents("otel-syntax", false, || {
                let is_alloy = alloy::parse(text).is_ok_and(|body| !body.is_empty());
                let hint = if is_alloy { "; this is Alloy syntax, so set configType: Alloy" } else { "" };
                (error.at, format!("{}{hint}", error.message))
            }),
        },
    }
    Contents::Unknown
}

fn is_otel(text: &str) -> bool {
    let has_section = |document: &Node| {
        ["receivers", "processors", "exporters", "service"].iter().any(|key| document.get(key).is_some())
    };
    yaml::documents(text, Dialect::Collector).is_ok_and(|documents| documents.iter().any(has_section))
}
