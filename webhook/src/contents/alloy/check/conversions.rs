//! Whether a value fits where it is used, by the conversions that Alloy makes.

use std::fmt::Display;

use super::{
    Checker, literals,
    values::{Kind, Value},
};
use crate::contents::alloy::table::{Form, Releases, Type};

/// The part of a value that does not fit.
struct Misfit<'m, 'v> {
    value: &'m Value<'v>,
    wanted: &'static Type,
    /// Whether it is an item or a field of what was written.
    is_part: bool,
    /// Why a literal of the right type is refused.
    flaw: Option<String>,
}

impl Checker<'_, '_> {
    /// Checks a value against the type that `subject` has in each run of releases.
    pub(super) fn expect(
        &mut self,
        subject: &dyn Display,
        value: &Value<'_>,
        types: impl Iterator<Item = (Releases, &'static Type)>,
        within: Releases,
    ) {
        let mut fails = Releases::NONE;
        let mut newest = None;
        for (releases, wanted) in types {
            if let Some(misfit) = misfit(value, wanted) {
                fails = fails | releases;
                newest.get_or_insert(misfit);
            }
        }
        match newest {
            None => {}
            Some(Misfit { value, wanted: Type::Parsed(form), flaw: Some(flaw), .. }) => {
                self.bad_text(fails, within, value.offset, form, || format!("{subject} {flaw}"));
            }
            Some(misfit) => {
                let table = self.table;
                self.report.fault_in(fails, within, "alloy-type", misfit.value.offset, || {
                    let Misfit { value, wanted, is_part, .. } = misfit;
                    let lead = if is_part { "each item of " } else { "" };
                    let way_out = match &value.kind {
                        Kind::Component(_, exports, _) => {
                            let first = table.body(*exports).members.keys().min();
                            first.map(|export| format!("; add one of its exports, such as .{export}"))
                        }
                        _ => advice(value, wanted).map(|advice| format!("; {advice}")),
                    };
                    let way_out = way_out.unwrap_or_default();
                    format!("{lead}{subject} must be {wanted}, but this is {}{way_out}", value.kind)
                });
            }
        }
    }

    /// Reports a string that lacks its form.
    pub(super) fn bad_text(
        &mut self,
        fails: Releases,
        within: Releases,
        offset: usize,
        form: &Form,
        message: impl FnOnce() -> String,
    ) {
        // A list of keywords grows from release to release, as names do.
        if matches!(form, Form::OneOf(_) | Form::OneOfAnyCase(_)) && fails.covers(within) {
            self.unless_newer("alloy-value", offset, true, message);
        } else {
            self.report.fault_in(fails, within, "alloy-value", offset, message);
        }
    }
}

fn misfit<'m, 'v>(value: &'m Value<'v>, wanted: &'static Type) -> Option<Misfit<'m, 'v>> {
    let as_part = |misfit: Misfit<'m, 'v>| Misfit { is_part: true, ..misfit };
    let flawed = |flaw| Misfit { value, wanted, is_part: false, flaw: Some(flaw) };
    let fits = match (&value.kind, wanted) {
        // Null gives any type its zero value.
        (Kind::Null, _) | (_, Type::Any) => true,
        (Kind::Of(given), _) => converts(given, wanted),
        (Kind::Text(text), Type::Parsed(form)) => return literals::flaw(text, form).map(flawed),
        (Kind::Number(digits, negative), Type::Parsed(form)) => {
            return literals::flaw(&literals::number_as_text(digits, *negative), form).map(flawed);
        }
        (Kind::Text(text), Type::Number) => literals::is_number(text),
        (Kind::Text(_), _) => converts(&Type::String, wanted),
        (Kind::Number(..), _) => converts(&Type::Number, wanted),
        (Kind::List(items), Type::List(item)) => return items.iter().find_map(|part| misfit(part, item)).map(as_part),
        (Kind::Joined(parts), Type::List(_)) => return parts.iter().find_map(|part| misfit(part, wanted)),
        (Kind::Object(fields), Type::Map(field)) => {
            return fields.iter().find_map(|(_, part)| misfit(part, field)).map(as_part);
        }
        (Kind::Object(_) | Kind::Instance(..) | Kind::Argument, Type::Target) => true,
        (Kind::Component(..) | Kind::Instance(..) | Kind::Argument, Type::Map(_)) => true,
        _ => false,
    };
    (!fits).then_some(Misfit { value, wanted, is_part: false, flaw: None })
}

/// Whether some value of the type `given` converts.
fn converts(given: &Type, wanted: &Type) -> bool {
    use Type::*;
    match (given, wanted) {
        (Any, _) | (_, Any) => true,
        (String | Parsed(_) | Number | MaybeSecret, String | Parsed(_) | Number) => true,
        (String | Parsed(_) | Secret | MaybeSecret, Secret | MaybeSecret) => true,
        (List(given), List(wanted)) | (Map(given), Map(wanted)) => converts(given, wanted),
        (Map(_), Target) | (Target, Map(_)) => true,
        _ => given == wanted,
    }
}

fn advice(value: &Value<'_>, wanted: &'static Type) -> Option<String> {
    let advice = match (&value.kind, wanted) {
        (Kind::Of(given), _) if given.is_receiver() && wanted.is_receiver() => {
            return Some(match wanted.converter_to(given) {
                Some(converter) => format!("{converter} joins the two"),
                None => "no component turns the one signal into the other".into(),
            });
        }
        (Kind::Text("true" | "false"), Type::Bool) => "leave out the quotes",
        (Kind::Of(Type::Bool) | Kind::Number(..), Type::String | Type::Secret | Type::MaybeSecret) => {
            "put it in quotes"
        }
        (Kind::Of(Type::Secret), Type::String) => "convert.nonsensitive reveals a secret",
        (Kind::Of(Type::List(given)), _) if converts(given, wanted) => "leave out the brackets, or use array.concat",
        (Kind::List(items), _) if matches!(&items[..], [only] if misfit(only, wanted).is_none()) => {
            "leave out the brackets"
        }
        (Kind::Argument, _) => "add .value",
        (Kind::Function(..), _) => "call it",
        (_, Type::List(item)) if misfit(value, item).is_none() => "put it in brackets",
        _ => return None,
    };
    Some(advice.into())
}
