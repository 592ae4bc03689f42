//! Joins the releases, so that each fact stands once with its range.
//!
//! A block's Go type may be moved or renamed between releases. So bodies are joined by the place at which a
//! configuration has them, and not by their names.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use crate::{
    format::{ANYTHING, Component, FORMAT, Fact, File, Holds, Member, Names},
    release::Release,
};

/// What something is in each release, in the releases' order.
type History<T> = Vec<Option<T>>;

/// The table of the releases from `first_minor` on. Earlier ones only add the names that are gone.
pub fn merge(releases: &[Release], first_minor: u32) -> Result<File> {
    let first = releases.iter().position(|release| release.minor >= first_minor).context("every release is too old")?;
    let mut merger = Merger { releases, first, names: BTreeMap::new(), bodies: BTreeMap::new() };
    let components = merger.components(|release| &release.components);
    let configuration = merger.components(|release| &release.configuration);
    let library = histories(releases.iter().map(|release| Some(&release.library)));
    Ok(File {
        format: FORMAT,
        releases: (first..releases.len()).map(|index| merger.release_name(index)).collect(),
        components,
        configuration,
        library: library.into_iter().map(|(name, history)| (name, merger.facts(&history))).collect(),
        bodies: merger.bodies,
    })
}

/// Turns a map for each release into a history for each name.
fn histories<'r, T: Clone + 'r>(
    maps: impl Iterator<Item = Option<&'r BTreeMap<String, T>>> + Clone,
) -> BTreeMap<String, History<T>> {
    let names: BTreeSet<&String> = maps.clone().flatten().flat_map(BTreeMap::keys).collect();
    let history = |name: &String| maps.clone().map(|map| map?.get(name).cloned()).collect();
    names.into_iter().map(|name| (name.clone(), history(name))).collect()
}

struct Merger<'r> {
    releases: &'r [Release],
    /// The index of the first release that the table describes.
    first: usize,
    /// The table's name for each history of Go types.
    names: BTreeMap<History<String>, String>,
    bodies: BTreeMap<String, Names<Member>>,
}

impl<'r> Merger<'r> {
    fn release_name(&self, index: usize) -> String {
        format!("1.{}", self.releases[index].minor)
    }

    fn components(&mut self, of: fn(&Release) -> &BTreeMap<String, Component>) -> Names<Component> {
        let mut merged = Names::new();
        for (name, mut history) in histories(self.releases.iter().map(|release| Some(of(release)))) {
            self.join(&mut history, |component| Some(&mut component.arguments));
            self.join(&mut history, |component| component.exports.as_mut());
            merged.insert(name, self.facts(&history));
        }
        merged
    }

    /// Points every entry of `history` that names a body at one body that covers them all.
    fn join<T>(&mut self, history: &mut History<T>, body_of: fn(&mut T) -> Option<&mut String>) {
        let mut references: History<&mut String> = Vec::new();
        for entry in history {
            references.push(entry.as_mut().and_then(body_of).filter(|name| *name != ANYTHING));
        }
        let types: History<String> = references.iter().map(|name| name.as_deref().cloned()).collect();
        let still_there = types[self.first..].iter().any(Option::is_some);
        let joined = if still_there { self.body(self.widen(&types)) } else { ANYTHING.into() };
        for reference in references.into_iter().flatten() {
            reference.clone_from(&joined);
        }
    }

    /// Fills the releases in which a place did not exist with its nearest type, so that places of different ages share.
    fn widen(&self, types: &History<String>) -> History<String> {
        let nearest = |index: usize| types[index..].iter().flatten().next().or(types.iter().flatten().next_back());
        let existing = |index: usize| nearest(index).filter(|name| self.releases[index].bodies.contains_key(*name));
        (0..types.len()).map(|index| existing(index).cloned()).collect()
    }

    fn body(&mut self, types: History<String>) -> String {
        // What a block was before the table's first release is no reason to store it twice.
        let identity = types[self.first..].to_vec();
        if let Some(name) = self.names.get(&identity) {
            return name.clone();
        }
        let newest = types.iter().flatten().next_back().cloned().unwrap_or_default();
        let mut candidates = std::iter::once(newest.clone()).chain((2..).map(|count| format!("{newest}#{count}")));
        let name = candidates.find(|name| !self.bodies.contains_key(name)).unwrap_or_default();
        self.names.insert(identity, name.clone());
        self.bodies.insert(name.clone(), Names::new());

        let releases: &'r [Release] = self.releases;
        let bodies = releases.iter().zip(&types).map(|(release, name)| release.bodies.get(name.as_ref()?));
        let mut members = Names::new();
        for (member, mut history) in histories(bodies) {
            self.join(&mut history, |member| match &mut member.holds {
                Holds::Block(body) => Some(body),
                Holds::Type(_) => None,
            });
            members.insert(member, self.facts(&history));
        }
        self.bodies.insert(name.clone(), members);
        name
    }

    /// One fact for each run of releases that agree. A name that is gone keeps its last.
    fn facts<T: Clone + PartialEq>(&self, history: &History<T>) -> Vec<Fact<T>> {
        let mut facts = Vec::new();
        let mut start = self.first;
        for run in history[self.first..].chunk_by(|a, b| a == b) {
            let end = start + run.len() - 1;
            if let Some(what) = &run[0] {
                let from = (start > self.first).then(|| self.release_name(start));
                let to = (end + 1 < history.len()).then(|| self.release_name(end));
                facts.push(Fact { from, to, what: what.clone() });
            }
            start = end + 1;
        }
        let last = history.iter().enumerate().rev().find_map(|(index, what)| Some((index, what.clone()?)));
        if let Some((index, what)) = last.filter(|_| facts.is_empty()) {
            facts.push(Fact { from: None, to: Some(self.release_name(index)), what });
        }
        facts
    }
}
