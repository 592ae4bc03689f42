//! Parses an object's matchers, and warns where they may not mean what their author thinks.

use fleet_shared::matchers::{List, Matcher, Reading};

use super::Spec;
use crate::findings::Findings;

/// Returns the matchers that parse.
pub(super) fn check(spec: &Spec, findings: &mut Findings<'_>) -> Vec<Matcher> {
    let (list, texts, reading) = spec.matchers();
    let mut parsed = List::default();
    if texts.len() > 100 {
        findings.report("schema", list, "must have at most 100 items");
        return Vec::new();
    }
    for (index, text) in texts.iter().enumerate() {
        let mut report = |rule, message: String| findings.report(rule, format!("{list}[{index}]"), message);
        let matcher = match parsed.add(text, reading) {
            Ok(matcher) => matcher,
            Err(why) => {
                report("matcher-syntax", why);
                continue;
            }
        };
        let (name, operator, value) = (matcher.name(), matcher.operator().symbol(), matcher.value());
        if let Some(inner) = value
            .strip_prefix(['\'', '\u{201c}', '\u{2018}'])
            .and_then(|rest| rest.strip_suffix(['\'', '\u{201d}', '\u{2019}']))
        {
            report(
                "matcher-quoting",
                format!("these quotes become part of the value; write {name}{operator}\"{inner}\""),
            );
        } else if matcher.needs_quotes() {
            report("matcher-quoting", format!("only Alertmanager's older grammar reads this; write {matcher}"));
        }
        if reading == Reading::Unanchored {
            if matcher.operator().takes_pattern() && !is_anchored(value) {
                report("selector-reading", "this expression matches anywhere in a value, where Fleet would match the whole; set anchored: true".into());
            } else if text.parse::<Matcher>().is_ok_and(|in_fleet| in_fleet != *matcher) {
                report(
                    "selector-reading",
                    "escapes stay as they are here, where Fleet would process them; set anchored: true".into(),
                );
            }
        }
        if spec.selector().is_some() && spec.attributes().is_some_and(|(_, written)| written.contains_key(name)) {
            report(
                "selector-remote",
                format!("{name} is set by this object, but selectors see only the collector's local attributes"),
            );
        }
    }
    parsed.matchers
}

/// Whether the expression plainly means the same with anchors as without.
fn is_anchored(pattern: &str) -> bool {
    let mut depth = 0;
    let branches = pattern.chars().any(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == '|' && depth == 0
    });
    let starts = ["^", ".*", ".+"].iter().any(|start| pattern.starts_with(start));
    let ends = ["$", ".*", ".+"].iter().any(|end| pattern.strip_suffix(end).is_some_and(|rest| !rest.ends_with('\\')));
    starts && ends && !branches
}
