//! The CRDs, the controller's rights, and the webhook.

use fleet_shared::resources::{API_VERSION, GROUP, Kind};
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use kube::{
    Api,
    api::{DynamicObject, PostParams},
};
use serde_json::{Value, from_value, json};

use super::findings::Findings;
use crate::{
    cluster::{Cluster, has_code, in_time, words},
    commands::controller::Controller,
    flags::Flags,
};

pub(super) async fn check(controller: &Controller<'_>, account: Option<&str>, findings: &mut Findings) {
    let cluster = &controller.cluster;
    match (controller.why_unknown(), controller.namespace()) {
        (None, Some(namespace)) => {
            _ = findings.check("settings", Ok(format!("those of the controller in {namespace}")))
        }
        (why, _) => findings.note("settings", &why.unwrap_or_default()),
    }
    if findings.check("CRDs", definitions(cluster).await) {
        webhook(cluster, &controller.flags().own_namespace(cluster), findings).await;
    }
    findings.check("RBAC", rights(controller, account).await);
}

async fn definitions(cluster: &Cluster) -> Result<String, String> {
    let served = match in_time(cluster.client.list_api_group_resources(API_VERSION)).await {
        Ok(group) => group.resources,
        Err(error) if has_code(&error, 404) => Vec::new(),
        Err(error) => return Err(format!("cannot ask the API server: {}; check KUBECONFIG", words(&error))),
    };
    let missing: Vec<_> = Kind::ALL
        .map(Kind::plural)
        .into_iter()
        .filter(|plural| served.iter().all(|kind| kind.name != *plural))
        .collect();
    match missing[..] {
        [] => Ok(format!("all {} are served", Kind::ALL.len())),
        _ => Err(format!(
            "{} are not served; install the chart with crds.install, or apply deploy/chart/definitions",
            missing.join(", ")
        )),
    }
}

/// A dry run of a broken Pipeline has to come back with the webhook's own refusal.
async fn webhook(cluster: &Cluster, own_namespace: &str, findings: &mut Findings) {
    let namespace = cluster.namespaces.first().map_or(own_namespace, String::as_str);
    let api = Api::namespaced_with(cluster.client.clone(), namespace, &Kind::Pipeline.resource());
    let broken =
        DynamicObject::new("fleet-doctor", &Kind::Pipeline.resource()).data(json!({"spec": {"contents": "{"}}));
    let outcome = match in_time(api.create(&PostParams { dry_run: true, field_manager: None }, &broken))
        .await
        .map_err(|error| words(&error))
    {
        Ok(_) => Err("a broken Pipeline would be admitted; install the chart's ValidatingWebhookConfiguration".into()),
        Err(why) if why.contains("denied the request") => {
            Ok("the API server reaches it, and it refuses a broken Pipeline".into())
        }
        Err(why) if why.contains("is forbidden") => {
            return findings
                .note("webhook", &format!("not checked, as that takes the right to create Pipelines in {namespace}"));
        }
        Err(why) => {
            Err(format!("{why}; check its pods, its certificate, and that the control plane may reach its port"))
        }
    };
    findings.check("webhook", outcome);
}

/// A group, a resource, its verbs, and the namespaces, where an empty one is all of them.
type Need = (&'static str, String, &'static str, Vec<String>);

