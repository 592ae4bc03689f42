//! What differs between two states of Fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleet_shared::{matchers::Matcher, resources::ConfigType};
use similar::{Algorithm, ChangeTag};

use super::report::{AttributeChange, AttributeGroup, PipelineChange};
use crate::{
    commands::rollouts::Pairs,
    fleet::{RemoteCollector, RemotePipeline, snapshot::Items},
    interned::Text,
    pipelines::compare,
};

/// Among the fields of a change, it says that the pipeline is deleted and another gets its name.
pub(super) const ID: &str = "id";

pub(super) fn pair<'a>(sides: [&'a Items<RemotePipeline>; 2]) -> Pairs<'a> {
    let mut pairs = Pairs::new();
    for (side, pipelines) in sides.into_iter().enumerate() {
        for pipeline in pipelines.values() {
            pairs.entry(&pipeline.name).or_default()[side] = Some(pipeline);
        }
    }
    pairs
}

/// The object in a pipeline's stamp.
pub(super) fn owner(pipeline: &RemotePipeline) -> String {
    pipeline.stamp().map(|stamp| stamp.key().to_string()).unwrap_or_default()
}

pub(super) fn of_pipelines(pairs: &Pairs<'_>) -> Vec<PipelineChange> {
    let sides = pairs.iter().map(|(name, sides)| (name, sides.map(|side| side.map(Arc::as_ref))));
    sides.filter_map(|(name, [old, new])| of_pipeline(name, old, new)).collect()
}

/// A write that only adds our stamp is no change.
pub(super) fn of_pipeline(
    name: &str,
    old: Option<&RemotePipeline>,
    new: Option<&RemotePipeline>,
) -> Option<PipelineChange> {
    let (action, fields) = match (old, new) {
        (Some(old), Some(new)) => {
            let mut fields = compare::fields(new, old, new.contents == old.contents);
            fields.extend((new.id != old.id).then_some(ID));
            ("update", Some(fields).filter(|fields| !fields.is_empty())?)
        }
        (None, _) => ("create", Vec::new()),
        (_, None) => ("delete", Vec::new()),
    };
    Some(PipelineChange { name: name.into(), action, object: owner(new.or(old)?), fields, diff: diff(old, new) })
}

/// Collectors that get the same new values, the largest group first.
pub(super) fn of_attributes(before: &Items<RemoteCollector>, after: &Items<RemoteCollector>) -> Vec<AttributeGroup> {
    let mut groups = BTreeMap::<Vec<AttributeChange>, Vec<Text>>::new();
    for (old, new) in before.values().zip(after.values()).filter(|(old, new)| !Arc::ptr_eq(old, new)) {
        let (had, has) = (&old.remote_attributes, &new.remote_attributes);
        let keys: BTreeSet<&Text> = had.iter().chain(has.iter()).map(|(key, _)| key).collect();
        let switch = |collector: &RemoteCollector| {
            Some(Text::from(if collector.enabled == Some(false) { "false" } else { "true" }))
        };
        let profile = [("name", Some(old.name.clone()), Some(new.name.clone())), ("enabled", switch(old), switch(new))];
        let changes =
            (keys.into_iter().map(|key| ("attribute", key.clone(), had.get(key).cloned(), has.get(key).cloned())))
                .chain(profile.map(|(field, from, to)| ("collector", field.into(), from, to)))
                .filter(|(.., from, to)| from != to)
                .map(|(of, key, from, to)| AttributeChange { of, key, from, to });
        groups.entry(changes.collect()).or_default().push(old.id.clone());
    }
    let mut groups: Vec<_> = (groups.into_iter().filter(|(changes, _)| !changes.is_empty()))
        .map(|(changes, collectors)| AttributeGroup { count: collectors.len(), collectors, changes })
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    groups
}

/// A pipeline as lines, each with the form in which it is compared.
fn lines(pipeline: &RemotePipeline) -> (Vec<String>, Vec<String>) {
    let canonical =
        |text: &String| text.parse::<Matcher>().map_or_else(|_| text.clone(), |matcher| matcher.to_string());
    let mut shown: Vec<_> =
        pipeline.matchers.iter().map(|matcher| format!("matcher: {}", canonical(matcher))).collect();
    shown.sort();
    shown.extend([format!("enabled: {}", pipeline.enabled), format!("configType: {:?}", pipeline.language())]);
    shown.extend(
        pipeline.known_source().map(|of| format!("source: {:?} {}", of.kind.unwrap_or_default(), of.namespace)),
    );
    shown.push("contents:".into());
    shown.extend(pipeline.contents.lines().map(|line| format!("  {line}")));
    // Fleet indents and aligns Alloy in its own way. Space inside a string does count.
    let unspaced = |line: &String| match line.find(['"', '`']).unwrap_or(line.len()) {
        _ if pipeline.language() != ConfigType::Alloy => line.clone(),
        quote => line[..quote].split_whitespace().chain([&line[quote..]]).collect(),
    };
    (shown.iter().map(unspaced).collect(), shown)
}

/// The lines that differ, with two of context. Each starts with `+`, `-` or a space.
fn diff(old: Option<&RemotePipeline>, new: Option<&RemotePipeline>) -> Vec<String> {
    let [(old_keys, old), (new_keys, new)] = [old, new].map(|side| side.map(lines).unwrap_or_default());
    let hunks = similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Patience, &old_keys, &new_keys), 2);
    let hunks = hunks.iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|op| op.iter_changes(&old, &new));
        let line = |change: similar::Change<String>| match (change.tag(), change.new_index()) {
            (ChangeTag::Equal, Some(index)) => format!("  {}", new[index]),
            (tag, _) => format!("{tag} {}", change.value()),
        };
        changes.map(line).collect::<Vec<_>>()
    });
    hunks.collect::<Vec<_>>().join(&"  ...".to_owned())
}
