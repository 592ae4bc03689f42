//! The time and memory that one piece of work, such as a review, may use in all.
//!
//! Whatever builds something out of a user's text pays here first, and stops if it cannot. The budget is the thread's,
//! because the CEL interpreter's functions are plain pointers with no context. Where none is set, nothing is limited.

use std::{
    cell::{Cell, RefCell},
    fmt,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

/// Reading the clock costs more than a small payment is worth, so only one in this many does.
const PAYMENTS_PER_LOOK: u32 = 64;
/// Reading the CPU time takes a system call, so work that is over this soon is booked by the wall.
const BRIEF: Duration = Duration::from_micros(200);
/// For the same reason, work starts from the thread's last reading while that is no older than this.
const RECENT: Duration = Duration::from_millis(1);

/// How much may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// CPU time, and not time on the wall, so that a throttled pod refuses no good object.
    pub time: Duration,
    /// Memory, as its users estimate it.
    pub bytes: usize,
}

/// The limit that work ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrun {
    /// This much CPU time.
    Time(Duration),
    /// This many bytes.
    Memory(usize),
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => write!(f, "time budget of {} ms", time.as_millis()),
            Self::Memory(bytes) => write!(f, "size budget of {} MiB", bytes >> 20),
        }
    }
}

/// A limit, and how much of it is used.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    limit: Limit,
    time: Duration,
    bytes: usize,
    overrun: Option<Overrun>,
}

/// The budgets that a thread is working under.
struct Meter {
    whole: Budget,
    /// What one part of the work may use of the whole. Its memory is free again when the part ends.
    share: Option<Budget>,
    /// Whether the share pays for what is being done.
    share_pays: bool,
    /// The thread's CPU time when it was last booked.
    booked: Duration,
    booked_at: Instant,
    /// No time limit can be reached before this, which is much cheaper to compare with.
    next_look: Instant,
    payments: u32,
}

thread_local!(static METER: RefCell<Option<Meter>> = const { RefCell::new(None) });
thread_local!(static LAST_READING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) });

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The thread's CPU time, or up to `RECENT` more. So the work that starts `now` never pays for any before it.
fn cpu_time_at_most(now: Instant) -> Duration {
    if let Some((read_at, reading)) = LAST_READING.get()
        && now - read_at < RECENT
    {
        return reading + (now - read_at);
    }
    let reading = cpu_time();
    LAST_READING.set(Some((now, reading)));
    reading
}

fn with_meter<T>(change: impl FnOnce(&mut Meter) -> T) -> Option<T> {
    METER.with_borrow_mut(|meter| meter.as_mut().map(change))
}

impl Budget {
    /// A budget of which nothing is used.
    pub fn new(limit: Limit) -> Self {
        Self { limit, time: Duration::ZERO, bytes: 0, overrun: None }
    }

    /// Runs `work` under what is left.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        /// Puts the earlier meter back, also if `work` panics.
        struct Restore<'b>(&'b mut Budget, Option<Meter>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                if let Some(mut meter) = METER.replace(self.1.take()) {
                    // Work that has ended in time for its last payment is not late.
                    meter.whole.time += meter.unbooked();
                    *self.0 = meter.whole;
                }
            }
        }
        let booked_at = Instant::now();
        let meter = Meter {
            whole: *self,
            share: None,
            share_pays: false,
            booked: cpu_time_at_most(booked_at),
            booked_at,
            next_look: booked_at + self.time_left(),
            payments: 0,
        };
        let _restore = Restore(self, METER.replace(Some(meter)));
        work()
    }

    /// Why work under this budget was stopped, if it was.
    pub fn overrun(&self) -> Option<Overrun> {
        self.overrun
    }

    fn time_left(&self) -> Duration {
        self.limit.time.saturating_sub(self.time)
    }

    fn add_time(&mut self, time: Duration) {
        self.time += time;
        if self.time_left().is_zero() {
            self.overrun.get_or_insert(Overrun::Time(self.limit.time));
        }
    }

    fn require(&mut self, bytes: usize) {
        if self.bytes.saturating_add(bytes) > self.limit.bytes {
            self.overrun.get_or_insert(Overrun::Memory(self.limit.bytes));
        }
    }
}

