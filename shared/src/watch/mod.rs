//! Follows objects in the cluster without keeping them, so that each user keeps only what it needs.

mod follower;

use std::{borrow::Cow, fmt, sync::Arc};

use follower::{Follower, Timing};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher,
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

    fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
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
        Key::of(&self.identity)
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
            uid: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version, uid } =
            serde_json::from_str::<Object>(json.get()).map_err(D::Error::custom)?.metadata;
        Ok(Self {
            identity: Box::new(ObjectMeta { name, namespace, resource_version, uid, ..Default::default() }),
            json,
        })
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

/// Reports every object and every later change. It retries for ever, logs what fails, and is never wrong for long.
pub fn changes(
    client: &Client,
    resource: &ApiResource,
    namespaces: &[String],
    config: watcher::Config,
) -> BoxStream<'static, Change> {
    let apis = apis(client, resource, namespaces);
    let mut cold = apis.len();
    let follow = |api| {
        let follower = Follower::new(api, &resource.kind, config.clone(), Timing::USUAL);
        let batches = stream::unfold(follower, async |mut follower| Some((follower.next().await, follower)));
        batches.flat_map(stream::iter).boxed()
    };
    let keep = move |change: &Change| {
        let warm = matches!(change, Change::Warm);
        cold -= usize::from(warm);
        std::future::ready(!warm || cold == 0)
    };
    stream::select_all(apis.into_iter().map(follow)).filter(keep).boxed()
}
