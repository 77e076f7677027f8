//! Whether the server has gone silent, so that each call need not wait out its own time-out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::failure::unavailable;
use crate::protocol::Error;

/// The time between an attempt to connect that got no answer and the next.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Outage {
    /// The longest that an attempt to connect takes.
    timeout: Duration,
    /// Until then, calls that need a new connection fail at once.
    until: Mutex<Option<Instant>>,
}

impl Outage {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, until: Mutex::default() }
    }

    /// Awaits `connecting`. During an outage only one caller at a time does, and the others fail.
    pub(super) async fn connect<T>(
        &self,
        connecting: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        if let Some(until) = &mut *self.until.lock() {
            if began < *until {
                return Err(unavailable("Postgres did not answer the last attempt to connect"));
            }
            *until = began.checked_add(self.timeout).unwrap_or(began);
        }
        let mut attempt = Attempt { outage: self, began, has_failed: true };
        let connected = connecting.await;
        attempt.has_failed = connected.is_err();
        connected
    }
}

/// Notes its result when it is dropped, since a time-out cuts it off.
struct Attempt<'a> {
    outage: &'a Outage,
    began: Instant,
    has_failed: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        // A server that refuses at once costs its callers no wait, so each of them may try.
        let was_silent = self.has_failed && self.began.elapsed() >= self.outage.timeout / 2;
        *self.outage.until.lock() = was_silent.then(|| Instant::now() + PAUSE);
    }
}
