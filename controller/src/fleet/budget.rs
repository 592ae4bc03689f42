//! The one limiter that every call to Fleet passes.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{sync::oneshot, time::Instant};

use crate::clock::until;

/// After this many edits in a row, the backlog gets a turn.
const EDITS_PER_BULK: u32 = 3;
/// How long a 429 keeps the client slow.
const CAUTION: Duration = Duration::from_secs(60);
/// Turns are given a little slower than allowed, because calls do not arrive as evenly as they are sent.
const TURN_MARGIN: f64 = 1.02;
/// Departures may be closer than turns, so that calls which have left late catch up.
const DEPARTURE_MARGIN: f64 = 1.01;
/// The first call after a quiet time may need a connection, and so arrive later than the others by this much.
const HANDSHAKE: Duration = Duration::from_millis(50);

/// How urgent a call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A person is waiting for it.
    Edit,
    /// Part of a backlog.
    Bulk,
}

/// The right to make one call now.
#[derive(Debug)]
pub struct Turn {
    /// How long it was waited for.
    pub(super) waited: Duration,
}

impl Turn {
    /// For a call that goes to a copy of Fleet, and so needs no budget.
    pub(crate) fn free() -> Self {
        Self { waited: Duration::ZERO }
    }
}

/// Hands out turns at the configured rate.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Mutex<Bucket>>);

#[derive(Debug)]
struct Bucket {
    gap: Duration,
    burst: u32,
    /// When the next turn may be given. It lies in the past by as much as has been saved up for a burst.
    due: Instant,
    /// The same for the moments at which calls really leave.
    departure_due: Instant,
    /// How many 429s there have been since things were last calm, and when the latest was.
    refusals: Option<(u32, Instant)>,
    edits_in_a_row: u32,
    waiting: [VecDeque<oneshot::Sender<()>>; 2],
}

/// When the call after one at `now` is due, if a quiet time saves up no more than `credit`.
fn due_after(due: Instant, now: Instant, credit: Duration, gap: Duration) -> Instant {
    now.checked_sub(credit).map_or(due, |earliest| earliest.max(due)) + gap
}

impl Bucket {
    fn new(rate: f64, burst: u32, now: Instant) -> Self {
        let gap = Duration::from_secs_f64(TURN_MARGIN / rate.max(0.001));
        let due = now.checked_sub(gap.saturating_mul(burst)).unwrap_or(now);
        Self { gap, burst, due, departure_due: due, refusals: None, edits_in_a_row: 0, waiting: Default::default() }
    }

    /// How many calls beyond the next can be saved up for. After a 429 none can, and none is owed when that ends.
    fn most_saved(&self, now: Instant) -> u32 {
        if self.strikes(now) == 0 { self.burst - 1 } else { 0 }
    }

    fn strikes(&self, now: Instant) -> u32 {
        self.refusals.filter(|(_, last)| now < *last + CAUTION).map_or(0, |(count, _)| count)
    }

    /// Gives out the turns that are due, and says when the next one is.
    fn serve(&mut self, now: Instant) -> Option<Instant> {
        loop {
            self.waiting.iter_mut().for_each(|lane| lane.retain(|waiter| !waiter.is_closed()));
            let [edits, bulk] = self.waiting.each_ref().map(|lane| !lane.is_empty());
            if !edits && !bulk {
                return None;
            }
            if self.due > now {
                return Some(self.due);
            }
            let lane = if edits && !(bulk && self.edits_in_a_row >= EDITS_PER_BULK) { Lane::Edit } else { Lane::Bulk };
            self.edits_in_a_row = if lane == Lane::Edit && bulk { self.edits_in_a_row + 1 } else { 0 };
            self.waiting[lane as usize].pop_front().map(|waiter| waiter.send(()));
            let credit = self.gap.saturating_mul(self.most_saved(now));
            let gap = self.gap.mul_f64(1.0 + 0.1 * f64::from(self.strikes(now).saturating_sub(1)));
            self.due = due_after(self.due, now, credit, gap);
        }
    }

    /// Says when a call that is ready `now` may leave.
    fn book_departure(&mut self, now: Instant) -> Instant {
        let departure = self.departure_due.max(now);
        let gap = self.gap.mul_f64(DEPARTURE_MARGIN / TURN_MARGIN);
        let credit = gap.saturating_mul(self.most_saved(now)).saturating_sub(HANDSHAKE);
        self.departure_due = due_after(self.departure_due, departure, credit, gap);
        departure
    }

    fn slow_down(&mut self, retry_after: Option<Duration>, now: Instant) {
        // Calls that were sent together are refused together, which is one signal and not several.
        let repeat = self.refusals.is_some_and(|(_, last)| now < last + self.gap);
        let strikes = (self.strikes(now) + u32::from(!repeat)).clamp(1, 20);
        self.refusals = Some((strikes, now));
        let own_pause =
            (self.gap * strikes).min(Duration::from_secs(2).max(self.gap)).mul_f64(1.0 + 0.25 * fastrand::f64());
        let resume = now + retry_after.map_or(own_pause, |asked| asked.min(Duration::from_secs(300)));
        self.due = if repeat || strikes > 1 { self.due.max(resume) } else { resume };
    }
}

impl Budget {
    /// Allows `rate` calls a second, and `burst` at once after a quiet time.
    pub fn new(rate: f64, burst: u32) -> Self {
        Self(Arc::new(Mutex::new(Bucket::new(rate, burst.max(1), Instant::now()))))
    }

