//! The pipelines that Fleet serves, whoever has made them, and the attributes that their matchers read.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use tokio::time::Instant;

use super::Uncounted;
use crate::{
    fleet::{Audience, RemotePipeline, snapshot::PipelineList},
    interned::Text,
};

#[derive(Debug, Default)]
pub(super) struct Served {
    /// By ID.
    entries: BTreeMap<Text, Entry>,
    keys: BTreeSet<Text>,
    /// When the first good list began, and whether another has come since or it had any pipeline.
    first_list: Option<(Instant, bool)>,
    error: Option<String>,
}

#[derive(Debug)]
struct Entry {
    pipeline: Arc<RemotePipeline>,
    audience: Audience,
    /// When the list began that lacked it. One list proves no absence, and an empty one counts for nothing.
    missed_at: Option<Instant>,
}

fn reach_the_same(a: &RemotePipeline, b: &RemotePipeline) -> bool {
    a.matchers == b.matchers && a.known_language() == b.known_language()
}

impl Served {
    /// Says whether a count could now come out otherwise.
    pub(super) fn handle_list(&mut self, list: PipelineList) -> bool {
        let standing = (self.first_list, mem::replace(&mut self.error, list.error));
        let Some(listed_at) = list.listed_at else { return standing.1 != self.error };
        let (first, is_confirmed) = self.first_list.get_or_insert((listed_at, false));
        let is_filled = !list.was_empty;
        *is_confirmed |= *first != listed_at || is_filled;

        let mut has_changed = standing != (self.first_list, self.error.clone());
        let mut unlisted = mem::take(&mut self.entries);
        for pipeline in list.pipelines {
            let before = unlisted.remove(&pipeline.id);
            if !pipeline.enabled || pipeline.is_temporary() {
                has_changed |= before.is_some();
                continue;
            }
            let same = before.filter(|before| reach_the_same(&before.pipeline, &pipeline));
            has_changed |= same.is_none();
            let audience = same.map_or_else(|| Audience::of(&pipeline.without_mark()), |same| same.audience);
            self.entries.insert(pipeline.id.clone(), Entry { pipeline, audience, missed_at: None });
        }
        for (id, mut entry) in unlisted {
            let is_missed_again = is_filled && *entry.missed_at.get_or_insert(listed_at) != listed_at;
            if is_missed_again || list.written.contains(&id) {
                has_changed = true;
            } else {
                self.entries.insert(id, entry);
            }
        }
        if has_changed {
            let matchers = self.entries.values().flat_map(|entry| entry.audience.matchers.iter().flatten());
            self.keys = matchers.map(|matcher| matcher.name().into()).collect();
        }
        has_changed
    }

    /// Whether the only list so far was empty, which is also what a broken Fleet gives.
    pub(super) fn is_doubtful(&self) -> bool {
        self.first_list.is_some_and(|(_, is_confirmed)| !is_confirmed)
    }

    /// Why the pipelines are not known, if so. An empty list is believed at once only where nothing `is_ours` yet.
    pub(super) fn check(&self, is_ours: bool) -> Result<(), Uncounted> {
        if self.first_list.is_none() || (is_ours && self.is_doubtful()) {
            return Err(Uncounted(self.error.as_ref().map(|error| format!("cannot list the pipelines: {error}"))));
        }
        Ok(())
    }

    pub(super) fn keys(&self) -> &BTreeSet<Text> {
        &self.keys
    }

    /// The name and the audience of each pipeline whose matchers read one of `keys`.
    pub(super) fn matching_on(&self, keys: &BTreeSet<Text>) -> Vec<(Text, &Audience)> {
        let reads_one =
            |entry: &&Entry| entry.audience.matchers.iter().flatten().any(|matcher| keys.contains(matcher.name()));
        let reading = self.entries.values().filter(reads_one);
        reading.map(|entry| (entry.pipeline.name.as_str().into(), &entry.audience)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{from_value, json};

    use super::*;

    fn list(keys: &[&str], listed_at: Instant) -> PipelineList {
        let pipeline = |key: &&str| json!({"id": key, "enabled": true, "matchers": [format!("{key}=x")]});
        let pipelines = keys.iter().map(|key| Arc::new(from_value(pipeline(key)).unwrap())).collect();
        PipelineList {
            pipelines,
            listed_at: Some(listed_at),
            was_empty: keys.is_empty(),
            written: BTreeSet::new(),
            error: None,
        }
    }

    #[test]
    fn a_pipeline_counts_until_two_lists_with_others_lack_it_or_we_have_deleted_it() {
        let start = Instant::now();
        let second = |number| start + Duration::from_secs(number);
        let mut served = Served::default();
        served.handle_list(list(&["deleted", "kept", "lost"], start));

        served.handle_list(PipelineList { written: ["deleted".into()].into(), ..list(&["kept", "lost"], start) });
        for (number, keys) in [(1, &[][..]), (2, &[]), (3, &["kept"]), (3, &["kept"])] {
            served.handle_list(list(keys, second(number)));
        }
        assert_eq!(*served.keys(), ["kept".into(), "lost".into()].into());

        served.handle_list(list(&["kept"], second(4)));
        assert_eq!(*served.keys(), ["kept".into()].into());
    }

    #[test]
    fn a_first_list_of_pipelines_that_is_empty_is_believed_only_where_nothing_is_ours_yet() {
        let mut served = Served::default();
        assert_eq!(served.check(false), Err(Uncounted(None)));

        served.handle_list(PipelineList { was_empty: true, ..list(&["read_by_itself"], Instant::now()) });
        assert_eq!([served.check(false), served.check(true)], [Ok(()), Err(Uncounted(None))]);

        served.handle_list(list(&[], Instant::now() + Duration::from_secs(1)));
        assert_eq!(served.check(true), Ok(()));
    }
}
