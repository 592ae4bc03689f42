//! The switch: the stable text, in which a collector's mark picks the new version's arguments and wires.

use std::collections::BTreeMap;

use super::{
    changes::{Side, pairs},
    edits::{Edits, end_of_label, end_of_name},
    module::{Module, arguments},
    pick::{CANARY_STAGE, Fallback, copy_suffix, pick},
    treatments::{self, Deferred, Preference, Treatment},
};
use crate::alloy::{Attribute, Block, blocks};

/// How a change reaches canaries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    /// The contents that every collector gets meanwhile; `None` if no part of the change can be switched.
    pub contents: Option<String>,
    /// The parts that canaries do not run.
    pub deferred: Vec<Deferred>,
}

/// Both versions in one text. Without the `mark` at the canary stage, it does what `stable` does.
pub fn switch(stable: &str, new: &str, mark: &str) -> Switch {
    let (Ok(stable), Ok(new)) = (Module::parse(stable), Module::parse(new)) else {
        return Switch::none("a version does not parse");
    };
    // Where transforms change places, the wires of both versions together run in a circle, unless one has copies.
    for preference in [Preference::Arguments, Preference::Copies] {
        let treatments = treatments::decide(&stable, &new, preference);
        let writer = Writer { stable: &stable, new: &new, treatments: &treatments, mark };
        let contents = writer.contents();
        if Module::parse(&contents).is_ok_and(|both| !has_cycle(&both)) {
            let contents = (contents != stable.text).then_some(contents);
            return Switch { contents, deferred: deferred(&treatments) };
        }
    }
    Switch::none("both versions do not fit in one text")
}

impl Switch {
    fn none(why: &'static str) -> Self {
        Self { contents: None, deferred: vec![Deferred { part: "contents".into(), why }] }
    }
}

fn deferred(treatments: &BTreeMap<String, Treatment>) -> Vec<Deferred> {
    let deferred = treatments.iter().filter_map(|(id, treatment)| match treatment {
        Treatment::Deferred(why) => Some(Deferred { part: id.clone(), why }),
        _ => None,
    });
    deferred.collect()
}

struct Writer<'t, 'a> {
    stable: &'t Module<'a>,
    new: &'t Module<'a>,
    treatments: &'t BTreeMap<String, Treatment>,
    mark: &'t str,
}

impl<'a> Writer<'_, 'a> {
    fn contents(&self) -> String {
        let mut edits = Edits::default();
        let mut copies = String::new();
        for block in self.new.blocks() {
            let treatment = self.treatments[&block.id()];
            if matches!(treatment, Treatment::Copy | Treatment::Bypass) {
                copies += &format!("\n{}\n", self.copy(block));
            }
            match (treatment, self.stable.block(&block.id())) {
                // Inside a `declare`, names mean that block's own components.
                (Treatment::Unchanged, _) if block.name == "declare" => {}
                (Treatment::Unchanged | Treatment::Arguments, Some(before)) => {
                    self.pick_arguments(before, block, &mut edits);
                }
                (Treatment::Bypass, Some(before)) => self.bypass(before, block, &mut edits),
                _ => {}
            }
        }
        edits.apply(self.stable.text, 0..self.stable.text.len()) + &copies
    }

    fn copy(&self, block: &Block<'a>) -> String {
        let mut edits = Edits::default();
        edits.insert(end_of_label(self.new.text, block), copy_suffix(self.mark));
        for argument in arguments(block) {
            self.rewire(argument.attribute, &mut edits);
        }
        edits.apply(self.new.text, block.span())
    }

    /// Points the references of a new argument at the copies.
    fn rewire(&self, attribute: &Attribute<'a>, edits: &mut Edits) {
        for reference in self.new.references_in(&attribute.value) {
            let id = reference.target.id();
            if self.treatments[&id] == Treatment::Copy {
                edits.insert(end_of_name(self.new.text, reference.offset, &id), copy_suffix(self.mark));
            }
        }
    }

    fn pick_arguments(&self, before: &Block<'a>, block: &Block<'a>, edits: &mut Edits) {
        for pair in pairs(before, block).into_iter().flatten() {
            let (new, is_rewired) = match pair.new {
                Side::Default(value) => (value.to_owned(), false),
                Side::Written(attribute) => {
                    let mut wires = Edits::default();
                    self.rewire(attribute, &mut wires);
                    let value = wires.apply(self.new.text, attribute.value_span());
                    let is_rewired = value != attribute.source;
                    (value, is_rewired)
                }
            };
            if pair.is_changed() || is_rewired {
                self.set(pair.block, pair.name(), pair.stable, &new, edits);
            }
        }
    }

    /// On a canary, the stable processor has no rules, and sends to its copy whatever that takes.
    fn bypass(&self, before: &Block<'a>, block: &Block<'a>, edits: &mut Edits) {
        let has_rules = |inner: &&Block<'a>| !["output", "debug_metrics"].contains(&&*inner.name);
        for rules in blocks(&before.body).filter(has_rules) {
            for argument in arguments(rules) {
                if !["context", "error_mode"].contains(&argument.attribute.name) {
                    self.set(rules, argument.attribute.name, Side::Written(argument.attribute), "[]", edits);
                }
            }
        }
        let (Some(output), Some(new_output)) = (output_of(before), output_of(block)) else { return };
        let to_copy = format!("[{}{}.input]", block.id(), copy_suffix(self.mark));
        for signal in ["metrics", "logs", "traces"] {
            let stable = output.attribute(signal).map(Side::Written);
            match (stable, new_output.attribute(signal)) {
                (stable, Some(_)) => self.set(output, signal, stable.unwrap_or(Side::Default("null")), &to_copy, edits),
                (Some(stable), None) => self.set(output, signal, stable, "[]", edits),
                (None, None) => {}
            }
        }
    }

    /// Gives canaries another value of one argument in a block of the stable text.
    fn set(&self, block: &Block<'a>, name: &str, stable: Side<'_, 'a>, new: &str, edits: &mut Edits) {
        match stable {
            Side::Written(attribute) => {
                let value = pick(self.mark, CANARY_STAGE, Fallback::Written(attribute.source), new);
                edits.replace(attribute.value_span(), value);
            }
            Side::Default(default) => {
                let value = pick(self.mark, CANARY_STAGE, Fallback::Default(default), new);
                edits.append_to(block, &format!("{name} = {value}"));
            }
        }
    }
}

fn output_of<'t, 'a>(component: &'t Block<'a>) -> Option<&'t Block<'a>> {
    blocks(&component.body).find(|inner| inner.name == "output")
}

/// Takes away the blocks that nothing refers to, until none is left or a circle is.
fn has_cycle(module: &Module<'_>) -> bool {
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for reference in module.blocks().flat_map(|block| module.references_of(block)) {
        *uses.entry(reference.target.id()).or_default() += 1;
    }
    let mut unused: Vec<&Block<'_>> = module.blocks().filter(|block| !uses.contains_key(&block.id())).collect();
    while let Some(block) = unused.pop() {
        for reference in module.references_of(block) {
            let left = uses.entry(reference.target.id()).or_default();
            *left -= 1;
            if *left == 0 {
                unused.push(reference.target);
            }
        }
    }
    uses.values().any(|left| *left > 0)
}
