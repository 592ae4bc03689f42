//! Waits for conditions, never for a length of time.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// Only a failing test waits this long. Benchmarks are built for release and wait for more.
const PATIENCE: Duration = Duration::from_secs(if cfg!(debug_assertions) { 90 } else { 1200 });

/// Asks until the answer is `Ok`. The last error is shown if it never is.
pub async fn until_ok<T, E: Debug>(what: &str, mut ask: impl AsyncFnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match ask().await {
            Ok(found) => return found,
            Err(last) => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}: {last:#?}"),
        }
        tokio::time::sleep((began.elapsed() / 50).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}

/// Asks until there is an answer.
pub async fn until<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    until_ok(what, async || ask().await.ok_or(())).await
}

/// Waits until `actual` gives `expected`.
pub async fn until_eq<A: PartialEq<B> + Debug, B: Debug>(mut actual: impl FnMut() -> A, expected: B) {
    until_ok(&format!("{expected:?}"), async || Some(actual()).filter(|found| *found != expected).map_or(Ok(()), Err))
        .await;
}
