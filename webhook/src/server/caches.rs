//! What the server knows of the cluster, kept current by watches.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fleet_shared::{
    mesh::Layout,
    resources::{AdmissionRule, GROUP, Kind, Mesh, TenantPolicy},
    watch::{self, Change, Stored},
};
use futures::StreamExt;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::Namespace,
};
use kube::{Api, Client, api::ApiResource};

use crate::{
    admission::{self, Facts, Request},
    contents::alloy,
    flags::Flags,
    rules::custom::CustomRule,
    tenancy::{self, Policy, Tenancy},
};

/// Leaves time for two such calls within the API server's 5 s.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

type Labels = BTreeMap<String, String>;

/// The objects of one cluster-scoped kind, by name.
struct Cache<T> {
    objects: RwLock<BTreeMap<Arc<str>, Arc<T>>>,
    warm: AtomicBool,
}

impl<T: Send + Sync + 'static> Cache<T> {
    fn follow(client: &Client, resource: &ApiResource, read: fn(&str, &Stored) -> serde_json::Result<T>) -> Arc<Self> {
        let cache = Arc::new(Self { objects: RwLock::default(), warm: AtomicBool::new(false) });
        let (filled, mut changes) = (Arc::clone(&cache), watch::changes(client, resource, &[], Default::default()));
        tokio::spawn(async move {
            let objects = || filled.objects.write().unwrap_or_else(PoisonError::into_inner);
            while let Some(change) = changes.next().await {
                match change {
                    Change::Applied(key, stored) => match tokio::task::block_in_place(|| read(&key.name, &stored)) {
                        Ok(object) => drop(objects().insert(key.name, Arc::new(object))),
                        Err(error) => {
                            tracing::error!(%key, %error, "cannot read this object; its last readable version stays in force")
                        }
                    },
                    Change::Removed(key) => drop(objects().remove(&key.name)),
                    Change::Warm => filled.warm.store(true, Ordering::Release),
                }
            }
        });
        cache
    }

    fn is_warm(&self) -> bool {
        self.warm.load(Ordering::Acquire)
    }

    fn get(&self, name: &str) -> Option<Arc<T>> {
        self.objects.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    fn those(&self, wanted: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.objects
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .filter(|object| wanted(object))
            .cloned()
            .collect()
    }
}

pub(super) struct Caches {
    client: Client,
    rules: Arc<Cache<CustomRule>>,
    namespaces: Arc<Cache<Labels>>,
    policies: Option<Arc<Cache<Policy>>>,
    meshes: Option<Arc<Cache<Layout>>>,
    controller_user: Option<String>,
    alloy: alloy::Settings,
}

impl Caches {
    pub(super) fn follow(client: &Client, flags: &Flags) -> Arc<Self> {
        let policies = || {
            Cache::follow(client, &Kind::TenantPolicy.resource(), |name, stored| {
                Ok(Policy::new(name, &stored.parse::<TenantPolicy>()?.spec))
            })
        };
        let meshes = || {
            Cache::follow(client, &Kind::Mesh.resource(), |name, stored| {
                let Mesh { metadata, spec, .. } = stored.parse()?;
                Ok(Layout {
                    name: name.into(),
                    created: metadata.creation_timestamp.map(|at| at.0).unwrap_or_default(),
                    spec,
                })
            })
        };
        Arc::new(Self {
            client: client.clone(),
            rules: Cache::follow(client, &Kind::AdmissionRule.resource(), |name, stored| {
                Ok(CustomRule::new(name, &stored.parse::<AdmissionRule>()?.spec))
            }),
            namespaces: Cache::follow(client, &ApiResource::erase::<Namespace>(&()), |_, stored| {
                Ok(stored.parse::<Namespace>()?.metadata.labels.unwrap_or_default())
            }),
            policies: flags.controllers.enable_tenant_policy_enforcement.then(policies),
            meshes: flags.controllers.enable_mesh_controller.then(meshes),
            controller_user: flags.controller_user.clone(),
            alloy: flags.alloy,
        })
    }

