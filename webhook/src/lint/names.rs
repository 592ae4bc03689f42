//! Finds Pipelines among the inputs that want one name in Fleet, where only one of them can have it.

use std::collections::HashMap;

use fleet_shared::{manifests, resources::Kind, yaml::Node};

use super::{File, metadata};
use crate::{admission::is_mirror, findings::Findings};

/// The first Pipeline that asked for each name.
#[derive(Default)]
pub(super) struct Claims<'a>(HashMap<&'a str, (&'a File, &'a Node)>);

impl<'a> Claims<'a> {
    pub(super) fn check(&mut self, file: &'a File, object: &'a Node, findings: &mut Findings<'_>) {
        if manifests::kind_of(object) != Ok(Some(Kind::Pipeline)) || is_mirror(Kind::Pipeline, &object.to_json()) {
            return;
        }
        let (field, name) = match object.get("spec").and_then(|spec| spec.get("name")?.as_str()) {
            None | Some("") => ("metadata.name", metadata(object, "name")),
            Some(name) => ("spec.name", name),
        };
        let (first_file, first) = *self.0.entry(name).or_insert((file, object));
        // Two versions of one object, as in a base and its overlay, are no rivals.
        let is_same_object =
            ["namespace", "name"].iter().all(|field| metadata(first, field) == metadata(object, field));
        if !is_same_object && !name.is_empty() {
            let rival = format!("the Pipeline {} at {}:{}", metadata(first, "name"), first_file.name, first.at.line);
            let message =
                format!("{rival} also wants the name {name} in Fleet, and only one can have it; set spec.name");
            findings.report("duplicate-name", field, message);
        }
    }
}
