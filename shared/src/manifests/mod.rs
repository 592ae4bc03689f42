//! Reads manifests from files, folders and standard input, as kubectl would.

mod schema;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use schema::{Violation, conform};

use crate::{
    resources::{API_VERSION, GROUP, Kind},
    text::{clip, closest},
    yaml::{self, Dialect, Node},
};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// One input, and its text or why it has none.
#[derive(Debug)]
pub struct Source {
    /// The path as it was given; `-` for standard input.
    pub name: String,
    /// The text.
    pub text: io::Result<String>,
}

/// Reads each path. A folder gives its `.yaml`, `.yml` and `.json` files, hidden ones aside.
pub fn read(paths: &[PathBuf]) -> Vec<Source> {
    read_where(paths, is_manifest)
}

/// The same, but a folder gives the files that are `wanted`.
pub fn read_where(paths: &[PathBuf], wanted: fn(&Path) -> bool) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source { name: "-".into(), text: text_of(io::stdin()) });
            continue;
        }
        let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in
            walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let (path, text) = match entry {
                Ok(entry) if entry.file_type().is_dir() || (entry.depth() > 0 && !wanted(entry.path())) => {
                    continue;
                }
                Ok(entry) => (entry.path().to_owned(), read_text(entry.path())),
                Err(error) => {
                    let path = error.path().unwrap_or(path).to_owned();
                    (path, Err(error.into_io_error().unwrap_or_else(|| io::Error::other("its links form a loop"))))
                }
            };
            sources.push(Source { name: path.display().to_string(), text });
        }
    }
    sources
}

/// The text of one file.
pub fn read_text(path: &Path) -> io::Result<String> {
    File::open(path).and_then(text_of)
}

/// Whether a file in a folder is read as a manifest.
pub fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

fn text_of(reader: impl Read) -> io::Result<String> {
    let mut limited = reader.take(MAX_FILE_BYTES + 1);
    // As kubectl does: UTF-8 unless a byte order mark says UTF-16, and U+FFFD for a byte that is neither.
    let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
    decoding.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
    let text = io::read_to_string(decoding.build(&mut limited));
    if limited.limit() == 0 { Err(io::Error::other("it is over the limit of 64 MiB")) } else { text }
}

/// The objects in a text. A List gives its items.
pub fn objects(text: &str) -> Result<Vec<Node>, yaml::Error> {
    let mut pending = yaml::documents(text, Dialect::Kubectl)?;
    pending.reverse();
    let mut objects = Vec::new();
    while let Some(mut node) = pending.pop() {
        let is_list = node.get("kind").and_then(Node::as_str).is_some_and(|kind| kind.ends_with("List"));
        if is_list
            && let yaml::Shape::Map(entries) = &mut node.shape
            && let Some(yaml::Shape::List(items)) =
                entries.iter_mut().rfind(|e| e.key == "items").map(|e| &mut e.value.shape)
        {
            pending.extend(items.drain(..).rev());
        } else {
            objects.push(node);
        }
    }
    Ok(objects)
}

/// Which of our kinds an object is; `None` if it is someone else's, an error if it only looks like ours.
pub fn kind_of(object: &Node) -> Result<Option<Kind>, String> {
    let field = |name| object.get(name).and_then(Node::as_str).unwrap_or_default();
    match field("apiVersion") {
        API_VERSION if field("kind").is_empty() => Err("kind is missing".into()),
        API_VERSION => clip(field("kind"), 100).parse().map(Some),
        "" if field("kind").parse::<Kind>().is_ok() => Err(format!("apiVersion is missing; it must be {API_VERSION}")),
        other if closest(other.split('/').next().unwrap_or_default(), [GROUP]).is_some() => {
            Err(format!("apiVersion must be {API_VERSION}"))
        }
        _ => Ok(None),
    }
}

/// Why kubectl would not take a document for an object of any kind.
pub fn objection(document: &Node) -> Option<&'static str> {
    let has = |field| document.get(field).and_then(Node::as_str).is_some_and(|text| !text.is_empty());
    match document.shape {
        yaml::Shape::List(_) => Some("kubectl reads no bare list; use kind: List, or one document for each object"),
        _ if !has("kind") => Some("this is no manifest, because it has no kind"),
        _ if !has("apiVersion") => Some("this is no manifest, because it has no apiVersion"),
        _ => None,
    }
}

/// Whether a namespace can have this name.
pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && schema::is_dns_part(name)
}

/// Whether an object of our kinds can have this name.
pub fn is_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(schema::is_dns_part)
}
