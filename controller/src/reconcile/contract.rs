//! What goes into a core, and what comes out.

use fleet_shared::{
    resources::Kind,
    watch::{Change, Key},
};
use tokio::time::Instant;

use super::View;
use crate::{
    cluster::Reports,
    controls::Deletions,
    fleet::{
        budget::{Lane, Turn},
        snapshot::{Item, Listing},
    },
    interned::Text,
};

/// Something that has happened. Lists and the controls are not among these: a core sees in its view that they have moved.
pub(crate) enum Event<Done> {
    /// News from a watch.
    Changed(Kind, Change),
    /// A write to an object has ended.
    Written(Kind, Key),
    /// One of the core's tasks has ended.
    Done(Done),
}

/// What a core wants done, and what it waits for.
pub(crate) struct Effects<Task> {
    pub(crate) tasks: Vec<Task>,
    pub(crate) reports: Reports,
    /// Moments that a list is to cover.
    pub(crate) lists: Vec<Instant>,
    /// Local attributes that lists have to show.
    pub(crate) local_keys: Vec<Text>,
    /// The lanes in which it has a call to make.
    pub(crate) lanes: Vec<Lane>,
    /// When to advance again, if nothing happens before.
    pub(crate) wake_at: Option<Instant>,
}

impl<Task> Default for Effects<Task> {
    fn default() -> Self {
        Self {
            tasks: Vec::new(),
            reports: Reports::default(),
            lists: Vec::new(),
            local_keys: Vec::new(),
            lanes: Vec::new(),
            wake_at: None,
        }
    }
}

impl<Task> Effects<Task> {
    /// Asks for a list that begins at `moment` or later, and gives the moment back.
    pub(crate) fn list_at(&mut self, moment: Instant) -> Instant {
        if self.lists.last() != Some(&moment) {
            self.lists.push(moment);
        }
        moment
    }
}

/// A reconciler without I/O. After any events, `deletions` is called and passed on to the brake, and then `advance`.
pub(crate) trait Core {
    /// What it keeps in Fleet.
    type Item: Item;
    /// I/O that only this core asks for.
    type Task;
    /// How a task went.
    type Done;

    /// The kind that its deletions and its work are counted under.
    const KIND: Kind;

    /// The kinds to watch.
    fn watched(&self) -> Vec<Kind>;

    /// Puts what a task has shown of Fleet into the listing. It goes before `take`.
    fn learn(done: &Self::Done, listing: &mut Listing<Self::Item>, now: Instant);

    /// Notes an event, and what it touches.
    fn take(&mut self, event: Event<Self::Done>, view: &View<'_, Self::Item>);

    /// What the brake has to know before anything is decided.
    fn deletions(&mut self, view: &View<'_, Self::Item>) -> Deletions;

    /// Decides on whatever has been touched, and uses the turn if there is one.
    fn advance(&mut self, turn: Option<(Lane, Turn)>, view: &View<'_, Self::Item>) -> Effects<Self::Task>;
}
