//! Runs the store's errands on ConfigMaps in the controller's namespace.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::{Errand, Outcome, page};
use crate::cluster::{
    in_time,
    maps::{Label, Stored, delete, list, save},
    words,
};

const PAGE_LABEL: Label = Label { key: "fleetmanagement.grafana.com/claims", value: "attributes" };
const JOURNAL_LABEL: &str = "fleetmanagement.grafana.com/journal";
const WRITES_AT_ONCE: usize = 4;
const READS_AT_ONCE: usize = 10;
/// The pages that the chart's role for commands names. They hold 400,000 collectors.
const NAMED_PAGES: u16 = 100;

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

/// Reads the pages by name, for someone who may not list ConfigMaps. It goes on past the named ones while there are more.
pub(crate) async fn read_pages(maps: &Api<ConfigMap>) -> kube::Result<Vec<Stored>> {
    let read = async |number| in_time(maps.get_opt(&page::name(number))).await;
    let mut pages: Vec<_> = stream::iter(0..NAMED_PAGES).map(read).buffered(READS_AT_ONCE).try_collect().await?;
    while let (Some(Some(_)), Ok(number)) = (pages.last(), u16::try_from(pages.len())) {
        pages.push(read(number).await?);
    }
    Ok(pages.into_iter().flatten().map(Stored::from).collect())
}
