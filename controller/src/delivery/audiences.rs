//! Finds the pipelines that a collector gets, without trying each on it.

use std::collections::HashMap;

use fleet_shared::matchers::{Matcher, Operator};

use crate::fleet::{Audience, RemoteCollector, RemotePipeline};

/// The audiences of some pipelines. Numbers are places among those.
#[derive(Debug, Default)]
pub(super) struct Audiences {
    all: Vec<Audience>,
    /// By an attribute and the value that it must have. Each pipeline stands under the rarest of its own.
    by_value: HashMap<String, HashMap<String, Vec<usize>>>,
    others: Vec<usize>,
}

fn equalities(audience: &Audience) -> impl Iterator<Item = (&str, &str)> {
    let is_equality = |matcher: &&Matcher| matcher.operator() == Operator::Equal;
    audience.matchers.iter().flatten().filter(is_equality).map(|matcher| (matcher.name(), matcher.value()))
}

impl Audiences {
    pub(super) fn of(pipelines: &[&RemotePipeline]) -> Self {
        let all: Vec<_> = pipelines.iter().map(|pipeline| Audience::of(pipeline)).collect();
        let mut uses: HashMap<_, usize> = HashMap::new();
        for pair in all.iter().flat_map(equalities) {
            *uses.entry(pair).or_default() += 1;
        }
        let mut index = Self::default();
        for (place, audience) in all.iter().enumerate() {
            match equalities(audience).min_by_key(|pair| uses[pair]) {
                Some((name, value)) => {
                    index.by_value.entry(name.into()).or_default().entry(value.into()).or_default().push(place);
                }
                None => index.others.push(place),
            }
        }
        Self { all, ..index }
    }

    pub(super) fn all(&self) -> &[Audience] {
        &self.all
    }

    /// The places of the pipelines that a collector gets. One that is inactive gets none.
    pub(super) fn serving(&self, collector: &RemoteCollector) -> impl Iterator<Item = usize> {
        let is_active = collector.marked_inactive_at.is_none();
        let by_value = self.by_value.iter().filter_map(|(name, values)| values.get(collector.effective(name)));
        let candidates = by_value.flatten().chain(&self.others).copied();
        candidates.filter(move |place| is_active && self.all[*place].includes(collector))
    }
}
