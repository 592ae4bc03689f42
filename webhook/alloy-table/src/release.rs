//! What one release of Alloy accepts: its registrations, followed through the types that they name.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::{
    format::{ANYTHING, Builtin, Component, Holds, Maturity, Member},
    go::{Field, Name, Type, Value},
    library,
    sources::{MODULE, Sources},
};

/// Types of other modules, whose source is not at hand. Any other such type is anything.
const FOREIGN_TYPES: [(&str, &str, &str); 6] = [
    ("time", "Duration", "duration"),
    ("net/url", "Values", "map(list(string))"),
    ("github.com/alecthomas/units", "Base2Bytes", "text:units.Base2Bytes"),
    ("github.com/grafana/dskit/flagext", "StringSlice", "list(string)"),
    ("github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl", "ErrorMode", "text:ottl.ErrorMode"),
    ("github.com/prometheus/prometheus/storage", "Appendable", "capsule:storage.Appendable"),
];

const NUMBERS: [&str; 12] =
    ["int", "int8", "int16", "int32", "int64", "uint", "uint8", "uint16", "uint32", "uint64", "float32", "float64"];

/// Blocks that nothing registers, each with the places below `internal` where its type has been.
const CONFIGURATION: [(&str, &[&str]); 9] = [
    ("logging", &["runtime/logging.Options"]),
    ("tracing", &["runtime/tracing.Options"]),
    ("argument", &["nodeconf/argument.Arguments", "runtime/internal/controller.argumentBlock"]),
    ("export", &["nodeconf/export.Arguments", "runtime/internal/controller.exportBlock"]),
    ("foreach", &["nodeconf/foreach.Arguments", "runtime/internal/controller.ForEachArguments"]),
    ("import.file", &["nodeconf/importsource.FileArguments", "runtime/internal/importsource.FileArguments"]),
    ("import.git", &["nodeconf/importsource.GitArguments", "runtime/internal/importsource.GitArguments"]),
    ("import.http", &["nodeconf/importsource.HTTPArguments", "runtime/internal/importsource.HTTPArguments"]),
    (
        "import.string",
        &[
            "nodeconf/importsource.StringArguments",
            "nodeconf/importsource.importStringConfigBlock",
            "runtime/internal/importsource.importStringConfigBlock",
        ],
    ),
];

/// The members of a block, by name.
pub type Body = BTreeMap<String, Member>;

/// The facts of one minor release.
#[derive(Debug, Default)]
pub struct Release {
    pub minor: u32,
    pub components: BTreeMap<String, Component>,
    pub configuration: BTreeMap<String, Component>,
    pub library: BTreeMap<String, Builtin>,
    pub bodies: BTreeMap<String, Body>,
}

/// Reads a release. A registration that cannot be read is an error, as the table would refuse that component.
pub fn read(minor: u32, sources: &Sources) -> Result<Release> {
    let mut reader = Reader { types: Types { sources }, release: Release { minor, ..Release::default() } };
    reader.components()?;
    reader.services()?;
    reader.configuration();
    reader.release.library = library::read(&reader.types).context("the standard library is not where it was")?;
    Ok(reader.release)
}

/// Looks names up across packages.
#[derive(Clone, Copy)]
pub struct Types<'s> {
    pub sources: &'s Sources,
}

