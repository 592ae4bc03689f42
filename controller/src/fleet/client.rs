//! Connect's unary protocol over HTTP.

use std::{
    io::{self, Read},
    marker::PhantomData,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use fleet_shared::{
    duration,
    startup::metrics::{Counters, Histograms, Metrics},
};
use futures::TryStreamExt;
use prometheus_client::metrics::histogram::Histogram;
use reqwest::{Certificate, StatusCode, header::RETRY_AFTER, redirect};
use serde::{
    Serialize,
    de::{DeserializeOwned, DeserializeSeed},
};
use tokio::{sync::RwLock, time::Instant};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{
    Fault, FleetError,
    budget::{Budget, Turn},
    credentials::Credentials,
};

/// The largest answer, after decompression. A list of 300,000 collectors is about 200 MB.
const MAX_ANSWER: u64 = 512 << 20;
const MAX_ERROR: usize = 1 << 20;

/// How to reach Fleet.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Fleet")]
pub struct FleetFlags {
    /// A folder with the files base-url, username and password, read again when they change; else
    /// FLEET_MANAGEMENT_BASE_URL, FLEET_MANAGEMENT_USERNAME and FLEET_MANAGEMENT_PASSWORD
    #[arg(long, global = true, value_name = "FOLDER")]
    fleet_credentials_dir: Option<PathBuf>,
    /// PEM certificates to trust for Fleet, beside the system's
    #[arg(long, global = true, value_name = "FILE")]
    fleet_ca_file: Option<PathBuf>,
    /// Calls a second; zero or less means the default
    #[arg(long, global = true, default_value_t = 3.0, allow_negative_numbers = true, value_name = "RATE")]
    fleet_api_rps: f64,
    /// Calls at once after a quiet time; zero or less means the default
    #[arg(long, global = true, default_value_t = 50, allow_negative_numbers = true, value_name = "COUNT")]
    fleet_api_burst: i32,
    /// How long one call may take
    #[arg(long, global = true, default_value = "30s", value_parser = duration::parse, value_name = "DURATION")]
    fleet_api_timeout: Duration,
}

impl FleetFlags {
    /// Calls a second.
    pub fn rate(&self) -> f64 {
        if self.fleet_api_rps > 0.0 { self.fleet_api_rps } else { 3.0 }
    }
}

/// A client of one stack. Clones share the budget.
#[derive(Clone)]
pub struct Fleet {
    /// Every call needs a turn from here.
    pub budget: Budget,
    may_write: Arc<dyn Fn() -> bool + Send + Sync>,
    inner: Arc<Inner>,
}

struct Inner {
    http: reqwest::Client,
    folder: Option<PathBuf>,
    last_good: Mutex<Credentials>,
    last_marking: RwLock<Option<Instant>>,
    requests: Counters<1>,
    errors: Counters<2>,
    durations: Histograms<2>,
    waits: Histogram,
}

impl Fleet {
    /// A client that only reads. It makes no call yet.
    pub fn new(flags: &FleetFlags, metrics: &Metrics) -> Result<Self> {
        let credentials = Credentials::load(flags.fleet_credentials_dir.as_deref())?;
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("fleet-controller/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(Duration::from_secs(15))
            .timeout(flags.fleet_api_timeout);
        if let Some(file) = &flags.fleet_ca_file {
            let context = || format!("cannot use --fleet-ca-file {}", file.display());
            let roots =
                Certificate::from_pem_bundle(&std::fs::read(file).with_context(context)?).with_context(context)?;
            ensure!(!roots.is_empty(), "{}: it holds no PEM certificate", context());
            http = http.tls_certs_merge(roots);
        }
        let buckets = &[0.005, 0.025, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0];
        let inner = Inner {
            http: http.build().context("cannot set up TLS; are CA certificates installed?")?,
            folder: flags.fleet_credentials_dir.clone(),
            last_good: Mutex::new(credentials),
            last_marking: RwLock::default(),
            requests: metrics.counters("fleet_api_requests", "Calls to Fleet", ["operation"]),
            errors: metrics.counters("fleet_api_errors", "Failed calls to Fleet", ["operation", "status"]),
            durations: metrics.histograms(
                "fleet_api_request_duration_seconds",
                "Time of a call",
                ["operation", "status"],
                buckets,
            ),
            waits: metrics.add(
                "fleet_api_rate_limiter_wait_duration_seconds",
                "Wait for a turn",
                Histogram::new(*buckets),
            ),
        };
        let burst = u32::try_from(flags.fleet_api_burst).ok().filter(|burst| *burst > 0).unwrap_or(50);
        Ok(Self { budget: Budget::new(flags.rate(), burst), may_write: Arc::new(|| false), inner: Arc::new(inner) })
    }

    /// A client that also writes, whenever `may_write` says so at the moment of sending.
    pub fn writing_while(self, may_write: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { may_write: Arc::new(may_write), ..self }
    }

    /// When a rollout last changed marks. It is locked while one does.
    pub(super) fn last_marking(&self) -> &RwLock<Option<Instant>> {
        &self.inner.last_marking
    }

    /// Tells one stack from another, without showing its number.
    pub(crate) fn stack_digest(&self) -> String {
        super::digest(&format!("stack {}", self.credentials().username))[..8].into()
    }

    /// Three small files, three times a second: reading is simpler than noticing a change.
    fn credentials(&self) -> Credentials {
        let mut last_good = self.inner.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        match Credentials::load(self.inner.folder.as_deref()) {
            Ok(current) => *last_good = current,
            Err(error) => tracing::warn!("keeping the last good credentials: {error:#}"),
        }
        last_good.clone()
    }

    pub(crate) async fn write<T: DeserializeOwned + Send + 'static>(
        &self,
        turn: Turn,
        procedure: &str,
        request: &impl Serialize,
    ) -> Result<T, FleetError> {
        let turn = self.budget.depart(turn).await;
        if !(self.may_write)() {
            return Err(FleetError::not_sent("writes to Fleet are stopped".into()));
        }
        self.call_now(turn, procedure, request, PhantomData).await
    }

    pub(super) async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        turn: Turn,
        procedure: &str,
        request: &impl Serialize,
    ) -> Result<T, FleetError> {
        self.read_with(turn, procedure, request, PhantomData).await
    }

    /// The same, with `reader` to parse the answer.
    pub(super) async fn read_with<T: Send + 'static>(
        &self,
        turn: Turn,
        procedure: &str,
        request: &impl Serialize,
        reader: impl Reader<T>,
    ) -> Result<T, FleetError> {
        let turn = self.budget.depart(turn).await;
        self.call_now(turn, procedure, request, reader).await
    }

    async fn call_now<T: Send + 'static>(
        &self,
        turn: Turn,
        procedure: &str,
        request: &impl Serialize,
        reader: impl Reader<T>,
    ) -> Result<T, FleetError> {
        let (started, credentials) = (Instant::now(), self.credentials());
        self.inner.waits.observe(turn.waited.as_secs_f64());
        self.inner.requests.with([procedure]).inc();
        let answer = self.exchange(&credentials, procedure, request, reader).await;

        let status = answer.as_ref().map_or_else(|error| error.code, |_| "ok");
        self.inner.durations.with([procedure, status]).observe(started.elapsed().as_secs_f64());
        let host = url::Url::parse(&credentials.base).ok().and_then(|url| url.host_str().map(String::from));
        let failure = answer.as_ref().err().map(|error| error.code);
        crate::traces::call(procedure, &host.unwrap_or_default(), turn.waited + started.elapsed(), failure);
        if answer.is_err() {
            self.inner.errors.with([procedure, status]).inc();
            tracing::warn!(procedure, code = status, "a call to Fleet failed");
        }
        answer
    }

    async fn exchange<T: Send + 'static>(
        &self,
        credentials: &Credentials,
        procedure: &str,
        request: &impl Serialize,
        reader: impl Reader<T>,
    ) -> Result<T, FleetError> {
        let call = self.inner.http.post(format!("{}{procedure}", credentials.base));
        let call =
            call.basic_auth(&credentials.username, Some(&credentials.password)).header("Connect-Protocol-Version", "1");
        let mut response = call.json(request).send().await.map_err(FleetError::of_transport)?;
        if response.status() == StatusCode::OK {
            return parse(response, reader).await;
        }
        let mut body = Vec::new();
        while body.len() < MAX_ERROR
            && let Some(chunk) = response.chunk().await.map_err(FleetError::of_transport)?
        {
            body.extend_from_slice(&chunk);
        }
        let mut text = String::from_utf8_lossy(&body).into_owned();
        // A proxy's error page can repeat the request. A very short password would match ordinary words.
        if credentials.password.len() >= 8 {
            let basic = base64::Engine::encode(
                &base64::prelude::BASE64_STANDARD,
                format!("{}:{}", credentials.username, credentials.password),
            );
            text = text.replace(&credentials.password, "[redacted]").replace(&basic, "[redacted]");
        }
        let sent = serde_json::to_string(request).unwrap_or_default();
        let error = FleetError::of_answer(response.status().as_u16(), &text, &sent);
        if error.fault == Fault::RateLimited || response.status() == StatusCode::TOO_MANY_REQUESTS {
            self.budget
                .slow_down(response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?)));
        }
        Err(error)
    }
}

