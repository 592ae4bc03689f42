//! What people, Fleet and bad luck can do, one step at a time.

use fleet_shared::{resources::Kind, watch::Key};
use serde_json::{Value, json};

use super::{fleet_wide::WIDE, losses::LossStep, rollouts::RolloutStep};

/// Objects, pipelines and collectors all take their names from here.
pub(super) const NAMES: [Name; 5] = ["a", "b", "c", "d", "e"];
/// The name of someone else's pipeline, and a key that no object asks for.
pub(super) const THEIRS: Name = "theirs";
/// Contents that Fleet refuses.
pub(super) const REFUSED: Name = "refused";
/// Contents that the controller does not keep in memory.
pub(super) const LARGE: Name = "large";

pub(super) type Name = &'static str;

/// The last name is that of an object in a namespace of its own.
pub(super) fn key(name: &str) -> Key {
    let namespace = match name {
        _ if WIDE.contains(&name) => "",
        "e" => "other",
        _ => "default",
    };
    Key::new(namespace, name)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pipeline {
    pub(super) name: Name,
    pub(super) contents: Name,
    pub(super) is_off: bool,
    pub(super) orphans: bool,
    pub(super) adopts: bool,
    /// Whether it reads `tier` and `zone`.
    pub(super) reads_two: bool,
}

impl Pipeline {
    pub(super) fn named(name: Name) -> Self {
        Self { name, contents: "one", ..Self::default() }
    }

    pub(super) fn text(&self) -> String {
        let padding = if self.contents == LARGE { 20_000 } else { 0 };
        format!("{}  {{ }} // {}.", self.contents, "-".repeat(padding))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Collector {
    pub(super) id: Name,
    pub(super) team: Option<Name>,
    pub(super) name: Option<Name>,
    pub(super) enabled: Option<bool>,
    pub(super) orphans: bool,
}

impl Collector {
    pub(super) fn of(id: Name) -> Self {
        Self { id, team: Some("red"), ..Self::default() }
    }
}

/// It sets one key on the collectors of one environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Policy {
    pub(super) env: Name,
    pub(super) key: Name,
    pub(super) value: Name,
    pub(super) priority: i32,
}

/// What a cluster-scoped policy or sync adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) overridable: bool,
    pub(super) orphans: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spec {
    Pipeline(Pipeline),
    Collector(Collector),
    Policy(Policy),
    /// It sets `rack` on the collectors with `env=prod`.
    Sync,
    ClusterPolicy(Policy, Terms),
    ClusterSync(Terms),
}

impl Spec {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Pipeline(_) => Kind::Pipeline,
            Self::Collector(_) => Kind::Collector,
            Self::Policy(_) => Kind::RemoteAttributePolicy,
            Self::Sync => Kind::ExternalAttributeSync,
            Self::ClusterPolicy(..) => Kind::ClusterAttributePolicy,
            Self::ClusterSync(_) => Kind::ClusterAttributeSync,
        }
    }

    pub(super) fn terms(&self) -> Option<Terms> {
        if let Self::ClusterPolicy(_, terms) | Self::ClusterSync(terms) = self { Some(*terms) } else { None }
    }

    /// The attribute that it sets.
    pub(super) fn key(&self) -> Option<Name> {
        match self {
            Self::Pipeline(_) => None,
            Self::Collector(collector) => collector.team.map(|_| "team"),
            Self::Policy(policy) | Self::ClusterPolicy(policy, _) => Some(policy.key),
            Self::Sync | Self::ClusterSync(_) => Some("rack"),
        }
    }

    /// The keys and values that it may set.
    pub(super) fn attributes(&self) -> Vec<(Name, Name)> {
        match self {
            Self::Pipeline(_) => Vec::new(),
            Self::Collector(collector) => Vec::from_iter(collector.team.map(|team| ("team", team))),
            Self::Policy(policy) | Self::ClusterPolicy(policy, _) => vec![(policy.key, policy.value)],
            Self::Sync | Self::ClusterSync(_) => ["first", "red", "green", "blue"].map(|rack| ("rack", rack)).into(),
        }
    }

    pub(super) fn orphans(&self) -> bool {
        matches!(
            self,
            Self::Pipeline(Pipeline { orphans: true, .. }) | Self::Collector(Collector { orphans: true, .. })
        ) || self.terms().is_some_and(|terms| terms.orphans)
    }

    /// The same, with what is fixed for the life of an object taken from `before`.
    pub(super) fn as_edit_of(self, before: Self) -> Self {
        match (self, before) {
            (Self::Pipeline(new), Self::Pipeline(old)) => Self::Pipeline(Pipeline { adopts: old.adopts, ..new }),
            (Self::Collector(new), Self::Collector(old)) => Self::Collector(Collector { id: old.id, ..new }),
            _ => self,
        }
    }

    pub(super) fn annotations(&self) -> Value {
        match self {
            Self::Pipeline(Pipeline { adopts: true, .. }) => {
                json!({"fleetmanagement.grafana.com/import-mode": "adopt"})
            }
            _ => json!({}),
        }
    }

    pub(super) fn to_json(self) -> Value {
        let deletion_policy = if self.orphans() { "Orphan" } else { "Delete" };
        let with_terms = |kin: Self, terms: Terms| {
            let mut spec = kin.to_json();
            json_patch::merge(&mut spec, &json!({"overridable": terms.overridable, "deletionPolicy": deletion_policy}));
            spec
        };
        match self {
            Self::ClusterPolicy(policy, terms) => with_terms(Self::Policy(policy), terms),
            Self::ClusterSync(terms) => with_terms(Self::Sync, terms),
            Self::Pipeline(pipeline) => json!({
                "matchers": if pipeline.reads_two { json!(["tier=red", "zone=red"]) } else { json!([]) },
                "name": pipeline.name,
                "contents": pipeline.text(),
                "enabled": !pipeline.is_off,
                "deletionPolicy": deletion_policy,
            }),
            Self::Collector(collector) => json!({
                "id": collector.id,
                "name": collector.name.unwrap_or_default(),
                "enabled": collector.enabled,
                "remoteAttributes": collector.team.map_or(json!({}), |team| json!({"team": team})),
                "deletionPolicy": deletion_policy,
            }),
            Self::Policy(Policy { env, key, value, priority }) => json!({
                "selector": {"matchers": [format!("env={env}")]},
                "attributes": {key: value},
                "priority": priority,
            }),
            Self::Sync => json!({
                "source": {"kind": "HTTP", "http": {"url": "https://inventory.example.com"}},
                "schedule": "24h",
                "selector": {"matchers": ["env=prod"]},
                "mapping": {"collectorIDField": "id", "attributeFields": {"rack": "rack"}},
                "allowEmptyResults": true,
            }),
        }
    }
}

