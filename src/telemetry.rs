//! The metrics. Without the feature `metrics` each of these is nothing. None holds a key or a value.

use std::time::Duration;

use crate::protocol::Error;

pub(crate) const ENABLED: bool = cfg!(feature = "metrics");

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Hits,
    Misses,
    ExpiredReads,
    Swept,
    LostEvents,
    PartialWrites,
    LoadStoreFailures,
    LoadStoreSkips,
    LoadUndecodable,
    Loads,
    LoadFailures,
    StaleAnswers,
    Invalidations,
    TierResets,
}

impl Counter {
    #[inline]
    pub(crate) fn add(self, count: u64) {
        #[cfg(feature = "metrics")]
        match self {
            Self::Hits => metrics::counter!("tower_ttl_hits_total"),
            Self::Misses => metrics::counter!("tower_ttl_misses_total"),
            Self::ExpiredReads => metrics::counter!("tower_ttl_expired_reads_total"),
            Self::Swept => metrics::counter!("tower_ttl_swept_total"),
            Self::LostEvents => metrics::counter!("tower_ttl_lost_events_total"),
            Self::PartialWrites => metrics::counter!("tower_ttl_partial_writes_total"),
            Self::LoadStoreFailures => metrics::counter!("tower_ttl_load_store_failures_total"),
            Self::LoadStoreSkips => metrics::counter!("tower_ttl_load_store_skips_total"),
            Self::LoadUndecodable => metrics::counter!("tower_ttl_load_undecodable_total"),
            Self::Loads => metrics::counter!("tower_ttl_loads_total"),
            Self::LoadFailures => metrics::counter!("tower_ttl_load_failures_total"),
            Self::StaleAnswers => metrics::counter!("tower_ttl_stale_answers_total"),
            Self::Invalidations => metrics::counter!("tower_ttl_invalidations_total"),
            Self::TierResets => metrics::counter!("tower_ttl_tier_resets_total"),
        }
        .increment(count);
        let _ = count;
    }
}

/// Notes a pass that reclaimed `count` entries, the latest of them `lag` after its deadline.
pub(crate) fn swept(count: u64, lag: Duration) {
    if count > 0 {
        tracing::debug!(count, ?lag, "swept");
        Counter::Swept.add(count);
        #[cfg(feature = "metrics")]
        metrics::histogram!("tower_ttl_sweep_lag_seconds").record(lag);
    }
}

/// Notes that a subscriber has lost events, and gives the error that tells it so.
pub(crate) fn events_lost(count: Option<u64>) -> Error {
    tracing::warn!(?count, "a subscriber has lost expiry events");
    Counter::LostEvents.add(count.unwrap_or(1));
    Error::EventsLost { count }
}