impl<'s> Types<'s> {
    /// Follows constants and variables to what they hold.
    pub fn evaluate(self, value: &'s Value) -> &'s Value {
        let Value::Name(name) = value else { return value };
        let held = self.sources.package(&name.package).and_then(|package| package.values.get(&name.name));
        held.map_or(value, |held| self.evaluate(held))
    }

    /// The type as the table spells it, in the order in which Alloy's decoder asks.
    pub fn spell(self, of: &Type) -> String {
        match of {
            Type::Named(name) => self.spell_named(name),
            // Alloy converts between bytes and strings, which no type of the table does.
            Type::Slice(item) if matches!(&**item, Type::Named(item) if item.name == "byte") => ANYTHING.into(),
            Type::Slice(item) if self.fields(item).is_some_and(|(_, fields)| has_label(fields)) => ANYTHING.into(),
            Type::Slice(item) => format!("list({})", self.spell(item)),
            Type::Map(key, value) if matches!(&**key, Type::Named(key) if key.name == "string") => {
                format!("map({})", self.spell(value))
            }
            _ => ANYTHING.into(),
        }
    }

    fn spell_named(self, name: &Name) -> String {
        let Some(package) = self.sources.package(&name.package) else {
            let known =
                FOREIGN_TYPES.iter().find(|(package, known, _)| *package == name.package && *known == name.name);
            return known.map_or(ANYTHING, |(_, _, spelling)| spelling).into();
        };
        let Some(declaration) = package.types.get(&name.name) else {
            return match name.name.as_str() {
                plain @ ("string" | "bool") => plain.into(),
                number if NUMBERS.contains(&number) => "number".into(),
                _ => ANYTHING.into(),
            };
        };
        let has = |method: &str| package.methods.contains(&(name.name.clone(), method.into()));
        let short = format!("{}.{}", self.sources.package_name(&name.package), name.name);
        match &declaration.of {
            of if declaration.is_alias => self.spell(of),
            _ if has("UnmarshalAlloy") => ANYTHING.into(),
            _ if has("UnmarshalText") => format!("text:{short}"),
            _ if has("AlloyCapsule") => format!("capsule:{short}"),
            _ if has("MarshalText") => ANYTHING.into(),
            Type::Interface { has_methods: true } => format!("capsule:{short}"),
            Type::Struct(fields) if fields.iter().any(|field| field.tag.is_some()) => format!("object:{short}"),
            // A defined type has none of the methods that made its origin special.
            origin @ Type::Named(_) => {
                let spelling = self.spell(origin);
                if spelling.contains(':') || spelling == "duration" { ANYTHING.into() } else { spelling }
            }
            of => self.spell(of),
        }
    }

    /// The struct that a type is, with the name under which it has its methods.
    fn fields(self, of: &Type) -> Option<(Name, &'s [Field])> {
        let Type::Named(name) = of else { return None };
        let package = self.sources.package(&name.package)?;
        let declaration = package.types.get(&name.name)?;
        match &declaration.of {
            _ if package.custom_decoders.contains(&name.name) => None,
            Type::Struct(fields) if fields.iter().all(|field| !field.embedded) => Some((name.clone(), fields)),
            origin if declaration.is_alias => self.fields(origin),
            origin => Some((name.clone(), self.fields(origin)?.1)),
        }
    }

    /// What a slice holds, if the type is one.
    fn item(self, of: &'s Type) -> Option<&'s Type> {
        match of {
            Type::Slice(item) => Some(item),
            Type::Named(name) => self.item(&self.sources.package(&name.package)?.types.get(&name.name)?.of),
            _ => None,
        }
    }
}

fn has_label(fields: &[Field]) -> bool {
    fields.iter().any(|field| field.tag.as_deref() == Some(",label"))
}

struct Reader<'s> {
    types: Types<'s>,
    release: Release,
}

impl<'s> Reader<'s> {
    /// Only what the package `all` imports is in the binary.
    fn components(&mut self) -> Result<()> {
        let sources = self.types.sources;
        let all = sources.package(&format!("{MODULE}internal/component/all")).context("no package lists components")?;
        for path in &all.imports {
            for registration in sources.package(path).iter().flat_map(|package| &package.registrations) {
                let (name, component) = self.registration(registration, "Args").context(path.clone())?;
                // A stand-in for other platforms may leave the exports out.
                if self.release.components.get(&name).is_none_or(|earlier| earlier.exports.is_none()) {
                    self.release.components.insert(name, component);
                }
            }
        }
        Ok(())
    }

    fn services(&mut self) -> Result<()> {
        let sources = self.types.sources;
        let prefix = format!("{MODULE}internal/service/");
        for path in sources.packages_below(&prefix).filter(|path| !path[prefix.len()..].contains('/')) {
            for definition in sources.package(path).iter().flat_map(|package| &package.registrations) {
                let (name, service) = self.registration(definition, "ConfigType").context(path.to_owned())?;
                self.release.configuration.insert(name, service);
            }
        }
        Ok(())
    }

    fn configuration(&mut self) {
        for (name, places) in CONFIGURATION {
            let place = |place: &&str| {
                let (folder, name) = place.split_once('.')?;
                let named = Type::Named(Name { package: format!("{MODULE}internal/{folder}"), name: name.into() });
                self.types.fields(&named).map(|_| named)
            };
            let found = places.iter().find_map(place);
            let arguments = found.map_or(ANYTHING.into(), |of| self.body(&of));
            let stability = self.unstable_block(name).unwrap_or(Maturity::GenerallyAvailable);
            self.release.configuration.insert(name.into(), Component { stability, arguments, exports: None });
        }
    }

    fn unstable_block(&self, name: &str) -> Option<Maturity> {
        let controller = self.types.sources.package(&format!("{MODULE}internal/runtime/internal/controller"))?;
        let Value::Composite(_, entries) = controller.values.get("configBlocksUnstable")? else { return None };
        let is_named = |key| matches!(self.types.evaluate(key), Value::Text(text) if text == name);
        let (_, level) = entries.iter().find(|(key, _)| is_named(key))?;
        self.maturity(level)
    }

