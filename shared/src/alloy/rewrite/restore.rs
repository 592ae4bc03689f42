//! Takes a switch apart, however Fleet has formatted it.

use super::{
    edits::Edits,
    module::{Module, arguments},
    pick::{self, mark_of_copy},
};
use crate::attributes::MARK_PREFIX;

/// Most contents are no switch, and are spared the parse.
fn parse_if_marked(contents: &str) -> Option<Module<'_>> {
    if contents.contains(MARK_PREFIX) { Module::parse(contents).ok() } else { None }
}

/// The mark that picks between two versions in these contents, or whose copies still stand there.
pub fn mark_of_switch(contents: &str) -> Option<String> {
    let module = parse_if_marked(contents)?;
    let of_copy = module.blocks().find_map(mark_of_copy);
    let mut all = module.blocks().flat_map(arguments);
    let mark = of_copy.or_else(|| all.find_map(|argument| Some(pick::find(contents, argument.attribute)?.mark)));
    mark.map(str::to_owned)
}

/// Whether a mark still picks between two versions in these contents.
pub fn has_picks(contents: &str) -> bool {
    let Some(module) = parse_if_marked(contents) else { return false };
    module.blocks().flat_map(arguments).any(|argument| pick::find(contents, argument.attribute).is_some())
}

/// What collectors without the mark run; `None` if the contents have nothing of a switch.
pub fn stable_version(contents: &str) -> Option<String> {
    let module = parse_if_marked(contents)?;
    let mut edits = Edits::default();
    for block in module.blocks() {
        if mark_of_copy(block).is_some() {
            edits.replace(block.span(), "");
            continue;
        }
        for argument in arguments(block) {
            let attribute = argument.attribute;
            let Some(found) = pick::find(contents, attribute) else { continue };
            match found.stable {
                Some(stable) => edits.replace(attribute.value_span(), &contents[stable]),
                None => edits.replace(attribute.offset..attribute.end, ""),
            }
        }
    }
    let restored = edits.apply(contents, 0..contents.len());
    (restored != contents).then(|| format!("{}\n", restored.trim_end()))
}

/// The copies in a switch, as text to put after other contents. They stay there until they have sent what they hold.
pub fn copies(contents: &str) -> String {
    let Some(module) = parse_if_marked(contents) else { return String::new() };
    let copies = module.blocks().filter(|block| mark_of_copy(block).is_some());
    copies.map(|block| format!("\n{}\n", &contents[block.span()])).collect()
}
