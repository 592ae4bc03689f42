//! A stand-in for Grafana Fleet Management, with version 1 of its API, the collectors' state of version 2, and what Alloy polls.
//!
//! Where Fleet's behaviour is not documented, this takes the harsher answer, and [`Answers`] has the other. It shares no types
//! with the client, so a misreading of the wire format in one does not hide in the other.

mod agents;
mod answers;
mod collectors;
mod connect;
mod evaluation;
mod faults;
mod format;
mod matching;
mod pipelines;
mod remotecfg;
mod server;
mod v2;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

pub use agents::{Agent, Report};
pub use answers::Answers;
pub use collectors::Collector;
pub use faults::{Effect, Fault};
pub use pipelines::Pipeline;

/// How the stack behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The Basic user name.
    pub username: String,
    /// The Basic password.
    pub password: String,
    /// Whether that token lacks the write scope.
    pub read_only: bool,
    /// Calls a second.
    pub rate: f64,
    /// Calls at once.
    pub burst: u32,
    /// The most IDs in a bulk call.
    pub max_bulk: usize,
    /// The most pipelines in the stack.
    pub max_pipelines: usize,
    /// Whether a bulk operation can name a key with a dot or a slash.
    pub odd_keys_in_paths: bool,
    /// Whether it serves version 2.
    pub serves_v2: bool,
    /// Whether a pipeline can read remote attributes, as well as local ones.
    pub injects_remote_attributes: bool,
    /// How far its clock is ahead of ours, where it stamps check-ins and pipelines.
    pub clock_offset: jiff::SignedDuration,
    /// A collector cannot load a configuration that has this text.
    pub fails_on: Option<String>,
    /// A collector that is served this text never polls again.
    pub hangs_on: Option<String>,
    /// What it does where Fleet is not documented.
    pub answers: Answers,
}

impl Default for Settings {
    fn default() -> Self {
        let (username, password) = ("12345".into(), "simulated-token".into());
        Self {
            username,
            password,
            read_only: false,
            rate: 3.0,
            burst: 1,
            max_bulk: 1000,
            max_pipelines: 10_000,
            odd_keys_in_paths: true,
            serves_v2: true,
            injects_remote_attributes: true,
            clock_offset: jiff::SignedDuration::ZERO,
            fails_on: None,
            hangs_on: None,
            answers: Answers::default(),
        }
    }
}

/// One call that reached the stack, refused or not.
#[derive(Clone, Debug)]
pub struct Call {
    /// The method, such as `ListPipelines`. One of version 2 ends in `V2`.
    pub method: String,
    /// When it arrived.
    pub at: Instant,
    /// The HTTP status of the answer; 0 if it was left hanging.
    pub status: u16,
}

impl Call {
    /// Whether the method changes anything.
    pub fn is_write(&self) -> bool {
        !self.method.starts_with("List") && !self.method.starts_with("Get")
    }
}

/// Everything in the stack. Changing it directly is like using Fleet's UI: no call is counted.
#[derive(Debug, Default)]
pub struct Stack {
    /// How it behaves.
    pub settings: Settings,
    /// The pipelines, by ID.
    pub pipelines: BTreeMap<u64, Pipeline>,
    /// The collectors, by ID.
    pub collectors: BTreeMap<String, Collector>,
    /// The programs behind those that have polled.
    pub agents: BTreeMap<String, Agent>,
    /// The calls so far.
    pub calls: Vec<Call>,
    /// What goes wrong; the first that fits a call applies.
    pub faults: Vec<Fault>,
    last_id: u64,
    history: Vec<answers::Before>,
    /// The tokens in the rate limit's bucket, and when they were counted.
    bucket: Option<(f64, Instant)>,
}

impl Stack {
    /// How many calls of this method there have been.
    pub fn count(&self, method: &str) -> usize {
        self.calls.iter().filter(|call| call.method == method).count()
    }

    /// How many calls have tried to change something.
    pub fn writes(&self) -> usize {
        self.calls.iter().filter(|call| call.is_write()).count()
    }
}

/// A running stack. It stops when it is dropped.
#[derive(Debug)]
pub struct Simulator {
    /// Where it listens.
    pub address: SocketAddr,
    stack: Shared,
    tasks: tokio::task::JoinSet<std::io::Result<()>>,
}

#[derive(Clone, Debug)]
struct Shared(Arc<Mutex<Stack>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Stack> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Simulator {
    /// Serves an empty stack on a loopback port; 0 picks a free one.
    pub async fn start(port: u16, settings: Settings) -> std::io::Result<Self> {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
        let (address, stack) = (
            listener.local_addr()?,
            Shared(Arc::new(Mutex::new(Stack { settings, last_id: 1000, ..Stack::default() }))),
        );
        let mut server = tokio::task::JoinSet::new();
        server.spawn(axum::serve(listener, server::routes(stack.clone())).into_future());
        Ok(Self { address, stack, tasks: server })
    }

    /// From now on each collector polls once in every `period`, and not all at once.
    pub fn poll_every(&mut self, period: Duration) {
        const SHARES: u32 = 10;
        let stack = self.stack.clone();
        self.tasks.spawn(async move {
            let mut ticks = tokio::time::interval(period / SHARES);
            for share in (0..SHARES).cycle() {
                ticks.tick().await;
                stack.lock().poll(share as usize, SHARES as usize);
            }
            Ok(())
        });
    }

    /// The base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The stack. No call is served while this is held.
    pub fn stack(&self) -> MutexGuard<'_, Stack> {
        self.stack.lock()
    }

    /// The same stack as routes, to serve in another way, such as over TLS.
    pub fn routes(&self) -> axum::Router {
        server::routes(self.stack.clone())
    }
}
