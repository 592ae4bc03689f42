//! What the blocks of one module define, and what they can see of the modules around it.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use super::{cycles::Edge, declares::Interface};
use crate::contents::alloy::{Block, Statement, blocks, table::Type};

/// What kind of module a body is.
#[derive(Clone, Copy)]
pub(super) enum Module<'s> {
    /// The contents themselves, which Fleet wraps in a `declare`.
    Pipeline,
    /// A collector's own configuration.
    Main,
    Declare,
    /// The `template` of a `foreach`, with the name of its variable if that is written out, and its type.
    Template {
        variable: Option<&'s str>,
        item: &'static Type,
    },
}

/// What the name of a block that is not Alloy's own stands for.
#[derive(Clone, Copy)]
pub(super) enum Custom<'s> {
    Declared(&'s Interface<'s>),
    Imported,
}

pub(super) struct Scope<'s> {
    pub(super) module: Module<'s>,
    outer: Option<&'s Scope<'s>>,
    pub(super) blocks: Vec<&'s Block<'s>>,
    /// The index of the first block of each name and label.
    by_id: HashMap<(&'s str, &'s str), usize>,
    has_unlabelled: bool,
    /// The `declare` and `import` blocks, by their labels. Only a `declare` has an interface.
    definitions: HashMap<&'s str, (usize, Option<Interface<'s>>)>,
    /// The block that is being checked, from which each dependency that is found starts.
    pub(super) current: Cell<usize>,
    pub(super) edges: RefCell<Vec<Edge>>,
}

/// No component's name and label have more parts than this.
pub(super) const MOST_PARTS: usize = 8;

/// A path up to its first dot, and what follows the dot. Parts are too short for `split_once` to pay off.
pub(super) fn first_part(path: &str) -> (&str, &str) {
    match path.bytes().position(|byte| byte == b'.') {
        Some(dot) => (&path[..dot], &path[dot + 1..]),
        None => (path, ""),
    }
}

impl<'s> Scope<'s> {
    pub(super) fn new(body: &'s [Statement<'s>], module: Module<'s>, outer: Option<&'s Scope<'s>>) -> Self {
        let blocks: Vec<_> = blocks(body).collect();
        let mut by_id = HashMap::with_capacity_and_hasher(blocks.len(), Default::default());
        let mut definitions = HashMap::default();
        for (index, block) in blocks.iter().enumerate() {
            by_id.entry((&*block.name, &*block.label)).or_insert(index);
            if block.name == "declare" {
                definitions.insert(&*block.label, (index, Some(Interface::of(block))));
            } else if block.name.starts_with("import.") {
                definitions.insert(&*block.label, (index, None));
            }
        }
        let edges = RefCell::new(Vec::with_capacity(2 * blocks.len()));
        let has_unlabelled = blocks.iter().any(|block| block.label.is_empty());
        Self { module, outer, blocks, by_id, has_unlabelled, definitions, current: Cell::new(0), edges }
    }

    /// The first block with this one's name and label.
    pub(super) fn first_like<'b>(&'b self, block: &'b Block<'b>) -> &'b Block<'b> {
        self.by_id.get(&(&*block.name, &*block.label)).map_or(block, |index| self.blocks[*index])
    }

    /// This scope and each one around it.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Scope<'s>> + Clone {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    /// The scopes whose blocks can be referred to. A template sees the blocks around it; a `declare` does not.
    pub(super) fn visible(&self) -> impl Iterator<Item = &Scope<'s>> + Clone {
        let templates = self.chain().filter(|scope| matches!(scope.module, Module::Template { .. }));
        std::iter::once(self).chain(templates.filter_map(|template| template.outer))
    }

    /// The block of this scope whose name and label `path` starts with: its index, and the rest of the path.
    pub(super) fn find<'p>(&self, path: &'p str) -> Option<(usize, &'p str)> {
        let mut end = first_part(path).0.len();
        for _ in 0..MOST_PARTS {
            let name = path.get(..end)?;
            let after_name = path.get(end + 1..).unwrap_or_default();
            let (label, after_label) = first_part(after_name);
            if let Some(index) = self.by_id.get(&(name, label)) {
                return Some((*index, after_label));
            }
            // A block that lacks its label has its own finding, and needs none for each reference too.
            if self.has_unlabelled
                && let Some(index) = self.by_id.get(&(name, ""))
            {
                return Some((*index, after_name));
            }
            end += 1 + label.len();
        }
        None
    }

    /// The `declare` or `import` that a block of this name is an instance of, and the scope and index that it has.
    pub(super) fn custom(&self, name: &str) -> Option<(&Scope<'s>, usize, Custom<'_>)> {
        let mut defining = self.chain().filter(|scope| !scope.definitions.is_empty());
        defining.find_map(|scope| {
            let (index, interface) = scope.definitions.get(name.split('.').next()?)?;
            Some((scope, *index, interface.as_ref().map_or(Custom::Imported, Custom::Declared)))
        })
    }

    /// The labels of the `declare`s that can be used here.
    pub(super) fn declared(&self) -> impl Iterator<Item = &'s str> + Clone {
        let all = self.chain().flat_map(|scope| &scope.definitions);
        all.filter(|(_, (_, interface))| interface.is_some()).map(|(label, _)| *label)
    }

    /// Records that the current block needs the one at `index`, because of what is written at `offset`.
    pub(super) fn depend_on(&self, index: usize, offset: usize) {
        self.edges.borrow_mut().push(Edge { from: self.current.get(), to: index, offset });
    }
}
