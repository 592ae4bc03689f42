//! The few declarations of a Go package that the table is made from.

use std::collections::{BTreeMap, BTreeSet};

use tree_sitter::{Node, Parser};

/// A declared name, with the import path of its package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub package: String,
    pub name: String,
}

/// A type as it is written. A pointer is read as what it points to, as Alloy's decoder does.
#[derive(Clone, Debug)]
pub enum Type {
    Named(Name),
    Slice(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<Field>),
    Interface { has_methods: bool },
    Other,
}

/// A field of a struct.
#[derive(Clone, Debug)]
pub struct Field {
    /// The text of its `alloy` tag.
    pub tag: Option<String>,
    pub embedded: bool,
    pub of: Type,
}

/// `type A B`, or `type A = B`.
#[derive(Debug)]
pub struct Declaration {
    pub of: Type,
    pub is_alias: bool,
}

/// An expression, as far as it can be read without running anything.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Name(Name),
    Composite(Type, Vec<(Value, Value)>),
    /// A function that takes its arguments undecoded, and the counts that its first statement allows.
    RawFunction(Vec<usize>),
    Other,
}

/// A function's signature.
#[derive(Debug)]
pub struct Function {
    pub parameters: Vec<Type>,
    pub variadic: bool,
    pub result: Type,
}

/// What the files of one folder declare, for all platforms together.
#[derive(Debug, Default)]
pub struct Package {
    pub imports: BTreeSet<String>,
    pub types: BTreeMap<String, Declaration>,
    /// Each as the receiver's type and the method's name.
    pub methods: BTreeSet<(String, String)>,
    /// The types whose `UnmarshalAlloy` decodes into something other than a copy of the type itself.
    pub custom_decoders: BTreeSet<String>,
    pub values: BTreeMap<String, Value>,
    pub functions: BTreeMap<String, Function>,
    /// Every `Registration{...}` of a component and `Definition{...}` of a service.
    pub registrations: Vec<Value>,
}

/// Parses the files of the package at `import_path`.
pub fn parse(import_path: &str, files: &[String], package_name: &dyn Fn(&str) -> String) -> Package {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_go::LANGUAGE.into()).expect("the grammar fits this version of tree-sitter");
    let mut package = Package::default();
    for text in files {
        let tree = parser.parse(text, None).expect("parsing has no time limit");
        let mut file = GoFile { text, import_path, imports: BTreeMap::new() };
        for import in descendants(tree.root_node(), "import_spec") {
            let path = file.part(import, "path").trim_matches('"');
            let alias = file.part(import, "name");
            let known_as = if alias.is_empty() { package_name(path) } else { alias.into() };
            file.imports.insert(known_as, path.into());
            package.imports.insert(path.into());
        }
        for declaration in children(tree.root_node()) {
            file.declare(declaration, &mut package);
        }
    }
    package
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn descendants<'t>(node: Node<'t>, kind: &str) -> Vec<Node<'t>> {
    if node.kind() == kind {
        return vec![node];
    }
    children(node).into_iter().flat_map(|child| descendants(child, kind)).collect()
}

struct GoFile<'a> {
    text: &'a str,
    import_path: &'a str,
    imports: BTreeMap<String, String>,
}

