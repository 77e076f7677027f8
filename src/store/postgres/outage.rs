//! Whether the server has gone silent, so that each call need not wait out its own time-out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::failure::unavailable;
use crate::protocol::Error;

/// The server is silent once attempts to connect have had no answer for this long.
const SILENT_AFTER: Duration = Duration::from_secs(1);
/// The time between two attempts while it is silent.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Outage {
    /// The longest that an attempt to connect takes.
    timeout: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the first of the latest attempts that had no answer began.
    unanswered_since: Option<Instant>,
    /// Until then, calls that need a new connection fail at once.
    refuse_until: Option<Instant>,
}

impl Outage {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, state: Mutex::default() }
    }

    /// Call it when the server has answered on any connection.
    pub(super) fn end(&self) {
        *self.state.lock() = State::default();
    }

    /// Awaits `connecting`. During an outage only one caller at a time does, and the others fail.
    pub(super) async fn connect<T>(
        &self,
        connecting: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        if let Some(until) = &mut self.state.lock().refuse_until {
            if began < *until {
                return Err(unavailable("Postgres did not answer the last attempt to connect"));
            }
            *until = began.checked_add(self.timeout).unwrap_or(began);
        }
        let mut attempt = Attempt { outage: self, began, was_answered: false };
        let connected = connecting.await;
        // A server that refuses at once costs its callers no wait, so each of them may try.
        attempt.was_answered =
            connected.is_ok() || began.elapsed() < SILENT_AFTER.min(self.timeout / 2);
        connected
    }
}

/// Notes its result when it is dropped, since a time-out cuts it off.
struct Attempt<'a> {
    outage: &'a Outage,
    began: Instant,
    was_answered: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let mut state = self.outage.state.lock();
        let since = (!self.was_answered).then(|| state.unanswered_since.unwrap_or(self.began));
        let is_silent = since.is_some_and(|since| since.elapsed() >= SILENT_AFTER);
        *state = State {
            unanswered_since: since,
            refuse_until: is_silent.then(|| Instant::now() + PAUSE),
        };
    }
}
