//! Follows the tutorial and the guides in a shell, as a reader would.

use std::path::PathBuf;

use fleet_harness::{process::run, scenarios};

use crate::{prelude::*, rendering::read};

const BETWEEN: &str = "=== the next block ===";

/// The `sh` blocks of a page, each with the `text` block that shows what it prints. A `shell` block needs more than the demo.
fn steps(page: &str) -> Vec<(&str, &str)> {
    let mut steps: Vec<(&str, &str)> = Vec::new();
    let mut follows_commands = false;
    for block in page.split("\n```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        match language {
            "sh" => steps.push((text, "")),
            "text" if follows_commands => steps.last_mut().unwrap().1 = text,
            _ => {}
        }
        follows_commands = language == "sh";
    }
    steps
}

/// Whether the printed text has the shown one, with any spacing, and with anything between its lines or for `...`.
fn shows(printed: &str, shown: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = squeezed(printed);
    let mut parts = shown.lines().flat_map(|line| line.split("...")).map(squeezed);
    parts.try_fold(printed.as_str(), |rest, part| Some(rest.split_once(&part)?.1)).is_some()
}

#[tokio::test]
async fn the_tutorial_and_the_guides_print_what_they_show() {
    let mut world = Setup::quick().as_in_the_demo().start().await;
    scenarios::stage_the_tutorial(&mut world).await;

    for name in ["tutorial", "guide-destinations", "guide-tenant", "guide-promotion"] {
        let page = read(&format!("docs/{name}.md"));
        let steps = steps(&page);
        let commands: Vec<&str> = steps.iter().map(|(commands, _)| *commands).collect();
        let script = format!("exec 2>&1\n{}", commands.join(&format!("\necho '{BETWEEN}'\n")));
        let mut shell = world.cluster.command(PathBuf::from("timeout"));
        shell.args(["300", "bash", "-euo", "pipefail", "-c", &script]);
        shell.envs(world.variables("admin")).env("TMPDIR", world.cluster.path(""));

        let printed = run(shell, "").await.ok();

        assert!(steps.len() > 1, "{name} has no commands");
        for ((commands, shown), printed) in steps.iter().zip(printed.split(BETWEEN)) {
            assert!(shows(printed, shown), "in {name}:\n{commands}\nshould print:\n{shown}\nbut prints:\n{printed}");
        }
    }
}
