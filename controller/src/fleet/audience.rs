//! Which collectors get a pipeline, as Fleet decides it.

use fleet_shared::{
    matchers::{Matcher, Reading},
    resources::{CollectorType, ConfigType},
};

use super::{RemoteCollector, RemotePipeline};

/// What decides whom a pipeline reaches, with its matchers parsed.
#[derive(Clone, Debug)]
pub(crate) struct Audience {
    is_enabled: bool,
    /// `None` for one that this release does not know.
    language: Option<ConfigType>,
    pub(crate) matchers: Result<Vec<Matcher>, String>,
}

/// Why a collector does not get a pipeline.
pub(crate) enum Exclusion<'a> {
    Matcher(&'a Matcher),
    Other(&'a str),
}

impl Audience {
    pub(crate) fn of(pipeline: &RemotePipeline) -> Self {
        Self {
            is_enabled: pipeline.enabled,
            language: pipeline.known_language(),
            matchers: Matcher::parse_all(&pipeline.matchers, Reading::Fleet),
        }
    }

    /// That of a pipeline which is not there.
    pub(crate) fn nobody() -> Self {
        Self { is_enabled: false, language: None, matchers: Ok(Vec::new()) }
    }

    pub(crate) fn includes(&self, collector: &RemoteCollector) -> bool {
        self.excludes(collector).is_none()
    }

    /// Whether it includes any collector that runs `program`, if the matchers hold.
    pub(super) fn may_include(&self, program: CollectorType) -> bool {
        let has_matchers = self.matchers.as_ref().is_ok_and(|matchers| !matchers.is_empty());
        self.is_enabled && self.language.is_some() && program != self.other_program() && has_matchers
    }

    fn other_program(&self) -> CollectorType {
        match self.language {
            Some(ConfigType::OpenTelemetryCollector) => CollectorType::Alloy,
            _ => CollectorType::OpenTelemetryCollector,
        }
    }

    pub(crate) fn excludes(&self, collector: &RemoteCollector) -> Option<Exclusion<'_>> {
        let why = match &self.matchers {
            _ if !self.is_enabled => "the pipeline is disabled",
            _ if collector.enabled == Some(false) => "the collector is disabled",
            _ if self.language.is_none() => "the pipeline is of a type that this release does not know",
            _ if collector.program() == self.other_program() => "the pipeline is for the other kind of collector",
            Err(why) => why,
            Ok(matchers) if matchers.is_empty() => "the pipeline has no matchers",
            Ok(matchers) => {
                let fails = |matcher: &&Matcher| !matcher.accepts(collector.effective(matcher.name()));
                return matchers.iter().find(fails).map(Exclusion::Matcher);
            }
        };
        Some(Exclusion::Other(why))
    }
}
