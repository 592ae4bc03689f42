//! Finds authenticators and storage that a running component would not find.
//!
//! The Collector looks them up among the extensions that it has started, and starts only those in `service.extensions`.

use std::collections::BTreeSet;

use fleet_shared::{
    text::clip,
    yaml::{Node, Shape},
};

use super::{is_opaque, listed};
use crate::findings::Findings;

const SECTIONS: [&str; 5] = ["receivers", "processors", "exporters", "connectors", "extensions"];

pub(super) fn check(document: &Node, findings: &mut Findings<'_>) {
    let Some(service) = document.get("service") else { return };
    let (section, list) = (document.get("extensions"), service.get("extensions"));
    let mut variable = [Some(service), section, list].into_iter().flatten().chain(list.map_or(&[][..], Node::items));
    if variable.any(is_opaque) {
        return;
    }
    let defined: BTreeSet<&str> =
        section.iter().flat_map(|section| section.entries()).map(|entry| entry.key.trim()).collect();
    let started: BTreeSet<&str> = list.into_iter().flat_map(listed).map(|(id, _)| id).collect();

    let mut needs = Vec::new();
    let running = running(service, &started);
    for section in SECTIONS {
        let components = document.get(section).map(Node::entries).unwrap_or_default();
        for component in components.iter().filter(|entry| running.contains(&(section, entry.key.trim()))) {
            let own_storage = component.value.get("storage").filter(|_| section != "extensions");
            needs.extend(own_storage.map(|id| ("storage", id)));
            nested_needs(&component.value, &mut needs);
        }
    }
    for (what, node) in needs {
        let Some(id) = node.as_str().map(str::trim).filter(|id| !id.is_empty() && !is_opaque(node)) else { continue };
        // One that is listed but not defined is the graph's finding.
        if !started.contains(id) {
            let why =
                if defined.contains(id) { "is not in service.extensions" } else { "is not defined under extensions" };
            let message = || format!("the {what} {} {why}, and fails unless another pipeline adds it", clip(id, 100));
            findings.in_contents("otel-extension", false, || (node.at, message()));
        }
    }
}

/// The section and ID of each component that starts. One that nothing uses looks nothing up.
fn running<'d>(service: &'d Node, extensions: &BTreeSet<&'d str>) -> BTreeSet<(&'d str, &'d str)> {
    let mut running: BTreeSet<_> = extensions.iter().map(|id| ("extensions", *id)).collect();
    for pipeline in service.get("pipelines").map(Node::entries).unwrap_or_default() {
        for list in pipeline.value.entries() {
            for (id, _) in listed(&list.value) {
                running.extend([(list.key.as_str(), id), ("connectors", id)]);
            }
        }
    }
    running
}

fn nested_needs<'d>(settings: &'d Node, needs: &mut Vec<(&'static str, &'d Node)>) {
    for entry in settings.entries() {
        let value = &entry.value;
        let is_off =
            value.get("enabled").is_some_and(|flag| matches!(&flag.shape, Shape::Scalar(flag) if *flag == false));
        match entry.key.as_str() {
            "auth" => needs.extend(value.get("authenticator").map(|id| ("authenticator", id))),
            "sending_queue" if !is_off => needs.extend(value.get("storage").map(|id| ("storage", id))),
            _ => nested_needs(value, needs),
        }
    }
}
