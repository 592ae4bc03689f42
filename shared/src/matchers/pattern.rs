//! Regular expressions as Go reads them.
//!
//! The `regex` crate's syntax is close to RE2's but not the same: `\d` and `\w` take in all of
//! Unicode, `[a&&b]` is an intersection, a stray `{` is an error, and `\Q..\E` is unknown. So a
//! pattern is rewritten before it is compiled.

use std::{str::Chars, sync::OnceLock};

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

/// Go refuses repeats, nested ones multiplied, beyond this.
const MAX_REPEAT: u32 = 1000;

/// A valid expression. Admission rarely runs one, so it is compiled on first use.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub(super) fn new(go: &str, anchored: bool) -> Result<Self, String> {
        let invalid = |why: String| format!("the regular expression is not valid: {why}");
        let finish = |source: String| Self {
            source: if anchored { format!("^(?:{source})$") } else { source },
            compiled: OnceLock::new(),
        };
        // Most are a choice of words, which every syntax reads alike and none refuses.
        if go.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"|_-./:".contains(&byte)) {
            return Ok(finish(go.into()));
        }
        let rewritten = rewrite(go).map_err(invalid)?;
        let tree = regex_syntax::parse(&rewritten).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => invalid(error.kind().to_string()),
            regex_syntax::Error::Translate(error) => invalid(error.kind().to_string()),
            other => invalid(other.to_string()),
        })?;
        if repeats(&tree) > MAX_REPEAT {
            return Err(invalid(format!("it repeats more than {MAX_REPEAT} times")));
        }
        let pattern = finish(rewritten);
        // Only Unicode classes can outgrow the compiler's size limit within a matcher's length.
        if (go.contains(r"\p") || go.contains(r"\P") || repeats(&tree) > 100) && pattern.regex().is_none() {
            return Err(invalid("it is too large to compile".into()));
        }
        Ok(pattern)
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| RegexBuilder::new(&self.source).dfa_size_limit(1 << 16).build().ok()).as_ref()
    }

    pub(super) fn is_match(&self, value: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(value))
    }
}

fn repeats(tree: &Hir) -> u32 {
    let inner = tree.kind().subs().iter().map(repeats).max().unwrap_or(1);
    match tree.kind() {
        HirKind::Repetition(repeat) => inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1)),
        _ => inner,
    }
}

fn literal(c: char) -> String {
    regex_syntax::escape(c.encode_utf8(&mut [0; 4]))
}

fn rewrite(go: &str) -> Result<String, String> {
    let (mut out, mut chars, mut repeated) = (String::new(), go.chars(), false);
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        let count = if c == '{' { repeat_count(rest) } else { None };
        let repeats = matches!(c, '*' | '+' | '?') || count.is_some();
        if repeats && repeated {
            return Err("one repetition directly follows another".into());
        }
        repeated = repeats;
        match c {
            _ if repeats => {
                let count = count.unwrap_or(0);
                let length = count + usize::from(rest[count..].starts_with('?'));
                out.extend([c].into_iter().chain(chars.by_ref().take(length)));
            }
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                out += &regex_syntax::escape(quoted);
                chars = after.chars();
            }
            '\\' => out += &escape(&mut chars, false)?,
            '[' => out += &class(&mut chars)?,
            '(' if rest.starts_with('?') => {
                chars.next();
                let mut flags = rest[1..].chars().take_while(|c| c.is_ascii_lowercase() || "UR-".contains(*c));
                if let Some(flag) = flags.find(|flag| !"imsU-".contains(*flag)) {
                    return Err(format!("{flag} is no flag"));
                }
                out += "(?";
            }
            '{' | '}' => out += &literal(c),
            _ => out.push(c),
        }
    }
    Ok(out)
}

/// The length of `2}`, `2,}` or `2,5}`. Before anything else, a brace stands for itself.
fn repeat_count(text: &str) -> Option<usize> {
    let inner = &text[..text.find('}')?];
    let (low, high) = inner.split_once(',').unwrap_or((inner, ""));
    (!low.is_empty() && low.bytes().chain(high.bytes()).all(|byte| byte.is_ascii_digit())).then_some(inner.len() + 1)
}

fn escape(chars: &mut Chars<'_>, in_class: bool) -> Result<String, String> {
    let c = chars.next().ok_or("it ends in a backslash")?;
    let rest = chars.as_str();
    let octal = rest.bytes().take(2).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    Ok(match c {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'b' | 'B' if !in_class => format!(r"(?-u:\{c})"),
        'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'A' | 'z' => format!(r"\{c}"),
        'p' | 'P' | 'x' => {
            let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}')).map(|(inner, _)| inner);
            let length = braced.map_or(if c == 'x' { 2 } else { 1 }, |inner| inner.chars().count() + 2);
            let argument: String = chars.take(length).collect();
            match (c, argument.strip_prefix("{^")) {
                ('p', Some(name)) => format!(r"\P{{{name}"),
                ('P', Some(name)) => format!(r"\p{{{name}"),
                _ => format!(r"\{c}{argument}"),
            }
        }
        '0'..='7' if c == '0' || octal > 0 => {
            let digits = [c].into_iter().chain(chars.take(octal)).filter_map(|digit| digit.to_digit(8));
            format!(r"\x{{{:x}}}", digits.fold(0, |sum, digit| sum * 8 + digit))
        }
        _ if c.is_ascii() && !c.is_ascii_alphanumeric() => literal(c),
        _ => return Err(format!(r"\{c} is not supported")),
    })
}

fn class(chars: &mut Chars<'_>) -> Result<String, String> {
    let mut out = String::from("[");
    if chars.as_str().starts_with('^') {
        out.extend(chars.next());
    }
    let member = |chars: &mut Chars<'_>| match chars.next().ok_or("a [ is never closed")? {
        '\\' => escape(chars, true),
        c => Ok(literal(c)),
    };
    loop {
        let rest = chars.as_str();
        if let Some(end) = rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
            out += &rest[..end + 4];
            *chars = rest[end + 4..].chars();
        } else {
            let low = member(chars)?;
            let single = !low.starts_with('[') && !low.starts_with(r"\p") && !low.starts_with(r"\P");
            out += &low;
            if single && chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]") {
                out.extend(chars.next());
                out += &member(chars)?;
            }
        }
        if chars.as_str().starts_with(']') {
            out.extend(chars.next());
            return Ok(out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        for (pattern, yes, no) in [
            (r"\d+", "42", "٤٢"),
            (r"[\w-]+", "a-b", "é"),
            (r"\Qa.b\E+", "a.bb", "axb"),
            ("a{b}", "a{b}", "ab"),
            ("a{,2}", "a{,2}", "aa"),
            ("[a&&b]", "&", "c"),
            ("[]a[]+", "][a", "b"),
            (r"\<a\101", "<aA", "aA"),
            (r"\p{^Greek}\x41{2}?", "aAA", "αAA"),
            ("a|b", "b", "ab"),
            ("(?i)[[:alpha:]-]+", "A-b", "1"),
        ] {
            let compiled = Pattern::new(pattern, true).unwrap();
            assert!(compiled.is_match(yes) && !compiled.is_match(no), "{pattern} as {}", compiled.source);
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for (pattern, reason) in [
            ("a**", "directly follows"),
            ("(a{50}){50}", "more than 1000"),
            ("(?x)a", "x is no flag"),
            (r"\u0041", "not supported"),
            ("[a", "never closed"),
            ("a)|(b", "unopened group"),
        ] {
            let error = Pattern::new(pattern, true).unwrap_err();
            assert!(error.contains(reason), "{pattern}: {error}");
        }
    }
}
