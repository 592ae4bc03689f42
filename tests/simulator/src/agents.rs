//! The programs behind the collectors: they poll, load what they are served, and say how that went at their next poll.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use jiff::Timestamp;

use crate::{Settings, Stack, matching::Served};

/// What a collector last said of its configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// It is still loading it.
    Applying,
    /// It has loaded it.
    Applied,
    /// It cannot, for this reason.
    Failed(String),
}

/// One running collector.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// Whether a real program polls, so that none is simulated.
    pub is_real: bool,
    /// Whether it has stopped polling, without a word.
    pub is_silent: bool,
    /// Whether it is an Alloy before 1.12, which polls but never says how loading went.
    pub never_reports: bool,
    /// For how many polls it says that it is still loading a new configuration.
    pub slowness: u32,
    /// How many of its next polls are refused. Alloy reports each as a failure.
    pub refused_polls: u32,
    /// When it last polled, by the stack's clock.
    pub last_seen: Option<Timestamp>,
    /// What it said then.
    pub report: Option<Report>,
    /// Each poll at which it was served what it cannot load.
    pub bad_polls: Vec<Instant>,
    /// Each poll at which a real one was served something new.
    pub loads: Vec<Instant>,
    /// The names of the pipelines that it runs. After a failed load it keeps those that it had.
    pub running: BTreeSet<String>,
    /// Every name under which it has run a pipeline that reads. Under a new one, it reads its logs again.
    pub has_read_as: BTreeSet<String>,
    /// The names that were new in a load that failed. Alloy cannot load them again until it restarts.
    burnt: BTreeSet<String>,
    pub(crate) configuration: Option<u64>,
    /// How loading that goes, and for how many more polls it is not said.
    outcome: Option<(Report, u32)>,
}

/// A pipeline as one collector gets it.
#[derive(Hash)]
struct Module {
    text: String,
    is_trial: bool,
}

impl Agent {
    /// An Alloy before 1.12.
    pub fn never_reporting() -> Self {
        Self { never_reports: true, ..Self::default() }
    }

    fn report(&mut self) {
        match &mut self.outcome {
            _ if self.never_reports => {}
            Some((outcome, 0)) => self.report = Some(outcome.clone()),
            Some((_, polls)) => {
                *polls -= 1;
                self.report = Some(Report::Applying);
            }
            None => {}
        }
    }

    fn fetch(&mut self, modules: &BTreeMap<&str, Module>, settings: &Settings) {
        // Alloy's errors quote the string that they are about.
        let find = |text: &Option<String>| {
            let text = text.as_deref()?;
            let having = modules.values().find(|module| module.text.contains(text))?;
            Some(having.text.split('"').find(|part| part.contains(text)).unwrap_or(text).trim().to_owned())
        };
        let fault = find(&settings.fails_on);
        self.bad_polls.extend(fault.is_some().then(Instant::now));
        self.is_silent = find(&settings.hangs_on).is_some();

        let mut hasher = DefaultHasher::new();
        modules.hash(&mut hasher);
        if self.configuration.replace(hasher.finish()) != Some(hasher.finish()) {
            let error = fault.map(|text| format!("7:3: cannot load \"{text}\""));
            self.outcome = Some((self.load(modules, error), self.slowness));
        }
    }

    fn load(&mut self, modules: &BTreeMap<&str, Module>, error: Option<String>) -> Report {
        let burnt = modules.keys().find(|name| self.burnt.contains(**name));
        let burnt = burnt.map(|name| format!("9:1: a loader exists already exists for \"{name}.default\""));
        let lacks_field = modules.values().any(|module| module.text.contains("{}.mark_is_injected"));
        let lacks_field = lacks_field.then(|| "8:9: field \"mark_is_injected\" does not exist".to_owned());
        let names = modules.keys().map(|name| name.to_string());
        if let Some(error) = burnt.or(error).or(lacks_field) {
            self.burnt.extend(names.filter(|name| !self.running.contains(name)));
            return Report::Failed(error);
        }
        self.running = names.collect();
        let reading = modules.iter().filter(|(_, module)| !module.is_trial);
        self.has_read_as.extend(reading.map(|(name, _)| name.to_string()));
        Report::Applied
    }
}

impl Stack {
    /// The program of a collector.
    pub fn agent(&mut self, id: &str) -> &mut Agent {
        self.agents.entry(id.into()).or_default()
    }

    /// Fleet's time.
    pub(crate) fn clock(&self) -> Timestamp {
        Timestamp::now() + self.settings.clock_offset
    }

    /// One in `shares` of the collectors polls, and another one for each `share`.
    pub fn poll(&mut self, share: usize, shares: usize) {
        let now = self.clock();
        let served = Served::of(self.pipelines.values());
        let mut agents = std::mem::take(&mut self.agents);
        for collector in self.collectors.values().skip(share).step_by(shares) {
            let agent = agents.entry(collector.id.clone()).or_default();
            if agent.is_real || agent.is_silent || collector.marked_inactive_at.is_some() {
                continue;
            }
            agent.last_seen = Some(now);
            if agent.refused_polls > 0 {
                agent.refused_polls -= 1;
                agent.report = Some(Report::Failed("unavailable: try again".into()));
                continue;
            }
            agent.report();
            let modules = served.to(collector).map(|pipeline| {
                (
                    pipeline.name.as_str(),
                    Module { text: self.evaluated(pipeline, collector), is_trial: pipeline.is_trial() },
                )
            });
            agent.fetch(&modules.collect(), &self.settings);
        }
        self.agents = agents;
    }

    /// A collector shuts down, and another with the same attributes starts under `successor`, as when a pod moves.
    pub fn replace_collector(&mut self, id: &str, successor: &str) {
        let Some(leaving) = self.collectors.get_mut(id) else { return };
        leaving.marked_inactive_at = Some(Timestamp::now());
        let mut local = leaving.local_attributes.clone();
        local.remove("collector.ID");
        self.register(successor, &local.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>());
    }
}
