//! Infers the type of an expression, and checks its operators, fields and calls on the way.

use fleet_shared::{budget, text::counted};

use super::{
    Checker,
    names::{Use, shown, suggestion},
    scope::Scope,
    values::{Kind, Value},
};
use crate::contents::alloy::{
    Expression, Operation,
    table::{BodyId, Builtin, History, Member, Releases, Type},
};

/// The names of the function that joins lists. It takes its arguments undecoded, so the table has no types for it.
const CONCAT: [&str; 2] = ["array.concat", "concat"];

impl Checker<'_, '_> {
    /// `offset` is where the enclosing value starts, and serves for the parts that have no place of their own.
    pub(super) fn infer<'v>(
        &mut self,
        expression: &'v Expression<'v>,
        offset: usize,
        scope: &'v Scope<'v>,
    ) -> Value<'v> {
        let here = |kind| Value { offset, kind };
        let parts = match expression {
            Expression::List(parts) | Expression::Computed(parts) => parts.len(),
            Expression::Object(fields) => fields.len(),
            _ => 0,
        };
        if budget::spend(parts * size_of::<(&str, Value<'_>)>()).is_err() {
            return here(Kind::ANY);
        }
        match expression {
            Expression::Null => here(Kind::Null),
            Expression::Bool(_) => here(Kind::Of(&Type::Bool)),
            Expression::Number(digits, negative) => {
                let offset = self.report.offset_of(digits).unwrap_or(offset);
                Value { offset, kind: Kind::Number(digits, *negative) }
            }
            Expression::Text(text) => {
                let opening_quote = self.report.offset_of(text).and_then(|inside| inside.checked_sub(1));
                Value { offset: opening_quote.unwrap_or(offset), kind: Kind::Text(text) }
            }
            Expression::List(items) => {
                here(Kind::List(items.iter().map(|item| self.infer(item, offset, scope)).collect()))
            }
            Expression::Object(fields) => {
                let fields = fields.iter().map(|(key, field)| (&**key, self.infer(field, offset, scope)));
                here(Kind::Object(fields.collect()))
            }
            Expression::Reference(path, offset) => self.reference(path, *offset, scope),
            Expression::Computed(steps) => self.compute(steps, offset, scope).unwrap_or(here(Kind::ANY)),
            Expression::Operation(..) => here(Kind::ANY),
        }
    }

    /// `None` if the budget runs out.
    fn compute<'v>(&mut self, steps: &'v [Expression<'v>], start: usize, scope: &'v Scope<'v>) -> Option<Value<'v>> {
        let mut stack: Vec<Value<'v>> = Vec::new();
        for step in steps {
            budget::spend(0).ok()?;
            let value = match *step {
                Expression::Operation(Operation::Negate, at) => self.unary("-", &Type::Number, stack.pop()?, at),
                Expression::Operation(Operation::Not, at) => self.unary("!", &Type::Bool, stack.pop()?, at),
                Expression::Operation(Operation::Field(name), at) => self.field(stack.pop()?, name, at),
                Expression::Operation(Operation::Binary(operator), at) => {
                    let right = stack.pop()?;
                    self.binary(operator, stack.pop()?, &right, at)
                }
                Expression::Operation(Operation::Index, at) => {
                    let index = stack.pop()?;
                    self.index(stack.pop()?, &index, at)
                }
                Expression::Operation(Operation::Call(count), _) => {
                    let arguments = stack.split_off(stack.len().checked_sub(count)?);
                    self.call(stack.pop()?, arguments)
                }
                _ => self.infer(step, start, scope),
            };
            stack.push(value);
        }
        stack.pop()
    }

    fn unary<'v>(&mut self, operator: &str, wanted: &'static Type, operand: Value<'v>, offset: usize) -> Value<'v> {
        if !operand.kind.scalar().is_some_and(|given| given == wanted || *given == Type::Any) {
            self.report.fault("alloy-type", offset, || format!("{operator} cannot be applied to {}", operand.kind));
        }
        Value { offset, kind: Kind::Of(wanted) }
    }

    fn binary<'v>(&mut self, operator: &str, left: Value<'v>, right: &Value<'v>, offset: usize) -> Value<'v> {
        let result = match operator {
            "==" | "!=" => Some(&Type::Bool),
            _ => left.kind.scalar().zip(right.kind.scalar()).and_then(|(left, right)| result_of(operator, left, right)),
        };
        if result.is_none() {
            self.report.fault("alloy-type", offset, || {
                let advice =
                    if operator == "+" { "; string.format joins text and numbers, and array.concat lists" } else { "" };
                format!("{operator} cannot be applied to {} and {}{advice}", left.kind, right.kind)
            });
        }
        Value { offset: left.offset, kind: Kind::Of(result.unwrap_or(&Type::Any)) }
    }

    /// `value.name`
    pub(super) fn field<'v>(&mut self, value: Value<'v>, name: &'v str, offset: usize) -> Value<'v> {
        let kind = match value.kind {
            Kind::Component(component, exports, within) => self.export(component, exports, within, name, offset),
            Kind::Instance(declare, interface) => {
                let export = interface.exports.get(name);
                if export.is_none() {
                    self.report.fault("alloy-identifier", offset, || {
                        let hint = suggestion(name, interface.exports.keys().copied());
                        format!("the declare {} has no export {}{hint}", shown(declare), shown(name))
                    });
                }
                export.map_or(Kind::ANY, |export| Kind::Of(export.get()))
            }
            Kind::Argument if name != "value" => {
                let message = || format!("an argument has no field {}; its only one is value", shown(name));
                self.report.fault("alloy-identifier", offset, message);
                Kind::ANY
            }
            Kind::Of(Type::Map(field)) => Kind::Of(field),
            Kind::Of(Type::Target) => Kind::Of(&Type::String),
            Kind::Of(Type::Any) | Kind::Argument | Kind::Object(_) => Kind::ANY,
            other => {
                self.report.fault("alloy-type", offset, || format!("{other} has no field {}", shown(name)));
                Kind::ANY
            }
        };
        Value { offset: value.offset, kind }
    }

    fn export(
        &mut self,
        component: &str,
        exports: BodyId,
        within: Releases,
        name: &str,
        offset: usize,
    ) -> Kind<'static> {
        let members = &self.table.body(exports).members;
        let Some(history) = members.get(name) else {
            self.unless_newer("alloy-identifier", offset, true, || {
                let present = members.iter().filter(|(_, history)| history.present.meets(within));
                let mut known: Vec<&str> = present.map(|(known, _)| &**known).collect();
                known.sort_unstable();
                let hint = match known.as_slice() {
                    [] => "; it exports nothing".into(),
                    [only] => format!("; did you mean {only}?"),
                    several => format!("; it exports {}", several.join(" and ")),
                };
                format!("{component} has no export {}{hint}", shown(name))
            });
            return Kind::ANY;
        };
        let within = self.availability(Use { rule: "alloy-identifier", name, offset, within }, history);
        let mut forms = history.within(within);
        match (forms.next(), forms.next()) {
            (Some((_, Member::Argument(of))), None) => Kind::Of(of),
            _ => Kind::ANY,
        }
    }

    /// `value[index]`
    fn index<'v>(&mut self, value: Value<'v>, index: &Value<'v>, offset: usize) -> Value<'v> {
        let (key, result): (&Type, &'static Type) = match value.kind {
            Kind::Of(Type::List(item)) => (&Type::Number, item),
            Kind::List(_) | Kind::Joined(_) => (&Type::Number, &Type::Any),
            Kind::Of(Type::Map(field)) => (&Type::String, field),
            Kind::Of(Type::Target) => (&Type::String, &Type::String),
            Kind::Object(_) | Kind::Component(..) | Kind::Instance(..) | Kind::Argument => (&Type::String, &Type::Any),
            Kind::Of(Type::Any) => (&Type::Any, &Type::Any),
            ref other => {
                self.report.fault("alloy-type", offset, || format!("{other} cannot be indexed"));
                (&Type::Any, &Type::Any)
            }
        };
        if *key != Type::Any && !index.kind.scalar().is_some_and(|given| given == key || *given == Type::Any) {
            let message = || format!("the index of {} must be {key}, but this is {}", value.kind, index.kind);
            self.report.fault("alloy-type", index.offset, message);
        }
        Value { offset: value.offset, kind: Kind::Of(result) }
    }

    fn call<'v>(&mut self, function: Value<'v>, arguments: Vec<Value<'v>>) -> Value<'v> {
        let offset = function.offset;
        let kind = match function.kind {
            Kind::Function(name, ..) if CONCAT.contains(&name) => self.concat(name, arguments),
            Kind::Function(name, history, within) => self.signature(name, history, within, &arguments, offset),
            Kind::Of(Type::Any) => Kind::ANY,
            other => {
                self.report.fault("alloy-type", offset, || format!("this is {other}, and cannot be called"));
                Kind::ANY
            }
        };
        Value { offset, kind }
    }

    fn concat<'v>(&mut self, name: &str, mut parts: Vec<Value<'v>>) -> Kind<'v> {
        parts.retain(|part| {
            let is_list = matches!(part.kind, Kind::List(_) | Kind::Joined(_) | Kind::Of(Type::List(_) | Type::Any));
            if !is_list {
                let message = || format!("{name} joins lists, but this is {}", part.kind);
                self.report.fault("alloy-type", part.offset, message);
            }
            is_list
        });
        Kind::Joined(parts)
    }

    fn signature(
        &mut self,
        name: &str,
        history: &'static History<Builtin>,
        within: Releases,
        arguments: &[Value<'_>],
        offset: usize,
    ) -> Kind<'static> {
        let Some((_, Builtin { takes: Some(newest), gives, .. })) = history.within(within).next() else {
            return Kind::ANY;
        };
        let count = arguments.len();
        let miscounted = history.wherever(|builtin| {
            builtin
                .takes
                .as_ref()
                .is_some_and(|takes| count < takes.least || takes.most.is_some_and(|most| count > most))
        });
        self.report.fault_in(miscounted, within, "alloy-type", offset, || {
            let wanted = match newest.most {
                Some(most) if most == newest.least => counted(most, "argument"),
                Some(most) => format!("{} to {most} arguments", newest.least),
                None => format!("at least {}", counted(newest.least, "argument")),
            };
            format!("{name} takes {wanted}, but is given {count}")
        });
        let within = within - miscounted;
        for (index, argument) in arguments.iter().enumerate() {
            let types = history.within(within).filter_map(|(releases, builtin)| {
                let types = &builtin.takes.as_ref()?.types;
                Some((releases, types.get(index).or(types.last())?))
            });
            self.expect(&format_args!("argument {} of {name}", index + 1), argument, types, within);
        }
        Kind::Of(gives)
    }
}

/// What an operator gives for these operands; `None` if it is sure to fail. Operators convert nothing but secrets.
fn result_of(operator: &str, left: &'static Type, right: &'static Type) -> Option<&'static Type> {
    use Type::*;
    let both = |allowed: &[Type]| [left, right].iter().all(|operand| **operand == Any || allowed.contains(operand));
    let either = |wanted: Type| *left == wanted || *right == wanted;
    match operator {
        "&&" | "||" => both(&[Bool]).then_some(&Bool),
        "<" | "<=" | ">" | ">=" => (both(&[Number]) || both(&[String, MaybeSecret])).then_some(&Bool),
        "+" if either(Number) => both(&[Number]).then_some(&Number),
        "+" if !both(&[String, MaybeSecret, Secret]) => None,
        "+" if either(Secret) => Some(&Secret),
        "+" if either(Any) => Some(&Any),
        "+" if either(MaybeSecret) => Some(&MaybeSecret),
        "+" => Some(&String),
        _ => both(&[Number]).then_some(&Number),
    }
}
