//! Writes the table of Alloy's components to standard output. It reads a Git clone of Alloy as text, and runs none of it.

#[path = "../../src/contents/alloy/table/format.rs"]
mod format;
mod go;
mod layout;
mod library;
mod merge;
mod release;
mod sources;
#[cfg(test)]
mod tests;

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};

/// The oldest minor release that the table describes. Older ones give only the names that have since been removed.
const FIRST_MINOR: u32 = 8;

fn main() -> Result<()> {
    let clone: PathBuf = std::env::args_os().nth(1).context("usage: alloy-table CLONE > components.json")?.into();
    let mut releases = Vec::new();
    for (minor, tag) in sources::newest_patches(&clone)? {
        let sources = sources::Sources::at_tag(&clone, &tag)?;
        let release = release::read(minor, &sources).with_context(|| format!("cannot read {tag}"))?;
        eprintln!("{tag}: {} components", release.components.len());
        releases.push(release);
    }
    let table = merge::merge(&releases, FIRST_MINOR)?;
    Ok(std::io::stdout().write_all(layout::render(&table)?.as_bytes())?)
}
