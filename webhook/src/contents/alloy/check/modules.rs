//! The top-level blocks of a module. Fleet wraps each pipeline in `declare`, so it runs as one.

use fleet_shared::budget;

use super::{
    Checker, Report, cycles,
    declares::{self, Interface},
    names::{Use, near_miss, shown, suggestion},
    references::SUPPLIED_BY_FLEET,
    report::Knowledge,
    scope::{Custom, Module, Scope},
    values::Kind,
};
use crate::contents::alloy::{
    Block, Stability, Statement, blocks,
    table::{Component, History, Maturity, Releases, Type},
};

/// About what a block costs in its scope.
const BLOCK_BYTES: usize = 128;

/// Blocks that configure the whole process.
const PROCESS_WIDE: [&str; 9] =
    ["logging", "tracing", "remotecfg", "http", "livedebugging", "cluster", "labelstore", "otel", "ui"];

impl Checker<'_, '_> {
    pub(super) fn top_level(&mut self, body: &[Statement<'_>]) {
        let module = if self.settings.whole_config { Module::Main } else { Module::Pipeline };
        self.module(body, &Scope::new(body, module, None), None);
    }

    /// `interface` is that of the `declare` whose body this is, and learns the types of its exports.
    fn module(&mut self, body: &[Statement<'_>], scope: &Scope<'_>, interface: Option<&Interface<'_>>) {
        for statement in body {
            if let Statement::Attribute(attribute) = statement {
                let message =
                    || format!("{} is outside any block, where a module can hold no attribute", attribute.name);
                self.report.always("alloy-module", attribute.offset, message);
            }
        }
        // Definitions go first, so that the types of their exports are known where they are used.
        for wants_declares in [true, false] {
            for (index, block) in scope.blocks.iter().enumerate() {
                if (block.name == "declare") == wants_declares && budget::spend(BLOCK_BYTES).is_ok() {
                    scope.current.set(index);
                    self.duplicate(block, scope);
                    self.block(block, scope, interface);
                }
            }
        }
        cycles::check(scope, &mut self.report);
    }

    fn duplicate(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        let first = scope.first_like(block).offset;
        if first != block.offset {
            let text = self.report.text;
            self.report.always("alloy-duplicate", block.offset, || {
                let line = Report::line_of(text, first);
                format!("{} is already defined on line {line}; give this block another label", block.id())
            });
        }
    }

    fn block(&mut self, block: &Block<'_>, scope: &Scope<'_>, interface: Option<&Interface<'_>>) {
        let name = &*block.name;
        match name {
            "declare" => return self.declare(block, scope),
            "foreach" => return self.foreach(block, scope),
            "argument" | "export" => return self.module_boundary(block, scope, interface),
            _ => {}
        }
        if let Some((owner, index, custom)) = scope.custom(name) {
            owner.depend_on(index, block.offset);
            return match custom {
                Custom::Declared(interface) if !name.contains('.') => self.instance(block, Some(interface), scope),
                Custom::Imported if name.contains('.') => self.instance(block, None, scope),
                Custom::Declared(_) | Custom::Imported => self.hidden_component(block, scope),
            };
        }
        let table = self.table;
        if let Some(history) = table.components.get(name) {
            if block.label.is_empty() {
                let message = || format!("a component needs a label, as in {name} \"default\"");
                self.report.fault("alloy-label", block.offset, message);
            }
            return self.built_in(block, history, scope);
        }
        let is_process_wide = PROCESS_WIDE.contains(&name);
        if is_process_wide && !matches!(scope.module, Module::Main) {
            let advice = "put it in the collector's own configuration";
            let message = || format!("{name} is not allowed in a pipeline, which runs as a module; {advice}");
            self.report.always("alloy-module", block.offset, message);
            return self.unknown_body(block, scope);
        }
        match table.configuration.get(name) {
            Some(history) => self.built_in(block, history, scope),
            None if is_process_wide => self.unknown_body(block, scope),
            None => self.unknown_component(block, scope),
        }
    }

    fn hidden_component(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        self.report.fault("alloy-component", block.offset, || match block.name.split_once('.') {
            Some((label, _)) => format!("the declare {0} hides every component that starts with {0}", shown(label)),
            None => format!("{0} is an import; name one of its components, as in {0}.NAME", shown(&block.name)),
        });
        self.unknown_body(block, scope);
    }

    fn unknown_component(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        self.unknown_body(block, scope);
        if !self.report.wants("alloy-component") {
            return;
        }
        let name = &*block.name;
        let table = self.table;
        let current = table.components.iter().chain(&table.configuration).filter(|(_, had)| !had.present.is_empty());
        let known = current.map(|(known, _)| &**known).chain(["declare"]).chain(scope.declared().take(500));
        let is_mistake = near_miss(name, known.clone()).is_some();
        self.unless_newer("alloy-component", block.offset, is_mistake, || {
            format!("there is no component {}{}", shown(name), suggestion(name, known))
        });
    }

    fn built_in(&mut self, block: &Block<'_>, history: &'static History<Component>, scope: &Scope<'_>) {
        match self.admit(block, history) {
            Some((component, within)) => self.body(block, component.arguments, within, scope),
            None => self.unknown_body(block, scope),
        }
    }

    /// Judges the block's name, and gives its newest form with the releases that have the name.
    fn admit(
        &mut self,
        block: &Block<'_>,
        history: &'static History<Component>,
    ) -> Option<(&'static Component, Releases)> {
        let used =
            Use { rule: "alloy-component", name: &block.name, offset: block.offset, within: self.report.releases };
        let within = self.availability(used, history);
        let (_, newest) = history.within(within).next()?;
        let needs = |level| history.wherever(|component| component.maturity == level);
        match newest.maturity {
            Maturity::Community => self.report.always("alloy-community", block.offset, || {
                let flag = "--feature.community-components.enabled";
                format!("{} is a community component, and loads only on a collector started with {flag}", block.name)
            }),
            _ => self.stability(Use { within, ..used }, needs(Maturity::PublicPreview), needs(Maturity::Experimental)),
        }
        Some((newest, within))
    }

    /// Judges something that is in preview, or experimental, in these releases.
    pub(super) fn stability(&mut self, used: Use<'_>, preview: Releases, experimental: Releases) {
        let Use { name, offset, within, .. } = used;
        let fails = match self.settings.stability {
            Some(Stability::Experimental) => Releases::NONE,
            Some(Stability::PublicPreview) => experimental & within,
            Some(Stability::GenerallyAvailable) | None => (preview | experimental) & within,
        };
        if fails.is_empty() {
            return;
        }
        let is_experimental = (experimental & fails).newest() == fails.newest();
        let (state, level) =
            if is_experimental { ("experimental", "experimental") } else { ("in public preview", "public-preview") };
        let message = || format!("{name} is {state}, and loads only on a collector with --stability.level={level}");
        // A release beyond the table may have promoted it.
        if self.settings.stability.is_some() && !matches!(self.report.knowledge, Knowledge::Beyond(_)) {
            let advice = "if yours have that, say so with --alloy-stability";
            self.report.fault_in(fails, within, "alloy-stability", offset, || format!("{}; {advice}", message()));
        } else if fails.newest() == within.newest() {
            self.report.doubt("alloy-stability", offset, message);
        }
    }

    fn declare(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        if block.label == "declare" {
            let message = || "declare cannot be the label of a declare block".into();
            return self.report.always("alloy-module", block.offset, message);
        }
        let interface = match scope.custom(&block.label) {
            Some((_, _, Custom::Declared(interface))) => Some(interface),
            _ => None,
        };
        let was_dormant = self.report.dormant;
        self.report.dormant = was_dormant || !self.used_declares.contains(&block.label);
        self.module(&block.body, &Scope::new(&block.body, Module::Declare, Some(scope)), interface);
        self.report.dormant = was_dormant;
    }

    fn foreach(&mut self, block: &Block<'_>, scope: &Scope<'_>) {
        let history = self.table.configuration.get("foreach");
        let admitted = history.and_then(|history| self.admit(block, history));
        let (arguments, within) = admitted.map_or((None, Releases::NONE), |(form, within)| (form.arguments, within));
        let item = match self.body_for_value(block, arguments, within, scope, "collection") {
            Kind::Of(Type::List(item)) => item,
            _ => &Type::Any,
        };
        let module = Module::Template { variable: block.text("var"), item };
        let mut templates = blocks(&block.body).filter(|inner| inner.name == "template").peekable();
        if templates.peek().is_none() {
            self.report.fault("alloy-argument", block.offset, || "foreach needs the block template".into());
        }
        for template in templates {
            self.module(&template.body, &Scope::new(&template.body, module, Some(scope)), None);
        }
    }

    /// An `argument` or an `export`.
    fn module_boundary(&mut self, block: &Block<'_>, scope: &Scope<'_>, interface: Option<&Interface<'_>>) {
        let within = self.report.releases;
        let form = self.table.configuration.get(&*block.name).and_then(|history| history.within(within).next());
        let value = self.body_for_value(block, form.and_then(|(_, form)| form.arguments), within, scope, "value");
        if let (Kind::Of(of), Some(export)) =
            (value, interface.and_then(|interface| interface.exports.get(&*block.label)))
        {
            export.set(of);
        }
        let needs_value = block.name == "argument" && declares::is_required(block);
        match scope.module {
            Module::Main => self.report.always("alloy-module", block.offset, || {
                format!("{} is allowed only in a module, and not in a main configuration", block.name)
            }),
            Module::Pipeline if needs_value && !SUPPLIED_BY_FLEET.contains(&&*block.label) => {
                self.report.fault("alloy-required-argument", block.offset, || {
                    format!("Fleet gives no value to the argument {}; add optional = true", shown(&block.label))
                })
            }
            Module::Template { .. } if needs_value => {
                self.report.fault("alloy-required-argument", block.offset, || {
                    format!("foreach gives no value to the argument {}; add optional = true", shown(&block.label))
                })
            }
            _ => {}
        }
    }
}
