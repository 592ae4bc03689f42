//! Finds references to components that the pipeline does not define.

use std::{cell::OnceCell, collections::BTreeSet};

use fleet_shared::text::{clip, closest};
use foldhash::HashSet;

use super::{Expression, Report, Statement, blocks};

/// Only references that start with one of these are judged. Any other name may be a function, an
/// argument or something that Fleet supplies.
pub const NAMESPACES: [&str; 11] = [
    "prometheus",
    "loki",
    "otelcol",
    "discovery",
    "pyroscope",
    "local",
    "remote",
    "faro",
    "beyla",
    "mimir",
    "database_observability",
];

/// No component's name and label have more parts than this.
const MOST_PARTS: usize = 8;

/// The blocks of one module or `foreach` template.
struct Scope<'s> {
    ids: HashSet<String>,
    /// The same in order, which only a reference that is not among them needs.
    sorted: OnceCell<BTreeSet<String>>,
    /// The loop variable of a `foreach`.
    variable: Option<&'s str>,
    outer: Option<&'s Scope<'s>>,
    /// A template sees the blocks around it; a `declare` does not.
    sees_outer: bool,
}

impl Scope<'_> {
    fn defines(&self, path: &str) -> bool {
        let ends = path
            .bytes()
            .enumerate()
            .filter_map(|(at, byte)| (byte == b'.').then_some(at))
            .chain([path.len()])
            .take(MOST_PARTS);
        ends.map(|end| &path[..end]).any(|start| self.ids.contains(start) || self.variable == Some(start))
    }

    fn sorted(&self) -> &BTreeSet<String> {
        self.sorted.get_or_init(|| self.ids.iter().cloned().collect())
    }

    /// Whether `path` stops short of a block's label, which an index can then supply.
    fn continues(&self, path: &str) -> bool {
        let start = format!("{path}.");
        self.sorted().range(start.clone()..).next().is_some_and(|id| id.starts_with(&start))
    }

    fn visible(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.outer.filter(|_| scope.sees_outer))
    }
}

pub(super) fn check(body: &[Statement<'_>], report: &mut Report<'_, '_>) {
    module(body, None, None, report);
}

fn module(
    body: &[Statement<'_>],
    outer: Option<(&Scope<'_>, bool)>,
    variable: Option<&str>,
    report: &mut Report<'_, '_>,
) {
    let mut ids = HashSet::with_capacity_and_hasher(body.len(), Default::default());
    ids.extend(blocks(body).map(|block| block.id()));
    let scope = Scope {
        ids,
        sorted: OnceCell::new(),
        variable,
        outer: outer.map(|(scope, _)| scope),
        sees_outer: outer.is_some_and(|(_, sees)| sees),
    };
    for block in blocks(body) {
        if block.name == "declare" {
            module(&block.body, Some((&scope, false)), None, report);
            continue;
        }
        for statement in &block.body {
            match statement {
                Statement::Block(template) if block.name == "foreach" && template.name == "template" => {
                    module(&template.body, Some((&scope, true)), block.text("var"), report);
                }
                other => within(other, &scope, report),
            }
        }
    }
}

fn within(statement: &Statement<'_>, scope: &Scope<'_>, report: &mut Report<'_, '_>) {
    match statement {
        Statement::Block(block) => block.body.iter().for_each(|inner| within(inner, scope, report)),
        Statement::Attribute(attribute) => value(&attribute.value, scope, report),
    }
}

fn value(expression: &Expression<'_>, scope: &Scope<'_>, report: &mut Report<'_, '_>) {
    match expression {
        Expression::List(items) | Expression::Computed(items) => {
            items.iter().for_each(|item| value(item, scope, report))
        }
        Expression::Object(fields) => fields.iter().for_each(|(_, field)| value(field, scope, report)),
        Expression::Reference(path, offset) => reference(path, *offset, scope, report),
        _ => {}
    }
}

fn reference(path: &str, offset: usize, scope: &Scope<'_>, report: &mut Report<'_, '_>) {
    let namespace = path.split('.').next().unwrap_or_default();
    if !NAMESPACES.contains(&namespace)
        || scope.visible().any(|scope| scope.defines(path))
        || scope.visible().any(|scope| scope.continues(path))
    {
        return;
    }
    // This fails only if the declare is used, so it is no more than doubtful.
    if std::iter::successors(scope.outer, |scope| scope.outer).any(|scope| scope.defines(path)) {
        let message = || {
            format!("{} is outside this declare block, which cannot see it; pass it as an argument", clip(path, 200))
        };
        return report.at(offset, "alloy-reference", true, message);
    }
    report.at(offset, "alloy-reference", false, || {
        let known = || scope.visible().flat_map(Scope::sorted).map(String::as_str);
        // The last part is most likely an export, such as .receiver, and not part of the name.
        let component =
            if path.matches('.').count() > 2 { path.rsplit_once('.').map_or(path, |(start, _)| start) } else { path };
        let shorter = path.rmatch_indices('.').take(MOST_PARTS).map(|(dot, _)| &path[..dot]);
        let guess = [component].into_iter().chain(shorter).find_map(|name| Some((name, closest(name, known())?)));
        let sibling = || {
            let kind = &component[..=component.rfind('.')?];
            known().find(|id| kind.matches('.').count() > 1 && id.starts_with(kind)).map(|id| (component, id))
        };
        match guess.or_else(sibling) {
            Some((name, id)) => {
                format!("{} is not defined in this pipeline; did you mean {}?", clip(name, 200), clip(id, 200))
            }
            None => format!(
                "{} is not defined in this pipeline, and pipelines cannot see each other's components",
                clip(component, 200)
            ),
        }
    });
}
