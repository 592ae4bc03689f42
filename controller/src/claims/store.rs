//! The records, and what has to be written for them to last.
//!
//! A collector stays on the page that had room when it came. So a small fleet has one ConfigMap, and each change of a
//! collector's claims is one atomic write.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use anyhow::{Context, Result};
use fleet_shared::resources::OwnerKind;
use tokio::time::Instant;

use super::{Errand, Outcome, Record, journal, page, reach::Reach};
use crate::{
    clock::{backoff, earliest},
    cluster::maps::{MapWrite, Stored, Written},
    interned::Text,
};

/// 300,000 collectors then take 75 pages.
const PAGE_COLLECTORS: usize = 4000;
/// Half of what a ConfigMap holds, so that the collectors on a full page can still get more keys.
const PAGE_BYTES: usize = 512 << 10;
/// About what a collector takes on a page beside its ID.
const BYTES_EACH: usize = 24;
/// While statuses are being written by the thousand, what can wait is saved this often.
const LEISURE: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Whether anything has to wait until a change is saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    Now,
    /// Losing it in a crash does no harm.
    Later,
}

#[derive(Debug)]
struct Entry {
    /// `None` from its release until that is saved, so that a collector is never on two pages.
    record: Option<Record>,
    page: u16,
}

#[derive(Debug, Default)]
struct Page {
    version: Option<String>,
    collectors: usize,
    bytes: usize,
    unsaved: Option<Urgency>,
    trouble: Option<Trouble>,
}

#[derive(Debug)]
struct Trouble {
    why: String,
    failures: u32,
    retry_at: Instant,
}

