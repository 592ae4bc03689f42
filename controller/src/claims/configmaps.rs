//! Runs the store's errands on ConfigMaps in the controller's namespace.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::{Errand, Outcome};
use crate::cluster::{
    maps::{Label, delete, list, save},
    words,
};

const PAGE_LABEL: Label = Label { key: "fleetmanagement.grafana.com/claims", value: "attributes" };
const JOURNAL_LABEL: &str = "fleetmanagement.grafana.com/journal";
const WRITES_AT_ONCE: usize = 4;

pub(crate) async fn perform(maps: Api<ConfigMap>, errand: Errand) -> Outcome {
    let outcome = match errand {
        Errand::Load => load(&maps).await,
        Errand::DropJournal(names) => drop_journal(&maps, names).await,
        Errand::Save(pages) => {
            let writes = stream::iter(pages).map(|page| save(&maps, PAGE_LABEL, page));
            Ok(Outcome::Saved(writes.buffer_unordered(WRITES_AT_ONCE).collect().await))
        }
    };
    outcome.unwrap_or_else(|error| Outcome::Failed(words(&error)))
}

async fn load(maps: &Api<ConfigMap>) -> kube::Result<Outcome> {
    Ok(Outcome::Loaded { pages: list(maps, PAGE_LABEL.key).await?, journal: list(maps, JOURNAL_LABEL).await? })
}

async fn drop_journal(maps: &Api<ConfigMap>, names: Vec<String>) -> kube::Result<Outcome> {
    for name in names {
        delete(maps, &name, None).await?;
    }
    Ok(Outcome::JournalDropped)
}
