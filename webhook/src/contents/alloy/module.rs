//! What a module may not hold. Fleet wraps each pipeline in `declare`, so it runs as one.

use fleet_shared::yaml::Position;
use foldhash::{HashMap, HashSet};

use super::{Block, Report, Statement, blocks};

/// Blocks that configure the whole process.
const PROCESS_WIDE: [&str; 9] =
    ["logging", "tracing", "remotecfg", "http", "livedebugging", "cluster", "labelstore", "otel", "ui"];

pub(super) fn check(body: &[Statement<'_>], report: &mut Report<'_, '_>) {
    module(body, &HashSet::default(), report);
}

fn module(body: &[Statement<'_>], declared_outside: &HashSet<&str>, report: &mut Report<'_, '_>) {
    let mut declared = declared_outside.clone();
    declared.extend(
        blocks(body)
            .filter(|block| block.name == "declare")
            .map(|block| &*block.label)
            .filter(|label| PROCESS_WIDE.contains(label)),
    );
    let mut seen = HashMap::with_capacity_and_hasher(body.len(), Default::default());
    for statement in body {
        let block = match statement {
            Statement::Block(block) => block,
            Statement::Attribute(attribute) => {
                let message =
                    || format!("{} is outside any block, where a module can hold no attribute", attribute.name);
                report.at(attribute.offset, "alloy-module", false, message);
                continue;
            }
        };
        if PROCESS_WIDE.contains(&&*block.name) && !declared.contains(&*block.name) {
            report.at(block.offset, "alloy-module", false, || {
                format!("{} is not allowed in a pipeline, which runs as a module; put it in the collector's own configuration", block.name)
            });
        }
        let first = *seen.entry((&block.name, &block.label)).or_insert(block.offset);
        if first != block.offset {
            let text = report.text;
            report.at(block.offset, "alloy-duplicate", false, || {
                format!(
                    "{} is already defined on line {}; give this block another label",
                    block.id(),
                    Position::of_offset(text, first).line
                )
            });
        }
        match &*block.name {
            "declare" if block.label == "declare" => {
                report.at(block.offset, "alloy-module", false, || {
                    "declare cannot be the label of a declare block".into()
                });
            }
            "declare" => module(&block.body, &declared, report),
            "foreach" => blocks(&block.body)
                .filter(|inner| inner.name == "template")
                .for_each(|template| module(&template.body, &declared, report)),
            _ => repeated_attributes(block, report),
        }
    }
}

fn repeated_attributes(block: &Block<'_>, report: &mut Report<'_, '_>) {
    let mut names = Vec::new();
    for statement in &block.body {
        match statement {
            Statement::Block(inner) => repeated_attributes(inner, report),
            Statement::Attribute(attribute) => names.push((attribute.name, attribute.offset)),
        }
    }
    names.sort_unstable();
    for pair in names.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        report.at(pair[1].1, "alloy-duplicate", false, || format!("{} is set twice in this block", pair[1].0));
    }
}
