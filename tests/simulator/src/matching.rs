//! Which pipelines a collector is served.

use regex::Regex;

use crate::{Collector, Pipeline, Stack};

enum Test {
    Equals(String),
    Matches(Regex),
}

pub(crate) struct Matcher {
    name: String,
    is_negated: bool,
    test: Test,
}

impl Matcher {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_at(text.find(['=', '!'])?);
        let operator = ["=~", "!~", "!=", "="].into_iter().find(|operator| rest.starts_with(operator))?;
        let written = rest[operator.len()..].trim();
        let value = if written.starts_with('"') { serde_json::from_str(written).ok()? } else { written.to_owned() };
        let test = match operator.ends_with('~') {
            true => Test::Matches(Regex::new(&format!("^(?:{value})$")).ok()?),
            false => Test::Equals(value),
        };
        Some(Self { name: name.trim().into(), is_negated: operator.starts_with('!'), test })
    }

    pub(crate) fn accepts(&self, collector: &Collector) -> bool {
        let value = collector.remote_attributes.get(&self.name).or(collector.local_attributes.get(&self.name));
        let value = value.map_or("", String::as_str);
        let is_found = match &self.test {
            Test::Equals(wanted) => wanted == value,
            Test::Matches(pattern) => pattern.is_match(value),
        };
        is_found != self.is_negated
    }
}

/// The pipelines that are served to anyone, with their matchers parsed.
pub(crate) struct Served<'a>(Vec<(&'a Pipeline, Vec<Matcher>)>);

impl<'a> Served<'a> {
    pub(crate) fn of(pipelines: impl Iterator<Item = &'a Pipeline>) -> Self {
        let parsed = |pipeline: &'a Pipeline| {
            Some((pipeline, pipeline.matchers.iter().map(|text| Matcher::parse(text)).collect::<Option<_>>()?))
        };
        let served = pipelines.filter(|pipeline| pipeline.enabled == Some(true) && !pipeline.matchers.is_empty());
        Self(served.filter_map(parsed).collect())
    }

    pub(crate) fn to(&self, collector: &Collector) -> impl Iterator<Item = &'a Pipeline> {
        let fits = |(pipeline, matchers): &&(&Pipeline, Vec<Matcher>)| {
            collector.enabled != Some(false)
                && pipeline.config_type.ends_with("OTEL") == collector.collector_type.ends_with("OTEL")
                && matchers.iter().all(|matcher| matcher.accepts(collector))
        };
        self.0.iter().filter(fits).map(|(pipeline, _)| *pipeline)
    }
}

impl Stack {
    /// The collectors that would now run a pipeline with this in its contents. A trial does not count.
    pub fn getting(&self, text: &str) -> Vec<String> {
        let has_it = |pipeline: &&Pipeline| pipeline.contents.contains(text) && !pipeline.is_trial();
        let served = Served::of(self.pipelines.values().filter(has_it));
        let runs_it = |collector: &&Collector| {
            served.to(collector).any(|pipeline| self.evaluated(pipeline, collector).contains(text))
        };
        self.collectors.values().filter(runs_it).map(|collector| collector.id.clone()).collect()
    }
}
