//! A matcher's regular expression.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use crate::re2;

/// The most that one expression may cost to compile, in bytes. `[\pL\pN]{1,20}` and `.{1000}` fit.
const MAX_COST: u64 = 2 << 20;

/// A valid expression. Admission rarely runs one, so it is compiled on first use.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub(super) fn new(go: &str, anchored: bool) -> Result<Self, String> {
        let invalid = |why: String| format!("the regular expression is not valid: {why}");
        let re2::Translation { source, cost } = re2::translate(go).map_err(invalid)?;
        if cost > MAX_COST {
            return Err(invalid("it is too large to compile".into()));
        }
        // Most are a choice of words, which every syntax reads alike and none refuses.
        if !go.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"|_-./:".contains(&byte)) {
            regex_syntax::ast::parse::Parser::new()
                .parse(&source)
                .map_err(|error| invalid(error.kind().to_string()))?;
        }
        let source = if anchored { format!("^(?:{source})$") } else { source };
        Ok(Self { source, compiled: OnceLock::new() })
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| RegexBuilder::new(&self.source).dfa_size_limit(1 << 16).build().ok()).as_ref()
    }

    pub(super) fn is_match(&self, value: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(value))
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
