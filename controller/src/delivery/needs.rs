//! What one pipeline needs of other pipelines and of its collectors, and where that is missing.

use std::collections::{BTreeMap, BTreeSet};

use fleet_shared::{
    alloy::{Interface, Mismatch},
    text::{clip, counted},
};

use super::interfaces::Interfaces;
use crate::{
    fleet::{Audience, RemoteCollector, RemotePipeline},
    interned::Text,
    reason::Reason,
};

/// A need that is not met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unmet {
    pub(crate) reason: Reason,
    /// The exporter's name, or the attribute's key.
    pub(crate) needed: String,
    /// It follows the reader's name.
    pub(crate) message: String,
}

impl Unmet {
    /// A missing attribute is null, which a pipeline may well load with.
    pub(crate) fn is_fatal(&self) -> bool {
        self.reason != Reason::AttributeMissing
    }

    /// The message for a census of one collector.
    pub(crate) fn about_one(&self) -> String {
        match self.reason {
            Reason::ExporterOutOfReach => format!("reads from {}, which this collector does not get", self.needed),
            Reason::AttributeMissing => format!("reads the attribute {}, which this collector lacks", self.needed),
            _ => self.message.clone(),
        }
    }
}

/// The collectors that lack something.
#[derive(Clone, Debug, Default)]
struct Lack {
    count: usize,
    first: Option<Text>,
}

impl Lack {
    fn add(&mut self, id: &Text) {
        self.count += 1;
        // Lists come in no set order, and a status is not to change with it.
        if self.first.as_ref().is_none_or(|first| id < first) {
            self.first = Some(id.clone());
        }
    }

    fn describe(&self) -> Option<String> {
        let first = self.first.as_ref()?;
        Some(format!("{} that it reaches, such as {}", counted(self.count, "collector"), clip(first, 100)))
    }
}

#[derive(Debug, Default)]
pub(super) struct Needs {
    /// What is wrong whatever the collector.
    faults: Vec<Unmet>,
    /// By the exporter's name, with its place among the pipelines.
    exporters: BTreeMap<String, (usize, Lack)>,
    attributes: BTreeMap<String, Lack>,
}

impl Needs {
    /// The needs of each pipeline that has any, by its place.
    pub(super) fn of_all(pipelines: &[&RemotePipeline], interfaces: &mut Interfaces) -> BTreeMap<usize, Self> {
        interfaces.begin_census();
        let places: BTreeMap<&str, usize> = pipelines.iter().map(|pipeline| pipeline.name.as_str()).zip(0..).collect();
        let mut all = BTreeMap::new();
        for (place, reader) in pipelines.iter().enumerate() {
            let may_read = reader.enabled && Interface::may_read(&reader.contents);
            let Some(interface) = may_read.then(|| interfaces.of(reader)).flatten() else { continue };
            let mut needs = Self::default();
            for import in &interface.imports {
                let name = import.exporter();
                let Some(&exporter) = places.get(import.pipeline.as_str()) else {
                    let message = format!("reads from {name}, and Fleet has no such pipeline");
                    needs.add_fault(Reason::ExporterMissing, name, message);
                    continue;
                };
                match interfaces.of(pipelines[exporter]).and_then(|exported| exported.mismatch(import)) {
                    Some(Mismatch::NoExport(why)) => needs.add_fault(Reason::ExportMissing, name, why),
                    Some(Mismatch::WrongSignal(why)) => needs.add_fault(Reason::WrongSignal, name, why),
                    None => _ = needs.exporters.insert(name, (exporter, Lack::default())),
                }
            }
            let required = interface.injections.iter().filter(|injection| !injection.has_default);
            let keys: BTreeSet<String> = required.filter_map(|injection| injection.key.clone()).collect();
            needs.attributes = keys.into_iter().map(|key| (key, Lack::default())).collect();
            if !interface.imports.is_empty() || !needs.attributes.is_empty() {
                all.insert(place, needs);
            }
        }
        all
    }

    fn add_fault(&mut self, reason: Reason, needed: String, message: String) {
        let fault = Unmet { reason, needed, message };
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    /// The attributes that it reads.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.attributes.keys().map(String::as_str)
    }

    /// Counts a collector that gets the pipeline. `audiences` are those of all pipelines, by their places.
    pub(super) fn see(&mut self, collector: &RemoteCollector, audiences: &[Audience]) {
        for (_, lack) in self.exporters.values_mut().filter(|(place, _)| !audiences[*place].includes(collector)) {
            lack.add(&collector.id);
        }
        for (_, lack) in self.attributes.iter_mut().filter(|(key, _)| collector.effective(key).is_empty()) {
            lack.add(&collector.id);
        }
    }

    /// The worst first.
    pub(super) fn unmet(&self) -> Vec<Unmet> {
        let mut unmet = self.faults.clone();
        for (name, (_, lack)) in &self.exporters {
            unmet.extend(lack.describe().map(|collectors| Unmet {
                reason: Reason::ExporterOutOfReach,
                needed: name.clone(),
                message: format!("reads from {name}, which is missing on {collectors}"),
            }));
        }
        for (key, lack) in &self.attributes {
            unmet.extend(lack.describe().map(|collectors| Unmet {
                reason: Reason::AttributeMissing,
                needed: key.clone(),
                message: format!("reads the attribute {}, which is missing on {collectors}", clip(key, 100)),
            }));
        }
        unmet
    }
}
