//! Whether the next get or set should be a native command or a script, going by recent replies.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::Instant,
};

pub(crate) struct FastPaths {
    start: Instant,
    /// Until when, in milliseconds from `start`, the prefix is taken to have events off.
    events_off_until: AtomicU64,
    /// Whether the last value read was idle or tagged. A plain `GET` of a hash is a wasted round trip.
    hash_values: AtomicBool,
}

impl FastPaths {
    /// For how long a plain `SET` is trusted. Then one write goes by script, and finds out again.
    pub(crate) const TRUST_MILLIS: u64 = 1000;

    pub(crate) fn new() -> Self {
        Self {
            start: Instant::now(),
            events_off_until: AtomicU64::new(0),
            hash_values: AtomicBool::new(false),
        }
    }

    /// Milliseconds from `start`.
    pub(crate) fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    /// Records whether events are `on`, as of when the server was `asked`: its reply may be seen late.
    pub(crate) fn note_events(&self, on: bool, asked: u64) {
        let until = if on { 0 } else { asked + Self::TRUST_MILLIS };
        self.events_off_until.store(until, Ordering::Relaxed);
    }

    pub(crate) fn events_are_off(&self) -> bool {
        self.now() < self.events_off_until.load(Ordering::Relaxed)
    }

    pub(crate) fn note_hash(&self, is_hash: bool) {
        self.hash_values.store(is_hash, Ordering::Relaxed);
    }

    pub(crate) fn values_are_hashes(&self) -> bool {
        self.hash_values.load(Ordering::Relaxed)
    }
}
