//! Counts the collectors that a change of attributes would take each pipeline from.

use std::{collections::BTreeSet, mem};

use fleet_shared::resources::Kind;

use super::{
    Change, Uncounted,
    recent::{LostLately, Names},
    served::Served,
    tally::{Losses, Moving, Tally},
};
use crate::{
    attributes::{
        assess::{Case, View},
        collectors::Collectors,
        history::History,
        objects::Objects,
        resolve::{Horizon, Say},
    },
    claims::{Claims, Record},
    controls::Clearance,
    fleet::{Audiences, RemoteCollector, snapshot::PipelineList},
    interned::{Attributes, Text},
};

/// What a count reads beside the objects.
pub(in crate::attributes) struct Inputs<'a> {
    pub(in crate::attributes) collectors: &'a Collectors,
    pub(in crate::attributes) claims: &'a Claims,
    pub(in crate::attributes) view: &'a View<'a>,
    /// Whether the listing can be believed, and shows all that selectors and joins read.
    pub(in crate::attributes) can_see: bool,
}

#[derive(Debug, Default)]
pub(in crate::attributes) struct Counter {
    served: Served,
    recent: LostLately,
    /// The collectors whose objects' deletions have passed, and are being carried out.
    withdrawing: BTreeSet<Text>,
    /// Counts the changes that have come into force.
    accepted: u64,
    wants: Wants,
    /// Whether a list of collectors has been asked for since the pipelines' keys last changed.
    has_asked_for_keys: bool,
    has_asked_for_pipelines: bool,
}

/// The lists that a count waits for, and that nobody has asked for.
#[derive(Debug, Default)]
pub(in crate::attributes) struct Wants {
    pub(in crate::attributes) collectors: bool,
    pub(in crate::attributes) pipelines: bool,
}

/// What is known of one collector. Finding that among hundreds of thousands costs as much as resolving it.
struct Known<'a> {
    remote: &'a RemoteCollector,
    history: Option<&'a History>,
    record: Option<&'a Record>,
}

impl<'a> Known<'a> {
    fn of(remote: &'a RemoteCollector, inputs: &Inputs<'a>) -> Self {
        Self { remote, history: inputs.collectors.history(&remote.id), record: inputs.claims.ask(&remote.id) }
    }
}

impl Counter {
    /// Gives the attributes that the pipelines' matchers read, if a count could now come out otherwise.
    pub(in crate::attributes) fn handle_pipelines(&mut self, list: PipelineList) -> Option<&BTreeSet<Text>> {
        let before = self.served.keys().clone();
        let has_changed = self.served.handle_list(list);
        self.has_asked_for_keys &= before == *self.served.keys();
        has_changed.then(|| self.served.keys())
    }

    pub(in crate::attributes) fn poll_wants(&mut self) -> Wants {
        mem::take(&mut self.wants)
    }

    pub(in crate::attributes) fn awaits_pipelines(&self, claims: &Claims) -> bool {
        self.served.check(claims.ids().next().is_some()) == Err(Uncounted(None))
    }

    pub(super) fn accepted(&self) -> u64 {
        self.accepted
    }

    pub(super) fn withdrawing(&mut self) -> &mut BTreeSet<Text> {
        &mut self.withdrawing
    }

    /// The pipelines whose loss a person has approved lately.
    pub(in crate::attributes) fn approved(&self) -> impl Iterator<Item = &Text> {
        self.recent.approved()
    }

    /// Notes that a change comes into force, so that what it takes adds to the next one's loss.
    pub(in crate::attributes) fn accept(&mut self, losses: Losses, is_approved: bool, view: &View<'_>) {
        self.accepted += 1;
        if !is_approved {
            return self.recent.add(losses.losers, view.now.instant);
        }
        let lost: BTreeSet<&Names> = losses.losers.iter().map(|(_, names)| names).collect();
        self.recent.approve(lost.into_iter().flat_map(|names| names.iter().cloned()), view.now.instant);
    }

