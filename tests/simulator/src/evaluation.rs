//! As much of Alloy's evaluation as simulated collectors need: the values that a rollout's mark picks.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{Collector, Pipeline, Stack};

static PICK: LazyLock<Regex> = LazyLock::new(|| {
    let values = r"\{(?:stable|unset) = (?<stable>.*?), new = (?<new>.*?)\}";
    let choice = r#"\[coalesce\(\{(?<stage>\w+) = "new"\}.*?value\["(?<mark>\w+)"\].*?\[0\]\], "\w+"\)\]"#;
    Regex::new(&format!("{values}{choice}")).expect("it is valid")
});

impl Pipeline {
    /// Whether it is the inert copy that a rollout has collectors load first.
    pub fn is_trial(&self) -> bool {
        self.contents.contains("\"fleet_trial_values\"")
    }
}

impl Stack {
    /// A pipeline's contents, with the values that this collector picks.
    pub(crate) fn evaluated(&self, pipeline: &Pipeline, collector: &Collector) -> String {
        let choose = |pick: &Captures<'_>| {
            let mark =
                collector.remote_attributes.get(&pick["mark"]).filter(|_| self.settings.injects_remote_attributes);
            let is_at_stage = mark.is_some_and(|value| value.split('-').next() == Some(&pick["stage"]));
            pick[if is_at_stage { "new" } else { "stable" }].to_owned()
        };
        // Most contents have none, and a large fleet polls often.
        if !pipeline.contents.contains("fleet_rollout_") {
            return pipeline.contents.clone();
        }
        PICK.replace_all(&pipeline.contents, choose).into_owned()
    }
}
