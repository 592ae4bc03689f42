//! Fleet does not store Alloy contents as they were sent.

/// Indents with tabs and drops blank lines, or says why the text is not Alloy.
///
/// Only brackets and the first statement are checked; this is no parser.
pub(crate) fn alloy(contents: &str) -> Result<String, String> {
    let (mut out, mut depth, mut open) = (String::new(), 0usize, None::<&str>);
    for (number, line) in contents.lines().enumerate() {
        let trimmed = line.trim();
        if open.is_some() {
            out += line;
        } else if trimmed.is_empty() {
            continue;
        } else if out.is_empty() && trimmed.ends_with(':') && !trimmed.starts_with('/') {
            return Err(format!("{}:{}: illegal character U+003A ':'", number + 1, trimmed.len()));
        } else {
            out += &"\t".repeat(depth.saturating_sub(usize::from(trimmed.starts_with(['}', ']', ')']))));
            out += line.trim_start();
        }
        out.push('\n');
        let mut rest = line;
        while let Some(c) = rest.chars().next() {
            let mut step = c.len_utf8();
            match open {
                Some("\"") if c == '\\' => step += rest[1..].chars().next().map_or(0, char::len_utf8),
                Some(end) if rest.starts_with(end) => (open, step) = (None, end.len()),
                Some(_) => {}
                None if rest.starts_with("//") => break,
                None if rest.starts_with("/*") => (open, step) = (Some("*/"), 2),
                None => match c {
                    '"' => open = Some("\""),
                    '`' => open = Some("`"),
                    '{' | '[' | '(' => depth += 1,
                    '}' | ']' | ')' => {
                        depth = depth.checked_sub(1).ok_or(format!("{}:1: expected identifier, got {c}", number + 1))?
                    }
                    _ => {}
                },
            }
            rest = &rest[step..];
        }
    }
    if depth == 0 { Ok(out) } else { Err(format!("{}:1: expected }}, got EOF", contents.lines().count() + 1)) }
}
