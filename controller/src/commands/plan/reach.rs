//! How many collectors gain and lose each pipeline, and how many a change reaches in all.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    changes::ID,
    report::{Reach, Report},
};
use crate::{
    commands::rollouts::Pairs,
    fleet::{Audience, Audiences, RemoteCollector, RemotePipeline, Stamp, snapshot::Items},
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
    let created = pairs.values().filter_map(|[old, new]| new.filter(|_| old.is_none()));
    let created: Vec<_> = created.map(|new| Likeness::of(new)).collect();
    let fields: BTreeMap<&str, &[&str]> =
        report.pipelines.iter().map(|change| (change.name.as_str(), &change.fields[..])).collect();
    let mut counts = Vec::new();
    for (name, sides) in pairs {
        counts.push(Count {
            reach: Reach { pipeline: (*name).into(), ..Reach::default() },
            is_changed: fields.contains_key(name),
            has_new_contents: fields.get(name).is_some_and(|fields| fields.contains(&"contents")),
            is_made_again: fields.get(name).is_some_and(|fields| fields.contains(&ID)),
            is_approved: approved.contains(*name),
            successors: if let [Some(deleted), None] = sides { successors(deleted, &created) } else { Vec::new() },
        });
    }
    let [mut old, mut new] = [0, 1].map(|side| {
        let audience = |sides: &[Option<&Arc<RemotePipeline>>; 2]| {
            sides[side].map_or_else(Audience::nobody, |of| Audience::of(of))
        };
        Audiences::new(&pairs.values().map(audience).collect::<Vec<_>>())
    });

    let mut reached: BTreeSet<&Text> = report.attributes.iter().flat_map(|group| &group.collectors).collect();
    for (was, is) in before.values().zip(after.values()).filter(|(was, _)| was.marked_inactive_at.is_none()) {
        let had = old.including(was);
        let has = new.including(is);
        let mut effect = Effect::Nothing;
        for place in (&had | &has).ones() {
            effect = effect.max(counts[place].see(is, [had.contains(place), has.contains(place)]));
        }
        reached.extend((effect > Effect::Nothing).then_some(&is.id));
        report.losing += usize::from(effect == Effect::Loss);
    }
    report.collectors = reached.len();
    let shown = counts.into_iter().filter(|count| count.is_changed || count.reach.gain + count.reach.lose > 0);
    report.reach = shown.map(|count| count.reach).collect();
}

/// What a plan does to one collector.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Nothing,
    Change,
    Loss,
}

/// The reach of one pipeline, and what becomes of it.
struct Count<'a> {
    reach: Reach,
    is_changed: bool,
    has_new_contents: bool,
    is_made_again: bool,
    is_approved: bool,
    successors: Vec<&'a Audience>,
}

impl Count<'_> {
    fn see(&mut self, collector: &RemoteCollector, [had, has]: [bool; 2]) -> Effect {
        let reach = &mut self.reach;
        reach.before += usize::from(had);
        reach.after += usize::from(has);
        reach.gain += usize::from(has && !had);
        reach.lose += usize::from(had && !has);
        reach.updated += usize::from(had && has && self.has_new_contents);
        let is_lost = had && !has && !self.successors.iter().any(|successor| successor.includes(collector));
        if (is_lost && !self.is_approved) || (had && self.is_made_again) {
            Effect::Loss
        } else if had != has || self.has_new_contents || self.is_made_again {
            Effect::Change
        } else {
            Effect::Nothing
        }
    }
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
