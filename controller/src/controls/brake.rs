//! Decides whether deletions are a wave, and what may happen to each.

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use fleet_shared::resources::Kind;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    HeldChanges, LossLimit,
    wave::{Choice, DECISION, WAVE, Wave, WaveWrite},
};
use crate::{reason::Reason, setback::Setback};

/// A deletion waits this long for company, so that the first of a wave do not slip through.
const QUIET: Duration = Duration::from_secs(1);
/// How long after the start deletions wait for another kind to be counted. That kind may never be readable.
const COUNTING: Duration = Duration::from_secs(60);

/// How many deletions at once make a wave, and how large a loss is held.
#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Safety")]
pub struct BrakeFlags {
    /// Hold deletions when more Pipelines than this are being deleted at once; 0 turns that off
    #[arg(long, default_value_t = 20, value_name = "COUNT")]
    pub max_pipeline_deletions: usize,
    /// The same for Collectors, and for the collectors that would lose the keys of a cluster-scoped policy or sync
    #[arg(long, default_value_t = 500, value_name = "COUNT")]
    pub max_collector_deletions: usize,
    /// The limit on losses.
    #[command(flatten)]
    pub loss: LossLimit,
}

/// The kinds whose deletions the brake counts, given which kinds are reconciled.
pub(crate) fn braked_kinds(is_on: impl Fn(Kind) -> bool) -> Vec<Kind> {
    let mut kinds = Vec::new();
    if is_on(Kind::Pipeline) {
        kinds.push(Kind::Pipeline);
    }
    if is_on(Kind::Collector) || is_on(Kind::ClusterAttributePolicy) {
        kinds.push(Kind::Collector);
    }
    kinds
}

/// What may happen to a deletion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// Carry it out in Fleet.
    Proceed,
    /// Release the object and leave Fleet alone.
    Orphan,
    /// Wait a moment, to see whether more follow.
    Settling,
    /// Wait for a person.
    Held(Setback),
}

/// What the undecided deletions of one kind would take from collectors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Harm {
    #[default]
    Small,
    /// It may be large. With an error, the collectors cannot be listed.
    Uncounted(Option<String>),
    /// The deletions that began up to `until` are a wave, however few they are.
    Large { until: Timestamp, takings: String },
}

#[derive(Debug)]
pub(super) struct Brake {
    harms: BTreeMap<Kind, Harm>,
    pub(super) limits: BrakeFlags,
    instructions: String,
    pub(super) wave: Option<Wave>,
    /// For each kind that is reconciled, when its pending deletions began; `None` until it has said.
    pending: BTreeMap<Kind, Option<Vec<Timestamp>>>,
    /// Kept beside `pending`, because each deletion of a wave asks for it.
    is_tripped: bool,
    started: Instant,
    stirred: Option<Instant>,
}

impl Brake {
    pub(super) fn new(limits: BrakeFlags, kinds: Vec<Kind>, namespace: &str, now: Instant) -> Self {
        let command = format!("kubectl -n {namespace} annotate --overwrite configmap {WAVE} {DECISION}");
        let instructions = format!(
            "Fleet is left as it is. To carry the deletions out: \
             {command}=approve. To let the objects go and keep Fleet as it is: {command}=orphan"
        );
        let pending = kinds.into_iter().map(|kind| (kind, None)).collect();
        Self {
            harms: BTreeMap::new(),
            limits,
            instructions,
            wave: None,
            pending,
            is_tripped: false,
            started: now,
            stirred: None,
        }
    }

    fn is_on(&self) -> bool {
        self.limits.max_pipeline_deletions > 0 || self.limits.max_collector_deletions > 0 || self.limits.loss.is_on()
    }

    /// What the deletions would take on which nobody has decided, if that is too much.
    fn large_harms(&self) -> impl Iterator<Item = &str> {
        self.harms.values().filter_map(|harm| match harm {
            Harm::Large { until, takings } if self.choice_for(*until).is_none() => Some(takings.as_str()),
            _ => None,
        })
    }

    pub(super) fn cause(&self) -> String {
        match self.large_harms().collect::<Vec<_>>().join("; ") {
            takings if takings.is_empty() => "many objects are being deleted at once".into(),
            takings => format!("these deletions would take {takings}"),
        }
    }

    fn note(&self) -> String {
        format!("{}, so {}", self.cause(), self.instructions)
    }

    pub(super) fn choice_for(&self, since: Timestamp) -> Option<Choice> {
        self.wave.as_ref()?.choice_for(since)
    }

    fn undecided(&self, kind: Kind) -> usize {
        let pending = self.pending.get(&kind).and_then(Option::as_deref).unwrap_or_default();
        pending.iter().filter(|since| self.choice_for(**since).is_none()).count()
    }

    /// When the last deletion began that waits for a person.
    pub(super) fn held_until(&self) -> Option<Timestamp> {
        let pending = self.pending.values().flatten().flatten().copied();
        pending.filter(|since| self.choice_for(*since).is_none()).max().filter(|_| self.is_holding())
    }

