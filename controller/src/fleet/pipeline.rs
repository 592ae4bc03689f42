//! A pipeline as Fleet holds it.

use std::sync::OnceLock;

use fleet_shared::{
    resources::{ConfigType, PipelineSource, SourceType},
    watch::Key,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use sha2::{Digest, Sha256};

use crate::interned::Text;

/// The key of our stamp in a pipeline's `metadata`.
const STAMP: &str = "fleetmanagement.grafana.com/owner";

const SOURCE_TYPES: [(SourceType, &str); 3] = [
    (SourceType::Git, "SOURCE_TYPE_GIT"),
    (SourceType::Terraform, "SOURCE_TYPE_TERRAFORM"),
    (SourceType::Grafana, "SOURCE_TYPE_GRAFANA"),
];

/// A pipeline as Fleet holds it. Enums stay text, so that a name we do not know is no error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RemotePipeline {
    /// Fleet's ID; empty until it is created.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub id: Text,
    /// The name, unique in the stack.
    pub name: String,
    /// The configuration, as Fleet formatted it.
    pub contents: Text,
    /// Which collectors get it.
    pub matchers: Vec<String>,
    /// Whether they get it now.
    pub enabled: bool,
    /// The language.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_type: Option<String>,
    /// Who wrote it last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<RemoteSource>,
    /// Free-form; it holds our stamp among what others put there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Map<String, Value>>,
    /// When it was created.
    #[serde(skip_serializing)]
    pub created_at: Option<Timestamp>,
    /// When it last changed.
    #[serde(skip_serializing)]
    pub updated_at: Option<Timestamp>,
    /// Filled by `contents_digest`, because every plan asks for it.
    #[serde(skip)]
    pub digest: OnceLock<String>,
}

/// Who wrote a pipeline last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteSource {
    /// The kind of writer.
    #[serde(rename = "type")]
    pub kind: String,
    /// Which one.
    pub namespace: String,
}

/// Says which object of which cluster a pipeline belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    /// The cluster's ID.
    pub cluster: &'a str,
    /// The object's namespace.
    pub namespace: &'a str,
    /// The object's name.
    pub name: &'a str,
}

impl Stamp<'_> {
    /// The object that the stamp names.
    pub fn key(&self) -> Key {
        Key::new(self.namespace, self.name)
    }
}

/// A short digest, for status.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl RemotePipeline {
    /// The digest of the contents.
    pub fn contents_digest(&self) -> &str {
        self.digest.get_or_init(|| digest(&self.contents))
    }

    /// The stamp, if there is one. One that cannot be read is another cluster's.
    pub fn stamp(&self) -> Option<Stamp<'_>> {
        let stamp = self.metadata.as_ref()?.get(STAMP)?;
        let [cluster, namespace, name] =
            ["cluster", "namespace", "name"].map(|field| stamp[field].as_str().unwrap_or_default());
        Some(Stamp { cluster, namespace, name })
    }

    /// Sets the stamp and leaves the rest of the metadata.
    pub fn set_stamp(&mut self, cluster: &str, owner: &Key) {
        let stamp = json!({"cluster": cluster, "namespace": owner.namespace, "name": owner.name});
        self.metadata.get_or_insert_default().insert(STAMP.into(), stamp);
    }

    /// The language; Alloy unless Fleet says otherwise.
    pub fn language(&self) -> ConfigType {
        if self.config_type.as_deref() == Some("CONFIG_TYPE_OTEL") {
            ConfigType::OpenTelemetryCollector
        } else {
            ConfigType::Alloy
        }
    }

    /// Fleet's name for a language.
    pub fn config_type_of(language: ConfigType) -> &'static str {
        match language {
            ConfigType::Alloy => "CONFIG_TYPE_ALLOY",
            ConfigType::OpenTelemetryCollector => "CONFIG_TYPE_OTEL",
        }
    }

    /// The source, if it is of a type that a spec can name.
    pub fn known_source(&self) -> Option<PipelineSource> {
        self.source
            .as_ref()
            .map(RemoteSource::to_resource)
            .filter(|source| source.kind != Some(SourceType::Unspecified))
    }
}

impl RemoteSource {
    /// What is sent for a spec's source. Fleet has no type for `Kubernetes`.
    pub fn of(source: &PipelineSource) -> Option<Self> {
        let (_, kind) = SOURCE_TYPES.iter().find(|(known, _)| Some(*known) == source.kind)?;
        Some(Self { kind: (*kind).into(), namespace: source.namespace.clone() })
    }

    /// The same, as status shows it.
    pub fn to_resource(&self) -> PipelineSource {
        let kind =
            SOURCE_TYPES.iter().find(|(_, name)| *name == self.kind).map_or(SourceType::Unspecified, |(kind, _)| *kind);
        PipelineSource { kind: Some(kind), namespace: self.namespace.clone() }
    }
}
