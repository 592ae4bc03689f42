//! The paths of the label guard and of injection. They see other people's kinds, so whatever goes wrong, they admit.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use fleet_shared::budget::{self, Budget};
use serde::Deserialize;
use serde_json::Value;

use super::{
    lanes::Work,
    review::{Answer, Outgoing, Review},
    routes::Service,
};
use crate::{
    findings::{Finding, Findings},
    injection,
    json::Object,
    labels::Guard,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Clone, Copy)]
enum Job {
    ValidateLabels,
    SteadyLabels,
    Inject,
}

struct Path {
    service: Arc<Service>,
    guard: Guard,
    job: Job,
}

enum Verdict {
    Findings(Vec<Finding>),
    Patch(Vec<Value>, Vec<String>),
    NoSidecar { namespace: String, why: String },
}

pub(super) fn routes(service: &Arc<Service>, guard: Guard) -> Router {
    let jobs = [
        ("/validate-labels", Job::ValidateLabels),
        ("/mutate-labels", Job::SteadyLabels),
        ("/mutate-pods", Job::Inject),
    ];
    let mut routes = Router::new();
    for (route, job) in jobs {
        let path = Arc::new(Path { service: Arc::clone(service), guard: guard.clone(), job });
        routes = routes.route(route, post(move |body| Arc::clone(&path).serve(body)));
    }
    routes
}

impl Work for Path {
    /// The review's UID and verdict; `None` if the body is no review, or is over the budget.
    type Outcome = Option<(String, Verdict)>;

    async fn run(&self, body: &[u8], budget: &mut Budget) -> Self::Outcome {
        budget.run(|| {
            let Request { uid, namespace, object, old_object } =
                serde_json::from_slice::<Review<_>>(body).ok()?.request;
            let verdict = self.judge(namespace, &object.unwrap_or_default().0, &old_object.unwrap_or_default().0);
            budget::check().ok().map(|()| (uid, verdict))
        })
    }
}

impl Path {
    fn judge(&self, namespace: String, object: &Value, old_object: &Value) -> Verdict {
        match self.job {
            Job::ValidateLabels => {
                let mut findings = Findings::new(&self.service.overrides);
                self.guard.check(object, old_object, &mut findings);
                Verdict::Findings(findings.finish())
            }
            Job::SteadyLabels => {
                let (patch, warnings) = self.guard.steady(object, old_object);
                Verdict::Patch(patch, warnings)
            }
            Job::Inject => match injection::inject(object, self.service.caches.mesh_watching(&namespace).as_deref()) {
                Ok(patch) => Verdict::Patch(patch, Vec::new()),
                Err(why) => Verdict::NoSidecar { namespace, why },
            },
        }
    }

    /// An HTTP error is a failed call, which `failurePolicy: Ignore` lets through. A refusal would not be.
    async fn serve(self: Arc<Self>, body: Body) -> Response {
        let answer = match self.service.lanes.review(&self, body).await {
            Err(unanswered) => return unanswered.respond(unanswered.status().1),
            Ok(None) => {
                return (StatusCode::BAD_REQUEST, "the body is not an AdmissionReview, or is too costly")
                    .into_response();
            }
            Ok(Some((uid, Verdict::Findings(findings)))) => {
                findings.iter().for_each(|finding| self.service.count(finding));
                Answer::verdict(uid, &findings)
            }
            Ok(Some((uid, Verdict::Patch(patch, warnings)))) => Answer::patched(uid, &patch, warnings),
            Ok(Some((uid, Verdict::NoSidecar { namespace, why }))) => {
                // A pod is mostly made by a controller, which shows its warnings to nobody.
                tracing::warn!(namespace, why, "a pod gets no sidecar");
                Answer::patched(uid, &[], vec![format!("this pod gets no Alloy sidecar: {why}")])
            }
        };
        Json(Outgoing::from(answer)).into_response()
    }
}
