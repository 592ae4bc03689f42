//! The HTTP source of the campaign's syncs.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{Json, Router, http::StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::model::STEADY;

/// Each host's rack.
pub(super) type Racks = BTreeMap<String, String>;

#[derive(Default)]
struct State {
    racks: Racks,
    is_down: bool,
}

pub(super) struct Source {
    pub(super) url: String,
    state: Arc<Mutex<State>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Source {
    pub(super) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let (url, state) =
            (format!("http://{}", listener.local_addr().expect("it is bound")), Arc::<Mutex<State>>::default());
        let (served, mut server) = (Arc::clone(&state), JoinSet::new());
        let answer = move || async move {
            let state = served.lock().expect("no holder panics");
            let records: Value = state.racks.iter().map(|(id, rack)| json!({"id": id, "rack": rack})).collect();
            if state.is_down { Err(StatusCode::BAD_GATEWAY) } else { Ok(Json(records)) }
        };
        server.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        let source = Self { url, state, _server: server };
        source.set_rack(STEADY, Some(STEADY.into()));
        source
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub(super) fn racks(&self) -> Racks {
        self.state().racks.clone()
    }

    pub(super) fn set_rack(&self, host: &str, rack: Option<String>) {
        let racks = &mut self.state().racks;
        racks.remove(host);
        racks.extend(rack.map(|rack| (host.into(), rack)));
    }

    pub(super) fn set_down(&self, is_down: bool) {
        self.state().is_down = is_down;
    }
}
