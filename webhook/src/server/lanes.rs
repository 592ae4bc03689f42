//! Decides where a review runs, so that a costly one never holds up an ordinary one.
//!
//! A small review is tried at once, under a budget that ordinary ones never reach. If that runs out, or the review is
//! large, it is done on the one thread for slow work, under the whole budget. So costly reviews take one core and one
//! budget of memory, however many there are.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use fleet_shared::budget::{Budget, Limit};
use tokio::{runtime::Handle, sync::Semaphore, time::Instant};

use super::waiting::{DEADLINE, Unread, WaitingRoom};
use crate::REVIEW_LIMIT;

const QUICK_LIMIT: Limit = Limit { time: Duration::from_millis(10), bytes: 4 << 20 };
/// A review that has waited this long could not use its whole budget before the deadline.
const LONGEST_WAIT: Duration = DEADLINE.saturating_sub(REVIEW_LIMIT.time);

/// The work of one path. It may be done twice, so it changes nothing.
pub(super) trait Work: Send + Sync + 'static {
    type Outcome: Send + 'static;

    /// Whether a step of it can be slow, and yet not be stopped by its budget.
    fn is_always_slow(&self) -> bool {
        false
    }

    /// Does whatever reads or judges the body under `budget`.
    fn run(&self, body: &[u8], budget: &mut Budget) -> impl Future<Output = Self::Outcome> + Send;
}

/// Why a review has no outcome.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unanswered {
    Unread(Unread),
    /// The slow lane did not get to it, or through it, in time.
    Busy,
    Panicked,
}

impl Unanswered {
    pub(super) fn status(self) -> (StatusCode, &'static str) {
        match self {
            Self::Unread(Unread::NoRoom) | Self::Busy => {
                (StatusCode::TOO_MANY_REQUESTS, "the webhook is busy with large or costly objects; try again")
            }
            Self::Unread(Unread::Late) => (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time"),
            Self::Unread(Unread::TooLarge) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "the review is cut short, or over the limit of 16 MiB")
            }
            Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, "the rules failed on this object"),
        }
    }

    /// The API server sends a review again after a 429 that says when, for as long as its own time-out allows.
    pub(super) fn respond(self, body: impl IntoResponse) -> Response {
        let (code, _) = self.status();
        let retry = (code == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
        (code, retry, body).into_response()
    }
}

pub(super) struct Lanes {
    room: WaitingRoom,
    slow: Arc<Semaphore>,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self { room: WaitingRoom::new(), slow: Semaphore::new(1).into() }
    }

    pub(super) async fn review<W: Work>(&self, work: &Arc<W>, body: Body) -> Result<W::Outcome, Unanswered> {
        let began = Instant::now();
        let received = self.room.receive(body).await.map_err(Unanswered::Unread)?;
        if received.is_small() && !work.is_always_slow() {
            let mut budget = Budget::new(QUICK_LIMIT);
            let outcome = work.run(&received.bytes, &mut budget).await;
            if budget.overrun().is_none() {
                return Ok(outcome);
            }
        }
        // Only the body waits. What was built from it is far larger.
        let turn = tokio::time::timeout_at(began + LONGEST_WAIT, Arc::clone(&self.slow).acquire_owned()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(Unanswered::Busy)?;
        let work = Arc::clone(work);
        let running = tokio::task::spawn_blocking(move || {
            let outcome = Handle::current().block_on(work.run(&received.bytes, &mut Budget::new(REVIEW_LIMIT)));
            drop(received);
            // The allocator would keep the freed memory for some seconds, beside what the next review takes.
            mimalloc::collect(true);
            drop(turn);
            outcome
        });
        let finished = tokio::time::timeout_at(began + DEADLINE, running).await.map_err(|_| Unanswered::Busy)?;
        finished.map_err(|_| Unanswered::Panicked)
    }
}
