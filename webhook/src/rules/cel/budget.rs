//! The time and memory that one rule may use on one object.
//!
//! The interpreter's functions are plain pointers with no context, so the budget is the thread's.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

const TIME: Duration = Duration::from_millis(250);
const BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
struct Budget {
    /// The thread's CPU time at which the budget ends. A throttled pod must not refuse good objects.
    cpu_deadline: Duration,
    /// That cannot be before this, which is much cheaper to compare with.
    earliest: Instant,
    bytes_left: usize,
    overrun: Option<&'static str>,
}

thread_local!(static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) });

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Runs `work` under a fresh budget. Outside of this, evaluation is not limited.
pub fn with_budget<T>(work: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            BUDGET.set(None);
        }
    }
    BUDGET.set(Some(Budget {
        cpu_deadline: cpu_time() + TIME,
        earliest: Instant::now() + TIME,
        bytes_left: BYTES,
        overrun: None,
    }));
    let _reset = Reset;
    work()
}

/// Runs `work`, which is ours and not the rule's, off the rule's clock.
pub(super) fn uncharged<T>(work: impl FnOnce() -> T) -> T {
    let Some(mut budget) = BUDGET.get() else { return work() };
    let before = cpu_time();
    let result = work();
    budget.cpu_deadline += cpu_time().saturating_sub(before);
    BUDGET.set(Some(budget));
    result
}

/// Takes `bytes` from the budget. Once it has run out, it stays so.
pub(super) fn spend(bytes: impl FnOnce() -> usize) -> Result<(), &'static str> {
    let Some(mut budget) = BUDGET.get() else { return Ok(()) };
    budget.overrun.map_or(Ok(()), Err)?;
    match budget.bytes_left.checked_sub(bytes()) {
        Some(left) => budget.bytes_left = left,
        None => budget.overrun = Some("it ran over its size budget of 32 MiB"),
    }
    if Instant::now() >= budget.earliest {
        match budget.cpu_deadline.checked_sub(cpu_time()) {
            Some(left) => budget.earliest = Instant::now() + left,
            None => budget.overrun = Some("it ran over its time budget of 250 ms"),
        }
    }
    BUDGET.set(Some(budget));
    budget.overrun.map_or(Ok(()), Err)
}

/// Fails if the budget has run out.
pub(super) fn check() -> Result<(), &'static str> {
    spend(|| 0)
}
