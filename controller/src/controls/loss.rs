//! The one rule for how many collectors a change may take something from, and the approvals that lift it.

use std::{collections::HashMap, fmt, time::Duration};

use clap::{Args, value_parser};
use tokio::time::Instant;

use crate::{fleet::digest, interned::Text};

/// Losses add up over this time, so that a trickle is held too.
pub(crate) const LOSS_WINDOW: Duration = Duration::from_secs(3600);
/// An approval allows one more collector for each this many, as a fleet grows while a change waits.
const CHURN_MARGIN: usize = 10;
/// A change under the default limit takes no more in a fleet of 300,000.
const MOST_REMEMBERED: usize = 30_000;
const SUBJECT_DIGITS: usize = 12;

/// How many collectors a change may take a pipeline or a key from.
#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Safety")]
pub struct LossLimit {
    /// Hold a change that takes a pipeline or a sync's key from all its collectors, or from more than this share; 100 turns that off
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u8).range(..=100), value_name = "PERCENT")]
    pub max_loss_percent: u8,
    /// Short of all, a loss is held only if it is also of more collectors than this
    #[arg(long, default_value_t = 10, value_name = "COUNT")]
    pub max_loss_collectors: usize,
}

/// How many active collectors lose something, of those that had it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Loss {
    pub(crate) lost: usize,
    pub(crate) of: usize,
}

impl LossLimit {
    pub(crate) const OFF: Self = Self { max_loss_percent: 100, max_loss_collectors: 0 };

    pub(crate) fn is_on(self) -> bool {
        self.max_loss_percent < 100
    }

    pub(crate) fn holds(self, loss: Loss) -> bool {
        let is_total = loss.lost > 0 && loss.lost == loss.of;
        let is_large_share = loss.lost * 100 > loss.of * usize::from(self.max_loss_percent);
        self.is_on() && (is_total || (is_large_share && loss.lost > self.max_loss_collectors))
    }
}

/// The collectors that earlier changes have taken one thing from, and when.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecentLosses(HashMap<Text, Instant>);

impl RecentLosses {
    /// Notes a change that has been made. One over the limit was approved with all before it, so the sum starts anew.
    pub(crate) fn add(&mut self, count: LossCount, limit: LossLimit, now: Instant) {
        if limit.holds(count.loss()) {
            return self.0.clear();
        }
        self.0.retain(|_, lost_at| now < *lost_at + LOSS_WINDOW);
        self.0.extend(count.losing_ids.into_iter().map(|id| (id, now)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn has(&self, id: &str, now: Instant) -> bool {
        self.0.get(id).is_some_and(|lost_at| now < *lost_at + LOSS_WINDOW)
    }
}

/// Counts what one change takes away, on top of what the last hour has. A collector that has left is never seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct LossCount {
    /// Those that lose it by this change, and the first of them.
    losing: usize,
    losing_ids: Vec<Text>,
    keeping: usize,
    /// Those that have lost it lately, and do not get it back.
    lacking: usize,
}

impl LossCount {
    /// Counts one active collector, by whether it has the thing before and after the change.
    pub(crate) fn see(&mut self, id: &Text, [had, has]: [bool; 2], recent: &RecentLosses, now: Instant) {
        self.add(1, [had, has], !had && !has && recent.has(id, now));
        if had && !has && self.losing <= MOST_REMEMBERED {
            self.losing_ids.push(id.clone());
        }
    }

    /// Counts so many collectors that fare alike.
    pub(crate) fn add(&mut self, collectors: usize, [had, has]: [bool; 2], have_lost_it_lately: bool) {
        match (had, has) {
            (true, true) => self.keeping += collectors,
            (true, false) => self.losing += collectors,
            (false, false) if have_lost_it_lately => self.lacking += collectors,
            (false, _) => {}
        }
    }

    /// A change that takes nothing itself has no loss, whatever came before it.
    pub(crate) fn loss(&self) -> Loss {
        let lost = if self.losing == 0 { 0 } else { self.losing + self.lacking };
        Loss { lost, of: lost + self.keeping }
    }

    /// Such as "3 of 5 collectors".
    pub(crate) fn describe(&self) -> String {
        let Loss { lost, of } = self.loss();
        let earlier = format!(", counting {} that lost it in the last hour", self.lacking);
        let earlier = if self.lacking > 0 { &earlier } else { "" };
        format!("{lost} of {}{earlier}", fleet_shared::text::counted(of, "collector"))
    }
}

/// Lets one change take something from up to `ceiling` collectors. It is written `SUBJECT/CEILING`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Approval {
    /// A digest of the change.
    pub(crate) subject: String,
    pub(crate) ceiling: usize,
}

impl Approval {
    /// The one to offer for a change that takes from `lost` collectors. `change` is all that tells it from another.
    pub(crate) fn offered(change: &str, lost: usize) -> Self {
        Self { subject: subject(change), ceiling: lost + lost.div_ceil(CHURN_MARGIN) }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (subject, ceiling) = text.trim().split_once('/')?;
        Some(Self { subject: subject.into(), ceiling: ceiling.parse().ok()? })
    }

    pub(crate) fn covers(&self, change: &str, lost: usize) -> bool {
        lost <= self.ceiling && self.subject == subject(change)
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.subject, self.ceiling)
    }
}

fn subject(change: &str) -> String {
    digest(change)[..SUBJECT_DIGITS].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: LossLimit = LossLimit { max_loss_percent: 10, max_loss_collectors: 10 };

    #[test]
    fn a_loss_is_held_if_it_is_total_or_over_both_limits() {
        for (lost, of, is_held) in [
            (0, 0, false),
            (1, 1, true),
            (10, 11, false),
            (11, 109, true),
            (11, 110, false),
            (100, 1000, false),
            (101, 1000, true),
        ] {
            assert_eq!(DEFAULT.holds(Loss { lost, of }), is_held, "{lost} of {of}");
            assert!(!LossLimit::OFF.holds(Loss { lost, of }));
        }
    }

    #[test]
    fn losses_add_up_for_an_hour_but_for_collectors_that_have_left_or_get_it_back() {
        let start = Instant::now();
        let mut recent = RecentLosses::default();
        let mut first = LossCount::default();
        for (id, has) in [("lacks", false), ("regains", false), ("has-left", false), ("keeps", true)] {
            first.see(&id.into(), [true, has], &recent, start);
        }
        recent.add(first, DEFAULT, start);
        let loss_at = |now, loses_now: bool| {
            let mut count = LossCount::default();
            count.see(&"lacks".into(), [false, false], &recent, now);
            count.see(&"regains".into(), [false, true], &recent, now);
            count.see(&"never-had".into(), [false, false], &recent, now);
            count.see(&"keeps".into(), [true, true], &recent, now);
            count.see(&"loses".into(), [true, !loses_now], &recent, now);
            count.loss()
        };

        assert_eq!(loss_at(start, true), Loss { lost: 2, of: 3 });
        assert_eq!(loss_at(start + LOSS_WINDOW, true), Loss { lost: 1, of: 2 });
        assert_eq!(loss_at(start, false).lost, 0);
    }

    #[test]
    fn an_approval_survives_some_churn_and_covers_no_other_change() {
        let approval = Approval::parse(&Approval::offered("this", 100).to_string()).unwrap();

        assert!(approval.covers("this", 110));
        assert!(!approval.covers("this", 111));
        assert!(!approval.covers("that", 1));
    }
}
