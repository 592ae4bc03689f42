//! Decides how each changed block reaches the canaries, if it can.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    catalog::{self, Role},
    changes::{Pair, Side, pairs, same_block},
    module::{Argument, Module, Reference, arguments, parts},
    trial::Scope,
};
use crate::alloy::{Block, Expression, Signal, blocks};

/// A change that no canary runs. It arrives with the promotion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deferred {
    /// The ID of a block, or the name of a field.
    pub part: String,
    /// Why it cannot be switched.
    pub why: &'static str,
}

impl fmt::Display for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.part, self.why)
    }
}

/// What a switch does about one block of the new version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    /// It is as it was, but for wires that lead to copies.
    Unchanged,
    /// The mark picks its changed arguments, so a canary edits it in place.
    Arguments,
    /// The new version stands beside it, and the mark picks the wires that lead to either.
    Copy,
    /// The same, but the wires stay, and on a canary it passes everything on to its copy.
    Bypass,
    Deferred(&'static str),
}

/// How a transform is switched whose arguments alone have changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preference {
    Arguments,
    Copies,
}

struct Versions<'t, 'a> {
    stable: &'t Module<'a>,
    new: &'t Module<'a>,
    trial: Scope<'t, 'a>,
    referrers: BTreeMap<String, Vec<&'t Block<'a>>>,
    /// The IDs of clustered components, and of all that decides on their targets.
    clustered: BTreeSet<String>,
    /// The IDs of the stable version's blocks whose values differ between canaries and other collectors.
    switched_values: BTreeSet<String>,
    /// Every reference of the stable version.
    known_paths: BTreeSet<&'t str>,
}

/// The treatment of each block of the new version, and of each removed one that goes on running, by its ID.
pub(super) fn decide<'a>(stable: &Module<'a>, new: &Module<'a>, preference: Preference) -> BTreeMap<String, Treatment> {
    let references = stable.blocks().flat_map(|block| stable.references_of(block));
    let versions = Versions {
        stable,
        new,
        trial: Scope::of(new),
        referrers: new.referrers(),
        clustered: clustered(stable).into_iter().chain(clustered(new)).collect(),
        switched_values: switched_values(stable, new),
        known_paths: references.map(|reference| reference.path).collect(),
    };
    let mut treatments: BTreeMap<String, Treatment> =
        new.blocks().map(|block| (block.id(), versions.by_itself(block, preference))).collect();
    versions.defer_dependents(&mut treatments);

    for removed in stable.blocks().filter(|block| new.block(&block.id()).is_none()) {
        let is_source = arguments(removed).iter().any(|argument| is_wire(removed, &argument.path));
        match stable.role(removed) {
            Role::Transform | Role::Sink | Role::Argument => {}
            Role::Source(_) | Role::Active if !is_source || versions.is_fed(removed) => {}
            _ => _ = treatments.insert(removed.id(), Treatment::Deferred("it is removed")),
        }
    }
    treatments
}

