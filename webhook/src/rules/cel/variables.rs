//! The variables of an expression. Each is built when it is first read, and borrows its text.

use std::{collections::HashMap, sync::OnceLock};

use cel_interpreter::{
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString},
        value::{CowVal, Val},
    },
    context::VariableResolver,
};
use fleet_shared::budget;
use serde_json::Value;

/// About what one value costs in memory, with its place in a list or a map, and what a map costs beside its values.
const VALUE_BYTES: usize = 96;
const MAP_BYTES: usize = 160;

/// The variables that an expression may use.
pub(super) const NAMES: [&str; 6] = ["object", "oldObject", "request", "matchers", "blocks", "config"];

/// Where the variables come from.
pub struct Inputs<'a> {
    /// `object`
    pub object: &'a Value,
    /// `oldObject`
    pub old_object: &'a Value,
    /// Builds any other variable by name; `None` if that is not possible.
    pub derive: &'a (dyn Fn(&str) -> Option<Value> + Sync),
}

/// The variables of every rule that judges one object.
pub struct Scope<'a> {
    inputs: &'a Inputs<'a>,
    derived: &'a [OnceLock<Option<Value>>; NAMES.len()],
    values: [OnceLock<Option<Box<dyn Val + 'a>>>; NAMES.len()],
}

/// Runs `judge` with the variables of `inputs`.
pub fn with_scope<T>(inputs: &Inputs<'_>, judge: impl FnOnce(&Scope<'_>) -> T) -> T {
    let derived = Default::default();
    let scope = Scope { inputs, derived: &derived, values: Default::default() };
    judge(&scope)
}

impl Scope<'_> {
    /// Whether `object` has the field at this path.
    pub(crate) fn object_has(&self, path: &[String]) -> bool {
        path.iter().try_fold(self.inputs.object, |value, field| value.get(field)).is_some()
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let index = NAMES.iter().position(|name| *name == variable)?;
        let build = || {
            convert(match variable {
                "object" => self.inputs.object,
                "oldObject" => self.inputs.old_object,
                _ => self.derived[index].get_or_init(|| (self.inputs.derive)(variable)).as_ref()?,
            })
        };
        let value = self.values[index].get_or_init(|| budget::outside_share(build)).as_ref()?;
        Some(CowVal::Borrowed(value.as_ref()))
    }
}

/// By hand, because serde would make integers unsigned, and `replicas + 1` an error.
fn convert(json: &Value) -> Option<Box<dyn Val + '_>> {
    budget::spend(VALUE_BYTES + if json.is_object() { MAP_BYTES } else { 0 }).ok()?;
    Some(match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(truth) => Box::new(CelBool::from(*truth)),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Box::new(CelInt::from(integer)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(convert).collect::<Option<Vec<_>>>()?)),
        Value::Object(fields) => {
            let mut entries = HashMap::with_capacity(fields.len());
            for (key, field) in fields {
                entries.insert(CelMapKey::from(key.as_str()), convert(field)?);
            }
            Box::new(CelMap::from(entries))
        }
    })
}
