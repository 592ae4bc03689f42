//! `fleet-webhook strip-labels`. It cuts labels out of the text, so comments, order and style stay.

use std::{collections::VecDeque, ops::Range, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use fleet_shared::{manifests, startup, yaml::Node};
use serde_json::Value;

use super::{GroupKind, Guard, is_custom};

/// The arguments of `strip-labels`.
#[derive(Args, Debug)]
pub struct StripOptions {
    /// A kind to strip; repeatable [default: those whose operators copy labels]
    #[arg(long, value_name = "GROUP/KIND")]
    kind: Vec<GroupKind>,
    /// A file, or - for standard input
    #[arg(default_value = "-")]
    path: PathBuf,
}

/// Prints the stripped text and exits 0, or prints nothing and exits 2.
pub fn run(options: &StripOptions, guard: &Guard) -> ExitCode {
    let strip = || -> Result<()> {
        let name = options.path.display();
        ensure!(!options.path.is_dir(), "{name} is a folder; give one file");
        let source = manifests::read(std::slice::from_ref(&options.path)).pop().context("there is no input")?;
        let text = source.text.with_context(|| format!("cannot read {name}"))?;
        let stripped = strip(&text, &options.kind, guard).map_err(|why| anyhow!("{name}:{why}"))?;
        Ok(startup::print_exactly(&stripped)?)
    };
    strip().map_or_else(
        |error| {
            eprintln!("fleet-webhook: {error:#}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// One label to cut.
#[derive(PartialEq, Eq)]
struct Cut {
    bytes: Range<usize>,
    /// Whether it is the first of a map that loses all its labels.
    empties: bool,
}

/// The text without its volatile labels. An error starts with its line.
pub fn strip(text: &str, kinds: &[GroupKind], guard: &Guard) -> Result<String, String> {
    let objects = manifests::objects(text).map_err(|error| format!("{}: {error}", error.at.line))?;
    let (mut cuts, mut expected) = (Vec::new(), Vec::new());
    for node in &objects {
        let mut object = node.to_json();
        let chosen = match kinds {
            _ if guard.custom_resources && is_custom(&object) => true,
            [] => guard.operator(&object).is_some(),
            kinds => kinds.iter().any(|kind| kind.covers(&object)),
        };
        let doomed = if chosen { guard.strippable(&object) } else { Vec::new() };
        for (key, parents) in doomed.iter().filter_map(|steps| steps.split_last()) {
            let Some(map) = parents.iter().try_fold(node, |node, step| node.get(step)) else { continue };
            let Some(entry) = map.entry(key) else { continue };
            let labels = parents.iter().fold(&mut object, |value, step| &mut value[step]).as_object_mut();
            labels.map(|labels| labels.remove(key));
            let loses_all = doomed.iter().filter(|steps| steps.starts_with(parents)).count() == map.entries().len();
            cuts.push(Cut { bytes: entry.start..entry.value.end, empties: loses_all && map.entries()[0].key == *key });
        }
        expected.push(object);
    }
    cuts.sort_by_key(|cut| cut.bytes.start);
    cuts.dedup();

    // Reading the result back proves that nothing else has changed.
    let stripped = cut(text, &cuts).unwrap_or_default();
    let result: Vec<Value> = manifests::objects(&stripped).unwrap_or_default().iter().map(Node::to_json).collect();
    match objects.iter().zip(&expected).enumerate().find(|(index, (_, wanted))| result.get(*index) != Some(wanted)) {
        None => Ok(stripped),
        Some((_, (node, _))) => Err(format!(
            "{}: cannot cut a label without changing something else, because it is shared through an anchor or is no plain text; write the labels out",
            node.at.line
        )),
    }
}

/// Works from the end, so that each cut sees what follows it as it will be, and earlier offsets hold.
fn cut(text: &str, cuts: &[Cut]) -> Option<String> {
    let (mut head, mut tail) = (text, VecDeque::<char>::new());
    for Cut { bytes, empties } in cuts.iter().rev() {
        head.get(bytes.end..)?.chars().rev().for_each(|c| tail.push_front(c));
        head = head.get(..bytes.start)?;
        let gap = tail.iter().take_while(|c| c.is_whitespace()).count();
        let dropped = match tail.get(gap) {
            Some(',') => gap + 1 + tail.iter().skip(gap + 1).take_while(|c| c.is_whitespace()).count(),
            Some('}') => {
                head = head.trim_end().strip_suffix(',').unwrap_or(head.trim_end());
                if head.ends_with('{') { gap } else { 0 }
            }
            _ if *empties => {
                "{}".chars().rev().for_each(|c| tail.push_front(c));
                0
            }
            _ => {
                head = head.trim_end_matches([' ', '\t']);
                tail.iter().position(|c| *c == '\n').map_or(tail.len(), |end| end + 1)
            }
        };
        tail.drain(..dropped);
    }
    Some(head.chars().chain(tail).collect())
}
