//! What the core remembers of one collector ID, beyond what is stored.

use std::sync::LazyLock;

use fleet_shared::watch::Key;
use internment::ArcIntern;
use tokio::time::Instant;

use super::{collector::Assignment, layers::Supplier, objects::Objects};
use crate::{
    claims::Holder,
    fleet::{
        RemoteCollector,
        snapshot::{LAG, Listing},
    },
    reconcile::{Attempts, View},
};

/// What is ours on a collector. Thousands have the same.
pub(super) type Values = ArcIntern<Vec<Assignment>>;

/// The cluster-scoped suppliers that wait for a collector, each with whether that is more than a matter of time.
pub(super) type Unmet = ArcIntern<Vec<(Supplier, bool)>>;

#[derive(Debug, Default)]
pub(super) struct History {
    /// The objects with this ID. The first owns it, once there has been an election.
    objects: Box<[Key]>,
    is_elected: bool,
    /// What is ours in Fleet, while the stored status is behind.
    pub(super) written: Option<Values>,
    /// The generation whose name and switch Fleet has had, while the stored status is behind; else 0.
    pub(super) applied_generation: i64,
    /// Whether the last look found nothing to write, skip or wait for.
    pub(super) is_settled: bool,
    /// Whether it was edited, and so goes to the front of the line for status.
    pub(super) is_urgent: bool,
    pub(super) unmet: Option<Unmet>,
    trouble: Option<Box<Trouble>>,
}

/// What most collectors never need.
#[derive(Debug, Default)]
pub(super) struct Trouble {
    pub(super) attempts: Attempts,
    /// Keeps the members of a failed batch apart from others; 0 before any failure.
    pub(super) cohort: u64,
    /// How many calls of its cohort in a row Fleet has broken down on.
    pub(super) breakdowns: u32,
    /// Bulk operations do not work on this collector, so it is replaced whole.
    pub(super) needs_whole: bool,
    /// When it was last read by itself.
    pub(super) read_at: Option<Instant>,
    pub(super) absence: Option<Absence>,
}

/// How sure it is that a collector which we have had to do with has left Fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    /// The list that began then lacked it.
    Unlisted(Instant),
    /// The lists since then have been empty.
    EmptyLists(Instant),
    Confirmed,
}

impl Absence {
    /// What a listing without the collector adds. It takes two lists that have others, or else a read of it.
    pub(super) fn after(before: Option<Self>, listing: &Listing<RemoteCollector>) -> Option<Self> {
        let listed_at = listing.listed_at?;
        Some(match (before, listing.was_empty()) {
            (Some(Self::Confirmed), _) => Self::Confirmed,
            (Some(Self::EmptyLists(since)), true) => Self::EmptyLists(since),
            (_, true) => Self::EmptyLists(listed_at),
            (Some(Self::Unlisted(since)), false) if listing.covers(since + LAG) => Self::Confirmed,
            (Some(Self::Unlisted(since)), false) => Self::Unlisted(since),
            (_, false) => Self::Unlisted(listed_at),
        })
    }
}

impl History {
    pub(super) fn owner(&self) -> Option<&Key> {
        self.objects.first()
    }

    pub(super) fn rivals(&self) -> &[Key] {
        self.objects.get(1..).unwrap_or_default()
    }

    pub(super) fn add_object(&mut self, key: &Key) {
        self.objects = self.objects.iter().chain([key]).cloned().collect();
    }

    pub(super) fn remove_object(&mut self, key: &Key) {
        if self.owner() == Some(key) {
            self.is_elected = false;
            self.written = None;
            self.applied_generation = 0;
        }
        self.objects = self.objects.iter().filter(|other| *other != key).cloned().collect();
    }

    /// Gives the ID to the object that its claims were made for, or else to the most senior, unless it has an owner.
    pub(super) fn elect(&mut self, objects: &Objects, holder: Option<&Holder>) {
        if self.is_elected {
            return;
        }
        self.is_elected = !self.objects.is_empty();
        self.objects.sort_by_key(|key| {
            let object = objects.collectors.get(key)?;
            let is_holder = holder.is_some_and(|holder| holder.is(&object.meta));
            Some((!is_holder, object.seniority()))
        });
    }

    pub(super) fn trouble(&self) -> &Trouble {
        static NONE: LazyLock<Trouble> = LazyLock::new(Trouble::default);
        self.trouble.as_deref().unwrap_or(&NONE)
    }

    /// Whether it has anything to remember about a collector that has neither an object nor a claim.
    pub(super) fn is_blank(&self) -> bool {
        self.objects.is_empty() && self.unmet.is_none() && self.trouble.is_none()
    }

    pub(super) fn trouble_mut(&mut self) -> &mut Trouble {
        self.trouble.get_or_insert_default()
    }

    pub(super) fn set_absence(&mut self, absence: Option<Absence>) {
        if self.trouble().absence != absence {
            self.trouble_mut().absence = absence;
        }
    }

    /// Forgets failures, but not doubts.
    pub(super) fn forgive(&mut self) {
        if let Some(trouble) = &mut self.trouble {
            trouble.attempts.forgive();
            trouble.cohort = 0;
            trouble.breakdowns = 0;
            trouble.needs_whole = false;
            trouble.read_at = None;
        }
    }

    /// After an edit, a contest starts afresh too.
    pub(super) fn start_over(&mut self) {
        self.forgive();
        if let Some(trouble) = &mut self.trouble {
            trouble.attempts.start_over();
        }
    }

    /// Notes that Fleet needs no write.
    pub(super) fn rest(&mut self, view: &View<'_, RemoteCollector>) {
        self.forgive();
        self.trouble.take_if(|trouble| trouble.absence.is_none() && trouble.attempts.is_spent(view));
    }
}
