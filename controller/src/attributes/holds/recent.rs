//! The pipelines that changes of attributes have taken from each collector in the last hour.

use std::collections::{BTreeMap, HashMap};

use internment::ArcIntern;
use tokio::time::Instant;

use crate::{controls::LOSS_WINDOW, interned::Text};

/// Names of pipelines. Thousands of collectors lose the same.
pub(super) type Names = ArcIntern<Vec<Text>>;

#[derive(Debug, Default)]
pub(super) struct LostLately {
    by_collector: HashMap<Text, Vec<(Instant, Names)>>,
    /// When a loss of each pipeline was last approved. That saw all before it, so the sum starts anew there.
    approved: BTreeMap<Text, Instant>,
}

impl LostLately {
    pub(super) fn add(&mut self, losers: impl IntoIterator<Item = (Text, Names)>, now: Instant) {
        let mut losers = losers.into_iter().peekable();
        if losers.peek().is_some() {
            self.forget_old(now);
        }
        for (id, names) in losers {
            self.by_collector.entry(id).or_insert_with(|| Vec::with_capacity(1)).push((now, names));
        }
    }

    pub(super) fn approve(&mut self, names: impl IntoIterator<Item = Text>, now: Instant) {
        self.approved.extend(names.into_iter().map(|name| (name, now)));
    }

    fn forget_old(&mut self, now: Instant) {
        self.approved.retain(|_, at| now < *at + LOSS_WINDOW);
        self.by_collector.retain(|_, losses| {
            losses.retain(|(at, _)| now < *at + LOSS_WINDOW);
            !losses.is_empty()
        });
    }

    /// The pipelines that the collector `id` has lost.
    pub(super) fn of<'a>(&'a self, id: &str, now: Instant) -> impl Iterator<Item = &'a Text> + use<'a> {
        let losses = self.by_collector.get(id).into_iter().flatten().filter(move |(at, _)| now < *at + LOSS_WINDOW);
        let is_unseen = |name: &Text, at: &Instant| self.approved.get(name).is_none_or(|approved| approved < at);
        losses.flat_map(move |(at, names)| names.iter().filter(move |name| is_unseen(name, at)))
    }

    pub(super) fn approved(&self) -> impl Iterator<Item = &Text> {
        self.approved.keys()
    }
}