    fn maturity(&self, value: &Value) -> Option<Maturity> {
        let Value::Name(name) = value else { return None };
        match name.name.as_str() {
            "StabilityGenerallyAvailable" => Some(Maturity::GenerallyAvailable),
            "StabilityPublicPreview" => Some(Maturity::PublicPreview),
            "StabilityExperimental" => Some(Maturity::Experimental),
            constant => self.maturity(self.types.sources.package(&name.package)?.values.get(constant)?),
        }
    }

    fn registration(&mut self, literal: &'s Value, arguments_field: &str) -> Result<(String, Component)> {
        let Value::Composite(_, entries) = literal else { bail!("a registration is no literal") };
        let field = |wanted: &str| {
            let entry = entries.iter().find(|(key, _)| matches!(key, Value::Name(key) if key.name == wanted));
            entry.map(|(_, value)| value).filter(|value| !matches!(value, Value::Name(nil) if nil.name == "nil"))
        };
        let Some(Value::Text(name)) = field("Name").map(|name| self.types.evaluate(name)) else {
            bail!("a registration's name is no constant")
        };
        let stability = match field("Community") {
            Some(Value::Name(flag)) if flag.name == "true" => Maturity::Community,
            _ => {
                field("Stability").and_then(|level| self.maturity(level)).context("a registration has no stability")?
            }
        };
        let mut body = |value: &'s Value| match self.types.evaluate(value) {
            Value::Composite(of, _) => self.body(of),
            _ => ANYTHING.into(),
        };
        let arguments = field(arguments_field).map_or(ANYTHING.into(), &mut body);
        let exports = field("Exports").map(body);
        Ok((name.clone(), Component { stability, arguments, exports }))
    }

    /// Records the body of a block of this type, and gives its name.
    fn body(&mut self, of: &Type) -> String {
        let Some((name, fields)) = self.types.fields(of) else { return ANYTHING.into() };
        let folder = name.package.trim_start_matches(MODULE).trim_start_matches("internal/");
        let key = format!("{}.{}", folder.trim_start_matches("component/"), name.name);
        if self.release.bodies.contains_key(&key) {
            return key;
        }
        if !self.is_readable(fields) {
            return ANYTHING.into();
        }
        // It is listed before it is filled, because `stage.match` holds itself.
        self.release.bodies.insert(key.clone(), Body::new());
        let mut body = Body::new();
        self.members(fields, "", &mut body);
        self.release.bodies.insert(key.clone(), body);
        key
    }

    /// Whether every struct that lends its members to this one is at hand.
    fn is_readable(&self, fields: &'s [Field]) -> bool {
        let mut lenders =
            fields.iter().filter(|field| matches!(Tag::of(field), Some(Tag { kind: "squash" | "enum", .. })));
        lenders.all(|field| self.lent(field).is_some_and(|inner| self.is_readable(inner)))
    }

    fn lent(&self, field: &'s Field) -> Option<&'s [Field]> {
        let (_, fields) = self.types.fields(self.types.item(&field.of).unwrap_or(&field.of))?;
        Some(fields)
    }

    /// `group` is the `stage.` before the blocks of an enum, all of which may repeat or be left out.
    fn members(&mut self, fields: &'s [Field], group: &str, body: &mut Body) {
        for field in fields {
            let Some(tag) = Tag::of(field) else { continue };
            let name = format!("{group}{}", tag.name);
            let required = !tag.optional && group.is_empty();
            match tag.kind {
                "attr" => {
                    let holds = Holds::Type(self.types.spell(&field.of));
                    body.insert(name, Member { holds, required, repeats: false, labelled: false });
                }
                "block" => {
                    let item = self.types.item(&field.of);
                    let of = item.unwrap_or(&field.of);
                    let labelled = self.types.fields(of).is_some_and(|(_, fields)| has_label(fields));
                    let holds = Holds::Block(self.body(of));
                    let is_foreign = matches!(of, Type::Named(name) if !name.package.starts_with(MODULE));
                    let repeats = item.is_some() || !group.is_empty() || is_foreign;
                    body.insert(name, Member { holds, required, repeats, labelled });
                }
                "squash" => self.members(self.lent(field).unwrap_or_default(), group, body),
                "enum" => self.members(self.lent(field).unwrap_or_default(), &format!("{name}."), body),
                _ => {}
            }
        }
    }
}

/// `alloy:"NAME,KIND,optional"`
struct Tag<'s> {
    name: &'s str,
    kind: &'s str,
    optional: bool,
}

impl<'s> Tag<'s> {
    fn of(field: &'s Field) -> Option<Self> {
        let mut parts = field.tag.as_deref()?.split(',');
        Some(Self { name: parts.next()?, kind: parts.next()?, optional: parts.next() == Some("optional") })
    }
}
