//! The functions and constants of one release.

use std::collections::BTreeMap;

use crate::{
    format::{ANYTHING, Builtin, Parameters},
    go::{Function, Name, Type, Value},
    release::Types,
    sources::MODULE,
};

/// The functions of Go's own library that Alloy offers: the name, the parameters and the result.
/// A `...` after the last parameter repeats it.
const GO_FUNCTIONS: [(&str, &str, &str); 12] = [
    ("os.Getenv", "string", "string"),
    ("fmt.Sprintf", "string any...", "string"),
    ("path/filepath.Join", "string...", "string"),
    ("strings.Join", "list(string) string", "string"),
    ("strings.ReplaceAll", "string string string", "string"),
    ("strings.Split", "string string", "list(string)"),
    ("strings.ToLower", "string", "string"),
    ("strings.ToUpper", "string", "string"),
    ("strings.Trim", "string string", "string"),
    ("strings.TrimPrefix", "string string", "string"),
    ("strings.TrimSuffix", "string string", "string"),
    ("strings.TrimSpace", "string", "string"),
];

/// Every function and constant, by its whole name.
pub fn read(types: &Types<'_>) -> Option<BTreeMap<String, Builtin>> {
    let package = types.sources.package(&format!("{MODULE}syntax/internal/stdlib"))?;
    let list = |variable: &str| package.values.get(variable).map(|map| leaves(types, "", map));
    let current = list("Identifiers")?;
    let experimental = list("ExperimentalIdentifiers").unwrap_or_default();

    let mut library = BTreeMap::new();
    for (name, leaf) in &current {
        let mut builtin = describe(types, leaf);
        builtin.experimental = experimental.contains_key(name);
        library.insert(name.clone(), builtin);
    }
    for (name, leaf) in list("DeprecatedIdentifiers").unwrap_or_default() {
        let same = current.iter().find(|(_, other)| leaf.name().is_some() && other.name() == leaf.name());
        let mut builtin = describe(types, &leaf);
        builtin.superseded_by = Some(same.map(|(name, _)| name.clone()).unwrap_or_default());
        library.insert(name, builtin);
    }
    Some(library)
}

/// An entry of a Go map that is no map itself.
struct Leaf<'s> {
    value: &'s Value,
    /// The type of the map's values.
    of: &'s Type,
}

impl Leaf<'_> {
    fn name(&self) -> Option<&Name> {
        if let Value::Name(name) = self.value { Some(name) } else { None }
    }
}

fn leaves<'s>(types: &Types<'s>, prefix: &str, map: &'s Value) -> BTreeMap<String, Leaf<'s>> {
    let mut found = BTreeMap::new();
    let Value::Composite(Type::Map(_, of), entries) = map else { return found };
    for (key, value) in entries {
        let Value::Text(key) = key else { continue };
        match types.evaluate(value) {
            inner @ Value::Composite(Type::Map(..), _) => {
                found.extend(leaves(types, &format!("{prefix}{key}."), inner))
            }
            _ => drop(found.insert(format!("{prefix}{key}"), Leaf { value, of })),
        }
    }
    found
}

fn describe(types: &Types<'_>, leaf: &Leaf<'_>) -> Builtin {
    let (takes, gives) = match signature(types, leaf.value) {
        Some((takes, gives)) => (Some(takes), gives),
        None => (None, types.spell(leaf.of)),
    };
    Builtin { gives, takes, experimental: false, superseded_by: None }
}

fn signature(types: &Types<'_>, value: &Value) -> Option<(Parameters, String)> {
    match types.evaluate(value) {
        Value::RawFunction(counts) => {
            let least = counts.iter().min().copied().unwrap_or(0);
            let most = counts.iter().max().copied();
            Some((Parameters { types: vec![ANYTHING.into()], least, most }, ANYTHING.into()))
        }
        Value::Name(name) => match types.sources.package(&name.package) {
            Some(package) => package.functions.get(&name.name).map(|function| own_function(types, function)),
            None => go_function(name),
        },
        _ => None,
    }
}

fn own_function(types: &Types<'_>, function: &Function) -> (Parameters, String) {
    let spelt = function.parameters.iter().map(|of| types.spell(of)).collect();
    (parameters(spelt, function.variadic), types.spell(&function.result))
}

fn go_function(name: &Name) -> Option<(Parameters, String)> {
    let wanted = format!("{}.{}", name.package, name.name);
    let (_, takes, gives) = GO_FUNCTIONS.iter().find(|(known, ..)| *known == wanted)?;
    let spelt = takes.trim_end_matches("...").split(' ').map(String::from).collect();
    Some((parameters(spelt, takes.ends_with("...")), gives.to_string()))
}

fn parameters(types: Vec<String>, variadic: bool) -> Parameters {
    let count = types.len();
    if variadic {
        Parameters { types, least: count - 1, most: None }
    } else {
        Parameters { types, least: count, most: Some(count) }
    }
}
