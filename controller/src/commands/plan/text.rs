//! A plan for the terminal.

use anstyle::{AnsiColor, Style};

use fleet_shared::text::printable;

use super::{report::Report, sections};

const HEADING: Style = Style::new().bold();

pub(super) fn render(report: &Report) -> String {
    let mut text = String::new();
    for section in sections::of(report) {
        text += &format!("{HEADING}{}{HEADING:#}\n", section.title);
        for item in &section.items {
            text += &line(2, &item.head);
            text.extend(item.details.iter().map(|detail| line(6, detail)));
        }
        if section.left_out > 0 {
            text += &format!("  and {} more; --format json has all\n", section.left_out);
        }
        text += "\n";
    }
    let (lead, rest) = report.headline();
    text += &format!("{HEADING}{lead}{HEADING:#}{rest}\n");
    if let Some(check) = report.check.as_ref().filter(|check| !check.passed) {
        text += &format!("{HEADING}The check fails:{HEADING:#} {}.\n", check.failures.join("; "));
    }
    text
}

/// One line, in the colour that its first character calls for.
fn line(indent: usize, text: &str) -> String {
    let style = match text.chars().next() {
        Some('+') => AnsiColor::Green.on_default(),
        Some('-') => AnsiColor::Red.on_default(),
        Some('~') => AnsiColor::Yellow.on_default(),
        Some('!') => AnsiColor::Magenta.on_default(),
        _ => Style::new(),
    };
    format!("{:indent$}{style}{}{style:#}\n", "", printable(text).trim_end())
}
