//! One pass over a pipeline, which resolves its names and infers its types for every release at once.
//!
//! Each fault is found together with the releases that it stops. [`Report`] turns that into a severity.

mod bodies;
mod conversions;
mod cycles;
mod declares;
mod expressions;
mod literals;
mod modules;
mod names;
mod references;
mod report;
mod scope;
mod secrets;
mod strays;
mod value_rules;
mod values;

pub use references::NAMESPACES;
use report::Report;

use super::{Settings, Statement, Table, blocks};
use crate::findings::Findings;

/// The state of the pass. Its steps are in the modules above, each named after what it checks.
struct Checker<'c, 'o> {
    table: &'static Table,
    settings: &'c Settings,
    report: Report<'c, 'o>,
    /// The labels of the `declare`s that Alloy will evaluate.
    used_declares: declares::Used<'c>,
    /// Whether the value at hand may be a password that lacks its quotes, so that no message may show it.
    in_secret: bool,
}

pub(super) fn check(text: &str, body: &[Statement<'_>], settings: &Settings, findings: &mut Findings<'_>) {
    let table = settings.table.unwrap_or_else(Table::built_in);
    let mut report = Report::new(text, table, settings.version, findings);
    if blocks(body).next().is_none() {
        report.always("alloy-empty", 0, || "the contents have no block, so this pipeline does nothing".into());
    }
    let mut checker = Checker { table, settings, report, used_declares: declares::Used::of(body), in_secret: false };
    checker.top_level(body);
    secrets::check(body, &mut checker.report);
    checker.report.finish();
}