impl<'a> GoFile<'a> {
    fn source(&self, node: Node<'_>) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn part(&self, node: Node<'_>, field: &str) -> &'a str {
        node.child_by_field_name(field).map_or("", |child| self.source(child))
    }

    fn name(&self, written: &str) -> Option<Name> {
        let (package, name) = match written.split_once('.') {
            Some((qualifier, name)) => (self.imports.get(qualifier)?.as_str(), name),
            None => (self.import_path, written),
        };
        Some(Name { package: package.into(), name: name.into() })
    }

    fn declare(&self, node: Node<'_>, package: &mut Package) {
        match node.kind() {
            "type_declaration" => children(node).into_iter().for_each(|spec| self.declare_type(spec, package)),
            "const_declaration" | "var_declaration" => {
                for spec in [descendants(node, "const_spec"), descendants(node, "var_spec")].concat() {
                    let first = spec.child_by_field_name("value").and_then(|list| list.named_child(0));
                    package.values.extend(first.map(|value| (self.part(spec, "name").into(), self.value(value))));
                }
            }
            "function_declaration" => {
                package.functions.insert(self.part(node, "name").into(), self.signature(node));
                self.find_registrations(node, package);
            }
            "method_declaration" => {
                self.declare_method(node, package);
                self.find_registrations(node, package);
            }
            _ => {}
        }
    }

    /// Where platforms declare a type each, the one with the most fields is the one that works.
    fn declare_type(&self, spec: Node<'_>, package: &mut Package) {
        let size = |of: &Type| if let Type::Struct(fields) = of { fields.len() } else { 0 };
        let name = self.part(spec, "name");
        let of = self.type_in(spec, "type");
        if package.types.get(name).is_none_or(|earlier| size(&earlier.of) < size(&of)) {
            package.types.insert(name.into(), Declaration { of, is_alias: spec.kind() == "type_alias" });
        }
    }

    fn declare_method(&self, method: Node<'_>, package: &mut Package) {
        let receivers = method.child_by_field_name("receiver").map(|list| descendants(list, "type_identifier"));
        let Some(receiver) = receivers.unwrap_or_default().first().map(|node| self.source(*node)) else { return };
        let name = self.part(method, "name");
        package.methods.insert((receiver.into(), name.into()));
        if name == "UnmarshalAlloy" {
            let local_types = descendants(method, "type_spec");
            if !matches!(local_types[..], [copy] if self.part(copy, "type") == receiver) {
                package.custom_decoders.insert(receiver.into());
            }
        }
    }

    fn find_registrations(&self, function: Node<'_>, package: &mut Package) {
        let literals = descendants(function, "composite_literal").into_iter();
        let wanted = literals
            .filter(|literal| matches!(self.part(*literal, "type"), "component.Registration" | "service.Definition"));
        package.registrations.extend(wanted.map(|literal| self.value(literal)));
    }

    fn signature(&self, function: Node<'_>) -> Function {
        let mut signature = Function { parameters: Vec::new(), variadic: false, result: Type::Other };
        for parameter in function.child_by_field_name("parameters").map(children).unwrap_or_default() {
            let names = parameter.children_by_field_name("name", &mut parameter.walk()).count();
            signature.parameters.extend(std::iter::repeat_n(self.type_in(parameter, "type"), names.max(1)));
            signature.variadic = parameter.kind() == "variadic_parameter_declaration";
        }
        signature.result = match function.child_by_field_name("result") {
            Some(list) if list.kind() == "parameter_list" => {
                children(list).first().map_or(Type::Other, |first| self.type_in(*first, "type"))
            }
            _ => self.type_in(function, "result"),
        };
        signature
    }

    fn type_in(&self, node: Node<'_>, field: &str) -> Type {
        node.child_by_field_name(field).map_or(Type::Other, |child| self.written_type(child))
    }

    fn written_type(&self, node: Node<'_>) -> Type {
        match node.kind() {
            "type_identifier" | "qualified_type" => self.name(self.source(node)).map_or(Type::Other, Type::Named),
            "pointer_type" => node.named_child(0).map_or(Type::Other, |inner| self.written_type(inner)),
            "slice_type" => Type::Slice(self.type_in(node, "element").into()),
            "map_type" => Type::Map(self.type_in(node, "key").into(), self.type_in(node, "value").into()),
            "interface_type" => Type::Interface { has_methods: !children(node).is_empty() },
            "struct_type" => {
                let fields = descendants(node, "field_declaration");
                Type::Struct(fields.into_iter().map(|field| self.field(field)).collect())
            }
            _ => Type::Other,
        }
    }

    fn field(&self, node: Node<'_>) -> Field {
        let after_key = self.part(node, "tag").split_once("alloy:\"").map(|(_, rest)| rest);
        let tag = after_key.and_then(|rest| rest.split_once('"')).map(|(tag, _)| tag.into());
        Field { tag, embedded: self.part(node, "name").is_empty(), of: self.type_in(node, "type") }
    }

    fn value(&self, node: Node<'_>) -> Value {
        let written = self.source(node);
        match node.kind() {
            "literal_element" => node.named_child(0).map_or(Value::Other, |inner| self.value(inner)),
            "interpreted_string_literal" => Value::Text(written.trim_matches('"').into()),
            "identifier" | "selector_expression" | "true" | "nil" => {
                self.name(written).map_or(Value::Other, Value::Name)
            }
            "composite_literal" => {
                let elements = node.child_by_field_name("body").map(children).unwrap_or_default();
                let entry = |element| match children(element)[..] {
                    [key, value] => Some((self.value(key), self.value(value))),
                    _ => None,
                };
                Value::Composite(self.type_in(node, "type"), elements.into_iter().filter_map(entry).collect())
            }
            "call_expression" if self.part(node, "function") == "value.RawFunction" => {
                Value::RawFunction(self.allowed_counts(node).unwrap_or_default())
            }
            _ => Value::Other,
        }
    }

    /// The numbers in a leading `if len(args) != 3 && len(args) != 4`.
    fn allowed_counts(&self, function: Node<'_>) -> Option<Vec<usize>> {
        let first_check = *descendants(function, "if_statement").first()?;
        let terms = self.part(first_check, "condition").split("&&");
        terms.map(|term| term.trim().strip_prefix("len(args) != ")?.parse().ok()).collect()
    }
}
