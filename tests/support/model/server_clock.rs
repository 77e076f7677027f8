//! The time of a server that outlives each history and its clock.

#![allow(dead_code, reason = "only the programs that start servers use it")]

use std::sync::{Arc, Mutex};

use tower_ttl::testing::ManualClock;

use super::{
    call::{epoch_millis, time_at},
    targets::Targets,
};

pub(crate) struct ServerClock {
    /// When each history starts, in epoch milliseconds.
    start: u64,
    current: Arc<Mutex<ManualClock>>,
}

impl ServerClock {
    pub(crate) fn new(start: u64) -> Self {
        Self { start, current: Arc::new(Mutex::new(ManualClock::new(time_at(start)))) }
    }

    /// Gives the time of the current history, in epoch milliseconds.
    pub(crate) fn reader(&self) -> impl Fn() -> u64 + Send + Sync + use<> {
        let current = Arc::clone(&self.current);
        move || epoch_millis(current.lock().unwrap().now())
    }

    /// Starts the history of `targets`.
    pub(crate) fn follow(&self, targets: &Targets) {
        targets.clock().set(time_at(self.start));
        *self.current.lock().unwrap() = targets.clock();
    }
}