    /// How many deletions of a kind wait for a person.
    pub(super) fn held(&self, kind: Kind) -> usize {
        if self.is_holding() { self.undecided(kind) } else { 0 }
    }

    fn is_holding(&self) -> bool {
        self.is_on() && (self.is_tripped || self.wave.as_ref().is_some_and(|wave| wave.is_held))
    }

    /// A kind whose deletions are not known yet.
    fn uncounted(&self) -> Option<Kind> {
        self.pending.iter().find(|(_, pending)| pending.is_none()).map(|(kind, _)| *kind)
    }

    /// Whether nothing is left of what the ConfigMap is about.
    fn is_over(&self) -> bool {
        let Some(wave) = &self.wave else { return false };
        let mut pending = self.pending.values().flatten().flatten();
        self.uncounted().is_none() && !pending.any(|since| wave.is_held || wave.choice_for(*since).is_some())
    }

    fn recount(&mut self) {
        let is_over_limit = |kind, limit| limit > 0 && self.undecided(kind) > limit;
        let is_harmful = self.large_harms().next().is_some();
        self.is_tripped = is_harmful
            || is_over_limit(Kind::Pipeline, self.limits.max_pipeline_deletions)
            || is_over_limit(Kind::Collector, self.limits.max_collector_deletions);
    }

    pub(super) fn set_limits(&mut self, limits: BrakeFlags) {
        self.limits = limits;
        self.recount();
    }

    pub(super) fn set_harm(&mut self, kind: Kind, harm: Harm) {
        self.harms.insert(kind, harm);
        self.recount();
    }

    pub(super) fn set_wave(&mut self, wave: Option<Wave>) {
        self.wave = wave;
        self.recount();
    }

    /// Takes a kind's pending deletions, and says whether anyone needs to look again.
    pub(super) fn count(&mut self, kind: Kind, deletions: Vec<Timestamp>, now: Instant) -> bool {
        let standing = |brake: &Self| (brake.is_holding(), brake.held_until(), brake.is_over(), brake.uncounted());
        let before = standing(self);
        let known = self.pending.get(&kind).and_then(Option::as_deref).unwrap_or_default();
        if deletions.len() > known.len() || deletions.iter().max() > known.iter().max() {
            self.stir(now);
        }
        self.pending.insert(kind, Some(deletions));
        self.recount();
        standing(self) != before
    }

    pub(super) fn stir(&mut self, now: Instant) {
        self.stirred = self.is_on().then_some(now);
    }

    pub(super) fn settling_until(&self, now: Instant) -> Option<Instant> {
        let until = self.stirred? + QUIET;
        (until > now).then_some(until)
    }

    /// What may happen to a deletion that began at `since`, and when that changes by itself.
    pub(super) fn clearance(&self, since: Timestamp, now: Instant) -> (Clearance, Option<Instant>) {
        match self.choice_for(since) {
            Some(Choice::Approve) => return (Clearance::Proceed, None),
            Some(Choice::Orphan) => return (Clearance::Orphan, None),
            None => {}
        }
        if self.is_holding() {
            return (Clearance::Held(Reason::DeletionHeld.waiting(self.note())), None);
        }
        if let Some(until) = self.settling_until(now) {
            return (Clearance::Settling, Some(until));
        }
        for harm in self.harms.values() {
            match harm {
                Harm::Uncounted(None) => return (Clearance::Settling, None),
                Harm::Uncounted(Some(error)) => return (Clearance::Held(Setback::deletion_uncounted(error)), None),
                Harm::Small | Harm::Large { .. } => {}
            }
        }
        let counted_by = self.started + COUNTING;
        match self.uncounted().filter(|_| self.is_on() && now < counted_by) {
            Some(kind) => {
                let why = format!(
                    "the brake waits, for up to a minute, to learn how many {} are being deleted",
                    kind.plural()
                );
                (Clearance::Held(Reason::Starting.waiting(why)), Some(counted_by))
            }
            None => (Clearance::Proceed, None),
        }
    }

    /// What has to be written for the ConfigMap to say what is so.
    pub(super) fn next_write(&self, changes: &HeldChanges) -> Option<WaveWrite> {
        let Some(wave) = &self.wave else {
            return match self.held_until() {
                Some(until) => Some(Wave::create(&self.note(), until)),
                None => (!changes.on_configmap.is_empty()).then(|| Wave::create_for(&changes.on_configmap)),
            };
        };
        let may_be_pending_after = |time: Timestamp| {
            self.uncounted().is_some() || self.pending.values().flatten().flatten().any(|since| *since > time)
        };
        if let Some(write) = wave.store_decision(may_be_pending_after) {
            return Some(write);
        }
        let has_other_counts = self.large_harms().next().is_some() && wave.note != self.note();
        let is_unshown = |until: &Timestamp| !wave.is_held || wave.shown_until < Some(*until) || has_other_counts;
        if let Some(until) = self.held_until().filter(is_unshown) {
            return Some(wave.hold(&self.note(), until.max(wave.shown_until.unwrap_or(until))));
        }
        match (self.is_over(), wave.serves(changes)) {
            (true, false) => Some(wave.delete()),
            (true, true) if wave.has_deletions() => Some(wave.clear()),
            _ => wave.show(changes),
        }
    }
}

