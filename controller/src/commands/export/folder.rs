//! The folder of `export --output-dir`: the manifests, one file of contents for each, and a kustomization.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fleet_shared::{placeholder, resources::ConfigType, text::counted};
use serde_json::{Value, json};

use super::yaml::yaml;
use crate::{commands::terminal::tell, fleet::RemotePipeline, interned::Text};

const MANIFESTS: &str = "objects.yaml";
const CARRIER: &str = "pipeline-contents";
/// A file's name is a ConfigMap's key too, and both have at most about 250 bytes.
const LONGEST_STEM: usize = 200;

pub(super) struct Folder {
    path: PathBuf,
    pipelines: usize,
    files: Vec<File>,
}

struct File {
    object: String,
    name: String,
    contents: Text,
}

impl Folder {
    /// Refuses a folder that has anything in it, so that no edit is lost.
    pub(super) fn new(path: &Path) -> Result<Self> {
        match fs::read_dir(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            listed => {
                let mut entries = listed.with_context(|| format!("cannot read {}", path.display()))?;
                ensure!(entries.next().is_none(), "{} is not empty; name a new or empty folder", path.display());
            }
        }
        Ok(Self { path: path.into(), pipelines: 0, files: Vec::new() })
    }

    /// Takes the contents of an object, and gives what stands in their place until they are inlined.
    pub(super) fn add(&mut self, object: &str, pipeline: &RemotePipeline) -> String {
        self.pipelines += 1;
        if pipeline.contents.contains('\u{85}') {
            tell(&format!("kustomize would take the character U+0085 out of {object}; export it without --output-dir"));
        }
        if pipeline.contents.starts_with('\t') {
            tell(&format!(
                "{object} stays in {MANIFESTS}, because kustomize cannot inline a file that starts with a tab"
            ));
            return pipeline.contents.to_string();
        }
        let ending = match pipeline.language() {
            ConfigType::Alloy => "alloy",
            ConfigType::OpenTelemetryCollector => "otel.yaml",
        };
        let name = match object.get(..LONGEST_STEM) {
            Some(stem) => format!("{stem}_{}.{ending}", self.files.len()),
            None => format!("{object}.{ending}"),
        };
        let placeholder = placeholder::of(&name, pipeline.language());
        self.files.push(File { object: object.into(), name, contents: pipeline.contents.clone() });
        placeholder
    }

    /// Writes everything, and says what.
    pub(super) fn write(self, manifests: &str) -> Result<String> {
        let kustomization = yaml(&self.kustomization())?;
        let contents = self.files.iter().map(|file| (file.name.as_str(), &*file.contents));
        fs::create_dir_all(&self.path).with_context(|| format!("cannot create {}", self.path.display()))?;
        for (name, text) in contents.chain([(MANIFESTS, manifests), ("kustomization.yaml", &kustomization)]) {
            let path = self.path.join(name);
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let pipelines = counted(self.pipelines, "pipeline");
        Ok(format!("Wrote {pipelines} to {}. kubectl kustomize renders them.\n", self.path.display()))
    }

    fn kustomization(&self) -> Value {
        let replacement = |File { object, name, .. }: &File| {
            json!({
                "source": {"kind": "ConfigMap", "name": CARRIER, "fieldPath": format!("data.[{name}]")},
                // Kustomize reads the name as a regular expression.
                "targets": [{"select": {"kind": "Pipeline", "name": object.replace('.', "\\.")}, "fieldPaths": ["spec.contents"]}],
            })
        };
        let files: Vec<&str> = self.files.iter().map(|file| file.name.as_str()).collect();
        let left_out = json!({"annotations": {"config.kubernetes.io/local-config": "true"}});
        json!({
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": [MANIFESTS],
            "configMapGenerator": [{"name": CARRIER, "files": files, "options": left_out}],
            "replacements": self.files.iter().map(replacement).collect::<Value>(),
        })
    }
}
