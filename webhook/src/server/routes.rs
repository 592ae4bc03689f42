//! One validating path for each kind.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use fleet_shared::{
    budget::Budget,
    resources::Kind,
    startup::metrics::{Counters, Histograms, Metrics},
};
use prometheus_client::metrics::{counter::Counter, histogram::Histogram};

use super::{
    caches::Caches,
    lanes::{Lanes, Work},
    review::{Answer, Incoming, Outgoing},
};
use crate::{
    admission::{self, Change, Request},
    findings::{Finding, Severity},
    labels::Guard,
    rules::catalogue::Overrides,
};

/// What every path shares.
pub(super) struct Service {
    pub(super) caches: Arc<Caches>,
    pub(super) overrides: Overrides,
    pub(super) lanes: Lanes,
    requests: Counters<2>,
    verdicts: Counters<2>,
    findings: Counters<2>,
    latency: Histograms<1>,
}

impl Service {
    pub(super) fn count(&self, finding: &Finding) {
        self.findings.with([&finding.rule, finding.severity.name()]).inc();
    }
}

pub(super) fn routes(caches: Arc<Caches>, overrides: Overrides, guard: Guard, metrics: &Metrics) -> Router {
    let buckets = &[0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0];
    let latency = "controller_runtime_webhook_latency_seconds";
    let service = Arc::new(Service {
        caches,
        overrides,
        lanes: Lanes::new(),
        requests: metrics.counters(
            "controller_runtime_webhook_requests",
            "Reviews by HTTP status",
            ["webhook", "code"],
        ),
        verdicts: metrics.counters("fleet_webhook_verdicts", "Reviews by verdict", ["kind", "verdict"]),
        findings: metrics.counters("fleet_webhook_findings", "What rules found", ["rule", "severity"]),
        latency: metrics.histograms(latency, "Time to answer a review", ["webhook"], buckets),
    });
    let mut routes = super::foreign::routes(&service, guard);
    for kind in Kind::ALL {
        let path = format!("/validate-fleetmanagement-grafana-com-v1alpha1-{}", kind.singular());
        let validator =
            Arc::new(Validator { service: Arc::clone(&service), kind, path: path.clone(), admitted: OnceLock::new() });
        routes = routes.route(&path, post(move |body| Arc::clone(&validator).serve(body)));
    }
    routes
}

/// The path of one kind.
struct Validator {
    service: Arc<Service>,
    kind: Kind,
    path: String,
    /// Nearly every review is admitted, and finding a series by its labels costs more than counting in it.
    admitted: OnceLock<Series>,
}

/// The metrics that count one outcome of one path.
struct Series {
    requests: Counter,
    verdicts: Counter,
    latency: Histogram,
}

impl Series {
    fn count(&self, started: Instant) {
        self.requests.inc();
        self.verdicts.inc();
        self.latency.observe(started.elapsed().as_secs_f64());
    }
}

enum Outcome {
    /// No rule had a say.
    Answered(Answer),
    Judged {
        uid: String,
        subject: Subject,
        findings: Vec<Finding>,
    },
}

/// What the log says of a request. Messages can quote the object, so they are left out.
struct Subject {
    namespace: String,
    name: Option<String>,
    user: String,
}

impl From<Request> for Subject {
    fn from(request: Request) -> Self {
        let name = request.object["metadata"]["name"].as_str().or(request.old_object["metadata"]["name"].as_str());
        Self { name: name.map(String::from), namespace: request.namespace, user: request.user.username }
    }
}

impl Work for Validator {
    type Outcome = Outcome;

    /// Compiling CEL cannot be interrupted.
    fn is_always_slow(&self) -> bool {
        self.kind == Kind::AdmissionRule
    }

    async fn run(&self, body: &[u8], budget: &mut Budget) -> Outcome {
        let Service { caches, overrides, .. } = &*self.service;
        let (uid, request) = match budget.run(|| self.request_in(body)) {
            Ok(read) => read,
            Err(answer) => return Outcome::Answered(*answer),
        };
        if !caches.are_warm() {
            let why = "the webhook is still reading rules and policies; try again";
            return Outcome::Answered(Answer::refusal(uid, 503, why.into()));
        }
        let facts = caches.facts(&request).await;
        let findings = budget.run(|| admission::decide(&request, &facts, overrides));
        Outcome::Judged { uid, subject: request.into(), findings }
    }
}

impl Validator {
    /// The review's UID and request, or else its answer if there is nothing to judge.
    fn request_in(&self, body: &[u8]) -> Result<(String, Request), Box<Answer>> {
        let incoming = Incoming::read(body)?;
        let uid = incoming.uid.clone();
        if incoming.is_beside_the_point() {
            return Err(Answer::verdict(uid, &[]).into());
        }
        match incoming.into_request(self.kind) {
            Ok(request) if request.change() == Change::Nothing => Err(Answer::verdict(uid, &[]).into()),
            Ok(request) => Ok((uid, request)),
            Err(why) => Err(Answer::refusal(uid, 400, why).into()),
        }
    }

    async fn serve(self: Arc<Self>, body: Body) -> Response {
        let started = Instant::now();
        let mut allowed = false;
        let response = match self.service.lanes.review(&self, body).await {
            Ok(outcome) => {
                let answer = self.answer(outcome);
                allowed = answer.allowed;
                let code = if answer.uid.is_empty() && !allowed { StatusCode::BAD_REQUEST } else { StatusCode::OK };
                (code, Json(Outgoing::from(answer))).into_response()
            }
            Err(unanswered) => {
                let (code, why) = unanswered.status();
                unanswered.respond(Json(Outgoing::from(Answer::refusal(String::new(), code.as_u16(), why.into()))))
            }
        };
        if allowed {
            self.admitted.get_or_init(|| self.series(StatusCode::OK, "allowed")).count(started);
        } else {
            self.series(response.status(), "denied").count(started);
        }
        response
    }

    fn series(&self, code: StatusCode, verdict: &str) -> Series {
        Series {
            requests: self.service.requests.with([&self.path, code.as_str()]),
            verdicts: self.service.verdicts.with([self.kind.name(), verdict]),
            latency: self.service.latency.with([&self.path]),
        }
    }

    fn answer(&self, outcome: Outcome) -> Answer {
        let (uid, Subject { namespace, name, user }, findings) = match outcome {
            Outcome::Answered(answer) => return answer,
            Outcome::Judged { uid, subject, findings } => (uid, subject, findings),
        };
        for finding in &findings {
            self.service.count(finding);
            if finding.severity != Severity::Warning {
                let (rule, severity, kind) = (&finding.rule, finding.severity.name(), self.kind.name());
                tracing::info!(rule, severity, kind, namespace, name, user, "finding");
            }
        }
        Answer::verdict(uid, &findings)
    }
}
