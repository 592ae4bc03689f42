//! Applies the hand-kept rules to a block. They judge literals only: what is computed could be anything.

use foldhash::HashSet;

use super::{Checker, literals};
use crate::contents::alloy::{
    Block, Expression, Statement, blocks,
    table::{Body, Condition, Demand, Form, Member, Releases, Type},
};

/// A block, and what the table says of it.
#[derive(Clone, Copy)]
struct Subject<'s> {
    block: &'s Block<'s>,
    body: &'static Body,
}

/// A broken rule: where, and why.
type Breach = (usize, String);

impl Checker<'_, '_> {
    pub(super) fn value_rules(&mut self, block: &Block<'_>, body: &'static Body, within: Releases) {
        let subject = Subject { block, body };
        // One rule may be written for two runs of releases, and both may be broken.
        let mut breaches: Vec<(Releases, Breach)> = Vec::new();
        for (releases, rule) in body.rules.iter().filter(|(releases, _)| releases.meets(within)) {
            if rule.when.as_ref().is_some_and(|condition| !subject.meets(condition)) {
                continue;
            }
            let Some((offset, what)) = subject.breach(&rule.demand) else { continue };
            let message = format!("{what}{}", rule.when.as_ref().map(|when| subject.because(when)).unwrap_or_default());
            match (&rule.demand, breaches.iter_mut().find(|(other, (at, _))| *at == offset && !other.meets(*releases)))
            {
                (Demand::Text { form, .. }, _) if rule.when.is_none() => {
                    self.bad_text(*releases, within, offset, form, || message);
                }
                (_, Some(earlier)) => *earlier = (earlier.0 | *releases, (offset, message)),
                (_, None) => breaches.push((*releases, (offset, message))),
            }
        }
        for (fails, (offset, message)) in breaches {
            self.report.fault_in(fails, within, "alloy-value", offset, || message);
        }
    }
}

