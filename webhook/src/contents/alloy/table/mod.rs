//! What each release of Alloy accepts, in the form in which the checks ask for it.

mod format;
mod releases;
mod types;
mod value_rules;

use std::{fmt, sync::LazyLock};

use foldhash::{HashMap, HashSet};
pub(super) use format::Maturity;
use format::{FORMAT, File, Holds, Names};
use releases::MAX_RELEASES;
pub(super) use releases::Releases;
pub(super) use types::Type;
pub(super) use value_rules::{Condition, Demand, Form, Rule};

use super::Version;

/// Alloy's components, their arguments and exports, and its standard library, release by release.
pub struct Table {
    /// Oldest first. [`Releases`] indexes this.
    pub(super) releases: Vec<Version>,
    pub(super) components: Lookup<Component>,
    /// The top-level blocks that are no components.
    pub(super) configuration: Lookup<Component>,
    pub(super) library: Lookup<Builtin>,
    /// Such as `sys` and `constants`.
    pub(super) library_namespaces: HashSet<Box<str>>,
    bodies: Vec<Body>,
}

pub(super) type Lookup<T> = HashMap<Box<str>, History<T>>;

/// What one name has been.
#[derive(Debug)]
pub(super) struct History<T> {
    /// Oldest first.
    forms: Vec<(Releases, T)>,
    /// The releases that have the name at all.
    pub(super) present: Releases,
    /// The first release without it, if the newest lacks it.
    pub(super) removed_in: Option<Version>,
}

impl<T> History<T> {
    /// Each form that it has in some of `releases`, with those releases. The newest comes first.
    pub(super) fn within(&self, releases: Releases) -> impl Iterator<Item = (Releases, &T)> {
        let narrowed = self.forms.iter().rev().map(move |(own, form)| (*own & releases, form));
        narrowed.filter(|(shared, _)| !shared.is_empty())
    }

    /// The releases in which it passes `test`.
    pub(super) fn wherever(&self, test: impl Fn(&T) -> bool) -> Releases {
        self.forms.iter().filter(|(_, form)| test(form)).map(|(releases, _)| *releases).collect()
    }
}

/// Names a body of the table. `None` in its place is a body that may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BodyId(usize);

#[derive(Debug)]
pub(super) struct Component {
    pub(super) maturity: Maturity,
    pub(super) arguments: Option<BodyId>,
    pub(super) exports: Option<BodyId>,
}

/// What a block may hold, or what a component exports.
#[derive(Debug, Default)]
pub(super) struct Body {
    pub(super) members: Lookup<Member>,
    /// The members that must be written, each with the releases that insist.
    pub(super) required: Vec<(Box<str>, Releases)>,
    pub(super) rules: Vec<(Releases, &'static Rule)>,
}

#[derive(Debug)]
pub(super) enum Member {
    Argument(Type),
    Block { body: Option<BodyId>, repeats: bool, labelled: bool },
}

impl Member {
    pub(super) fn is_block(&self) -> bool {
        matches!(self, Self::Block { .. })
    }
}

/// A function or a constant.
#[derive(Debug)]
pub(super) struct Builtin {
    pub(super) gives: Type,
    /// `None` for a constant.
    pub(super) takes: Option<Parameters>,
    pub(super) experimental: bool,
    pub(super) superseded_by: Option<String>,
}

#[derive(Debug)]
pub(super) struct Parameters {
    /// The last stands for any that follow.
    pub(super) types: Vec<Type>,
    pub(super) least: usize,
    pub(super) most: Option<usize>,
}

static BUILT_IN: LazyLock<Table> =
    LazyLock::new(|| Table::parse(include_str!("components.json")).expect("the built-in table is valid"));

impl Table {
    /// The table that is compiled in.
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    /// Reads a table's file, and keeps it for as long as the process runs.
    pub fn load(path: &str) -> Result<&'static Self, String> {
        let text = fleet_shared::manifests::read_text(path.as_ref()).map_err(|error| error.to_string())?;
        Ok(Box::leak(Box::new(Self::parse(&text)?)))
    }

    /// Reads what the generator writes.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(serde::Deserialize)]
        struct Header {
            format: u32,
        }
        let not_a_table = |error| format!("this is no table of Alloy's components: {error}");
        let Header { format } = serde_json::from_str(text).map_err(not_a_table)?;
        if format != FORMAT {
            return Err(format!("the table has format {format}, and this program reads format {FORMAT}"));
        }
        let file: File = serde_json::from_str(text).map_err(not_a_table)?;
        Reader::new(&file)?.table(&file)
    }

    pub(super) fn body(&self, id: BodyId) -> &Body {
        &self.bodies[id.0]
    }

    pub(super) fn all_releases(&self) -> Releases {
        (0..self.releases.len()).map(Releases::only).collect()
    }

    /// `1.9`, or `1.9 to 1.12`.
    pub(super) fn span(&self, releases: Releases) -> String {
        match releases.oldest().zip(releases.newest()) {
            Some((oldest, newest)) if oldest < newest => {
                format!("{} to {}", self.releases[oldest], self.releases[newest])
            }
            Some((only, _)) => self.releases[only].to_string(),
            None => String::new(),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the components of Alloy {}", self.span(self.all_releases()))
    }
}

