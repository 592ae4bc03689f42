//! What a pipeline in Fleet means for a collector. It shares no code with the controller or with the rewriting.

use crate::fleet::{RemoteCollector, RemotePipeline};

pub(super) const MARK: &str = "fleet_rollout_";
const MARK_DIGITS: usize = 12;

/// Knows just the matchers that scenarios and rollouts write.
pub(super) fn satisfies(collector: &RemoteCollector, matcher: &str) -> bool {
    let (name, rest) = matcher.split_at(matcher.find(['=', '!']).unwrap());
    let value = collector.remote_attributes.get(name).or(collector.local_attributes.get(name));
    let wanted = rest.trim_start_matches(['=', '!', '~']).trim_matches('"');
    let is_found = value.is_some_and(|value| match wanted.strip_suffix(".*") {
        Some(start) => value.starts_with(start),
        None => wanted == ".+" || **value == *wanted,
    });
    is_found != rest.starts_with('!')
}

pub(super) fn is_served(pipeline: &RemotePipeline, collector: &RemoteCollector) -> bool {
    let is_on = pipeline.enabled && collector.enabled != Some(false) && !pipeline.matchers.is_empty();
    is_on && pipeline.matchers.iter().all(|matcher| satisfies(collector, matcher))
}

/// The stage and the step, from 1, of a collector's mark.
pub(super) fn mark_on<'a>(collector: &'a RemoteCollector, mark: &str) -> Option<(&'a str, usize)> {
    let value = collector.remote_attributes.get(mark)?;
    Some(value.split_once('-').map_or((value, 1), |(stage, step)| (stage, step.parse().unwrap())))
}

/// A pipeline's text, read once.
pub(super) struct Reading<'a> {
    pub(super) pipeline: &'a RemotePipeline,
    /// The first and the last version that it names. They differ in a switch.
    pub(super) stable: &'a str,
    pub(super) new: &'a str,
    pub(super) mark: Option<String>,
    pub(super) is_trial: bool,
    pub(super) has_picks: bool,
    pub(super) has_copies: bool,
    pub(super) has_probe: bool,
}

impl<'a> Reading<'a> {
    /// The pipelines of the Pipeline `name`.
    pub(super) fn all_of(name: &str, pipelines: impl Iterator<Item = &'a RemotePipeline>) -> Vec<Self> {
        pipelines.filter(|pipeline| pipeline.name.split('_').next() == Some(name)).map(Self::of).collect()
    }

    pub(super) fn of(pipeline: &'a RemotePipeline) -> Self {
        let text = &*pipeline.contents;
        let word = |rest: &'a str| rest.split(|letter: char| !letter.is_alphanumeric()).next().unwrap();
        let mut versions = text.split("version_").skip(1).map(word);
        let stable = versions.next().unwrap_or("by hand");
        let mut marked = pipeline.matchers.iter().map(String::as_str).chain([text]);
        let digits = marked.find_map(|text| text.split_once(MARK)).map(|(_, rest)| &rest[..MARK_DIGITS]);
        let digits = digits.or(pipeline.name.rsplit_once('_').map(|(_, digits)| digits));
        Self {
            pipeline,
            stable,
            new: versions.last().unwrap_or(stable),
            mark: digits.map(|digits| format!("{MARK}{digits}")),
            is_trial: pipeline.name.contains("_trial_"),
            has_picks: text.contains(", new = "),
            has_copies: text.contains(&format!("\"p_{MARK}")),
            has_probe: text.contains("mark_is_injected"),
        }
    }

    /// Whether it reaches only marked collectors.
    pub(super) fn is_for_the_marked(&self) -> bool {
        self.pipeline.matchers.iter().any(|matcher| matcher.starts_with(MARK) && !matcher.contains('!'))
    }

    /// The version that handles a collector's data, if it is served this pipeline.
    pub(super) fn running_on(&self, collector: &RemoteCollector, is_injected: bool) -> Option<&'a str> {
        let stage = self.mark.as_ref().and_then(|mark| mark_on(collector, mark)).map(|(stage, _)| stage);
        let is_switched = self.has_picks && is_injected && stage == Some("canary");
        let version = if is_switched { self.new } else { self.stable };
        (!self.is_trial && is_served(self.pipeline, collector)).then_some(version)
    }

    /// The versions that a collector builds of it.
    pub(super) fn built_on(
        &self,
        collector: &RemoteCollector,
        is_injected: bool,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_idle_there = (self.is_trial || self.has_copies) && is_served(self.pipeline, collector);
        self.running_on(collector, is_injected).into_iter().chain(is_idle_there.then_some(self.new))
    }
}
