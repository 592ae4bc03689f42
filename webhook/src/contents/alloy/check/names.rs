//! What to say of a name that the table lacks, and whether to refuse it.
//!
//! Users run releases that are newer than the table. So unless their version is known, a name is refused only where
//! a mistake explains it better than a new release does.

use fleet_shared::{
    resources::keys::ALLOY_VERSION,
    text::{clip, closest, is_one_slip},
};

use super::{Checker, report::Knowledge};
use crate::contents::alloy::table::{History, Releases};

/// The most bytes of a user's name in a message.
const SHOWN: usize = 100;

/// A name, and where it is written.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    pub(super) rule: &'static str,
    pub(super) name: &'a str,
    pub(super) offset: usize,
    /// The releases that get as far as this place.
    pub(super) within: Releases,
}

impl Checker<'_, '_> {
    /// Reports the releases that lack a known name, and gives those that have it.
    pub(super) fn availability<T>(&mut self, used: Use<'_>, history: &History<T>) -> Releases {
        let Use { rule, name, offset, within } = used;
        let having = history.present & within;
        if having == within {
            return having;
        }
        let table = self.table;
        let message = || match (history.removed_in, history.present.oldest()) {
            (Some(version), first) if first <= within.newest() => format!("{name} was removed in Alloy {version}"),
            (None, Some(first)) if Some(first) > within.newest() => {
                format!("{name} needs Alloy {} or later", table.releases[first])
            }
            _ => format!("{name} is only in Alloy {}", table.span(history.present)),
        };
        if having.is_empty() {
            self.unless_newer(rule, offset, true, message);
        } else {
            self.report.fault_in(within - having, within, rule, offset, message);
        }
        having
    }

    /// Reports something that another release of Alloy might accept. `is_mistake` says that this is unlikely.
    pub(super) fn unless_newer(&mut self, rule: &str, offset: usize, is_mistake: bool, what: impl FnOnce() -> String) {
        let table = self.table;
        let releases = self.report.releases;
        let known = || table.span(table.all_releases());
        match self.report.knowledge {
            Knowledge::Exact => self.report.fault(rule, offset, || {
                let version = table.span(releases);
                format!("{} (judged for Alloy {version}; for another, use the annotation {ALLOY_VERSION})", what())
            }),
            Knowledge::Unstated if is_mistake => self.report.fault(rule, offset, || {
                format!("{} (if your Alloy has it, give its version in the annotation {ALLOY_VERSION})", what())
            }),
            Knowledge::Unstated => self.report.doubt(rule, offset, || {
                format!("{} (this fails on Alloy {}, but a newer one may have it)", what(), known())
            }),
            Knowledge::Beyond(version) => self.report.doubt(rule, offset, || {
                format!("{} (Alloy {version} may have it, as only {} are known here)", what(), known())
            }),
        }
    }
}

/// A user's name, cut to fit a message.
pub(super) fn shown(name: &str) -> std::borrow::Cow<'_, str> {
    clip(name, SHOWN)
}

/// The known name that `name` is so close to that it is hardly a name of its own.
pub(super) fn near_miss<'k>(name: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    known.filter(|known| is_near_miss(name, known)).min()
}

fn is_near_miss(name: &str, known: &str) -> bool {
    let letters = |text| str::bytes(text).filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    // Prometheus has tls_config where OpenTelemetry has tls, and Alloy has both.
    let stem = |text| str::strip_suffix(text, "_config").unwrap_or(text);
    // In one short word, a letter is the difference between names such as cpu and gpu. So is a digit anywhere.
    let is_slip = is_one_slip(name, known) && !differs_by_digit(name, known) && (name.len() > 3 || known.len() > 3);
    is_slip || letters(stem(name)).eq(letters(stem(known)))
}

fn differs_by_digit(name: &str, known: &str) -> bool {
    let digits = |text| str::bytes(text).filter(u8::is_ascii_digit);
    !digits(name).eq(digits(known))
}

/// `; did you mean X?`, or nothing.
pub(super) fn suggestion<'k>(name: &str, known: impl Iterator<Item = &'k str> + Clone) -> String {
    let meant = near_miss(name, known.clone()).or_else(|| closest(name, known));
    meant.map(|meant| format!("; did you mean {}?", shown(meant))).unwrap_or_default()
}
