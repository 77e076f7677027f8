//! Whether the followers may serve at all, going by what the authority reports of others' writes.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::time::Instant;

/// How far a copy may be behind a write that was made elsewhere.
pub(super) const MAX_LAG: Duration = Duration::from_secs(1);

const ALWAYS: u64 = u64::MAX;

/// The followers start untrusted, since the authority has yet to say whether it is shared.
pub(super) struct Trust {
    start: Instant,
    /// In milliseconds from `start`.
    until: AtomicU64,
}

impl Trust {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), until: AtomicU64::new(0) }
    }

    #[inline]
    pub(super) fn holds(&self) -> bool {
        let until = self.until.load(Ordering::Acquire);
        until == ALWAYS || self.millis_at(Instant::now()) < until
    }

    /// Whether the trust depends on reports. If so, this fanout's own writes are reported too.
    pub(super) fn rests_on_reports(&self) -> bool {
        self.until.load(Ordering::Acquire) != ALWAYS && self.holds()
    }

    /// All changes up to `heard` have been reported.
    pub(super) fn extend(&self, heard: Instant) {
        self.until.store(self.millis_at(heard + MAX_LAG), Ordering::Release);
    }

    /// For copies that need no reports: nobody else writes, or they end soon by themselves.
    pub(super) fn grant(&self) {
        self.until.store(ALWAYS, Ordering::Release);
    }

    pub(super) fn withdraw(&self) {
        self.until.store(0, Ordering::Release);
    }

    #[inline]
    fn millis_at(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.start).as_millis() as u64
    }
}
