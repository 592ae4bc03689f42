//! A matcher's regular expression, and the bounds on what compiling such expressions may cost.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak},
};

use regex::{Regex, RegexBuilder};

use crate::re2;

/// The most that the expressions of one object may cost together, in bytes. `[\pL\pN_-]{1,63}` fits.
pub(super) const MAX_COST: u64 = 5 << 20;
/// An expression that costs no more than this is like any other field of an object.
const ORDINARY_COST: u64 = 16 << 10;
/// The most that the other expressions may cost in one process. Each counts once, however many objects have it.
const MAX_COST_IN_PROCESS: u64 = 48 << 20;

/// The expressions above the ordinary cost that are in use, by their source.
static COSTLY: LazyLock<Mutex<HashMap<String, Weak<Pattern>>>> = LazyLock::new(Mutex::default);

/// A valid expression. Admission rarely runs one, so it is compiled on first use.
#[derive(Debug)]
pub(super) struct Pattern {
    source: String,
    pub(super) cost: u64,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub(super) fn new(go: &str, anchored: bool) -> Result<Arc<Self>, String> {
        let invalid = |why: String| format!("the regular expression is not valid: {why}");
        let re2::Translation { source, cost } = re2::translate(go).map_err(invalid)?;
        if cost > MAX_COST {
            return Err(
                "the regular expression is too large to compile; use lower repeat counts and narrower classes".into()
            );
        }
        // Most are a choice of words, which every syntax reads alike and none refuses.
        if !go.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"|_-./:".contains(&byte)) {
            let mut parser = regex_syntax::ast::parse::Parser::new();
            parser.parse(&source).map_err(|error| invalid(error.kind().to_string()))?;
        }
        let source = if anchored { format!("^(?:{source})$") } else { source };
        let pattern = Arc::new(Self { source, cost, compiled: OnceLock::new() });
        if cost <= ORDINARY_COST {
            return Ok(pattern);
        }
        pattern.shared_in(&mut COSTLY.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn shared_in(self: Arc<Self>, costly: &mut HashMap<String, Weak<Self>>) -> Result<Arc<Self>, String> {
        if let Some(same) = costly.get(&self.source).and_then(Weak::upgrade) {
            return Ok(same);
        }
        costly.retain(|_, other| other.strong_count() > 0);
        let in_use: u64 = costly.values().filter_map(Weak::upgrade).map(|other| other.cost).sum();
        if in_use + self.cost > MAX_COST_IN_PROCESS {
            return Err("the large regular expressions of all objects together are too large to compile".into());
        }
        costly.insert(self.source.clone(), Arc::downgrade(&self));
        Ok(self)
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
            (r"[\pL\pN_-]{1,63}", "é1", "a b"),
            (r"(?i)\S+-\W\D-\pL+-\pN+.{0,255}", "a-.b-É-1", "a"),
            ("(?i)[[:alpha:]-]+", "A-b", "1"),
        ] {
            let compiled = Pattern::new(pattern, true).unwrap();
            assert!(compiled.is_match(yes) && !compiled.is_match(no), "{pattern} as {}", compiled.source);
        }
    }

    #[test]
    fn large_expressions_share_one_bound_and_equal_ones_count_once() {
        let mut costly = HashMap::new();
        let mut add = |number: u64| {
            let pattern = Pattern { source: number.to_string(), cost: 4 << 20, compiled: OnceLock::new() };
            Arc::new(pattern).shared_in(&mut costly)
        };
        let mut held: Vec<_> = (0..12).map(|number| add(number).unwrap()).collect();

        assert!(add(12).unwrap_err().contains("of all objects together"));
        assert!(Arc::ptr_eq(&add(0).unwrap(), &held[0]));
        held.pop();
        assert_eq!(add(12).unwrap().cost, 4 << 20);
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
            (r"\pL{150}", "too large to compile"),
            (&".{1000}".repeat(9), "too large to compile"),
            (&format!("(?i){}", "[ -\u{10ffff}]".repeat(36)), "too large to compile"),
        ] {
            let error = Pattern::new(pattern, true).unwrap_err();
            assert!(error.contains(reason), "{pattern}: {error}");
        }
    }
}
