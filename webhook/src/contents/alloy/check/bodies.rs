//! The arguments and inner blocks of one block, against what the table says it may hold.

use super::{
    Checker,
    names::Use,
    scope::Scope,
    values::{Kind, Value},
};
use crate::contents::{
    alloy::{
        Attribute, Block, Statement,
        table::{BodyId, History, Member, Releases},
    },
    secrets::is_secret_name,
};

/// A block that is being checked, and the blocks around it up to its component.
#[derive(Clone, Copy)]
pub(super) struct Place<'p> {
    pub(super) block: &'p Block<'p>,
    pub(super) body: BodyId,
    /// The releases that have this block at this place.
    pub(super) within: Releases,
    pub(super) outer: Option<&'p Place<'p>>,
}

impl Checker<'_, '_> {
    /// Checks a top-level block. With no `body`, it may hold anything.
    pub(super) fn body(&mut self, block: &Block<'_>, body: Option<BodyId>, within: Releases, scope: &Scope<'_>) {
        self.body_for_value(block, body, within, scope, "");
    }

    /// The same, and gives what the argument `wanted` holds.
    pub(super) fn body_for_value<'v>(
        &mut self,
        block: &'v Block<'v>,
        body: Option<BodyId>,
        within: Releases,
        scope: &'v Scope<'v>,
        wanted: &str,
    ) -> Kind<'v> {
        match body {
            Some(body) => self.members(block, &Place { block, body, within, outer: None }, scope, wanted),
            None => {
                self.unknown_body(block, scope);
                Kind::ANY
            }
        }
    }

    /// Checks what holds for any block: its references resolve, and no argument is set twice.
    pub(super) fn unknown_body(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        self.repeated_arguments(block);
        for statement in block.body.iter().filter(|statement| !is_template(block, statement)) {
            self.unknown_statement(statement, scope);
        }
    }

    fn unknown_statement(&mut self, statement: &Statement<'_>, scope: &Scope<'_>) {
        match statement {
            Statement::Block(inner) => self.unknown_body(inner, scope),
            Statement::Attribute(attribute) => drop(self.value_of(attribute, scope)),
        }
    }

    fn value_of<'v>(&mut self, attribute: &'v Attribute<'v>, scope: &'v Scope<'v>) -> Value<'v> {
        self.in_secret = is_secret_name(attribute.name) && !attribute.source.contains('.');
        let offset = self.report.offset_of(attribute.source).unwrap_or(attribute.offset);
        self.infer(&attribute.value, offset, scope)
    }

    fn repeated_arguments(&mut self, block: &Block<'_>) {
        if block.body.len() < 2 {
            return;
        }
        let arguments = block.body.iter().filter(|statement| matches!(statement, Statement::Attribute(_)));
        let mut names: Vec<_> = arguments.map(|argument| (argument.name(), argument.offset())).collect();
        names.sort_unstable();
        for pair in names.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            self.report.always("alloy-duplicate", pair[1].1, || format!("{} is set twice in this block", pair[1].0));
        }
    }

    fn members<'v>(&mut self, block: &'v Block<'v>, place: &Place<'_>, scope: &'v Scope<'v>, wanted: &str) -> Kind<'v> {
        self.repeated_arguments(block);
        let body = self.table.body(place.body);
        let mut kept = Kind::ANY;
        // The blocks that were seen and may not repeat. There are no more than the table has.
        let mut single: Vec<&str> = Vec::new();
        // What a misspelt name was meant to be is not missing as well.
        let mut meant: Vec<&str> = Vec::new();
        for statement in block.body.iter().filter(|statement| !is_template(block, statement)) {
            let history = body.members.get(statement.name());
            let within = history.map_or(Releases::NONE, |history| self.usable(statement, history, place));
            match (statement, history.filter(|_| !within.is_empty())) {
                (Statement::Attribute(attribute), Some(history)) => {
                    let value = self.value_of(attribute, scope);
                    self.argument(attribute.name, &value, history, within);
                    if attribute.name == wanted {
                        kept = value.kind;
                    }
                }
                (Statement::Block(inner), Some(history)) => {
                    self.repeats(inner, history, within, &mut single);
                    self.inner_block(inner, history, &Place { within, ..*place }, scope);
                }
                (_, None) => {
                    if history.is_none() {
                        meant.extend(self.unknown_member(statement, place));
                    }
                    self.unknown_statement(statement, scope);
                }
            }
        }
        for (name, insisting) in &body.required {
            if block.member(name).is_none() && !meant.contains(&&**name) {
                self.report.fault_in(*insisting, place.within, "alloy-argument", block.offset, || {
                    let is_block = body.members[name].wherever(Member::is_block).meets(*insisting);
                    format!("{} needs the {} {name}", block.name, if is_block { "block" } else { "argument" })
                });
            }
        }
        self.value_rules(block, body, place.within);
        kept
    }

    /// The releases that have this member, as the argument or block that it is written as.
    fn usable(&mut self, statement: &Statement<'_>, history: &History<Member>, place: &Place<'_>) -> Releases {
        let name = statement.name();
        let used = Use { rule: "alloy-argument", name, offset: statement.offset(), within: place.within };
        let having = self.availability(used, history);
        let is_block = matches!(statement, Statement::Block(_));
        let other_kind = history.wherever(|member| member.is_block() != is_block);
        self.report.fault_in(other_kind, having, used.rule, used.offset, || match is_block {
            true => format!("{name} is an argument, not a block; write {name} = ..."),
            false => format!("{name} is a block, not an argument; write {name} {{ ... }} without ="),
        });
        having - other_kind
    }

    fn argument(&mut self, name: &str, value: &Value<'_>, history: &'static History<Member>, within: Releases) {
        let types = history.within(within).filter_map(|(releases, member)| match member {
            Member::Argument(wanted) => Some((releases, wanted)),
            Member::Block { .. } => None,
        });
        self.expect(&name, value, types, within);
    }

    fn repeats<'b>(
        &mut self,
        block: &'b Block<'_>,
        history: &History<Member>,
        within: Releases,
        seen: &mut Vec<&'b str>,
    ) {
        let only_once = history.wherever(|member| matches!(member, Member::Block { repeats: false, .. }));
        if seen.contains(&&*block.name) {
            let message = || format!("the block {} may be written only once here", block.name);
            self.report.fault_in(only_once, within, "alloy-argument", block.offset, message);
        } else if only_once.meets(within) {
            seen.push(&block.name);
        }
    }

    fn inner_block(&mut self, block: &Block<'_>, history: &History<Member>, outer: &Place<'_>, scope: &Scope<'_>) {
        let Place { within, .. } = *outer;
        let Some((_, Member::Block { body: Some(body), .. })) = history.within(within).next() else {
            return self.unknown_body(block, scope);
        };
        let has_label = !block.label.is_empty();
        let fails =
            history.wherever(|member| matches!(member, Member::Block { labelled, .. } if *labelled != has_label));
        self.report.fault_in(fails, within, "alloy-label", block.offset, || match has_label {
            true => format!("the block {} takes no label", block.name),
            false => format!("the block {0} needs a label, as in {0} \"name\"", block.name),
        });
        self.members(block, &Place { block, body: *body, within, outer: Some(outer) }, scope, "");
    }
}

/// The `template` of a `foreach` is a module of its own, and no member.
fn is_template(block: &Block<'_>, statement: &Statement<'_>) -> bool {
    matches!(statement, Statement::Block(inner) if inner.name == "template" && block.name == "foreach")
}
