//! Kubernetes events. They are a courtesy, so under load they are dropped before anything waits.

use std::time::Duration;

use fleet_shared::{
    resources::{API_VERSION, Kind},
    text::clip,
};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::ObjectMeta};
use tokio::sync::mpsc;

use super::{Cluster, Meta, Notice, has_code, in_time, words};

/// The events of one kind: at most 20 a second, with at most 200 waiting.
#[derive(Clone, Debug)]
pub struct Events {
    kind: Kind,
    queue: mpsc::Sender<Event>,
}

impl Events {
    /// Starts the sender of `kind`'s events.
    pub fn new(cluster: &Cluster, kind: Kind) -> Self {
        let (queue, mut waiting) = mpsc::channel::<Event>(200);
        let client = cluster.client.clone();
        tokio::spawn(async move {
            while let Some(event) = waiting.recv().await {
                let create = async |event: &Event| {
                    let api = Api::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
                    in_time(api.create(&Default::default(), event)).await
                };
                match create(&event).await {
                    // A namespace that is being deleted takes no new objects.
                    Err(error) if !has_code(&error, 404) && !words(&error).contains("being terminated") => {
                        tracing::warn!(error = words(&error), "cannot record an event");
                    }
                    _ => {}
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Self { kind, queue }
    }

    /// Records that something went as it should.
    pub fn normal(&self, about: &Meta, reason: &str, note: &str) {
        self.send("Normal", about, reason, note);
    }

    /// Records that something needs a look.
    pub fn warning(&self, about: &Meta, reason: &str, note: &str) {
        self.send("Warning", about, reason, note);
    }

    pub(super) fn record(&self, about: &Meta, notice: &Notice) {
        if notice.is_warning {
            self.warning(about, notice.reason, &notice.note);
        } else {
            self.normal(about, notice.reason, &notice.note);
        }
    }

    fn send(&self, severity: &str, about: &Meta, reason: &str, note: &str) {
        let Ok(place) = self.queue.try_reserve() else { return };
        let reporter = match self.kind {
            Kind::RemoteAttributePolicy => "policy-controller".into(),
            Kind::PipelineDiscovery => "pipeline-discovery-controller".into(),
            other => format!("{}-controller", other.singular()),
        };
        let namespace = Some(about.key.namespace.to_string()).filter(|name| !name.is_empty());
        let name = about.key.name.to_string();
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        place.send(Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:016x}", fastrand::u64(..))),
                // That is where Kubernetes keeps the events of cluster-scoped objects.
                namespace: namespace.clone().or(Some("default".into())),
                ..Default::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(API_VERSION.into()),
                kind: Some(self.kind.to_string()),
                namespace,
                name: Some(name),
                uid: Some(about.uid.to_string()),
                ..Default::default()
            }),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            type_: Some(severity.into()),
            reason: Some(reason.into()),
            action: Some(reason.into()),
            note: Some(clip(note, 1024).into()),
            reporting_instance: Some(reporter.clone()),
            reporting_controller: Some(reporter),
            ..Default::default()
        });
    }
}
