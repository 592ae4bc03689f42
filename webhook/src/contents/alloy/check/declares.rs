//! A pipeline's own components: what each `declare` takes and gives, and whether its instances agree.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};

use super::{
    Checker,
    names::{shown, suggestion},
    scope::Scope,
};
use crate::contents::alloy::{Block, Expression, Statement, blocks, table::Type};

/// What a `declare` shows to its users.
pub(super) struct Interface<'s> {
    /// Whether each argument is required.
    arguments: HashMap<&'s str, bool>,
    required: usize,
    /// Each export's type, once the body has been checked.
    pub(super) exports: HashMap<&'s str, Cell<&'static Type>>,
}

impl<'s> Interface<'s> {
    pub(super) fn of(declare: &'s Block<'s>) -> Self {
        let named = |name: &'static str| blocks(&declare.body).filter(move |block| block.name == name);
        let arguments: HashMap<_, _> = named("argument").map(|block| (&*block.label, is_required(block))).collect();
        let required = arguments.values().filter(|required| **required).count();
        let exports = named("export").map(|block| (&*block.label, Cell::new(&Type::Any))).collect();
        Self { arguments, required, exports }
    }
}

/// Whether an `argument` block is sure to need a value.
pub(super) fn is_required(argument: &Block<'_>) -> bool {
    let optional = argument.attribute("optional").map(|attribute| &attribute.value);
    matches!(optional, None | Some(Expression::Bool(false) | Expression::Null))
}

/// The labels of the `declare`s that are used, directly or through others.
pub(super) struct Used<'s>(Option<HashSet<&'s str>>);

impl<'s> Used<'s> {
    pub(super) fn of(body: &'s [Statement<'s>]) -> Self {
        let mut waiting: HashMap<&str, Vec<&[Statement<'_>]>> = HashMap::default();
        let mut used = HashSet::default();
        // A file of nothing but definitions is a module for others to import, and all of it counts.
        if blocks(body).all(|block| block.name == "declare" || block.name.starts_with("import.")) {
            return Self(None);
        }
        if !blocks(body).any(|block| block.name == "declare" || block.name == "foreach") {
            return Self(None);
        }
        let mut evaluated = vec![body];
        while let Some(body) = evaluated.pop() {
            for block in blocks(body) {
                match &*block.name {
                    "declare" if used.contains(&*block.label) => evaluated.push(&block.body),
                    "declare" => waiting.entry(&block.label).or_default().push(&block.body),
                    "foreach" | "template" if !block.body.is_empty() => evaluated.push(&block.body),
                    _ => {}
                }
                used.insert(&*block.name);
                evaluated.extend(waiting.remove(&*block.name).unwrap_or_default());
            }
        }
        Self(Some(used))
    }

    pub(super) fn contains(&self, label: &str) -> bool {
        self.0.as_ref().is_none_or(|used| used.contains(label))
    }
}

impl Checker<'_, '_> {
    /// Checks a block whose component is declared in the pipeline or, with no `interface`, imported.
    pub(super) fn instance(&mut self, block: &Block<'_>, interface: Option<&Interface<'_>>, scope: &Scope<'_>) {
        self.unknown_body(block, scope);
        let name = shown(&block.name);
        let mut given = HashSet::default();
        for statement in &block.body {
            let argument = statement.name();
            if let Statement::Block(inner) = statement {
                let message = || format!("{name} takes only arguments; write {} = ...", shown(argument));
                self.report.fault("alloy-argument", inner.offset, message);
                continue;
            }
            let Some(Interface { arguments, .. }) = interface else { continue };
            match arguments.get(argument) {
                Some(true) => drop(given.insert(argument)),
                Some(false) => {}
                None => self.report.fault("alloy-argument", statement.offset(), || {
                    let hint = suggestion(argument, arguments.keys().copied());
                    format!("the declare {name} has no argument {}{hint}", shown(argument))
                }),
            }
        }
        if let Some(Interface { arguments, .. }) = interface.filter(|interface| given.len() < interface.required) {
            self.report.fault("alloy-argument", block.offset, || {
                let missing = arguments.iter().filter(|(argument, required)| **required && !given.contains(*argument));
                let first = missing.map(|(argument, _)| *argument).min().unwrap_or_default();
                format!("{name} needs the argument {}", shown(first))
            });
        }
    }
}
