//! Checks the component graph of an OpenTelemetry Collector configuration.
//!
//! Fleet merges the pipelines that a collector gets, in a way that is not documented. So what is
//! missing here, and another pipeline might supply, is only a warning.

use std::collections::{BTreeMap, BTreeSet};

use fleet_shared::{
    text::{clip, closest},
    yaml::{Entry, Node, Position, Shape},
};

use super::{is_opaque, listed};
use crate::findings::Findings;

const SECTIONS: [&str; 6] = ["receivers", "processors", "exporters", "connectors", "extensions", "service"];
const SIGNALS: [&str; 4] = ["traces", "metrics", "logs", "profiles"];

/// Reports what is wrong with the graph.
pub(super) fn check(document: &Node, findings: &mut Findings<'_>) {
    let mut graph = Graph { defined: BTreeMap::new(), feeds: BTreeMap::new(), fed_by: BTreeMap::new(), findings };
    graph.sections(document);
    match document.get("service") {
        Some(service) => graph.service(service),
        None => graph.wrong(document.at, || "there is no service key, so nothing would run".into()),
    }
    graph.connectors();
}

struct Graph<'d, 'f, 'o> {
    /// The IDs in each section. A section that is opaque has `None`.
    defined: BTreeMap<&'static str, Option<BTreeMap<&'d str, Position>>>,
    /// For each connector, the pipelines that receive from it.
    feeds: BTreeMap<&'d str, Vec<&'d str>>,
    /// For each connector, the pipelines that export to it.
    fed_by: BTreeMap<&'d str, Vec<&'d str>>,
    findings: &'f mut Findings<'o>,
}

impl<'d> Graph<'d, '_, '_> {
    fn wrong(&mut self, at: Position, message: impl FnOnce() -> String) {
        self.findings.in_contents("otel-graph", false, || (at, message()));
    }

    fn doubtful(&mut self, at: Position, message: impl FnOnce() -> String) {
        self.findings.in_contents("otel-graph", true, || (at, message()));
    }

    fn mapping(&mut self, name: &str, node: &'d Node) -> &'d [Entry] {
        if !matches!(node.shape, Shape::Map(_)) && !node.is_null() && !is_opaque(node) {
            self.wrong(node.at, || format!("{name} must be a mapping"));
        }
        node.entries()
    }

    fn unknown_keys(&mut self, entries: &[Entry], known: &[&str]) {
        for entry in entries.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            self.doubtful(entry.at, || {
                format!(
                    "the Collector knows no key {} here{}",
                    clip(&entry.key, 100),
                    hint(&entry.key, known.iter().copied())
                )
            });
        }
    }

    fn sections(&mut self, document: &'d Node) {
        self.unknown_keys(document.entries(), &SECTIONS);
        for section in &SECTIONS[..5] {
            let node = document.get(section);
            let entries = node.map(|node| self.mapping(section, node)).unwrap_or_default();
            let ids = entries.iter().map(|entry| (entry.key.trim(), entry.at)).collect();
            self.defined.insert(section, (!node.is_some_and(is_opaque)).then_some(ids));
        }
    }

