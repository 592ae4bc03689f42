//! Prints the table with one name a line, so that a new release is a diff that can be read.

use anyhow::Result;
use serde::Serialize;
use serde_json::to_string;

use crate::format::{File, Names};

/// The table as JSON.
pub fn render(table: &File) -> Result<String> {
    let mut bodies = Vec::new();
    for (name, members) in &table.bodies {
        bodies.push(format!("{}: {}", to_string(name)?, names(members)?));
    }
    let sections = [
        format!("\"format\": {}", table.format),
        format!("\"releases\": {}", to_string(&table.releases)?),
        format!("\"components\": {}", names(&table.components)?),
        format!("\"configuration\": {}", names(&table.configuration)?),
        format!("\"library\": {}", names(&table.library)?),
        format!("\"bodies\": {}", object(&bodies)),
    ];
    Ok(object(&sections) + "\n")
}

fn names<T: Serialize>(names: &Names<T>) -> Result<String> {
    let mut lines = Vec::new();
    for (name, facts) in names {
        lines.push(format!("{}: {}", to_string(name)?, to_string(facts)?));
    }
    Ok(object(&lines))
}

fn object(entries: &[String]) -> String {
    if entries.is_empty() {
        return "{}".into();
    }
    format!("{{\n {}\n}}", entries.join(",\n").replace('\n', "\n "))
}
