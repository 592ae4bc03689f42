//! A pipeline as Fleet holds it.

use std::sync::OnceLock;

use fleet_shared::resources::{ConfigType, PipelineSource, SourceType};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::lenient;
use crate::interned::Text;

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
    #[serde(deserialize_with = "lenient::or_default")]
    pub name: String,
    /// The configuration, as Fleet formatted it.
    #[serde(deserialize_with = "lenient::or_default")]
    pub contents: Text,
    /// Which collectors get it.
    #[serde(deserialize_with = "lenient::or_default")]
    pub matchers: Vec<String>,
    /// Whether they get it now. Where Fleet does not say, they do, as Terraform's provider takes it too.
    #[serde(default = "lenient::yes", deserialize_with = "lenient::or_yes")]
    pub enabled: bool,
    /// The language.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "lenient::config_type")]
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
    #[serde(rename = "type", deserialize_with = "lenient::source_type")]
    pub kind: String,
    /// Which one.
    #[serde(deserialize_with = "lenient::or_default")]
    pub namespace: String,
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

    /// The language; Alloy unless Fleet names the other one that we know.
    pub fn language(&self) -> ConfigType {
        self.known_language().unwrap_or_default()
    }

    /// The language, unless it is one that no spec can name.
    pub(crate) fn known_language(&self) -> Option<ConfigType> {
        match self.config_type.as_deref() {
            None | Some("CONFIG_TYPE_UNSPECIFIED" | "CONFIG_TYPE_ALLOY") => Some(ConfigType::Alloy),
            Some("CONFIG_TYPE_OTEL") => Some(ConfigType::OpenTelemetryCollector),
            Some(_) => None,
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
