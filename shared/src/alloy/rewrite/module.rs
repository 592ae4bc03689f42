//! One version of a pipeline, parsed: its top-level blocks, their arguments, and what those refer to.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{self, Role};
use crate::{
    alloy::{Attribute, Block, Expression, Signal, Statement, SyntaxError, blocks, parse, parser::UNCHECKED_CONTENTS},
    budget,
};

pub(super) struct Module<'a> {
    pub(super) text: &'a str,
    body: Vec<Statement<'a>>,
    /// Places in `body`, by the blocks' IDs.
    places: BTreeMap<String, usize>,
    /// The labels of `declare` and `import` blocks, which hide components of the same first name.
    namespaces: BTreeSet<String>,
}

/// An attribute at any depth of a component.
#[derive(Clone)]
pub(super) struct Argument<'t, 'a> {
    /// Its name after those of the blocks around it, as in `endpoint.url`.
    pub(super) path: String,
    pub(super) attribute: &'t Attribute<'a>,
}

/// One use of a top-level block.
pub(super) struct Reference<'t, 'a> {
    pub(super) target: &'t Block<'a>,
    /// What follows the target's ID, such as `receiver`.
    pub(super) export: &'t str,
    /// All of it, and where it starts.
    pub(super) path: &'t str,
    pub(super) offset: usize,
}

impl<'a> Module<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        let body = budget::ensure(UNCHECKED_CONTENTS, || parse(text))?;
        let mut places = BTreeMap::new();
        let mut namespaces = BTreeSet::new();
        for (place, statement) in body.iter().enumerate() {
            let Statement::Block(block) = statement else { continue };
            places.insert(block.id(), place);
            if block.name == "declare" || block.name.starts_with("import.") {
                namespaces.insert(block.label.to_string());
            }
        }
        Ok(Self { text, body, places, namespaces })
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block<'a>> {
        blocks(&self.body)
    }

    pub(super) fn block(&self, id: &str) -> Option<&Block<'a>> {
        match &self.body[*self.places.get(id)?] {
            Statement::Block(block) => Some(block),
            Statement::Attribute(_) => None,
        }
    }

    pub(super) fn role(&self, block: &Block<'_>) -> Role {
        let namespace = block.name.split('.').next().unwrap_or_default();
        if self.namespaces.contains(namespace) { Role::Nested } else { catalog::role(&block.name) }
    }

    /// The uses of this module's blocks in a value.
    pub(super) fn references_in<'t>(&'t self, value: &'t Expression<'a>) -> Vec<Reference<'t, 'a>> {
        let mut references = Vec::new();
        for part in parts(value) {
            let Expression::Reference(path, offset) = part else { continue };
            references.extend(self.resolve(path, *offset));
        }
        references
    }

    /// The same in all arguments of a block.
    pub(super) fn references_of<'t>(&'t self, block: &'t Block<'a>) -> Vec<Reference<'t, 'a>> {
        // Inside a `declare`, names mean that block's own components.
        if block.name == "declare" {
            return Vec::new();
        }
        arguments(block).iter().flat_map(|argument| self.references_in(&argument.attribute.value)).collect()
    }

    /// The blocks that refer to each ID.
    pub(super) fn referrers(&self) -> BTreeMap<String, Vec<&Block<'a>>> {
        let mut referrers: BTreeMap<String, Vec<&Block<'a>>> = BTreeMap::new();
        for block in self.blocks() {
            let targets: BTreeSet<String> = self.references_of(block).iter().map(|used| used.target.id()).collect();
            for target in targets {
                referrers.entry(target).or_default().push(block);
            }
        }
        referrers
    }

    fn resolve<'t>(&'t self, path: &'t str, offset: usize) -> Option<Reference<'t, 'a>> {
        let mut ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
        ends.find_map(|end| {
            let target = self.block(&path[..end])?;
            Some(Reference { target, export: path.get(end + 1..).unwrap_or_default(), path, offset })
        })
    }
}

impl Reference<'_, '_> {
    /// What it takes, if it is a receiver.
    pub(super) fn signal(&self) -> Option<Signal> {
        Signal::received_by(&self.target.name, self.export)
    }

    pub(super) fn is_targets(&self) -> bool {
        self.export == "targets" || (self.target.name == "discovery.relabel" && self.export == "output")
    }
}

/// Every attribute of a block and of the blocks inside it.
pub(super) fn arguments<'t, 'a>(block: &'t Block<'a>) -> Vec<Argument<'t, 'a>> {
    let mut found = Vec::new();
    let mut waiting = vec![(String::new(), block)];
    while let Some((prefix, block)) = waiting.pop() {
        for statement in &block.body {
            let path = format!("{prefix}{}", statement.name());
            match statement {
                Statement::Attribute(attribute) => found.push(Argument { path, attribute }),
                Statement::Block(inner) => waiting.push((path + ".", inner)),
            }
        }
    }
    found
}

/// A value and every value inside it.
pub(super) fn parts<'t, 'a>(value: &'t Expression<'a>) -> Vec<&'t Expression<'a>> {
    let mut found = Vec::new();
    let mut waiting = vec![value];
    while let Some(part) = waiting.pop() {
        found.push(part);
        match part {
            Expression::List(items) | Expression::Computed(items) => waiting.extend(items),
            Expression::Object(fields) => waiting.extend(fields.iter().map(|(_, field)| field)),
            _ => {}
        }
    }
    found
}
