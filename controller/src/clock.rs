//! The time, as deciding code is handed it, and waiting.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// For timers.
    pub(crate) instant: Instant,
    /// For what is stored.
    pub(crate) wall: Timestamp,
}

impl Now {
    pub(crate) fn read() -> Self {
        Self { instant: Instant::now(), wall: Timestamp::now() }
    }

    pub(crate) fn after(self, time: Duration) -> Self {
        Self { instant: self.instant + time, wall: self.wall + time }
    }
}

/// The first of some moments.
pub(crate) fn earliest(moments: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    moments.into_iter().flatten().min()
}

/// The wait after `failures` failures in a row: half a second, doubling up to `longest`, with jitter.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let plain = Duration::from_millis(250) * (1 << failures.clamp(1, 16));
    plain.min(longest).mul_f64(0.8 + 0.2 * fastrand::f64())
}

/// Sleeps until `deadline`, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