impl Meter {
    fn paying_share(&mut self) -> Option<&mut Budget> {
        self.share.as_mut().filter(|_| self.share_pays)
    }

    fn state(&mut self) -> Result<(), Overrun> {
        self.whole.overrun.or(self.paying_share().and_then(|share| share.overrun)).map_or(Ok(()), Err)
    }

    fn unbooked(&self) -> Duration {
        let on_the_wall = self.booked_at.elapsed();
        if on_the_wall < BRIEF { on_the_wall } else { cpu_time().saturating_sub(self.booked) }
    }

    fn book_time(&mut self, elsewhere: Duration) {
        let now = cpu_time();
        let used = now.saturating_sub(self.booked) + elsewhere;
        self.booked = now;
        self.booked_at = Instant::now();
        self.whole.add_time(used);
        let mut left = self.whole.time_left();
        if let Some(share) = self.paying_share() {
            share.add_time(used);
            left = left.min(share.time_left());
        }
        self.next_look = self.booked_at + left;
    }

    fn look_at_clock(&mut self) {
        if self.state().is_ok() && Instant::now() >= self.next_look {
            self.book_time(Duration::ZERO);
        }
    }

    fn require(&mut self, bytes: usize) -> Result<(), Overrun> {
        if self.share.is_none() {
            self.whole.require(bytes);
            return self.whole.overrun.map_or(Ok(()), Err);
        }
        if let Some(share) = self.paying_share() {
            share.require(bytes);
        }
        // What a share refuses is never built, and so does not count against the whole.
        self.state()?;
        let held_by_share = self.share.map_or(0, |share| share.bytes);
        self.whole.require(bytes.saturating_add(held_by_share));
        self.state()
    }

    /// Takes a payment if it needs no look at the clock or at a share, as nearly all do, and says whether it did.
    #[inline]
    fn pay_plainly(&mut self, bytes: usize) -> bool {
        let total = self.whole.bytes.saturating_add(bytes);
        let is_plain = self.share.is_none()
            && self.whole.overrun.is_none()
            && total <= self.whole.limit.bytes
            && !self.payments.is_multiple_of(PAYMENTS_PER_LOOK);
        if is_plain {
            self.whole.bytes = total;
        }
        is_plain
    }

    #[cold]
    fn pay(&mut self, bytes: usize) -> Result<(), Overrun> {
        if self.payments.is_multiple_of(PAYMENTS_PER_LOOK) {
            self.look_at_clock();
        }
        self.require(bytes)?;
        match self.paying_share() {
            Some(share) => share.bytes += bytes,
            None => self.whole.bytes += bytes,
        }
        Ok(())
    }

    /// Books the time so far to whoever was paying, and then changes who pays.
    fn switch(&mut self, share_pays: bool) -> bool {
        self.book_time(Duration::ZERO);
        self.next_look = Instant::now();
        std::mem::replace(&mut self.share_pays, share_pays)
    }
}

/// Pays for `bytes` that are about to be built. Once a budget has run out, it stays so.
#[inline]
pub fn spend(bytes: usize) -> Result<(), Overrun> {
    let try_plainly = |meter: &mut Meter| {
        meter.payments = meter.payments.wrapping_add(1);
        meter.pay_plainly(bytes)
    };
    if with_meter(try_plainly).unwrap_or(true) {
        return Ok(());
    }
    with_meter(|meter| meter.pay(bytes)).unwrap_or(Ok(()))
}

/// Fails unless there is time left, and room for `bytes` that are needed only for a moment.
pub fn afford(bytes: usize) -> Result<(), Overrun> {
    let ask = |meter: &mut Meter| {
        meter.look_at_clock();
        meter.require(bytes)
    };
    with_meter(ask).unwrap_or(Ok(()))
}