impl Trouble {
    fn after(before: Option<&Self>, why: String, now: Instant) -> Self {
        let failures = before.map_or(1, |before| before.failures + 1);
        Self { why, failures, retry_at: now + backoff(failures, LONGEST_BACKOFF) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Claims {
    entries: BTreeMap<Text, Entry>,
    pages: BTreeMap<u16, Page>,
    is_loaded: bool,
    is_read_only: bool,
    /// The journal's entries, which go once their claims are on pages.
    journal: Vec<String>,
    /// Why the store cannot be opened.
    trouble: Option<Trouble>,
    is_on_errand: bool,
    /// The collectors whose urgent changes wait for a save, and those whose are in the one under way.
    unsaved: BTreeSet<Text>,
    saving: BTreeSet<Text>,
    last_save: Option<Instant>,
    reach: Reach,
}

impl Claims {
    /// A store that is yet to be loaded. If it `is_read_only`, its changes stay in memory.
    pub(crate) fn new(is_read_only: bool) -> Self {
        Self { is_read_only, ..Self::default() }
    }

    /// Whether every claim is known. A claim that was released while a journal still had it would come back.
    pub(crate) fn is_open(&self) -> bool {
        self.is_loaded && self.journal.is_empty()
    }

    /// Why it is not open, if that is more than a matter of time.
    pub(crate) fn obstacle(&self) -> Option<&str> {
        let of_pages = self.pages.values().filter_map(|page| page.trouble.as_ref());
        let trouble = self.trouble.iter().chain(of_pages).next().filter(|_| !self.is_open())?;
        Some(&trouble.why)
    }

    pub(crate) fn ask(&self, id: &str) -> Option<&Record> {
        self.entries.get(id)?.record.as_ref()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &Text> {
        self.entries.keys()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Text, &Record)> {
        self.entries.iter().filter_map(|(id, entry)| Some((id, entry.record.as_ref()?)))
    }

    /// Replaces the claims on a collector.
    pub(crate) fn record(&mut self, id: &Text, record: Record, urgency: Urgency) {
        let is_news = self.ask(id) != Some(&record);
        let page = match self.entries.get(id) {
            Some(entry) => entry.page,
            None => self.make_room(id, &record),
        };
        // Even an equal record is taken: unlike one from a page, it shares its holder's name with the object.
        if is_news {
            self.reach.replace(self.entries.get(id).and_then(|entry| entry.record.as_ref()), Some(&record));
        }
        self.entries.insert(id.clone(), Entry { record: Some(record), page });
        if is_news {
            self.note_change(id, page, urgency);
        }
    }

    /// Forgets a collector.
    pub(crate) fn release(&mut self, id: &Text) {
        if let Some(entry) = self.entries.get_mut(id)
            && let Some(record) = entry.record.take()
        {
            self.reach.replace(Some(&record), None);
            let page = entry.page;
            self.note_change(id, page, Urgency::Now);
        }
    }

    /// Whether a crash would lose no urgent change to this collector's claims.
    pub(crate) fn is_saved(&self, id: &str) -> bool {
        !self.unsaved.contains(id) && !self.saving.contains(id)
    }

    /// Whether a crash would lose no urgent change at all.
    pub(crate) fn are_all_saved(&self) -> bool {
        self.unsaved.is_empty() && self.saving.is_empty()
    }

    /// On how many collectors a policy or a sync has claims.
    pub(crate) fn count(&self, kind: OwnerKind, name: &Text) -> usize {
        self.reach.of(kind, name)
    }

    /// The keys that a policy or a sync has claimed on any collector.
    pub(crate) fn keys_of<'a>(&'a self, kind: OwnerKind, name: &Text) -> impl Iterator<Item = &'a Text> + use<'a> {
        self.reach.keys_of(kind, name)
    }

    /// The policies and syncs that have any claim.
    pub(crate) fn suppliers(&self) -> impl Iterator<Item = &(OwnerKind, Text)> {
        self.reach.suppliers()
    }

    /// Why this collector's claims cannot be saved, if the last try has failed.
    pub(crate) fn failure(&self, id: &str) -> Option<String> {
        let entry = self.entries.get(id).filter(|_| !self.is_saved(id))?;
        let trouble = self.pages.get(&entry.page)?.trouble.as_ref()?;
        Some(format!("cannot record the claims: {}", trouble.why))
    }

    fn make_room(&mut self, id: &str, record: &Record) -> u16 {
        let has_room = |page: &Page| page.collectors < PAGE_COLLECTORS && page.bytes < PAGE_BYTES;
        let number = (0..u16::MAX).find(|number| self.pages.get(number).is_none_or(has_room)).unwrap_or(u16::MAX);
        let page = self.pages.entry(number).or_default();
        page.collectors += 1;
        let replaced = record.claims().iter().filter_map(|claim| claim.replaced.as_ref());
        page.bytes += id.len() + BYTES_EACH + replaced.map(|value| value.len()).sum::<usize>();
        number
    }

    fn note_change(&mut self, id: &Text, page: u16, urgency: Urgency) {
        if self.is_read_only {
            return;
        }
        let page = self.pages.entry(page).or_default();
        if urgency == Urgency::Now {
            page.unsaved = Some(Urgency::Now);
            self.unsaved.insert(id.clone());
        }
        page.unsaved.get_or_insert(urgency);
    }

    /// When a page is to be written, if at all.
    fn due(&self, page: &Page, now: Instant, is_busy: bool) -> Option<Instant> {
        let can_wait = page.unsaved? == Urgency::Later && is_busy;
        match &page.trouble {
            Some(trouble) => Some(trouble.retry_at),
            None => Some(self.last_save.filter(|_| can_wait).map_or(now, |last| last + LEISURE)),
        }
    }

    /// The next I/O to do, of which there is one at a time. While `is_busy`, what can wait does.
    pub(crate) fn next_errand(&mut self, now: Instant, is_busy: bool) -> Option<Errand> {
        if self.is_on_errand || self.trouble.as_ref().is_some_and(|trouble| trouble.retry_at > now) {
            return None;
        }
        let errand = if !self.is_loaded {
            Errand::Load
        } else if !self.journal.is_empty() && self.unsaved.is_empty() {
            Errand::DropJournal(self.journal.clone())
        } else {
            self.save(now, is_busy)?
        };
        self.is_on_errand = true;
        Some(errand)
    }

    /// When there will be an errand, if nothing else happens.
    pub(crate) fn wake_at(&self, now: Instant, is_busy: bool) -> Option<Instant> {
        if self.is_on_errand {
            return None;
        }
        let of_pages = || earliest(self.pages.values().map(|page| self.due(page, now, is_busy)));
        self.trouble.as_ref().map(|trouble| trouble.retry_at).or_else(of_pages)
    }

    fn save(&mut self, now: Instant, is_busy: bool) -> Option<Errand> {
        let due = self.pages.iter().filter(|(_, page)| self.due(page, now, is_busy).is_some_and(|due| due <= now));
        let mut contents: BTreeMap<u16, Vec<_>> = due.map(|(number, _)| (*number, Vec::new())).collect();
        if contents.is_empty() {
            return None;
        }
        for (id, entry) in &self.entries {
            if let (Some(records), Some(record)) = (contents.get_mut(&entry.page), &entry.record) {
                records.push((id, record));
            }
        }
        self.saving = self.unsaved.extract_if(.., |id| contents.contains_key(&self.entries[id].page)).collect();
        self.last_save = Some(now);

        let mut writes = Vec::new();
        for (number, records) in contents {
            let data = (!records.is_empty()).then(|| page::encode(&records));
            let page = self.pages.entry(number).or_default();
            page.unsaved = None;
            page.bytes = data.as_ref().map_or(0, size);
            writes.push(MapWrite { name: page::name(number), version: page.version.clone(), data });
        }
        Some(Errand::Save(writes))
    }

    /// Takes the outcome of the errand, and gives the collectors that were waiting for it.
    pub(crate) fn finish(&mut self, outcome: Outcome, now: Instant) -> BTreeSet<Text> {
        self.is_on_errand = false;
        let failure = match outcome {
            Outcome::Saved(pages) => return self.take_saved(pages, now),
            Outcome::Loaded { pages, journal } => self.load(pages, journal).err().map(|error| format!("{error:#}")),
            Outcome::JournalDropped => {
                self.journal.clear();
                None
            }
            Outcome::Failed(why) => Some(why),
        };
        if let Some(why) = &failure {
            tracing::error!("cannot read the claims, so attributes are left alone: {why}");
        }
        self.trouble = failure.map(|why| Trouble::after(self.trouble.as_ref(), why, now));
        BTreeSet::new()
    }

    fn take_saved(&mut self, pages: Vec<Written>, now: Instant) -> BTreeSet<Text> {
        for Written { name, version, failure } in pages {
            let Some(page) = page::number(&name).and_then(|number| self.pages.get_mut(&number)) else { continue };
            page.version = version;
            if let Some(why) = &failure {
                tracing::warn!(name, why, "cannot write a ConfigMap of claims; trying again");
                page.unsaved = Some(Urgency::Now);
            }
            page.trouble = failure.map(|why| Trouble::after(page.trouble.as_ref(), why, now));
        }
        let ids = mem::take(&mut self.saving);
        for id in &ids {
            let entry = &self.entries[id];
            let page = self.pages.entry(entry.page).or_default();
            if page.trouble.is_some() {
                self.unsaved.insert(id.clone());
            } else if entry.record.is_none() && !self.unsaved.contains(id) {
                page.collectors -= 1;
                self.entries.remove(id);
            }
        }
        ids
    }

    /// One ConfigMap that cannot be read fails it all, because its claims would be lost.
    fn load(&mut self, pages: Vec<Stored>, journal: Vec<Stored>) -> Result<()> {
        let mut loaded = Self::new(self.is_read_only);
        for Stored { name, version, data } in pages {
            let context = || format!("the ConfigMap {name}");
            let number = page::number(&name).context("its name is not that of a page").with_context(context)?;
            let records = page::decode(&data).with_context(context)?;
            let page =
                Page { version: Some(version), collectors: records.len(), bytes: size(&data), ..Page::default() };
            loaded.pages.insert(number, page);
            for (id, record) in records {
                loaded.reach.replace(None, Some(&record));
                loaded.entries.insert(id, Entry { record: Some(record), page: number });
            }
        }
        for Stored { name, data, .. } in journal {
            for (id, record) in journal::decode(&data).with_context(|| format!("the ConfigMap {name}"))? {
                let known = loaded.ask(&id).unwrap_or(&record);
                let both = Record::new([record.claims(), known.claims()].concat(), known.holder().cloned());
                loaded.record(&id, both, Urgency::Now);
            }
            if !self.is_read_only {
                loaded.journal.push(name);
            }
        }
        *self = Self { is_loaded: true, ..loaded };
        Ok(())
    }
}

fn size(data: &BTreeMap<String, String>) -> usize {
    data.values().map(String::len).sum()
}

#[cfg(test)]
mod tests;