impl Subject<'_> {
    fn meets(self, condition: &Condition) -> bool {
        match self.block.attribute(&condition.argument).map(|attribute| &attribute.value) {
            // A name that the table lacks may be this argument, misspelt.
            None => condition.or_absent && !self.has_stray_member(),
            Some(Expression::Text(text)) => condition.is.iter().any(|value| value == text),
            Some(_) => false,
        }
    }

    fn because(self, condition: &Condition) -> String {
        match self.block.text(&condition.argument) {
            Some(value) => format!(" when {} is {value}", condition.argument),
            None => format!(" when {} is left out", condition.argument),
        }
    }

    fn has_stray_member(self) -> bool {
        self.block.body.iter().any(|statement| !self.body.members.contains_key(statement.name()))
    }

    /// Whether a member has a value other than its zero; `None` if that is computed.
    fn is_set(self, name: &str) -> Option<bool> {
        let Some(statement) = self.block.member(name) else { return Some(false) };
        let Statement::Attribute(attribute) = statement else { return Some(true) };
        match &attribute.value {
            Expression::Null => Some(false),
            Expression::Bool(value) => Some(*value),
            Expression::Text(text) if text.is_empty() => Some(false),
            Expression::Text(text) if self.counts(name) => Some(!is_zero(text)),
            Expression::Text(_) => Some(true),
            Expression::Number(digits, _) => Some(!self.counts(name) || !is_zero(digits)),
            // Some checks in Alloy ask whether a list is there, and others whether it has items.
            Expression::List(items) => (!items.is_empty()).then_some(true),
            Expression::Object(fields) => (!fields.is_empty()).then_some(true),
            _ => None,
        }
    }

    /// Whether the argument is a number, a duration or a size.
    fn counts(self, name: &str) -> bool {
        let is_quantity = |member: &Member| {
            matches!(member, Member::Argument(Type::Number | Type::Parsed(Form::Duration | Form::Size)))
        };
        self.body.members.get(name).is_some_and(|history| !history.wherever(is_quantity).is_empty())
    }

    /// The written members among `names` whose being set is `wanted`.
    fn written(self, names: &[String], wanted: bool) -> impl Iterator<Item = (usize, &str)> {
        let chosen = names.iter().filter(move |name| self.is_set(name) == Some(wanted));
        chosen.filter_map(move |name| Some((self.block.member(name)?.offset(), name.as_str())))
    }

    fn breach(self, demand: &Demand) -> Option<Breach> {
        let block = self.block;
        match demand {
            Demand::Text { argument, form } => self.bad_text(argument, form),
            Demand::NeedsOne(names) => {
                let has_none = names.iter().all(|name| self.is_set(name) == Some(false)) && !self.has_stray_member();
                has_none.then(|| (block.offset, format!("{} needs {}", block.name, names.join(" or "))))
            }
            Demand::NotZero(names) => {
                let (offset, name) = self.written(names, false).next()?;
                Some((offset, format!("{name} cannot be null, empty or zero")))
            }
            Demand::AtMostOne(names) => {
                let mut set = self.written(names, true);
                let ((_, first), (offset, second)) = (set.next()?, set.next()?);
                Some((offset, format!("{first} and {second} exclude each other")))
            }
            Demand::Forbids(names) => {
                let (offset, name) = self.written(names, true).next()?;
                Some((offset, format!("{name} cannot be set")))
            }
            Demand::Distinct { block: name, unless } => self.copy_of(name, unless),
            Demand::AtMost { argument, default, limit, limit_default } => {
                let offset = block.member(argument).or(block.member(limit))?.offset();
                let (amount, most) = (self.amount(argument, default)?, self.amount(limit, limit_default)?);
                if amount <= most || most <= 0.0 || self.has_stray_member() {
                    return None;
                }
                let describe = |name: &str, default| match block.member(name) {
                    Some(_) => name.to_owned(),
                    None => format!("{name}, which is {default} unless it is set,"),
                };
                let message =
                    format!("{} cannot be above {}", describe(argument, default), describe(limit, limit_default));
                Some((offset, message.trim_end_matches(',').into()))
            }
        }
    }

    fn bad_text(self, argument: &str, form: &Form) -> Option<Breach> {
        let attribute = self.block.attribute(argument)?;
        let values = match &attribute.value {
            Expression::List(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let flaw = values.iter().find_map(|value| match value {
            Expression::Text(text) => literals::flaw(text, form),
            Expression::Number(digits, negative) => literals::flaw(&literals::number_as_text(digits, *negative), form),
            _ => None,
        })?;
        Some((attribute.offset, format!("{argument} {flaw}")))
    }

    /// A number, or a duration in nanoseconds.
    fn amount(self, argument: &str, default: &str) -> Option<f64> {
        let text = match self.block.attribute(argument).map(|attribute| &attribute.value) {
            None => default,
            Some(Expression::Text(text)) => text,
            Some(Expression::Number(digits, false)) => digits,
            Some(_) => return None,
        };
        // A value of the wrong form has its own finding.
        if default.parse::<f64>().is_ok() { text.parse().ok() } else { literals::nanoseconds(text) }
    }

    fn copy_of(self, name: &str, unless: &[String]) -> Option<Breach> {
        let named = blocks(&self.block.body).filter(|inner| inner.name == name);
        named.clone().nth(1)?;
        let mut compared = named.filter(|inner| unless.iter().all(|member| inner.member(member).is_none()));
        let mut seen = HashSet::default();
        let copy = compared.find(|inner| !seen.insert(spelling(&inner.body)))?;
        Some((copy.offset, format!("this {name} is the same as an earlier one; remove it")))
    }
}

/// Whether a number, a duration or a size is zero.
fn is_zero(text: &str) -> bool {
    text.starts_with('0') && !text.contains(|c| matches!(c, '1'..='9'))
}

/// A body without its layout and comments.
fn spelling(body: &[Statement<'_>]) -> String {
    let spell = |statement: &Statement<'_>| match statement {
        Statement::Attribute(attribute) => format!("{}={}\n", attribute.name, attribute.source),
        Statement::Block(block) => format!("{}{{{}}}\n", block.id(), spelling(&block.body)),
    };
    body.iter().map(spell).collect()
}
