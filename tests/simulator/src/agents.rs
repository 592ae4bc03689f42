//! The programs behind the collectors: they poll, load what they are served, and say how that went at their next poll.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use jiff::Timestamp;

use crate::{Stack, matching::Served};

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
    /// Whether it has stopped polling, without a word.
    pub is_silent: bool,
    /// For how many polls it says that it is still loading a new configuration.
    pub slowness: u32,
    /// When it last polled, by the stack's clock.
    pub last_seen: Option<Timestamp>,
    /// What it said then.
    pub report: Option<Report>,
    /// Each poll at which it was served what it cannot load.
    pub bad_polls: Vec<Instant>,
    configuration: Option<u64>,
    /// How loading that goes, and for how many more polls it is not said.
    outcome: Option<(Report, u32)>,
}

impl Agent {
    fn report(&mut self, now: Timestamp) {
        self.last_seen = Some(now);
        match &mut self.outcome {
            Some((outcome, 0)) => self.report = Some(outcome.clone()),
            Some((_, polls)) => {
                *polls -= 1;
                self.report = Some(Report::Applying);
            }
            None => {}
        }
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
        let has = |text: &Option<String>, contents: &[&str]| {
            text.clone().filter(|text| contents.iter().any(|contents| contents.contains(text)))
        };
        for collector in self.collectors.values().skip(share).step_by(shares) {
            let agent = self.agents.entry(collector.id.clone()).or_default();
            if agent.is_silent || collector.marked_inactive_at.is_some() {
                continue;
            }
            agent.report(now);

            let contents: Vec<&str> = served.to(collector).map(|pipeline| pipeline.contents.as_str()).collect();
            let fault = has(&self.settings.fails_on, &contents);
            agent.bad_polls.extend(fault.is_some().then(Instant::now));
            agent.is_silent = has(&self.settings.hangs_on, &contents).is_some();
            let mut hasher = DefaultHasher::new();
            contents.hash(&mut hasher);
            if agent.configuration != Some(hasher.finish()) {
                let outcome = fault.map_or(Report::Applied, |text| Report::Failed(format!("7:3: cannot load {text}")));
                agent.configuration = Some(hasher.finish());
                agent.outcome = Some((outcome, agent.slowness));
            }
        }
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
