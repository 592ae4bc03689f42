//! Functions that meter an expression, and Kubernetes' `find` and `findAll`.
//!
//! A name that starts with `@` cannot be written in CEL; `instrument` puts those in.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use cel_interpreter::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBool, CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE, STRING_TYPE},
        value::{CowVal, Val},
    },
};
use regex::{Regex, RegexBuilder};

use super::budget;

/// About what one value costs in memory, before its text.
const VALUE_BYTES: usize = 48;

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload("@tick", "@tick", vec![DYN_TYPE], |arguments| pass(arguments, |_| 0))?;
    env.add_overload("@charge", "@charge", vec![DYN_TYPE], |arguments| {
        pass(arguments, |values| weight(values[0].as_ref()))
    })?;
    // What distinct compares, pair by pair.
    env.add_overload("@pairs", "@pairs", vec![DYN_TYPE], |arguments| {
        pass(arguments, |values| length(&values[0]).saturating_pow(2))
    })?;
    // What replace and join can write: the second argument once for each place in the first.
    env.add_overload("@places", "@places", vec![DYN_TYPE, DYN_TYPE, DYN_TYPE], |arguments| {
        pass(arguments, insertions)
    })?;
    env.add_overload("@matches", "@matches", vec![STRING_TYPE, STRING_TYPE], matches)?;
    env.add_member_overload("find", "string_find", STRING_TYPE, vec![STRING_TYPE], find)?;
    env.add_member_overload("findAll", "string_find_all", STRING_TYPE, vec![STRING_TYPE], find_all)
}

/// Gives back the first argument, if the budget can pay `cost`.
fn pass<'b, 'v>(mut arguments: Arguments<'b, 'v>, cost: fn(&[CowVal<'b, 'v>]) -> usize) -> Outcome<'b, 'v> {
    budget::spend(|| cost(&arguments)).map_err(|why| ExecutionError::function_error("budget", why))?;
    Ok(arguments.swap_remove(0))
}

fn text<'a>(value: &'a CowVal<'_, '_>) -> Option<&'a str> {
    value.downcast_ref::<CelString<'_>>().map(CelString::inner)
}

fn length(value: &CowVal<'_, '_>) -> usize {
    value.downcast_ref::<CelList<'_>>().map_or(0, |list| list.len())
}

fn insertions(values: &[CowVal<'_, '_>]) -> usize {
    let places = text(&values[0])
        .map_or(length(&values[0]), |whole| whole.matches(text(&values[2]).unwrap_or_default()).count());
    places.saturating_mul(text(&values[1]).map_or(0, str::len))
}

fn weight(value: &dyn Val) -> usize {
    let inner = if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        text.len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes<'_>>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().iter().map(|(key, item)| weight(key.inner()) + weight(item.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional<'_>>().and_then(CelOptional::inner).map_or(0, weight)
    };
    VALUE_BYTES + inner
}

/// The interpreter's own `matches` compiles its pattern on every call.
fn regex<'a>(name: &str, arguments: &'a [CowVal<'_, '_>]) -> Result<(Rc<Regex>, &'a str), ExecutionError> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    let (subject, pattern) = (text(&arguments[0]).unwrap_or_default(), text(&arguments[1]).unwrap_or_default());
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return Ok((regex.clone(), subject));
        }
        let built = (pattern.len() <= super::MAX_SOURCE)
            .then(|| RegexBuilder::new(pattern).size_limit(1 << 20).dfa_size_limit(1 << 18).build());
        let regex =
            Rc::new(built.and_then(Result::ok).ok_or_else(|| ExecutionError::function_error(name, "bad pattern"))?);
        if compiled.len() == 32 {
            compiled.clear();
        }
        compiled.insert(pattern.into(), regex.clone());
        Ok((regex, subject))
    })
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    regex("matches", &arguments).map(|(regex, subject)| CowVal::owned(CelBool::from(regex.is_match(subject))))
}

fn find<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let (regex, subject) = regex("find", &arguments)?;
    Ok(CowVal::owned(CelString::from(regex.find(subject).map_or("", |found| found.as_str()).to_owned())))
}

fn find_all<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let (regex, subject) = regex("findAll", &arguments)?;
    let found = regex.find_iter(subject).take_while(|_| budget::spend(|| VALUE_BYTES).is_ok());
    let texts: Vec<Box<dyn Val>> =
        found.map(|found| Box::new(CelString::from(found.as_str().to_owned())) as _).collect();
    Ok(CowVal::owned(CelList::from(texts)))
}
