//! The trial: as much of a new version as can be built without reading, sending or taking a fixed port.

use std::{collections::BTreeSet, ops::Range};

use super::{
    catalog::{CutOff, Role},
    changes::same_block,
    edits::{Edits, end_of_name},
    module::{Argument, Module, Reference, arguments, parts},
    pick::{Fallback, TRIAL_STAGE, pick},
};
use crate::alloy::{Block, Expression, Operation, Signal, SyntaxError, blocks};

/// The label of what takes the place of sinks, and of receivers that are left out.
const STAND_IN: &str = "fleet_trial_stand_in";
/// The field that a collector does not find unless Fleet has injected the mark.
const PROOF: &str = "mark_is_injected";

/// An inert copy of `new`. Sources and sinks that are as in `stable` load already, and are left out.
///
/// With a `mark`, it fails on a collector whose mark Fleet does not inject.
pub fn trial(stable: Option<&str>, new: &str, mark: Option<&str>) -> Result<String, SyntaxError> {
    let new = Module::parse(new)?;
    let stable = stable.and_then(|stable| Module::parse(stable).ok());
    let mut writer = Writer { scope: Scope::of(&new), stand_ins: BTreeSet::new(), values: Vec::new() };
    let mut sections = Vec::new();
    for block in new.blocks() {
        let before = stable.as_ref().and_then(|stable| stable.block(&block.id()));
        let is_unchanged = before.is_some_and(|before| same_block(before, block));
        match new.role(block) {
            Role::Nested => {}
            _ if writer.scope.exports(block) => sections.push(writer.inert(block)),
            _ if is_unchanged => {}
            _ if writer.scope.holds(block) => sections.push(writer.inert(block)),
            _ => writer.evaluate(&arguments(block)),
        }
    }
    sections.extend(writer.stand_ins.iter().map(|component| stand_in(component)));
    sections.push(values_block(&writer.values));
    sections.extend(mark.map(probe));
    Ok(sections.join("\n\n") + "\n")
}

/// Whether a collector's error says that a trial has not found its mark.
pub fn is_injection_error(error: &str) -> bool {
    error.contains(PROOF) || (error.contains("argument.attributes") && error.contains("does not exist"))
}

/// What a trial has of a version.
pub(super) struct Scope<'t, 'a> {
    module: &'t Module<'a>,
    /// The IDs of the blocks that it can build.
    held: BTreeSet<String>,
}

impl<'t, 'a> Scope<'t, 'a> {
    pub(super) fn of(module: &'t Module<'a>) -> Self {
        let is_harmless = |block: &&Block<'a>| {
            matches!(module.role(block), Role::Transform | Role::Sink | Role::Source(_) | Role::Argument)
        };
        let mut waiting: Vec<&Block<'a>> = module.blocks().filter(is_harmless).collect();
        let mut scope = Self { module, held: waiting.iter().map(|block| block.id()).collect() };
        let referrers = module.referrers();
        while let Some(block) = waiting.pop() {
            let is_buildable = arguments(block).iter().all(|argument| {
                replacement(module.role(block), argument).is_some() || scope.evaluates(&argument.attribute.value)
            });
            if !is_buildable && scope.held.remove(&block.id()) {
                waiting.extend(referrers.get(&block.id()).into_iter().flatten());
            }
        }
        scope
    }

    pub(super) fn holds(&self, block: &Block<'_>) -> bool {
        self.held.contains(&block.id())
    }

    /// Whether others in the trial can use the block itself. Sinks stand apart, so that nothing can reach them.
    fn exports(&self, block: &Block<'_>) -> bool {
        self.holds(block) && matches!(self.module.role(block), Role::Transform | Role::Argument)
    }

    /// Whether a value that fails in the trial would fail outside it too. A made-up secret or target could not promise that.
    pub(super) fn evaluates(&self, value: &Expression<'a>) -> bool {
        let selects = parts(value)
            .iter()
            .any(|part| matches!(part, Expression::Operation(Operation::Index | Operation::Field(_), _)));
        self.module.references_in(value).iter().all(|reference| match reference.is_targets() {
            true => !selects,
            false => self.exports(reference.target) || reference.signal().is_some(),
        })
    }
}

/// The value that cuts a source off, if this is the argument for it.
fn replacement(role: Role, argument: &Argument<'_, '_>) -> Option<&'static str> {
    let Role::Source(cut_off) = role else { return None };
    let in_server = argument.path.strip_prefix("http.").or(argument.path.strip_prefix("grpc."));
    match cut_off {
        CutOff::Targets(name) if argument.path == name => Some("[]"),
        CutOff::Targets(_) => (argument.path == "legacy_positions_file").then_some("\"\""),
        _ => listening(cut_off).iter().find(|(name, _)| Some(*name) == in_server).map(|(_, value)| *value),
    }
}

