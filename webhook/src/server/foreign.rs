//! The paths of the label guard and of injection. They see other people's kinds, so whatever goes wrong, they admit.

use std::sync::Arc;

use axum::{Json, Router, body::Bytes, extract::DefaultBodyLimit, http::StatusCode, routing::post};
use fleet_shared::startup::metrics::Counters;
use serde::Deserialize;
use serde_json::Value;

use super::{
    caches::Caches,
    review::{Answer, Outgoing, Review},
    routes::MAX_BODY,
};
use crate::{findings::Findings, injection, labels::Guard, rules::catalogue::Overrides};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
}

pub(super) fn routes(caches: Arc<Caches>, guard: Guard, overrides: Overrides, counted: Counters<2>) -> Router {
    let guard = Arc::new(guard);
    let steadier = Arc::clone(&guard);
    let validate = move |request: Request| {
        let mut findings = Findings::new(&overrides);
        guard.check(&request.object, &request.old_object, &mut findings);
        let findings = findings.finish();
        for finding in &findings {
            counted.with([&finding.rule, finding.severity.name()]).inc();
        }
        Answer::verdict(request.uid, &findings)
    };
    let mutate = move |request: Request| {
        let (patch, warnings) = steadier.steady(&request.object, &request.old_object);
        Answer::patched(request.uid, &patch, warnings)
    };
    let inject = move |request: Request| {
        match injection::inject(&request.object, caches.mesh_watching(&request.namespace).as_deref()) {
            Ok(patch) => Answer::patched(request.uid, &patch, Vec::new()),
            Err(why) => {
                // A pod is mostly made by a controller, which shows its warnings to nobody.
                tracing::warn!(namespace = request.namespace, why, "a pod gets no sidecar");
                Answer::patched(request.uid, &[], vec![format!("this pod gets no Alloy sidecar: {why}")])
            }
        }
    };
    Router::new()
        .route("/mutate-pods", post(move |body: Bytes| std::future::ready(answer(&body, &inject))))
        .route("/validate-labels", post(move |body: Bytes| std::future::ready(answer(&body, &validate))))
        .route("/mutate-labels", post(move |body: Bytes| std::future::ready(answer(&body, &mutate))))
        .layer(DefaultBodyLimit::max(MAX_BODY))
}

/// An HTTP error is a failed call, which `failurePolicy: Ignore` lets through. A refusal would not be.
fn answer(body: &[u8], judge: &impl Fn(Request) -> Answer) -> Result<Json<Outgoing>, (StatusCode, &'static str)> {
    let review = serde_json::from_slice::<Review<Request>>(body);
    Ok(Json(judge(review.map_err(|_| (StatusCode::BAD_REQUEST, "the body is not an AdmissionReview"))?.request).into()))
}
