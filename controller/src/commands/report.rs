//! A plan as data, which is its JSON, and as text.

use std::fmt;

use anstyle::{AnsiColor, Style};
use fleet_shared::{matchers::Matcher, resources::ConfigType, text::counted};
use serde::Serialize;
use similar::{Algorithm, ChangeTag};

use super::{inventory::Obstacle, reach::Reach, rollouts::PlannedRollout, terminal::printable};
use crate::{fleet::RemotePipeline, interned::Text};

/// The most attribute groups, and the most conflicts, in the text. The JSON has all.
const SHOWN: usize = 50;
const HEADING: Style = Style::new().bold();

#[derive(Debug, Serialize)]
pub(super) struct Report {
    pub(super) changes: bool,
    pub(super) pipelines: Vec<PipelineChange>,
    pub(super) attributes: Vec<AttributeGroup>,
    pub(super) reach: Vec<Reach>,
    pub(super) rollouts: Vec<PlannedRollout>,
    pub(super) conflicts: Vec<Obstacle>,
    pub(super) strays: Vec<Stray>,
    pub(super) notes: Vec<String>,
    pub(super) calls: usize,
    pub(super) seconds: u64,
}

#[derive(Debug, Serialize)]
pub(super) struct PipelineChange {
    pub(super) name: String,
    pub(super) action: &'static str,
    pub(super) object: String,
    pub(super) fields: Vec<&'static str>,
    pub(super) diff: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct AttributeGroup {
    pub(super) count: usize,
    pub(super) collectors: Vec<Text>,
    pub(super) changes: Vec<AttributeChange>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct AttributeChange {
    /// `attribute`, or `collector` for the display name and the switch.
    pub(super) of: &'static str,
    pub(super) key: Text,
    pub(super) from: Option<Text>,
    pub(super) to: Option<Text>,
}

#[derive(Debug, Serialize)]
pub(super) struct Stray {
    pub(super) name: String,
    pub(super) id: Text,
    pub(super) object: String,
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
pub(super) fn diff(old: Option<&RemotePipeline>, new: Option<&RemotePipeline>) -> Vec<String> {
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

/// Writes one line, in the colour that its first character calls for.
fn line(f: &mut fmt::Formatter<'_>, indent: usize, text: &str) -> fmt::Result {
    let colours = [('+', AnsiColor::Green), ('-', AnsiColor::Red), ('~', AnsiColor::Yellow), ('!', AnsiColor::Magenta)];
    let style =
        colours.iter().find(|(mark, _)| text.starts_with(*mark)).map_or(Style::new(), |(_, of)| of.on_default());
    writeln!(f, "{:indent$}{style}{}{style:#}", "", printable(text).trim_end())
}

fn section<T>(
    f: &mut fmt::Formatter<'_>,
    (title, items, most): (&str, &[T], usize),
    write: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    if items.is_empty() {
        return Ok(());
    }
    writeln!(f, "{HEADING}{title}{HEADING:#}")?;
    items.iter().take(most).try_for_each(|item| write(f, item))?;
    if items.len() > most {
        writeln!(f, "  and {} more; --format json has all", items.len() - most)?;
    }
    writeln!(f)
}

impl fmt::Display for AttributeChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { of, key, from, to } = self;
        match (from, to) {
            (Some(from), Some(to)) if *of == "collector" => {
                write!(f, "~ the collector's field {key}: {from:?} -> {to:?}")
            }
            (Some(from), Some(to)) => write!(f, "~ {key}: {from:?} -> {to:?}"),
            (_, Some(to)) => write!(f, "+ {key}: {to:?}"),
            (from, None) => write!(f, "- {key}: {:?}", from.clone().unwrap_or_default()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        section(
            f,
            ("Pipelines", &self.pipelines, usize::MAX),
            |f, PipelineChange { name, action, object, diff, .. }| {
                let mark = match *action {
                    "create" => '+',
                    "delete" => '-',
                    _ => '~',
                };
                line(f, 2, &format!("{mark} {action} {name} ({object})"))?;
                diff.iter().try_for_each(|text| line(f, 6, text))
            },
        )?;
        section(f, ("Attributes", &self.attributes, SHOWN), |f, AttributeGroup { count, collectors, changes }| {
            let examples: Vec<&str> =
                collectors.iter().take(3).map(|id| &**id).chain((*count > 3).then_some("...")).collect();
            line(f, 2, &format!("{} ({})", counted(*count, "collector"), examples.join(", ")))?;
            changes.iter().try_for_each(|change| line(f, 6, &change.to_string()))
        })?;
        section(f, ("Reach", &self.reach, usize::MAX), |f, Reach { pipeline, before, after, gain, lose }| {
            let mark = if *lose > 0 {
                '-'
            } else if *gain > 0 {
                '+'
            } else {
                '~'
            };
            line(
                f,
                2,
                &format!(
                    "{mark} {pipeline}: {before} -> {} ({gain} gain it, {lose} lose it)",
                    counted(*after, "collector")
                ),
            )
        })?;
        section(f, ("Rollouts", &self.rollouts, usize::MAX), |f, PlannedRollout { pipeline, steps }| {
            line(f, 2, pipeline)?;
            steps.iter().zip(1..).try_for_each(|(step, number)| line(f, 6, &format!("step {number}: {}", step.line())))
        })?;
        section(f, ("Conflicts", &self.conflicts, SHOWN), |f, Obstacle { kind, object, reason, message }| {
            line(f, 2, &format!("! {kind} {object}: {reason}: {message}"))
        })?;
        section(f, ("Stamped by this cluster, with no object; left alone", &self.strays, usize::MAX), |f, stray| {
            line(f, 2, &format!("{} (ID {}), last written by {}", stray.name, stray.id, stray.object))
        })?;
        section(f, ("Notes", &self.notes, SHOWN), |f, note| line(f, 2, note))?;
        let (calls, collectors) = (counted(self.calls, "call"), self.attributes.iter().map(|group| group.count).sum());
        match (self.changes, self.calls) {
            (false, 0) => writeln!(f, "{HEADING}No changes.{HEADING:#}"),
            (false, _) => writeln!(f, "{HEADING}No changes.{HEADING:#} Stamping ownership takes {calls}."),
            (true, _) => {
                let (pipelines, collectors) =
                    (counted(self.pipelines.len(), "pipeline"), counted(collectors, "collector"));
                let time = jiff::SignedDuration::from_secs(self.seconds as i64);
                writeln!(f, "{HEADING}{pipelines} and {collectors} would change:{HEADING:#} {calls}, about {time:#}.")
            }
        }
    }
}