#[cfg(test)]
mod tests {
    use fleet_shared::{resources::keys::APPROVE_LOSS, watch::Key};
    use serde_json::{Value, json};

    use super::*;
    use crate::controls::{Cause, State};

    const LIMITS: BrakeFlags =
        BrakeFlags { max_pipeline_deletions: 2, max_collector_deletions: 0, loss: LossLimit::OFF };

    fn second(number: i64) -> Timestamp {
        Timestamp::from_second(number).unwrap()
    }

    /// A controller that has started, found these deletions and `map`, and written all that it has to.
    fn started(map: &mut Value, deletions: &[i64]) -> Brake {
        let now = Instant::now();
        let mut brake = Brake::new(LIMITS, vec![Kind::Pipeline], "system", now);
        brake.count(Kind::Pipeline, deletions.iter().copied().map(second).collect(), now);
        loop {
            brake.set_wave(map.is_object().then(|| Wave::read(map)));
            match brake.next_write(&HeldChanges::default()) {
                Some(WaveWrite::Create(change) | WaveWrite::Patch(change)) => json_patch::merge(map, &change),
                Some(WaveWrite::Delete { .. }) => *map = Value::Null,
                None => return brake,
            }
        }
    }

    fn clearance(brake: &Brake, since: i64) -> Clearance {
        brake.clearance(second(since), Instant::now() + QUIET).0
    }

    #[test]
    fn a_decision_made_while_the_controller_is_down_covers_no_later_deletion_however_few() {
        for (word, outcome) in [("approve", Clearance::Proceed), ("orphan", Clearance::Orphan)] {
            let mut map = Value::Null;
            started(&mut map, &[1, 2, 3]);
            map["metadata"]["annotations"][DECISION] = json!(word);

            let brake = started(&mut map, &[1, 2, 3, 9]);

            assert_eq!(clearance(&brake, 3), outcome);
            assert!(matches!(clearance(&brake, 9), Clearance::Held(held) if held.reason == Reason::DeletionHeld));
            map["metadata"]["annotations"][DECISION] = json!(word);
            assert_eq!(clearance(&started(&mut map, &[9]), 9), outcome);
        }
    }

    #[test]
    fn a_decision_on_the_last_releases_configmap_covers_what_that_was_made_for() {
        let metadata = json!({"creationTimestamp": second(3), "annotations": {DECISION: "approve"}});
        let mut map = json!({"metadata": metadata, "data": {"held": "true"}});

        let brake = started(&mut map, &[1, 2, 3, 9]);

        assert_eq!(clearance(&brake, 3), Clearance::Proceed);
        assert!(matches!(clearance(&brake, 9), Clearance::Held(held) if held.reason == Reason::DeletionHeld));
    }

    fn holding(changes: &[&str]) -> HeldChanges {
        let state = State::new("system", LIMITS, Vec::new(), Instant::now());
        let key = Key::new("default", "racks");
        let held =
            |change: &&str| state.hold(Kind::ExternalAttributeSync, &key, Cause::Answer, "why".into(), (change, 20));
        HeldChanges { edits: 0, on_configmap: changes.iter().map(held).collect(), is_complete: true }
    }

    #[test]
    fn a_configmap_that_only_takes_approvals_of_changes_holds_no_deletion() {
        let mut brake = started(&mut Value::Null, &[1]);
        let answers = holding(&["an answer"]);
        let Some(WaveWrite::Create(map)) = brake.next_write(&answers) else { panic!("no ConfigMap is made") };

        brake.set_wave(Some(Wave::read(&map)));

        assert_eq!(clearance(&brake, 1), Clearance::Proceed);
        assert!(brake.next_write(&answers).is_none());
        assert!(matches!(brake.next_write(&holding(&[])), Some(WaveWrite::Delete { .. })));
    }

    #[test]
    fn a_spent_approval_is_taken_off_the_configmap_but_not_before_all_has_been_counted() {
        let mut brake = started(&mut Value::Null, &[]);
        let both = holding(&["spent", "waiting"]);
        let Some(WaveWrite::Create(mut map)) = brake.next_write(&both) else { panic!("no ConfigMap is made") };
        for held in &both.on_configmap {
            map["metadata"]["annotations"][format!("{APPROVE_LOSS}-{}", held.approval.subject)] = json!("22");
        }
        brake.set_wave(Some(Wave::read(&map)));

        assert!(brake.next_write(&HeldChanges::default()).is_none());
        let Some(WaveWrite::Patch(patch)) = brake.next_write(&holding(&["waiting"])) else { panic!("no patch") };
        json_patch::merge(&mut map, &patch);
        assert_eq!(Wave::read(&map).approvals, [both.on_configmap[1].approval.clone()]);
    }
}
