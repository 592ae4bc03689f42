//! The query of a rollout's check: its variables, and as much of PromQL as it takes to tell whether it can fail.

use std::{fmt::Write, sync::LazyLock};

use regex::{Captures, Regex};

use crate::text::closest;

const CANARIES: &str = "canaries";
const CANARY_COUNT: &str = "canary_count";
const PIPELINE: &str = "pipeline";
const VARIABLES: [&str; 3] = [CANARIES, CANARY_COUNT, PIPELINE];

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([A-Za-z_]+)\}|([A-Za-z_]+))").expect("it is valid"));
/// Strings, comments, brackets, comparisons and words. The rest does not matter here.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#.*|\$\{\w*\}|[{}()]|[=!]~|[=!<>]=?|[$\w:]+"#)
        .expect("it is valid")
});

fn name<'q>(variable: &Captures<'q>) -> &'q str {
    variable.get(1).or(variable.get(2)).map_or("", |name| name.as_str())
}

fn tokens(query: &str) -> Vec<&str> {
    TOKEN.find_iter(query).map(|token| token.as_str()).filter(|token| !token.starts_with('#')).collect()
}

/// The query with its variables filled in. No ID or name can end the string that it stands in.
pub fn fill_in<'a>(query: &str, canaries: impl ExactSizeIterator<Item = &'a str>, pipeline: &str) -> String {
    let count = canaries.len();
    let alternatives: Vec<String> =
        canaries.map(|id| escape(id, |text, code| write!(text, r"\\x{{{code:x}}}"))).collect();
    let value = |variable: &Captures<'_>| match name(variable) {
        CANARIES => format!("(?:{})", alternatives.join("|")),
        CANARY_COUNT => count.to_string(),
        PIPELINE => escape(pipeline, |text, code| write!(text, r"\U{code:08x}")),
        _ => variable[0].to_owned(),
    };
    VARIABLE.replace_all(query, value).into_owned()
}

fn escape(text: &str, write_code: fn(&mut String, u32) -> std::fmt::Result) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => escaped.push(letter),
            _ => _ = write_code(&mut escaped, letter.into()),
        }
    }
    escaped
}

/// How a query tells a bad version from a good one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    /// It compares with `bool`, so it fails by giving 0, as well as by having no series.
    Truth,
    /// It drops the series that are bad, so it fails by having none.
    Filter,
    /// It passes at any value.
    None,
}

/// How a query tells. Its outermost comparison decides.
pub fn test_of(query: &str) -> Test {
    let tokens = tokens(query);
    let mut is_in_selector = false;
    let mut depth = 0;
    let mut found = Vec::new();
    for (place, token) in tokens.iter().enumerate() {
        let has_bool = tokens.get(place + 1).is_some_and(|next| next.eq_ignore_ascii_case("bool"));
        match token.to_ascii_lowercase().as_str() {
            "{" | "}" => is_in_selector = *token == "{",
            _ if is_in_selector => {}
            "(" => depth += 1,
            ")" => depth -= 1,
            "==" | "!=" | "<" | ">" | "<=" | ">=" if has_bool => found.push((depth, Test::Truth)),
            "==" | "!=" | "<" | ">" | "<=" | ">=" | "unless" | "absent" | "absent_over_time" => {
                found.push((depth, Test::Filter))
            }
            _ => {}
        }
    }
    found.into_iter().min().map_or(Test::None, |(_, test)| test)
}

/// Why a query cannot fail, or cannot match its canaries. None of them quotes more of it than a variable.
pub fn doubts(query: &str) -> Vec<String> {
    let tokens = tokens(query);
    let mut doubts = Vec::new();
    if test_of(query) == Test::None {
        doubts.push("it has no comparison, so it passes at any value; end it with one, such as > 0".to_owned());
    }
    if matches!(tokens[..], [.., "or", "vector", "(", _, ")"] | [.., "or", "on", "(", ")", "vector", "(", _, ")"]) {
        doubts.push("it ends with `or vector(...)`, so it always has a result and cannot fail".into());
    }
    for unknown in
        VARIABLE.captures_iter(query).map(|variable| name(&variable)).filter(|name| !VARIABLES.contains(name))
    {
        doubts.extend(
            closest(unknown, VARIABLES).map(|meant| format!("${unknown} is no variable; did you mean ${meant}?")),
        );
    }

    let names_canaries = |token: &str| VARIABLE.captures_iter(token).any(|variable| name(&variable) == CANARIES);
    let mut uses = tokens.windows(2).filter(|pair| names_canaries(pair[1])).peekable();
    if uses.peek().is_none() {
        let why = "it does not name $canaries, so it cannot tell them from other collectors";
        doubts.push(format!("{why}; if Flux's postBuild has emptied ${{canaries}}, write it without braces"));
    }
    if uses.any(|pair| !["=~", "!~"].contains(&pair[0]) || !pair[1].starts_with(['"', '\''])) {
        doubts.push(r#"$canaries is a regular expression, so it matches only as in collector_id=~"$canaries""#.into());
    }
    doubts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_can_end_neither_the_string_nor_its_alternative_and_is_not_filled_in_again() {
        let query = r#"a{b=~"$canaries", c=~"${canaries}", d="$pipeline"} > $canary_count $1 $other"#;
        let ids = r"(?:a\\x{2e}b-1|\\x{22}\\x{7c}\\x{24}pipeline)";

        let filled = fill_in(query, ["a.b-1", "\"|$pipeline"].into_iter(), "p\"q");

        assert_eq!(filled, format!(r#"a{{b=~"{ids}", c=~"{ids}", d="p\U00000022q"}} > 2 $1 $other"#));
    }

    #[test]
    fn a_query_that_cannot_fail_or_cannot_match_is_doubted() {
        for (query, test, doubt) in [
            (r#"count(up{id=~"$canaries"}) >= 0.9 * $canary_count"#, Test::Filter, ""),
            (r#"up{id=~"${canaries}"} == 1"#, Test::Filter, ""),
            (r#"(sum(errors{id=~"$canaries"}) or vector(0)) < 1"#, Test::Filter, ""),
            (r#"absent(errors{id=~"$canaries"})"#, Test::Filter, ""),
            (r#"sum(up{id=~"$canaries"}) > bool 0"#, Test::Truth, ""),
            (r#"sum(a{id=~"$canaries", b!="<"}) / sum(c) # > 0"#, Test::None, "it has no comparison"),
            (r#"up{id=~"$canaries"} > 0 or vector(1)"#, Test::Filter, "cannot fail"),
            (r#"count(up{id=~"$canaries"} > 0) >= bool 9"#, Test::Truth, ""),
            (r#"min(up{id=~"$canaries"} > bool 0) == 1"#, Test::Filter, ""),
            (r#"up{id=~""} == 1"#, Test::Filter, "does not name $canaries"),
            (r#"up{id="$canaries"} == 1"#, Test::Filter, "is a regular expression"),
            (r#"up{id=~`$canaries`} == 1"#, Test::Filter, "is a regular expression"),
            (r#"count(up{id=~"$canaries"}) == $canary_cuont"#, Test::Filter, "did you mean $canary_count?"),
        ] {
            let doubts = doubts(query);

            assert_eq!((test_of(query), doubts.len()), (test, usize::from(!doubt.is_empty())), "{query}: {doubts:?}");
            assert!(doubts.concat().contains(doubt), "{query}: {doubts:?}");
        }
    }
}