    /// The keys of a change that pipelines match on, if enough is known to count it.
    pub(in crate::attributes) fn check(
        &mut self,
        change: Change<'_>,
        objects: &Objects,
        inputs: &Inputs<'_>,
    ) -> Result<BTreeSet<Text>, Uncounted> {
        let Inputs { claims, view, .. } = inputs;
        if !view.controls.loss_limit().is_on() {
            return Ok(BTreeSet::new());
        }
        if !claims.is_open() {
            return Err(Uncounted(None));
        }
        if let Err(uncounted) = self.served.check(claims.ids().next().is_some()) {
            self.wants.pipelines |= self.served.is_doubtful() && !mem::replace(&mut self.has_asked_for_pipelines, true);
            return Err(uncounted);
        }
        let keys = &change.keys(objects, inputs) & self.served.keys();
        if keys.is_empty() {
            return Ok(keys);
        }
        let lacks_a_key = self.served.keys().iter().any(|key| !view.listing.shows(key));
        self.wants.collectors |= lacks_a_key && !mem::replace(&mut self.has_asked_for_keys, true);
        if lacks_a_key || !inputs.can_see || view.listing.error.is_some() {
            return Err(Uncounted(view.listing.error.as_ref().map(ToString::to_string)));
        }
        Ok(keys)
    }

    pub(in crate::attributes) fn count(
        &mut self,
        change: Change<'_>,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
    ) -> Result<Losses, Uncounted> {
        let keys = self.check(change, objects, inputs)?;
        if keys.is_empty() {
            return Ok(Losses::default());
        }
        let moving = self.moving(change, objects, inputs);
        let (names, audiences): (Vec<Text>, Vec<_>) = self.served.matching_on(&keys).into_iter().unzip();
        let mut tally = Tally::new(names, Audiences::new(audiences), &self.recent, inputs.view);
        let counted = tally.add_moving(moving, change.may_be_onboarding());
        if !tally.has_losers() {
            return Ok(Losses::default());
        }
        tally.add_the_rest(&counted, |remote| self.resolved(&Known::of(remote, inputs), false, objects, inputs));
        Ok(tally.losses())
    }

    /// The collectors that a change gives other attributes. It can be all of a fleet, so no list of them is made twice.
    fn moving<'a>(&self, change: Change<'_>, objects: &mut Objects, inputs: &Inputs<'a>) -> Vec<Moving<'a>> {
        let reached = change.collectors(objects, inputs);
        let known: Vec<_> = reached.into_iter().map(|remote| Known::of(remote, inputs)).collect();
        let unmoved = |known: &Known<'a>| {
            let before = self.resolved(known, false, objects, inputs);
            Moving { remote: known.remote, after: before.clone(), before }
        };
        let mut moving: Vec<_> = known.iter().map(unmoved).collect();
        change.try_out(objects, |objects| {
            for (one, known) in moving.iter_mut().zip(&known) {
                one.after = self.resolved(known, change.withdraws_object_of(&known.remote.id), objects, inputs);
            }
        });
        moving.retain(|one| one.before != one.after);
        moving
    }

    /// The remote attributes that pipelines match on, once all that `objects` ask for is written.
    fn resolved(
        &self,
        Known { remote, history, record }: &Known<'_>,
        is_leaving: bool,
        objects: &Objects,
        inputs: &Inputs<'_>,
    ) -> Attributes {
        let Inputs { claims, view, .. } = inputs;
        let blank = History::default();
        let history = history.unwrap_or(&blank);
        let is_fleet_wide = objects.switched_off.contains(&Kind::Collector);
        let case =
            Case { id: &remote.id, history, record: *record, is_calling: false, is_fleet_wide, objects, claims, view };
        let is_approved = |since| {
            view.controls.is_decided(since)
                && view.controls.clearance_at(since, view.now.instant).0 == Clearance::Proceed
        };
        let say = match (case.departure(), case.owner()) {
            (Some(departure), _) if departure.orphans => Say::Silent,
            (Some(_), _) if is_leaving || self.withdrawing.contains(&remote.id) => Say::Leaving,
            (Some(departure), _) if is_approved(departure.since) => Say::Leaving,
            (None, Some(owner)) if owner.readable => Say::Of(owner),
            _ => Say::Silent,
        };
        let ops = case.resolve(say, remote, Horizon::AfterAnswers).ops;
        let set = ops.iter().filter_map(|op| Some((op.key().clone(), op.value()?.clone())));
        let kept = remote.remote_attributes.iter().filter(|(key, _)| ops.iter().all(|op| op.key() != key)).cloned();
        set.chain(kept).filter(|(key, _)| self.served.keys().contains(key)).collect()
    }
}
