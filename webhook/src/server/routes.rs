//! One validating path for each kind.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Json, Router, body::Body, extract::State, http::StatusCode, routing::post};
use fleet_shared::{
    resources::Kind,
    startup::metrics::{Counters, Histograms, Metrics},
};
use tokio::sync::Semaphore;

use super::{
    caches::Caches,
    review::{Answer, Incoming, Outgoing},
};
use crate::{
    admission::{self, Change, Facts, Request},
    findings::{Finding, Severity},
    labels::Guard,
    rules::catalogue::Overrides,
};

/// The API server takes objects up to 3 MiB. An update carries two, and JSON escapes add to them.
pub(super) const MAX_BODY: usize = 16 << 20;
/// A review above this size is judged off the threads that serve connections.
const SMALL_BODY: usize = 64 << 10;
/// Inside the API server's 5 s, so that the author gets our message and not a time-out.
const DEADLINE: Duration = Duration::from_millis(4500);

struct Service {
    caches: Arc<Caches>,
    overrides: Overrides,
    /// Bounds the memory of the reviews that are judged on threads of their own.
    slow_lane: Arc<Semaphore>,
    requests: Counters<2>,
    verdicts: Counters<2>,
    findings: Counters<2>,
    latency: Histograms<1>,
}

pub(super) fn routes(caches: Arc<Caches>, overrides: Overrides, guard: Guard, metrics: &Metrics) -> Router {
    let buckets = &[0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0];
    let service = Service {
        caches,
        overrides,
        slow_lane: Arc::new(Semaphore::new(4)),
        requests: metrics.counters(
            "controller_runtime_webhook_requests",
            "Reviews by HTTP status",
            ["webhook", "code"],
        ),
        verdicts: metrics.counters("fleet_webhook_verdicts", "Reviews by verdict", ["kind", "verdict"]),
        findings: metrics.counters("fleet_webhook_findings", "What rules found", ["rule", "severity"]),
        latency: metrics.histograms(
            "controller_runtime_webhook_latency_seconds",
            "Time to answer a review",
            ["webhook"],
            buckets,
        ),
    };
    let foreign =
        super::foreign::routes(Arc::clone(&service.caches), guard, service.overrides.clone(), service.findings.clone());
    let add = |routes: Router<Arc<Service>>, kind: Kind| {
        let path: Arc<str> = format!("/validate-fleetmanagement-grafana-com-v1alpha1-{}", kind.singular()).into();
        routes.route(&path.clone(), post(move |State(service), body| validate(service, kind, path.clone(), body)))
    };
    Kind::ALL.into_iter().fold(Router::new(), add).with_state(Arc::new(service)).merge(foreign)
}

async fn validate(service: Arc<Service>, kind: Kind, path: Arc<str>, body: Body) -> (StatusCode, Json<Outgoing>) {
    let started = Instant::now();
    let unread = |code: StatusCode, why: &str| (code, Answer::refusal(String::new(), code.as_u16(), why.into()));
    let (code, answer) = match tokio::time::timeout(DEADLINE, axum::body::to_bytes(body, MAX_BODY)).await {
        Err(_) => unread(StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time"),
        Ok(Err(_)) => unread(StatusCode::PAYLOAD_TOO_LARGE, "the review is cut short, or over the limit of 16 MiB"),
        Ok(Ok(bytes)) => match Incoming::read(&bytes) {
            Ok(incoming) => (StatusCode::OK, service.answer(kind, incoming, bytes.len() > SMALL_BODY).await),
            Err(refusal) => (if refusal.uid.is_empty() { StatusCode::BAD_REQUEST } else { StatusCode::OK }, *refusal),
        },
    };
    service.requests.with([&path, code.as_str()]).inc();
    service.verdicts.with([kind.name(), if answer.allowed { "allowed" } else { "denied" }]).inc();
    service.latency.with([&path]).observe(started.elapsed().as_secs_f64());
    (code, Json(answer.into()))
}

impl Service {
    async fn answer(self: &Arc<Self>, kind: Kind, incoming: Incoming, large: bool) -> Answer {
        let uid = incoming.uid.clone();
        if incoming.is_beside_the_point() {
            return Answer::verdict(uid, &[]);
        }
        let request = match incoming.into_request(kind) {
            Ok(request) if request.change() == Change::Nothing => return Answer::verdict(uid, &[]),
            Ok(request) => request,
            Err(why) => return Answer::refusal(uid, 400, why),
        };
        if !self.caches.are_warm() {
            return Answer::refusal(uid, 503, "the webhook is still reading rules and policies; try again".into());
        }
        match tokio::time::timeout(DEADLINE, self.judge(request, large)).await {
            Ok(Some(findings)) => Answer::verdict(uid, &findings),
            Ok(None) => Answer::refusal(uid, 500, "the rules failed on this object".into()),
            Err(_) => Answer::refusal(uid, 503, "the rules did not finish in time; try again".into()),
        }
    }

    async fn judge(self: &Arc<Self>, request: Request, large: bool) -> Option<Vec<Finding>> {
        let facts = self.caches.facts(&request).await;
        if !large && facts.rules.is_empty() && request.kind != Kind::AdmissionRule {
            return Some(self.decide(&request, &facts));
        }
        // Users' CEL may take its whole budget, and must not hold up other reviews while it does.
        let (service, permit) = (Arc::clone(self), Arc::clone(&self.slow_lane).acquire_owned().await.ok()?);
        tokio::task::spawn_blocking(move || (service.decide(&request, &facts), permit).0).await.ok()
    }

    fn decide(&self, request: &Request, facts: &Facts) -> Vec<Finding> {
        let findings = admission::decide(request, facts, &self.overrides);
        for finding in &findings {
            let severity = finding.severity.name();
            self.findings.with([&finding.rule, severity]).inc();
            // Messages can quote the object, so only the rule and the object's name are logged.
            if finding.severity != Severity::Warning {
                let name =
                    request.object["metadata"]["name"].as_str().or(request.old_object["metadata"]["name"].as_str());
                let (kind, user) = (request.kind.name(), &request.user.username);
                tracing::info!(
                    rule = finding.rule,
                    severity,
                    kind,
                    namespace = request.namespace,
                    name,
                    user,
                    "finding"
                );
            }
        }
        findings
    }
}
