//! Functions that meter an expression.
//!
//! A name that starts with `@` cannot be written in CEL; `instrument` puts those in.

use cel_interpreter::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, STRING_TYPE},
        value::{CowVal, Val},
    },
};
use fleet_shared::budget;

use super::{patterns, share::stop};

/// About what one value costs in memory, before its text.
pub(super) const VALUE_BYTES: usize = 48;
/// Work that builds nothing and cannot be interrupted is priced in bytes too: one for this many that it compares.
const COMPARISONS_PER_BYTE: usize = 32;

pub(super) type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub(super) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let any = |count| std::iter::repeat_with(|| DYN_TYPE).take(count).collect();
    env.add_overload("@tick", "@tick", any(1), |arguments| before(arguments, |_| 0))?;
    env.add_overload("@charge", "@charge", any(1), charge)?;
    env.add_overload("@pairs", "@pairs", any(1), |arguments| before(arguments, pairs))?;
    env.add_overload("@numbers", "@numbers", any(1), |arguments| before(arguments, numbers))?;
    env.add_overload("@places", "@places", any(3), |arguments| before(arguments, insertions))?;
    env.add_overload("@pieces", "@pieces", any(2), |arguments| before(arguments, pieces))?;
    env.add_overload("@windows", "@windows", any(2), |arguments| before(arguments, windows))?;
    env.add_overload("@matches", "@matches", vec![STRING_TYPE, STRING_TYPE], patterns::matches)?;
    env.add_member_overload("find", "string_find", STRING_TYPE, vec![STRING_TYPE], patterns::find)?;
    env.add_member_overload("findAll", "string_find_all", STRING_TYPE, vec![STRING_TYPE], patterns::find_all)
}

/// Pays for a value that was built, and gives it back.
fn charge<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    budget::check().and_then(|()| budget::spend(weight(arguments[0].as_ref()))).map_err(stop)?;
    Ok(arguments.swap_remove(0))
}

/// Gives back the first argument, if the budget can bear the `cost` of the call that it is for.
fn before<'b, 'v>(mut arguments: Arguments<'b, 'v>, cost: fn(&[CowVal<'b, 'v>]) -> usize) -> Outcome<'b, 'v> {
    budget::afford(cost(&arguments)).map_err(stop)?;
    Ok(arguments.swap_remove(0))
}

pub(super) fn text<'a>(value: &'a CowVal<'_, '_>) -> Option<&'a str> {
    value.downcast_ref::<CelString<'_>>().map(CelString::inner)
}

fn length(value: &CowVal<'_, '_>) -> usize {
    value.downcast_ref::<CelList<'_>>().map_or(0, |list| list.len())
}

/// `distinct` compares each item with the whole list.
fn pairs(values: &[CowVal<'_, '_>]) -> usize {
    length(&values[0]).saturating_mul(weight(values[0].as_ref())) / COMPARISONS_PER_BYTE
}

/// What `lists.range` builds.
fn numbers(values: &[CowVal<'_, '_>]) -> usize {
    let count = values[0].downcast_ref::<CelInt>().and_then(|count| usize::try_from(*count.inner()).ok());
    count.unwrap_or_default().saturating_mul(VALUE_BYTES)
}

fn occurrences(whole: &CowVal<'_, '_>, part: &CowVal<'_, '_>) -> usize {
    text(whole).map_or(length(whole), |whole| whole.matches(text(part).unwrap_or_default()).count())
}

/// `replace` and `join` write the second argument once for each place in the first.
fn insertions(values: &[CowVal<'_, '_>]) -> usize {
    occurrences(&values[0], &values[2]).saturating_mul(text(&values[1]).map_or(0, str::len))
}

/// `split` builds each piece, and a list of where they are.
fn pieces(values: &[CowVal<'_, '_>]) -> usize {
    occurrences(&values[0], &values[1]).saturating_mul(2 * VALUE_BYTES)
}

/// `indexOf` decodes the text, and compares what it looks for with each window of it.
fn windows(values: &[CowVal<'_, '_>]) -> usize {
    let [whole, part] = [0, 1].map(|index| text(&values[index]).map_or(0, str::len));
    whole * size_of::<char>() + whole.saturating_mul(part) / COMPARISONS_PER_BYTE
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
