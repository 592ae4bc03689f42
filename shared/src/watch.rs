//! Follows objects in the cluster without keeping them, so that each user keeps only what it needs.

use std::{borrow::Cow, collections::HashMap, fmt, sync::Arc};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

/// Names an object among those of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The namespace; empty for a cluster-scoped kind.
    pub namespace: Arc<str>,
    /// The name.
    pub name: Arc<str>,
}

impl Key {
    /// The key of the object `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.namespace, if self.namespace.is_empty() { "" } else { "/" }, self.name)
    }
}

/// An object as JSON text. It is parsed apart from its list, so a broken one spoils no other.
#[derive(Clone)]
pub struct Stored {
    identity: Box<ObjectMeta>,
    json: Box<RawValue>,
}

impl Stored {
    /// Parses the object, or as much of it as `T` asks for.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.json.get())
    }

    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key::new(
            self.identity.namespace.as_deref().unwrap_or_default(),
            self.identity.name.as_deref().unwrap_or_default(),
        )
    }
}

/// Leaves the text out, because it may be a Secret's.
impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored({})", self.key())
    }
}

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str::<Object>(json.get()).map_err(D::Error::custom)?.metadata;
        Ok(Self { identity: Box::new(ObjectMeta { name, namespace, resource_version, ..Default::default() }), json })
    }
}

impl Resource for Stored {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

/// News from a watch.
#[derive(Debug)]
pub enum Change {
    /// The object exists, and now looks like this.
    Applied(Key, Stored),
    /// The object is gone.
    Removed(Key),
    /// Everything that existed at the start has been reported. Sent once.
    Warm,
}

/// One handle for each of `namespaces`, or one for the whole cluster if there are none.
pub fn apis(client: &Client, resource: &ApiResource, namespaces: &[String]) -> Vec<Api<Stored>> {
    match namespaces {
        [] => vec![Api::all_with(client.clone(), resource)],
        some => some.iter().map(|namespace| Api::namespaced_with(client.clone(), namespace, resource)).collect(),
    }
}

/// Reports every object and every later change. It retries for ever, and logs what fails.
pub fn changes(
    client: &Client,
    resource: &ApiResource,
    namespaces: &[String],
    config: watcher::Config,
) -> BoxStream<'static, Change> {
    let apis = apis(client, resource, namespaces);
    let mut cold = apis.len();
    let follow = |api| {
        let (mut tracker, kind) = (Tracker::default(), resource.kind.clone());
        let events = watcher::watcher(api, config.clone().page_size(250)).default_backoff();
        let changes = events.flat_map(move |event| {
            let logged = event.inspect_err(|error| tracing::warn!(kind, %error, "cannot watch; trying again"));
            stream::iter(logged.map(|event| tracker.translate(event)).unwrap_or_default())
        });
        changes.boxed()
    };
    let keep = move |change: &Change| {
        let warm = matches!(change, Change::Warm);
        cold -= usize::from(warm);
        std::future::ready(!warm || cold == 0)
    };
    stream::select_all(apis.into_iter().map(follow)).filter(keep).boxed()
}

/// Finds the objects that went while the watch was broken: those that a new list does not have.
#[derive(Default)]
struct Tracker {
    lists: u32,
    last_listed: HashMap<Key, u32>,
    warm: bool,
}

impl Tracker {
    fn translate(&mut self, event: Event<Stored>) -> Vec<Change> {
        match event {
            Event::Init => {
                self.lists += 1;
                Vec::new()
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let entry = self.last_listed.entry(object.key());
                let key = entry.key().clone();
                entry.insert_entry(self.lists);
                vec![Change::Applied(key, object)]
            }
            Event::Delete(object) => {
                self.last_listed.remove(&object.key());
                vec![Change::Removed(object.key())]
            }
            Event::InitDone => {
                let gone =
                    self.last_listed.extract_if(|_, list| *list != self.lists).map(|(key, _)| Change::Removed(key));
                gone.chain((!std::mem::replace(&mut self.warm, true)).then_some(Change::Warm)).collect()
            }
        }
    }
}
