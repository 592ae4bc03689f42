//! How two versions of a block differ.

use super::catalog;
use crate::alloy::{Attribute, Block, Expression, Statement, blocks};

/// One argument, in a block that both versions have.
pub(super) struct Pair<'t, 'a> {
    pub(super) path: String,
    pub(super) stable: Side<'t, 'a>,
    pub(super) new: Side<'t, 'a>,
    /// The stable version's block, which has it or lacks it.
    pub(super) block: &'t Block<'a>,
}

/// An argument in one version.
#[derive(Clone, Copy)]
pub(super) enum Side<'t, 'a> {
    Written(&'t Attribute<'a>),
    Default(&'static str),
}

impl Pair<'_, '_> {
    pub(super) fn is_changed(&self) -> bool {
        match (self.stable, self.new) {
            (Side::Written(stable), Side::Written(new)) => !same_value(&stable.value, &new.value),
            _ => true,
        }
    }

    pub(super) fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}

/// The arguments of two versions of a component; `None` if they differ in more than values.
pub(super) fn pairs<'t, 'a>(stable: &'t Block<'a>, new: &'t Block<'a>) -> Option<Vec<Pair<'t, 'a>>> {
    let component = &stable.name;
    let mut found = Vec::new();
    let mut waiting = vec![(String::new(), stable, new)];
    while let Some((prefix, stable, new)) = waiting.pop() {
        let added = attributes(new).filter(|attribute| stable.attribute(attribute.name).is_none());
        for attribute in attributes(stable).chain(added) {
            let path = format!("{prefix}{}", attribute.name);
            let side = |block: &'t Block<'a>| match block.attribute(attribute.name) {
                Some(written) => Some(Side::Written(written)),
                None => catalog::default_of(component, &path).map(Side::Default),
            };
            found.push(Pair { stable: side(stable)?, new: side(new)?, block: stable, path });
        }
        if !blocks(&stable.body).map(Block::id).eq(blocks(&new.body).map(Block::id)) {
            return None;
        }
        for (stable, new) in blocks(&stable.body).zip(blocks(&new.body)) {
            waiting.push((format!("{prefix}{}.", stable.name), stable, new));
        }
    }
    Some(found)
}

/// Whether they differ in layout, comments and the order of arguments at most.
pub(super) fn same_block<'a>(stable: &Block<'a>, new: &Block<'a>) -> bool {
    pairs(stable, new).is_some_and(|pairs| !pairs.iter().any(Pair::is_changed))
}

fn attributes<'t, 'a>(block: &'t Block<'a>) -> impl Iterator<Item = &'t Attribute<'a>> {
    block.body.iter().filter_map(|statement| match statement {
        Statement::Attribute(attribute) => Some(attribute),
        Statement::Block(_) => None,
    })
}

fn same_value(a: &Expression<'_>, b: &Expression<'_>) -> bool {
    use Expression::{Bool, Computed, List, Null, Number, Object, Operation, Reference, Text};
    match (a, b) {
        (Null, Null) => true,
        (Bool(a), Bool(b)) => a == b,
        (Number(a, a_is_negative), Number(b, b_is_negative)) => a == b && a_is_negative == b_is_negative,
        (Text(a), Text(b)) | (Reference(a, _), Reference(b, _)) => a == b,
        (Operation(a, _), Operation(b, _)) => a == b,
        (List(a), List(b)) | (Computed(a), Computed(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Object(a), Object(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && same_value(&a.1, &b.1))
        }
        _ => false,
    }
}
