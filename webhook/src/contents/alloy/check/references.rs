//! What a name in an expression stands for: a block, a loop variable, or a part of the standard library.

use fleet_shared::text::{clip, closest};

use super::{
    Checker,
    names::{Use, shown, suggestion},
    scope::{Custom, MOST_PARTS, Module, Scope, first_part},
    values::{Kind, Value},
};
use crate::contents::alloy::{Block, table::Releases};

/// The first parts of the names of Alloy's components.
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

/// The arguments that a pipeline has without declaring them.
pub(super) const SUPPLIED_BY_FLEET: [&str; 2] = ["attributes", "pipeline_exports"];

/// The most blocks that are searched for one that a reference may have meant.
const MOST_CANDIDATES: usize = 2000;

impl Checker<'_, '_> {
    pub(super) fn reference<'v>(&mut self, path: &'v str, offset: usize, scope: &'v Scope<'v>) -> Value<'v> {
        let resolved = self.block_reference(path, offset, scope).or_else(|| variable(path, scope));
        let (kind, mut fields) = resolved.or_else(|| self.library(path, offset)).unwrap_or_else(|| {
            self.undefined(path, offset, scope);
            (Kind::ANY, "")
        });
        let mut value = Value { offset, kind };
        while !fields.is_empty() {
            let (field, rest) = first_part(fields);
            value = self.field(value, field, offset);
            fields = rest;
        }
        value
    }

    /// The block that `path` starts with, and the rest of the path.
    fn block_reference<'v>(&self, path: &'v str, offset: usize, scope: &'v Scope<'v>) -> Option<(Kind<'v>, &'v str)> {
        let (owner, (index, fields)) = scope.visible().find_map(|scope| Some((scope, scope.find(path)?)))?;
        let block = owner.blocks[index];
        let kind = match (&*block.name, owner.custom(&block.name)) {
            ("argument", _) => Kind::Argument,
            ("export" | "declare" | "foreach", _) => return None,
            (name, Some((_, _, Custom::Declared(interface)))) => Kind::Instance(name, interface),
            (_, Some((_, _, Custom::Imported))) => Kind::ANY,
            (_, None) => self.exports_of(block).unwrap_or(Kind::ANY),
        };
        owner.depend_on(index, offset);
        Some((kind, fields))
    }

    fn exports_of<'v>(&self, block: &'v Block<'v>) -> Option<Kind<'v>> {
        let history = self.table.components.get(&*block.name).filter(|_| !block.label.is_empty())?;
        let within = history.present & self.report.releases;
        // A component may have gained its exports in a later release.
        let (_, newest) = history.within(within).next()?;
        Some(Kind::Component(&block.name, newest.exports?, within))
    }

    fn library<'v>(&mut self, path: &'v str, offset: usize) -> Option<(Kind<'v>, &'v str)> {
        let table = self.table;
        let (root, after_root) = first_part(path);
        let (name, fields) = match first_part(after_root) {
            _ if !table.library_namespaces.contains(root) => (root, after_root),
            ("", _) => return Some((Kind::ANY, "")),
            (member, fields) => (&path[..root.len() + 1 + member.len()], fields),
        };
        let Some(history) = table.library.get(name) else {
            return (name != root).then(|| (self.unknown_builtin(root, name, offset), ""));
        };
        let used = Use { rule: "alloy-identifier", name, offset, within: self.report.releases };
        let within = self.availability(used, history);
        let Some((_, newest)) = history.within(within).next() else { return Some((Kind::ANY, "")) };
        self.stability(Use { within, ..used }, Releases::NONE, history.wherever(|builtin| builtin.experimental));
        if let Some(successor) = &newest.superseded_by {
            self.report.always("alloy-deprecated", offset, || match successor.as_str() {
                "" => format!("{name} is deprecated"),
                successor => format!("{name} is deprecated; use {successor}"),
            });
        }
        let kind = if newest.takes.is_some() { Kind::Function(name, history, within) } else { Kind::Of(&newest.gives) };
        Some((kind, fields))
    }

    fn unknown_builtin(&mut self, namespace: &str, name: &str, offset: usize) -> Kind<'static> {
        let table = self.table;
        self.unless_newer("alloy-identifier", offset, true, || {
            let known = table.library.keys().map(|known| &**known);
            let mut siblings: Vec<_> = known.clone().filter(|known| first_part(known).0 == namespace).collect();
            siblings.sort_unstable();
            let kind = if namespace == "constants" { "constant" } else { "function" };
            match suggestion(name, known).as_str() {
                "" => format!("there is no {kind} {}; Alloy has {}", shown(name), siblings.join(", ")),
                hint => format!("there is no {kind} {}{hint}", shown(name)),
            }
        });
        Kind::ANY
    }

    fn undefined(&mut self, path: &str, offset: usize, scope: &Scope<'_>) {
        let (root, _) = first_part(path);
        let is_component = NAMESPACES.contains(&root);
        if scope.chain().any(|outer| outer.find(path).is_some()) && scope.find(path).is_none() {
            let advice = "which cannot see it; pass it as an argument";
            let message = || format!("{} is outside this declare block, {advice}", clip(path, 200));
            return match self.report.dormant && is_component {
                true => self.report.doubt("alloy-reference", offset, message),
                false => self.report.fault("alloy-identifier", offset, message),
            };
        }
        if is_component {
            // The path may stop short of a block's label, which an index then supplies.
            if !self.report.text[offset..].strip_prefix(path).is_some_and(|rest| rest.trim_start().starts_with('[')) {
                self.report.always("alloy-reference", offset, || undefined_component(path, scope));
            }
        } else if root == "argument" || scope.custom(root).is_some() {
            self.report.fault("alloy-identifier", offset, || undefined_component(path, scope));
        } else if self.in_secret {
            self.report.fault("alloy-identifier", offset, || "this name is not defined; text needs quotes".into());
        } else {
            let table = self.table;
            self.unless_newer("alloy-identifier", offset, true, || {
                let library = table.library.keys().map(|known| &**known);
                let qualified = library.clone().filter(|known| first_part(known).1 == root).min();
                let ids = candidates(scope);
                let hint = match qualified {
                    Some(meant) => format!("; did you mean {meant}?"),
                    None => suggestion(without_export(path), library.chain(ids.iter().map(String::as_str))),
                };
                let hint = if hint.is_empty() && root == path { "; text needs quotes".into() } else { hint };
                format!("{} is not defined{hint}", shown(path))
            });
        }
    }
}

