//! Whether the next get or set should be a native command or a script, going by recent replies.

use std::time::Instant;

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::RwLock;

use super::tracked_keys::TrackedKeys;

/// The cheapest way to read a value. A `GET` of a hash is a wasted round trip.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadBy {
    Get,
    /// For a hash that only adds labels to its value.
    Fields,
    /// For an idle value, which the read renews.
    Script,
}

pub(crate) struct FastPaths {
    start: Instant,
    /// Until when, in milliseconds from `start`, only these keys are taken to make events.
    tracked: RwLock<(u64, TrackedKeys)>,
    /// The way that suited the last value that was read.
    pub(crate) read_by: AtomicCell<ReadBy>,
}

impl FastPaths {
    /// For how long a plain `SET` is trusted. Then one write goes by script, and finds out again.
    pub(crate) const TRUST_MILLIS: u64 = 1000;

    pub(crate) fn new() -> Self {
        Self {
            start: Instant::now(),
            tracked: RwLock::default(),
            read_by: AtomicCell::new(ReadBy::Get),
        }
    }

    /// Milliseconds from `start`.
    pub(crate) fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    /// Records which keys make events, as of when the server was `asked`: its reply may be seen late.
    pub(crate) fn note_tracked(&self, keys: TrackedKeys, asked: u64) {
        let (mut tracked, until) = (self.tracked.write(), asked + Self::TRUST_MILLIS);
        if until >= tracked.0 {
            *tracked = (until, keys);
        }
    }

    pub(crate) fn makes_no_event(&self, key: &[u8]) -> bool {
        let tracked = self.tracked.read();
        self.now() < tracked.0 && !tracked.1.contains(key)
    }
}
