//! How many collectors gain and lose each pipeline, and how many a change reaches in all.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    changes::ID,
    report::{Reach, Report},
};
use crate::{
    commands::rollouts::Pairs,
    fleet::{Audience, RemoteCollector, RemotePipeline, Stamp, snapshot::Items},
    interned::Text,
    pipelines::meaning,
};

/// Adds the reach of the report's pipelines, and of any other that gains or loses a collector. No collector counts as
/// losing a pipeline whose loss is `approved`.
pub(super) fn count(
    pairs: &Pairs<'_>,
    [before, after]: [&Items<RemoteCollector>; 2],
    approved: &BTreeSet<String>,
    report: &mut Report,
) {
    let all: Vec<_> = before.values().zip(after.values()).filter(|(old, _)| old.marked_inactive_at.is_none()).collect();
    let changed: Vec<_> = all.iter().filter(|(old, new)| !Arc::ptr_eq(old, new)).collect();
    let mut reached: BTreeSet<&Text> = report.attributes.iter().flat_map(|group| &group.collectors).collect();
    let mut losing = BTreeSet::new();
    let created = pairs.values().filter_map(|[old, new]| new.filter(|_| old.is_none()));
    let created: Vec<_> = created.map(|new| Likeness::of(new)).collect();
    for (name, sides) in pairs {
        let [old, new] = sides.map(|side| side.map(|pipeline| Audience::of(pipeline)));
        let gets = |audience: &Option<Audience>, collector| audience.as_ref().is_some_and(|of| of.includes(collector));
        let change = report.pipelines.iter().find(|change| change.name == *name);
        if change.is_none() && changed.iter().all(|(was, is)| gets(&old, was) == gets(&new, is)) {
            continue;
        }
        let has_new_contents = change.is_some_and(|change| change.fields.contains(&"contents"));
        let is_made_again = change.is_some_and(|change| change.fields.contains(&ID));
        let successors = match sides {
            [Some(deleted), None] => successors(deleted, &created),
            _ => Vec::new(),
        };

        let mut reach = Reach { pipeline: (*name).into(), ..Reach::default() };
        for (was, is) in &all {
            let had = gets(&old, was);
            let has = gets(&new, is);
            reach.before += usize::from(had);
            reach.after += usize::from(has);
            reach.gain += usize::from(has && !had);
            reach.lose += usize::from(had && !has);
            reach.updated += usize::from(had && has && has_new_contents);
            if had != has || (has && (has_new_contents || is_made_again)) {
                reached.insert(&is.id);
            }
            let is_lost = had && !has && !successors.iter().any(|successor| successor.includes(is));
            if (is_lost && !approved.contains(*name)) || (had && is_made_again) {
                losing.insert(&is.id);
            }
        }
        report.reach.push(reach);
    }
    report.collectors = reached.len();
    report.losing = losing.len();
}

/// What shows a created pipeline to be a deleted one under a new name, and whom it reaches.
struct Likeness<'a> {
    stamp: Option<Stamp<'a>>,
    meaning: Option<String>,
    audience: Audience,
}

impl<'a> Likeness<'a> {
    fn of(pipeline: &'a RemotePipeline) -> Self {
        let meaning = meaning(pipeline.language(), &pipeline.contents);
        Self { stamp: pipeline.stamp(), meaning, audience: Audience::of(pipeline) }
    }
}

/// Whom a deleted pipeline reaches under a new name: that of its own object, or of another with the same contents.
fn successors<'a>(deleted: &RemotePipeline, created: &'a [Likeness<'_>]) -> Vec<&'a Audience> {
    let old = Likeness::of(deleted);
    let follows = |new: &&Likeness<'_>| new.stamp == old.stamp || (new.meaning.is_some() && new.meaning == old.meaning);
    created.iter().filter(follows).map(|new| &new.audience).collect()
}
