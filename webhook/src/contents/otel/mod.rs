//! The configuration of an OpenTelemetry Collector.

mod components;
mod extensions;
mod flat_keys;
mod graph;
mod variables;

use fleet_shared::{
    budget,
    text::clip,
    yaml::{self, Dialect, Node, Position, Shape},
};

use super::secrets::is_secret_name;
use crate::findings::Findings;

/// About what one ID in a list costs in the sets that the checks build.
const ID_BYTES: usize = 96;

/// Parses the contents, which must be one YAML mapping.
pub fn parse(text: &str) -> Result<Node, yaml::Error> {
    let mut documents = yaml::documents(text, Dialect::Collector)?.into_iter();
    let refuse = |at, message: &str| Err(yaml::Error { at, message: message.into() });
    match (documents.next(), documents.next()) {
        (_, Some(second)) => refuse(second.at, "a second YAML document starts here, which the Collector would ignore"),
        (Some(mut document @ Node { shape: Shape::Map(_), .. }), None) => {
            flat_keys::expand(&mut document, 0);
            Ok(document)
        }
        _ => refuse(Position::START, "the contents must be a YAML mapping with a service key"),
    }
}

/// Reports what is wrong with a document that parses.
pub fn check(document: &Node, findings: &mut Findings<'_>) {
    graph::check(document, findings);
    components::check(document, findings);
    extensions::check(document, findings);
    variables::check(document, findings);
    literal_secrets(document, findings);
}

/// The Collector fills `${...}` in before it reads the graph, so it can stand for anything.
fn is_opaque(node: &Node) -> bool {
    node.as_str().is_some_and(|text| text.contains("${"))
}

/// The IDs in a list, each with its place. The Collector reads a string as a list with commas.
fn listed(list: &Node) -> impl Iterator<Item = (&str, Position)> {
    let in_string = list.as_str().into_iter().flat_map(|text| text.split(',')).map(|id| (id, list.at));
    let in_list = list.items().iter().filter_map(|item| Some((item.as_str()?, item.at)));
    in_string.chain(in_list).take_while(|_| budget::spend(ID_BYTES).is_ok()).map(|(id, at)| (id.trim(), at))
}

fn literal_secrets(node: &Node, findings: &mut Findings<'_>) {
    for entry in node.entries() {
        if is_secret_name(&entry.key)
            && entry.value.as_str().is_some_and(|text| !text.is_empty())
            && !is_opaque(&entry.value)
        {
            findings.in_contents("literal-secret", false, || {
                (
                    entry.at,
                    format!(
                        "{} is written out, and every reader of the pipeline sees it; use ${{env:NAME}}",
                        clip(&entry.key, 100)
                    ),
                )
            });
        }
        literal_secrets(&entry.value, findings);
    }
    node.items().iter().for_each(|item| literal_secrets(item, findings));
}