    fn bucket(&self) -> MutexGuard<'_, Bucket> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Joins the queue. Dropping the future leaves it.
    pub fn turn(&self, lane: Lane) -> BoxFuture<'static, Turn> {
        let since = Instant::now();
        let (grant, mut granted) = oneshot::channel();
        self.bucket().waiting[lane as usize].push_back(grant);
        let budget = self.clone();
        // Whoever waits serves the whole queue, so the budget needs no task that could die.
        let wait = async move {
            loop {
                let next = budget.bucket().serve(Instant::now());
                tokio::select! {
                    biased;
                    _ = &mut granted => return Turn { waited: since.elapsed() },
                    () = until(next) => {}
                }
            }
        };
        wait.boxed()
    }

    /// Holds a call back if it would leave too close behind others.
    ///
    /// A write has its turn before its claims are saved, and one save can let several go at once.
    pub(super) async fn depart(&self, turn: Turn) -> Turn {
        let now = Instant::now();
        let departure = self.bucket().book_departure(now);
        if departure > now {
            tokio::time::sleep_until(departure).await;
        }
        Turn { waited: turn.waited + (departure - now) }
    }

    /// Slows every caller after a 429.
    pub(super) fn slow_down(&self, retry_after: Option<Duration>) {
        self.bucket().slow_down(retry_after, Instant::now());
    }
}

/// A place in one lane's queue, which a loop can keep while it does other things.
///
/// Reconcilers get the turn first and choose the call then, so a call is never older than it must be.
#[derive(Default)]
pub struct Place(Option<(Lane, BoxFuture<'static, Turn>)>);

impl Place {
    /// Queues in `lane`, or leaves the queue for `None`.
    pub fn want(&mut self, budget: &Budget, lane: Option<Lane>) {
        if self.0.as_ref().map(|(queued, _)| *queued) != lane {
            self.0 = lane.map(|lane| (lane, budget.turn(lane)));
        }
    }

    /// Waits for the turn; for ever if not queued.
    pub async fn granted(&mut self) -> Turn {
        let Some((_, turn)) = &mut self.0 else { return std::future::pending().await };
        let turn = turn.await;
        self.0 = None;
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues the callers, and gives the order and the times in which they are served.
    fn serve_all(bucket: &mut Bucket, start: Instant, lanes: &[Lane]) -> Vec<(Lane, u128)> {
        let mut waiters = Vec::new();
        for lane in lanes {
            let (grant, granted) = oneshot::channel();
            bucket.waiting[*lane as usize].push_back(grant);
            waiters.push((*lane, granted));
        }
        let (mut served, mut clock) = (Vec::new(), Some(start));
        while let Some(now) = clock {
            clock = bucket.serve(now);
            served.extend(
                waiters
                    .extract_if(.., |(_, granted)| granted.try_recv().is_ok())
                    .map(|(lane, _)| (lane, (now - start).as_millis())),
            );
        }
        served
    }

    #[test]
    fn edits_go_first_and_the_backlog_still_advances() {
        use Lane::{Bulk, Edit};
        let now = Instant::now();

        let served = serve_all(&mut Bucket::new(1.02, 1, now), now, &[Bulk, Bulk, Edit, Edit, Edit, Edit]);

        assert_eq!(served, [(Edit, 0), (Edit, 1000), (Edit, 2000), (Bulk, 3000), (Edit, 4000), (Bulk, 5000)]);
    }

    #[test]
    fn a_429_ends_the_burst_and_its_retry_after_is_honoured() {
        let now = Instant::now();
        let mut bucket = Bucket::new(1.02, 50, now);
        assert_eq!(serve_all(&mut bucket, now, &[Lane::Edit; 2]), [(Lane::Edit, 0); 2]);

        bucket.slow_down(Some(Duration::from_secs(7)), now);

        assert_eq!(serve_all(&mut bucket, now, &[Lane::Edit; 2]), [(Lane::Edit, 7000), (Lane::Edit, 8000)]);
    }

    #[test]
    fn a_backlog_that_outlasts_the_caution_after_a_429_gets_no_new_burst() {
        let now = Instant::now();
        let mut bucket = Bucket::new(1.02, 50, now);
        bucket.slow_down(Some(Duration::ZERO), now);

        let served = serve_all(&mut bucket, now, &[Lane::Bulk; 100]);

        let each_second: Vec<_> = (0..100).map(|second| (Lane::Bulk, second * 1000)).collect();
        assert_eq!(served, each_second);
        let rested = now + Duration::from_secs(200);
        assert_eq!(serve_all(&mut bucket, rested, &[Lane::Bulk; 50]), [(Lane::Bulk, 0); 50]);
    }

    /// Whether a token bucket that starts full takes every call.
    fn are_allowed(departures: &[Instant], rate: f64, burst: u32) -> bool {
        let mut tokens = f64::from(burst) - 1.0;
        departures.windows(2).all(|pair| {
            tokens = f64::from(burst).min(tokens + (pair[1] - pair[0]).as_secs_f64() * rate) - 1.0;
            tokens >= 0.0
        })
    }

    #[test]
    fn calls_leave_within_the_limit_however_late_their_turns_are_used() {
        const LATEST: Duration = Duration::from_millis(900);
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let burst = random.u32(1..=5);
            let start = Instant::now();
            let mut bucket = Bucket::new(3.0, burst, start);
            let mut ready = Vec::new();
            for (_, turn) in serve_all(&mut bucket, start, &[Lane::Bulk; 100]) {
                ready.push(start + Duration::from_millis(turn as u64) + LATEST.mul_f64(random.f64()));
            }
            ready.sort();

            let departures: Vec<_> = ready.iter().map(|ready| bucket.book_departure(*ready)).collect();

            assert!(are_allowed(&departures, 3.0, burst), "seed {seed}");
            let longest_wait = departures.iter().zip(&ready).map(|(left, ready)| *left - *ready).max();
            assert!(longest_wait <= Some(LATEST + HANDSHAKE), "seed {seed}: {longest_wait:?}");
        }
    }
}