/// Turns the file's names into indices.
struct Reader<'f> {
    releases: Vec<Version>,
    body_ids: HashMap<&'f str, BodyId>,
}

impl<'f> Reader<'f> {
    fn new(file: &'f File) -> Result<Self, String> {
        let releases: Vec<Version> = file.releases.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
        if !(1..=MAX_RELEASES).contains(&releases.len()) || !releases.is_sorted_by(|a, b| a < b) {
            return Err(format!("a table lists 1 to {MAX_RELEASES} releases, oldest first"));
        }
        let body_ids = file.bodies.keys().enumerate().map(|(index, name)| (name.as_str(), BodyId(index))).collect();
        Ok(Self { releases, body_ids })
    }

    fn table(self, file: &File) -> Result<Table, String> {
        let mut bodies = Vec::new();
        for (name, members) in &file.bodies {
            bodies.push(self.body(name, members)?);
        }
        // The exports of a component that has none.
        let no_exports = BodyId(bodies.len());
        bodies.push(Body::default());
        let component = |written: &format::Component| Component {
            maturity: written.stability,
            arguments: self.body_id(&written.arguments),
            exports: written.exports.as_ref().map_or(Some(no_exports), |name| self.body_id(name)),
        };
        Ok(Table {
            components: self.lookup(&file.components, component)?,
            configuration: self.lookup(&file.configuration, component)?,
            library: self.lookup(&file.library, builtin)?,
            library_namespaces: file.library.keys().filter_map(|name| Some(name.split_once('.')?.0.into())).collect(),
            bodies,
            releases: self.releases,
        })
    }

    fn body_id(&self, name: &str) -> Option<BodyId> {
        self.body_ids.get(name).copied().filter(|_| name != format::ANYTHING)
    }

    fn body(&self, name: &str, written: &Names<format::Member>) -> Result<Body, String> {
        let members = self.lookup(written, |member| match &member.holds {
            Holds::Type(spelling) => Member::Argument(Type::read(spelling)),
            Holds::Block(body) => {
                Member::Block { body: self.body_id(body), repeats: member.repeats, labelled: member.labelled }
            }
        })?;
        let mut required = Vec::new();
        for (member, history) in self.lookup(written, |member| member.required)? {
            required.push((member, history.wherever(|required| *required)));
        }
        required.retain(|(_, releases)| !releases.is_empty());
        required.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut rules = Vec::new();
        for rule in value_rules::rules_of(name) {
            rules.push((self.range(&rule.since, &rule.until)?, rule));
        }
        Ok(Body { members, required, rules })
    }

    fn lookup<W, T>(&self, names: &Names<W>, read: impl Fn(&W) -> T) -> Result<Lookup<T>, String> {
        let mut lookup = Lookup::default();
        for (name, facts) in names {
            let mut forms = Vec::new();
            for fact in facts {
                forms.push((self.range(&fact.from, &fact.to)?, read(&fact.what)));
            }
            let present = forms.iter().map(|(releases, _)| *releases).collect();
            let last: Option<Version> = facts.last().and_then(|fact| fact.to.as_deref()).map(str::parse).transpose()?;
            let removed_in = last.filter(|last| Some(last) < self.releases.last()).map(Version::next);
            lookup.insert(name.as_str().into(), History { forms, present, removed_in });
        }
        Ok(lookup)
    }

    fn range(&self, from: &Option<String>, to: &Option<String>) -> Result<Releases, String> {
        let from: Option<Version> = from.as_deref().map(str::parse).transpose()?;
        let to: Option<Version> = to.as_deref().map(str::parse).transpose()?;
        let inside = |release: &Version| from.is_none_or(|from| from <= *release) && to.is_none_or(|to| *release <= to);
        let numbered = self.releases.iter().enumerate();
        Ok(numbered.filter(|(_, release)| inside(release)).map(|(index, _)| Releases::only(index)).collect())
    }
}

fn builtin(written: &format::Builtin) -> Builtin {
    let parameters = |takes: &format::Parameters| Parameters {
        types: takes.types.iter().map(|spelling| Type::read(spelling)).collect(),
        least: takes.least,
        most: takes.most,
    };
    Builtin {
        gives: Type::read(&written.gives),
        takes: written.takes.as_ref().map(parameters),
        experimental: written.experimental,
        superseded_by: written.superseded_by.clone(),
    }
}