    fn ids(&self, section: &str) -> Option<&BTreeMap<&'d str, Position>> {
        self.defined.get(section)?.as_ref()
    }

    fn has(&self, section: &str, id: &str) -> bool {
        self.ids(section).is_some_and(|ids| ids.contains_key(id))
    }

    fn service(&mut self, service: &'d Node) {
        let entries = self.mapping("service", service);
        self.unknown_keys(entries, &["pipelines", "extensions", "telemetry"]);
        if let Some(extensions) = service.get("extensions") {
            self.references("", "extensions", extensions);
        }
        match service.get("pipelines").filter(|pipelines| !pipelines.is_null()) {
            Some(pipelines) => {
                self.mapping("service.pipelines", pipelines).iter().for_each(|pipeline| self.pipeline(pipeline))
            }
            None if is_opaque(service) => {}
            None => self.doubtful(service.at, || "service has no pipelines".into()),
        }
    }

    fn pipeline(&mut self, pipeline: &'d Entry) {
        let name = clip(&pipeline.key, 100);
        if !SIGNALS.contains(&name.split('/').next().unwrap_or_default().trim()) && !name.contains("${") {
            self.wrong(pipeline.at, || {
                format!("{name} must be named traces, metrics, logs or profiles, with an optional /name")
            });
        }
        let entries = self.mapping(&name, &pipeline.value);
        self.unknown_keys(entries, &SECTIONS[..3]);
        for section in &SECTIONS[..3] {
            let listed = pipeline.value.get(section).is_some_and(|list| self.references(&pipeline.key, section, list));
            if !listed && *section != "processors" && !is_opaque(&pipeline.value) {
                self.doubtful(pipeline.at, || {
                    format!("{name} has no {section}, and fails unless another pipeline adds some")
                });
            }
        }
    }

    /// Checks one list of component IDs, and says whether it has any.
    fn references(&mut self, pipeline: &'d str, section: &'static str, list: &'d Node) -> bool {
        if list.is_null() || is_opaque(list) {
            return !list.is_null();
        }
        let is_list = matches!(&list.shape, Shape::List(items) if items.iter().all(|item| item.as_str().is_some()));
        if !is_list && list.as_str().is_none() {
            self.wrong(list.at, || format!("{section} must be a list of component names"));
            return true;
        }
        let takes_connectors = matches!(section, "receivers" | "exporters");
        let mut seen = BTreeSet::new();
        for (id, at) in listed(list).filter(|(id, _)| !id.contains("${")) {
            if !seen.insert(id) {
                if section == "processors" {
                    self.wrong(at, || format!("the processor {} is listed twice", clip(id, 100)));
                }
                continue;
            }
            if takes_connectors && self.has("connectors", id) {
                let side = if section == "receivers" { &mut self.feeds } else { &mut self.fed_by };
                side.entry(id).or_default().push(pipeline);
            } else if let Some(Some(ids)) = self.defined.get(section)
                && !ids.contains_key(id)
                && (!takes_connectors || self.ids("connectors").is_some())
            {
                self.findings.in_contents("otel-graph", true, || {
                    let hint = hint(id, ids.keys().copied());
                    (
                        at,
                        format!(
                            "{} is not defined under {section}, and fails unless another pipeline defines it{hint}",
                            clip(id, 100)
                        ),
                    )
                });
            }
        }
        listed(list).next().is_some()
    }

    fn connectors(&mut self) {
        for (id, at) in self.ids("connectors").cloned().unwrap_or_default() {
            let name = clip(id, 100);
            if self.has("receivers", id) || self.has("exporters", id) {
                self.wrong(at, || format!("{name} names both a connector and a receiver or exporter"));
            } else if self.feeds.contains_key(id) != self.fed_by.contains_key(id) {
                self.doubtful(at, || {
                    format!("the connector {name} must be an exporter in one pipeline and a receiver in another")
                });
            }
        }
        if let Some(id) = self.looping_connector() {
            let at = self.ids("connectors").and_then(|ids| ids.get(id)).copied().unwrap_or(Position::START);
            self.wrong(at, || format!("connectors form a loop, which leads to {}", clip(id, 100)));
        }
    }

    /// Peels off whatever nothing feeds. What remains is in a loop, or downstream of one.
    fn looping_connector(&self) -> Option<&'d str> {
        let mut next: BTreeMap<(bool, &str), Vec<(bool, &str)>> = BTreeMap::new();
        let mut inputs: BTreeMap<(bool, &str), usize> = BTreeMap::new();
        let outgoing =
            self.feeds.iter().flat_map(|(id, pipelines)| pipelines.iter().map(|to| ((true, *id), (false, *to))));
        let incoming =
            self.fed_by.iter().flat_map(|(id, pipelines)| pipelines.iter().map(|from| ((false, *from), (true, *id))));
        for (from, to) in outgoing.chain(incoming) {
            next.entry(from).or_default().push(to);
            *inputs.entry(to).or_default() += 1;
        }
        let mut free: Vec<_> = next.keys().filter(|node| !inputs.contains_key(node)).copied().collect();
        while let Some(node) = free.pop() {
            for to in next.remove(&node).unwrap_or_default() {
                let left = inputs.entry(to).or_insert(1);
                *left -= 1;
                free.extend((*left == 0).then_some(to));
            }
        }
        next.into_keys().find(|(is_connector, _)| *is_connector).map(|(_, id)| id)
    }
}

fn hint<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    closest(word, known).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}
