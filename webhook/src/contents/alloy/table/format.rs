//! The table of components as a file. The generator in `webhook/alloy-table` compiles this module too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The number of this layout. A file with another is refused.
pub const FORMAT: u32 = 1;
/// Stands for a type or a body that the generator could not work out.
pub const ANYTHING: &str = "any";

/// What each name has been, from release to release.
pub type Names<T> = BTreeMap<String, Vec<Fact<T>>>;

/// The whole file.
#[derive(Debug, Deserialize, Serialize)]
pub struct File {
    /// See [`FORMAT`].
    pub format: u32,
    /// The minor releases that it describes, oldest first, such as `1.8`.
    pub releases: Vec<String>,
    /// The components.
    pub components: Names<Component>,
    /// The other top-level blocks, such as `logging`, `foreach` and `import.git`.
    pub configuration: Names<Component>,
    /// The functions and constants.
    pub library: Names<Builtin>,
    /// What each kind of block holds, by the name of its Go type. A `#2` tells namesakes apart.
    pub bodies: BTreeMap<String, Names<Member>>,
}

/// Something that holds for a range of releases. One that ends before the table's first marks a removed name.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Fact<T> {
    /// The first release; absent for the table's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The last release; absent for the table's last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// What holds.
    #[serde(flatten)]
    pub what: T,
}

/// How far a collector must lower `--stability.level`, or that it needs community components switched on.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Maturity {
    /// Always there.
    GenerallyAvailable,
    /// In public preview.
    PublicPreview,
    /// Experimental.
    Experimental,
    /// Kept by the community, whatever the level.
    Community,
}

/// A top-level block.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Component {
    /// What it needs of the collector.
    pub stability: Maturity,
    /// The name of its body.
    pub arguments: String,
    /// The name of the body that lists its exports, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exports: Option<String>,
}

/// An argument, an export or an inner block.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Member {
    /// Which of them.
    #[serde(flatten)]
    pub holds: Holds,
    /// Whether it must be written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// Whether a block may be written several times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeats: bool,
    /// Whether a block takes a label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub labelled: bool,
}

/// What stands after a member's name.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Holds {
    /// A value of this type: `any`, `bool`, `number`, `string`, `duration`, `list(T)`, `map(T)`, or a Go type's name
    /// after `object:`, `text:` (it parses a string) or `capsule:` (it is opaque).
    Type(String),
    /// The body of this name.
    Block(String),
}

/// A function or a constant.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Builtin {
    /// The type of a constant, or of a function's result.
    pub gives: String,
    /// A function's parameters; absent for a constant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takes: Option<Parameters>,
    /// Whether it needs `--stability.level=experimental`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub experimental: bool,
    /// For a deprecated function, the one to use instead. It is empty if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
}

/// What a function takes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Parameters {
    /// The type of each. The last stands for any that follow.
    pub types: Vec<String>,
    /// The fewest arguments.
    pub least: usize,
    /// The most; absent if there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most: Option<usize>,
}
