//! `fleet-controller preview`: what a sync would match, and why the rest would not. Status may not show that.

mod near;

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use fleet_shared::{
    resources::{ClusterAttributeSyncSpec, ExternalAttributeSyncSpec, Kind},
    text::{counted, printable},
    watch::{Key, Stored},
};

use self::near::Near;
use super::{controller::Controller, listing::list, overlay::Overlay, terminal::Output};
use crate::{
    attributes::{
        collector::CollectorObject,
        layers::{Lookup, Sync},
        selector::Subject,
    },
    cluster::Cluster,
    flags::{Flags, PreviewOptions},
    fleet::{Fleet, RemoteCollector, snapshot::Items},
    interned::Text,
    sources::{Harvest, Sources},
};

/// The most lines in each section.
const SHOWN: usize = 10;

pub(super) async fn run(options: &PreviewOptions, flags: &Flags, fleet: &Fleet) -> Result<Output> {
    let controller = Controller::find(flags).await?;
    let cluster = &controller.cluster;
    let namespace = flags.own_namespace(cluster);
    let mut files = Overlay::read(&options.files, &namespace)?;
    let mut syncs = Vec::new();
    for kind in [Kind::ClusterAttributeSync, Kind::ExternalAttributeSync] {
        syncs.extend(files.take_new(kind).into_iter().map(|(key, object)| (kind, key, object)));
    }
    ensure!(!syncs.is_empty(), "the files hold no ClusterAttributeSync or ExternalAttributeSync");
    let secret = options.secret_dir.as_deref().map(read_secret).transpose()?;
    let sources =
        Sources::new(&cluster.client, &flags.sources, 1).in_namespace(controller.namespace().unwrap_or(&namespace));
    let collectors = list::<RemoteCollector>(fleet).await?;

    let mut lines = Vec::new();
    let mut is_all_used = true;
    for (kind, key, mut object) in syncs {
        let spec = serde_json::from_value::<ClusterAttributeSyncSpec>(object["spec"].take())?.sync;
        let fetched = sources.fetch_once(&key, &spec, secret.clone()).await;
        let harvest = fetched.map_err(|why| anyhow!("the {kind} {key}: {why}"))?;
        let in_scope = in_scope(cluster, &key, &collectors).await?;
        let preview = Preview::of(&key, &spec, harvest, &in_scope, &collectors)?;
        is_all_used &= preview.is_all_used;
        lines.extend([format!("{kind} {key}")].into_iter().chain(preview.lines).chain([String::new()]));
    }
    lines.pop();
    Ok((lines.iter().map(|line| printable(line) + "\n").collect(), u8::from(!is_all_used)))
}

fn read_secret(folder: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut data = BTreeMap::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().filter(|_| path.is_file()) {
            let value = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            data.insert(name.to_string_lossy().into(), value);
        }
    }
    Ok(data)
}

/// The collectors that a sync could select. A namespaced one needs a Collector beside it.
async fn in_scope(
    cluster: &Cluster,
    sync: &Key,
    collectors: &Items<RemoteCollector>,
) -> Result<Items<RemoteCollector>> {
    let mut in_scope = collectors.clone();
    if !sync.namespace.is_empty() {
        let beside = Cluster { namespaces: vec![sync.namespace.to_string()], ..cluster.clone() };
        in_scope.clear();
        let visit = |stored: Stored| {
            let object = CollectorObject::read(stored.key(), &stored);
            in_scope.extend(object.and_then(|object| Some((object.id.clone(), collectors.get(&object.id)?.clone()))));
        };
        beside.each(Kind::Collector, visit).await?;
    }
    Ok(in_scope)
}

struct Preview {
    lines: Vec<String>,
    is_all_used: bool,
}

impl Preview {
    fn of(
        key: &Key,
        spec: &ExternalAttributeSyncSpec,
        harvest: Harvest,
        in_scope: &Items<RemoteCollector>,
        collectors: &Items<RemoteCollector>,
    ) -> Result<Self> {
        let Harvest { records, seen, skipped, missing_fields, .. } = harvest;
        let mut sync = Sync::new(key, spec, &Default::default());
        sync.selector.matchers.as_ref().map_err(|why| anyhow!("the selector of {key}: {why}"))?;
        let mut unmatched = BTreeMap::<Text, u32>::new();
        for (key, record) in &records {
            if record.namesakes.is_empty() {
                unmatched.insert(key.clone(), record.count);
            }
            let usable = record.namesakes.iter().filter(|(_, namesake)| namesake.count > 0);
            unmatched.extend(usable.map(|(name, namesake)| (name.clone(), namesake.count)));
        }
        let usable = unmatched.values().sum::<u32>() as usize;
        let repeated: Vec<_> = unmatched
            .iter()
            .filter(|(_, count)| **count > 1)
            .map(|(name, count)| format!("{name:?} has {count} records"))
            .collect();
        sync.take_records(records.into());

        let mut matches = Vec::new();
        let mut ambiguous = Vec::new();
        for subject in in_scope.values().map(|remote| Subject::of(remote)) {
            if sync.selector.selects(subject) != Some(true) {
                continue;
            }
            let (name, record) = match sync.look_up(subject) {
                Lookup::Found(name, record) => (name, record),
                Lookup::Ambiguous(record) => {
                    let names: Vec<_> =
                        record.namesakes.iter().take(SHOWN).map(|(name, _)| format!("{name:?}")).collect();
                    ambiguous.push(format!("{}: {}", subject.id, names.join(", ")));
                    continue;
                }
                Lookup::Missing => continue,
            };
            unmatched.remove(name);
            let values: Vec<_> = record.attributes.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
            matches.push(format!("{}: {}", subject.id, values.join(", ")));
        }
        let without_match = unmatched.values().sum::<u32>() as usize;
        let near = Near::of(unmatched.keys().take(SHOWN), &sync, in_scope, collectors);
        let misses = unmatched.keys().take(SHOWN).map(|name| format!("{name:?}: {}", near.explain(name)));
        let hint = |name: &String| match name.contains('.') && !spec.mapping.nested_fields {
            true => format!("{name}: if it is a path, set mapping.nestedFields"),
            false => name.clone(),
        };

        let headline = format!(
            "  {}: {} used, {without_match} without a match, {} without the ID or a field",
            counted(seen, "record"),
            usable - without_match,
            seen - usable
        );
        let mut preview = Self { lines: vec![headline], is_all_used: usable - without_match == seen };
        preview.is_all_used &= missing_fields.is_empty() && skipped.is_empty() && ambiguous.is_empty();
        preview.section("Collectors that would get attributes", matches.len(), matches);
        preview.section("Collectors that several records fit, and none exactly", ambiguous.len(), ambiguous);
        preview.section("Records without a match", unmatched.len(), misses);
        preview.section("Fields that no record has", missing_fields.len(), missing_fields.iter().map(hint));
        let refusals = skipped.iter().map(|(name, key, why)| format!("{key} of {name:?}: {why}"));
        preview.section("Values that Fleet would refuse", skipped.len(), refusals);
        preview.section("Repeated records, of which the last wins", repeated.len(), repeated);
        Ok(preview)
    }

    fn section(&mut self, title: &str, count: usize, lines: impl IntoIterator<Item = String>) {
        if count == 0 {
            return;
        }
        self.lines.extend([String::new(), format!("{title} ({count})")]);
        self.lines.extend(lines.into_iter().take(SHOWN).map(|line| format!("  {line}")));
        self.lines.extend((count > SHOWN).then(|| format!("  and {} more", count - SHOWN)));
    }
}
