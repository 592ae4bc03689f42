//! How many collectors gain and lose each pipeline.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use crate::fleet::{Audience, RemoteCollector, RemotePipeline, snapshot::Items};

/// How many collectors get one pipeline.
#[derive(Debug, Default, Serialize)]
pub(super) struct Reach {
    pub(super) pipeline: String,
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) gain: usize,
    pub(super) lose: usize,
}

/// Each name, with its pipeline before and after.
pub(super) type Pairs<'a> = BTreeMap<&'a str, [Option<&'a Arc<RemotePipeline>>; 2]>;

pub(super) fn pair<'a>(sides: [&'a Items<RemotePipeline>; 2]) -> Pairs<'a> {
    let mut pairs = Pairs::new();
    for (side, pipelines) in sides.into_iter().enumerate() {
        pipelines.values().for_each(|pipeline| pairs.entry(&pipeline.name).or_default()[side] = Some(pipeline));
    }
    pairs
}

/// The reach of the pipelines that `changes` names, and of any other that gains or loses a collector.
pub(super) fn reach(
    pairs: &Pairs<'_>,
    changes: impl Fn(&str) -> bool,
    [before, after]: [&Items<RemoteCollector>; 2],
) -> Vec<Reach> {
    let all: Vec<_> = before.values().zip(after.values()).filter(|(old, _)| old.marked_inactive_at.is_none()).collect();
    let changed: Vec<_> = all.iter().filter(|(old, new)| !Arc::ptr_eq(old, new)).collect();
    let count = |(name, sides): (&&str, &[Option<&Arc<RemotePipeline>>; 2])| {
        let [old, new] = sides.map(|side| side.map(|pipeline| Audience::of(pipeline)));
        let gets = |audience: &Option<Audience>, collector| audience.as_ref().is_some_and(|of| of.includes(collector));
        if !changes(name) && changed.iter().all(|(was, is)| gets(&old, was) == gets(&new, is)) {
            return None;
        }
        let mut reach = Reach { pipeline: (*name).into(), ..Reach::default() };
        for (had, has) in all.iter().map(|(was, is)| (gets(&old, was), gets(&new, is))) {
            reach.before += usize::from(had);
            reach.after += usize::from(has);
            reach.gain += usize::from(has && !had);
            reach.lose += usize::from(had && !has);
        }
        Some(reach)
    };
    pairs.iter().filter_map(count).collect()
}
