//! What a real Alloy calls, in binary protobuf, and the one text that it is served.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
    time::Instant,
};

use jiff::Timestamp;
use prost::Message;
use regex::Regex;
use serde_json::json;

use crate::{
    Collector, Pipeline, Report, Stack,
    connect::{Answer, Refusal},
    matching::Served,
};

#[derive(Message)]
struct GetConfig {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "3")]
    hash: String,
    #[prost(btree_map = "string, string", tag = "4")]
    local_attributes: BTreeMap<String, String>,
    #[prost(message, optional, tag = "5")]
    status: Option<ConfigStatus>,
}

#[derive(Message)]
struct ConfigStatus {
    #[prost(int32, tag = "1")]
    status: i32,
    #[prost(string, tag = "2")]
    error_message: String,
}

#[derive(Message)]
struct Config {
    #[prost(string, tag = "1")]
    content: String,
    #[prost(string, tag = "2")]
    hash: String,
    #[prost(bool, tag = "3")]
    not_modified: bool,
}

/// The request of both `RegisterCollector` and `UnregisterCollector`.
#[derive(Message)]
struct Registration {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(btree_map = "string, string", tag = "4")]
    local_attributes: BTreeMap<String, String>,
}

fn decode<T: Message + Default>(body: &[u8]) -> Answer<T> {
    T::decode(body).map_err(|error| Refusal("invalid_argument", error.to_string()))
}

impl Stack {
    pub(crate) fn remotecfg_call(&mut self, method: &str, body: &[u8]) -> Answer<Vec<u8>> {
        match method {
            "GetConfig" => self.get_config(decode(body)?).map(|config| config.encode_to_vec()),
            "RegisterCollector" => {
                let Registration { id, local_attributes } = decode(body)?;
                self.register_real(&id, &local_attributes);
                Ok(Vec::new())
            }
            "UnregisterCollector" => {
                if let Some(collector) = self.collectors.get_mut(&decode::<Registration>(body)?.id) {
                    collector.marked_inactive_at = Some(Timestamp::now());
                }
                Ok(Vec::new())
            }
            _ => Err(Refusal("unimplemented", format!("{method} is not simulated in protobuf"))),
        }
    }

    fn register_real(&mut self, id: &str, local: &BTreeMap<String, String>) {
        let local: Vec<(&str, &str)> = local.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        self.register(id, &local);
        self.agent(id).is_real = true;
    }

    fn get_config(&mut self, GetConfig { id, hash, local_attributes, status }: GetConfig) -> Answer<Config> {
        // Alloy polls once before it registers.
        if !self.collectors.contains_key(&id) {
            self.register_real(&id, &local_attributes);
        }
        let now = self.clock();
        let content = self.configuration(&id);
        let agent = self.agent(&id);
        if status.is_none() && agent.refused_polls > 0 {
            agent.refused_polls -= 1;
            return Err(Refusal("unavailable", "try again".into()));
        }
        agent.last_seen = Some(now);
        match status {
            Some(ConfigStatus { status: 1, .. }) => agent.report = Some(Report::Applied),
            Some(ConfigStatus { status: 2, .. }) => agent.report = Some(Report::Applying),
            Some(ConfigStatus { status: 3, error_message }) => agent.report = Some(Report::Failed(error_message)),
            _ => {}
        }

        let mut hasher = DefaultHasher::new();
        content.hash(&mut hasher);
        let served = hasher.finish();
        if hash == served.to_string() {
            return Ok(Config { not_modified: true, ..Config::default() });
        }
        if agent.configuration.replace(served) != Some(served) {
            agent.loads.push(Instant::now());
        }
        Ok(Config { content, hash: served.to_string(), not_modified: false })
    }

    /// The text that a collector is served: each of its pipelines as a module, with what that reads passed in.
    pub fn configuration(&self, id: &str) -> String {
        let collector = &self.collectors[id];
        let served = Served::of(self.pipelines.values());
        let pipelines: Vec<&Pipeline> = served.to(collector).collect();
        // An empty text would unload nothing.
        let mut text = String::from("// From the simulator\n");
        for Pipeline { name, contents, .. } in &pipelines {
            let mut arguments = Vec::new();
            if contents.contains("argument.attributes") {
                arguments.push(("attributes", self.injected_attributes(collector)));
            }
            if contents.contains("argument.pipeline_exports") {
                arguments.push(("pipeline_exports", injected_exports(contents, &pipelines)));
            }
            let declared: String = arguments.iter().map(|(name, _)| format!("argument \"{name}\" {{ }}\n")).collect();
            let passed: String = arguments.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
            text += &format!("declare \"{name}\" {{\n{declared}{contents}\n}}\n{name} \"default\" {{\n{passed}}}\n");
        }
        text
    }

    fn injected_attributes(&self, collector: &Collector) -> String {
        let mut attributes = collector.local_attributes.clone();
        if self.settings.injects_remote_attributes {
            attributes.extend(collector.remote_attributes.clone());
        }
        let fields: String =
            attributes.iter().map(|(key, value)| format!("{} = {}, ", json!(key), json!(value))).collect();
        format!("{{{fields}}}")
    }
}

/// The exports of the pipelines that `reader` names.
fn injected_exports(reader: &str, pipelines: &[&Pipeline]) -> String {
    static EXPORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?m)^export "(\w+)""#).expect("it is valid"));
    let mut fields = String::new();
    for Pipeline { name, contents, .. } in pipelines {
        if reader.contains(&format!("pipeline_exports.value[\"{name}\"]")) {
            let field = |found: regex::Captures<'_>| format!("{0} = {name}.default.{0}, ", &found[1]);
            fields += &format!("{name} = {{{}}}, ", EXPORT.captures_iter(contents).map(field).collect::<String>());
        }
    }
    format!("{{{fields}}}")
}
