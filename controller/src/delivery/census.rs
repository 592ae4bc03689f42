//! Counts the collectors of every pipeline in one pass.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use fleet_shared::{attributes::is_mark, matchers::Matcher, resources::LoadError};

use super::{
    interfaces::Interfaces,
    needs::{Needs, Unmet},
};
use crate::{
    fleet::{Audience, Audiences, Health, Load, RemoteCollector, RemotePipeline, Scan},
    interned::Text,
};

/// Errors that have a host's name in them all differ. Those beyond this many only count as failures.
const MOST_ERRORS: usize = 50;
const SHOWN_ERRORS: usize = 3;

/// What is known of the collectors of one pipeline.
#[derive(Clone, Debug, Default)]
pub(crate) struct Figures {
    pub(crate) reach: usize,
    pub(crate) failing: usize,
    /// What it reads and does not find; `None` if it reads nothing.
    pub(crate) unmet: Option<Vec<Unmet>>,
    /// How often each error occurs, and the first ID that has it.
    errors: BTreeMap<Text, (usize, Text)>,
}

impl Figures {
    pub(crate) fn add_failure(&mut self, id: &Text, error: &Text) {
        self.failing += 1;
        self.add_error(error, 1, id);
    }

    fn add_error(&mut self, error: &Text, count: usize, sample: &Text) {
        if self.errors.len() < MOST_ERRORS || self.errors.contains_key(error) {
            self.errors.entry(error.clone()).or_insert_with(|| (0, sample.clone())).0 += count;
        }
    }

    fn merge(&mut self, other: &Self) {
        self.reach += other.reach;
        self.failing += other.failing;
        for (error, (count, sample)) in &other.errors {
            self.add_error(error, *count, sample);
        }
    }

    pub(crate) fn commonest_errors(&self) -> Vec<LoadError> {
        let mut errors = Vec::new();
        for (error, (count, sample)) in &self.errors {
            errors.push(LoadError { message: error.to_string(), count: *count as i32, sample_id: sample.to_string() });
        }
        errors.sort_by_key(|error| Reverse(error.count));
        errors.truncate(SHOWN_ERRORS);
        errors
    }
}

/// The figures of some pipelines. Numbers are places in `audiences`.
#[derive(Debug, Default)]
pub(crate) struct Census {
    places: HashMap<Text, usize>,
    audiences: Vec<Audience>,
    index: Audiences,
    figures: Vec<Figures>,
    needs: BTreeMap<usize, Needs>,
    /// Why more collectors may be failing than were counted.
    pub(crate) blind_spot: Option<String>,
}

impl Census {
    pub(crate) fn of<'a>(pipelines: impl IntoIterator<Item = &'a RemotePipeline>) -> Self {
        Self::remembering(pipelines, &mut Interfaces::default())
    }

    /// The same, for one of a series.
    pub(super) fn remembering<'a>(
        pipelines: impl IntoIterator<Item = &'a RemotePipeline>,
        interfaces: &mut Interfaces,
    ) -> Self {
        let pipelines: Vec<_> = pipelines.into_iter().collect();
        let audiences: Vec<_> = pipelines.iter().map(|pipeline| Audience::of(pipeline)).collect();
        Self {
            places: pipelines.iter().map(|pipeline| pipeline.id.clone()).zip(0..).collect(),
            index: Audiences::new(&audiences),
            audiences,
            figures: vec![Figures::default(); pipelines.len()],
            needs: Needs::of_all(&pipelines, interfaces),
            blind_spot: None,
        }
    }

    /// The attributes that its pipelines read, but for marks, which are never local.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let matchers = self.audiences.iter().flat_map(|audience| audience.matchers.iter().flatten());
        matchers.map(Matcher::name).chain(self.needs.values().flat_map(Needs::keys)).filter(|name| !is_mark(name))
    }

    /// The places of the pipelines that a collector gets. One that is inactive gets none.
    fn serving(&mut self, collector: &RemoteCollector) -> impl Iterator<Item = usize> + use<> {
        let is_active = collector.marked_inactive_at.is_none();
        self.index.including(collector).into_ones().filter(move |_| is_active)
    }

    pub(crate) fn see_health(&mut self, Health { collector, load, .. }: &Health) {
        if let Load::Failed(error) = load {
            for place in self.serving(collector) {
                self.figures[place].add_failure(&collector.id, error);
            }
        }
    }

    /// The figures of these pipelines together; `None` if none of them was counted.
    pub(crate) fn sum<'a>(&self, ids: impl IntoIterator<Item = &'a Text>) -> Option<Figures> {
        let mut sum: Option<Figures> = None;
        for place in ids.into_iter().filter_map(|id| self.places.get(id)) {
            let sum = sum.get_or_insert_default();
            sum.merge(&self.figures[*place]);
            if let Some(needs) = self.needs.get(place) {
                sum.unmet.get_or_insert_default().extend(needs.unmet());
            }
        }
        sum
    }

    /// Whether any pipeline reads an export or an attribute.
    pub(crate) fn has_needs(&self) -> bool {
        !self.needs.is_empty()
    }

    /// What a pipeline reads and does not find.
    pub(crate) fn unmet(&self, id: &Text) -> Vec<Unmet> {
        self.sum([id]).and_then(|figures| figures.unmet).unwrap_or_default()
    }
}

impl Scan for Census {
    fn see(&mut self, collector: &RemoteCollector) {
        for place in self.serving(collector) {
            self.figures[place].reach += 1;
            if let Some(needs) = self.needs.get_mut(&place) {
                needs.see(collector, &self.audiences);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn collector(id: &str, env: &str, extra: Value) -> RemoteCollector {
        let mut fields = json!({"id": id, "localAttributes": {"env": env}});
        json_patch::merge(&mut fields, &extra);
        from_value(fields).unwrap()
    }

    #[test]
    fn only_active_collectors_that_get_a_pipeline_count_for_it() {
        let pipelines = json!([
            {"id": "prod", "matchers": ["env=prod"]},
            {"id": "all", "matchers": ["env=~.+"]},
            {"id": "off", "matchers": ["env=prod"], "enabled": false},
        ]);
        let mut census = Census::of(&from_value::<Vec<RemotePipeline>>(pipelines).unwrap());
        let collectors = [
            (collector("a", "prod", json!({})), "rare"),
            (collector("b", "dev", json!({"remoteAttributes": {"env": "prod"}})), "common"),
            (collector("c", "dev", json!({})), "common"),
            (collector("inactive", "prod", json!({"markedInactiveAt": "2026-01-01T00:00:00Z"})), "rare"),
            (collector("disabled", "prod", json!({"enabled": false})), "rare"),
            (collector("otel", "prod", json!({"collectorType": "COLLECTOR_TYPE_OTEL"})), "rare"),
        ];

        for (collector, error) in collectors {
            census.see(&collector);
            census.see_health(&Health { collector, load: Load::Failed(error.into()), ..Health::default() });
        }

        let of = |id: &str| census.sum([&id.into()]).map(|figures| (figures.reach, figures.failing));
        assert_eq!(["prod", "all", "off", "new"].map(of), [Some((2, 2)), Some((3, 3)), Some((0, 0)), None]);
        assert_eq!(
            json!(census.sum([&"all".into()]).unwrap().commonest_errors()),
            json!([{"message": "common", "count": 2, "sampleID": "b"}, {"message": "rare", "count": 1, "sampleID": "a"}])
        );
    }
}
