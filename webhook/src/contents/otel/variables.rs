//! Finds a `${...}` that the Collector cannot fill in, such as the `${1}` of a relabel rule.

use fleet_shared::yaml::Node;

use crate::findings::Findings;

/// The Collector fills in every value, of unused components too, and no key.
pub(super) fn check(node: &Node, findings: &mut Findings<'_>) {
    if let Some(why) = node.as_str().and_then(flaw) {
        findings.in_contents("otel-variable", false, || (node.at, why));
    }
    node.entries().iter().for_each(|entry| check(&entry.value, findings));
    node.items().iter().for_each(|item| check(item, findings));
}

fn flaw(text: &str) -> Option<String> {
    for piece in text.split_inclusive('}') {
        let Some((before, inside)) = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once("${")) else {
            continue;
        };
        // `$$` is a dollar sign, and the Collector looks no further in a value than the first that it finds.
        if before.bytes().rev().take_while(|byte| *byte == b'$').count() % 2 == 1 {
            return None;
        }
        if let Some(why) = flaw_inside(inside) {
            return Some(why);
        }
    }
    None
}

/// The text may be part of a password, so only a group's number is quoted.
fn flaw_inside(inside: &str) -> Option<String> {
    let escape = "to keep it as text, write $${...}";
    let name = match inside.split_once(':') {
        _ if inside.contains('$') => return Some(format!("the Collector allows no $ inside ${{...}}; {escape}")),
        None => inside,
        Some(("env", rest)) => rest.split_once(":-").map_or(rest, |(name, _)| name),
        Some((_, rest)) if rest.starts_with('-') => {
            return Some("a default needs the scheme, as in ${env:NAME:-default}".into());
        }
        Some((scheme, _)) if is_scheme(scheme) => return None,
        Some(_) => {
            return Some(format!("what stands before the : in this ${{...}} is no scheme such as env; {escape}"));
        }
    };
    if name.parse::<u8>().is_ok() {
        let reading = format!("the Collector reads ${{{name}}} as an environment variable, and refuses that name");
        return Some(format!("{reading}; for a capture group, write $${{{name}}}"));
    }
    let is_name = !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (!is_name).then(|| {
        format!("the Collector reads ${{...}} as an environment variable, and this is no name of one; {escape}")
    })
}

fn is_scheme(text: &str) -> bool {
    text.len() > 1
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c))
}