/// Fails if the budget has run out. It goes before each step that can be slow.
pub fn check() -> Result<(), Overrun> {
    afford(0)
}

/// Pays for time that another thread has worked.
pub fn spend_time(time: Duration) {
    with_meter(|meter| meter.book_time(time));
}

/// Runs `work` under the thread's budget, or under a new one of `limit` if there is none.
pub fn ensure<T>(limit: Limit, work: impl FnOnce() -> T) -> T {
    if with_meter(|_| ()).is_some() { work() } else { Budget::new(limit).run(work) }
}

/// Runs `work` under a share of the thread's budget, so that it cannot take what the other parts need.
pub fn share<T>(limit: Limit, work: impl FnOnce() -> T) -> T {
    ensure(limit, || {
        with_meter(|meter| {
            meter.switch(true);
            meter.share = Some(Budget::new(limit));
        });
        let result = work();
        with_meter(|meter| {
            meter.share = None;
            meter.switch(false);
        });
        result
    })
}

/// Runs `work`, whose result outlives the present share, at the expense of the whole.
pub fn outside_share<T>(work: impl FnOnce() -> T) -> T {
    if with_meter(|meter| meter.share_pays) != Some(true) {
        return work();
    }
    with_meter(|meter| meter.switch(false));
    let result = work();
    with_meter(|meter| meter.switch(true));
    result
}

/// Runs `work`, which loads the program's own data on its first use, and so must not fail with a user's budget.
pub fn unlimited<T>(work: impl FnOnce() -> T) -> T {
    Budget::new(Limit { time: Duration::from_secs(3600), bytes: usize::MAX }).run(work)
}

/// Whether the thread's whole budget has run out, and not just a share of it.
pub fn is_spent() -> bool {
    with_meter(|meter| meter.whole.overrun.is_some()) == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(bytes: usize) -> Limit {
        Limit { time: Duration::from_secs(3600), bytes }
    }

    #[test]
    fn a_budget_carries_over_between_runs_and_stays_spent() {
        let mut budget = Budget::new(bytes(100));

        assert_eq!(budget.run(|| [spend(60), afford(40), afford(40)]), [Ok(()); 3]);
        assert_eq!(budget.run(|| [spend(41), spend(0)]), [Err(Overrun::Memory(100)); 2]);
        assert_eq!((budget.overrun(), spend(usize::MAX)), (Some(Overrun::Memory(100)), Ok(())));
    }

    #[test]
    fn a_share_runs_out_alone_and_gives_back_all_but_what_it_built_for_others() {
        Budget::new(bytes(100)).run(|| {
            assert_eq!(share(bytes(50), || [spend(50), spend(1)]), [Ok(()), Err(Overrun::Memory(50))]);
            assert_eq!(share(bytes(50), || [outside_share(|| spend(70)), spend(30)]), [Ok(()); 2]);
            assert!(!is_spent());
            assert_eq!(share(bytes(50), || spend(31)), Err(Overrun::Memory(100)));
            assert!(is_spent());
        });
    }

    #[test]
    fn work_starts_from_a_recent_reading_and_never_from_an_old_one() {
        let read_at = Instant::now();
        let reading = Duration::from_secs(1 << 30);
        LAST_READING.set(Some((read_at, reading)));

        assert_eq!(cpu_time_at_most(read_at + RECENT / 2), reading + RECENT / 2);
        assert!(cpu_time_at_most(read_at + RECENT) <= cpu_time());
    }

    #[test]
    fn endless_work_runs_out_of_time() {
        let time = Duration::from_millis(1);
        let stopped = Budget::new(Limit { time, bytes: 1 }).run(|| std::iter::repeat(0).try_for_each(spend));
        assert_eq!(stopped, Err(Overrun::Time(time)));
    }
}