/// What the controllers that are on cannot do without.
fn needs(cluster: &Cluster, flags: &Flags, own_namespace: String) -> Vec<Need> {
    let (on, own) = (&flags.controllers, vec![own_namespace]);
    let watched = if cluster.namespaces.is_empty() { vec![String::new()] } else { cluster.namespaces.clone() };
    let mut needs = vec![
        ("", "configmaps".into(), "get list watch create patch delete", own.clone()),
        ("events.k8s.io", "events".into(), "create", watched.clone()),
    ];
    needs.extend(on.enable_cluster_attributes.then(|| ("", "secrets".into(), "list watch", own.clone())));
    needs.extend(flags.leader.leader_elect.then(|| ("coordination.k8s.io", "leases".into(), "get create update", own)));
    for (is_on, kind, more) in [
        (on.enable_pipeline_controller, Kind::Pipeline, Some((GROUP, "pipelines", "get patch"))),
        (on.enable_collector_controller, Kind::Collector, Some((GROUP, "collectors", "patch"))),
        (on.enable_policy_controller, Kind::RemoteAttributePolicy, None),
        (on.enable_external_sync_controller, Kind::ExternalAttributeSync, Some(("", "secrets", "list watch"))),
        (
            on.enable_collector_discovery_controller,
            Kind::CollectorDiscovery,
            Some((GROUP, "collectors", "create delete")),
        ),
        (on.enable_pipeline_discovery_controller, Kind::PipelineDiscovery, Some((GROUP, "pipelines", "create delete"))),
        (
            on.enable_cluster_attributes,
            Kind::ClusterAttributePolicy,
            Some((GROUP, "clusterattributepolicies", "patch")),
        ),
        (on.enable_cluster_attributes, Kind::ClusterAttributeSync, Some((GROUP, "clusterattributesyncs", "patch"))),
        (on.enable_mesh_controller, Kind::Mesh, Some(("apps", "daemonsets", "watch create patch delete"))),
    ] {
        if is_on {
            needs.push((GROUP, kind.plural().into(), "list watch", watched.clone()));
            needs.push((GROUP, format!("{}/status", kind.plural()), "update", watched.clone()));
            needs.extend(more.map(|(group, resource, verbs)| (group, resource.into(), verbs, watched.clone())));
        }
    }
    needs
}

async fn rights(controller: &Controller<'_>, account: Option<&str>) -> Result<String, String> {
    let cluster = &controller.cluster;
    let flags = controller.flags();
    let account =
        account.map(|text| text.split_once('/').ok_or("write --service-account as NAMESPACE/NAME")).transpose()?;
    // A pod runs in its account's namespace, whichever one the kubeconfig of the person asking names.
    let known = account.map(|(namespace, _)| namespace).or(controller.namespace());
    let own_namespace = flags.namespace_or(known.unwrap_or(cluster.client.default_namespace()));
    let mut lacking = Vec::new();
    for (group, path, verbs, namespaces) in needs(cluster, flags, own_namespace) {
        let (resource, subresource) = path.split_once('/').unwrap_or((&path, ""));
        for (verb, namespace) in
            verbs.split(' ').flat_map(|verb| namespaces.iter().map(move |namespace| (verb, namespace)))
        {
            let asked = json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb, "namespace": namespace});
            if !is_allowed(cluster, account, asked)
                .await
                .map_err(|error| format!("cannot ask about rights: {}", words(&error)))?
            {
                lacking.push(format!("{verb} {path}{}{namespace}", if namespace.is_empty() { "" } else { " in " }));
            }
        }
    }
    let who = account.map_or("the current user".into(), |(namespace, name)| format!("{namespace}/{name}"));
    match lacking[..] {
        [] => Ok(format!("{who} may do what the controllers that are on need")),
        _ => Err(format!(
            "{who} may not {}; upgrade the chart with rbac.create and the same controllers on",
            lacking.join(", ")
        )),
    }
}

async fn is_allowed(cluster: &Cluster, account: Option<(&str, &str)>, asked: Value) -> kube::Result<bool> {
    let (client, options) = (cluster.client.clone(), PostParams::default());
    let mut review = json!({"spec": {"resourceAttributes": asked}});
    let status = match account {
        Some((namespace, name)) => {
            review["spec"]["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            review["spec"]["groups"] = json!(["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")]);
            let review: SubjectAccessReview = from_value(review).map_err(kube::Error::SerdeError)?;
            in_time(Api::all(client).create(&options, &review)).await?.status
        }
        None => {
            let review: SelfSubjectAccessReview = from_value(review).map_err(kube::Error::SerdeError)?;
            in_time(Api::all(client).create(&options, &review)).await?.status
        }
    };
    Ok(status.is_some_and(|status| status.allowed))
}