impl<'a> Versions<'_, 'a> {
    /// The treatment that a block would get if no other stood in its way.
    fn by_itself(&self, block: &Block<'a>, preference: Preference) -> Treatment {
        let role = self.new.role(block);
        let before = self.stable.block(&block.id());
        if before.is_some_and(|before| same_block(before, block)) {
            return Treatment::Unchanged;
        }
        let pairs = before.and_then(|before| pairs(before, block));
        let changed = || pairs.iter().flatten().filter(|pair| pair.is_changed());
        let has_only_new_wires = pairs.is_some() && changed().all(|pair| is_wire(block, &pair.path));
        let wants_copy = pairs.is_none() || (preference == Preference::Copies && role == Role::Transform);
        match role {
            Role::Nested | Role::Argument => Treatment::Deferred("it belongs to declare, import or foreach"),
            _ if self.clustered.contains(&block.id()) && !has_only_new_wires => {
                Treatment::Deferred("collectors of one cluster have to agree on it")
            }
            _ if !wants_copy && changed().any(|pair| self.computes_on_a_switched_value(pair)) => {
                Treatment::Deferred(MIXED)
            }
            _ if !wants_copy && changed().all(|pair| self.is_safe_everywhere(pair)) => Treatment::Arguments,
            _ if !wants_copy => Treatment::Deferred(UNTRIED),
            Role::Transform => self.copy(block),
            Role::Sink if before.is_none() => self.copy(block),
            Role::Export => Treatment::Deferred("it is a new export"),
            _ if before.is_none() => Treatment::Deferred("it is new, and may read or connect by itself"),
            _ => Treatment::Deferred("it cannot stand twice, and has gained or lost a block or an argument"),
        }
    }

    fn copy(&self, block: &Block<'a>) -> Treatment {
        let mut referrers = self.referrers.get(&block.id()).into_iter().flatten();
        if !self.trial.holds(block) || block.label.is_empty() {
            Treatment::Deferred(UNTRIED)
        } else if self.new.references_of(block).iter().any(|reference| self.is_switched_value(reference)) {
            Treatment::Deferred(MIXED)
        } else if counts_under_its_id(block) && self.stable.block(&block.id()).is_some() {
            Treatment::Deferred("a copy would give the metrics of its stage.metrics another label")
        } else if !referrers.any(|referrer| self.would_restart_needlessly(referrer, block)) {
            Treatment::Copy
        } else if catalog::can_be_bypassed(&block.name) {
            Treatment::Bypass
        } else {
            Treatment::Deferred("turning its wire would restart what feeds it")
        }
    }

    /// Whether a wire to the copy of `target` would cost `referrer` more than the edit itself does.
    fn would_restart_needlessly(&self, referrer: &Block<'a>, target: &Block<'a>) -> bool {
        // What reads an export is in another pipeline, and could be anything.
        let name = if referrer.name == "export" { "otelcol.receiver.otlp" } else { &referrer.name };
        let is_unchanged = self.stable.block(&referrer.id()).is_some_and(|before| same_block(before, referrer));
        is_unchanged && target.name.starts_with("otelcol.") && catalog::suffers_from_a_restart(name)
    }

    fn is_switched_value(&self, reference: &Reference<'_, 'a>) -> bool {
        is_value(reference) && self.switched_values.contains(&reference.target.id())
    }

    /// Collectors without the mark would work the new expression out on the old value, which no trial has done.
    fn computes_on_a_switched_value(&self, pair: &Pair<'_, 'a>) -> bool {
        let Side::Written(attribute) = pair.new else { return false };
        let references = self.new.references_in(&attribute.value);
        is_computed(&attribute.value) && references.iter().any(|reference| self.is_switched_value(reference))
    }

    /// Every collector works out both values of a pick, so the new one must be known not to fail.
    fn is_safe_everywhere(&self, pair: &Pair<'_, 'a>) -> bool {
        let Side::Written(attribute) = pair.new else { return true };

        let references = self.new.references_in(&attribute.value);
        let are_known = references.iter().all(|reference| self.known_paths.contains(reference.path));
        self.trial.evaluates(&attribute.value) || (are_known && !is_computed(&attribute.value))
    }

    /// Whether a block of the stable version gets its data from another, and so is idle once that turns away.
    fn is_fed(&self, block: &Block<'a>) -> bool {
        let id = block.id();
        let mut references = self.stable.blocks().flat_map(|other| self.stable.references_of(other));
        references.any(|reference| reference.signal().is_some() && reference.target.id() == id)
    }

    /// A block cannot use one that is not there yet, and a copy is of no use to one that keeps its stable text.
    fn defer_dependents(&self, treatments: &mut BTreeMap<String, Treatment>) {
        let is_stuck = |block: &&Block<'a>| {
            self.new.role(block) == Role::Nested || matches!(treatments[&block.id()], Treatment::Deferred(_))
        };
        let mut stuck: Vec<&Block<'a>> = self.new.blocks().filter(is_stuck).collect();
        while let Some(block) = stuck.pop() {
            let is_new = self.stable.block(&block.id()).is_none();
            let is_changed = !is_new && treatments[&block.id()] != Treatment::Unchanged;
            let users = self.referrers.get(&block.id()).into_iter().flatten().filter(|_| is_new);
            let mut affected: Vec<_> = users.map(|user| (*user, "it uses a block that is deferred")).collect();
            for reference in self.new.references_of(block) {
                let treatment = treatments[&reference.target.id()];
                // Its stable text would meet the new version's values.
                let would_mix = treatment == Treatment::Arguments && is_changed && reference.signal().is_none();
                if treatment == Treatment::Copy || would_mix {
                    affected.push((reference.target, "a block that uses it is deferred"));
                }
            }
            for (other, why) in affected {
                if !matches!(treatments[&other.id()], Treatment::Deferred(_)) {
                    treatments.insert(other.id(), Treatment::Deferred(why));
                    stuck.push(other);
                }
            }
        }
    }
}

const UNTRIED: &str = "it needs a value that a trial cannot have";

const MIXED: &str = "it reads a value that changes too";

fn is_computed(value: &Expression<'_>) -> bool {
    parts(value).iter().any(|part| matches!(part, Expression::Computed(_)))
}

/// Whether it gives data, such as a file's content. Receivers and targets fit whatever they hold.
fn is_value(reference: &Reference<'_, '_>) -> bool {
    reference.signal().is_none() && !reference.is_targets()
}

fn switched_values<'a>(stable: &Module<'a>, new: &Module<'a>) -> BTreeSet<String> {
    let referrers = new.referrers();
    let is_edited = |block: &&Block<'a>| stable.block(&block.id()).is_some_and(|before| !same_block(before, block));
    let mut found = BTreeSet::new();
    let mut waiting: Vec<&Block<'a>> = new.blocks().filter(is_edited).collect();
    while let Some(block) = waiting.pop() {
        let id = block.id();
        let reads_it = |reader: &&&Block<'a>| {
            new.references_of(reader).iter().any(|used| is_value(used) && used.target.id() == id)
        };
        if found.insert(id.clone()) {
            waiting.extend(referrers.get(&id).into_iter().flatten().filter(reads_it));
        }
    }
    found
}

fn is_wire(component: &Block<'_>, path: &str) -> bool {
    Signal::sent_by(&component.name, path).is_some()
}

fn counts_under_its_id(block: &Block<'_>) -> bool {
    blocks(&block.body).any(|inner| inner.name == "stage.metrics" || counts_under_its_id(inner))
}

/// If the collectors of a cluster saw different targets, each would leave some to another that does not have them.
fn clustered(module: &Module<'_>) -> BTreeSet<String> {
    let shares_targets = |block: &&Block<'_>| {
        let is_on = |argument: &Argument<'_, '_>| {
            argument.path.ends_with("clustering.enabled")
                && !matches!(argument.attribute.value, Expression::Bool(false))
        };
        // Another pipeline's clustered component may read exported targets.
        let exports_targets =
            block.name == "export" && module.references_of(block).iter().any(|used| used.is_targets());
        exports_targets || arguments(block).iter().any(is_on)
    };
    let mut found = BTreeSet::new();
    let mut waiting: Vec<&Block<'_>> = module.blocks().filter(shares_targets).collect();
    while let Some(block) = waiting.pop() {
        if found.insert(block.id()) {
            let inputs = module.references_of(block).into_iter().filter(|reference| reference.signal().is_none());
            waiting.extend(inputs.map(|reference| reference.target));
        }
    }
    found
}
