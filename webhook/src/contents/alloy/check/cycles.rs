//! Finds blocks that depend on themselves, which Alloy cannot put in an order.

use super::{Report, names::shown, scope::Scope};

/// The most blocks of a cycle that its message lists.
const MOST_SHOWN: usize = 5;

/// One block's need of another, by their indices in a scope.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    /// On the path, at this depth.
    Open(usize),
    Done,
}

/// Walks depth first without recursion, as a chain of components can be as long as the contents.
pub(super) fn check(scope: &Scope<'_>, report: &mut Report<'_, '_>) {
    let mut edges = scope.edges.take();
    edges.sort_by_key(|edge| edge.from);
    let first_edge = |block| edges.partition_point(|edge| edge.from < block);
    let mut visits = vec![Visit::NotYet; scope.blocks.len()];
    // Each block of the path, with the next of its edges to follow.
    let mut path: Vec<(usize, usize)> = Vec::new();
    for start in 0..visits.len() {
        if visits[start] == Visit::NotYet {
            visits[start] = Visit::Open(0);
            path.push((start, first_edge(start)));
        }
        while let Some((block, next)) = path.last_mut() {
            let Some(edge) = edges.get(*next).filter(|edge| edge.from == *block) else {
                visits[*block] = Visit::Done;
                path.pop();
                continue;
            };
            *next += 1;
            match visits[edge.to] {
                Visit::NotYet => {
                    visits[edge.to] = Visit::Open(path.len());
                    path.push((edge.to, first_edge(edge.to)));
                }
                Visit::Open(depth) => report.fault("alloy-cycle", edge.offset, || describe(scope, &path[depth..])),
                Visit::Done => {}
            }
        }
    }
}

fn describe(scope: &Scope<'_>, cycle: &[(usize, usize)]) -> String {
    let id = |(block, _): &(usize, usize)| shown(&scope.blocks[*block].id()).into_owned();
    let mut ids: Vec<String> = cycle.iter().take(MOST_SHOWN).map(id).collect();
    if let [only] = ids.as_slice() {
        return format!("{only} refers to itself, and Alloy allows no cycle");
    }
    if cycle.len() > MOST_SHOWN {
        ids.push("...".into());
    }
    format!("this closes a cycle, which Alloy does not allow: {} -> {}", ids.join(" -> "), ids[0])
}
