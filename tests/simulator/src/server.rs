//! HTTP: authentication, the rate limit and faults, in front of the services.

use std::time::Instant;

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tower_http::{CompressionLevel, compression::CompressionLayer};

use crate::{
    Call, Effect, Shared, Stack,
    connect::{Answer, Refusal},
};

pub(crate) fn routes(stack: Shared) -> Router {
    let routes = Router::new().route("/{service}/{method}", post(serve)).with_state(stack);
    routes.layer(DefaultBodyLimit::max(8 << 20)).layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
}

async fn serve(
    State(stack): State<Shared>,
    Path((service, method)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/proto") {
        return serve_collector(&mut stack.lock(), &method, &headers, &body);
    }
    let response = {
        let mut stack = stack.lock();
        let method = if service.contains(".v2.") { method + "V2" } else { method };
        let mut call = Call { method, at: Instant::now(), status: 0 };
        let response = stack.respond(&service, &call, &headers, &body);
        call.status = response.as_ref().map_or(0, |response| response.status().as_u16());
        stack.calls.push(call);
        response
    };
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

/// Collectors have a budget of their own, and their calls are not counted.
fn serve_collector(stack: &mut Stack, method: &str, headers: &HeaderMap, body: &[u8]) -> Response {
    match stack.authenticate(headers).and_then(|()| stack.remotecfg_call(method, body)) {
        Ok(message) => ([(header::CONTENT_TYPE, "application/proto")], message).into_response(),
        Err(refusal) => refuse(&refusal),
    }
}

fn refuse(refusal: &Refusal) -> Response {
    reply(refusal.status(), "application/json", json!({"code": refusal.0, "message": refusal.1}).to_string())
}

fn reply(status: u16, content_type: &'static str, body: String) -> Response {
    (
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        [(header::CONTENT_TYPE, content_type)],
        body,
    )
        .into_response()
}

impl Stack {
    /// `None` leaves the call hanging.
    fn respond(&mut self, service: &str, call: &Call, headers: &HeaderMap, body: &[u8]) -> Option<Response> {
        if headers.get(header::CONTENT_TYPE).is_none_or(|kind| kind != "application/json") {
            return Some(reply(415, "text/plain", String::new()));
        }
        let effect =
            self.faults.iter_mut().find_map(|fault| fault.strikes(&call.method, body).then(|| fault.effect.clone()));
        if call.is_write() {
            self.remember(call.at);
        }
        let answer = match effect {
            Some(Effect::Refuse(code, words)) => Err(Refusal(code, words.into())),
            Some(Effect::Page(status, page)) => return Some(reply(status, "text/html", page.into())),
            Some(Effect::Hang) => return None,
            _ => self.admit(call, headers).and_then(|()| match service {
                "pipeline.v1.PipelineService" => {
                    self.pipeline_call(&call.method, body).map(|answer| answer.to_string())
                }
                "collector.v1.CollectorService" => self.collector_call(&call.method, body),
                "collector.v2.CollectorService" => self.v2_call(call.method.trim_end_matches("V2"), body),
                _ => Err(Refusal("unimplemented", format!("{service} is not simulated"))),
            }),
        };
        match (effect, answer) {
            (Some(Effect::HangAfterApplying), _) => None,
            (Some(Effect::FailAfterApplying), _) => {
                Some(reply(503, "text/html", "<h1>upstream connect error</h1>".into()))
            }
            (_, Ok(message)) => Some(reply(200, "application/json", message)),
            (_, Err(Refusal("resource_exhausted", words))) if self.settings.answers.plain_429 => {
                let is_rate = words.contains("rate");
                let wait = is_rate.then_some([(header::RETRY_AFTER, "1")]);
                let body =
                    if is_rate { words } else { json!({"code": "resource_exhausted", "message": words}).to_string() };
                Some((StatusCode::TOO_MANY_REQUESTS, wait, body).into_response())
            }
            (_, Err(refusal)) => Some(refuse(&refusal)),
        }
    }

    fn authenticate(&self, headers: &HeaderMap) -> Answer<()> {
        let credentials = format!("{}:{}", self.settings.username, self.settings.password);
        let expected = format!("Basic {}", BASE64_STANDARD.encode(credentials));
        if headers.get(header::AUTHORIZATION).is_none_or(|sent| *sent != expected) {
            return Err(Refusal("unauthenticated", "authentication error: invalid token".into()));
        }
        Ok(())
    }

    fn admit(&mut self, call: &Call, headers: &HeaderMap) -> Answer<()> {
        self.authenticate(headers)?;
        let settings = &self.settings;
        // Collectors have a budget of their own.
        if call.method == "RegisterCollector" {
            return Ok(());
        }
        if settings.read_only && call.is_write() {
            return Err(Refusal("unauthenticated", "authentication error: invalid scope requested".into()));
        }
        let burst = f64::from(settings.burst);
        let tokens =
            self.bucket.map_or(burst, |(left, then)| burst.min(left + (call.at - then).as_secs_f64() * settings.rate));
        self.bucket = Some((if tokens >= 1.0 { tokens - 1.0 } else { tokens }, call.at));
        if tokens >= 1.0 { Ok(()) } else { Err(Refusal("resource_exhausted", "rate limit exceeded".into())) }
    }
}
