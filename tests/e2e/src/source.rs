//! An HTTP source whose answer a test can change.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};

#[derive(Default)]
pub struct State {
    pub status: u16,
    pub body: String,
    pub location: Option<String>,
    /// The Authorization header of each request.
    pub requests: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Source {
    pub url: String,
    pub state: Arc<Mutex<State>>,
}

impl Source {
    fn routes(&self) -> Router {
        let state = Arc::clone(&self.state);
        Router::new().fallback(move |headers: HeaderMap| async move {
            let mut state = state.lock().unwrap();
            state.requests.push(headers.get("authorization").map_or("", |value| value.to_str().unwrap()).into());
            let location = state.location.clone().map(|location| [("location", location)]);
            (StatusCode::from_u16(state.status).unwrap(), location, state.body.clone())
        })
    }

    pub async fn plain(body: impl ToString) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let source = Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        source.answer(200, body);
        tokio::spawn(axum::serve(listener, source.routes()).into_future());
        source
    }

    pub fn secure(world: &fleet_harness::World, body: impl ToString) -> Self {
        let source = Self::default();
        source.answer(200, body);
        Self { url: world.cluster.authority.serve(source.routes()), ..source }
    }

    pub fn answer(&self, status: u16, body: impl ToString) {
        let mut state = self.state.lock().unwrap();
        (state.status, state.body, state.location) = (status, body.to_string(), None);
    }

    pub fn redirect(&self, location: &str) {
        let mut state = self.state.lock().unwrap();
        (state.status, state.location) = (302, Some(location.into()));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}
