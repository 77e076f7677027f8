//! The metrics. Without the feature `metrics` each of these is nothing. None holds a key or a value.

use std::time::Duration;

use crate::protocol::{Error, GroupInfo};

pub(crate) const ENABLED: bool = cfg!(feature = "metrics");

#[cfg(feature = "metrics")]
const SWEEP_LAG: &str = "tower_ttl_sweep_lag_seconds";
#[cfg(feature = "metrics")]
const GROUP_BACKLOG: &str = "tower_ttl_group_backlog";

/// Declares [`Counter`] with the name and the description of each, so that none can lack either.
macro_rules! counters {
    ($($counter:ident = $name:literal, $description:literal;)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        impl Counter {
            #[inline]
            pub(crate) fn add(self, count: u64) {
                #[cfg(feature = "metrics")]
                match self {
                    $(Self::$counter => metrics::counter!($name),)*
                }
                .increment(count);
                let _ = count;
            }

            #[cfg(feature = "metrics")]
            fn describe_all() {
                $(metrics::describe_counter!($name, metrics::Unit::Count, $description);)*
            }
        }
    };
}

counters! {
    Hits = "tower_ttl_hits_total", "Reads that found a live value.";
    Misses = "tower_ttl_misses_total", "Reads that found no live value.";
    ExpiredReads = "tower_ttl_expired_reads_total", "Expired entries that a read found.";
    Swept = "tower_ttl_swept_total", "Expired entries that were reclaimed in the background.";
    LostEvents = "tower_ttl_lost_events_total", "Expiry events that a subscriber lost.";
    PartialWrites = "tower_ttl_partial_writes_total", "Writes that failed on some targets.";
    LoadStoreFailures = "tower_ttl_load_store_failures_total",
        "Failures of the store that a load went on after.";
    LoadStoreSkips = "tower_ttl_load_store_skips_total",
        "Loads that did not ask a store which keeps failing.";
    LoadUndecodable = "tower_ttl_load_undecodable_total",
        "Loads that found a value which is damaged or does not decode.";
    Loads = "tower_ttl_loads_total", "Keys that a loader was asked for.";
    LoadFailures = "tower_ttl_load_failures_total", "Keys for which a loader failed or timed out.";
    StaleAnswers = "tower_ttl_stale_answers_total", "Calls that got a stale value.";
    Invalidations = "tower_ttl_invalidations_total",
        "Copies that a front tier dropped for a reported change.";
    TierResets = "tower_ttl_tier_resets_total", "Times that the front tiers dropped all copies.";
}

/// Gives the recorder the description and the unit of each metric.
pub(crate) fn describe() {
    #[cfg(feature = "metrics")]
    {
        use metrics::{Unit, describe_gauge, describe_histogram};
        Counter::describe_all();
        describe_histogram!(
            SWEEP_LAG,
            Unit::Seconds,
            "How late a sweep reclaimed its oldest entry."
        );
        describe_gauge!(GROUP_BACKLOG, Unit::Count, "Events that a group has yet to acknowledge.");
    }
}

/// The backlog gauges of one event log's groups.
#[derive(Default)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(crate) struct BacklogGauges(Vec<GroupInfo>);

impl BacklogGauges {
    /// A recorder cannot be told to forget a gauge, so that of a deleted group goes to zero.
    pub(crate) fn set(&mut self, groups: Vec<GroupInfo>) {
        #[cfg(feature = "metrics")]
        {
            let gauge = |group: &GroupInfo| {
                let prefix = String::from_utf8_lossy(&group.prefix).into_owned();
                metrics::gauge!(GROUP_BACKLOG, "group" => group.name.clone(), "prefix" => prefix)
            };
            let kept: std::collections::HashSet<_> =
                groups.iter().map(|group| (&group.name, &group.prefix)).collect();
            let deleted = self.0.iter().filter(|old| !kept.contains(&(&old.name, &old.prefix)));
            deleted.for_each(|group| gauge(group).set(0));
            groups.iter().for_each(|group| gauge(group).set(group.backlog as f64));
        }
        self.0 = groups;
    }
}

/// Notes a pass that reclaimed `count` entries, the latest of them `lag` after its deadline.
pub(crate) fn swept(count: u64, lag: Duration) {
    if count > 0 {
        tracing::debug!(count, ?lag, "swept");
        Counter::Swept.add(count);
        #[cfg(feature = "metrics")]
        metrics::histogram!(SWEEP_LAG).record(lag);
    }
}

/// Notes that a subscriber has lost events, and gives the error that tells it so.
pub(crate) fn events_lost(count: Option<u64>) -> Error {
    tracing::warn!(?count, "a subscriber has lost expiry events");
    Counter::LostEvents.add(count.unwrap_or(1));
    Error::EventsLost { count }
}
