//! `pipeline.v1.PipelineService`.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    Stack,
    connect::{Answer, Refusal, message, request, require},
    format,
};

/// A stored pipeline.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pipeline {
    /// Digits, set by the stack.
    pub id: String,
    /// Unique in the stack.
    pub name: String,
    /// The configuration.
    pub contents: String,
    /// Whom it reaches.
    pub matchers: Vec<String>,
    /// Whether it is served.
    pub enabled: Option<bool>,
    /// `CONFIG_TYPE_ALLOY` or `CONFIG_TYPE_OTEL`.
    pub config_type: String,
    /// `type` and `namespace`.
    pub source: Value,
    /// Free-form.
    pub metadata: Map<String, Value>,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// When it was last written.
    pub updated_at: Option<Timestamp>,
}

impl Pipeline {
    fn to_json(&self) -> Value {
        message(json!({
            "id": self.id, "name": self.name, "contents": self.contents, "matchers": self.matchers,
            "enabled": self.enabled, "configType": self.config_type, "source": message(self.source.clone()),
            "metadata": self.metadata, "createdAt": self.created_at, "updatedAt": self.updated_at,
        }))
    }

    fn normalise(mut self) -> Answer<Self> {
        require(!self.name.is_empty() && !self.contents.is_empty(), "name and contents are required")?;
        require(self.matchers.iter().all(|matcher| matcher.contains(['=', '~'])), "bad matcher format")?;
        let source_types =
            ["SOURCE_TYPE_GIT", "SOURCE_TYPE_TERRAFORM", "SOURCE_TYPE_GRAFANA", "SOURCE_TYPE_UNSPECIFIED"];
        require(
            self.source.is_null() || source_types.iter().any(|kind| self.source["type"] == *kind),
            "invalid source type",
        )?;
        if self.config_type != "CONFIG_TYPE_OTEL" {
            require(["", "CONFIG_TYPE_ALLOY"].contains(&self.config_type.as_str()), "invalid config type")?;
            self.config_type = "CONFIG_TYPE_ALLOY".into();
            self.contents = format::alloy(&self.contents).map_err(|why| Refusal("invalid_argument", why))?;
        }
        self.matchers.sort();
        for matcher in self.matchers.iter_mut().filter(|matcher| !matcher.contains(['"', '\\', '{', ' '])) {
            let value = matcher
                .find(['=', '!'])
                .map_or(0, |at| at + if matcher[at + 1..].starts_with(['=', '~']) { 2 } else { 1 });
            *matcher = format!("{}\"{}\"", &matcher[..value], &matcher[value..]);
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Save {
    pipeline: Pipeline,
    #[serde(default)]
    validate_only: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ById {
    id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ByName {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Filter {
    config_type: Option<String>,
    enabled: Option<bool>,
}

impl Stack {
    /// Adds an enabled Alloy pipeline, as someone in the UI would, and gives it back for changes.
    pub fn add_pipeline(&mut self, name: &str) -> &mut Pipeline {
        self.last_id += 1;
        let now = Some(self.clock());
        self.pipelines.entry(self.last_id).or_insert(Pipeline {
            id: self.last_id.to_string(),
            name: name.into(),
            contents: "prometheus.exporter.self \"made_in_the_ui\" { }\n".into(),
            matchers: vec!["collector.os=\"linux\"".into()],
            enabled: Some(true),
            config_type: "CONFIG_TYPE_ALLOY".into(),
            created_at: now,
            updated_at: now,
            ..Pipeline::default()
        })
    }

    /// The pipeline of this name.
    pub fn pipeline(&self, name: &str) -> Option<Pipeline> {
        self.pipelines.values().find(|pipeline| pipeline.name == name).cloned()
    }

    /// The names of all pipelines, oldest first.
    pub fn pipeline_names(&self) -> Vec<String> {
        self.pipelines.values().map(|pipeline| pipeline.name.clone()).collect()
    }

    /// Changes the pipeline of this name.
    pub fn edit_pipeline(&mut self, name: &str, edit: impl FnOnce(&mut Pipeline)) {
        let now = self.clock();
        let pipeline = self.pipelines.values_mut().find(|pipeline| pipeline.name == name).expect("the pipeline exists");
        edit(pipeline);
        pipeline.updated_at = Some(now);
    }

    /// Deletes the pipeline of this name.
    pub fn remove_pipeline(&mut self, name: &str) {
        self.pipelines.retain(|_, pipeline| pipeline.name != name);
    }

    fn existing(&self, id: &str) -> Answer<u64> {
        let number = id.parse().map_err(|_| Refusal("invalid_argument", "id must be digits".into()))?;
        if self.pipelines.contains_key(&number) {
            Ok(number)
        } else {
            Err(Refusal("not_found", format!("pipeline {id} not found")))
        }
    }

    pub(crate) fn pipeline_call(&mut self, method: &str, body: &[u8]) -> Answer {
        match method {
            "ListPipelines" => {
                let Filter { config_type, enabled } = request(body)?;
                let fits = |pipeline: &&Pipeline| {
                    config_type.as_ref().is_none_or(|wanted| *wanted == pipeline.config_type)
                        && enabled.is_none_or(|wanted| Some(wanted) == pipeline.enabled)
                };
                Ok(message(
                    json!({"pipelines": self.listed().0.values().rev().filter(fits).map(Pipeline::to_json).collect::<Value>()}),
                ))
            }
            "GetPipeline" => Ok(self.pipelines[&self.existing(&request::<ById>(body)?.id)?].to_json()),
            "GetPipelineID" => {
                let name = request::<ByName>(body)?.name;
                let found = self.pipeline(&name).ok_or(Refusal("not_found", format!("pipeline {name} not found")))?;
                Ok(json!({"id": found.id}))
            }
            "DeletePipeline" => {
                self.pipelines.remove(&self.existing(&request::<ById>(body)?.id)?);
                Ok(json!({}))
            }
            "CreatePipeline" | "UpdatePipeline" | "UpsertPipeline" => self.save(method, request(body)?),
            _ => Err(Refusal("unimplemented", format!("{method} is not simulated"))),
        }
    }

    fn save(&mut self, method: &str, Save { pipeline, validate_only }: Save) -> Answer {
        require(
            pipeline.id.is_empty() != (method == "UpdatePipeline"),
            "an update needs an id, and nothing else takes one",
        )?;
        let mut pipeline = pipeline.normalise()?;
        let namesake = self.pipelines.iter().find(|(_, other)| other.name == pipeline.name).map(|(id, _)| *id);
        let id = match (method, namesake) {
            ("UpdatePipeline", _) => {
                let id = self.existing(&pipeline.id)?;
                require(
                    namesake == Some(id) || (namesake.is_none() && self.settings.answers.renames),
                    "a pipeline's name cannot change",
                )?;
                id
            }
            ("UpsertPipeline", Some(id)) => id,
            (_, Some(_)) => {
                return Err(Refusal("already_exists", format!("pipeline {} already exists", pipeline.name)));
            }
            _ if self.pipelines.len() >= self.settings.max_pipelines => {
                return Err(Refusal("resource_exhausted", "pipeline quota reached".into()));
            }
            _ => self.last_id + 1,
        };
        pipeline.enabled = pipeline.enabled.or(self.settings.answers.keeps_enabled.then_some(true));
        pipeline.updated_at = Some(self.clock());
        (pipeline.id, pipeline.created_at) =
            (id.to_string(), self.pipelines.get(&id).map_or(pipeline.updated_at, |old| old.created_at));
        let answer = pipeline.to_json();
        if !validate_only {
            self.last_id = self.last_id.max(id);
            self.pipelines.insert(id, pipeline);
        }
        Ok(answer)
    }
}
