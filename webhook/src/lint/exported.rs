//! Reads a folder of `export --output-dir` as kustomize renders it.

use std::{collections::BTreeMap, path::Path};

use fleet_shared::{
    manifests, placeholder,
    yaml::{Node, Position, Shape},
};

use crate::findings::Finding;

const CONTENTS: &str = "spec.contents";

/// The files whose text has taken the place of placeholders, by the place of their objects.
#[derive(Default)]
pub(super) struct Inlined(BTreeMap<Position, String>);

impl Inlined {
    /// Replaces each placeholder among the objects of `manifest` whose file, and a kustomization, stand beside that.
    pub(super) fn of(manifest: &Path, objects: &mut [Node]) -> Self {
        let mut inlined = Self::default();
        if !manifest.with_file_name("kustomization.yaml").is_file() {
            return inlined;
        }
        for object in objects {
            let at = object.at;
            let Some(contents) = child(object, "spec").and_then(|spec| child(spec, "contents")) else { continue };
            let Some(name) = contents.as_str().and_then(placeholder::file_name) else { continue };
            let path = manifest.with_file_name(name);
            let source = path.is_file().then(|| manifests::read(&[path]).pop()).flatten();
            let Some(source) = source else { continue };
            if let Ok(text) = source.text {
                contents.shape = Shape::Scalar(text.into());
                inlined.0.insert(at, source.name);
            }
        }
        inlined
    }

    /// Has a finding in inlined contents name their file. It is dropped if that file `is_judged` by itself.
    pub(super) fn place(
        &self,
        object: &Node,
        mut finding: Finding,
        is_judged: impl Fn(&str) -> bool,
    ) -> Option<Finding> {
        let Some(file) = self.0.get(&object.at) else { return Some(finding) };
        let Some(Position { line, column }) = finding.position.filter(|_| finding.field == CONTENTS) else {
            return Some(finding);
        };
        finding.position = None;
        finding.message = format!("{file}:{line}:{column}: {}", finding.message);
        (!is_judged(file)).then_some(finding)
    }
}

fn child<'a>(node: &'a mut Node, key: &str) -> Option<&'a mut Node> {
    let Shape::Map(entries) = &mut node.shape else { return None };
    entries.iter_mut().rfind(|entry| entry.key == key).map(|entry| &mut entry.value)
}
