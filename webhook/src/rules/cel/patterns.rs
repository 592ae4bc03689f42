//! `matches`, and Kubernetes' `find` and `findAll`, at a bounded cost.
//!
//! The interpreter's own `matches` compiles its pattern on every call, and a search cannot be interrupted. Here a
//! pattern that is written out is compiled with its rule, and a search gives up if it keeps building new states.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, LazyLock, PoisonError, RwLock, Weak},
};

use cel_interpreter::{
    ExecutionError,
    common::{
        types::{CelBool, CelList, CelString},
        value::{CowVal, Val},
    },
};
use fleet_shared::{budget, re2};
use regex_automata::{
    Input, MatchError,
    hybrid::{dfa, regex::Regex},
};

use super::{
    functions::{Arguments, Outcome, VALUE_BYTES, text},
    share::stop,
};

/// The most that the patterns of one expression may cost to compile, in bytes.
const MAX_COST: u64 = 5 << 20;
/// A search that fills its states' memory this often is one whose time grows with text and pattern multiplied.
const MOST_REFILLS: usize = 3;
const STATES_BYTES: usize = 2 << 20;

/// The patterns that compiled rules hold, by their text.
static WRITTEN_OUT: LazyLock<RwLock<HashMap<String, Weak<Regex>>>> = LazyLock::new(RwLock::default);

/// The patterns that are written out in one expression. They stay compiled for as long as this lives.
#[derive(Debug, Default)]
pub(super) struct Patterns {
    compiled: Vec<Arc<Regex>>,
    pub(super) cost: u64,
}

impl Patterns {
    pub(super) fn add(&mut self, pattern: &str) -> Result<(), String> {
        let translation = re2::translate(pattern).map_err(|why| format!("is not a regular expression: {why}"))?;
        self.cost = self.cost.saturating_add(translation.cost);
        if self.cost > MAX_COST {
            return Err("is too large to compile".into());
        }
        let regex = Arc::new(compile(&translation).ok_or("is not a regular expression")?);
        let mut all = WRITTEN_OUT.write().unwrap_or_else(PoisonError::into_inner);
        if all.len() == all.capacity() {
            all.retain(|_, other| other.strong_count() > 0);
        }
        let shared = all.get(pattern).and_then(Weak::upgrade).unwrap_or(regex);
        all.insert(pattern.into(), Arc::downgrade(&shared));
        self.compiled.push(shared);
        Ok(())
    }
}

fn compile(translation: &re2::Translation) -> Option<Regex> {
    let bounded = dfa::Config::new().cache_capacity(STATES_BYTES).minimum_cache_clear_count(Some(MOST_REFILLS));
    Regex::builder().dfa(bounded.skip_cache_capacity_check(true)).build(&translation.source).ok()
}

/// The compiled second argument, and the first, which it searches.
fn operands<'a>(name: &str, arguments: &'a [CowVal<'_, '_>]) -> Result<(Arc<Regex>, &'a str), ExecutionError> {
    let subject = text(&arguments[0]).unwrap_or_default();
    let pattern = text(&arguments[1]).unwrap_or_default();
    budget::check().map_err(stop)?;
    if let Some(regex) = WRITTEN_OUT.read().unwrap_or_else(PoisonError::into_inner).get(pattern).and_then(Weak::upgrade)
    {
        return Ok((regex, subject));
    }
    let bad = || ExecutionError::function_error(name, "bad pattern");
    let translation =
        re2::translate(pattern).ok().filter(|translation| translation.cost <= MAX_COST).ok_or_else(bad)?;
    budget::afford(translation.cost as usize).map_err(stop)?;
    Ok((Arc::new(compile(&translation).ok_or_else(bad)?), subject))
}

/// The name under which a search that gave up is reported.
pub(super) const TOO_COSTLY: &str = "@search";

fn gave_up(error: MatchError) -> ExecutionError {
    ExecutionError::function_error(TOO_COSTLY, error)
}

/// Gives each match to `found`, for as long as that wants more.
fn search(
    regex: &Regex,
    subject: &str,
    mut found: impl FnMut(Range<usize>) -> Result<bool, ExecutionError>,
) -> Result<(), ExecutionError> {
    let mut states = regex.create_cache();
    let mut searcher = regex_automata::util::iter::Searcher::new(Input::new(subject));
    while let Some(next) = searcher.try_advance(|input| regex.try_search(&mut states, input)).map_err(gave_up)? {
        if !found(next.range())? {
            break;
        }
    }
    Ok(())
}

pub(super) fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let (regex, subject) = operands("matches", &arguments)?;
    let forward = regex.forward();
    let found = forward.try_search_fwd(&mut forward.create_cache(), &Input::new(subject).earliest(true));
    Ok(CowVal::owned(CelBool::from(found.map_err(gave_up)?.is_some())))
}

pub(super) fn find<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let (regex, subject) = operands("find", &arguments)?;
    let mut first = "";
    search(&regex, subject, |range| {
        first = &subject[range];
        Ok(false)
    })?;
    Ok(CowVal::owned(CelString::from(first.to_owned())))
}

pub(super) fn find_all<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let (regex, subject) = operands("findAll", &arguments)?;
    let mut texts: Vec<Box<dyn Val>> = Vec::new();
    search(&regex, subject, |range| {
        // Each search may read the rest of the text.
        budget::check().and_then(|()| budget::spend(VALUE_BYTES)).map_err(stop)?;
        texts.push(Box::new(CelString::from(subject[range].to_owned())));
        Ok(true)
    })?;
    Ok(CowVal::owned(CelList::from(texts)))
}
