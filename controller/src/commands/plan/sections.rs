//! A report as titled lists of lines, which both the text and the Markdown are made of.

use fleet_shared::text::counted;

use super::report::{AttributeGroup, Dependency, HeldChange, Obstacle, PipelineChange, Reach, Report, Stray};
use crate::commands::rollouts::PlannedRollout;

const EXAMPLES: usize = 3;
/// The most items of a section that can have one for each collector. The JSON has all.
const SHOWN: usize = 50;

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) items: Vec<Item>,
    /// How many more there are.
    pub(super) left_out: usize,
}

/// Its lines have users' text, and may start with `+`, `-`, `~` or `!` as a mark.
pub(super) struct Item {
    pub(super) head: String,
    pub(super) details: Vec<String>,
}

impl From<String> for Item {
    fn from(head: String) -> Self {
        Self { head, details: Vec::new() }
    }
}

fn section<T, I: Into<Item>>(title: &'static str, all: &[T], most: usize, item: impl Fn(&T) -> I) -> Section {
    let items = all.iter().take(most).map(|one| item(one).into()).collect();
    Section { title, items, left_out: all.len().saturating_sub(most) }
}

/// Those that have anything, with what needs a look last.
pub(super) fn of(report: &Report) -> Vec<Section> {
    let stray = |Stray { name, id, object }: &Stray| format!("{name} (ID {id}), last written by {object}");
    let conflict =
        |Obstacle { kind, object, reason, message }: &Obstacle| format!("! {kind} {object}: {reason}: {message}");
    let mut sections = vec![
        section("Pipelines", &report.pipelines, usize::MAX, pipeline),
        section("Attributes", &report.attributes, SHOWN, attributes),
        section("Reach", &report.reach, usize::MAX, reach),
        section("Rollouts", &report.rollouts, usize::MAX, rollout),
        section("Stamped by this cluster, with no object; left alone", &report.strays, usize::MAX, stray),
        section("Notes", &report.notes, SHOWN, String::clone),
        section("Dependencies", &report.dependencies, SHOWN, dependency),
        section("Held until approved", &report.held, SHOWN, held),
        section("Conflicts", &report.conflicts, SHOWN, conflict),
        section("Not planned", &report.unplanned, SHOWN, |gap| format!("! {}", gap.message)),
    ];
    sections.retain(|section| !section.items.is_empty());
    sections
}

fn pipeline(PipelineChange { name, action, object, diff, .. }: &PipelineChange) -> Item {
    let mark = match *action {
        "create" => '+',
        "delete" => '-',
        _ => '~',
    };
    Item { head: format!("{mark} {action} {name} ({object})"), details: diff.clone() }
}

fn held(HeldChange { kind, object, message, annotation }: &HeldChange) -> Item {
    Item {
        head: format!("! {kind} {object}: {message}"),
        details: vec![match annotation {
            Some(annotation) => format!("If that is meant, add the annotation {annotation}"),
            None => "If that is meant, approve it on the brake's ConfigMap once it is held".into(),
        }],
    }
}

fn attributes(AttributeGroup { count, collectors, changes }: &AttributeGroup) -> Item {
    let mut examples: Vec<&str> = collectors.iter().take(EXAMPLES).map(|id| &**id).collect();
    examples.extend((*count > EXAMPLES).then_some("..."));
    let head = format!("{} ({})", counted(*count, "collector"), examples.join(", "));
    Item { head, details: changes.iter().map(ToString::to_string).collect() }
}

fn reach(Reach { pipeline, before, after, gain, lose, updated }: &Reach) -> String {
    let mark = match (gain, lose) {
        (_, 1..) => '-',
        (1.., _) => '+',
        _ => '~',
    };
    let after = counted(*after, "collector");
    let updated = if *updated > 0 { format!("; new contents for {updated}") } else { String::new() };
    format!("{mark} {pipeline}: {before} -> {after} ({gain} gain it, {lose} lose it){updated}")
}

fn rollout(PlannedRollout { pipeline, steps, deferred }: &PlannedRollout) -> Item {
    let mut details: Vec<String> =
        steps.iter().zip(1..).map(|(step, number)| format!("step {number}: {}", step.line())).collect();
    details.extend(steps.is_empty().then(|| "no steps, as this version was stable lately".into()));
    details.extend(deferred.iter().map(|part| format!("only with the promotion: {part}")));
    Item { head: pipeline.clone(), details }
}

fn dependency(Dependency { reader, message, broken, .. }: &Dependency) -> String {
    format!("{} {reader} {message}", if *broken { '!' } else { '~' })
}
