//! Which of many pipelines a collector gets, without trying each matcher on each collector.

use std::{
    collections::{BTreeMap, HashMap},
    slice,
};

use fixedbitset::FixedBitSet;
use fleet_shared::{
    matchers::{Matcher, Operator},
    resources::CollectorType,
};

use super::{Audience, RemoteCollector};
use crate::interned::Attributes;

/// An attribute with more values than this differs on each host, and remembering them would only cost memory.
const MOST_VALUES_REMEMBERED: usize = 4096;

/// An index of audiences. A set of them has a bit for each, in the order in which they were given.
#[derive(Debug, Default)]
pub(crate) struct Audiences {
    by_program: Vec<(CollectorType, FixedBitSet)>,
    by_key: BTreeMap<String, KeyIndex>,
}

/// The audiences, as far as one attribute decides them.
#[derive(Debug)]
struct KeyIndex {
    /// Those that have no matcher on it.
    indifferent: FixedBitSet,
    /// Those that need one value, by that value. Each comes with all its matchers on the attribute.
    by_value: HashMap<String, Vec<(usize, Vec<Matcher>)>>,
    others: Vec<(usize, Vec<Matcher>)>,
    remembered: HashMap<String, FixedBitSet>,
}

impl Audiences {
    pub(crate) fn new<'a>(audiences: impl IntoIterator<Item = &'a Audience>) -> Self {
        let audiences: Vec<&Audience> = audiences.into_iter().collect();
        let mut by_program = Vec::new();
        for program in [CollectorType::Alloy, CollectorType::OpenTelemetryCollector, CollectorType::Unspecified] {
            let mut served = FixedBitSet::with_capacity(audiences.len());
            served.extend((0..audiences.len()).filter(|place| audiences[*place].may_include(program)));
            by_program.push((program, served));
        }

        let mut by_key = BTreeMap::new();
        for (place, audience) in audiences.iter().enumerate() {
            let mut matchers = BTreeMap::<&str, Vec<Matcher>>::new();
            for matcher in audience.matchers.iter().flatten() {
                matchers.entry(matcher.name()).or_default().push(matcher.clone());
            }
            for (key, matchers) in matchers {
                by_key.entry(key.into()).or_insert_with(|| KeyIndex::new(audiences.len())).add(place, matchers);
            }
        }
        Self { by_program, by_key }
    }

    /// The audiences that include a collector.
    pub(crate) fn including(&mut self, collector: &RemoteCollector) -> FixedBitSet {
        let [included] = self.including_with(collector, [&collector.remote_attributes]);
        included
    }

    /// The same, once for each of these remote attributes in place of its own.
    pub(crate) fn including_with<const N: usize>(
        &mut self,
        collector: &RemoteCollector,
        variants: [&Attributes; N],
    ) -> [FixedBitSet; N] {
        let program = collector.program();
        let served = self.by_program.iter().find(|(known, _)| *known == program);
        let mut served = served.map(|(_, served)| served.clone()).unwrap_or_default();
        if collector.enabled == Some(false) {
            served.clear();
        }
        let mut included = variants.map(|_| served.clone());
        for (key, index) in &mut self.by_key {
            let values = variants.map(|remote| collector.effective_with(remote, key));
            if values.iter().all(|value| *value == values[0]) {
                index.narrow(&mut included, values[0]);
                continue;
            }
            for (included, value) in included.iter_mut().zip(values) {
                index.narrow(slice::from_mut(included), value);
            }
        }
        included
    }
}

impl KeyIndex {
    fn new(size: usize) -> Self {
        let mut indifferent = FixedBitSet::with_capacity(size);
        indifferent.insert_range(..);
        Self { indifferent, by_value: HashMap::new(), others: Vec::new(), remembered: HashMap::new() }
    }

    fn add(&mut self, place: usize, matchers: Vec<Matcher>) {
        self.indifferent.remove(place);
        let list = match matchers.iter().find(|matcher| matcher.operator() == Operator::Equal) {
            Some(equality) => self.by_value.entry(equality.value().into()).or_default(),
            None => &mut self.others,
        };
        list.push((place, matchers));
    }

    /// Takes out of each set the audiences that refuse this value.
    fn narrow(&mut self, sets: &mut [FixedBitSet], value: &str) {
        let mut keep_only = |accepting: &FixedBitSet| sets.iter_mut().for_each(|set| set.intersect_with(accepting));
        if let Some(accepting) = self.remembered.get(value) {
            return keep_only(accepting);
        }
        let mut accepting = self.indifferent.clone();
        for (place, matchers) in self.by_value.get(value).into_iter().flatten().chain(&self.others) {
            accepting.set(*place, matchers.iter().all(|matcher| matcher.accepts(value)));
        }
        keep_only(&accepting);
        if self.remembered.len() < MOST_VALUES_REMEMBERED {
            self.remembered.insert(value.into(), accepting);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_index_agrees_with_each_audience_on_random_pipelines_and_collectors() {
        let mut random = fastrand::Rng::with_seed(7);
        let matchers = ["a=1", "a=2", "a!=1", "a=\"\"", "b=~1|2", "b!~1", "b=1", "collector.ID=x", "b=~("];
        let audiences: Vec<Audience> = (0..200)
            .map(|_| {
                let matchers: Vec<_> = (0..random.usize(..4)).filter_map(|_| random.choice(matchers)).collect();
                let language = random.choice(["CONFIG_TYPE_ALLOY", "CONFIG_TYPE_OTEL"]);
                let pipeline = json!({"matchers": matchers, "enabled": random.u8(..8) > 0, "configType": language});
                Audience::of(&from_value(pipeline).unwrap())
            })
            .collect();
        let mut index = Audiences::new(&audiences);

        let mut inclusions = 0;
        for _ in 0..200 {
            let [a, b, remote_a] = [(); 3].map(|()| random.choice(["", "1", "2", "3"]));
            let collector: RemoteCollector = from_value(json!({
                "id": random.choice(["x", "y"]),
                "localAttributes": {"a": a, "b": b},
                "remoteAttributes": if random.bool() { json!({"a": remote_a}) } else { json!({}) },
                "enabled": random.u8(..8) > 0,
                "collectorType": random.choice(["COLLECTOR_TYPE_ALLOY", "COLLECTOR_TYPE_OTEL", ""]),
            }))
            .unwrap();
            let expected: Vec<usize> = (0..200).filter(|place| audiences[*place].includes(&collector)).collect();

            assert_eq!(index.including(&collector).ones().collect::<Vec<_>>(), expected, "{collector:?}");
            inclusions += expected.len();
        }
        assert!(inclusions > 1000, "only {inclusions} inclusions were compared");
    }
}
