//! A picture as text.

use std::fmt;

use fleet_shared::text::{counted, printable};

use super::picture::{Picture, VersionLine};

const SHOWN_IDS: usize = 3;

fn version_lines(version: &VersionLine) -> Vec<String> {
    let generation = version.generation.map(|generation| format!(", generation {generation}")).unwrap_or_default();
    let mut ids: Vec<&str> = version.sample_ids.iter().take(SHOWN_IDS).map(|id| &**id).collect();
    ids.extend((version.reach > SHOWN_IDS).then_some("..."));
    let examples = if ids.is_empty() { String::new() } else { format!(" ({})", ids.join(", ")) };
    let reach = counted(version.reach, "collector");

    let mut lines = vec![format!("  {} {}{generation}: {reach}{examples}", version.role, version.name)];
    if version.failing > 0 {
        lines.push(format!("    {} cannot load their configuration", version.failing));
    }
    for error in &version.errors {
        lines.push(format!("      {}, such as {}: {}", error.count, error.sample_id, error.message));
    }
    lines
}

impl fmt::Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("{}, generation {}: {}", self.pipeline, self.generation, self.reason)];
        lines.push(format!("  {}", self.message));
        lines.extend(self.notes.iter().map(|note| format!("  {note}")));
        if !self.steps.is_empty() {
            lines.extend([String::new(), "Steps".into()]);
        }
        for (step, number) in self.steps.iter().zip(1..) {
            let state = if step.state.is_empty() { String::new() } else { format!(" [{}]", step.state) };
            lines.push(format!("  {number}. {}{state}", step.terms));
            if let Some(rollout) = self.rollout.as_ref().filter(|_| step.state == "current") {
                lines.push(format!(
                    "     {} marked, {} loaded, {} failed",
                    rollout.canaries, rollout.loaded, rollout.failed
                ));
            }
        }
        if let Some(rollout) = self.rollout.as_ref().filter(|rollout| !rollout.deferred.is_empty()) {
            lines.extend([String::new(), "Only with the promotion".into()]);
            lines.extend(rollout.deferred.iter().map(|part| format!("  {part}")));
        }
        lines.extend([String::new(), "Versions".into()]);
        lines.extend(self.versions.is_empty().then(|| "  Fleet has none".into()));
        lines.extend(self.versions.iter().flat_map(version_lines));
        lines.extend(self.blind_spot.iter().map(|why| format!("  Not all failures are known: {why}")));
        lines.iter().try_for_each(|line| writeln!(f, "{}", printable(line)))
    }
}
