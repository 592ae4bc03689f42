//! Why an object is not ready, what happens next, and how status says so.

use std::time::Duration;

use fleet_shared::conditions::{Conditions, READY, RECONCILING, STALLED, SYNCED};
use tokio::time::Instant;

/// What happens after a setback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only an edit to the object can help.
    Edit,
    /// Something outside has to happen first; a watch or the next list wakes us.
    Wait,
    /// Another try, with backoff.
    Retry,
}

/// Why an object is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setback {
    /// What happens next.
    pub next: Next,
    /// The reason in conditions.
    pub reason: &'static str,
    /// The cause and the way out.
    pub message: String,
}

impl Setback {
    /// Only an edit to the object can help.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { next: Next::Edit, reason, message: message.into() }
    }

    /// Something outside has to happen first.
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { next: Next::Wait, reason, message: message.into() }
    }

    /// A deletion that is worth another try, with the way out if it never works.
    pub fn deletion_failed(error: &impl std::fmt::Display) -> Self {
        Self::failed(
            "DeleteFailed",
            format!("{error}. If Fleet is gone for good, spec.deletionPolicy: Orphan releases this object"),
        )
    }

    /// Worth another try.
    pub fn failed(reason: &'static str, message: impl ToString) -> Self {
        Self { next: Next::Retry, reason, message: message.to_string() }
    }
}

/// Sets `Ready` and `Synced`, and the kstatus condition that says what happens next.
pub fn summarise<'a>(conditions: Conditions<'a>, outcome: Result<(&str, &str), &Setback>) -> Conditions<'a> {
    match outcome {
        Ok((reason, message)) => conditions.with(READY, true, reason, message).with(SYNCED, true, reason, message),
        Err(Setback { next, reason, message }) => {
            let conditions = conditions.with(READY, false, reason, message).with(SYNCED, false, reason, message);
            conditions.with(if *next == Next::Edit { STALLED } else { RECONCILING }, true, reason, message)
        }
    }
}

/// The wait after `failures` failures in a row: half a second, doubling up to `longest`, with jitter.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let plain = Duration::from_millis(250) * (1 << failures.clamp(1, 16));
    plain.min(longest).mul_f64(0.8 + 0.2 * fastrand::f64())
}

/// Sleeps until `deadline`, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Notices that a repair keeps being undone, so that two writers do not fight for ever.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repairs {
    streak: u32,
    last: Option<Instant>,
}

impl Repairs {
    /// How many repairs in a row are made without a pause.
    const PATIENCE: u32 = 3;

    fn pause(&self, resync: Duration) -> Duration {
        self.streak.checked_sub(Self::PATIENCE).map_or(Duration::ZERO, |excess| resync * (4 << excess.min(4)))
    }

    /// How many repairs have followed each other closely.
    pub fn streak(&self, resync: Duration) -> u32 {
        if self.last.is_some_and(|last| last.elapsed() < self.pause(resync) + 10 * resync) { self.streak } else { 0 }
    }

    /// Notes one more repair.
    pub fn record(&mut self, resync: Duration) {
        *self = Self { streak: self.streak(resync) + 1, last: Some(Instant::now()) };
    }

    /// When the next repair may be made, if not now.
    pub fn paused_until(&self, resync: Duration) -> Option<Instant> {
        self.last.map(|last| last + self.pause(resync)).filter(|until| *until > Instant::now())
    }

    /// What status says during a pause.
    pub fn contested() -> Setback {
        Setback::waiting(
            "Contested",
            "someone else keeps changing this in Fleet, so repairs are slowing down; stop the other writer",
        )
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    /// The words in CamelCase that stand between two of `quote`.
    fn names(text: &str, quote: char) -> BTreeSet<String> {
        let is_name = |word: &&str| {
            word.starts_with(char::is_uppercase)
                && word.contains(char::is_lowercase)
                && word.chars().all(char::is_alphabetic)
        };
        text.split(quote).filter(is_name).map(String::from).collect()
    }

    fn code_in(path: &Path) -> String {
        match path.read_dir() {
            Ok(_) if path.ends_with("commands") || path.ends_with("mesh") => String::new(),
            Ok(entries) => entries.map(|entry| code_in(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path).unwrap().split("#[cfg(test)]").next().unwrap().into(),
        }
    }

    #[test]
    fn the_manual_lists_exactly_the_reasons_that_the_code_has() {
        // The mesh's code is full of Kubernetes' own words, so there only what is given as a reason counts.
        let mesh: String = fs::read_dir("src/mesh").unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
        let reasons =
            ["::waiting(", "::stalled(", "::failed(", "Ok(("].iter().flat_map(|call| mesh.split(call).skip(1));
        let reasons: String = reasons.filter_map(|rest| rest.split(',').next()).collect();
        let mut used = names(&(code_in(Path::new("src")) + &reasons), '"');
        let other_words = ["Concurrency", "Delete", "Fleet", "Local", "Normal", "Safety", "Sources", "True", "Warning"];
        used.retain(|word| !other_words.contains(&word.as_str()));
        used.extend([super::READY, super::RECONCILING].map(String::from));

        let listed = names(&fs::read_to_string("../docs/conditions.md").unwrap(), '`');

        assert_eq!(used.symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);
    }
}
