//! Every reason that a condition or an event can have. `docs/conditions.md` explains each.

use strum::{EnumString, IntoStaticStr};

/// Its name is what users see, so it never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub(crate) enum Reason {
    // All is well.
    Installed,
    Loaded,
    Matched,
    ReadOnly,
    Resolved,
    Synced,
    Valid,

    // Something else has to happen first.
    Applying,
    AttributeMissing,
    AwaitingApproval,
    AwaitingCollectors,
    ChangeHeld,
    CollectorControllerOff,
    Conflict,
    Contested,
    DeletionHeld,
    Drifted,
    ExportMissing,
    ExporterMissing,
    ExporterOutOfReach,
    Frozen,
    HealthUnknown,
    Installing,
    NamespaceMissing,
    NoMatch,
    NotRegistered,
    RollingOut,
    SecretMissing,
    SpireInUse,
    SpireMissing,
    Starting,
    WrongSignal,

    // A call has failed.
    ApplyFailed,
    DeleteFailed,
    ListCollectorsFailed,
    ListFailed,
    ListPipelinesFailed,
    LoadFailed,
    SourceFailed,
    StaleProcessingFailed,
    SyncFailed,
    UpsertFailed,

    // Only other input can help.
    InvalidConfig,
    InvalidSchedule,
    InvalidSelector,
    ParseError,
    RolledBack,
    Stalled,
    ValidationError,

    // Whether a list in status is cut.
    ConflictListTruncated,
    ConflictsTruncated,
    MatchedIDsTruncated,
    NoConflictsTruncated,
    NotTruncated,
    OwnedKeysExceeded,

    // Events only.
    AttributesUpdated,
    Created,
    Deleted,
    Discovered,
    DriftRepaired,
    Failed,
    HandedOver,
    Orphaned,
    PipelineConflict,
    PipelineDiscovered,
    PipelinePruned,
    Promoted,
    Pruned,
    RateLimited,
    RecordsUnused,
    Recreated,
    Truncated,
    TruncatedConflicts,
    Updated,
    ValidationFailed,
    ValuesSkipped,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

impl PartialEq<Reason> for &str {
    fn eq(&self, reason: &Reason) -> bool {
        *self == reason.name()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use fleet_shared::conditions::{DELIVERED, DEPENDENCIES_MET, READY, RECONCILING};
    use strum::VariantNames;

    use super::Reason;

    #[test]
    fn the_manual_lists_exactly_the_reasons_that_there_are() {
        let page = include_str!("../../docs/conditions.md");
        let is_name = |word: &&str| word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic);
        let listed: BTreeSet<&str> = page.split('`').skip(1).step_by(2).filter(is_name).collect();

        let known: BTreeSet<&str> =
            Reason::VARIANTS.iter().copied().chain([DELIVERED, DEPENDENCIES_MET, READY, RECONCILING]).collect();

        assert_eq!(known.symmetric_difference(&listed).collect::<Vec<_>>(), [&""; 0]);
    }
}