/// The arguments of an `http` or `grpc` block that give it a free port on loopback.
fn listening(cut_off: CutOff) -> &'static [(&'static str, &'static str)] {
    match cut_off {
        CutOff::Targets(_) => &[],
        CutOff::Server => &[("listen_address", "\"127.0.0.1\""), ("listen_port", "0")],
        CutOff::Endpoints => &[("endpoint", "\"127.0.0.1:0\""), ("transport", "\"tcp\"")],
    }
}

struct Writer<'t, 'a> {
    scope: Scope<'t, 'a>,
    /// The components that stand in for receivers.
    stand_ins: BTreeSet<&'static str>,
    /// The values of arguments that the trial does not use. A switch has every collector work them out.
    values: Vec<String>,
}

impl<'a> Writer<'_, 'a> {
    fn inert(&mut self, block: &Block<'a>) -> String {
        let module = self.scope.module;
        let role = module.role(block);
        let mut edits = Edits::default();
        for argument in arguments(block) {
            match replacement(role, &argument) {
                Some(value) => {
                    edits.replace(argument.attribute.value_span(), value);
                    self.evaluate(&[argument]);
                }
                None => self.substitute(&argument.attribute.value, &mut edits),
            }
        }
        if let Role::Source(cut_off) = role {
            add_free_ports(block, cut_off, &mut edits);
        }
        edits.apply(module.text, block.span())
    }

    fn evaluate(&mut self, arguments: &[Argument<'_, 'a>]) {
        for Argument { attribute, .. } in arguments {
            let can_fail = |part: &&Expression<'_>| matches!(part, Expression::Computed(_) | Expression::Reference(..));
            if parts(&attribute.value).iter().any(can_fail) && self.scope.evaluates(&attribute.value) {
                let mut edits = Edits::default();
                self.substitute(&attribute.value, &mut edits);
                self.values.push(edits.apply(self.scope.module.text, attribute.value_span()));
            }
        }
    }

    /// Replaces the references that would find nothing in the trial.
    fn substitute(&mut self, value: &Expression<'a>, edits: &mut Edits) {
        let module = self.scope.module;
        for reference in module.references_in(value) {
            if self.scope.exports(reference.target) {
                continue;
            }
            let Some(signal) = reference.signal() else {
                edits.replace(span_of(module.text, &reference), "[]");
                continue;
            };
            let (component, export) = receiver_of(signal);
            self.stand_ins.insert(component);
            edits.replace(span_of(module.text, &reference), format!("{component}.{STAND_IN}.{export}"));
        }
    }
}

fn span_of(text: &str, reference: &Reference<'_, '_>) -> Range<usize> {
    reference.offset..end_of_name(text, reference.offset, reference.path)
}

/// Alloy's default ports are fixed too.
fn add_free_ports(source: &Block<'_>, cut_off: CutOff, edits: &mut Edits) {
    let needed = listening(cut_off).iter().filter(|(name, _)| *name != "transport");
    for name in ["http", "grpc"] {
        let server = blocks(&source.body).find(|block| block.name == name);
        let missing = needed.clone().filter(|(name, _)| server.is_none_or(|server| server.attribute(name).is_none()));
        let lines: Vec<String> = missing.map(|(name, value)| format!("{name} = {value}")).collect();
        match server {
            Some(server) if !lines.is_empty() => edits.append_to(server, &lines.join("\n")),
            None if cut_off == CutOff::Server => {
                edits.append_to(source, &format!("{name} {{\n{}\n}}", lines.join("\n")));
            }
            _ => {}
        }
    }
}

/// A generally available component that takes a signal, and its export.
fn receiver_of(signal: Signal) -> (&'static str, &'static str) {
    match signal {
        Signal::Prometheus => ("prometheus.relabel", "receiver"),
        Signal::Loki => ("loki.relabel", "receiver"),
        Signal::Pyroscope => ("pyroscope.write", "receiver"),
        Signal::OpenTelemetry => ("otelcol.processor.batch", "input"),
    }
}

fn stand_in(component: &str) -> String {
    let body = match component {
        "pyroscope.write" => "",
        "otelcol.processor.batch" => "output { }",
        _ => "forward_to = []",
    };
    format!("{component} \"{STAND_IN}\" {{\n{body}\n}}")
}

/// Alloy works out every item of a list before it takes one.
fn values_block(values: &[String]) -> String {
    let items: String = values.iter().map(|value| format!("{value},\n")).collect();
    format!("discovery.relabel \"fleet_trial_values\" {{\ntargets = [\n[],\n{items}][0]\n}}")
}

fn probe(mark: &str) -> String {
    let choice = pick(mark, TRIAL_STAGE, Fallback::Written("{}"), &format!("{{{PROOF} = []}}"));
    format!("discovery.relabel \"fleet_trial_probe\" {{\ntargets = {choice}.{PROOF}\n}}")
}
