//! Limits what is fetched at once, so that a slow source holds up no other.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::Semaphore;

/// Each can take 10 MiB.
const LARGE_PAGES_AT_ONCE: usize = 4;

/// The permits of all targets. A target is a host or a database.
#[derive(Clone)]
pub(super) struct Targets {
    requests_at_once: usize,
    in_use: Arc<Mutex<HashMap<String, Weak<Semaphore>>>>,
    large_pages: Arc<Semaphore>,
}

/// What a fetch from one target waits for. Each is held for one page or query, and is given in the order of asking.
pub(super) struct Permits {
    pub(super) requests: Arc<Semaphore>,
    /// All targets share these, as they share memory.
    pub(super) large_pages: Arc<Semaphore>,
}

impl Targets {
    pub(super) fn new(requests_at_once: usize) -> Self {
        Self { requests_at_once, in_use: Arc::default(), large_pages: Arc::new(Semaphore::new(LARGE_PAGES_AT_ONCE)) }
    }

    pub(super) fn permits(&self, target: &str) -> Permits {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, requests| requests.strong_count() > 0);
        let known = in_use.get(target).and_then(Weak::upgrade);
        let requests = known.unwrap_or_else(|| Arc::new(Semaphore::new(self.requests_at_once)));
        in_use.insert(target.into(), Arc::downgrade(&requests));
        Permits { requests, large_pages: Arc::clone(&self.large_pages) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_to_one_target_take_no_permit_of_another() {
        let targets = Targets::new(4);
        let slow = targets.permits("https://slow.example.com");
        let _under_way = slow.requests.try_acquire_many(4).unwrap();

        assert_eq!(targets.permits("https://slow.example.com").requests.available_permits(), 0);
        assert_eq!(targets.permits("https://quick.example.com").requests.available_permits(), 4);
    }
}