/// A loop variable, or something that Alloy or Fleet supplies.
fn variable<'v>(path: &'v str, scope: &Scope<'_>) -> Option<(Kind<'v>, &'v str)> {
    let (root, fields) = first_part(path);
    for scope in scope.chain() {
        match scope.module {
            Module::Template { variable: Some(name), item } if name == root => return Some((Kind::Of(item), fields)),
            // A variable whose name is computed could be any name.
            Module::Template { variable: None, .. } => return Some((Kind::ANY, "")),
            _ => {}
        }
    }
    let in_pipeline = || scope.visible().any(|scope| matches!(scope.module, Module::Pipeline));
    match (root, first_part(fields)) {
        ("module_path", _) | ("argument", ("", _)) => Some((Kind::ANY, "")),
        ("argument", (label, fields)) if SUPPLIED_BY_FLEET.contains(&label) && in_pipeline() => {
            Some((Kind::Argument, fields))
        }
        _ => None,
    }
}

fn candidates(scope: &Scope<'_>) -> Vec<String> {
    let blocks = scope.visible().flat_map(|scope| &scope.blocks).take(MOST_CANDIDATES);
    let mut ids: Vec<String> = blocks.map(|block| block.id()).collect();
    ids.sort_unstable();
    ids
}

/// The last part of a long path is most likely an export, such as `.receiver`, and not part of a name.
fn without_export(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some((start, last)) if last == "value" || path.matches('.').count() > 2 => start,
        _ => path,
    }
}

fn undefined_component(path: &str, scope: &Scope<'_>) -> String {
    let ids = candidates(scope);
    let known = || ids.iter().map(String::as_str);
    let component = without_export(path);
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
        None if path.starts_with("argument.") => format!("{} has no argument block here", clip(component, 200)),
        None => format!(
            "{} is not defined in this pipeline, and pipelines cannot see each other's components",
            clip(component, 200)
        ),
    }
}
