//! Alloy's Go files at one tag.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    io::read_to_string,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::go::{self, Package};

/// The start of the import path of each of Alloy's own packages.
pub const MODULE: &str = "github.com/grafana/alloy/";

/// The packages, by import path. Each is parsed when it is first asked for.
#[derive(Default)]
pub struct Sources {
    folders: BTreeMap<String, Folder>,
}

#[derive(Default)]
struct Folder {
    files: Vec<String>,
    parsed: OnceCell<Package>,
}

impl Sources {
    /// Reads the files of `tag`, leaving the clone's work tree alone.
    pub fn at_tag(clone: &Path, tag: &str) -> Result<Self> {
        let archive = git(clone, &["archive", tag, "internal", "syntax"])?;
        let mut sources = Self::default();
        for entry in tar::Archive::new(archive.as_slice()).entries()? {
            let entry = entry?;
            let path = entry.path()?.to_string_lossy().into_owned();
            if path.ends_with(".go") && !path.ends_with("_test.go") {
                sources.add(&path, read_to_string(entry)?);
            }
        }
        Ok(sources)
    }

    /// Adds the file at `path` in the repository.
    pub fn add(&mut self, path: &str, text: String) {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.folders.entry(format!("{MODULE}{folder}")).or_default().files.push(text);
    }

    /// One of Alloy's own packages.
    pub fn package(&self, import_path: &str) -> Option<&Package> {
        let folder = self.folders.get(import_path)?;
        Some(folder.parsed.get_or_init(|| go::parse(import_path, &folder.files, &|path| self.package_name(path))))
    }

    /// The name under which a package is known to a file that imports it without giving one.
    pub fn package_name(&self, import_path: &str) -> String {
        let files = self.folders.get(import_path).map(|folder| folder.files.as_slice()).unwrap_or_default();
        let clauses = files.iter().flat_map(|text| text.lines()).filter_map(|line| line.strip_prefix("package "));
        let declared = clauses.filter_map(|clause| clause.split_whitespace().next()).find(|name| *name != "main");
        declared.or(import_path.rsplit('/').next()).unwrap_or_default().into()
    }

    /// The import paths that start with `prefix`.
    pub fn packages_below<'s>(&'s self, prefix: &'s str) -> impl Iterator<Item = &'s str> {
        self.folders.keys().map(String::as_str).filter(move |path| path.starts_with(prefix))
    }
}

/// The tag of the last patch of each minor release of Alloy 1. Release candidates do not count.
pub fn newest_patches(clone: &Path) -> Result<BTreeMap<u32, String>> {
    let tags = String::from_utf8(git(clone, &["tag", "--list", "--sort=version:refname", "v1.*"])?)?;
    let mut newest = BTreeMap::new();
    for tag in tags.lines() {
        if let ["v1", minor, patch] = tag.split('.').collect::<Vec<_>>()[..]
            && let (Ok(minor), Ok(_)) = (minor.parse(), patch.parse::<u32>())
        {
            newest.insert(minor, tag.to_owned());
        }
    }
    ensure!(!newest.is_empty(), "{} has no tag like v1.18.1; fetch Alloy's tags", clone.display());
    Ok(newest)
}

fn git(clone: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.arg("-C").arg(clone).args(arguments).stderr(Stdio::inherit());
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git {} failed", arguments[0]);
    Ok(output.stdout)
}