/// Makes a `T` of an answer, on a thread of its own.
pub(super) trait Reader<T>: for<'de> DeserializeSeed<'de, Value = T> + Send + 'static {}

impl<T, R: for<'de> DeserializeSeed<'de, Value = T> + Send + 'static> Reader<T> for R {}

/// Parses an answer as it arrives. The text of a large list would take more memory than its items do.
async fn parse<T: Send + 'static>(response: reqwest::Response, reader: impl Reader<T>) -> Result<T, FleetError> {
    let bytes = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
    let mut body = SyncIoBridge::new(bytes).take(MAX_ANSWER);
    let read = move || {
        let mut json = serde_json::Deserializer::from_reader(io::BufReader::with_capacity(64 << 10, &mut body));
        let parsed = reader.deserialize(&mut json).and_then(|value| json.end().map(|()| value));
        parsed.map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            match io::Error::from(error).downcast() {
                Ok(transport) => FleetError::of_transport(transport),
                Err(_) if body.limit() == 0 => FleetError::garbled("over 512 MiB"),
                Err(_) => FleetError::garbled(place),
            }
        })
    };
    tokio::task::spawn_blocking(read).await.map_err(FleetError::garbled)?
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let date =
        || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    text.trim().parse().map(Duration::from_secs).ok().or_else(date)
}
