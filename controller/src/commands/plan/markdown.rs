//! A plan as a comment on a pull request. All of users' text is inside code blocks, where it links and notifies nobody.

use fleet_shared::{
    secrets::may_reveal,
    text::{clip, printable},
};

use super::{
    report::Report,
    sections::{self, Item, Section},
};

/// GitHub takes 65,536 characters. This leaves room for the headline, and for what a workflow adds.
const ROOM: usize = 60_000;
const LONGEST_LINE: usize = 400;
/// So that one large pipeline leaves room for the others.
const MOST_DETAILS: usize = 200;
/// The most that a section takes beside its lines: its title, its fences and the word on what is left out.
const FRAME: usize = 2 * LONGEST_LINE + 300;

pub(super) fn render(report: &Report) -> String {
    let (lead, rest) = report.headline();
    let mut text = format!("### Fleet plan\n\n**{lead}**{rest}\n");
    match &report.check {
        Some(check) if check.passed => text += "\nThe check passes.\n",
        Some(check) => text += &format!("\n> [!CAUTION]\n> The check fails: {}.\n", check.failures.join("; ")),
        None => {}
    }
    // What needs a look comes first here, and the diffs get whatever room the others leave.
    let mut sections = sections::of(report);
    let mut room = ROOM;
    while let Some(section) = sections.pop() {
        let block = block(&section, room / (sections.len() + 1));
        room -= block.len();
        text += &block;
    }
    text
}

fn block(section: &Section, room: usize) -> String {
    let mut room = room - FRAME;
    let mut body = String::new();
    let mut left_out = section.left_out + section.items.len();
    for item in &section.items {
        let lines = lines(item, room);
        if lines.is_empty() {
            break;
        }
        room -= lines.len();
        left_out -= 1;
        body += &lines;
    }
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let mut block = format!("\n#### {}\n\n{fence}diff\n{body}{fence}\n", section.title);
    if left_out > 0 {
        block += &format!("\n{left_out} more did not fit; `--format json` has all.\n");
    }
    block
}

/// As much of an item as fits; nothing if its first line does not.
fn lines(item: &Item, room: usize) -> String {
    let line = |text: &str| format!("{}\n", clip(printable(text).trim_end(), LONGEST_LINE));
    let mut text = line(&item.head);
    // A comment is read more widely than Fleet is, which may hold a password that Git never had.
    let details = item.details.iter().map(|detail| match may_reveal(detail) {
        true => format!("{} (a line that may hold a secret)\n", detail.chars().next().unwrap_or(' ')),
        false => line(detail),
    });
    let ending = |shown: usize| format!("  ... and {} more lines\n", item.details.len() - shown);
    for (shown, detail) in details.enumerate() {
        if shown == MOST_DETAILS || text.len() + detail.len() + ending(0).len() > room {
            text += &ending(shown);
            break;
        }
        text += &detail;
    }
    if text.len() > room { String::new() } else { text }
}