    pub(super) fn are_warm(&self) -> bool {
        self.rules.is_warm()
            && self.namespaces.is_warm()
            && self.policies.as_ref().is_none_or(|policies| policies.is_warm())
            && self.meshes.as_ref().is_none_or(|meshes| meshes.is_warm())
    }

    /// The Mesh whose sidecar the pods of this namespace get.
    pub(super) fn mesh_watching(&self, namespace: &str) -> Option<Arc<Layout>> {
        let watching =
            self.meshes.as_ref()?.those(|mesh| mesh.spec.watch_namespaces.iter().any(|name| name == namespace));
        watching.into_iter().filter(|mesh| mesh.faults().is_empty()).min_by(|a, b| a.seniority().cmp(&b.seniority()))
    }

    /// Calls the API server only for a namespace newer than the cache, or a discovery with a target.
    pub(super) async fn facts(&self, request: &Request) -> Facts {
        let name = request.user.username.as_str();
        let exempt = tenancy::CONTROL_PLANE.contains(&name) || self.controller_user.as_deref() == Some(name);
        let policies = self.policies.as_ref().filter(|_| !exempt).map(|policies| policies.those(|_| true));
        let mut facts = Facts {
            rules: self.rules.those(|rule| rule.judges(request.kind)),
            tenancy: policies.map(Tenancy),
            alloy: self.alloy,
            ..Facts::default()
        };

        if let Some(meshes) = self.meshes.as_ref().filter(|_| request.kind == Kind::Mesh) {
            facts.meshes = meshes.those(|_| true);
        }

        let mut policies = facts.tenancy.iter().flat_map(|tenancy| &tenancy.0);
        let labels_matter = facts.rules.iter().any(|rule| rule.reads_namespace())
            || policies.any(|policy| policy.reads_namespace() && policy.binds(&request.user));
        if labels_matter && !request.namespace.is_empty() {
            facts.namespace_labels = self.labels(&request.namespace).await;
        }
        if let Some(target) = request.foreign_target().filter(|_| request.change() == admission::Change::Substance) {
            let deletion = async { if request.prunes() { self.may(request, "delete", target).await } else { Ok(()) } };
            facts.target_refusal = futures::try_join!(self.may(request, "create", target), deletion).err();
        }
        facts
    }

    async fn labels(&self, namespace: &str) -> Result<Arc<Labels>, String> {
        if let Some(labels) = self.namespaces.get(namespace) {
            return Ok(labels);
        }
        if !fleet_shared::manifests::is_namespace_name(namespace) {
            return Err("the namespace has no valid name".into());
        }
        let found = bounded(Api::<Namespace>::all(self.client.clone()).get(namespace)).await;
        found
            .map(|found| Arc::new(found.metadata.labels.unwrap_or_default()))
            .map_err(|why| format!("cannot read the namespace: {why}"))
    }

    async fn may(&self, request: &Request, verb: &str, target: &str) -> Result<(), String> {
        let created = if request.kind == Kind::CollectorDiscovery { Kind::Collector } else { Kind::Pipeline };
        let user = request.user.clone();
        let spec = SubjectAccessReviewSpec {
            user: Some(user.username),
            uid: Some(user.uid),
            groups: Some(user.groups),
            extra: Some(user.extra),
            resource_attributes: Some(ResourceAttributes {
                group: Some(GROUP.into()),
                resource: Some(created.plural().into()),
                namespace: Some(target.into()),
                verb: Some(verb.into()),
                ..Default::default()
            }),
            non_resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        match bounded(Api::all(self.client.clone()).create(&Default::default(), &review)).await {
            Ok(answer) if answer.status.as_ref().is_some_and(|status| status.allowed) => Ok(()),
            Ok(_) => {
                Err(format!("you may not {verb} {} in {target}, so neither may a discovery of yours", created.plural()))
            }
            Err(why) => Err(format!("cannot check your rights in {target}: {why}")),
        }
    }
}

async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|_| "the API server did not answer in time")?
        .map_err(|error| error.to_string())
}