/// How Fleet treats a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// A 500, before anything is done.
    Breaks,
    /// The call takes effect, and its answer is lost.
    LosesAnswer,
    Throttles,
    RefusesToken,
}

/// A step that does not fit the moment does nothing, so that any may be left out of a story.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    // In the cluster.
    Apply(Name, Spec),
    /// Applies a plain object of the kind under each name that is free.
    Populate(Kind),
    Delete(Kind, Name),
    DeleteAll(Kind),
    Freeze,
    Thaw,
    /// Waits a little for a wave to be held, and answers `approve` or `orphan`.
    Decide(Name),
    /// Sets a collector's rack in the source, which is then due.
    SetRack(Name, Option<Name>),

    Rollout(RolloutStep),
    Loss(LossStep),

    // In Fleet, by hand.
    EditPipeline(Name),
    RemovePipeline(Name),
    /// Makes a copy with another name and the same metadata.
    CopyPipeline(Name),
    LoseStamp(Name),
    /// Sets or removes a key of a collector.
    SetAttribute(Name, Name, Option<Name>),
    Rename(Name),
    SwitchOff(Name),
    /// A collector reports this environment, for the first time or anew.
    Register(Name, Name),
    Leave(Name),
    /// The collectors that have changed last are read.
    FindNewcomers,

    // Faults. Each ends with the next `Settle` at the latest.
    /// For so many calls.
    FleetFails(Failure, u32),
    /// For so many writes.
    WritesFail(Failure, u32),
    /// Fleet refuses every write that names this collector.
    Jam(Name),
    /// So many lists of each service have nothing in them.
    EmptyLists(u32),
    /// The next list of each service lacks what has this name.
    PartialList(Name),
    /// So many writes to the cluster fail, and every other of those takes effect all the same.
    ClusterFails(u32),
    /// No status or finalizer can be written.
    ObjectsStall,
    SourceFails,
    /// `kill -9`, and a start so many milliseconds later.
    Crash(u64),
    /// The same, as the next write reaches Fleet.
    CrashAtWrite(u64),

    // Time.
    Wait(u64),
    /// Both services are listed, as if the time between lists were over.
    Resync,
    /// All faults end, all that is held is approved, and everything has to come right.
    Settle,
    /// After settling, nothing may be written through lists and a restart.
    Rest,
}
