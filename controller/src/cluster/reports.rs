//! What a reconciler has to tell: writes to its objects, events and counts. Every kind's outcomes go through here.

use fleet_shared::resources::Kind;

use super::{Meta, Write};
use crate::{metrics::Count, reason::Reason, setback::Setback};

/// The reason of a success, or what stands in the way.
pub(crate) type Outcome<'a> = Result<Reason, &'a Setback>;

/// A Kubernetes event.
#[derive(Clone, Debug)]
pub(crate) struct Notice {
    pub(crate) is_warning: bool,
    pub(crate) reason: &'static str,
    pub(crate) note: String,
}

impl Notice {
    pub(crate) fn normal(reason: Reason, note: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.name(), note: note.into() }
    }

    pub(crate) fn warning(reason: Reason, note: impl Into<String>) -> Self {
        Self { is_warning: true, reason: reason.name(), note: note.into() }
    }

    /// The event of a setback. A write that is simply on its way has none.
    pub(crate) fn of(setback: &Setback) -> Option<Self> {
        let notice = Self { is_warning: true, reason: setback.reason, note: setback.message.clone() };
        (setback.reason != Reason::Applying).then_some(notice)
    }
}

/// What has been decided and not yet sent.
#[derive(Debug, Default)]
pub(crate) struct Reports {
    pub(crate) writes: Vec<(Kind, Meta, Write)>,
    pub(crate) notices: Vec<(Kind, Meta, Notice)>,
    pub(crate) counts: Vec<Count>,
}

impl Reports {
    pub(crate) fn count(&mut self, count: Count) {
        self.counts.push(count);
    }

    pub(crate) fn announce(&mut self, kind: Kind, about: &Meta, notice: Notice) {
        self.notices.push((kind, about.clone(), notice));
    }

    pub(crate) fn outcome(&mut self, kind: Kind, outcome: Outcome<'_>) {
        self.count(Count::Outcome(kind, outcome.map_err(Setback::clone)));
    }
}
