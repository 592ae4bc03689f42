//! An explanation for the terminal.

use fleet_shared::text::printable;

use super::explanation::{Attribute, Candidate, Delivery, Explanation};

pub(super) fn render(explanation: &Explanation) -> String {
    let Explanation { id, program, .. } = explanation;
    let object = match &explanation.object {
        Some(key) => format!("the Collector {key}"),
        None if explanation.is_complete => "no Collector object".into(),
        None => "no Collector object that is visible to you".into(),
    };
    let mut lines = vec![format!("{id} ({program:?}) has {object}."), explanation.health.message.clone()];
    for (title, items) in [
        ("Attributes", explanation.attributes.iter().flat_map(attribute).collect()),
        ("Pipelines", explanation.pipelines.iter().map(delivery).collect()),
        ("Dependencies", explanation.dependencies.clone()),
        ("Rollouts", explanation.rollouts.clone()),
        ("Pending", explanation.pending.clone()),
        ("Notes", explanation.notes.clone()),
    ] {
        if !items.is_empty() {
            lines.extend([String::new(), title.into()]);
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn attribute(Attribute { key, values }: &Attribute) -> Vec<String> {
    let line = |(rank, Candidate { value, origin }): (usize, &Candidate)| match rank {
        0 => format!("{key} = {value:?}, {origin}"),
        _ => format!("    overrides {value:?}, {origin}"),
    };
    values.iter().enumerate().map(line).collect()
}

fn delivery(Delivery { name, gets, why }: &Delivery) -> String {
    format!("{} {name}: {why}", if *gets { '+' } else { '-' })
}
