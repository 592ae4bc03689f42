//! A change that waits for a person, and how to approve it.

use fleet_shared::{
    resources::{Kind, keys::APPROVE_LOSS},
    watch::Key,
};

use super::{Approval, wave::WAVE};
use crate::{reason::Reason, setback::Setback};

/// What kind of change it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// An annotation on its object approves it. The others are approved on the brake's ConfigMap.
    Edit,
    /// The edits of many Collectors at once.
    Edits,
    Answer,
    /// Of a namespaced policy or sync.
    Deletion,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HeldChange {
    pub(crate) kind: Kind,
    pub(crate) key: Key,
    pub(crate) cause: Cause,
    /// What it would take away.
    pub(crate) why: String,
    /// How many collectors lose by it, and the approval to offer.
    pub(super) lost: usize,
    pub(crate) approval: Approval,
    /// The namespace of the object that takes the annotation.
    pub(super) namespace: String,
}

impl HeldChange {
    pub(crate) fn of_edit(kind: Kind, key: &Key, why: String, approval: Approval) -> Self {
        let namespace = key.namespace.to_string();
        Self { kind, key: key.clone(), cause: Cause::Edit, why, lost: approval.ceiling, approval, namespace }
    }

    pub(crate) fn is_on_configmap(&self) -> bool {
        self.cause != Cause::Edit
    }

    /// The command that approves it.
    pub(crate) fn command(&self) -> String {
        let Self { kind, key, approval, namespace, .. } = self;
        let scope = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
        let target = match self.cause {
            Cause::Edit => format!("{}/{} {APPROVE_LOSS}={approval}", kind.short_name(), key.name),
            _ => format!("configmap {WAVE} {APPROVE_LOSS}-{}={}", approval.subject, approval.ceiling),
        };
        format!("kubectl{scope} annotate --overwrite {target}")
    }

    pub(crate) fn setback(&self) -> Setback {
        let meanwhile = match self.cause {
            Cause::Edit | Cause::Edits => "Fleet keeps what it has. Revert it, or approve it with",
            Cause::Answer => "the last good attributes stay. If that is meant",
            Cause::Deletion => "Fleet keeps what it has. Apply it again, or approve it with",
        };
        Reason::ChangeHeld.waiting(format!("{}, so {meanwhile}: {}", self.why, self.command()))
    }
}

/// The changes that a reconciler holds for their losses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeldChanges {
    /// How many objects have an edit that is held.
    pub(crate) edits: usize,
    pub(crate) on_configmap: Vec<HeldChange>,
    /// Whether all that it could hold has been judged.
    pub(crate) is_complete: bool,
}

impl HeldChanges {
    pub(super) fn count(&self, cause: Cause) -> usize {
        match cause {
            Cause::Edit => self.edits,
            _ => self.on_configmap.iter().filter(|held| held.cause == cause).count(),
        }
    }
}
