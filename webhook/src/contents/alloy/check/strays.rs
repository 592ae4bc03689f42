//! Explains an argument or block that no release has where it is written: is it misspelt, misplaced, or just new?
//!
//! The line between a mistake and a novelty is drawn so that an old table refuses under 1% of what Alloy adds later.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{
    Checker,
    bodies::Place,
    names::{near_miss, shown, suggestion},
};
use crate::contents::alloy::{
    Expression, Statement, Table,
    table::{BodyId, History, Member, Releases, Type},
};

/// How many of a block's statements are searched for an inner block, in a text with any number of strays.
const MOST_SEARCHED: usize = 64;

/// Another place in the same component at which a name is valid.
struct Home {
    description: String,
    /// Whether a misplaced line explains the name better than a new release does.
    is_likely: bool,
}

impl Checker<'_, '_> {
    /// Reports the stray, and gives the member that it is a near miss of.
    pub(super) fn unknown_member(&mut self, statement: &Statement<'_>, place: &Place<'_>) -> Option<&'static str> {
        if !self.report.wants("alloy-argument") {
            return None;
        }
        let name = statement.name();
        let table = self.table;
        let members = &table.body(place.body).members;
        let known =
            members.iter().filter(|(_, history)| history.present.meets(place.within)).map(|(known, _)| &**known);
        let meant = near_miss(name, known.clone()).filter(|meant| !is_new_plural(statement, meant, &members[*meant]));
        let home = if meant.is_none() { home_of(statement, place, table) } else { None };
        let is_mistake = meant.is_some() || home.as_ref().is_some_and(|home| home.is_likely);
        self.unless_newer("alloy-argument", statement.offset(), is_mistake, || {
            let kind = if matches!(statement, Statement::Block(_)) { "block" } else { "argument" };
            let hint =
                home.map_or_else(|| suggestion(name, known), |home| format!("; it belongs {}", home.description));
            format!("{} has no {kind} {}{hint}", place.block.name, shown(name))
        });
        meant
    }
}

/// `topics = [...]` beside a known `topic = "..."` is how Alloy grows. A slip of a finger adds no brackets.
fn is_new_plural(statement: &Statement<'_>, known: &str, history: &History<Member>) -> bool {
    let has_list = matches!(statement, Statement::Attribute(stray) if matches!(stray.value, Expression::List(_)));
    let takes_string = !history.wherever(|member| matches!(member, Member::Argument(Type::String))).is_empty();
    has_list && takes_string && statement.name().strip_suffix('s') == Some(known)
}

/// An inner block, as a step on the way to a home.
#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    body: BodyId,
    repeats: bool,
}

/// Searches the component outwards from `place`, so the nearest home wins.
fn home_of(statement: &Statement<'_>, place: &Place<'_>, table: &'static Table) -> Option<Home> {
    let is_block = matches!(statement, Statement::Block(_));
    let holds_it = |body: BodyId| {
        let history = table.body(body).members.get(statement.name());
        history.is_some_and(|history| history.wherever(|member| member.is_block() == is_block).meets(place.within))
    };
    let mut seen = HashSet::default();
    for (up, around) in std::iter::successors(Some(place), |place| place.outer).enumerate() {
        let is_written =
            |step: &Step| around.block.body.iter().take(MOST_SEARCHED).any(|other| other.name() == step.name);
        let mut queue = VecDeque::from([(around.body, Vec::new())]);
        while let Some((body, way)) = queue.pop_front() {
            if !seen.insert(body) {
                continue;
            }
            if holds_it(body) {
                return Some(Home { description: describe(around, &way), is_likely: is_likely(place, up, &way) });
            }
            let mut steps = inner_blocks(table, body, place.within);
            // A block that the author has written is the likelier home.
            steps.sort_by_cached_key(|step| (!is_written(step), step.name));
            queue.extend(steps.into_iter().map(|step| (step.body, [way.as_slice(), &[step]].concat())));
        }
    }
    None
}

/// Whether a line was likely misplaced, if its home is `up` blocks out of `place` and then down `way`.
fn is_likely(place: &Place<'_>, up: usize, way: &[Step]) -> bool {
    match way.first() {
        None => true,
        // Sibling blocks, such as the stages of loki.process, often gain each other's arguments.
        Some(_) if up > 0 => false,
        // An inner block often gains an argument of the blocks that it repeats, as their default.
        Some(step) => place.outer.is_none() || !step.repeats,
    }
}

fn describe(start: &Place<'_>, way: &[Step]) -> String {
    let names: Vec<&str> = way.iter().map(|step| step.name).collect();
    match names.as_slice() {
        [] => format!("directly in {}", start.block.name),
        _ => format!("in the block {} of {}", names.join(" > "), start.block.name),
    }
}

fn inner_blocks(table: &'static Table, body: BodyId, within: Releases) -> Vec<Step> {
    let step = |name: &'static str, history: &History<Member>| match history.within(within).next()? {
        (_, Member::Block { body, repeats, .. }) => Some(Step { name, body: (*body)?, repeats: *repeats }),
        (_, Member::Argument(_)) => None,
    };
    table.body(body).members.iter().filter_map(|(name, history)| step(name, history)).collect()
}
